// For a server that shows a text as a heading and its lines, without saying how they end.
import type { Answered } from '../protocol/call.js';
import { isArray, member } from '../protocol/json.js';
import { resultOf } from './answers.js';
import type { Regex } from './regex.js';

/** Only this much of a text is searched for its heading, which has room for a path. */
const longestHeading = 8192;

/** The text with a newline after each line. Most files are like that, so their digests agree with other servers'. */
export function asLines(text: string): string {
  const plain = text.replace(/\r\n?/g, '\n');
  return plain === '' || plain.endsWith('\n') ? plain : `${plain}\n`;
}

/** A count tells one empty line from none, and leaves out whatever the server has added after them. */
function linesIn(shown: string, count: string | undefined): string {
  if (!count) return shown && `${shown}\n`;
  const lines = shown.split('\n', Number(count));
  return lines.length > 0 ? `${lines.join('\n')}\n` : '';
}

/** The text of each content item that starts with the heading, by the heading's group `item`, or by `''` without one. */
export function textsUnder(heading: Regex, answer: Answered): Map<string, string> {
  const content = answer.kind === 'result' ? member(resultOf(answer.bytes), 'content') : undefined;
  const texts = new Map<string, string>();
  for (const item of isArray(content) ? content : []) {
    const text = member(item, 'text');
    if (typeof text !== 'string') continue;
    const match = heading.first(text.slice(0, longestHeading));
    if (!match || !text.startsWith(match.text)) continue;
    texts.set(match.groups.get('item') ?? '', linesIn(text.slice(match.text.length), match.groups.get('count')));
  }
  return texts;
}
