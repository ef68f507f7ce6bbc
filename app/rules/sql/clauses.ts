// A write's own words for its rows, for the query that an agent is told to run.
import { type RangeVar, scanSync } from 'libpg-query';
import { identifier, relationText } from './tree.js';

/** `FROM … WHERE …` for the UPDATE or DELETE of `range` in this script. */
export function fromClauseOf(script: string, range: RangeVar): string {
  const bytes = Buffer.from(script);
  const tokens = scanSync(script).tokens.filter(
    ({ start, tokenName }) => start >= (range.location ?? 0) && !tokenName.endsWith('COMMENT'),
  );
  const clauses = { target: '', others: '', where: '' };
  let clause: keyof typeof clauses = 'target';
  let depth = 0;
  for (const [at, { text, start }] of tokens.entries()) {
    const [word, before] = [text.toLowerCase(), tokens[at - 1]];
    depth += Number(word === '(') - Number(word === ')');
    if (depth < 0 || word === ';') break;
    const isKeyword = depth === 0 && before?.text !== '.';
    if (isKeyword && word === 'returning') break;
    const startsOthers = word === 'using' || (word === 'from' && before?.text.toLowerCase() !== 'distinct');
    if (isKeyword && word === 'where') clause = 'where';
    else if (isKeyword && clause === 'target' && startsOthers) clause = 'others';
    else clauses[clause] += (before?.end === start ? '' : ' ') + bytes.toString('utf8', start, tokens[at]?.end);
  }
  const alias = range.alias?.aliasname === undefined ? '' : ` AS ${identifier(range.alias.aliasname)}`;
  const { others, where } = clauses;
  return `FROM ${relationText(range)}${alias}${others && `,${others}`}${where && ` WHERE ${where.trim()}`}`;
}
