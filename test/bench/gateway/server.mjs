// An MCP server on stdio that costs next to nothing, so that the gateway in front of it is what gets measured.
import { serveStdio } from '../../support/peer.mjs';

const text = (value) => JSON.stringify({ content: [{ type: 'text', text: value }] });
const line = 'A line of a "large" file, with the quotes and ends of lines that JSON must escape.\n';
const results = {
  get_item: text('the item'),
  set_item: text('done'),
  reserve_item: text('reserved'),
  let_go: text('let go'),
  get_report: text(line.repeat(1_000_000 / line.length)),
};
const inputSchema = { type: 'object', properties: { id: { type: 'string' }, value: { type: 'string' } } };

/** A call with the value `stay` is answered only at the next `let_go`, so that a queue can form behind it. */
const staying = [];
function call({ name, arguments: { value } }) {
  if (name === 'let_go') for (const answer of staying.splice(0)) answer();
  return value === 'stay' ? new Promise((resolve) => staying.push(() => resolve(results[name]))) : results[name];
}

const handlers = {
  'tools/list': () =>
    JSON.stringify({ tools: Object.keys(results).map((name) => ({ name, description: name, inputSchema })) }),
  'tools/call': call,
};

serveStdio({ name: 'items', handlers });
