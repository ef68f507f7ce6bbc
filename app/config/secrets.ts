import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { parseChecked, pastingHint, readText } from '../base/document.js';
import { messageOf, UserError } from '../base/error.js';
import type { Secrets } from '../base/expanded.js';
import { withHome } from '../base/home.js';

/** A number would lose its leading zeros, so only text is taken. */
const secretsFile = z.strictObject({
  format: z.literal(1, 'this Ringlock reads format 1').default(1),
  variables: z
    .record(z.string().regex(/^[a-z_]\w*$/i, 'is not the name of a variable'), z.string('must be text, in quotes'))
    .nullish(),
});

export const secretsKey = z.string().min(1).optional();

export function secretsPath(configFile: string, given: string): string {
  return resolve(dirname(configFile), withHome(given));
}

export function readSecrets(file: string): Secrets {
  const text = readText(file);
  try {
    parseChecked(file, text, z.unknown());
  } catch (error) {
    // The parser's own message may quote a secret.
    const place = /^(:\d+){0,2}/.exec(messageOf(error).slice(file.length))?.[0];
    const hint = pastingHint(text) || '; write each variable once, as NAME: "value", after spaces and not tabs';
    throw new UserError(`${file}${place}: this is not a table in YAML${hint}`);
  }
  return parseChecked(file, text, secretsFile).variables ?? {};
}
