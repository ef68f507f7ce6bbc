// What is known of the database that a script runs on: its catalogue, or only what the rules declare.
import type { Node, RangeVar } from 'libpg-query';
import type { SqlSettings } from '../schema.js';
import type { ReadSet } from '../syntax.js';
import type { SqlAction } from './bodies.js';
import type { Catalogue } from './catalogue.js';
import { EffectFinder, type Effects } from './effects.js';
import { harmlessFunctions } from './functions.js';
import { assumedSource, type Source, type SqlTarget, wholeTable } from './tables.js';
import { as, nameParts } from './tree.js';
import { anywhere, vagueReadSet } from './views.js';

/** Claims what the effects change. With `readSet`, what they overwrite needs that view. */
export function changedBy({ isOpaque, tables }: Effects, readSet: ReadSet | undefined): SqlTarget[] {
  const terms = (overwrites: boolean): Omit<SqlTarget, 'path'> =>
    overwrites && readSet ? { effect: 'update', readSet } : { effect: 'insert' };
  if (isOpaque) return [{ ...terms(true), path: [] }];
  return [...tables].flatMap(([table, overwrites]) => wholeTable(table, terms(overwrites)));
}

export class Schema {
  readonly finder: EffectFinder | undefined;

  constructor(
    private readonly settings: SqlSettings,
    readonly catalogue?: Catalogue,
    /** The plain tables that earlier statements of the call have made. */
    private readonly created: readonly string[] = [],
    finder?: EffectFinder,
  ) {
    this.finder = finder ?? (catalogue && new EffectFinder(catalogue, settings.functions));
  }

  withTable({ relname = '' }: RangeVar): Schema {
    return new Schema(this.settings, this.catalogue, [...this.created, relname], this.finder);
  }

  knows(range: RangeVar): boolean {
    return !this.catalogue || this.catalogue.relations(range).length > 0 || this.created.includes(range.relname ?? '');
  }

  sourcesOf(range: RangeVar): Source[] {
    const sources = this.catalogue?.sources(range) ?? [];
    if (sources.length > 0) return sources;
    const assumed = assumedSource(range, this.settings.keys);
    if (!this.catalogue) return [assumed];
    const { schemaname = 'public' } = range;
    const name = schemaname === 'public' ? assumed.table.name : `${schemaname.toLowerCase()}.${assumed.table.name}`;
    return [{ table: { name, keys: [] }, label: `${schemaname}\0${assumed.label}`, keys: [], isWhole: false }];
  }

  assignedBy({ relation }: Source, action: SqlAction): readonly string[] | undefined {
    return relation && this.finder ? this.finder.assignedBy(relation, action) : [];
  }

  /** What the functions change that run for this node: by its name, or behind a view, an operator or a type. */
  calledBy(node: Node): SqlTarget[] {
    const effects = this.#effectsOf(node);
    return effects === undefined ? [anywhere] : effects.flatMap((each) => changedBy(each, vagueReadSet));
  }

  #effectsOf(node: Node): readonly Effects[] | undefined {
    const { catalogue, finder } = this;
    const called = as('FuncCall', node) ?? as('CallStmt', node)?.funccall;
    if (called) {
      const parts = nameParts(called.funcname);
      const name = parts.join('.');
      if (this.settings.functions.includes(name)) return [];
      if (!catalogue || !finder) return harmlessFunctions.has(name.replace(/^pg_catalog\./, '')) ? [] : undefined;
      const routines = catalogue.routines(parts);
      return routines.length > 0 ? routines.map((routine) => finder.ofCall(routine)) : undefined;
    }
    if (!catalogue || !finder) return [];
    // PostgreSQL takes `row.f` and `(value).f` for `f(row)` and `f(value)`.
    if ('ColumnRef' in node) {
      const { fields = [] } = node.ColumnRef;
      const routines = fields.length > 1 ? catalogue.routines(nameParts(fields).slice(-1)) : [];
      return routines
        .filter(({ takes_row, schema }) => takes_row && schema !== 'pg_catalog')
        .map((routine) => finder.ofCall(routine));
    }
    if ('A_Indirection' in node) {
      return nameParts(node.A_Indirection.indirection).flatMap((name) =>
        catalogue.routines([name]).map((routine) => finder.ofCall(routine)),
      );
    }
    if ('RangeVar' in node)
      return catalogue.relations(node.RangeVar).flatMap(({ family }) => family.map((member) => finder.ofRead(member)));
    if ('A_Expr' in node) return finder.ofUses('operator', nameParts(node.A_Expr.name).at(-1));
    if ('TypeCast' in node) return finder.ofUses('cast', nameParts(node.TypeCast.typeName?.names).at(-1));
    return [];
  }
}
