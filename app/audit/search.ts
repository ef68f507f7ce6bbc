import type { Entry, Indexed } from './entry.js';
import { tileSize } from './storage.js';
import { escapedButSlashes, fromVisible, readingsOf } from './visible.js';

/** The fields that are searched by their exact value. */
export const exactFields = ['agent', 'actor', 'upstream', 'tool', 'kind', 'decision', 'reason', 'call'] as const;

export interface Filter extends Partial<Pick<Entry, (typeof exactFields)[number]>> {
  /** Whole segments of a name, in order: `notes.txt` and `srv/work` both find `file:/srv/work/notes.txt`. */
  readonly resource?: string;
  /** Wall-clock milliseconds, both included. */
  readonly since?: number;
  readonly until?: number;
}

/** A filter, and what a timeline needs besides. */
export interface Search extends Filter {
  readonly scope?: string;
  /** The ledger's name of a resource. Finds it, all beneath it, and what was done to those above it, except reads. */
  readonly overlaps?: string;
}

export function resourcesOf({ resource, resources }: Pick<Entry, 'resource' | 'resources'>): readonly string[] {
  return resources ?? (resource === undefined ? [] : [resource]);
}

/** Whether the ledger's name `outer` is `name`, or above it. */
export const isAtOrAbove = (outer: string, name: string): boolean => `${name}/`.startsWith(`${outer}/`);

/** Its segments between slashes, so that one name is found in another only as whole segments. */
const framed = (name: string): string => `/${name}/`.replace(/(\/|%2F)+/g, '/');

/** What an exact field may hold, if it was shown as this. */
const valuesOf = (shown: string): string[] => [...new Set([shown, fromVisible(shown)])];

/** The runs of segments that `typed` may mean, as the ledger escapes them. It may have been pasted from anywhere. */
function runsOf(typed: string): string[] {
  const plain = [typed, typed.trim()].flatMap(readingsOf);
  const escaped = plain.map(escapedButSlashes);
  // A last `%` is far more often itself than the ledger's mark for an empty segment.
  const ofLedger = plain.filter((text) => !text.endsWith('%'));
  return [...new Set([...escaped, ...ofLedger].map(framed))].filter((run) => run !== '/');
}

/** Whether a ledger's name has whole segments that `typed` spells, as people are shown them or as the ledger has them. */
export function nameMatcher(typed: string): (name: string) => boolean {
  const runs = runsOf(typed);
  return (name) => {
    const whole = framed(name);
    const forms = whole.includes('/%/') ? [whole, whole.replace(/\/%(?=\/)/g, '')] : [whole];
    return runs.some((run) => forms.some((form) => form.includes(run)));
  };
}

export function matcher(search: Search): (entry: Entry) => boolean {
  const { since = -Infinity, until = Infinity, resource, overlaps } = search;
  const tests = [(entry: Entry) => entry.time >= since && entry.time <= until];
  for (const field of [...exactFields, 'scope'] as const) {
    const values: readonly unknown[] = valuesOf(search[field] ?? '');
    if (search[field] !== undefined) tests.push((entry) => values.includes(entry[field]));
  }
  if (resource) {
    const matches = nameMatcher(resource);
    tests.push((entry) => resourcesOf(entry).some(matches));
  }
  if (overlaps) {
    tests.push((entry) =>
      resourcesOf(entry).some(
        (name) => isAtOrAbove(overlaps, name) || (entry.kind !== 'read' && isAtOrAbove(name, overlaps)),
      ),
    );
  }
  return (entry) => tests.every((passes) => passes(entry));
}

// A tile's search index is a run of records, one for each term that occurs in it:
//   4 bytes: the term's hash    1 byte: a length    that many bytes: the positions of its entries in the tile
// The positions take a byte each while there are under 32 of them, and a bit each otherwise.
// Terms may share a hash, so whoever searches still checks each entry found.

const headerLength = 5;
const bitmapLength = tileSize / 8;

/** 32-bit FNV-1a over UTF-16 code units. */
function fnv(text: string, state = 0x811c9dc5): number {
  let hash = state;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash;
}

const fieldStates = exactFields.map((field) => ({ field, state: fnv(`${field}=`) }));
const segmentState = fnv('resource=');

/** The same for the ledger's escaped name and for the plain one that a verdict shows. */
function segmentTerms(name: string): number[] {
  const plain = name.includes('%') ? name.replace(/%(25)+/g, '%').replaceAll('%2F', '/') : name;
  const segments = plain.split('/').filter((segment) => segment !== '' && segment !== '%');
  return segments.map((segment) => fnv(segment, segmentState));
}

/** The term of a whole name. The first release made none, so its tiles cannot be searched for what is above a name. */
const nameTerm = (segments: readonly number[]): number =>
  segments.reduce((hash, term) => Math.imul(hash ^ term, 0x01000193), 0);

function termsOf(entry: Indexed): number[] {
  const terms: number[] = [];
  for (const { field, state } of fieldStates) {
    const value = entry[field];
    if (value !== undefined) terms.push(fnv(value, state));
  }
  for (const name of resourcesOf(entry)) {
    const segments = segmentTerms(name);
    for (const term of segments) terms.push(term);
    if (entry.kind !== 'read') terms.push(nameTerm(segments));
  }
  return terms;
}

/** An entry that matches has all the terms of at least one of these lists. */
function searchTerms(search: Search): number[][] {
  const choices: number[][][] = [];
  for (const { field, state } of fieldStates) {
    const value = search[field];
    if (value !== undefined) choices.push(valuesOf(value).map((reading) => [fnv(reading, state)]));
  }
  if (search.resource) choices.push(runsOf(search.resource).map(segmentTerms));
  if (search.overlaps) {
    const own = segmentTerms(search.overlaps);
    choices.push([own, ...own.slice(1).map((_, last) => [nameTerm(own.slice(0, last + 1))])]);
  }
  return choices.reduce((lists, choice) => lists.flatMap((list) => choice.map((terms) => [...list, ...terms])), [[]]);
}

/** An entry with more terms than this is filed under `anyTerm` alone, and every search looks at it. */
const termsPerEntry = 1024;
const anyTerm = fnv('any=');

/** A tile's search index, while it is being made. */
export class Postings {
  readonly #lists = new Map<number, number[]>();

  add(entry: Indexed, position: number): void {
    const terms = termsOf(entry);
    for (const term of terms.length > termsPerEntry && new Set(terms).size > termsPerEntry ? [anyTerm] : terms) {
      const list = this.#lists.get(term);
      if (!list) this.#lists.set(term, [position]);
      else if (list.at(-1) !== position) list.push(position);
    }
  }

  encode(): Buffer {
    return encodePostings(this.#lists);
  }
}

function encodePostings(lists: ReadonlyMap<number, readonly number[]>): Buffer {
  let total = 0;
  for (const list of lists.values()) total += headerLength + Math.min(list.length, bitmapLength);
  const postings = Buffer.alloc(total);
  let at = 0;
  for (const [term, list] of lists) {
    const length = Math.min(list.length, bitmapLength);
    at = postings.writeUInt8(length, postings.writeInt32LE(term, at));
    if (length < bitmapLength) postings.set(list, at);
    else for (const position of list) (postings[at + (position >> 3)] as number) |= 1 << (position & 7);
    at += length;
  }
  return postings;
}

/** Gives a way to take the records of `terms` from an index, in one pass over it. */
function recordReader(terms: readonly number[]): (postings: Buffer) => Map<number, Buffer> {
  const wanted = new Set(terms);
  const firstBytes = new Uint8Array(256);
  for (const term of terms) firstBytes[term & 0xff] = 1;
  return (postings) => {
    const records = new Map<number, Buffer>();
    for (let at = 0; at < postings.length; ) {
      const end = at + headerLength + (postings[at + 4] as number);
      if (firstBytes[postings[at] as number] && wanted.has(postings.readInt32LE(at))) {
        records.set(postings.readInt32LE(at), postings.subarray(at + headerLength, end));
      }
      at = end;
    }
    return records;
  };
}

function lists(record: Buffer, position: number): boolean {
  if (record.length < bitmapLength) return record.includes(position);
  return ((record[position >> 3] as number) & (1 << (position & 7))) !== 0;
}

/**
 * Gives a way to find, in a tile's index, the positions of the entries that may match. They ascend. `isByTerms` is false
 * if some are there only because they were not filed under their own terms.
 */
export function indexSearch(search: Search): (postings: Buffer) => { positions: number[]; isByTerms: boolean } {
  const choices = [...searchTerms(search), [anyTerm]];
  const read = recordReader(choices.flat());
  return (postings) => {
    const records = read(postings);
    const found = choices.map((terms) => filedUnder(records, terms)).filter(({ length }) => length > 0);
    const positions = found.length > 1 ? [...new Set(found.flat())].sort((a, b) => a - b) : (found[0] ?? []);
    return { positions, isByTerms: !records.has(anyTerm) };
  };
}

function filedUnder(index: ReadonlyMap<number, Buffer>, terms: readonly number[]): number[] {
  const records: Buffer[] = [];
  for (const term of terms) {
    const record = index.get(term);
    if (!record) return [];
    records.push(record);
  }
  const short = records.find((record) => record.length < bitmapLength);
  if (short) return [...short].filter((position) => records.every((record) => lists(record, position)));
  const positions: number[] = [];
  for (let byte = 0; byte < bitmapLength; byte++) {
    let bits = 0xff;
    for (const record of records) bits &= record[byte] as number;
    for (let position = byte * 8; bits > 0; bits >>= 1, position++) if (bits & 1) positions.push(position);
  }
  return positions;
}
