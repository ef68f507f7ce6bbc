import { type Node, type RangeVar, scanSync } from 'libpg-query';

type KindOf<Wrapper> = Wrapper extends unknown ? keyof Wrapper : never;
type Kind = KindOf<Node>;
type Body<Name extends Kind> = Extract<Node, Record<Name, unknown>>[Name];

/** The node's body, if it is of this kind. */
export function as<Name extends Kind>(kind: Name, node: Node | undefined): Body<Name> | undefined {
  return (node as Partial<Record<Name, Body<Name>>> | undefined)?.[kind];
}

/** The kind of a node. For another object in a tree, it is the name of its first field. */
export function kindOf(node: Node): string {
  for (const kind in node) return kind;
  return '';
}

/** `flatMap`, which is several times slower, for what every call runs. */
export function gather<From, Item>(all: readonly From[], find: (each: From, at: number) => readonly Item[]): Item[] {
  const found: Item[] = [];
  for (let at = 0; at < all.length; at++) for (const item of find(all[at] as From, at)) found.push(item);
  return found;
}

/** The parts of a dotted name. A `*` is an empty part. */
export function nameParts(nodes: readonly Node[] | undefined): string[] {
  return (nodes ?? []).map((node) => as('String', node)?.sval ?? '');
}

/** Every object in a parse tree, the root first. It does not recurse, as expressions can nest very deeply. */
export function descendants(root: unknown): Node[] {
  const found = typeof root === 'object' && root !== null ? [root] : [];
  for (const node of found) {
    const children = (Array.isArray(node) ? node : Object.values(node)) as unknown[];
    for (const child of children) if (typeof child === 'object' && child) found.push(child);
  }
  return found as Node[];
}

/** The conditions that must all hold. */
export function conjunctsOf(condition: Node | undefined): Node[] {
  const { boolop, args = [] } = as('BoolExpr', condition) ?? {};
  if (boolop === 'AND_EXPR') return args.flatMap(conjunctsOf);
  const { kind, name, lexpr, rexpr } = as('A_Expr', condition) ?? {};
  const [left, right] = [as('RowExpr', lexpr)?.args, as('RowExpr', rexpr)?.args];
  if (kind === 'AEXPR_OP' && nameParts(name).join('.') === '=' && left?.length && right?.length === left.length) {
    return left.map((item, at) => ({ A_Expr: { kind, name, lexpr: item, rexpr: right[at] } }));
  }
  return condition ? [condition] : [];
}

/** All the items, or `undefined` if any is missing. */
export function complete<Item>(items: readonly (Item | undefined)[] | undefined): Item[] | undefined {
  const present = items?.filter((item) => item !== undefined);
  return present?.length && present.length === items?.length ? present : undefined;
}

/** A name as a statement has to spell it. */
export function identifier(name: string): string {
  const isPlain = /^[a-z_][a-z\d_]*$/.test(name) && (scanSync(name).tokens[0]?.keywordKind ?? 0) <= 1;
  return isPlain ? name : `"${name.replaceAll('"', '""')}"`;
}

export function relationText({ schemaname, relname = '', inh }: RangeVar): string {
  return `${inh ? '' : 'ONLY '}${schemaname ? `${identifier(schemaname)}.` : ''}${identifier(relname)}`;
}
