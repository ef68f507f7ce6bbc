import { type Change, diffWordsWithSpace, structuredPatch } from 'diff';
import { readable } from './exact.js';

/** Past these many changes, the old is shown taken out and the new put in. */
const mostEdits = { lines: 1000, words: 200 };

/** Changed words with only space between them make one phrase, so that the old and the new can each be read. */
function phrasesOf(parts: readonly Change[]): (string | { old: string; current: string })[] {
  const phrases: ReturnType<typeof phrasesOf> = [];
  for (const [at, { added, removed, value }] of parts.entries()) {
    const isGap = value.trim() === '' && at > 0 && at < parts.length - 1;
    const last = phrases.at(-1);
    const sides = { old: added ? '' : value, current: removed ? '' : value };
    if (!added && !removed && !isGap) phrases.push(value);
    else if (typeof last !== 'object') phrases.push(sides);
    else Object.assign(last, { old: last.old + sides.old, current: last.current + sides.current });
  }
  return phrases;
}

/** One line with its changed words marked, if most of it has stayed. */
function reworded(old: string, current: string) {
  const parts = diffWordsWithSpace(old, current, { maxEditLength: mostEdits.words });
  const kept = parts?.reduce((length, part) => length + (part.added || part.removed ? 0 : part.value.length), 0) ?? 0;
  if (!parts || kept * 2 < Math.max(old.length, current.length) || old === current) return undefined;
  const words = phrasesOf(parts).map((phrase) =>
    typeof phrase === 'string'
      ? readable(phrase)
      : [phrase.old && <del>{readable(phrase.old)}</del>, phrase.current && <ins>{readable(phrase.current)}</ins>],
  );
  return <span>~{words}</span>;
}

/** `lines` are those of a unified diff's hunks. */
function Hunks({ lines }: { lines: readonly string[] }) {
  const rows = [];
  for (let at = 0; at < lines.length; ) {
    const run = (sign: string) => {
      const start = at;
      while (lines[at]?.startsWith(sign)) at++;
      return lines.slice(start, at);
    };
    const [removed, added] = [run('-'), run('+')];
    const pairs =
      removed.length === added.length
        ? removed.map((old, nth) => reworded(old.slice(1), added[nth]?.slice(1) ?? ''))
        : [];
    if (pairs.length > 0 && pairs.every(Boolean)) rows.push(pairs);
    else if (removed.length + added.length > 0) {
      rows.push(
        removed.map((line) => <del>{readable(line)}</del>),
        added.map((line) => <ins>{readable(line)}</ins>),
      );
    } else {
      const line = lines[at++] as string;
      if (!line.startsWith('@@')) rows.push(<span>{readable(line)}</span>);
      else if (at > 1) rows.push(<span class="muted"> ⋯</span>);
    }
  }
  return (
    <pre class="exact diff" tabIndex={0}>
      {rows}
    </pre>
  );
}

export function UnifiedDiff({ text }: { text: string }) {
  const lines = text.replace(/\n$/, '').split('\n');
  return <Hunks lines={lines.slice(lines.findIndex((line) => line.startsWith('@@')))} />;
}

export function TextDiff({ before, after }: { before: string; after: string }) {
  const patch = structuredPatch('', '', before, after, '', '', { context: 3, maxEditLength: mostEdits.lines });
  const whole = (sign: string, text: string) => (text ? text.split('\n').map((line) => sign + line) : []);
  const lines = patch?.hunks.flatMap((hunk) => ['@@', ...hunk.lines]) ?? [...whole('-', before), ...whole('+', after)];
  return lines.length > 0 ? <Hunks lines={lines} /> : <p class="muted">The text would stay as it is.</p>;
}
