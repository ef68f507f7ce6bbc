// From a resource's name as a person saw it, and pasted it, back to the ledger's.
import { escapedButSlashes, readingsOf } from '../audit/visible.js';
import type { NameSearch } from '../ledger/store.js';
import { displayName } from '../rules/names.js';

function commonStart([first = '', ...others]: readonly string[]): string {
  let start = '';
  for (const character of first) {
    if (!others.every((other) => other.startsWith(character, start.length))) break;
    start += character;
  }
  return start;
}

/** `text` is a name, or unless `whole` the start of one: as the ledger has it, or as it is shown. */
export function searchFor(text: string, whole: boolean): NameSearch {
  const escaped = readingsOf(text).map(escapedButSlashes);
  // Verdicts leave out the `*` that begins some of the ledger's names.
  const rooted = (texts: string[]): string[] => texts.flatMap((each) => [each, `*/${each}`]);
  const clue = commonStart([text, ...escaped]);
  return { exact: text.includes('\0') ? [] : rooted([text]), folded: rooted(escaped), whole, clue };
}

/** Of the rows that a whole name found, those that it fits most closely. */
export function closest<Row extends { readonly resource: string }>(text: string, rows: readonly Row[]): Row[] {
  const fits = [
    ({ resource }: Row) => resource === text,
    ...readingsOf(text).map((reading) => (row: Row) => displayName(row.resource) === reading),
  ];
  return fits.map((fit) => rows.filter(fit)).find(({ length }) => length > 0) ?? [...rows];
}
