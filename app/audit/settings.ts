import * as z from 'zod';
import { pattern } from '../base/pattern.js';
import { canonical, isArray, isObject, type Json, type JsonObject } from '../protocol/json.js';

const secretKeys = ['password', 'passwd', 'passphrase', 'secret', 'token', 'apikey', 'privatekey', 'authorization'];
export const redacted = '[redacted]';

/** `api_key`, `apiKey` and `API-Key` are one name. */
function folded(key: string): string {
  return key.toLowerCase().replace(/[-_ .]/g, '');
}

/** The `audit:` keys of the configuration. */
export const auditSettings = z
  .strictObject({
    retention: z
      .strictObject({
        megabytes: z.number().min(1).default(1024),
        days: z.number().positive().optional(),
      })
      .prefault({}),
    keep_arguments: z.boolean().default(false),
    max_argument_length: z.int().min(64).max(1_000_000).default(4096),
    redact: z
      .strictObject({
        keys: z.array(z.string().transform(folded).pipe(z.string().min(1))).default([]),
        patterns: z.array(pattern).default([]),
      })
      .prefault({}),
  })
  .prefault({});

export type AuditSettings = z.output<typeof auditSettings>;

/** The characters of one call that the patterns are run over. A string that no longer fits is redacted whole. */
const searchedLength = 256 * 1024;

export function redact(args: Json, rules: AuditSettings['redact'] = { keys: [], patterns: [] }): Json {
  const secrets = [...secretKeys, ...rules.keys];
  let room = searchedLength;
  const visit = (value: Json): Json => {
    if (typeof value === 'string' && rules.patterns.length > 0) {
      if (value.length >= room) return redacted;
      room -= value.length + 8;
      return rules.patterns.reduce((text, secret) => secret.matcher(text).replaceAll(redacted), value);
    }
    if (isArray(value)) return value.map(visit);
    if (!isObject(value)) return value;
    const members = Object.entries(value).map(([key, item = null]) => {
      const name = folded(key);
      return [key, secrets.some((secret) => name.includes(secret)) ? redacted : visit(item)];
    });
    return Object.fromEntries(members) as JsonObject;
  };
  return visit(args);
}

/** What an entry keeps of a call's arguments: nothing, unless the operator asked. A text that was cut ends in `…`. */
export function keptArguments(settings: AuditSettings, args: JsonObject): string | undefined {
  if (!settings.keep_arguments) return undefined;
  const text = canonical(redact(args, settings.redact));
  return text.length > settings.max_argument_length ? `${text.slice(0, settings.max_argument_length)}…` : text;
}
