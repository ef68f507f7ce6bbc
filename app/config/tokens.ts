import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import { sha256 } from '../protocol/digest.js';

export const agentName = z
  .string()
  .regex(/^[a-z\d][\w.@-]{0,63}$/i, 'a name is up to 64 letters, digits, dots, dashes, underscores and @');

export const tokenHash = z
  .string('must be 64 hex digits, in quotes')
  .regex(/^[\da-f]{64}$/i, 'must be the SHA-256 of the token, as 64 hex digits; "ringlock agent add" makes one')
  .toLowerCase();

/** A bearer token, and all that the configuration keeps of it. With 256 random bits, a plain hash is enough. */
export function newToken(): { token: string; sha256: string } {
  const token = `rl_${randomBytes(32).toString('base64url')}`;
  return { token, sha256: sha256(token) };
}
