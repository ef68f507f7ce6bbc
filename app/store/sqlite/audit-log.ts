import type { Database } from 'better-sqlite3';
import { type Loggable, leafText } from '../../audit/entry.js';
import {
  type AuditStorage,
  type LogHead,
  type Tile,
  type TileIndex,
  type TileQuery,
  tileSize,
} from '../../audit/storage.js';

/** Entries and tiles only grow at one end and shrink at the other, and have no index, to spare the SD card. */
export const auditSchema = `
  -- An entry's index in the log is its position less one. Retention always leaves the newest row.
  CREATE TABLE audit_entries (position INTEGER PRIMARY KEY, entry TEXT NOT NULL) STRICT;
  CREATE TABLE audit_tiles (
    number INTEGER PRIMARY KEY,
    min_id TEXT NOT NULL,
    max_id TEXT NOT NULL,
    min_time REAL NOT NULL,
    max_time REAL NOT NULL,
    bytes INTEGER NOT NULL,
    roots TEXT NOT NULL,
    postings BLOB NOT NULL
  ) STRICT;
  CREATE TABLE audit_head (only INTEGER PRIMARY KEY CHECK (only = 1), head TEXT NOT NULL) STRICT;
`;

/** One statement for this many rows costs half as much as one for each. */
const rowsPerInsert = 32;

function prepare(db: Database) {
  const column = <Value>(sql: string) => db.prepare<unknown[], Value>(sql).pluck();
  const postings = (direction: string) =>
    db.prepare<TileQuery, TileIndex>(
      `SELECT number, min_time AS minTime, max_time AS maxTime, postings FROM audit_tiles
       WHERE number > @after AND number < @before AND max_time >= @since AND min_time <= @until
       ORDER BY number ${direction} LIMIT @limit`,
    );
  return {
    append: db.prepare('INSERT INTO audit_entries (entry) VALUES (?)'),
    appendMany: db.prepare(`INSERT INTO audit_entries (entry) VALUES ${Array(rowsPerInsert).fill('(?)').join()}`),
    size: column<number | null>('SELECT max(position) FROM audit_entries'),
    entries: column<string>('SELECT entry FROM audit_entries WHERE position > ? AND position <= ? ORDER BY position'),
    sizes: column<number>(
      'SELECT octet_length(entry) FROM audit_entries WHERE position > ? AND position <= ? ORDER BY position',
    ),
    head: column<string>('SELECT head FROM audit_head'),
    setHead: db.prepare('REPLACE INTO audit_head VALUES (1, ?)'),
    addTile: db.prepare<Tile>(
      'INSERT INTO audit_tiles VALUES (@number, @minId, @maxId, @minTime, @maxTime, @bytes, @roots, @postings)',
    ),
    tile: db.prepare<[number], Tile>(
      `SELECT number, min_id AS minId, max_id AS maxId, min_time AS minTime, max_time AS maxTime, bytes, roots, postings
       FROM audit_tiles WHERE number = ?`,
    ),
    postings: { newest: postings('DESC'), oldest: postings('ASC') },
    tilesSpanning: column<number>('SELECT number FROM audit_tiles WHERE ? BETWEEN min_id AND max_id ORDER BY number'),
    dropEntries: db.prepare('DELETE FROM audit_entries WHERE position <= ?'),
    dropTiles: db.prepare('DELETE FROM audit_tiles WHERE number < ?'),
  };
}

/** The one log of an SQLite store. Every process that opens the file extends it. */
export class SqliteAuditLog implements AuditStorage {
  readonly #db: Database;
  readonly #sql: ReturnType<typeof prepare>;

  constructor(db: Database) {
    this.#db = db;
    this.#sql = prepare(db);
  }

  /** Joins the caller's transaction. */
  append(entries: readonly Loggable[]): void {
    const texts = entries.map(leafText);
    let at = 0;
    while (texts.length - at >= rowsPerInsert) this.#sql.appendMany.run(texts.slice(at, (at += rowsPerInsert)));
    for (const text of texts.slice(at)) this.#sql.append.run(text);
  }

  size(): number {
    return this.#sql.size.get() ?? 0;
  }

  entries(start: number, end: number): string[] {
    return this.#sql.entries.all(start, end);
  }

  sizes(start: number, end: number): number[] {
    return this.#sql.sizes.all(start, end);
  }

  head(): LogHead | undefined {
    const text = this.#sql.head.get();
    return text === undefined ? undefined : (JSON.parse(text) as LogHead);
  }

  tile(number: number): Tile | undefined {
    return this.#sql.tile.get(number);
  }

  postings(query: TileQuery): TileIndex[] {
    return this.#sql.postings[query.order].all(query);
  }

  tilesSpanning(id: string): number[] {
    return this.#sql.tilesSpanning.all(id);
  }

  commit(head: LogHead, tiles: readonly Tile[]): boolean {
    const swap = this.#db.transaction(() => {
      if ((this.head()?.revision ?? 0) !== head.revision - 1) return false;
      this.#sql.setHead.run(JSON.stringify(head));
      for (const tile of tiles) this.#sql.addTile.run(tile);
      this.#sql.dropEntries.run(head.first);
      this.#sql.dropTiles.run(head.first / tileSize);
      return true;
    });
    return swap.immediate();
  }

  others(): [] {
    return [];
  }
}
