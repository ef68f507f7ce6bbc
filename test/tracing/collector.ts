// An OTLP receiver on loopback. It decodes `http/json`, and keeps the other protocols' bodies as they came.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import type { AddressInfo, Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { expect, onTestFinished } from 'vitest';

const plain = (attributes: any[] = []): Record<string, any> =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

const kinds = [undefined, 'internal', 'server', 'client'];

function spansIn(body: Buffer): any[] {
  return JSON.parse(body.toString()).resourceSpans.flatMap(({ resource, scopeSpans }) =>
    scopeSpans[0].spans.map((span) => ({
      ...span,
      kind: kinds[span.kind],
      start: BigInt(span.startTimeUnixNano),
      end: BigInt(span.endTimeUnixNano),
      failed: span.status?.code === 2,
      attributes: plain(span.attributes),
      resource: plain(resource.attributes),
    })),
  );
}

export async function startCollector({ grpc = false } = {}) {
  const sockets = new Set<Socket>();
  const posts: { url: string; headers: any; body: Buffer }[] = [];
  const spans: any[] = [];

  async function take(request, response) {
    const { url, headers } = request;
    const sent = await buffer(request);
    const body = headers['content-encoding'] === 'gzip' ? gunzipSync(sent) : sent;
    posts.push({ url, headers, body });
    if (collector.status === 'silent') return;
    if (collector.status === 200 && headers['content-type'] === 'application/json') spans.push(...spansIn(body));
    response.writeHead(collector.status, { 'content-type': headers['content-type'] });
    if (grpc) response.addTrailers({ 'grpc-status': '0' });
    // An empty message, in each protocol.
    response.end(grpc ? Buffer.alloc(5) : headers['content-type'] === 'application/json' ? '{}' : '');
  }

  const listener = (request, response) => void take(request, response).catch(() => response.destroy());
  const server = grpc ? createHttp2Server(listener) : createServer(listener);
  server.on('connection', (socket) => sockets.add(socket)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  const collector = {
    url,
    posts,
    spans,
    status: 200 as number | 'silent',
    /** For a gateway that is to send here at once. */
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json', OTEL_BSP_SCHEDULE_DELAY: '10' },
    /** A trace's spans in the order of their start, once that many of its requests have ended. */
    async trace(id: string, requests = 1) {
      const found = () => spans.filter(({ traceId }) => traceId === id);
      await expect.poll(() => found().filter(({ kind }) => kind === 'server').length).toBe(requests);
      return found().sort((one, other) => Number(one.start - other.start) || Number(other.end - one.end));
    },
    stop: () => {
      for (const socket of sockets) socket.destroy();
      server.close();
    },
  };
  return collector;
}

/** A collector for as long as the running test. */
export async function collect(options?: { grpc: boolean }) {
  const collector = await startCollector(options);
  onTestFinished(collector.stop);
  return collector;
}
