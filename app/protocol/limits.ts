import * as z from 'zod';
import { maxSeconds } from '../base/time.js';

const mebibyte = 1024 * 1024;
const maxMessageBytes = 256 * mebibyte;
const maxNesting = 1000;
const count = z.int().positive();
const seconds = z.number().positive().max(maxSeconds);

/** The `limits` of the configuration. Times are seconds. */
export const limitsSettings = z
  .strictObject({
    message_bytes: count.max(maxMessageBytes).default(32 * mebibyte),
    nesting: count.min(16).max(maxNesting).default(256),
    values: count.default(250_000),
    open_calls: count.default(1024),
    open_bytes: count.default(128 * mebibyte),
    unread_bytes: count.default(64 * mebibyte),
    sessions: count.default(1024),
    session_idle: seconds.default(3600),
    subscriptions: count.default(1024),
    input_wait: seconds.default(600),
    upstream_wait: seconds.default(60),
  })
  .prefault({});

export type Limits = Readonly<z.output<typeof limitsSettings>>;

/** For a relay in front of a gateway, which has limits of its own. */
export const widestLimits: Limits = limitsSettings.parse({
  message_bytes: maxMessageBytes,
  nesting: maxNesting,
  values: Number.MAX_SAFE_INTEGER,
  open_bytes: Number.MAX_SAFE_INTEGER,
});

/** How an error names a limit. */
export function limit(limits: Limits, key: keyof Limits): string {
  return `limits.${key} (${limits[key]})`;
}
