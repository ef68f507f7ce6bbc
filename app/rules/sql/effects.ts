// Everything by which one statement changes a table that it does not name: triggers, rules, cascades and functions.
import { type Body, readBody, type SqlAction } from './bodies.js';
import type { Catalogue, Relation } from './catalogue.js';
import type { RoutineRow, UseRow } from './catalogue-rows.js';
import { builtInWriters, rowlessFunctions } from './functions.js';
import type { SqlTable } from './tables.js';

export interface Effects {
  /** The catalogue cannot tell what is changed. */
  readonly isOpaque: boolean;
  /** Each table that is changed, and whether in rows that exist. */
  readonly tables: ReadonlyMap<SqlTable, boolean>;
}

/** The bits of `pg_trigger.tgtype`. */
const triggerFlags = { row: 1, before: 2, insert: 4, delete: 8, update: 16, truncate: 32 } as const;

/** An update can move a row between partitions, which deletes it and inserts it. */
function eventsOf({ family }: Relation, action: SqlAction): number {
  const moves = action === 'update' && family.length > 1;
  return triggerFlags[action] | (moves ? triggerFlags.insert | triggerFlags.delete : 0);
}

/** One search through the catalogue, from one thing that a statement does. */
class Search implements Effects {
  isOpaque = false;
  readonly tables = new Map<SqlTable, boolean>();
  readonly #visited = new Set<string>();

  constructor(
    private readonly catalogue: Catalogue,
    private readonly finder: EffectFinder,
  ) {}

  /** What follows from a write, besides the write itself and the deletions that cascade from it. */
  follow(relation: Relation, action: SqlAction, setsReferenced: boolean): void {
    const { catalogue } = this;
    for (const member of relation.family) {
      const { oid } = member;
      this.isOpaque ||= member.kind === 'f';
      this.read(member);
      this.use(catalogue.uses('write', oid));
      this.use(catalogue.triggersOn(oid).filter(({ flags }) => flags & eventsOf(relation, action)));
      for (const { definition } of catalogue.rulesOn(oid)) this.#run(readBody(definition.replace(/^CREATE/, '')));
      for (const { child, on_update, on_delete } of catalogue.referencing(oid)) {
        const setsChild = action === 'delete' ? /[nd]/.test(on_delete) : setsReferenced && /[cnd]/.test(on_update);
        if (setsChild) this.write(catalogue.relation(child), 'update');
      }
    }
    const base = catalogue.projection(relation)?.base;
    if (base && catalogue.isRewritten(relation)) this.write(base, action);
    else if (base && this.#isNew(`follow ${base.oid}`)) this.follow(base, action, setsReferenced);
  }

  /** A write to rows that are not known. */
  write(relation: Relation | undefined, action: SqlAction): void {
    if (!relation) this.isOpaque = true;
    if (!relation || !this.#isNew(`${action} ${relation.oid}`)) return;
    this.tables.set(relation.table, action !== 'insert' || this.tables.get(relation.table) === true);
    this.follow(relation, action, action === 'update');
    const base = this.catalogue.projection(relation)?.base;
    if (base) this.write(base, action);
    if (action !== 'delete') return;
    for (const { child, on_delete } of relation.family.flatMap(({ oid }) => this.catalogue.referencing(oid))) {
      if (on_delete === 'c') this.write(this.catalogue.relation(child), 'delete');
    }
  }

  read({ oid, kind, definition }: Relation, isRefreshed = false): void {
    if ((kind === 'm' && !isRefreshed) || !this.#isNew(`read ${oid}`)) return;
    this.use(this.catalogue.uses('read', oid));
    if (definition !== null) this.#run(readBody(definition));
  }

  use(uses: readonly Pick<UseRow, 'routine'>[]): void {
    for (const { routine } of uses) this.call(this.catalogue.routine(routine));
  }

  call(routine: RoutineRow | undefined): void {
    if (!routine) this.isOpaque = true;
    if (!routine || !this.#isNew(`call ${routine.oid}`) || this.finder.isDeclared(routine)) return;
    // An aggregate's own functions, and those in default arguments.
    this.use(this.catalogue.uses('routine', routine.oid));
    const body = this.finder.bodyOf(routine);
    if (body) return this.#run(body);
    const { schema, name, language, is_volatile } = routine;
    const isBuiltIn = schema === 'pg_catalog' || schema === 'information_schema';
    if (isBuiltIn) this.isOpaque ||= builtInWriters.test(name);
    // A function in another language can call a volatile one, whatever it says of itself.
    else if (language !== 'c' && language !== 'internal') this.isOpaque = true;
    else this.isOpaque ||= is_volatile && !rowlessFunctions.test(name);
  }

  #run({ isOpaque, writes, calls, fields, words }: Body): void {
    const { catalogue } = this;
    this.isOpaque ||= isOpaque;
    for (const { action, name } of writes) {
      const found = catalogue.relations({ relname: name.at(-1), schemaname: name.at(-2) });
      for (const relation of found.length > 0 ? found : [undefined]) this.write(relation, action);
    }
    for (const name of calls) for (const routine of catalogue.routines(name)) this.call(routine);
    for (const name of fields)
      for (const routine of catalogue.routines([name])) if (routine.takes_row) this.call(routine);
    for (const word of words) {
      for (const relation of catalogue.relations({ relname: word })) this.read(relation);
      this.use([...catalogue.uses('operator', word), ...catalogue.uses('cast', word)]);
    }
  }

  #isNew(step: string): boolean {
    return !this.#visited.has(step) && this.#visited.add(step).size > 0;
  }
}

/** Remembers each answer for as long as its catalogue stands, so there are only as many as that has definitions. */
export class EffectFinder {
  readonly #known = new Map<string, Effects>();
  readonly #bodies = new Map<RoutineRow, Body>();

  constructor(
    readonly catalogue: Catalogue,
    /** The user's word that these change no table. */
    private readonly declared: readonly string[],
  ) {}

  /** `columns` are those that an update sets, or `undefined` if it may set any. */
  ofWrite(relation: Relation, action: SqlAction, columns?: readonly string[]): Effects {
    const setsReferenced = action === 'update' && (columns === undefined || this.#isReferenced(relation, columns));
    return this.#find(`${action} ${relation.oid} ${setsReferenced}`, (search) =>
      search.follow(relation, action, setsReferenced),
    );
  }

  /** With the write itself, and all its cascades. */
  ofUnknownRows(relation: Relation, action: SqlAction): Effects {
    return this.#find(`${action} ${relation.oid}`, (search) => search.write(relation, action));
  }

  ofRead(relation: Relation, isRefreshed = false): Effects {
    return this.#find(`read ${relation.oid} ${isRefreshed}`, (search) => search.read(relation, isRefreshed));
  }

  ofCall(routine: RoutineRow): Effects {
    return this.#find(`call ${routine.oid}`, (search) => search.call(routine));
  }

  ofUses(kind: UseRow['kind'], name?: string): Effects[] {
    const uses = this.catalogue.uses(kind, name);
    return uses.length === 0 ? [] : [this.#find(`${kind} ${name}`, (search) => search.use(uses))];
  }

  /** The table's columns that triggers set in a row as it is written, or `undefined` if they may set any. */
  assignedBy(written: Relation, action: SqlAction): readonly string[] | undefined {
    const relation = this.baseOf(written);
    const columns: string[] = [];
    for (const { flags, routine } of relation.family.flatMap(({ oid }) => this.catalogue.triggersOn(oid))) {
      if (!(flags & triggerFlags.row && flags & triggerFlags.before && flags & eventsOf(relation, action))) continue;
      const called = this.catalogue.routine(routine);
      // Those in C that are not opaque keep a time or a search column, which nobody else sets.
      const assigns = called?.body === null ? [] : called && this.bodyOf(called)?.assigns;
      if (!assigns) return undefined;
      columns.push(...assigns);
    }
    return columns;
  }

  /** The relation that a write to this one goes through to. */
  baseOf(relation: Relation): Relation {
    const chain = new Set([relation]);
    for (const view of chain) {
      const base = this.catalogue.isRewritten(view) ? undefined : this.catalogue.projection(view)?.base;
      if (base) chain.add(base);
    }
    return [...chain].at(-1) as Relation;
  }

  isDeclared({ schema, name }: RoutineRow): boolean {
    return this.declared.includes(name) || this.declared.includes(`${schema}.${name}`);
  }

  bodyOf(routine: RoutineRow): Body | undefined {
    if (routine.body !== null && !this.#bodies.has(routine)) this.#bodies.set(routine, readBody(routine.body));
    return this.#bodies.get(routine);
  }

  #isReferenced(written: Relation, columns: readonly string[]): boolean {
    return this.baseOf(written).family.some(({ oid, generated }) =>
      this.catalogue
        .referencing(oid)
        .some(({ referenced }) => referenced.some((name) => columns.includes(name) || generated.includes(name))),
    );
  }

  #find(key: string, begin: (search: Search) => void): Effects {
    let effects = this.#known.get(key);
    if (!effects) {
      const search = new Search(this.catalogue, this);
      begin(search);
      effects = { isOpaque: search.isOpaque, tables: search.tables };
      this.#known.set(key, effects);
    }
    return effects;
  }
}
