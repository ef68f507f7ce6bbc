// What a read shows and a write builds on: columns of the rows that a key or a condition selects.
import type { ReadSet, ViewKey } from '../syntax.js';
import type { Rows } from './change.js';
import { everyRow, type Row, selectorsOf } from './selection.js';
import type { Source, SqlTarget } from './tables.js';
import { identifier } from './tree.js';

export const everyColumn = '';

/** A result of this many rows counts for all that its condition selects: nobody works a write out from more. */
export const pageRows = 1000;
/** One read gives at most this many views. */
export const mostCells = 2000;

/** Any read of any table gives this view. */
export const anyTable = 'any table';

export const cellKey = ({ label }: Source, selector: string, column: string): string =>
  `${label}\0\0${selector}\0\0${column}`;

export const pageOf = (selector: string): string => `page ${selector}`;

/** The view that a relation does not exist, or may not be read, or that a row may not exist. */
export const goneKey = (source: Source): string => cellKey(source, 'gone', everyColumn);
export const deniedKey = (source: Source): string => cellKey(source, 'denied', everyColumn);
export const missingKey = (source: Source, { selector }: Row): string =>
  cellKey(source, `missing ${selector}`, everyColumn);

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

  constructor(
    private readonly rows: Taken,
    /** All that the write needs a view of, so that one statement clears all of its claims. */
    private readonly needed: readonly string[],
    private readonly otherwise?: ReadSet,
  ) {}

  /** Of these columns, in one of its rows or in all. */
  of(columns: readonly string[], row?: Row): ReadSet {
    const { source } = this.rows.selection;
    const byCondition = (this.#selectors ??= this.#byCondition());
    const parts = (row ? [row] : (this.rows.confinement?.rows ?? [undefined])).flatMap((each) =>
      columns.map((column): ViewKey[] => [
        each?.path ?? [source.table.name],
        goneKey(source),
        ...(column === everyColumn ? [deniedKey(source)] : []),
        ...(each ? [each.selector, ...byCondition] : byCondition).flatMap((selector) =>
          [...new Set([column, everyColumn])].map((shown) => cellKey(source, selector, shown)),
        ),
      ]),
    );
    return { parts, script: this.#script, otherwise: this.otherwise?.parts };
  }

  #byCondition(): string[] {
    const { selection, confinement } = this.rows;
    if (confinement?.isExact) return [];
    const [own = everyRow, ...wider] = selectorsOf(selection);
    // A row that is named by its key can be read by it. A whole table that seems to include it may have been cut short.
    return confinement ? [own, ...wider].filter((each) => each !== everyRow) : [own, pageOf(own), ...wider];
  }

  readonly #script = (): string => {
    const { confinement, from } = this.rows;
    const columns = new Set([...(confinement?.key.columns.map(({ name }) => name) ?? []), ...this.needed]);
    const isAll = columns.has(everyColumn) || columns.size * (confinement?.rows.length ?? 1) > mostCells;
    const list = (isAll ? ['*'] : [...columns].map(identifier)).map((column) => columnPrefix(this.rows) + column);
    return `SELECT ${list.join(', ')} ${from()}${confinement ? '' : ` LIMIT ${pageRows}`}`;
  };
}
