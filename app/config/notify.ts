import * as z from 'zod';
import { expanded } from '../base/expanded.js';
import { authoritySetting, upstreamShape } from '../upstream/settings.js';

/** Each stands for the type of that name, and for the types beneath it. */
const events = ['approval', 'alarm', 'alarm.gateway', 'alarm.upstream', 'alarm.unknown', 'alarm.drift'] as const;

const maxReceivers = 16;
const secretBytes = { least: 24, most: 64 };

const httpUrl = expanded.pipe(z.url({ protocol: /^https?$/, error: 'must be an http or https URL', abort: true }));

/** Standard Webhooks signs with the bytes, and not with the text that stands for them. */
export const signingKey = (secret: string): Buffer => Buffer.from(secret.replace(/^whsec_/, ''), 'base64');

function isSecret(text: string): boolean {
  const key = signingKey(text);
  const isBase64 = key.toString('base64') === text.replace(/^whsec_/, '');
  return isBase64 && key.length >= secretBytes.least && key.length <= secretBytes.most;
}

const secretAdvice =
  'must be whsec_ and 24 to 64 bytes in base64; make one with: echo whsec_$(openssl rand -base64 32)';
const secret = expanded.pipe(z.string().trim().refine(isSecret, secretAdvice));

function oneOrMore<Value>(item: z.ZodType<Value>) {
  return z
    .union([z.string(), z.array(z.string())], 'must be text, or a list of texts')
    .transform((given): unknown[] => [given].flat())
    .pipe(z.array(item).min(1, 'must not be empty'));
}

/** Without its space, `{ url:https://… }` is one key, which the error for an unknown key would show. */
function withoutOddKeys(value: unknown, context: z.RefinementCtx): unknown {
  const keys = value instanceof Object ? Object.keys(value) : [];
  if (keys.every((key) => /^[\w-]{1,24}$/.test(key))) return value;
  context.addIssue('has a key that is not a word; write each as "url: …", with a space after the colon');
  return z.NEVER;
}

/** The `notify` key. `file` is the schema of a path in the configuration. */
export function notifySettings(file: z.ZodType<string, string>) {
  const receiver = z
    .strictObject({
      url: httpUrl,
      events: oneOrMore(z.enum(events))
        .default(['approval', 'alarm'])
        .describe(`Any of ${events.join(', ')}`),
      format: z.enum(['json', 'slack']).optional(),
      /** Several while one replaces another. */
      secret: oneOrMore(secret).optional(),
      arguments: z.boolean().default(false),
      console_url: httpUrl.refine((url) => !/[?#@]/.test(url), 'must have no query, fragment or password').optional(),
      proxy: upstreamShape.proxy,
      ca: authoritySetting(file).optional(),
    })
    .transform(({ format, ...rest }) => ({
      ...rest,
      format: format ?? (/^https:\/\/hooks\.slack(-gov)?\.com\/services\//i.test(rest.url) ? 'slack' : 'json'),
    }));
  return z
    .array(z.preprocess(withoutOddKeys, receiver), 'must be a list, each entry of which starts with "- url:"')
    .max(maxReceivers)
    .nullish()
    .transform((receivers) => receivers ?? []);
}

export type ReceiverSettings = z.output<ReturnType<typeof notifySettings>>[number];
