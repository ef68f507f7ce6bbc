// The rows that INSERT, UPDATE, DELETE and their like change.
import type { DeleteStmt, InsertStmt, Node, RangeVar, UpdateStmt } from 'libpg-query';
import { assignmentsOf } from './assignments.js';
import type { SqlAction } from './bodies.js';
import { cascadesOf } from './cascades.js';
import { ChangeClaim, following, rowsIn, rowsOf } from './change.js';
import type { ScriptText } from './clauses.js';
import { keyValue } from './keys.js';
import type { Schema } from './schema.js';
import { type Confinement, confinementTo } from './selection.js';
import { echoesOf, numberedPath, type Source, type SqlTarget, wholeTable } from './tables.js';
import { as, complete, conjunctsOf } from './tree.js';

const setOf = (names: readonly string[]): string => names.toSorted().join('\0');

/** What an INSERT says of the keys of its rows. */
class Insertion {
  /** Absent if it does not list them, and the table's are not known. */
  readonly columns: readonly string[] | undefined;
  readonly #rows: readonly (readonly Node[])[] | undefined;

  constructor(
    private readonly statement: InsertStmt,
    private readonly source: Source,
    /** The columns that triggers set. */
    private readonly assigned: readonly string[] | undefined,
  ) {
    const { cols, selectStmt } = statement;
    this.#rows = as('SelectStmt', selectStmt)?.valuesLists?.map((row) => as('List', row)?.items ?? []);
    const listed = cols?.map((column) => as('ResTarget', column)?.name ?? '');
    this.columns = listed ?? (selectStmt ? source.relation?.columns.slice(0, this.#rows?.[0]?.length) : []);
  }

  /** Whether the database makes up the first key. */
  get isNumbered(): boolean {
    const [key] = this.source.keys;
    const isLeftOut = ({ name }: { name: string }): boolean => {
      const at = this.columns?.indexOf(name);
      return at === -1 || (at !== undefined && this.#rows?.every((row) => as('SetToDefault', row[at])) === true);
    };
    return key ? key.columns.some(isLeftOut) && this.#keeps(0) : this.source.table.keys.length === 0;
  }

  /** Its rows by the key at `index`, if it gives each one's values. */
  rowsBy(index: number): Confinement | undefined {
    const { columns = [] } = this.source.keys[index] ?? {};
    const valuesIn = (row: readonly Node[]) =>
      complete(columns.map(({ name, type }) => keyValue(row[this.columns?.indexOf(name) ?? -1], type)));
    const tuples = this.#keeps(index) ? complete(this.#rows?.map(valuesIn)) : undefined;
    return tuples && confinementTo(this.source, index, tuples);
  }

  #keeps(index: number): boolean {
    const { columns = [] } = this.source.table.keys[index] ?? {};
    const isOverridden = this.statement.override === 'OVERRIDING_USER_VALUE';
    return !isOverridden && columns.every(({ name }) => this.assigned?.includes(name) === false);
  }
}

/** The writes of one statement. */
export class RowWrites {
  constructor(
    private readonly schema: Schema,
    /** Absent if the statement's conditions could not be sent again in a query. */
    private readonly text: ScriptText | undefined,
    /** The relations whose rows the database picks. */
    private readonly picked: readonly string[],
  ) {}

  insert(statement: InsertStmt): SqlTarget[] {
    const { relation: range = {}, onConflictClause } = statement;
    const { action, infer, targetList = [], whereClause } = onConflictClause ?? {};
    return this.#onEach(range, (source) => {
      const insertion = new Insertion(statement, source, this.schema.assignedBy(source, 'insert'));
      const followed = following(this.schema, source, 'insert');
      if (action !== 'ONCONFLICT_UPDATE') return [...added(insertion, source), ...followed];

      // A conflict on other columns may be with any row.
      const arbiter = setOf((infer?.indexElems ?? []).map((element) => as('IndexElem', element)?.name ?? ''));
      const index = source.keys.findIndex((key) => key && setOf(key.columns.map(({ name }) => name)) === arbiter);
      const rows = rowsIn({ range, others: [], source, conjuncts: [] }, insertion.rowsBy(index));
      const assignments = assignmentsOf(targetList, conjunctsOf(whereClause), rows.selection, true);
      const upsert = { columns: insertion.columns };
      return [
        ...new ChangeClaim({ ...rows, action: 'update', assignments, upsert }, this.schema).targets(),
        ...followed,
      ];
    });
  }

  update({ relation: range = {}, whereClause, fromClause: others = [], targetList = [] }: UpdateStmt): SqlTarget[] {
    const conjuncts = conjunctsOf(whereClause);
    const assignments = assignmentsOf(targetList, conjuncts, { range, others });
    return this.#onEach(range, (source) => {
      const { selection, confinement, isPicked, from } = rowsOf(
        { range, others, source, conjuncts },
        this.text,
        this.picked,
      );
      return new ChangeClaim(
        { selection, confinement, isPicked, from, action: 'update', assignments },
        this.schema,
      ).targets();
    });
  }

  delete({ relation: range = {}, whereClause, usingClause: others = [] }: DeleteStmt): SqlTarget[] {
    return this.#onEach(range, (source) => {
      const rows = rowsOf({ range, others, source, conjuncts: conjunctsOf(whereClause) }, this.text, this.picked);
      const { selection, confinement, isPicked, from } = rows;
      const claim = new ChangeClaim({ selection, confinement, isPicked, from, action: 'delete' }, this.schema);
      return [...claim.targets(), ...cascadesOf(rows, claim.readSet(), this.schema)];
    });
  }

  /** For a statement that may replace any row, such as TRUNCATE. `actions` are those that fire its triggers. */
  overwrite(range: RangeVar, actions: readonly SqlAction[]): SqlTarget[] {
    return this.#onEach(range, (source) => {
      const rows = rowsIn({ range, others: [], source, conjuncts: [] });
      const readSet = new ChangeClaim({ ...rows, action: 'truncate' }, this.schema).readSet();
      return [
        ...wholeTable(source.table, { effect: 'update', readSet }),
        ...actions.flatMap((action) => following(this.schema, source, action, undefined, () => readSet)),
        ...(actions.includes('delete') ? cascadesOf(rows, readSet, this.schema) : []),
      ];
    });
  }

  /** For one that adds rows which it does not list, such as COPY. */
  load(range: RangeVar): SqlTarget[] {
    return this.#onEach(range, (source) => [
      ...wholeTable(source.table, { effect: 'insert' }),
      ...following(this.schema, source, 'insert'),
    ]);
  }

  /** A name that the catalogue lacks may be a temporary view, or one that is only just made, so it could lead anywhere. */
  #onEach(range: RangeVar, claim: (source: Source) => SqlTarget[]): SqlTarget[] {
    const targets = this.schema.onEach(range, claim);
    return this.schema.knows(range) ? targets : targets.map((target) => ({ ...target, path: [] }));
  }
}

function added(insertion: Insertion, { table, keys }: Source): SqlTarget[] {
  const given = keys.reduce<Confinement | undefined>((found, _, index) => found ?? insertion.rowsBy(index), undefined);
  const paths = insertion.isNumbered ? [numberedPath(table)] : (given?.rows.map(({ path }) => path) ?? [[table.name]]);
  return paths.flatMap((path) => [{ effect: 'insert', path }, ...echoesOf(table, path)]);
}
