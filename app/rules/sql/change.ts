// What one change to rows claims: the rows or their columns, the views that it needs, and what its triggers reach.
import type { Path, ReadSet } from '../syntax.js';
import type { Assignments } from './assignments.js';
import type { SqlAction } from './bodies.js';
import type { ScriptText } from './clauses.js';
import { changedBy, type Schema } from './schema.js';
import { type Confinement, conditionText, confine, type Row, type Selection } from './selection.js';
import { echoesOf, numberedPath, type Source, type SqlTarget, tracePath } from './tables.js';
import { gather, relationText } from './tree.js';
import { everyColumn, missingKey, mostCells, ReadSetMaker } from './views.js';

/** The rows that a write takes. */
export interface Rows {
  readonly selection: Selection;
  readonly confinement: Confinement | undefined;
  /** The database picks them, so no read could have. */
  readonly isPicked?: boolean | undefined;
  /** The text that selects them, from FROM on. */
  readonly from: () => string;
}

export interface RowChange extends Rows {
  readonly action: SqlAction;
  /** Absent if it changes whole rows. */
  readonly assignments?: Assignments;
  /** For an upsert: the columns that it gives a new row, if they are known. */
  readonly upsert?: { readonly columns: readonly string[] | undefined };
  /** For a cascade: the read set of the deletion that it follows from. */
  readonly cause?: ReadSet | undefined;
}

/** With its schema, unless the bare name will do under any search path that finds it at all. */
function nameInQuery({ range, source: { relation, labels } }: Selection): string {
  const isBare = !relation || (relation.schema === 'public' && labels.length === 1);
  return relationText(isBare ? range : { ...range, schemaname: relation.schema });
}

/** The rows that have these keys, or else all. */
export function rowsIn(selection: Selection, confinement?: Confinement): Rows {
  const from = (): string => {
    const names = confinement?.key.columns.map(({ name }) => name) ?? [];
    const where = confinement ? ` WHERE ${conditionText(names, confinement.values)}` : '';
    return `FROM ${nameInQuery(selection)}${where}`;
  };
  return { selection, confinement, from };
}

/** The rows of an UPDATE or DELETE. Without `text`, its condition could not be sent again in a query. */
export function rowsOf(selection: Selection, text: ScriptText | undefined, picked: readonly string[]): Rows {
  const confinement = confine(selection);
  if (confinement) return rowsIn(selection, confinement);
  const isPicked = picked.includes(selection.range.relname ?? '');
  if (!text || selection.source.isCoarse || selection.source.isRedefined)
    return { ...rowsIn({ ...selection, others: [], conjuncts: [] }), isPicked };
  return { selection, confinement, isPicked, from: () => text.fromClauseOf(selection.range, nameInQuery(selection)) };
}

export const inTable = ({ renamed }: Source, column: string): string => renamed?.get(column) ?? column;

const judged = (path: Path, readSet: ReadSet | undefined): SqlTarget => ({
  effect: readSet ? 'update' : 'insert',
  path,
  readSet,
});

/** What triggers and rules go on to change. Where they stand in for the write, they need the view that it would. */
export function following(
  { finder, catalogue }: Schema,
  { relation }: Source,
  action: SqlAction,
  columns?: readonly string[],
  readSet?: () => ReadSet | undefined,
): SqlTarget[] {
  if (!relation || !finder) return [];
  const base = finder.baseOf(relation);
  const standsIn = catalogue?.isRewritten(base) || base.kind === 'f';
  return changedBy(finder.ofWrite(relation, action, columns), standsIn ? readSet?.() : undefined);
}

export class ChangeClaim {
  /** The table's columns that it changes, if that is known to be only some. */
  readonly #columns: readonly string[] | undefined;
  /** Absent if it may reach any row, or give one another key. */
  readonly #rows: readonly Row[] | undefined;
  readonly #isByColumn: boolean;
  readonly #guard: Assignments['guard'];
  /** The columns that it must have seen. */
  readonly #needed: readonly string[];
  readonly #readSets: ReadSetMaker;

  constructor(
    private readonly change: RowChange,
    private readonly schema: Schema,
  ) {
    const { selection, confinement, assignments, upsert } = change;
    const { source } = selection;
    const set = assignments?.columns.map((column) => inTable(source, column));
    const byTriggers = assignments && schema.assignedBy(source, 'update');
    const key = confinement && source.table.keys[confinement.index];
    const setsKey = (columns: readonly string[] | undefined): boolean =>
      key?.columns.some(({ name }) => columns?.includes(name) ?? true) ?? false;
    this.#columns = set && byTriggers && [...set, ...byTriggers];
    this.#rows = assignments && setsKey(this.#columns) ? undefined : confinement?.rows;
    // Without a catalogue, a trigger could change any column of the row.
    const isFew = (this.#columns?.length ?? Infinity) * (confinement?.rows.length ?? 1) <= mostCells;
    this.#isByColumn = Boolean(this.#rows && isFew && source.relation && (!upsert || upsert.columns));
    // The ledger can tell what has become of a guard only where each column has a history of its own.
    const { guard } = assignments ?? {};
    const isJudged = guard?.leaves === undefined || selection.conjuncts.length === (key?.columns.length ?? 0) + 1;
    this.#guard = this.#isByColumn && confinement?.index === 0 && isJudged ? guard : undefined;

    const isVersioned = guard !== undefined && guard.leaves === undefined && this.#guard === undefined;
    const overwritten = change.isPicked || isVersioned ? [] : (assignments?.overwritten ?? [everyColumn]);
    // A row that gets a new key leaves its history behind, so all of it must have been seen.
    const needsAll = (set && setsKey(set)) || overwritten.length * (confinement?.rows.length ?? 1) > mostCells;
    this.#needed = needsAll ? [everyColumn] : overwritten;
    this.#readSets = new ReadSetMaker(change, this.#needed, change.cause);
  }

  /** Of one of its rows, or of all. Nothing if it needs no view. */
  readSet(row?: Row): ReadSet | undefined {
    return this.#needed.length > 0 ? this.#readSets.of(this.#needed, row) : undefined;
  }

  targets(): SqlTarget[] {
    const { selection, confinement, action } = this.change;
    const { table } = selection.source;
    const followed = following(this.schema, selection.source, action, this.#columns, () => this.readSet());
    if (!this.#rows) return [judged([table.name], this.readSet()), ...echoesOf(table, [table.name]), ...followed];

    const own = gather(this.#rows, (row) => [
      ...(this.#isByColumn ? this.#cells(row) : [judged(row.path, this.readSet(row))]),
      ...this.#ifNumbered(row),
      ...echoesOf(table, row.path),
    ]);
    const trace = confinement?.index !== 0 && this.#needed.length > 0 ? tracePath(table) : undefined;
    return [
      ...own,
      ...(trace ? [{ effect: 'depend', path: trace, readSet: this.readSet() } as const] : []),
      ...followed,
    ];
  }

  #cells(row: Row): SqlTarget[] {
    const { selection, upsert } = this.change;
    const cell = (column: string): Path => [...row.path, inTable(selection.source, column)];
    const { column: guarded, leaves } = this.#guard ?? {};
    const guard =
      guarded === undefined ? undefined : [...cell(guarded), ...(leaves === undefined ? [] : [`was ${leaves}`])];
    const targets = this.#needed.map((column) => judged(cell(column), this.#readSets.of([column], row, guard)));
    // A version has moved on if it has changed since it was read. A state has, if its last writer took it from this one.
    const readSet = guarded !== undefined && leaves === undefined ? this.#readSets.of([guarded], row) : undefined;
    if (guard) targets.push({ effect: 'insert', path: guard, readSet });
    const paths = [
      ...(this.#columns ?? []).map((column) => [...row.path, column]),
      ...(upsert?.columns ?? []).map(cell),
    ];
    return [...targets, ...paths.map((path) => judged(path, undefined))];
  }

  /** A row that was missing when it was read may have been inserted since, with a key that the database made up. */
  #ifNumbered(row: Row): SqlTarget[] {
    const { selection, confinement, upsert } = this.change;
    const { source } = selection;
    if (!source.relation || confinement?.index !== 0 || this.#needed.length === 0) return [];
    const path = [...numberedPath(source.table), ...row.path.slice(1)];
    return [
      { effect: 'depend', path, readSet: this.readSet(row), onlyAfter: upsert ? undefined : missingKey(source, row) },
    ];
  }
}
