// What a function or a rule may do, from the words of its text. Each doubt is settled towards doing more.
import { scanSync } from 'libpg-query';

export type SqlAction = 'insert' | 'update' | 'delete' | 'truncate';

export interface Body {
  /** It builds statements as it runs, changes definitions, or cannot be read. */
  readonly isOpaque: boolean;
  readonly writes: readonly { readonly action: SqlAction; readonly name: readonly string[] }[];
  /** The names that stand before a bracket, and those that stand after a dot. */
  readonly calls: readonly (readonly string[])[];
  readonly fields: readonly string[];
  /** Every word and operator, any of which may be a view, a domain or an operator that runs a function. */
  readonly words: ReadonlySet<string>;
  /** As a trigger: the columns of the new row that it sets, or `undefined` if it may set any. */
  readonly assigns: readonly string[] | undefined;
}

interface Word {
  readonly name: string;
  /** The same, unless it is quoted and so cannot be a keyword. */
  readonly bare: string;
}

const opaque: Body = { isOpaque: true, writes: [], calls: [], fields: [], words: new Set(), assigns: undefined };

const beforeStatement = ['', ';', 'begin', 'atomic', 'then', 'else', 'loop', '>>'];
const opaqueStatements = /^(alter|copy|create|do|drop|import|load|reassign|refresh|truncate)$/;
/** `FOR UPDATE`, `FOR NO KEY UPDATE` and the `ON UPDATE` of a rule are no statements. */
const beforeClause = ['for', 'key', 'on'];
const longestName = 63;

function wordsOf(text: string): Word[] {
  return scanSync(text).tokens.flatMap(({ text: token, tokenName }) => {
    if (tokenName.endsWith('COMMENT')) return [];
    if (token.startsWith('"')) return { name: token.slice(1, -1).replaceAll('""', '"'), bare: '"' };
    if (/^u&"/i.test(token)) throw new Error('a name is written with escapes');
    const name = token.replace(/[A-Z]/g, (letter) => letter.toLowerCase()).slice(0, longestName);
    return { name, bare: name };
  });
}

class Words {
  constructor(readonly all: readonly Word[]) {}

  bare(at: number): string {
    return this.all[at]?.bare ?? '';
  }

  startsStatement(at: number): boolean {
    return beforeStatement.includes(this.bare(at - 1));
  }

  /** The dotted name that starts here. */
  nameFrom(start: number): string[] {
    const parts: string[] = [];
    let at = this.bare(start) === 'only' ? start + 1 : start;
    do parts.push(this.all[at++]?.name ?? '');
    while (this.bare(at++) === '.');
    return parts;
  }

  writesAt(at: number): Body['writes'] {
    const [word, next] = [this.bare(at), this.bare(at + 1)];
    const on = (start: number, ...actions: SqlAction[]): Body['writes'] =>
      actions.map((action) => ({ action, name: this.nameFrom(start) }));
    if (word === 'delete' && next === 'from') return on(at + 2, 'delete');
    if (word === 'merge' && next === 'into') return on(at + 2, 'insert', 'update', 'delete');
    if (word === 'update' && next !== 'set' && !beforeClause.includes(this.bare(at - 1))) return on(at + 1, 'update');
    if (word !== 'insert' || next !== 'into') return [];
    const isUpsert = this.all.some(({ bare }, other) => bare === 'do' && this.bare(other + 1) === 'update');
    return isUpsert ? on(at + 2, 'insert', 'update') : on(at + 2, 'insert');
  }

  /** Whether a statement may put a value here, as `:=`, `INTO`, `FOR` and a procedure's arguments do. */
  isAssigned(at: number): boolean {
    if (this.startsStatement(at)) return true;
    let before = at - 1;
    while (this.bare(before) === ',' || this.bare(before) === '.') before -= 2;
    if (/^(into|strict|for|foreach|diagnostics)$/.test(this.bare(before))) return true;
    while (!this.startsStatement(before + 1)) before--;
    return /^(call|get)$/.test(this.bare(before + 1));
  }

  /** The new row, the old one, which a trigger may return too, and the variables that start as a copy of either. */
  #rows(): Set<string> {
    const copies = this.all.filter((_, at) => this.startsStatement(at) && this.#copiesRow(at));
    return new Set(['new', 'old', ...copies.map(({ name }) => name)]);
  }

  #copiesRow(at: number): boolean {
    return /^:?=(new|old);$/.test(this.bare(at + 1) + this.bare(at + 2) + this.bare(at + 3));
  }

  assignedColumns(): string[] | undefined {
    const rows = this.#rows();
    const columns: string[] = [];
    for (const [at, { name, bare }] of this.all.entries()) {
      if (bare === 'return') {
        const [value = ''] = this.all
          .slice(at + 1, at + 8)
          .map((word) => word.name)
          .join('')
          .split(';');
        if (!rows.has(value) && value !== 'null' && value !== 'coalesce(new,old)') return undefined;
      }
      // A variable's declaration also starts with its name.
      const isDeclared = this.bare(at + 1) === 'record' && this.bare(at + 2) === ';';
      if (!rows.has(name) || isDeclared || this.#copiesRow(at) || !(this.isAssigned(at) || this.bare(at - 1) === '.'))
        continue;
      if (this.bare(at + 1) !== '.') return undefined;
      columns.push(this.all[at + 2]?.name ?? '');
    }
    return this.all.some(({ bare }) => bare === 'alias') ? undefined : columns;
  }
}

export function readBody(text: string): Body {
  let words: Words;
  try {
    words = new Words(wordsOf(text));
  } catch {
    return opaque;
  }
  const { all } = words;
  const isOpaque = ({ bare }: Word, at: number): boolean =>
    bare === 'execute' || (opaqueStatements.test(bare) && words.startsStatement(at));
  if (all.some(isOpaque)) return opaque;
  const qualified = (at: number, name: string): string[] =>
    words.bare(at - 1) === '.' ? [all[at - 2]?.name ?? '', name] : [name];
  return {
    isOpaque: false,
    writes: all.flatMap((_, at) => words.writesAt(at)),
    calls: all.flatMap(({ name }, at) => (words.bare(at + 1) === '(' ? [qualified(at, name)] : [])),
    fields: all.flatMap(({ name }, at) => (words.bare(at - 1) === '.' ? [name] : [])),
    words: new Set(all.map(({ name }) => name)),
    assigns: words.assignedColumns(),
  };
}
