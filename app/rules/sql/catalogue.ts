// A database's definitions, indexed for naming: which relation a name means, and what its rows are named under.
import { parseSync, type RangeVar } from 'libpg-query';
import type { SqlSettings } from '../schema.js';
import type { CatalogueRows, ForeignKeyRow, RelationRow, RoutineRow, UseRow } from './catalogue-rows.js';
import type { KeyType } from './keys.js';
import { declaredKeys, type Key, type Source, type SqlTable, tableName } from './tables.js';
import { as, complete, nameParts } from './tree.js';

export interface Relation extends Omit<RelationRow, 'columns'> {
  readonly columns: readonly string[];
  readonly generated: readonly string[];
  /** Every relation that shares rows with it by partitioning or inheritance, the root first. */
  readonly family: readonly Relation[];
  readonly table: SqlTable;
}

/** A view that PostgreSQL writes through to one relation. */
export interface Projection {
  readonly base: Relation;
  readonly renamed: ReadonlyMap<string, string>;
}

/** Each key past the first makes the others' writes claim more. */
const mostKeys = 5;

const keyTypes: Readonly<Record<string, KeyType>> = {
  int2: 'number',
  int4: 'number',
  int8: 'number',
  numeric: 'number',
  uuid: 'uuid',
  text: 'text',
  varchar: 'text',
  bpchar: 'text',
  enum: 'enum',
  citext: 'citext',
  date: 'date',
  bool: 'boolean',
};

function grouped<Item, By>(items: Iterable<Item>, by: (item: Item) => By): (key: By) => readonly Item[] {
  const groups = new Map<By, Item[]>();
  for (const item of items) if (!groups.get(by(item))?.push(item)) groups.set(by(item), [item]);
  return (key) => groups.get(key) ?? [];
}

/** A generated column changes without being set, so it cannot name a row. */
function keyOn({ columns }: RelationRow, names: readonly string[], isUnique: boolean): Key | undefined {
  const typed = names.map((name) => {
    const [, type, isGenerated] = columns?.find(([column]) => column === name) ?? [];
    const keyType = type && !isGenerated ? keyTypes[type] : undefined;
    return keyType && { name, type: keyType };
  });
  const all = complete(typed);
  return all && { columns: all, isUnique };
}

export class Catalogue {
  readonly triggersOn: (oid: number) => CatalogueRows['triggers'];
  readonly rulesOn: (oid: number) => CatalogueRows['rules'];
  readonly referencing: (oid: number) => readonly ForeignKeyRow[];
  readonly #relations = new Map<number, Relation>();
  readonly #relationsNamed: (name: string) => readonly Relation[];
  readonly #routines: ReadonlyMap<number, RoutineRow>;
  readonly #routinesNamed: (name: string) => readonly RoutineRow[];
  readonly #uses: (key: string) => readonly UseRow[];
  readonly #projections = new Map<Relation, Projection | undefined>();

  constructor(rows: CatalogueRows, declared: SqlSettings['keys']) {
    this.triggersOn = grouped(rows.triggers, ({ owner }) => owner);
    this.rulesOn = grouped(rows.rules, ({ owner }) => owner);
    this.referencing = grouped(rows.foreignKeys, ({ parent }) => parent);
    this.#uses = grouped(rows.uses, ({ kind, owner, name }) => `${kind} ${owner ?? name ?? ''}`);
    this.#routines = new Map(rows.routines.map((routine) => [routine.oid, routine]));
    this.#routinesNamed = grouped(rows.routines, ({ name }) => name);
    this.#addRelations(rows, declared);
    this.#relationsNamed = grouped(this.#relations.values(), ({ name }) => name);
  }

  get size(): number {
    return this.#relations.size;
  }

  relation(oid: number): Relation | undefined {
    return this.#relations.get(oid);
  }

  /** Any session can set its own search path, so a bare name stands for every relation that has it. */
  relations({ schemaname, relname = '' }: RangeVar): readonly Relation[] {
    const named = this.#relationsNamed(relname);
    return schemaname === undefined ? named : named.filter(({ schema }) => schema === schemaname);
  }

  routine(oid: number): RoutineRow | undefined {
    return this.#routines.get(oid);
  }

  /** Every overload, in any schema that the name may mean. */
  routines(parts: readonly string[]): readonly RoutineRow[] {
    const named = this.#routinesNamed(parts.at(-1) ?? '');
    return parts.length === 1 ? named : named.filter(({ schema }) => schema === parts.at(-2));
  }

  uses(kind: UseRow['kind'], owner: number | string = ''): readonly UseRow[] {
    return this.#uses(`${kind} ${owner}`);
  }

  sources(range: RangeVar): Source[] {
    const found = this.relations(range);
    return found.map((relation) => {
      const only = range.inh ? '' : '\0only';
      const full = `${relation.schema}\0${relation.name}${only}`;
      const { table, keys, renamed, isWhole } = this.#source(relation);
      const labels: Source['labels'] = found.length > 1 ? [relation.name + only, full] : [full];
      return { table, labels, keys, isWhole: isWhole && found.length === 1 && only === '', relation, renamed };
    });
  }

  projection(view: Relation): Projection | undefined {
    if (!this.#projections.has(view)) this.#projections.set(view, this.#project(view));
    return this.#projections.get(view);
  }

  /** Whether triggers or rules decide what a write to this relation does. */
  isRewritten({ oid, kind }: Relation): boolean {
    return this.rulesOn(oid).length > 0 || (kind === 'v' && this.triggersOn(oid).length > 0);
  }

  /** The tables whose rows had other names in an earlier catalogue, so that their history no longer leads to them. */
  renamedSince(earlier: Catalogue): SqlTable[] {
    const renamed = [...this.#relations.values()].filter(({ oid, table, columns }) => {
      const was = earlier.relation(oid);
      if (!was) return false;
      return (
        JSON.stringify(was.table) !== JSON.stringify(table) || was.columns.some((name, at) => name !== columns[at])
      );
    });
    return [...new Set(renamed.map(({ table }) => table))];
  }

  #source(relation: Relation, depth = 0): Omit<Source, 'labels'> {
    const { table, family } = relation;
    // Views can be made to refer to each other, though PostgreSQL then refuses to use them.
    const projection = this.isRewritten(relation) || depth > 32 ? undefined : this.projection(relation);
    if (!projection) return { table, keys: table.keys, isWhole: family[0] === relation, relation };
    const base = this.#source(projection.base, depth + 1);
    const renamed = new Map<string, string>();
    for (const [own, name] of projection.renamed) {
      const column = base.renamed ? base.renamed.get(name) : name;
      if (column !== undefined) renamed.set(own, column);
    }
    const ownNames = new Map([...renamed].map(([own, column]) => [column, own]));
    const keys = base.table.keys.map((key) => {
      const columns = key.columns.map(({ name, type }) => ({ name: ownNames.get(name) ?? '', type }));
      return columns.every(({ name }) => name !== '') ? { ...key, columns } : undefined;
    });
    return { table: base.table, keys, isWhole: false, relation, renamed };
  }

  #project({ kind, definition, columns }: Relation): Projection | undefined {
    if (kind !== 'v' || definition === null) return undefined;
    const select = as('SelectStmt', parseSync(definition).stmts?.[0]?.stmt);
    const [from, another] = select?.fromClause ?? [];
    const range = as('RangeVar', from);
    const [base] = range && !another && !select?.withClause ? this.relations(range) : [];
    if (!select || !base || select.groupClause || select.distinctClause) return undefined;
    const renamed = new Map<string, string>();
    for (const [at, own] of columns.entries()) {
      const name = nameParts(as('ColumnRef', as('ResTarget', select.targetList?.[at])?.val)?.fields).at(-1);
      if (name) renamed.set(own, name);
    }
    return range?.alias?.colnames ? { base, renamed: new Map() } : { base, renamed };
  }

  #addRelations({ relations, parents, keys }: CatalogueRows, declared: SqlSettings['keys']): void {
    const byOid = new Map(relations.map((row) => [row.oid, row]));
    const [parentsOf, childrenOf] = [grouped(parents, ({ child }) => child), grouped(parents, ({ parent }) => parent)];
    const keysOf = grouped(keys, ({ owner }) => owner);

    function keysFor(root: RelationRow, isUnique: boolean): Key[] {
      const distinct = new Map(keysOf(root.oid).map(({ columns }) => [columns.join('\0'), columns]));
      const real = [...distinct.values()].flatMap((columns) => keyOn(root, columns, isUnique) ?? []);
      if (real.length > 0 || root.definition !== null) return real.slice(0, mostKeys);
      // Two writes that give one column different values reach different rows, whether or not it is unique.
      return [...(declaredKeys(declared, root.name) ?? []), 'id']
        .flatMap((name) => keyOn(root, [name], false) ?? [])
        .slice(0, 1);
    }

    for (const row of relations) {
      if (this.#relations.has(row.oid)) continue;
      const members = new Set([row]);
      for (const { oid } of members) {
        for (const { child, parent } of [...parentsOf(oid), ...childrenOf(oid)]) {
          const other = byOid.get(child === oid ? parent : child);
          if (other) members.add(other);
        }
      }
      const [root = row, anotherRoot] = [...members].filter(({ oid }) => parentsOf(oid).length === 0);
      // A key is unique across partitions, but not across children that inherit.
      const isUnique = members.size === 1 || root.kind === 'p';
      const table = { name: tableName(root.schema, root.name), keys: anotherRoot ? [] : keysFor(root, isUnique) };
      const family: Relation[] = [];
      for (const member of new Set([root, ...members])) {
        const columns = member.columns ?? [];
        const generated = columns.flatMap(([column, , isGenerated]) => (isGenerated ? [column] : []));
        const relation = { ...member, columns: columns.map(([column]) => column), generated, family, table };
        family.push(relation);
        this.#relations.set(member.oid, relation);
      }
    }
  }
}
