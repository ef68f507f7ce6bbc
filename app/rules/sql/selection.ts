// Which rows of one relation a statement takes: by the values of a key if it gives them, and otherwise by its condition.
import type { A_Expr, Node, RangeVar } from 'libpg-query';
import { sha256 } from '../../protocol/digest.js';
import type { Path } from '../syntax.js';
import { itemsOf, type KeyValue, keyValue } from './keys.js';
import { type Key, rowPath, type Source } from './tables.js';
import { as, complete, gather, identifier, nameParts } from './tree.js';

/** Past this many, rows are not told apart. */
export const mostRows = 500;

/** A relation as one statement refers to it. */
export interface Reference {
  readonly range: RangeVar;
  /** What the statement joins to it, which a bare column could belong to. */
  readonly others: readonly Node[];
}

export interface Selection extends Reference {
  readonly source: Source;
  readonly conjuncts: readonly Node[];
}

export interface Row {
  readonly path: Path;
  /** What its views are kept under. */
  readonly selector: string;
}

/** The only rows that a statement can reach. */
export interface Confinement {
  /** Which of the table's keys names them. */
  readonly index: number;
  readonly key: Key;
  /** For each column of the key, the values that it may have. */
  readonly values: readonly (readonly KeyValue[])[];
  readonly rows: readonly Row[];
  /** Whether it reaches every one of them that exists. */
  readonly isExact: boolean;
}

/** The relation's column that the node names. `isOwn` takes a bare name for its own even among other relations. */
export function columnOf(
  node: Node | undefined,
  { range, others }: Reference,
  isOwn = others.length === 0,
): string | undefined {
  const parts = nameParts(as('ColumnRef', node)?.fields);
  if (parts.length === 0 || range.alias?.colnames) return undefined;
  if (parts.length === 1) return isOwn ? parts[0] : undefined;
  const isNamed = parts.at(-2) === (range.alias?.aliasname ?? range.relname);
  return isNamed && (others.length === 0 || parts.length === 2) ? parts.at(-1) : undefined;
}

function comparedWith(
  { kind, name, lexpr, rexpr }: A_Expr,
  isKey: (node: Node | undefined) => boolean,
): (Node | undefined)[] | undefined {
  if (nameParts(name).join('.') !== '=') return undefined;
  if (kind === 'AEXPR_OP' && isKey(rexpr)) return [lexpr];
  const listed = kind === 'AEXPR_IN' ? as('List', rexpr)?.items : kind === 'AEXPR_OP' ? [rexpr] : undefined;
  const position = as('RowExpr', lexpr)?.args?.findIndex(isKey) ?? -1;
  if (position >= 0) return listed?.map((row) => as('RowExpr', row)?.args?.[position]);
  if (!isKey(lexpr)) return undefined;
  return kind === 'AEXPR_OP_ANY' ? itemsOf(rexpr) : listed;
}

/** The only values of a column that can meet the condition, or `undefined` if any might. */
function valuesMeeting(condition: Node, column: Key['columns'][number], reference: Reference): KeyValue[] | undefined {
  const comparison = as('A_Expr', condition);
  if (comparison) {
    const literals = comparedWith(comparison, (node) => columnOf(node, reference) === column.name);
    return complete(literals?.map((literal) => keyValue(literal, column.type)));
  }
  const { boolop, args = [] } = as('BoolExpr', condition) ?? {};
  const branches = args.map((branch) => valuesMeeting(branch, column, reference));
  if (boolop === 'OR_EXPR') return complete(branches)?.flat();
  return boolop === 'AND_EXPR' ? shared(branches) : undefined;
}

function shared(lists: readonly (KeyValue[] | undefined)[]): KeyValue[] | undefined {
  const [first, ...others] = lists.filter((values) => values !== undefined);
  if (others.length === 0) return first;
  const sets = others.map((values) => new Set(values.map(({ name }) => name)));
  const inAll = first?.filter(({ name }) => sets.every((names) => names.has(name)));
  return inAll?.length ? inAll : first;
}

/** Whether a condition that gives a column's values says nothing else. */
function isPlain(condition: Node): boolean {
  const { boolop, args } = as('BoolExpr', condition) ?? {};
  return args ? boolop === 'OR_EXPR' && args.every(isPlain) : !as('RowExpr', as('A_Expr', condition)?.lexpr);
}

function rowOf({ table }: Source, index: number, key: Key, values: readonly KeyValue[]): Row {
  const path = rowPath(
    table,
    index,
    values.map(({ name }) => name),
  );
  return { path, selector: key.columns.map(({ name }, at) => `${name}\0${values[at]?.seen}`).join('\0') };
}

/** The rows that have these tuples for a key. */
export function confinementTo(
  source: Source,
  index: number,
  tuples: readonly (readonly KeyValue[])[],
  isExact = false,
): Confinement | undefined {
  const key = source.keys[index];
  if (!key || tuples.length > mostRows) return undefined;
  const rows = new Map(tuples.map((tuple) => rowOf(source, index, key, tuple)).map((row) => [row.selector, row]));
  const values = key.columns.map((_, at) => [
    ...new Map(tuples.map((tuple) => [tuple[at]?.seen, tuple[at] as KeyValue])).values(),
  ]);
  // The statement that shows them lists each column's values, and so reaches every combination.
  if (values.reduce((count, { length }) => count * length, 1) > mostRows) return undefined;
  return { index, key, values, rows: [...rows.values()], isExact };
}

export function confine(selection: Selection): Confinement | undefined {
  const { source, conjuncts, others } = selection;
  for (const [index, key] of source.keys.entries()) {
    const values = complete(
      key?.columns.map((column) => shared(conjuncts.map((each) => valuesMeeting(each, column, selection)))),
    );
    if (!values || values.reduce((count, { length }) => count * length, 1) > mostRows) continue;
    const tuples = values.reduce<KeyValue[][]>(
      (heads, column) => gather(heads, (head) => column.map((value) => [...head, value])),
      [[]],
    );
    const isExact = others.length === 0 && conjuncts.length === values.length && conjuncts.every(isPlain);
    return confinementTo(source, index, tuples, isExact);
  }
  return undefined;
}

export function conditionText(columns: readonly string[], values: Confinement['values']): string {
  const tests = columns.map((name, at) => {
    const literals = values[at]?.map(({ sql }) => sql) ?? [];
    return `${identifier(name)} ${literals.length === 1 ? `= ${literals[0]}` : `IN (${literals.join(', ')})`}`;
  });
  return tests.join(' AND ');
}

/** Equal for two conditions that differ only in layout, or in how a lone relation is referred to. */
function digestOf(tree: unknown, reference: Reference): string {
  const withoutPlaces = (key: string, value: unknown): unknown =>
    /location$|list_(start|end)$/.test(key) ? undefined : value;
  const text = JSON.stringify(tree, (key, value: unknown) => {
    // In a subquery, a bare column is another relation's.
    if (key === 'SubLink') return JSON.stringify(value, withoutPlaces);
    const isOwn = key === 'ColumnRef' && reference.others.length === 0;
    return (isOwn && columnOf({ ColumnRef: value } as Node, reference)) || withoutPlaces(key, value);
  });
  return sha256(text).slice(0, 24);
}

/** The selector of every row. */
export const everyRow = '';

/**
 * What views of the rows that meet these conditions are kept under. The first is for exactly those rows, and the rest
 * for conditions that take in more.
 */
export function selectorsOf(selection: Selection): string[] {
  const { range, others, conjuncts } = selection;
  const digests = conjuncts.map((conjunct) => digestOf(conjunct, selection)).sort();
  if (others.length > 0) return [[digestOf([range.alias ?? null, others], selection), ...digests].join(), everyRow];
  return [...new Set([digests.join(), ...digests, everyRow])];
}
