import { visible } from '../../../audit/visible.js';

/** As `visible`, for a text whose lines and tabs are to be seen as such. */
export function readable(text: string): string {
  return text.replace(/[^\n\t]+/g, visible);
}

const tokens = /("(?:[^"\\]+|\\.)*"?|\{\}|\[\]|[{}[\],:])/;

/** The text of a string that has several lines. What a log has kept of arguments may be cut short, and is then no JSON. */
function linesIn(token: string): string | undefined {
  try {
    const text = token.includes('\\n') && (JSON.parse(token) as string);
    return text && text.includes('\n') ? text : undefined;
  } catch {
    return undefined;
  }
}

/**
 * JSON text laid out on lines. Numbers are never parsed, so every digit stays as the agent sent it. A string of several
 * lines is shown as those lines, in a box, so that it cannot pass for further arguments.
 */
export function JsonText({ text }: { text: string }) {
  let depth = 0;
  const newline = (step: number) => `\n${'  '.repeat(Math.min(20, Math.max(0, (depth += step))))}`;
  const parts = text.split(tokens).filter(Boolean);
  const isBoxed = (at: number) => parts[at + 1] !== ':' && linesIn(parts[at] ?? '') !== undefined;
  const laidOut = parts.map((part, at) => {
    if (isBoxed(at)) return <span class="lines">{readable(linesIn(part) ?? '')}</span>;
    // A box ends its own line.
    const lineAfter = (step: number) => newline(step).slice(isBoxed(at - 1) ? 1 : 0);
    if (part === '{' || part === '[') return part + newline(1);
    if (part === '}' || part === ']') return lineAfter(-1) + part;
    if (part === ',') return (isBoxed(at - 1) ? '' : part) + lineAfter(0);
    return part === ':' ? ': ' : visible(part);
  });
  return (
    <pre class="exact" tabIndex={0}>
      {laidOut}
    </pre>
  );
}
