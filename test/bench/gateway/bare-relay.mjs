// The yardstick: the least that a fastify gateway can do. It parses a call, swaps its id, and passes it on.
import Fastify from 'fastify';
import { startUpstream } from './upstream.mjs';

const [port, command, ...args] = process.argv.slice(2);
const forward = startUpstream(command, args);

const app = Fastify();
app.post('/mcp', async ({ body }, reply) => {
  if (body.id === undefined) return reply.code(202).send();
  const response = await forward(body);
  return { ...response, id: body.id };
});
await app.listen({ host: '127.0.0.1', port: Number(port) });
