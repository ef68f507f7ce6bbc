import type { Database } from 'better-sqlite3';
import {
  type HoldPageFilter,
  type ListedOnce,
  type ListedState,
  mostCounted,
  type OncePage,
  type OncePageFilter,
  type PageFilter,
  type Scoped,
} from '../../ledger/store.js';
import type { HoldRow } from '../hold-row.js';

const begins = (list: string, name: string, end: string): string => `
  EXISTS (SELECT 1 FROM json_each(${list}) WHERE iif(@whole, ${name} = value || '${end}', instr(${name}, value) = 1))`;

/** See `NameSearch`. The last slash lets an empty last segment be folded like any other. */
const folded = "replace(replace(name || iif(@whole, '/', ''), '%2F', '/'), '%/', '/')";
const matches = `
  (@scope IS NULL OR scope = @scope) AND (@agent IS NULL OR agent = @agent)
  AND (@exact IS NULL OR (instr(name, @clue) OR instr(name, '%'))
    AND (${begins('@exact', 'name', '')} OR ${begins('@folded', folded, '/')}))`;

const listedHolds = `
  SELECT *, CASE WHEN state = 'running' AND process IN (SELECT value FROM json_each(@gone)) THEN 'unknown'
    ELSE coalesce(details ->> '$.state', state) END AS shown
  FROM holds WHERE (state <> 'waiting' OR deadline IS NULL) AND ${matches}`;

const urgency = `
  CASE WHEN shown = 'unknown' THEN 0 WHEN shown = 'waiting' THEN 2
    WHEN (scope, name) IN (SELECT scope, name FROM holds WHERE state = 'waiting' AND deadline IS NULL) THEN 1 ELSE 3 END`;

function bindings({ scope, agent, names, limit, offset }: PageFilter) {
  const [exact, folded] = names ? [JSON.stringify(names.exact), JSON.stringify(names.folded)] : [null, null];
  const search = { exact, folded, whole: names?.whole ? 1 : 0, clue: names?.clue ?? '' };
  return { scope: scope ?? null, agent: agent ?? null, ...search, limit, offset };
}

/** The operators' lists. */
export function sqlitePages(db: Database) {
  const holdRows = db.prepare<object, Scoped<HoldRow>>(`
    SELECT scope, name, call, agent, state, process, details FROM (${listedHolds}) WHERE @state IS NULL OR shown = @state
    ORDER BY ${urgency}, details ->> '$.since' DESC, scope, name, call LIMIT @limit OFFSET @offset`);
  const holdTotals = db
    .prepare<object, [ListedState, number]>(`SELECT shown, count(*) FROM (${listedHolds}) GROUP BY shown`)
    .raw();
  const oncesThat = (condition: string) => ({
    rows: db.prepare<object, ListedOnce>(`
      SELECT scope, name, call, agent, tool, digest, outcome, since FROM onces ${condition} AND ${matches}
      ORDER BY since DESC, scope, name LIMIT @limit OFFSET @offset`),
    count: db
      .prepare<object, number>(
        `SELECT count(*) FROM (SELECT 1 FROM onces ${condition} AND ${matches} LIMIT ${mostCounted})`,
      )
      .pluck(),
  });
  const unknownOnces = oncesThat("INDEXED BY onces_unknown WHERE outcome = 'unknown'");
  const knownOnces = oncesThat("WHERE outcome <> 'unknown'");

  return {
    holds(filter: HoldPageFilter, gone: ReadonlySet<string>) {
      const values = { ...bindings(filter), state: filter.state ?? null, gone: JSON.stringify([...gone]) };
      return { rows: holdRows.all(values), totals: Object.fromEntries(holdTotals.all(values)) };
    },

    onces(filter: OncePageFilter): OncePage {
      const values = bindings(filter);
      const [unknown, rows] = [unknownOnces.count.get(values) as number, unknownOnces.rows.all(values)];
      if (filter.unknown) return { rows, total: unknown, unknown };
      const rest = { ...values, limit: values.limit - rows.length, offset: Math.max(0, values.offset - unknown) };
      const total = Math.min(unknown + (knownOnces.count.get(values) as number), mostCounted);
      return { rows: [...rows, ...knownOnces.rows.all(rest)], total, unknown };
    },
  };
}
