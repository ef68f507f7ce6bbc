import { InvalidArgumentError, Option } from 'commander';
import { UserError } from '../base/error.js';
import { maxSeconds } from '../base/time.js';
import { postgresUrl } from '../store/settings.js';

export function configOption(): Option {
  return new Option('-c, --config <file>', 'the configuration').env('RINGLOCK_CONFIG').default('ringlock.yaml');
}

export function seconds(text: string): number {
  const value = Number(text);
  if (text.trim() !== '' && value >= 0 && value <= maxSeconds) return value;
  throw new InvalidArgumentError(`It must be a number of seconds, from 0 to ${maxSeconds}.`);
}

export const databaseHelp = 'the PostgreSQL URL to read the catalogue from; ${NAME} is filled in from the environment';

/** Commander would quote a value that it refuses, and this one may hold a password. */
export function databaseUrl(text: string | undefined): string | undefined {
  const checked = postgresUrl().optional().safeParse(text);
  if (!checked.success) throw new UserError(`--database: ${checked.error.issues[0]?.message}`);
  return checked.data;
}
