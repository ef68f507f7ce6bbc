// The database behind an upstream, whose catalogue is kept up to date for as long as calls come.
import { loadModule } from 'libpg-query';
import type { QueryResult } from 'pg';
import { messageOf } from '../../base/error.js';
import type { Connections } from '../../store/postgres/connections.js';
import type { SqlSettings } from '../schema.js';
import type { Path } from '../syntax.js';
import { Catalogue } from './catalogue.js';
import { type CatalogueRows, catalogueQueries, versionQuery } from './catalogue-rows.js';
import { EffectFinder } from './effects.js';
import { Schema } from './schema.js';
import { SqlReader } from './syntax.js';
import { wholeTable } from './tables.js';

/** A check is trusted for this many times as long as it took, so checks use at most a twentieth of one connection. */
const trustedTimes = 20;
const longestTrustMs = 1000;
const retryMs = 2000;

/** All of it ends with the transaction, so it is safe through a pooler. With no search path, every name is qualified.
 * A view's text cannot be read while its tables are locked, and calls must not wait for that. */
const inTransaction = (queries: readonly string[]): string =>
  [
    'BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY',
    `SELECT pg_catalog.set_config(name, value, true) FROM (VALUES
      ('search_path', 'pg_catalog'), ('statement_timeout', '4000'), ('lock_timeout', '250'), ('jit', 'off')) settings (name, value)`,
    ...queries,
    'COMMIT',
  ].join(';\n');

/** The URL is usually the server's own, where `sslmode=require` encrypts and verifies nothing. */
const asForLibpq = (url: string): string => (/[?&]sslmode=require(&|$)/.test(url) ? `${url}&uselibpqcompat=true` : url);

export interface DatabaseListener {
  /** With the cause, or with nothing once the catalogue has been read. */
  checked(failure: string | undefined): void;
  /** Rows beneath these paths go by other names now, so their history has to start again. */
  renamed(paths: readonly Path[]): void;
}

export class Database {
  #finder: EffectFinder | undefined;
  #inherited: Catalogue | undefined;
  #version = '';
  #failure: string | undefined;
  #trustedUntil = -Infinity;
  #doubts = 0;
  #checking: Promise<void> | undefined;
  #retry: NodeJS.Timeout | undefined;
  #listener: DatabaseListener | undefined;

  static async open(settings: SqlSettings, url: string | undefined): Promise<Database> {
    await loadModule();
    if (url === undefined) return new Database(settings);
    const { Connections } = await import('../../store/postgres/connections.js');
    return new Database(
      settings,
      new Connections({ url: asForLibpq(url), application: 'ringlock catalogue', size: 1, isGuest: true }),
    );
  }

  /** Why the catalogue at this URL cannot be read, if it cannot. */
  static async failureOf(settings: SqlSettings, url: string): Promise<string | undefined> {
    const database = await Database.open(settings, url);
    await database.check();
    await database.connections?.close();
    return database.failure;
  }

  private constructor(
    private readonly settings: SqlSettings,
    /** Absent if only the rules say what the database is like. */
    private readonly connections?: Connections,
  ) {}

  get hasUrl(): boolean {
    return this.connections !== undefined;
  }

  get failure(): string | undefined {
    return this.#failure;
  }

  get tableCount(): number {
    return this.#finder?.catalogue.size ?? 0;
  }

  reader(): SqlReader {
    return new SqlReader(this.settings, new Schema(this.settings, this.#finder), this.#failure !== undefined);
  }

  /**
   * Resolves once the catalogue is up to date or has failed, and gives nothing if there is no need to wait. No call
   * waits for a database that has failed. An idle gateway asks nothing, so a serverless database can sleep.
   */
  check(): Promise<void> | undefined {
    if (!this.connections || performance.now() < this.#trustedUntil) return undefined;
    this.#checking ??= this.#checkUntilSure(this.connections);
    return this.#failure === undefined ? this.#checking : undefined;
  }

  /** A call may have changed the catalogue. */
  doubt(): void {
    this.#doubts++;
    this.#trustedUntil = -Infinity;
  }

  /** Takes over from the same upstream's database before a reload, so that what has changed meanwhile is noticed. */
  follow(earlier: Database | undefined): void {
    this.#inherited = earlier && (earlier.#finder?.catalogue ?? earlier.#inherited);
  }

  /** Reads the catalogue now, and keeps trying while that fails. Without a listener, it stops. */
  watch(listener: DatabaseListener | undefined): void {
    this.#listener = listener;
    clearTimeout(this.#retry);
    if (listener) void this.check();
  }

  async #checkUntilSure(connections: Connections): Promise<void> {
    try {
      let doubts: number;
      do {
        doubts = this.#doubts;
        await this.#refresh(connections);
      } while (doubts !== this.#doubts);
      this.#failure = undefined;
    } catch (error) {
      this.#failure = messageOf(error);
      this.#trustedUntil = performance.now() + retryMs / 2;
      clearTimeout(this.#retry);
      if (this.#listener) this.#retry = setTimeout(() => void this.check(), retryMs).unref();
    }
    this.#checking = undefined;
    this.#listener?.checked(this.#failure);
  }

  async #refresh(connections: Connections): Promise<void> {
    const ask = (queries: readonly string[]): Promise<{ results: unknown[][]; tookMs: number }> =>
      connections.use(async (_, client) => {
        const start = performance.now();
        const results = (await client.query(inTransaction(queries))) as unknown as QueryResult[];
        return {
          results: results.slice(2, -1).map(({ rows }) => rows as unknown[]),
          tookMs: performance.now() - start,
        };
      });
    const versionIn = ([rows]: unknown[][]): string => JSON.stringify(rows);

    const checked = await ask([versionQuery]);
    if (versionIn(checked.results) !== this.#version) {
      const { results } = await ask([versionQuery, ...Object.values(catalogueQueries)]);
      const rows = Object.fromEntries(Object.keys(catalogueQueries).map((key, at) => [key, results[at + 1]]));
      this.#adopt(new Catalogue(rows as unknown as CatalogueRows, this.settings.keys));
      this.#version = versionIn(results);
    }
    this.#trustedUntil = performance.now() + Math.min(longestTrustMs, checked.tookMs * trustedTimes);
  }

  #adopt(catalogue: Catalogue): void {
    const earlier = this.#finder?.catalogue ?? this.#inherited;
    this.#inherited = undefined;
    this.#finder = new EffectFinder(catalogue, this.settings.functions);
    const renamed = earlier ? catalogue.renamedSince(earlier) : [];
    const paths = renamed.flatMap((table) => wholeTable(table, { effect: 'insert' })).map(({ path }) => path);
    if (paths.length > 0) this.#listener?.renamed(paths);
  }
}
