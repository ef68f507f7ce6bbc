// An experiment: the least that Ringlock's promises and its stored format ask of a relay. It checks the token and the
// JSON, digests the arguments, and stores the rows and signed log entries of a call that meets no conflict. It has no
// sessions, policy, rules, views, block or ledger, and judges nothing.
import { join } from 'node:path';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';
import Fastify from 'fastify';
import { openAudit } from '../../../dist/audit/audit.js';
import { auditSettings } from '../../../dist/audit/settings.js';
import { newId, systemClock } from '../../../dist/base/clock.js';
import { digestOf, sha256 } from '../../../dist/protocol/digest.js';
import { parseUnambiguous } from '../../../dist/protocol/parse.js';
import { SqliteAuditLog } from '../../../dist/store/sqlite/audit-log.js';
import { openDatabase } from '../../../dist/store/sqlite/database.js';
import { prepare } from '../../../dist/store/sqlite/ledger-sql.js';
import { startUpstream } from './upstream.mjs';

const [port, dataDir, command, ...args] = process.argv.slice(2);
const durations = { graceMs: 600_000, leaseMs: 3_600_000, unknownHoldMs: 30_000 };
const measurement = { source: 'sim', frequencies_mhz: Array(8).fill(412.5), sieve: Array(8).fill(true), cycles: 100 };
const rules_sha256 = sha256('');

async function store() {
  const db = openDatabase(join(dataDir, 'ledger.db'));
  const [sql, log] = [prepare(db), new SqliteAuditLog(db)];
  await openAudit({ storage: log, dataDir, settings: auditSettings.parse({}), log: console });
  let newest = 0;
  const round = db.transaction((entries) => {
    let change;
    for (const { kind, id, call, agent, tool, resource, time } of entries) {
      if (kind === 'arbitration') {
        const details = JSON.stringify({ tool, kind: 'call', tree: true, changes: true, durations, since: time });
        sql.putHold.run('items', resource, id, agent, 'running', 'this process', null, details);
      } else if (kind === 'outcome') {
        change = [++newest, agent, call];
        sql.removeHold.run('items', resource, call);
        sql.putFact.run('items', resource, newest, JSON.stringify({ counter: newest, tree: [change] }));
      }
    }
    if (change) sql.putFact.run('items', 'item', newest, JSON.stringify({ counter: 1, beneath: [change] }));
    sql.putHead.run('items', JSON.stringify({ newest }));
    log.append(entries);
  });
  parentPort.on('message', (entries) => {
    round.immediate(entries);
    parentPort.postMessage(null);
  });
}

async function relay() {
  const forward = startUpstream(command, args);

  const thread = new Worker(new URL(import.meta.url), { argv: process.argv.slice(2) });
  const rounds = [];
  thread.on('message', () => rounds.shift()());
  /** Gives the way to store an entry together with all that come within `ms`. */
  const batched = (ms) => {
    let batch;
    let stored;
    return (entry) => {
      if (batch?.push(entry)) return stored;
      batch = [entry];
      stored = new Promise((resolve) => {
        systemClock.after(ms, () => {
          rounds.push(resolve);
          thread.postMessage(batch);
          batch = undefined;
        });
      });
      return stored;
    };
  };
  const [record, note] = [batched(2), batched(100)];

  const app = Fastify();
  app.addContentTypeParser('application/json', { parseAs: 'buffer' }, (_, bytes, done) =>
    done(null, parseUnambiguous(bytes, 64)),
  );
  app.post('/mcp', async ({ body, headers }, reply) => {
    if (body.id === undefined) return reply.code(202).send();
    const agent = sha256(headers.authorization).slice(0, 8);
    const { name: tool, arguments: given = {} } = body.params;
    const [call, time, resource] = [newId(), Date.now(), `item/${given.id}`];
    const arguments_sha256 = digestOf(given);
    const isWrite = tool === 'set_item';
    if (isWrite) {
      const kind = 'arbitration';
      await record({ id: call, time, kind, agent, tool, resource, arguments_sha256, rules_sha256, measurement });
    }
    const response = await forward(body);
    if (isWrite) {
      await record({ id: newId(), time, kind: 'outcome', agent, tool, resource, call, outcome: 'success' });
      response.result._meta = { 'ringlock/verdict': { decision: 'allow', resource, certificate: call, measurement } };
    } else void note(JSON.stringify({ agent, arguments_sha256, id: call, kind: 'read', resource, time, tool }));
    return { ...response, id: body.id };
  });
  await app.listen({ host: '127.0.0.1', port: Number(port) });
}

await (isMainThread ? relay() : store());
