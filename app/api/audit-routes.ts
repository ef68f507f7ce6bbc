import type { IncomingHttpHeaders } from 'node:http';
import * as z from 'zod';
import type { AuditReader, Cursor } from '../audit/audit.js';
import { consistencyProof, inclusionProof } from '../audit/documents.js';
import { exportLogs } from '../audit/export.js';
import { followLogs } from '../audit/follow.js';
import { type Filter, matcher } from '../audit/search.js';
import { ApiError, type ApiRoute, route } from './route.js';
import { cursor, entry, filter, formatCursor, name, page, pageSize } from './schemas.js';

const decisions = z.object({ since: z.number(), until: z.number(), allow: z.int(), deny: z.int() });
export type DecisionCounts = z.infer<typeof decisions>;

const maxStreams = 32;
const heartbeatMs = 15_000;

/** Server-sent events. Each id is the cursor that resumes after it. */
async function* events(audit: AuditReader, wanted: Filter, start: Cursor | undefined, signal: AbortSignal) {
  const matches = matcher(wanted);
  let place: Record<string, number> = {};
  let lastSent = -Infinity;
  for await (const batch of followLogs(audit, start, signal)) {
    let text = '';
    for (const logged of batch.entries) {
      place[logged.log] = logged.index + 1;
      if (matches(logged.entry)) text += `id: ${formatCursor(place)}\ndata: ${JSON.stringify(logged)}\n\n`;
    }
    place = { ...batch.cursor };
    if (!text && performance.now() - lastSent > heartbeatMs)
      text = `event: idle\nid: ${formatCursor(place)}\ndata: {}\n\n`;
    if (text) lastSent = performance.now();
    yield text;
  }
}

interface Parts {
  readonly audit: AuditReader;
  /** Writes the reads and notes that are waiting for their batch, so that an answer covers them. */
  readonly flush: () => Promise<void>;
  /** A stream ends once its token no longer passes. */
  readonly admits: (headers: IncomingHttpHeaders) => boolean;
}

export function auditRoutes({ audit, flush, admits }: Parts): ApiRoute[] {
  const upToDate = () => flush().then(() => audit);
  let streams = 0;

  return [
    route({
      method: 'GET',
      path: '/api/certificates',
      operationId: 'searchCertificates',
      summary: 'Search the audit log, in order of time',
      input: filter.extend({
        scope: name.optional(),
        overlaps: name
          .optional()
          .describe("the ledger's name of a resource: it, all beneath it, and all but reads of those above it"),
        order: z.enum(['newest', 'oldest']).default('newest').describe('which come first'),
        limit: pageSize(50),
        cursor: cursor.optional(),
      }),
      output: page,
      async handle({ limit, cursor: reached, order, ...wanted }) {
        const { entries, next } = await (await upToDate()).search(wanted, limit, reached, order);
        return { entries, next: next && formatCursor(next) };
      },
    }),
    route({
      method: 'GET',
      path: '/api/decisions',
      operationId: 'countDecisions',
      summary: 'How many entries of the audit log allow and deny, in a period that ends now unless it says otherwise',
      input: filter.pick({ since: true, until: true }).required({ since: true }),
      output: decisions,
      async handle({ since, until = Date.now() }) {
        const count = (decision: 'allow' | 'deny') => audit.count({ decision, since, until });
        await flush();
        return { since, until, allow: await count('allow'), deny: await count('deny') };
      },
    }),
    route({
      method: 'GET',
      path: '/api/certificates/:id',
      operationId: 'getCertificate',
      summary: 'One entry with its inclusion proof, for `ringlock audit verify`',
      output: entry.extend({ proof: inclusionProof }),
      refusals: { 404: 'There is no such entry, or retention has removed it' },
      async handle(_, { params: { id = '' } }) {
        const certificate = await (await upToDate()).certificate(id);
        if (!certificate) throw new ApiError(404, 'there is no such certificate, or retention has removed it');
        return certificate;
      },
    }),
    route({
      method: 'GET',
      path: '/api/stream',
      operationId: 'followCertificates',
      summary: 'New entries as server-sent events. `cursor` or Last-Event-ID resumes',
      input: filter.extend({ cursor: cursor.optional() }),
      output: 'text/event-stream',
      refusals: { 429: `${maxStreams} streams are open` },
      handle({ cursor: start, ...wanted }, { headers, signal }) {
        if (streams >= maxStreams) throw new ApiError(429, `${maxStreams} streams are open already`);
        streams++;
        signal.addEventListener('abort', () => streams--);
        const resumed = cursor.safeParse(headers['last-event-id']).data ?? start;
        return (async function* () {
          for await (const text of events(audit, wanted, resumed, signal)) {
            if (!admits(headers)) return;
            if (text) yield text;
          }
        })();
      },
    }),
    route({
      method: 'GET',
      path: '/api/key',
      operationId: 'getKeys',
      summary: 'The verifier key of each log, one on a line',
      output: 'text/plain',
      handle: async () => (await audit.status()).map(({ key }) => `${key}\n`).join(''),
    }),
    route({
      method: 'GET',
      path: '/api/checkpoint',
      operationId: 'getCheckpoints',
      summary: 'The newest checkpoint of each log',
      output: 'text/plain',
      handle: async () =>
        (await (await upToDate()).status({ seal: true })).map(({ checkpoint }) => checkpoint).join(''),
    }),
    route({
      method: 'GET',
      path: '/api/consistency',
      operationId: 'proveConsistency',
      summary: 'Proof that a log still begins with the entries of an earlier checkpoint',
      input: z.strictObject({
        log: name.describe("the checkpoint's first line"),
        size: z.coerce.number().int().nonnegative().describe("the checkpoint's second line"),
      }),
      output: consistencyProof,
      refusals: { 409: 'The log is unknown, is shorter than that, or has been pruned past it' },
      async handle({ log, size }) {
        const proof = await audit.consistency(log, size);
        if ('problem' in proof) throw new ApiError(409, proof.problem);
        return proof;
      },
    }),
    route({
      method: 'GET',
      path: '/api/export',
      operationId: 'exportLogs',
      summary: 'Every log, whole, as JSON Lines for `ringlock audit verify`',
      output: 'application/jsonl',
      handle: async () => exportLogs(await upToDate()),
    }),
    route({
      method: 'GET',
      path: '/api/export.csv',
      operationId: 'exportCsv',
      summary: 'The entries that match, for a spreadsheet',
      input: filter,
      output: 'text/csv',
      async handle(wanted) {
        const { exportAsCsv } = await import('../audit/csv.js');
        return exportAsCsv(exportLogs(await upToDate()), wanted);
      },
    }),
  ];
}
