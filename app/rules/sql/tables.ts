// Tables, their keys, and the names that their rows are claimed by.
import type { RangeVar } from 'libpg-query';
import type { SqlSettings } from '../schema.js';
import type { Path, Target } from '../syntax.js';
import type { Relation } from './catalogue.js';
import type { KeyType } from './keys.js';

export type SqlTarget = Target<'sql'>;

export interface Key {
  readonly columns: readonly { readonly name: string; readonly type: KeyType }[];
  /** False for a column that names rows without being known to name only one. */
  readonly isUnique: boolean;
}

/**
 * What rows are named under: a table, with its partitions or children.
 *
 * A row under another key could be any row under the first. So a write by another key changes the table, and depends
 * on a trace that all the other writes leave. Only writes by one key pass each other.
 */
export interface SqlTable {
  readonly name: string;
  readonly keys: readonly Key[];
}

/** What a name in a statement leads to: a table, a part of one, or a view of one. */
export interface Source {
  readonly table: SqlTable;
  /**
   * What its views are kept under, since a view or a partition may show fewer rows than its table has. A bare name that
   * several schemas have comes first, and the relation's full name last.
   */
  readonly labels: readonly [string, ...string[]];
  /** The call has set the search path, so that bare name may not mean what it does in other calls. */
  readonly isInDoubt?: boolean;
  /** The call has changed definitions, so the columns and tables that it names may not exist before it has run. */
  readonly isRedefined?: boolean;
  /** The table's keys in its own column names, with a gap for each that it does not show. */
  readonly keys: readonly (Key | undefined)[];
  /** Whether it shows every row and column of the table. */
  readonly isWhole: boolean;
  readonly relation?: Relation;
  /** The call has named too much, so neither keys nor conditions tell this one's rows apart. */
  readonly isCoarse?: boolean;
  /** For a view: the table's column behind each of its own. */
  readonly renamed?: ReadonlyMap<string, string> | undefined;
}

export const tableName = (schema: string, name: string): string =>
  (schema === 'public' ? name : `${schema}.${name}`).toLowerCase();

const beside = ({ name }: SqlTable, { columns }: Key): string =>
  `${name} by ${columns.map((column) => column.name).join(',')}`;

/** The row that has these values of the table's key at `index`. */
export function rowPath(table: SqlTable, index: number, values: readonly string[]): Path {
  const key = table.keys[index] as Key;
  if (index > 0) return [beside(table, key), values.join(',')];
  return [table.name, key.columns.map(({ name }, at) => `${name}=${values[at]}`).join(',')];
}

/** Stands for the rows whose keys the database makes up. They are new to everyone, so no other row's reader is stale. */
export const numberedPath = ({ name }: SqlTable): Path => [name, 'insert'];

export function tracePath(table: SqlTable, within: Path = [table.name]): Path | undefined {
  const [first, second] = table.keys;
  return first && second ? [beside(table, first), ...within.slice(1)] : undefined;
}

/** What else a change at `path` changes, for the writers that name rows by other keys. */
export function echoesOf(table: SqlTable, path: Path): SqlTarget[] {
  if (table.keys.length < 2) return [];
  const others = table.keys.slice(1).map((key) => beside(table, key));
  const paths =
    path[0] === table.name
      ? [tracePath(table, path) as Path]
      : [table.name, ...others.filter((name) => name !== path[0])].map((name) => [name]);
  return paths.map((each) => ({ effect: 'insert', path: each }));
}

/** A change to rows that are not known. */
export function wholeTable(table: SqlTable, target: Omit<SqlTarget, 'path'>): SqlTarget[] {
  return [{ ...target, path: [table.name] }, ...(target.effect === 'use' ? [] : echoesOf(table, [table.name]))];
}

/** Without a catalogue, the key is `id` or is declared, and schemas are left out: a bare name could be in any. */
export function assumedSource({ relname = '' }: RangeVar, declared: SqlSettings['keys']): Source {
  const name = relname.toLowerCase();
  const keys = (declaredKeys(declared, name) ?? ['id']).map(
    (column): Key => ({ columns: [{ name: column, type: 'any' }], isUnique: true }),
  );
  return { table: { name, keys }, labels: [relname], keys, isWhole: true };
}

export function declaredKeys(declared: SqlSettings['keys'], table: string): readonly string[] | undefined {
  return Object.entries(declared).findLast(([name]) => name.toLowerCase() === table.toLowerCase())?.[1];
}
