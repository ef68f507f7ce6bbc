// Which of an update's new values may come from something that the agent read, and so could erase a change.
import type { Node, SelectStmt } from 'libpg-query';
import { columnOf, type Reference } from './selection.js';
import { as, descendants, gather, kindOf, nameParts } from './tree.js';

export interface Assignments {
  readonly columns: readonly string[];
  /** Those that are neither worked out from what the row holds, nor compared with it first. */
  readonly overwritten: readonly string[];
  /** A column that is compared and set, as in `SET state = 'taken' WHERE state = 'free'`. */
  readonly guard: string | undefined;
  /** The guard counts up or keeps a time, so it is there for every writer to change. */
  readonly isVersioned: boolean;
}

const keepingOperators = ['+', '-', '*', '/', '||', '|', '&', '#'];
/** These keep what their first argument holds, and the rest what any argument does. */
const keepingFirst = /^(abs|array_(remove|replace)|btrim|ceil|floor|lower|ltrim|replace|round|rtrim|trunc|upper)$/;
const keepingAny = /^(array_(append|cat|prepend)|concat|concat_ws)$/;
const generators = /^(clock_timestamp|gen_random_uuid|nextval|now|statement_timestamp|transaction_timestamp)$/;

const functionName = (node: Node | undefined): string => nameParts(as('FuncCall', node)?.funcname).at(-1) ?? '';

/** `||` on JSON objects replaces the members that it is given. */
function mayBeObject(node: Node | undefined): boolean {
  return descendants(node).some(
    (part) => /^\s*\{/.test(as('A_Const', part)?.sval?.sval ?? '') || /json(?!b?_build_array)/.test(functionName(part)),
  );
}

/** Whether the value is the column's present one, with something done to it. */
function derives(value: Node | undefined, isColumn: (node: Node | undefined) => boolean): boolean {
  if (!value || isColumn(value)) return value !== undefined;
  const from = (node: Node | undefined): boolean => derives(node, isColumn);
  if ('TypeCast' in value) return from(value.TypeCast.arg);
  if ('CoalesceExpr' in value) return from(value.CoalesceExpr.args?.[0]);
  if ('MinMaxExpr' in value) return value.MinMaxExpr.args?.some(from) ?? false;
  if ('BoolExpr' in value) return value.BoolExpr.boolop === 'NOT_EXPR' && from(value.BoolExpr.args?.[0]);
  if ('CaseExpr' in value) {
    const { args = [], defresult } = value.CaseExpr;
    return from(defresult) && args.every((branch) => from(as('CaseWhen', branch)?.result));
  }
  if ('FuncCall' in value) {
    const { args = [] } = value.FuncCall;
    return keepingAny.test(functionName(value))
      ? args.some(from)
      : keepingFirst.test(functionName(value)) && from(args[0]);
  }
  const { kind, name, lexpr, rexpr } = as('A_Expr', value) ?? {};
  const operator = nameParts(name).join('.');
  if (kind !== 'AEXPR_OP' || !keepingOperators.includes(operator)) return false;
  if (operator === '||' && mayBeObject(rexpr)) return false;
  // `n - n + 5` and `n * 0 + 5` are only 5.
  const isZero = (node: Node | undefined): boolean => integerOf(node) === 0;
  return from(lexpr) !== from(rexpr) && !(operator === '*' && (isZero(lexpr) || isZero(rexpr)));
}

function isGenerated(value: Node | undefined): boolean {
  return as('SQLValueFunction', value) !== undefined || generators.test(functionName(value));
}

function integerOf(node: Node | undefined): number | undefined {
  const { ival } = as('A_Const', node) ?? {};
  return ival && (ival.ival ?? 0);
}

/** The column that a condition fixes to one value, and that value if it is written out. */
function comparedIn(condition: Node, reference: Reference): readonly [string | undefined, Node?] {
  const own = (node: Node | undefined): string | undefined => columnOf(node, reference, true);
  if ('NullTest' in condition)
    return [condition.NullTest.nulltesttype === 'IS_NULL' ? own(condition.NullTest.arg) : undefined];
  if ('BooleanTest' in condition) return [own(condition.BooleanTest.arg)];
  if ('BoolExpr' in condition)
    return [condition.BoolExpr.boolop === 'NOT_EXPR' ? own(condition.BoolExpr.args?.[0]) : undefined];
  const { kind, name, lexpr, rexpr } = as('A_Expr', condition) ?? {};
  if (!kind) return [own(condition)];
  if ((kind !== 'AEXPR_OP' && kind !== 'AEXPR_NOT_DISTINCT') || nameParts(name).join('.') !== '=') return [undefined];
  const [column, value] = own(lexpr) === undefined ? [own(rexpr), lexpr] : [own(lexpr), rexpr];
  return descendants(value).some((part) => 'ColumnRef' in part) ? [undefined] : [column, value];
}

/** The columns that the conditions fix. */
export function fixedBy(conjuncts: readonly Node[], reference: Reference): string[] {
  return conjuncts.flatMap((conjunct) => comparedIn(conjunct, reference)[0] ?? []);
}

/** `isNamed`: the statement names its rows apart from these conditions. */
export function assignmentsOf(
  list: readonly Node[],
  conjuncts: readonly Node[],
  reference: Reference,
  isNamed = false,
): Assignments {
  const columns = list.map((item) => as('ResTarget', item)?.name ?? '');
  const comparisons = conjuncts.map((conjunct) => comparedIn(conjunct, reference));
  // `SET n = 2 WHERE n = 1` checks no row that the agent had in mind. It takes whichever have that value by now.
  const isCheck = isNamed || comparisons.some(([column = '']) => !columns.includes(column));
  const compared = new Map(isCheck ? comparisons.map(([column, value]) => [column, value]) : []);
  const set = list.map((item) => {
    const { name = '', val, indirection } = as('ResTarget', item) ?? {};
    const { source, colno = 0 } = as('MultiAssignRef', val) ?? {};
    const value = source ? as('RowExpr', source)?.args?.[colno - 1] : val;
    const isOwn =
      !indirection && (isGenerated(value) || derives(value, (node) => columnOf(node, reference, true) === name));
    const countsUp = integerOf(value) === (integerOf(compared.get(name)) ?? Number.NaN) + 1;
    return { name, isOwn, isVersion: compared.has(name) && (isOwn || countsUp) };
  });
  const guard = set.find(({ isVersion }) => isVersion) ?? set.find(({ name }) => compared.has(name));
  // `xmin` is the number of the transaction that last wrote the row.
  const overwritten = compared.has('xmin') ? [] : set.filter(({ name, isOwn }) => !isOwn && !compared.has(name));
  return {
    columns,
    overwritten: overwritten.map(({ name }) => name),
    guard: guard?.name,
    isVersioned: guard?.isVersion ?? false,
  };
}

/** The relations whose rows the database picks for these nodes, as a worker takes jobs from a queue. */
export function pickedFrom(nodes: readonly Node[]): string[] {
  return gather(nodes, (node) => {
    if (kindOf(node) !== 'SelectStmt' || !skipsLocked(as('SelectStmt', node))) return [];
    return gather(descendants(as('SelectStmt', node)?.fromClause), (item) =>
      [as('RangeVar', item)?.relname ?? []].flat(),
    );
  });
}

export function skipsLocked(select: SelectStmt | undefined): boolean {
  return select?.lockingClause?.some((clause) => as('LockingClause', clause)?.waitPolicy === 'LockWaitSkip') ?? false;
}
