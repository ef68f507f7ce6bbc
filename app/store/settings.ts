import * as z from 'zod';
import { expanded, variable } from '../base/expanded.js';
import { isPostgres } from './location.js';

/** A variable that stands for the password may hold any character, so it is escaped for the URL. */
function withPassword(url: string): string {
  return url.replace(/(?<=:)\$\{(\w+)\}(?=@)/, (text, name: string) => {
    const password = variable(name);
    return password === undefined ? text : encodeURIComponent(password);
  });
}

/** As in libpq, a mode that may go without TLS cannot be combined with the system's authorities. */
function verifiesNothing(url: string): boolean {
  return /[?&]sslrootcert=system(&|$)/.test(url) && /[?&]sslmode=(disable|allow|prefer)(&|$)/.test(url);
}

const notUrl = `must be a URL such as postgres://ringlock:\${PASSWORD}@db.example.com/ringlock`;

/** No message quotes the URL. */
export function postgresUrl(advice = '') {
  return z
    .preprocess((url) => (typeof url === 'string' ? withPassword(url) : url), expanded)
    .refine((url) => isPostgres(url) && URL.canParse(url) && !url.includes('#'), notUrl + advice)
    .refine((url) => !verifiesNothing(url), 'has sslrootcert=system, which needs sslmode=verify-full');
}

/** The store's keys, at the top level of the configuration. */
export const storeShape = {
  store: postgresUrl('; leave it out for SQLite').optional(),
  store_connections: z.int().min(1).max(1000).default(16),
  heartbeat_lapse: z.number('must be a number of seconds').min(1).max(3600).default(10),
};

export type StoreSettings = z.output<z.ZodObject<typeof storeShape>>;
