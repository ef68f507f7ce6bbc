// What leaves the gateway to be checked elsewhere. docs/certificates.md describes each.
import * as z from 'zod';
import { isObject, type JsonObject } from '../protocol/json.js';
import { hashPattern } from './checkpoint.js';
import type { Entry } from './entry.js';

const format = z.literal(1, 'must be 1; a later format needs a later Ringlock');
const index = z.int().nonnegative();
const hashes = z.array(z.string().regex(hashPattern, 'is not a SHA-256 hash in base64')).max(64).readonly();
const checkpoint = z.string().describe('A C2SP checkpoint, signed with Ed25519');

export const inclusionProof = z.strictObject({ format, index, inclusion: hashes, checkpoint });

export interface Certificate extends Entry {
  readonly proof: z.infer<typeof inclusionProof>;
}

/** Shows that `checkpoint` extends the tree of `earlier_size` entries. */
export const consistencyProof = z.strictObject({ format, earlier_size: index, consistency: hashes, checkpoint });
export type ConsistencyProof = z.infer<typeof consistencyProof>;

/**
 * Opens one log's part of an export. Its entries follow, from `first` to the end of `checkpoint`. `base` is the roots
 * of the complete subtrees before `first`.
 */
export const exportHeader = z.strictObject({ format, checkpoint, first: index, base: hashes });
export type ExportHeader = z.infer<typeof exportHeader>;

export const exportedEntry = z.strictObject({ index, entry: z.custom<JsonObject>(isObject, 'must be an object') });
