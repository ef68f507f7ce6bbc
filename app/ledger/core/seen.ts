import { sha256 } from '../../protocol/digest.js';
import type { Hold, Once } from '../store.js';

export const changedSince = 'it has changed since you looked';

/**
 * Names what an operator is shown of a hold or a `once`. A kept hold keeps its first call's id when its holder writes
 * again, so the latest write counts too. An unknown `once` is the same before and after its hold ends.
 */
export function seenOf(row: Pick<Hold, 'call' | 'state' | 'written'> | Pick<Once, 'call' | 'outcome'>): string {
  const condition = 'state' in row ? [row.state, row.written?.call] : [row.outcome, undefined];
  return sha256(JSON.stringify([row.call, ...condition])).slice(0, 16);
}
