// A write's own words for its rows, for the query that an agent is told to run.
import { type RangeVar, type ScanToken, scanSync } from 'libpg-query';
import { identifier } from './tree.js';

/** Scanned only if a refusal needs it, and then once for all its statements. */
export class ScriptText {
  #scanned: { readonly tokens: readonly ScanToken[]; readonly indexAt: ReadonlyMap<number, number> } | undefined;

  constructor(private readonly script: string) {}

  /** `FROM … WHERE …` for the UPDATE or DELETE of `range`, which is to be called `name`. */
  fromClauseOf(range: RangeVar, name: string): string {
    const { tokens, indexAt } = (this.#scanned ??= this.#scan());
    const clauses = { target: '', others: '', where: '' };
    let clause: keyof typeof clauses = 'target';
    let depth = 0;
    for (let at = indexAt.get(range.location ?? 0) ?? tokens.length; at < tokens.length; at++) {
      const { text, start } = tokens[at] as ScanToken;
      const [word, before] = [text.toLowerCase(), tokens[at - 1]];
      depth += Number(word === '(') - Number(word === ')');
      const isKeyword = depth === 0 && before?.text !== '.';
      if (depth < 0 || word === ';' || (isKeyword && word === 'returning')) break;
      const startsOthers = word === 'using' || (word === 'from' && before?.text.toLowerCase() !== 'distinct');
      if (isKeyword && word === 'where') clause = 'where';
      else if (isKeyword && clause === 'target' && startsOthers) clause = 'others';
      else clauses[clause] += (before?.end === start ? '' : ' ') + text;
    }
    const alias = range.alias?.aliasname === undefined ? '' : ` AS ${identifier(range.alias.aliasname)}`;
    const { others, where } = clauses;
    return `FROM ${name}${alias}${others && `,${others}`}${where && ` WHERE ${where.trim()}`}`;
  }

  #scan(): { tokens: ScanToken[]; indexAt: Map<number, number> } {
    const tokens = scanSync(this.script).tokens.filter(({ tokenName }) => !tokenName.endsWith('COMMENT'));
    return { tokens, indexAt: new Map(tokens.map(({ start }, at) => [start, at])) };
  }
}
