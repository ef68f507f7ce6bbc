// The floor for a write: the bare relay, which also hashes a record before and after each call into an append-only
// file, and waits for its sync. Records that arrive during one sync share the next.
import { hash } from 'node:crypto';
import { open } from 'node:fs/promises';
import Fastify from 'fastify';
import { startUpstream } from './upstream.mjs';

const [port, path, command, ...args] = process.argv.slice(2);
const forward = startUpstream(command, args);
let ids = 0;

const file = await open(path, 'a');
let chain = '';
let group;
let lastSync = Promise.resolve();

function record(fields) {
  const text = JSON.stringify({ time: Date.now(), ...fields });
  chain = hash('sha256', chain + text);
  if (!group) {
    group = { lines: '' };
    lastSync = lastSync.then(async () => {
      const { lines } = group;
      group = undefined;
      await file.write(lines);
      await file.datasync();
    });
  }
  group.lines += `${chain} ${text}\n`;
  return lastSync;
}

const app = Fastify();
app.post('/mcp', async ({ body }, reply) => {
  if (body.id === undefined) return reply.code(202).send();
  const id = ++ids;
  await record({ id, params: body.params });
  const response = await forward(body);
  await record({ id, failed: 'error' in response });
  return { ...response, id: body.id };
});
await app.listen({ host: '127.0.0.1', port: Number(port) });
