import { UserError } from '../../base/error.js';
import type { Sql } from './connections.js';
import { sinceInDetails } from './pages.js';

/** Each script takes the format from its index to the next. A released script is never edited. */
export const migrations: readonly string[] = [
  `
  CREATE TABLE site (id uuid NOT NULL DEFAULT gen_random_uuid(), format integer NOT NULL);
  INSERT INTO site (format) VALUES (0);

  -- One row for each life of a gateway. Its id names both the process and its monotonic clock.
  CREATE TABLE gateways (
    id text PRIMARY KEY,
    application text NOT NULL,
    lapse_ms float8 NOT NULL,
    reading float8 NOT NULL,
    -- Its last reading of its own, once it is gone. The others then carry its clock on.
    gone_at float8
  );

  CREATE TABLE scopes (scope text COLLATE "C" PRIMARY KEY, head text NOT NULL);

  -- Names can be too long for an index, so each row is found by a key that is made from its name.
  CREATE TABLE holds (
    scope text COLLATE "C",
    key text COLLATE "C",
    call text COLLATE "C",
    name text COLLATE "C" NOT NULL,
    agent text COLLATE "C" NOT NULL,
    state text NOT NULL,
    process text,
    clock text,
    deadline float8,
    details text NOT NULL,
    PRIMARY KEY (scope, key, call)
  );
  CREATE INDEX holds_by_process ON holds (process) WHERE process IS NOT NULL;
  CREATE INDEX holds_by_deadline ON holds (clock, deadline) WHERE clock IS NOT NULL;
  CREATE INDEX holds_by_agent ON holds (agent, scope) WHERE state IN ('kept', 'complete');
  CREATE INDEX holds_completed ON holds (agent, scope) WHERE state = 'complete';

  CREATE TABLE facts (
    scope text COLLATE "C",
    key text COLLATE "C",
    name text NOT NULL,
    number bigint NOT NULL,
    value text NOT NULL,
    PRIMARY KEY (scope, key)
  ) WITH (fillfactor = 80);

  CREATE TABLE onces (
    scope text COLLATE "C",
    key text COLLATE "C",
    name text COLLATE "C" NOT NULL,
    agent text NOT NULL,
    outcome text NOT NULL,
    details text NOT NULL,
    answer bytea,
    PRIMARY KEY (scope, key)
  );
  CREATE INDEX onces_unknown ON onces (scope, key) WHERE outcome = 'unknown';

  CREATE TABLE records (
    kind text COLLATE "C",
    key text COLLATE "C",
    name text NOT NULL,
    value text NOT NULL,
    revision bigint GENERATED ALWAYS AS IDENTITY,
    PRIMARY KEY (kind, key)
  );

  -- Each counted call, until its gateway's clock reads "ends".
  CREATE TABLE counted_calls (
    key text COLLATE "C",
    number bigint,
    clock text NOT NULL,
    ends float8 NOT NULL,
    PRIMARY KEY (key, number)
  );

  -- A call is counted if the one that many calls before it has left the window.
  CREATE FUNCTION count_call(keys text[], quotas integer[], own text, own_end float8, clocks text[], readings float8[])
  RETURNS TABLE (place integer, left_ms float8) LANGUAGE plpgsql AS $$
  DECLARE newest bigint[];
  BEGIN
    SET LOCAL synchronous_commit = off;
    PERFORM pg_advisory_xact_lock(hashtextextended(key, 1)) FROM (SELECT unnest(keys) AS key ORDER BY 1) sorted;
    FOR each IN 1 .. cardinality(keys) LOOP
      newest[each] := (SELECT coalesce(max(number), 0) FROM counted_calls WHERE key = keys[each]);
      left_ms := (
        SELECT ends - coalesce(readings[array_position(clocks, clock)], (SELECT reading FROM gateways WHERE id = clock))
        FROM counted_calls WHERE key = keys[each] AND number = newest[each] + 1 - quotas[each]);
      IF left_ms > 0 THEN
        place := each - 1;
        RETURN NEXT;
        RETURN;
      END IF;
    END LOOP;
    INSERT INTO counted_calls SELECT DISTINCT key, number + 1, own, own_end FROM unnest(keys, newest) AS _ (key, number);
  END $$;

  -- One log for each signing key.
  CREATE TABLE audit_logs (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    public_key text NOT NULL UNIQUE,
    size bigint NOT NULL DEFAULT 0,
    revision bigint NOT NULL DEFAULT 0,
    head text
  );
  -- A round leaves its entries here, so that rounds need not queue for their numbers.
  CREATE TABLE audit_arrivals (
    log integer,
    arrival bigint GENERATED ALWAYS AS IDENTITY,
    entry text NOT NULL,
    PRIMARY KEY (log, arrival)
  );
  CREATE TABLE audit_entries (log integer, index bigint, entry text NOT NULL, PRIMARY KEY (log, index));
  CREATE TABLE audit_tiles (
    log integer,
    number bigint,
    min_id text COLLATE "C" NOT NULL,
    max_id text COLLATE "C" NOT NULL,
    min_time float8 NOT NULL,
    max_time float8 NOT NULL,
    bytes bigint NOT NULL,
    roots text NOT NULL,
    postings bytea NOT NULL,
    PRIMARY KEY (log, number)
  );

  -- Numbers the oldest arrivals, and gives the log's size and whether it took them all.
  CREATE FUNCTION number_arrivals(which integer, most integer, OUT total bigint, OUT finished boolean)
  LANGUAGE plpgsql AS $$
  DECLARE moved bigint := 0;
  BEGIN
    IF EXISTS (SELECT FROM audit_arrivals WHERE log = which) THEN
      SELECT size INTO total FROM audit_logs WHERE id = which FOR UPDATE;
      WITH taken AS (
        DELETE FROM audit_arrivals
        WHERE log = which AND arrival <= (
          SELECT max(arrival) FROM (SELECT arrival FROM audit_arrivals WHERE log = which ORDER BY 1 LIMIT most) oldest)
        RETURNING arrival, entry)
      INSERT INTO audit_entries SELECT which, total + row_number() OVER (ORDER BY arrival) - 1, entry FROM taken;
      GET DIAGNOSTICS moved = ROW_COUNT;
      UPDATE audit_logs SET size = size + moved WHERE id = which;
    END IF;
    SELECT size, moved < most INTO total, finished FROM audit_logs WHERE id = which;
  END $$;`,
];

/**
 * This only makes a list faster. It is no part of a format, so that an earlier release still opens the database. On a
 * large table it would stop every gateway's writes, so there it is left to the operator: see docs/sites.md.
 */
const optionalIndexes = `
  DO $$ BEGIN
    IF to_regclass('onces_by_time') IS NULL AND pg_relation_size('onces') < 32e6 THEN
      CREATE INDEX onces_by_time ON onces (${sinceInDetails});
    END IF;
  EXCEPTION WHEN insufficient_privilege THEN NULL;
  END $$`;

interface Found {
  readonly encoding: string;
  readonly schema: boolean;
  readonly site: boolean;
}

/** It reads the catalogue as a table: the server's cache of it may date from before the lock was granted. */
const look = `
  SELECT current_setting('server_encoding') AS encoding,
    EXISTS (SELECT FROM pg_namespace WHERE nspname = 'ringlock') AS schema,
    EXISTS (SELECT FROM pg_tables WHERE schemaname = 'ringlock' AND tablename = 'site') AS site`;

/** What a database holds of Ringlock's. Throws if this Ringlock cannot use it. */
export async function findSchema(sql: Sql): Promise<{ schema: boolean; format: number; site?: string }> {
  const [found] = (await sql.query<Found>(look)) as [Found];
  if (found.encoding !== 'UTF8') throw new UserError(`its encoding is ${found.encoding}, and must be UTF8`);
  if (!found.site) return { schema: found.schema, format: 0 };
  type Site = { format: number; site: string };
  const [{ format, site }] = (await sql.query<Site>('SELECT format, id AS site FROM ringlock.site')) as [Site];
  if (format > migrations.length) {
    throw new UserError(`it has format ${format}, and this Ringlock knows ${migrations.length}; upgrade it`);
  }
  return { schema: true, format, site };
}

/** Brings a database, which may be empty, to the present format, and gives its site's id. Gateways take turns. */
export async function prepareSchema(sql: Sql): Promise<string> {
  // A transaction pooler may have lost the session's own path, and the tables would then be made in `public`.
  await sql.query('BEGIN; SET LOCAL search_path = ringlock');
  await sql.query("SELECT pg_advisory_xact_lock(hashtextextended('ringlock schema', 2))");
  const { schema, format } = await findSchema(sql);
  if (!schema) await sql.query('CREATE SCHEMA ringlock');
  for (const script of migrations.slice(format)) await sql.query(`${script} UPDATE site SET format = format + 1`);
  await sql.query(optionalIndexes);
  const { site } = await findSchema(sql);
  await sql.query('COMMIT');
  return site as string;
}
