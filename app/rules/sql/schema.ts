// What is known of the database that a script runs on: its catalogue, or only what the rules declare.
import type { Node, RangeVar } from 'libpg-query';
import type { SqlSettings } from '../schema.js';
import type { ReadSet } from '../syntax.js';
import type { SqlAction } from './bodies.js';
import type { Catalogue } from './catalogue.js';
import type { EffectFinder, Effects } from './effects.js';
import { harmlessFunctions } from './functions.js';
import { assumedSource, type Source, type SqlTarget, tableName, wholeTable } from './tables.js';
import { as, gather, kindOf, nameParts } from './tree.js';
import { anywhere, vagueReadSet } from './views.js';

/** Claims what the effects change. With `readSet`, what they overwrite needs that view. */
export function changedBy({ isOpaque, tables }: Effects, readSet: ReadSet | undefined): SqlTarget[] {
  const terms = (overwrites: boolean): Omit<SqlTarget, 'path'> =>
    overwrites && readSet ? { effect: 'update', readSet } : { effect: 'insert' };
  if (isOpaque) return [{ ...terms(true), path: [] }];
  return [...tables].flatMap(([table, overwrites]) => wholeTable(table, terms(overwrites)));
}

const unsafeSettings = ['standard_conforming_strings', 'backslash_quote', 'client_encoding'];

/** The kinds of node for which a function may run. */
export const callers = new Set([
  'FuncCall',
  'CallStmt',
  'ColumnRef',
  'A_Indirection',
  'RangeVar',
  'A_Expr',
  'TypeCast',
]);

/** A call that has named this many rows and columns names only tables from then on. */
const mostNamed = 4000;
/** So does a bare name that this many schemas have. */
const mostSchemas = 32;

/** For one call. */
export class Schema {
  readonly catalogue: Catalogue | undefined;
  /** The plain tables that its earlier statements have made. */
  readonly #created = new Set<string>();
  #named = 0;
  /** What its earlier statements have done. */
  hasSetPath = false;
  hasDefined = false;

  constructor(
    private readonly settings: SqlSettings,
    readonly finder?: EffectFinder,
  ) {
    this.catalogue = finder?.catalogue;
  }

  noteTable({ relname = '' }: RangeVar): void {
    this.#created.add(relname);
  }

  /** False for a setting that changes how later statements are read, or that is not known. */
  noteSetting(name: string | undefined): boolean {
    const setting = name?.toLowerCase();
    this.hasSetPath ||= setting === 'search_path' || setting === 'role';
    return setting !== undefined && !unsafeSettings.includes(setting);
  }

  /** Gives what `find` does for each relation that the name may mean. */
  onEach(range: RangeVar, find: (source: Source) => SqlTarget[]): SqlTarget[] {
    const sources = this.sourcesOf(range);
    return gather(sources, (given) => {
      let source = given;
      if (this.hasDefined) source = { ...source, isRedefined: true };
      if (this.hasSetPath && sources.length > 1) source = { ...source, isInDoubt: true };
      if (this.#named >= mostNamed || sources.length > mostSchemas) {
        source = { ...source, keys: source.keys.map(() => undefined), isCoarse: true };
      }
      const found = find(source);
      this.#named += found.length;
      return found;
    });
  }

  columnsOf(range: RangeVar): readonly string[] | undefined {
    const [relation, another] = this.catalogue?.relations(range) ?? [];
    return another ? undefined : relation?.columns;
  }

  knows(range: RangeVar): boolean {
    return !this.catalogue || this.catalogue.relations(range).length > 0 || this.#created.has(range.relname ?? '');
  }

  sourcesOf(range: RangeVar): Source[] {
    const sources = this.catalogue?.sources(range) ?? [];
    if (sources.length > 0) return sources;
    const assumed = assumedSource(range, this.settings.keys);
    if (!this.catalogue) return [assumed];
    const { schemaname = 'public' } = range;
    const name = tableName(schemaname, assumed.table.name);
    return [{ table: { name, keys: [] }, labels: [`${schemaname}\0${range.relname}`], keys: [], isWhole: false }];
  }

  assignedBy({ relation }: Source, action: SqlAction): readonly string[] | undefined {
    return relation && this.finder ? this.finder.assignedBy(relation, action) : [];
  }

  /** What the functions change that run for this node: by its name, or behind a view, an operator or a type. */
  calledBy(node: Node): SqlTarget[] {
    if (!callers.has(kindOf(node))) return [];
    const effects = this.#effectsOf(node);
    return effects === undefined ? [anywhere] : gather(effects, (each) => changedBy(each, vagueReadSet));
  }

  #effectsOf(node: Node): readonly Effects[] | undefined {
    const { catalogue, finder } = this;
    const called = as('FuncCall', node) ?? as('CallStmt', node)?.funccall;
    if (called) {
      const parts = nameParts(called.funcname);
      const name = parts.join('.');
      if (this.settings.functions.includes(name)) return [];
      if (parts.at(-1) === 'set_config' && catalogue && !this.noteSetting(as('A_Const', called.args?.[0])?.sval?.sval))
        return undefined;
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
