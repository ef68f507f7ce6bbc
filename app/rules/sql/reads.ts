// The rows and columns that a query shows.
import type { Node, RangeVar, SelectStmt } from 'libpg-query';
import type { AnswerStart, ViewKey } from '../syntax.js';
import { fixedBy, skipsLocked } from './assignments.js';
import { columnsShown, type FromItem } from './outputs.js';
import type { Schema } from './schema.js';
import { confine, everyRow, type Selection, selectorsOf } from './selection.js';
import type { SqlTarget } from './tables.js';
import { as, conjunctsOf, descendants, gather, kindOf, nameParts } from './tree.js';
import {
  anyTable,
  cellKey,
  deniedKey,
  everyColumn,
  goneKeys,
  isEvery,
  missingKey,
  mostCells,
  pageOf,
  pageRows,
} from './views.js';

/** What an answer says of one statement's result. */
export interface ResultSigns {
  readonly schema: Schema;
  isShown(reply: AnswerStart): boolean;
  /** False if it may have had no rows. */
  hasRows(reply: AnswerStart): boolean;
  /** Whether a failure can only be about this statement's one relation. */
  isAlone(): boolean;
}

/** How a result is cut down on its way out. */
interface Outlet {
  readonly limit: number;
  /** The only columns that get out, if an outer query picks some. */
  readonly columns?: readonly string[] | undefined;
  /** Rows in the result may be another query's. */
  readonly isMixed?: boolean;
}

/** A query that joins more than this many relations is no view. */
const mostJoined = 16;

function joined(item: Node): Node[] {
  const { larg, rarg } = as('JoinExpr', item) ?? {};
  return larg && rarg ? [...joined(larg), ...joined(rarg)] : [item];
}

/** How many rows get past LIMIT and OFFSET, counting from the first. */
function limitOf({ limitCount, limitOffset }: SelectStmt): number {
  if (limitOffset) return 0;
  const limit = as('A_Const', limitCount);
  return !limitCount || limit?.isnull ? Infinity : (limit?.ival?.ival ?? 0);
}

/** `mayDrop`: something other than the condition can keep a row from the result. */
function shown(
  selection: Selection,
  listed: readonly string[],
  { limit, isMixed }: Outlet,
  mayDrop: boolean,
  results: ResultSigns,
): SqlTarget[] {
  const { source } = selection;
  const [label] = source.labels;
  const isAll = isEvery(source, listed);
  const showsAny = listed.length > 0 || selection.others.length > 0;
  // What the condition fixes is known of every row that it lets through.
  const fixed = showsAny ? fixedBy(selection.conjuncts, selection) : [];
  const columns = isAll ? [everyColumn] : [...new Set([...listed, ...fixed])];
  const cells = (selector: string): string[] => columns.map((column) => cellKey(label, selector, column));
  const confinement = confine(selection);
  const rows = confinement && confinement.rows.length * columns.length <= mostCells ? confinement.rows : undefined;
  const isUncut = limit >= (confinement?.key.isUnique ? confinement.rows.length : Infinity);
  const isLone = rows?.length === 1 && confinement?.key.isUnique === true && !isMixed;
  if (columns.length === 0 || source.isInDoubt || (!isUncut && limit < pageRows)) return [];

  const showing =
    (keys: (reply: AnswerStart) => ViewKey[]) =>
    (reply: AnswerStart): ViewKey[] => {
      if (!reply.isNotFound) return results.isShown(reply) ? keys(reply) : [];
      if (!results.isAlone()) return [];
      return [
        anyTable,
        ...(/permission denied/.test(reply.text) ? [deniedKey(selection, listed)] : goneKeys(selection)),
      ];
    };
  let selector: string | undefined;
  const byCondition = (): ViewKey[] => {
    if (mayDrop) return [];
    selector ??= selectorsOf(selection)[0] ?? everyRow;
    const isTable = isUncut && isAll && source.isWhole && selector === everyRow;
    return [anyTable, ...cells(isUncut ? selector : pageOf(selector)), ...(isTable ? [[source.table.name]] : [])];
  };
  if (!rows) return [{ effect: 'read', path: [source.table.name], shows: showing(byCondition) }];
  return rows.map((row) => ({
    effect: 'read',
    path: row.path,
    shows: showing((reply) => {
      const isFound = isLone && results.hasRows(reply);
      if (!isFound && (mayDrop || !confinement?.isExact)) return [...byCondition(), missingKey(source, row)];
      const whole = isAll && source.isWhole ? [row.path] : [];
      return [anyTable, ...cells(row.selector), ...whole, ...(isFound ? [] : [missingKey(source, row)])];
    }),
  }));
}

/** The common table expressions in reach, each with the names that were in reach where it was defined. */
type Scope = ReadonlyMap<string, { readonly query: SelectStmt | undefined; readonly scope: Scope }>;

function withExpressions({ withClause }: SelectStmt, outer: Scope): Scope {
  let scope = outer;
  for (const node of withClause?.ctes ?? []) {
    const { ctename = '', ctequery, aliascolnames } = as('CommonTableExpr', node) ?? {};
    const query = withClause?.recursive || aliascolnames ? undefined : as('SelectStmt', ctequery);
    scope = new Map(scope).set(ctename, { query, scope });
  }
  return scope;
}

const setReturning =
  /^(unnest|generate_s|regexp_(matches|split_to_table)|string_to_table|jsonb?_(array_elements|each|object_keys|path_query$|\w+set))/;

function mayDropRows(select: SelectStmt): boolean {
  const returnsSets = (node: Node): boolean =>
    kindOf(node) === 'FuncCall' && setReturning.test(nameParts(as('FuncCall', node)?.funcname).at(-1) ?? '');
  return skipsLocked(select) || descendants(select.targetList).some(returnsSets);
}

export function readsOf(query: SelectStmt, results: ResultSigns): SqlTarget[] {
  const visited = new Set<SelectStmt>();

  function visit(select: SelectStmt | undefined, outer: Scope, outerOutlet: Outlet): SqlTarget[] {
    if (!select || select.intoClause || visited.has(select)) return [];
    visited.add(select);
    const { fromClause = [], targetList, whereClause, distinctClause } = select;
    const scope = withExpressions(select, outer);
    const outlet = limitOf(select) < outerOutlet.limit ? { ...outerOutlet, limit: limitOf(select) } : outerOutlet;
    if (select.op === 'SETOP_UNION') {
      const mixed = { ...outlet, isMixed: true };
      return outlet.limit === Infinity && !outlet.columns
        ? [select.larg, select.rarg].flatMap((arm) => visit(arm, scope, mixed))
        : [];
    }
    // Each of these shows one row for several.
    if (select.groupClause || select.havingClause || distinctClause?.some((item) => Object.keys(item).length > 0))
      return [];

    const items = gather(fromClause, joined);
    const mayDrop = mayDropRows(select);
    if (items.length > mostJoined) return [];
    const expressionOf = ({ schemaname, relname = '' }: RangeVar) => (schemaname ? undefined : scope.get(relname));
    const from = items.map((item): FromItem => {
      const range = as('RangeVar', item) ?? { alias: as('RangeSubselect', item)?.alias };
      return { range, columns: expressionOf(range) ? undefined : results.schema.columnsOf(range) };
    });
    return gather(items, (item, at) => {
      const { range } = from[at] as FromItem;
      const reference = { range, others: items.length === 1 ? [] : fromClause.filter((other) => other !== item) };
      const own = columnsShown(targetList, reference, from, outlet.columns !== undefined);
      const picked = outlet.columns;
      const columns = !picked ? own : own.includes(everyColumn) ? picked : own.filter((name) => picked.includes(name));
      const expression = expressionOf(range);
      if (range.relname !== undefined && !expression) {
        const conjuncts = conjunctsOf(whereClause);
        return results.schema.onEach(range, (source) =>
          shown({ range, others: reference.others, source, conjuncts }, columns, outlet, mayDrop, results),
        );
      }
      if (items.length > 1 || whereClause || mayDrop) return [];
      const inner = { ...outlet, columns: columns.includes(everyColumn) ? undefined : columns };
      return visit(
        expression ? expression.query : as('SelectStmt', as('RangeSubselect', item)?.subquery),
        expression?.scope ?? scope,
        inner,
      );
    });
  }

  return visit(query, new Map(), { limit: Infinity });
}

/** `RETURNING` shows a row that a write named by its key, as the write left it. */
export function returnedBy(statement: Node, results: ResultSigns): SqlTarget[] {
  const { relation: range, whereClause, returningClause, fromClause } = as('UpdateStmt', statement) ?? {};
  if (!range || !returningClause || fromClause) return [];
  return results.schema.onEach(range, (source) => {
    const selection = { range, others: [], source, conjuncts: conjunctsOf(whereClause) };
    const columns = columnsShown(returningClause.exprs, selection, [{ range, columns: source.relation?.columns }]);
    return confine(selection) ? shown(selection, columns, { limit: Infinity }, true, results) : [];
  });
}
