// The operators' lists.
import {
  type HoldPageFilter,
  type ListedState,
  mostCounted,
  type OncePage,
  type OncePageFilter,
  type PageFilter,
  type Scoped,
} from '../../ledger/store.js';
import type { HoldRow } from '../hold-row.js';
import type { Sql } from './connections.js';
import { holdColumns } from './scope-rows.js';
import { fromOnceRow, type OnceRow } from './tables.js';

/** `details` is searched as text, since the server's JSON parser refuses the NUL that a tool's name may hold. */
export const sinceInDetails = `(substring(details FROM '"since":([0-9.]+)')::float8)`;
const stateInDetails = `substring(details FROM '^[{]"state":"([a-z]+)"')`;

const begins = (list: string, name: string, end: string): string => `
  EXISTS (SELECT FROM unnest(${list}::text[]) AS text
    WHERE CASE WHEN $5 THEN ${name} = text || '${end}' ELSE starts_with(${name}, text) END)`;

/** See `NameSearch`. The last slash lets an empty last segment be folded like any other. */
const folded = "replace(replace(name || CASE WHEN $5 THEN '/' ELSE '' END, '%2F', '/'), '%/', '/')";
const matches = `
  ($1::text IS NULL OR scope = $1) AND ($2::text IS NULL OR agent = $2)
  AND ($3::text[] IS NULL OR (strpos(name, $6) > 0 OR strpos(name, '%') > 0)
    AND (${begins('$3', 'name', '')} OR ${begins('$4', folded, '/')}))`;

const listedHolds = `
  SELECT *, coalesce(${stateInDetails}, state) AS shown
  FROM holds WHERE (state <> 'waiting' OR deadline IS NULL) AND ${matches}`;

const urgency = `
  CASE WHEN shown = 'unknown' THEN 0 WHEN shown = 'waiting' THEN 2
    WHEN (scope, key) IN (SELECT scope, key FROM holds WHERE state = 'waiting' AND deadline IS NULL) THEN 1 ELSE 3 END`;

const oncesThat = (condition: string) => ({
  rows: `
    SELECT scope, name, agent, outcome, details FROM onces WHERE ${condition} AND ${matches}
    ORDER BY ${sinceInDetails} DESC, scope, key LIMIT $7 OFFSET $8`,
  count: `SELECT count(*) FROM (SELECT FROM onces WHERE ${condition} AND ${matches} LIMIT ${mostCounted}) _`,
});

const statements = {
  holdRows: `
    SELECT scope, ${holdColumns} FROM (${listedHolds}) _ WHERE $9::text IS NULL OR shown = $9
    ORDER BY ${urgency}, ${sinceInDetails} DESC, scope, key, call LIMIT $7 OFFSET $8`,
  holdTotals: `SELECT shown, count(*) FROM (${listedHolds}) _ GROUP BY shown`,
  unknownOnces: oncesThat("outcome = 'unknown'"),
  knownOnces: oncesThat("outcome <> 'unknown'"),
};

function bindings({ scope, agent, names }: PageFilter): unknown[] {
  return [scope, agent, names?.exact, names?.folded, names?.whole ?? false, names?.clue];
}

export async function holdRowsOf(sql: Sql, filter: HoldPageFilter) {
  const { limit, offset, state } = filter;
  const rows = await sql.query<Scoped<HoldRow>>(statements.holdRows, [...bindings(filter), limit, offset, state]);
  const counts = await sql.query<{ shown: ListedState; count: number }>(statements.holdTotals, bindings(filter));
  return { rows, totals: Object.fromEntries(counts.map(({ shown, count }) => [shown, count])) };
}

export async function oncePageOf(sql: Sql, filter: OncePageFilter): Promise<OncePage> {
  async function part({ rows, count }: typeof statements.knownOnces, limit: number, offset: number) {
    const found = await sql.query<Scoped<OnceRow>>(rows, [...bindings(filter), limit, offset]);
    const [counted] = await sql.query<{ count: number }>(count, bindings(filter));
    return { rows: found.map((row) => ({ scope: row.scope, ...fromOnceRow(row) })), count: counted?.count ?? 0 };
  }
  const { limit, offset } = filter;
  const { rows, count: unknown } = await part(statements.unknownOnces, limit, offset);
  if (filter.unknown) return { rows, total: unknown, unknown };
  const known = await part(statements.knownOnces, limit - rows.length, Math.max(0, offset - unknown));
  return { rows: [...rows, ...known.rows], total: Math.min(unknown + known.count, mostCounted), unknown };
}
