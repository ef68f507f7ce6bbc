import { stringify } from 'csv-stringify/sync';
import { parseCheckpoint } from './checkpoint.js';
import type { ExportHeader } from './documents.js';
import type { Entry } from './entry.js';
import { linesOf } from './lines.js';
import { type Filter, matcher } from './search.js';
import { visible } from './visible.js';

const columns = [
  'log',
  'index',
  'id',
  'time',
  'kind',
  'agent',
  'upstream',
  'tool',
  'scope',
  'resource',
  'resources',
  'version',
  'decision',
  'reason',
  'holder',
  'conflict',
  'call',
  'outcome',
  'detail',
  'latency_ms',
  'measurement_source',
  'arguments_sha256',
  'rules_sha256',
  'policy_sha256',
  'arguments',
  'actor',
  'holder_actor',
  'outside',
  'turn',
  'forwarded_sha256',
  'trace_id',
  'operator',
  'approval',
  'queued',
];

/**
 * A spreadsheet runs a cell that starts with `=`, `+`, `-` or `@`, even after spaces, and one that splits rows at
 * semicolons finds a new cell after each. An apostrophe makes those text.
 */
function asText(cell: string): string {
  return visible(cell).replace(/(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
}

/** The entries of a JSON Lines export that pass `filter`. The byte-order mark tells Excel that it is UTF-8. */
export async function* exportAsCsv(jsonLines: AsyncIterable<Uint8Array>, filter: Filter): AsyncGenerator<string> {
  const matches = matcher(filter);
  const options = { columns, record_delimiter: 'windows', cast: { string: asText } } as const;
  yield stringify([], { ...options, header: true, bom: true });
  let log = '';
  for await (const lines of linesOf(jsonLines)) {
    const rows = [];
    for (const line of lines.filter((text) => text !== '')) {
      const value = JSON.parse(line) as ExportHeader | { index: number; entry: Entry };
      if ('checkpoint' in value) log = parseCheckpoint(value.checkpoint).origin;
      else if (matches(value.entry)) rows.push(row(log, value.index, value.entry));
    }
    if (rows.length > 0) yield stringify(rows, options);
  }
}

function row(log: string, index: number, entry: Entry): object {
  return {
    ...entry,
    log,
    index,
    time: new Date(entry.time).toISOString(),
    resources: entry.resources && JSON.stringify(entry.resources),
    measurement_source: entry.measurement?.source,
  };
}
