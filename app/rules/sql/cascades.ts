// A deletion's cascades, each claimed as the DELETE that it amounts to.
import { type Node, parseSync } from 'libpg-query';
import type { ReadSet } from '../syntax.js';
import type { ForeignKeyRow } from './catalogue-rows.js';
import { ChangeClaim, inTable, type RowChange, type Rows } from './change.js';
import type { KeyValue } from './keys.js';
import { changedBy, type Schema } from './schema.js';
import { conditionText, confine } from './selection.js';
import type { SqlTarget } from './tables.js';
import { as, conjunctsOf, gather, identifier, relationText } from './tree.js';
import { columnPrefix } from './views.js';

/** Past this many, a deletion's cascades are not followed row by row. */
const mostCascades = 32;

/** `column = value`, or `column IN (values)`, as the parser would give it. */
function comparison(column: string, values: readonly KeyValue[] = []): Node {
  const [name, lexpr] = [[{ String: { sval: '=' } }], { ColumnRef: { fields: [{ String: { sval: column } }] } }];
  if (values.length === 1) return { A_Expr: { kind: 'AEXPR_OP', name, lexpr, rexpr: values[0]?.node } };
  return { A_Expr: { kind: 'AEXPR_IN', name, lexpr, rexpr: { List: { items: values.map(({ node }) => node) } } } };
}

/** The condition for the rows that refer to these. Through a view, the columns to compare may not be shown. */
function referringTo(rows: Rows, { columns, referenced }: ForeignKeyRow): { conjuncts: Node[]; where: () => string } {
  const { source } = rows.selection;
  const { key, values = [] } = rows.confinement ?? {};
  if (key?.columns.map(({ name }) => inTable(source, name)).join('\0') === referenced.join('\0')) {
    const conjuncts = columns.map((column, at) => comparison(column, values[at]));
    return { conjuncts, where: () => ` WHERE ${conditionText(columns, values)}` };
  }
  if (source.renamed || !referenced.every((name) => source.relation?.columns.includes(name))) {
    return { conjuncts: [], where: () => '' };
  }
  const list = referenced.map((name) => columnPrefix(rows) + identifier(name)).join(', ');
  const where = ` WHERE (${columns.map(identifier).join(', ')}) IN (SELECT ${list} ${rows.from()})`;
  const { whereClause } = as('SelectStmt', parseSync(`SELECT${where}`).stmts?.[0]?.stmt) ?? {};
  return { conjuncts: conjunctsOf(whereClause), where: () => where };
}

/** `cause` is the read set of the deletion itself, which has none if it needs no view. */
export function cascadesOf(deleted: Rows, cause: ReadSet | undefined, schema: Schema): SqlTarget[] {
  const { catalogue, finder } = schema;
  let count = 0;

  /** `above` has the tables that the cascade has come through. */
  function from(rows: Rows, above: readonly string[]): SqlTarget[] {
    const { relation, table } = rows.selection.source;
    if (!relation || !catalogue || !finder) return [];
    const foreignKeys = gather(finder.baseOf(relation).family, ({ oid }) => catalogue.referencing(oid));
    return gather(foreignKeys, (foreignKey) => {
      const child = foreignKey.on_delete === 'c' ? catalogue.relation(foreignKey.child) : undefined;
      if (!child) return [];
      if ([...above, table.name].includes(child.table.name) || ++count > mostCascades) {
        return changedBy(finder.ofUnknownRows(child, 'delete'), cause && { ...cause, isVague: true });
      }
      const range = { schemaname: child.schema, relname: child.name, inh: true };
      const { conjuncts, where } = referringTo(rows, foreignKey);
      return gather(schema.sourcesOf(range), (source) => {
        const selection = { range, others: [], source, conjuncts };
        const children: RowChange = {
          selection,
          confinement: confine(selection),
          from: () => `FROM ${relationText(range)}${where()}`,
          action: 'delete',
          isPicked: !cause,
          cause,
        };
        const claim = new ChangeClaim(children, schema);
        return [...claim.targets(), ...from(children, [...above, table.name])];
      });
    });
  }

  return from(deleted, []);
}
