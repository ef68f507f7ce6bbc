import pg from 'pg';
import { messageOf } from '../../base/error.js';
import { sha256 } from '../../protocol/digest.js';
import { tlsAdvice, tryNextAfter, urlsToTry } from './tls.js';

/**
 * A gateway that is paused inside a round loses its scope's lock after `idle`, which is soon enough for the next
 * round in line to succeed. The client's own limit is for a server that has stopped answering.
 */
const limitsMs = { idle: 2500, statement: 4000, client: 5000 };

/**
 * A commit is never acknowledged early, whatever the server's default. Every statement is a look-up by key, and the
 * planner is told so: `holds` is nearly empty whenever it is analysed, and full of dead rows in between.
 */
const sessionSettings = `
  SET search_path = ringlock;
  SET default_transaction_isolation = 'read committed';
  SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply';
  SET idle_in_transaction_session_timeout = ${limitsMs.idle};
  SET statement_timeout = ${limitsMs.statement};
  SET extra_float_digits = 1;
  SET plan_cache_mode = force_generic_plan;
  SET enable_seqscan = off;
  SET enable_bitmapscan = off;
  SET jit = off;`;

/** Counters stay far below 2^53. */
const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

export interface Sql {
  /** Statements that are sent without waiting for each other share one round trip, and run in order. */
  query<Row = never>(text: string, values?: readonly unknown[]): Promise<Row[]>;
}

const statementNames = new Map<string, string>();

/** With `prepares`, a statement with values is prepared once for each connection. One without may be a whole script. */
function sqlOn(client: pg.ClientBase, prepares: boolean): Sql {
  // Statements sent behind one that failed say only that the transaction is aborted.
  let firstFailure: unknown;
  return {
    async query<Row>(text: string, values?: readonly unknown[]) {
      if (values && !statementNames.has(text)) statementNames.set(text, sha256(text).slice(0, 16));
      try {
        const name = prepares ? statementNames.get(text) : undefined;
        const result = await client.query({ text, name, values: values && [...values] });
        return result.rows as Row[];
      } catch (error) {
        firstFailure ??= error;
        throw firstFailure;
      }
    },
  };
}

/** A commit whose wait for the standby is cancelled is reported as done, with only a warning. */
export async function commit(client: pg.ClientBase): Promise<void> {
  let doubt: string | undefined;
  const onNotice = ({ routine, message }: Record<'routine' | 'message', string | undefined>): void => {
    // The warning has no code of its own, and its text may be translated.
    if (routine === 'SyncRepWaitForLSN') doubt = message;
  };
  client.on('notice', onNotice);
  const { command } = await client.query('COMMIT').finally(() => client.off('notice', onNotice));
  if (doubt !== undefined || command !== 'COMMIT') throw new Error(doubt ?? 'the database rolled the round back');
}

/** Where the database is, without the credentials. */
export function describeUrl(url: string): string {
  const { host, pathname } = new URL(url);
  return `postgres://${host}${pathname}`;
}

/** The driver's errors carry the client and its URL, and one for a host of several addresses has no message. */
function plain(error: unknown): Error {
  return new Error(messageOf(error instanceof AggregateError ? error.errors[0] : error) + tlsAdvice(error));
}

export interface ConnectionOptions {
  readonly url: string;
  /** What `pg_stat_activity` shows for every connection of this process. */
  readonly application: string;
  readonly size: number;
  /** For a database that is not the store's. A pooler could pass a session's settings on to others, so it gets none. */
  readonly isGuest?: boolean;
  /** Why the database is known to be away, if it is. Nothing is then tried. */
  readonly outage?: () => string | undefined;
  /** A transaction pooler loses prepared statements. Without them the gateway can at least run, and raise its alarm. */
  readonly isPooled?: () => boolean;
}

function poolFor(url: string, { application, size, isGuest }: ConnectionOptions): pg.Pool {
  const settings = `${sessionSettings} SET application_name = ${pg.escapeLiteral(application)}`;
  const pool = new pg.Pool({
    connectionString: url,
    max: size,
    pipeline: true,
    types,
    connectionTimeoutMillis: limitsMs.client,
    query_timeout: limitsMs.client,
    // oxlint-disable-next-line typescript/no-misused-promises -- the pool awaits it, though its type does not say so
    onConnect: (client) => (isGuest ? undefined : client.query(settings)),
    ...(isGuest && { application_name: application, allowExitOnIdle: true }),
  });
  // A broken connection fails the statement that is using it, and an idle one just leaves the pool.
  pool.on('connect', (client) => client.on('error', () => {}));
  return pool.on('error', () => {});
}

/** A pool, whose connections are opened on demand and replaced after any error. */
export class Connections implements Sql {
  /** With TLS and without, in the order that `sslmode` tries them. */
  readonly #pools: readonly pg.Pool[];
  #chosen: pg.Pool | undefined;
  #choosing: Promise<pg.Pool> | undefined;

  constructor(private readonly options: ConnectionOptions) {
    this.#pools = urlsToTry(options.url).map((url) => poolFor(url, options));
  }

  query<Row = never>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return this.use((sql) => sql.query<Row>(text, values));
  }

  /** Lends one connection. If `work` throws, it is closed, which ends any transaction that was left open. */
  async use<Result>(work: (sql: Sql, client: pg.ClientBase) => Promise<Result>): Promise<Result> {
    const outage = this.options.outage?.();
    if (outage !== undefined) throw new Error(outage);
    const client = await this.#connect().catch((error: unknown) => Promise.reject(plain(error)));
    try {
      const result = await work(sqlOn(client, !this.options.isPooled?.()), client);
      client.release();
      return result;
    } catch (error) {
      client.release(true);
      throw error instanceof pg.DatabaseError ? plain(error) : error;
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.#pools.map((pool) => pool.end()));
  }

  /** The choice is made again once every connection has gone, since another server may answer by then. */
  async #connect(): Promise<pg.PoolClient> {
    if (this.#chosen?.totalCount) return this.#chosen.connect();
    this.#chosen = undefined;
    this.#choosing ??= this.#choose().finally(() => (this.#choosing = undefined));
    this.#chosen = await this.#choosing;
    return this.#chosen.connect();
  }

  async #choose(): Promise<pg.Pool> {
    const [first, second] = this.#pools as [pg.Pool, pg.Pool?];
    const tried = async (pool: pg.Pool): Promise<pg.Pool> => {
      (await pool.connect()).release();
      return pool;
    };
    return tried(first).catch((error: unknown) =>
      second && tryNextAfter(error) ? tried(second) : Promise.reject(error),
    );
  }
}
