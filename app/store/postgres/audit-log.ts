import type { KeyObject } from 'node:crypto';
import { type Loggable, leafText } from '../../audit/entry.js';
import {
  type AuditStorage,
  type LogHead,
  type LogReader,
  type Tile,
  type TileIndex,
  type TileQuery,
  tileSize,
} from '../../audit/storage.js';
import type { Sql } from './connections.js';

const arrivalsPerStatement = 10_000;

const postings = (direction: string) => `
  SELECT number, min_time AS "minTime", max_time AS "maxTime", postings FROM audit_tiles
  WHERE log = $1 AND number > $2 AND number < $3 AND max_time >= $4 AND min_time <= $5
  ORDER BY number ${direction} LIMIT $6`;

const statements = {
  find: 'SELECT id FROM audit_logs WHERE public_key = $1',
  add: 'INSERT INTO audit_logs (public_key) VALUES ($1) ON CONFLICT DO NOTHING',
  others: 'SELECT id FROM audit_logs WHERE id <> $1 ORDER BY id',
  head: 'SELECT head FROM audit_logs WHERE id = $1 AND head IS NOT NULL',
  append: 'INSERT INTO audit_arrivals (log, entry) SELECT $1, unnest($2::text[])',
  size: 'SELECT total, finished FROM number_arrivals($1, $2)',
  entries: 'SELECT entry FROM audit_entries WHERE log = $1 AND index >= $2 AND index < $3 ORDER BY index',
  sizes: `
    SELECT octet_length(entry) AS bytes FROM audit_entries WHERE log = $1 AND index >= $2 AND index < $3 ORDER BY index`,
  tile: `
    SELECT number, min_id AS "minId", max_id AS "maxId", min_time AS "minTime", max_time AS "maxTime", bytes, roots, postings
    FROM audit_tiles WHERE log = $1 AND number = $2`,
  postings: { newest: postings('DESC'), oldest: postings('ASC') },
  tilesSpanning: 'SELECT number FROM audit_tiles WHERE log = $1 AND $2 BETWEEN min_id AND max_id ORDER BY number',
  // One statement, so that a gateway which is paused here holds no lock.
  commit: `
    WITH won AS (UPDATE audit_logs SET revision = $2, head = $3 WHERE id = $1 AND revision = $2::bigint - 1 RETURNING id),
      entries AS (DELETE FROM audit_entries WHERE log = (SELECT id FROM won) AND index < $4),
      tiles AS (DELETE FROM audit_tiles WHERE log = (SELECT id FROM won) AND number < $5),
      added AS (
        INSERT INTO audit_tiles SELECT * FROM won,
          unnest($6::bigint[], $7::text[], $8::text[], $9::float8[], $10::float8[], $11::bigint[], $12::text[], $13::bytea[]))
    SELECT id FROM won`,
};

const tileFields = ['number', 'minId', 'maxId', 'minTime', 'maxTime', 'bytes', 'roots', 'postings'] as const;

/** One gateway's log. Any gateway can read it, and give its new entries their indexes, so a dead one's last entries are seen too. */
export class PostgresAuditLog implements AuditStorage {
  /** How many to number at once. It shrinks after a failure, since large entries can outlast a statement's time. */
  #arrivals = arrivalsPerStatement;

  /** The log that `publicKey` signs, which is begun if there is none. */
  static async open(sql: Sql, publicKey: KeyObject): Promise<PostgresAuditLog> {
    const { x } = publicKey.export({ format: 'jwk' });
    await sql.query(statements.add, [x]);
    const [{ id }] = (await sql.query<{ id: number }>(statements.find, [x])) as [{ id: number }];
    return new PostgresAuditLog(sql, id);
  }

  private constructor(
    private readonly sql: Sql,
    readonly id: number,
  ) {}

  append(entries: readonly Loggable[]): Promise<void> {
    return this.appendIn(this.sql, entries);
  }

  /** Joins the caller's transaction. */
  async appendIn(transaction: Sql, entries: readonly Loggable[]): Promise<void> {
    if (entries.length > 0) await transaction.query(statements.append, [this.id, entries.map(leafText)]);
  }

  async size(): Promise<number> {
    for (;;) {
      try {
        const [row] = await this.#query<{ total: number; finished: boolean }>(statements.size, this.#arrivals);
        this.#arrivals = Math.min(2 * this.#arrivals, arrivalsPerStatement);
        if (row?.finished !== false) return row?.total ?? 0;
      } catch (error) {
        this.#arrivals = Math.ceil(this.#arrivals / 8);
        throw error;
      }
    }
  }

  async entries(start: number, end: number): Promise<string[]> {
    return (await this.#query<{ entry: string }>(statements.entries, start, end)).map(({ entry }) => entry);
  }

  async sizes(start: number, end: number): Promise<number[]> {
    return (await this.#query<{ bytes: number }>(statements.sizes, start, end)).map(({ bytes }) => bytes);
  }

  async head(): Promise<LogHead | undefined> {
    const [row] = await this.#query<{ head: string }>(statements.head);
    return row && (JSON.parse(row.head) as LogHead);
  }

  async tile(number: number): Promise<Tile | undefined> {
    return (await this.#query<Tile>(statements.tile, number))[0];
  }

  postings({ after, before, since, until, limit, order }: TileQuery): Promise<TileIndex[]> {
    return this.#query(statements.postings[order], after, before, since, until, limit);
  }

  async tilesSpanning(id: string): Promise<number[]> {
    return (await this.#query<{ number: number }>(statements.tilesSpanning, id)).map(({ number }) => number);
  }

  async commit(head: LogHead, tiles: readonly Tile[]): Promise<boolean> {
    const columns = tileFields.map((field) => tiles.map((tile) => tile[field]));
    const values = [head.revision, JSON.stringify(head), head.first, head.first / tileSize, ...columns];
    return (await this.#query(statements.commit, ...values)).length > 0;
  }

  async others(): Promise<LogReader[]> {
    return (await this.#query<{ id: number }>(statements.others)).map(({ id }) => new PostgresAuditLog(this.sql, id));
  }

  #query<Row>(text: string, ...values: unknown[]): Promise<Row[]> {
    return this.sql.query<Row>(text, [this.id, ...values]);
  }
}
