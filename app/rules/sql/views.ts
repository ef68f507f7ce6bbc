// What a read shows and a write builds on: columns of the rows that a key or a condition selects.
import type { Path, ReadSet, ViewKey } from '../syntax.js';
import type { Rows } from './change.js';
import { everyRow, type Row, type Selection, selectorsOf } from './selection.js';
import type { Source, SqlTarget } from './tables.js';
import { gather, identifier } from './tree.js';

export const everyColumn = '';

/** A result of this many rows counts for all that its condition selects: nobody works a write out from more. */
export const pageRows = 1000;
/** One read gives at most this many views. */
export const mostCells = 2000;

/** A read by one of a write's conditions counts only if the write has no more than this many. */
const mostConditions = 8;
/** A view of the rows that are deleted stands in for one of their children only if there are no more than this many. */
const mostCauses = 8;

/** Any read of any table gives this view. */
export const anyTable = 'any table';

export const cellKey = (label: string, selector: string, column: string): string =>
  `${label}\0\0${selector}\0\0${column}`;

export const pageOf = (selector: string): string => `page ${selector}`;

/** The view that a relation does not exist. One that the catalogue has was only missed by a search path. */
export const goneKeys = ({ source, range }: Selection): string[] =>
  source.relation ? [] : [cellKey(source.labels[0], `gone ${range.schemaname}`, everyColumn)];

/** The view that exactly these columns may not be read, so that no write to them can come from a read. */
export const deniedKey = ({ source }: Selection, columns: readonly string[]): string =>
  cellKey(source.labels.at(-1) as string, 'denied', (isEvery(source, columns) ? [] : columns.toSorted()).join('\0'));

/** The view that a row may not exist. */
export const missingKey = ({ table }: Source, { selector }: Row): string =>
  cellKey(table.name, `missing ${selector}`, everyColumn);

export const isEvery = ({ relation }: Source, columns: readonly string[]): boolean =>
  columns.includes(everyColumn) || (relation?.columns.every((column) => columns.includes(column)) ?? false);

/** For a write that may do anything. Nothing can show what it replaces, so any read of a table counts. */
export const vagueReadSet: ReadSet = {
  parts: [[anyTable, []]],
  isVague: true,
  script: () => 'SELECT schema_name FROM information_schema.schemata /* and again whatever your statement builds on */',
};

export const anywhere: SqlTarget = { effect: 'update', path: [], readSet: vagueReadSet };

type Taken = Pick<Rows, 'selection' | 'confinement' | 'from'>;

/** What goes before a column of these rows, in a query that selects them. */
export function columnPrefix({ selection: { range, others }, confinement }: Taken): string {
  return !confinement && others.length > 0 ? `${identifier(range.alias?.aliasname ?? range.relname ?? '')}.` : '';
}

/** The read sets of one write. */
export class ReadSetMaker {
  #selectors: readonly string[] | undefined;
  #unseen: readonly string[] | undefined;

  constructor(
    private readonly rows: Taken,
    /** All that the write needs a view of, so that one statement clears all of its claims. */
    private readonly needed: readonly string[],
    private readonly otherwise?: ReadSet,
  ) {}

  /** Of these columns, in one of its rows or in all. */
  of(columns: readonly string[], row?: Row, guard?: Path): ReadSet {
    const { selection } = this.rows;
    const { source } = selection;
    const labels = source.isInDoubt ? source.labels.slice(-1) : source.labels;
    const unseen = (this.#unseen ??= [...goneKeys(selection), deniedKey(selection, this.#listed())]);
    const byCondition = (this.#selectors ??= this.#byCondition());
    const parts = gather(row ? [row] : (this.rows.confinement?.rows ?? [undefined]), (each) =>
      columns.map((column): ViewKey[] => [
        each?.path ?? [source.table.name],
        ...unseen,
        ...gather(each ? [each.selector, ...byCondition] : byCondition, (selector) =>
          gather(labels, (label) => [cellKey(label, selector, column), cellKey(label, selector, everyColumn)]),
        ),
      ]),
    );
    const otherwise = (this.otherwise?.parts.length ?? 0) > mostCauses ? undefined : this.otherwise?.parts;
    return { parts, script: this.#script, otherwise, guard };
  }

  #byCondition(): string[] {
    const { selection, confinement } = this.rows;
    if (confinement?.isExact) return [];
    const [own = everyRow, ...others] = selectorsOf(selection);
    const wider = selection.conjuncts.length > mostConditions ? [everyRow] : others;
    // A row that is named by its key can be read by it. A whole table that seems to include it may have been cut short.
    return confinement ? [own, ...wider].filter((each) => each !== everyRow) : [own, pageOf(own), ...wider];
  }

  /** The columns that the script selects. */
  #listed(): string[] {
    const { confinement, selection } = this.rows;
    const columns = new Set([...(confinement?.key.columns.map(({ name }) => name) ?? []), ...this.needed]);
    const isMany = columns.size * (confinement?.rows.length ?? 1) > mostCells;
    return columns.has(everyColumn) || isMany || selection.source.isRedefined ? [everyColumn] : [...columns];
  }

  readonly #script = (): string => {
    const { confinement, from } = this.rows;
    const list = this.#listed().map(
      (column) => columnPrefix(this.rows) + (column === everyColumn ? '*' : identifier(column)),
    );
    return `SELECT ${list.join(', ')} ${from()}${confinement ? '' : ` LIMIT ${pageRows}`}`;
  };
}
