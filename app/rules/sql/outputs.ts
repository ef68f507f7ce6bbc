// The columns of one relation that a select list shows as they are. An expression over one, such as its length, does not.
import type { Node, RangeVar } from 'libpg-query';
import { columnOf, type Reference } from './selection.js';
import { as, gather, nameParts } from './tree.js';
import { everyColumn } from './views.js';

/** One of the things that a query selects from. Its columns are known only from a catalogue. */
export interface FromItem {
  readonly range: RangeVar;
  readonly columns: readonly string[] | undefined;
}

const nameOf = ({ alias, relname }: RangeVar): string | undefined => alias?.aliasname ?? relname;

/** One column of a result, or with no `name`, any number of them. */
interface Output {
  readonly name: string | undefined;
  /** The relation's own column that it is. */
  readonly shows: string | undefined;
}

function outputsOf(target: Node, reference: Reference, items: readonly FromItem[], isNested: boolean): Output[] {
  const { val, name } = as('ResTarget', target) ?? {};
  const cast = as('TypeCast', val);
  const parts = nameParts(as('ColumnRef', cast?.arg ?? val)?.fields);
  if (parts.at(-1) === everyColumn) {
    const meant = items.filter(({ range }) => parts.length === 1 || nameOf(range) === parts.at(-2));
    return meant.flatMap(({ range, columns }): Output[] => {
      const isOwn = range === reference.range && !range.alias?.colnames;
      if (!columns) return [{ name: undefined, shows: isOwn ? everyColumn : undefined }];
      return columns.map((column) => ({ name: column, shows: isOwn ? column : undefined }));
    });
  }
  const { funcname, args = [] } = as('FuncCall', val) ?? {};
  const called = nameParts(funcname).at(-1);
  const isRow =
    /^(row_to_json|to_jsonb?)$/.test(called ?? '') && columnOf(args[0], reference, true) === nameOf(reference.range);
  const isKept = !cast || nameParts(cast.typeName?.names).join('.') === 'text';
  const shows = isRow ? everyColumn : isKept ? columnOf(cast?.arg ?? val, reference, true) : undefined;
  // An outer query knows it only by its new name.
  const isRenamed = isNested && (name !== undefined || isRow);
  return [{ name: name ?? parts.at(-1) ?? called ?? '?column?', shows: isRenamed ? undefined : shows }];
}

/** Servers give a row as an object, so of two columns with one name only the later is seen. */
export function columnsShown(
  list: readonly Node[] | undefined,
  reference: Reference,
  items: readonly FromItem[],
  isNested = false,
): string[] {
  const seen = new Map<string | undefined, Output>();
  for (const output of gather(list ?? [], (target) => outputsOf(target, reference, items, isNested))) {
    if (output.name === undefined && output.shows === undefined) seen.clear();
    else if (output.name !== undefined && output.shows !== output.name) seen.delete(undefined);
    seen.set(output.name, output);
  }
  return [...seen.values()].map(({ shows }) => shows).filter((shows) => shows !== undefined);
}
