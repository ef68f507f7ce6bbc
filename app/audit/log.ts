import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Entry } from './entry.js';
import { parseLeaf } from './entry.js';
import { completeSubtrees, Frontier, type Hash, leafHash, rootOf, type Span } from './merkle.js';
import { type LogHead, type LogReader, tileHeight, tileSize } from './storage.js';

/** An entry and its place. */
export interface Logged {
  /** The origin of its log. */
  readonly log: string;
  readonly index: number;
  readonly entry: Entry;
}

/** An entry can take megabytes, so entries are loaded this much at a time, or else one by one. */
export const pageBytes = 2 * 2 ** 20;

/** Cuts the entries from `start` up to `end` into runs that are small enough to load. */
export async function pagesOf(reader: LogReader, start: number, end: number): Promise<Span[]> {
  const pages: Span[] = [];
  let [from, bytes] = [start, 0];
  for (const [offset, size] of (await reader.sizes(start, end)).entries()) {
    if (bytes > 0 && bytes + size > pageBytes) {
      pages.push([from, start + offset]);
      [from, bytes] = [start + offset, 0];
    }
    bytes += size;
  }
  return [...pages, [from, end]];
}

export function tileStart(index: number): number {
  return index - (index % tileSize);
}

/** A stored log, read as of one head. Long walks give way to the ledger's rounds as they go. */
export class Log {
  readonly origin: string;

  constructor(
    readonly reader: LogReader,
    readonly head: LogHead,
  ) {
    this.origin = head.key.slice(0, head.key.indexOf('+'));
  }

  damaged(cause: string): Error {
    return new Error(`the audit log ${this.origin} is damaged: ${cause}`);
  }

  /** The first entries from `start`, as many as make a page, and none from `end` on. */
  async page(start: number, end: number): Promise<string[]> {
    const [first] = await pagesOf(this.reader, start, end);
    return this.#entries(...(first as Span));
  }

  /** Every entry from `start` up to `end`, a page at a time, each with its first index. */
  async *pages(start: number, end: number): AsyncGenerator<[first: number, texts: string[]]> {
    for (const [from, to] of await pagesOf(this.reader, start, end)) {
      yield [from, await this.#entries(from, to)];
      await nextTurn();
    }
  }

  /** The entries with these indexes, which ascend, and the length of each one's text. */
  async *at(indexes: readonly number[]): AsyncGenerator<(Logged & { bytes: number })[]> {
    for (const [start, end] of await pagesOf(this.reader, indexes[0] as number, (indexes.at(-1) as number) + 1)) {
      const wanted = indexes.filter((index) => index >= start && index < end);
      const texts = wanted.length > 0 ? await this.#entries(start, end) : [];
      yield wanted.map((index) => {
        const text = texts[index - start] as string;
        return { ...this.logged(index, text), bytes: text.length };
      });
      await nextTurn();
    }
  }

  async #entries(start: number, end: number): Promise<string[]> {
    const texts = await this.reader.entries(start, end);
    if (texts.length === end - start) return texts;
    const { first = 0 } = (await this.reader.head()) ?? {};
    if (start < first) throw new Error(`retention has just removed the entries before ${first}; ask again`);
    throw this.damaged(`entries are missing between ${start} and ${end - 1}`);
  }

  /** The hashes of nodes of the tree. None may need entries from before `head.first`. */
  async hashes(nodes: readonly Span[]): Promise<Hash[]> {
    const hashes: Hash[] = [];
    for (const node of nodes) {
      const subtrees: Hash[] = [];
      for (const subtree of completeSubtrees(node)) subtrees.push(await this.#completeSubtree(subtree));
      hashes.push(rootOf(subtrees));
    }
    return hashes;
  }

  async #completeSubtree([start, end]: Span): Promise<Hash> {
    const { head } = this;
    const inEdge = (size: number) =>
      completeSubtrees([0, size]).findIndex(([from, to]) => from === start && to === end);
    const kept = head.frontier[inEdge(head.size)] ?? head.base[inEdge(head.first)];
    if (kept) return kept;
    if (end - start < tileSize) {
      const subtree = new Frontier();
      for await (const [, texts] of this.pages(start, end)) for (const text of texts) subtree.append(leafHash(text));
      return subtree.root();
    }
    const tile = await this.reader.tile(end / tileSize - 1);
    const root = tile?.roots.split(' ')[Math.round(Math.log2(end - start)) - tileHeight];
    if (!root) throw this.damaged(`the hash of entries ${start} to ${end - 1} is missing`);
    return root;
  }

  async find(id: string): Promise<Logged | undefined> {
    // Inside a string these quotes would be escaped, so only the entry's own id matches.
    const member = `"id":${JSON.stringify(id)}`;
    const tiles = await this.reader.tilesSpanning(id);
    for (const start of [tileStart(this.head.size), ...tiles.map((number) => number * tileSize)]) {
      if (start >= this.head.size) continue;
      for await (const [first, texts] of this.pages(start, Math.min(start + tileSize, this.head.size))) {
        const position = texts.findIndex((text) => text.includes(member));
        if (position >= 0) return this.logged(first + position, texts[position] as string);
      }
    }
    return undefined;
  }

  logged(index: number, text: string): Logged {
    return { log: this.origin, index, entry: parseLeaf(text) };
  }
}
