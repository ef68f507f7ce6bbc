import type { Loggable } from './entry.js';
import type { Hash } from './merkle.js';

type Awaitable<T> = T | Promise<T>;

/** Entries are indexed, and removed, in runs of this many. */
export const tileHeight = 8;
export const tileSize = 2 ** tileHeight;

/** What is known of a log up to its newest checkpoint. */
export interface LogHead {
  /** Counts the commits, so that two writers cannot both follow one head. */
  readonly revision: number;
  /** The verifier key, in signed-note form. It names the log's origin. */
  readonly key: string;
  readonly checkpoint: string;
  readonly size: number;
  /** The roots of the complete subtrees that make up the first `size` entries, largest first. */
  readonly frontier: readonly Hash[];
  /** The oldest entry that retention has kept. A multiple of `tileSize`. */
  readonly first: number;
  /** The frontier at `first`: all that is left of the entries before it. */
  readonly base: readonly Hash[];
  /** The sum of the kept tiles' `bytes`. */
  readonly bytes: number;
}

/** A summary of the `tileSize` entries from `number * tileSize`. It is written once, when they are all there. */
export interface Tile {
  readonly number: number;
  /** The roots of the complete subtrees that end with this tile, from its own upwards, joined by spaces. */
  readonly roots: string;
  readonly bytes: number;
  readonly minId: string;
  readonly maxId: string;
  readonly minTime: number;
  readonly maxTime: number;
  /** Which entries have which search terms. */
  readonly postings: Buffer;
}

export interface TileQuery {
  /** Only tiles numbered between these. */
  readonly after: number;
  readonly before: number;
  /** Only tiles whose times overlap these. */
  readonly since: number;
  readonly until: number;
  readonly limit: number;
  readonly order: Order;
}

/** Which come first. */
export type Order = 'newest' | 'oldest';

export type TileIndex = Pick<Tile, 'number' | 'minTime' | 'maxTime' | 'postings'>;

/** One stored log. Entries are numbered from 0 without gaps, and are kept as the text that `leafText` gives. */
export interface LogReader {
  head(): Awaitable<LogHead | undefined>;
  /** How many entries the log has ever had, sealed or not. A store that numbers entries late does so here. */
  size(): Awaitable<number>;
  /** The entries from `start` up to `end`, in order. Those that are gone are left out. */
  entries(start: number, end: number): Awaitable<string[]>;
  /** The bytes of each of those entries, found without loading them. */
  sizes(start: number, end: number): Awaitable<number[]>;
  tile(number: number): Awaitable<Tile | undefined>;
  postings(query: TileQuery): Awaitable<TileIndex[]>;
  /** The numbers of the tiles whose ids span `id`, by byte order, oldest first. */
  tilesSpanning(id: string): Awaitable<number[]>;
}

/** The log that this gateway writes. */
export interface AuditStorage extends LogReader {
  append(entries: readonly Loggable[]): Awaitable<void>;
  /**
   * In one durable transaction: replaces the head, adds `tiles`, and removes the entries and tiles before
   * `head.first`. Does nothing and says so unless the stored revision is `head.revision - 1` (0: no head).
   */
  commit(head: LogHead, tiles: readonly Tile[]): Awaitable<boolean>;
  /** The logs of the other gateways on this store. */
  others(): Awaitable<LogReader[]>;
}
