import { InvalidArgumentError, Option } from 'commander';
import { maxSeconds } from '../base/time.js';

export function configOption(): Option {
  return new Option('-c, --config <file>', 'the configuration').env('RINGLOCK_CONFIG').default('ringlock.yaml');
}

export function seconds(text: string): number {
  const value = Number(text);
  if (text.trim() !== '' && value >= 0 && value <= maxSeconds) return value;
  throw new InvalidArgumentError(`It must be a number of seconds, from 0 to ${maxSeconds}.`);
}

export const databaseHelp = 'the PostgreSQL URL to read the catalogue from; ${NAME} is filled in from the environment';
