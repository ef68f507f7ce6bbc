import { claimLimits, type ResourceName } from '../ledger/resource.js';
import { AmbiguousArgument } from '../protocol/argument-path.js';

/** A call whose resource cannot be named. The message is for the agent that made it. */
export class Unnameable extends Error {}

/** No escaped text is a lone `%`, so that can stand for a segment with nothing in it. */
const emptySegment = '%';

const escapes: Readonly<Record<string, string>> = { '%': '%25', '/': '%2F', '\0': '%00' };

export function escapeSegment(text: string): string {
  if (/^[\w .=-]*$/.test(text)) return text;
  // A lone surrogate reaches the server, and the store, as U+FFFD.
  return text.replace(/[%/\p{Cc}\p{Surrogate}]/gu, (found) => escapes[found] ?? Buffer.from(found).toString());
}

export function joinEscaped(segments: readonly string[]): ResourceName {
  return segments.map((segment) => segment || emptySegment).join('/');
}

/** A name as people spell it: unescaped, and without the `*` that is the root of all names. */
export function displayName(name: ResourceName): string {
  if (name[0] !== '*' && !name.includes('%')) return name;
  return name
    .replace(/^\*\//, '')
    .replace(/%(25|2F|00)?/g, (escaped) => (escaped === emptySegment ? '' : decodeURIComponent(escaped)));
}

export function withinLimits(name: ResourceName): boolean {
  if (name.length > claimLimits.nameLength) return false;
  return name.length <= 2 * claimLimits.depth || depthOf(name) <= claimLimits.depth;
}

export function depthOf(name: ResourceName): number {
  return name.split('/').length;
}

/** The name's first `depth` segments. */
export function ancestorAt(name: ResourceName, depth: number): ResourceName {
  return name.split('/', depth).join('/');
}

/** For what is still let through when it cannot be named, such as a read: it then only proves nothing. */
export function orNothing<Item>(find: () => readonly Item[]): readonly Item[] {
  try {
    return find();
  } catch (error) {
    if (error instanceof Unnameable || error instanceof AmbiguousArgument) return [];
    throw error;
  }
}
