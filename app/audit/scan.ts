// Searches one log through its tiles' indexes. Reads are logged in batches, so its order is not quite that of time.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Log, type Logged, pageBytes, tileStart } from './log.js';
import { type Filter, indexSearch, matcher, type Search } from './search.js';
import { type Order, tileSize } from './storage.js';

/** Most pages are filled by the first few tiles. */
const tilesPerRead = { first: 8, later: 256 };

/** Wall-clock milliseconds, both included. */
interface Period {
  since: number;
  until: number;
}

const periodOf = ({ since = 0, until = Number.MAX_SAFE_INTEGER }: Filter): Period => ({ since, until });

/** The indexes of one tile that may match, ascending. */
interface Candidates {
  readonly indexes: readonly number[];
  /** Each has the search's terms, and is within its period. */
  readonly areSure?: boolean;
}

async function* unindexed(log: Log, size: number, order: Order): AsyncGenerator<Candidates> {
  const starts: number[] = [];
  for (let start = tileStart(log.head.size); start < size; start += tileSize) starts.push(start);
  for (const start of order === 'newest' ? starts.reverse() : starts) {
    yield { indexes: Array.from({ length: Math.min(tileSize, size - start) }, (_, position) => start + position) };
  }
}

/** The caller may narrow `period` as it goes. */
async function* indexed(log: Log, search: Search, period: Period, order: Order): AsyncGenerator<Candidates> {
  const lookUp = indexSearch(search);
  const range = { after: -1, before: tileStart(log.head.size) / tileSize };
  for (let limit = tilesPerRead.first; ; limit = tilesPerRead.later) {
    const tiles = await log.reader.postings({ ...range, ...period, limit, order });
    for (const tile of tiles) {
      range[order === 'newest' ? 'before' : 'after'] = tile.number;
      if (tile.maxTime < period.since || tile.minTime > period.until) continue;
      const { positions, isByTerms } = lookUp(tile.postings);
      if (positions.length === 0) continue;
      const areSure = isByTerms && tile.minTime >= period.since && tile.maxTime <= period.until;
      yield { indexes: positions.map((position) => tile.number * tileSize + position), areSure };
    }
    if (tiles.length < limit) return;
    await nextTurn();
  }
}

async function* candidates(log: Log, size: number, search: Search, period: Period, order: Order) {
  const parts = [unindexed(log, size, order), indexed(log, search, period, order)];
  for (const part of order === 'newest' ? parts : parts.reverse()) yield* part;
}

export interface Paging {
  readonly order: Order;
  readonly limit: number;
  /** The last page ended at this time, and among this log's entries of that time, at this index. */
  readonly time?: number | undefined;
  readonly index: number;
}

/**
 * The next matches among the log's first `size` entries, by time and then by index: up to `limit`, or about a page's
 * worth of bytes. `more` says that others follow.
 */
export async function scan(log: Log, size: number, search: Search, { order, limit, time, index }: Paging) {
  const matches = matcher(search);
  const sign = order === 'newest' ? -1 : 1;
  const isNew = (each: Logged) => sign * (each.entry.time - (time ?? each.entry.time) || each.index - index) > 0;
  const period = periodOf(search);
  if (order === 'newest') period.until = Math.min(period.until, time ?? Infinity);
  else period.since = Math.max(period.since, time ?? 0);

  // It ends with one more than fits, if there is one.
  let best: (Logged & { bytes: number })[] = [];
  let fitting = 0;
  for await (const { indexes } of candidates(log, size, search, period, order)) {
    for await (const loaded of log.at(indexes)) {
      best.push(...loaded.filter((each) => isNew(each) && matches(each.entry)));
      best.sort((one, other) => sign * (one.entry.time - other.entry.time || one.index - other.index));
      let bytes = 0;
      for (fitting = 0; fitting < Math.min(limit, best.length) && bytes <= pageBytes; )
        bytes += best[fitting++]?.bytes ?? 0;
      best = best.slice(0, fitting + 1);
    }
    // The tiles that remain lose every tie, so only a strictly better time can still get in.
    const last = best[fitting]?.entry.time;
    if (last !== undefined) period[order === 'newest' ? 'since' : 'until'] = last - sign;
  }
  const found = best.slice(0, fitting).map((each): Logged => ({ log: each.log, index: each.index, entry: each.entry }));
  return { found, more: best.length > fitting };
}

/** A filter whose few values each have a term of their own, so that an index is enough to count by. */
export type Counted = Pick<Filter, 'decision' | 'since' | 'until'>;

export async function count(log: Log, filter: Counted): Promise<number> {
  const [matches, period] = [matcher(filter), periodOf(filter)];
  let total = 0;
  for await (const { indexes, areSure } of candidates(log, await log.reader.size(), filter, period, 'newest')) {
    if (areSure) total += indexes.length;
    else for await (const loaded of log.at(indexes)) total += loaded.filter(({ entry }) => matches(entry)).length;
  }
  return total;
}
