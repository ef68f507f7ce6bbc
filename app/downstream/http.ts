// The HTTP endpoint, as far as a request's Host, its token and its body. `streamable.ts` takes it from there.
import type { IncomingMessage } from 'node:http';
import type { ServerOptions } from 'node:https';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import Fastify, { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import { Semaphores } from '../base/semaphores.js';
import type { Agent } from '../protocol/call.js';
import { type Limits, limit } from '../protocol/limits.js';
import { modernVersion, RpcError } from '../protocol/rpc.js';
import type { Records } from '../store/records.js';
import { hostGuard, serveCors } from './origins.js';
import { Budget, Relay, type RelayOptions, type Whom } from './relay.js';
import { SessionStore } from './session-store.js';
import type { ListenSettings } from './settings.js';
import {
  type Authenticate,
  type Authenticated,
  HttpError,
  InsufficientScope,
  refuse,
  Streamable,
} from './streamable.js';

type Done = (error: HttpError | null, body?: Buffer) => void;

/** A smaller body is parsed and checked in a few milliseconds, whatever it holds. */
const largeBodyBytes = 16 * 1024;
const slowBodyMs = 20;

/** Runs `work`. If that was slow, leaves the thread to other agents for as long again. */
async function thenRest(work: () => void): Promise<void> {
  const start = performance.now();
  work();
  await nextTurn();
  const took = performance.now() - start;
  if (took > slowBodyMs) await sleep(took);
}

/** Reads request bodies, within the limit on each and the limit on all that one agent is sending. */
export function bodyReader(limits: Limits): (agent: string, request: IncomingMessage, done: Done) => void {
  const budget = new Budget(limits);
  const largeBodies = new Semaphores(1);
  const tooLarge = (): HttpError => new HttpError(413, `The message is over ${limit(limits, 'message_bytes')}`);

  return (agent, request, done) => {
    if (Number(request.headers['content-length']) > limits.message_bytes) return done(tooLarge());
    const parts: Buffer[] = [];
    let length = 0;
    let finished = false;
    const finish: Done = (error, body) => {
      finished = true;
      parts.length = 0;
      budget.giveBack(agent, length);
      done(error, body);
    };
    const add = (chunk: Buffer): void => {
      if (finished) return;
      if (length + chunk.length > limits.message_bytes) return finish(tooLarge());
      if (!budget.take(agent, chunk.length)) return finish(new HttpError(429, budget.refusal));
      length += chunk.length;
      parts.push(chunk);
    };
    request.on('data', add);
    request.on('end', () => {
      if (finished) return;
      finished = true;
      const deliver = (): void => finish(null, parts.length === 1 ? parts[0] : Buffer.concat(parts));
      if (length <= largeBodyBytes) deliver();
      else void largeBodies.run(agent, () => thenRest(deliver));
    });
    request.on('close', () => finished || finish(new HttpError(400, 'The request was cut short')));
  };
}

export interface HttpEndpointOptions extends RelayOptions {
  readonly listen: ListenSettings;
  readonly authenticate: Authenticate;
  /** Where sessions are kept, and whether other gateways serve from there too. */
  readonly records: Records;
  readonly isSite: boolean;
  readonly https?: ServerOptions | undefined;
  /** The `WWW-Authenticate` header, where there is a provider to sign in with. */
  readonly challenge?: (upstream: string | undefined) => string | undefined;
  /** A request's path without the prefix under which a proxy serves the gateway, if it has that. */
  readonly unprefixed?: (url: string) => string | undefined;
}

export interface HttpEndpoint {
  /** Not listening yet. Host and Origin are checked on every route that is added to it. */
  readonly app: FastifyInstance;
  /** Refuses new requests, lets the running ones end, and then ends every session and stream. */
  drain(): Promise<void>;
  /** Ends the sessions, streams and open requests of every token that no longer authenticates. */
  reauthenticate(authenticate?: Authenticate): Promise<void>;
  toolsChanged(whom?: Whom): void;
}

type McpRequest = FastifyRequest<{
  Params: { upstream?: string };
  Querystring: { sessionId?: string | string[] };
  Body: Buffer | undefined;
}> & {
  requester: Authenticated;
  reloads: number;
};

const keepAliveMs = 10_000;
/** How long a client may take to send a request. */
const uploadMs = 300_000;

function noCompiler(): never {
  throw new Error('a route checks its own input, and has no JSON Schema');
}

/** Fastify would otherwise load its compilers of schemas, which take 8 MiB. */
const schemaController = { compilersFactory: { buildValidator: noCompiler, buildSerializer: noCompiler } };

/** A client of HTTP+SSE begins with a GET. The other era, or a revision together with JSON, means Streamable HTTP. */
function opensSse({ method, headers }: FastifyRequest): boolean {
  if (method !== 'GET' || headers['mcp-session-id']) return false;
  const { accept = '', 'mcp-protocol-version': version } = headers;
  if (version === modernVersion || (version && /application\/json/i.test(accept))) return false;
  return /text\/event-stream/i.test(accept);
}

function addMcpRoutes(
  app: FastifyInstance,
  streamable: Streamable,
  options: HttpEndpointOptions,
  reloads: () => number,
): void {
  const { limits, log, authenticate } = options;

  app.decorateRequest('requester', null).decorateRequest('reloads', 0);
  app.removeAllContentTypeParsers();
  const readBody = bodyReader(limits);
  app.addContentTypeParser('application/json', (request, payload, done) =>
    readBody((request as McpRequest).requester.agent.name, payload, done),
  );

  const identify = (request: FastifyRequest, reply: FastifyReply, done: (error?: Error) => void): void => {
    const token = bearerToken(request.headers.authorization);
    const known = request as McpRequest;
    known.reloads = reloads();
    const upstream = known.params.upstream || undefined;
    const challenge = (error: string | undefined): void => {
      const header = options.challenge?.(upstream) ?? 'Bearer realm="ringlock"';
      reply.raw.setHeader('www-authenticate', error ? `${header}, error="${error}"` : header);
    };
    const admit = (agent: Agent | undefined): void => {
      if (agent && token) {
        known.requester = { agent, token, upstream };
        return done();
      }
      challenge(token && 'invalid_token');
      done(new HttpError(401, token ? 'The bearer token is not valid' : 'Send "Authorization: Bearer <token>"'));
    };
    const failed = (error: Error): void => {
      if (error instanceof InsufficientScope) challenge('insufficient_scope');
      done(error);
    };
    const agent = token === undefined ? undefined : authenticate(token);
    if (agent instanceof Promise) agent.then(admit, failed);
    else admit(agent);
  };
  // This comes before the body is read, so that a stranger cannot make us hold one.
  app.addHook('onRequest', identify);
  app.addHook('onRequest', (request, _reply, done) => {
    const { requester, headers } = request as McpRequest;
    const id = headers['mcp-session-id'];
    let waiting: Promise<void> | undefined;
    if (id) waiting = streamable.recall(requester, String(id));
    else if (headers['mcp-protocol-version'] && opensSse(request)) waiting = streamable.afterHandshakes(requester);
    if (waiting) waiting.then(() => done(), done);
    else done();
  });
  // The token may have been removed meanwhile, or while the body was on its way.
  app.addHook('preHandler', (request, reply, done) =>
    (request as McpRequest).reloads === reloads() ? done() : identify(request, reply, done),
  );

  app.setErrorHandler((error: FastifyError, _request, reply) => {
    const status = error.statusCode ?? 500;
    const known = error instanceof RpcError;
    if (!known && status >= 500) log.error({ err: error }, 'a request failed');
    const messages: Record<number, string> = {
      415: 'The Content-Type must be application/json',
      500: 'Internal error',
    };
    refuse(reply.hijack().raw, known ? error : new HttpError(status, messages[status] ?? error.message));
  });

  const handler = (request: FastifyRequest, reply: FastifyReply): void => {
    const { requester, body = Buffer.alloc(0), method, headers, query } = request as McpRequest;
    const sseId = headers['mcp-session-id'] ? undefined : query.sessionId;
    if (method === 'POST' && sseId) streamable.postSse(requester, String(sseId), body, reply.raw);
    else if (method === 'POST') streamable.post(requester, body, reply.raw);
    else if (opensSse(request)) streamable.openSse(requester, reply.raw);
    else if (method === 'GET' && headers['mcp-session-id']) streamable.get(requester, reply.raw);
    else if (method === 'DELETE' && headers['mcp-session-id']) streamable.delete(requester, reply.raw);
    else {
      reply.raw.setHeader('allow', 'POST');
      throw new HttpError(405, 'Use POST, GET and DELETE with an Mcp-Session-Id, or GET for an event stream');
    }
    reply.hijack();
  };
  for (const url of ['/mcp', '/mcp/', '/mcp/:upstream', '/mcp/:upstream/']) {
    app.route({ method: ['POST', 'GET', 'DELETE', 'PUT', 'PATCH'], url, exposeHeadRoute: false, handler });
  }
}

export function buildHttpEndpoint(options: HttpEndpointOptions): HttpEndpoint {
  const { listen, limits, upstreams, records, isSite, https = null } = options;
  const relay = new Relay(options);
  const streamable = new Streamable(relay, upstreams, new SessionStore(records, isSite, limits.session_idle * 1000));
  // A proxy may pass its prefix on or take it off, so a path that is a route as it stands is left alone.
  const rewriteUrl = ({ url = '', method = '' }: IncomingMessage): string => {
    const inner = options.unprefixed?.(url);
    return inner === undefined || app.findRoute({ method, url }) ? url : inner;
  };
  const app: FastifyInstance = Fastify({
    https,
    requestTimeout: uploadMs,
    rewriteUrl,
    schemaController,
  }) as unknown as FastifyInstance;

  const refusalOf = hostGuard(listen);
  app.addHook('onRequest', (request, reply, done) => {
    const refusal = refusalOf(request.headers);
    if (refusal !== undefined) refuse(reply.hijack().raw, new HttpError(403, refusal));
    else if (serveCors(listen, reply.raw)) reply.hijack();
    else done();
  });
  let reloads = 0;
  void app.register(async (mcp) => addMcpRoutes(mcp, streamable, options, () => reloads));

  const timers = [
    setInterval(() => streamable.keepAlive(), keepAliveMs).unref(),
    setInterval(() => streamable.tendSessions(), Math.min(keepAliveMs, limits.session_idle * 250)).unref(),
  ];
  app.addHook('onClose', async () => timers.forEach(clearInterval));

  return {
    app,
    drain: () => streamable.drain(),
    reauthenticate(authenticate = options.authenticate) {
      reloads++;
      return streamable.reauthenticate(authenticate);
    },
    toolsChanged: (whom) => relay.toolsChanged(whom),
  };
}

export function bearerToken(authorization = ''): string | undefined {
  return /^bearer +(\S+)$/i.exec(authorization)?.[1];
}
