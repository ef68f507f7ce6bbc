// Which of an update's new values may come from something that the agent read, and so could erase a change.
import type { Node, SelectStmt } from 'libpg-query';
import { columnOf, type Reference } from './selection.js';
import { as, descendants, gather, kindOf, nameParts } from './tree.js';

export interface Assignments {
  readonly columns: readonly string[];
  /** Those that are neither worked out from what the row holds, nor compared with it first. */
  readonly overwritten: readonly string[];
  /**
   * A column that is compared and set. It is a version if it counts up or keeps a time. Otherwise it is a state, as in
   * `SET state = 'taken' WHERE state = 'free'`, and `leaves` is the one that it had.
   */
  readonly guard: { readonly column: string; readonly leaves?: string } | undefined;
}

const keepingOperators = ['+', '-', '*', '/', '||', '|', '&', '#'];
/** These keep what their first argument holds, and the rest what any argument does. */
const keepingFirst = /^(abs|array_(remove|replace)|btrim|ceil|floor|lower|ltrim|replace|round|rtrim|trunc|upper)$/;
const keepingAny = /^(array_(append|cat|prepend)|concat|concat_ws)$/;
const generators = /^(clock_timestamp|gen_random_uuid|nextval|now|statement_timestamp|transaction_timestamp)$/;

const functionName = (node: Node | undefined): string => nameParts(as('FuncCall', node)?.funcname).at(-1) ?? '';

/** `||` on JSON objects and on hstore replaces the members that it is given. */
function mayBeObject(node: Node | undefined): boolean {
  return descendants(node).some((part) => {
    if ('ColumnRef' in part || 'SubLink' in part) return true;
    return (
      /^\s*\{|=>/.test(as('A_Const', part)?.sval?.sval ?? '') ||
      /json(?!b?_build_array)|hstore/.test(functionName(part))
    );
  });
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

/** A literal's text, so that two of them can be told to differ. */
function literalOf(node: Node | undefined): string | undefined {
  const { isnull, boolval, sval } = as('A_Const', as('TypeCast', node)?.arg ?? node) ?? {};
  if (isnull) return 'null';
  return boolval
    ? String(boolval.boolval ?? false)
    : (sval?.sval?.trim().toLowerCase().slice(0, 64) ?? integerOf(node)?.toString());
}

const constant = (boolval: boolean): Node => ({ A_Const: { boolval: { boolval } } });

/** The column that a condition fixes to one value, and that value. */
function comparedIn(condition: Node, reference: Reference, isOwn = true): readonly [string | undefined, Node?] {
  const own = (node: Node | undefined): string | undefined => columnOf(node, reference, isOwn);
  if ('NullTest' in condition) {
    const { nulltesttype, arg } = condition.NullTest;
    return [nulltesttype === 'IS_NULL' ? own(arg) : undefined, { A_Const: { isnull: true } }];
  }
  if ('BooleanTest' in condition) {
    const { booltesttype, arg } = condition.BooleanTest;
    return [/^IS_(TRUE|FALSE)$/.test(booltesttype ?? '') ? own(arg) : undefined, constant(booltesttype === 'IS_TRUE')];
  }
  if ('BoolExpr' in condition) {
    const { boolop, args } = condition.BoolExpr;
    return [boolop === 'NOT_EXPR' ? own(args?.[0]) : undefined, constant(false)];
  }
  const { kind, name, lexpr, rexpr } = as('A_Expr', condition) ?? {};
  if (!kind) return [own(condition), constant(true)];
  if ((kind !== 'AEXPR_OP' && kind !== 'AEXPR_NOT_DISTINCT') || nameParts(name).join('.') !== '=') return [undefined];
  const [column, value] = own(lexpr) === undefined ? [own(rexpr), lexpr] : [own(lexpr), rexpr];
  return descendants(value).some((part) => 'ColumnRef' in part) ? [undefined] : [column, value];
}

/** The columns that the conditions fix. */
export function fixedBy(conjuncts: readonly Node[], reference: Reference): string[] {
  return conjuncts
    .map((conjunct) => comparedIn(conjunct, reference, reference.others.length === 0)[0])
    .filter((column) => column !== undefined);
}

function guardOf(
  column: string,
  from: Node | undefined,
  to: Node | undefined,
  isColumn: (node: Node | undefined) => boolean,
): Assignments['guard'] {
  const leaves = literalOf(from);
  if (leaves === undefined) return undefined;
  const { name, lexpr, rexpr } = as('A_Expr', to) ?? {};
  const addsOne = nameParts(name).join() === '+' && isColumn(lexpr) && integerOf(rexpr) === 1;
  // A time that is set once, where there was none, is only a state.
  if (addsOne || integerOf(to) === Number(leaves) + 1 || (isGenerated(to) && leaves !== 'null')) return { column };
  return isGenerated(to) || (literalOf(to) ?? leaves) !== leaves ? { column, leaves } : undefined;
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
    const isColumn = (node: Node | undefined): boolean => columnOf(node, reference, true) === name;
    const isOwn = !indirection && (isGenerated(value) || derives(value, isColumn));
    return { name, isOwn, guard: indirection ? undefined : guardOf(name, compared.get(name), value, isColumn) };
  });
  const guards = set.map(({ guard }) => guard).filter((guard) => guard !== undefined);
  // `xmin` is the number of the transaction that last wrote the row.
  const overwritten = compared.has('xmin') ? [] : set.filter(({ name, isOwn }) => !isOwn && !compared.has(name));
  return {
    columns,
    overwritten: overwritten.map(({ name }) => name),
    guard: guards.find(({ leaves }) => leaves === undefined) ?? guards[0],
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
