import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Agent } from '../protocol/call.js';
import { decodeHeader, nameOf } from '../protocol/headers.js';
import type { Json } from '../protocol/json.js';
import { limit } from '../protocol/limits.js';
import { codes, errorOf, legacyVersions, messageText, modernVersion, RpcError } from '../protocol/rpc.js';
import type { Upstreams } from '../upstream/upstreams.js';
import {
  type ClientRequest,
  idOfUnreadable,
  isModern,
  profileOf,
  readMessage,
  unsupportedVersion,
  versionOf,
} from './message.js';
import { batchIn, type Relay, serveBatch } from './relay.js';
import { fail, HttpChannel, Outbox, type ReplyChannel } from './reply.js';
import type { Session } from './session.js';
import type { SessionStore } from './session-store.js';
import { type SessionRecord, Sessions } from './sessions.js';
import type { Requester } from './subscriber.js';

export type Authenticate = (token: string) => Agent | undefined | Promise<Agent | undefined>;

/** An authenticated request to an MCP endpoint. */
export interface Authenticated extends Requester {
  readonly token: string;
}

/** An error that has an HTTP status other than 400. */
export class HttpError extends RpcError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(status >= 500 ? codes.internal : codes.invalidRequest, message);
  }
}

/** What `Authenticate` rejects with for a good token that does not grant enough. A new one just like it will not help. */
export class InsufficientScope extends HttpError {
  constructor(readonly lack: string) {
    super(403, `The bearer token is refused: ${lack}`);
  }
}

export function refuse(response: ServerResponse, error: RpcError, id: Json = null): void {
  response.statusCode = error instanceof HttpError ? error.status : 400;
  response.setHeader('content-type', 'application/json').end(messageText({ id, error: errorOf(error) }));
}

function checkHeaders(request: ClientRequest, headers: IncomingHttpHeaders): void {
  const version = versionOf(request);
  const name = nameOf(request.method, request.params);
  const mismatch =
    (typeof version === 'string' && headers['mcp-protocol-version'] !== version && 'MCP-Protocol-Version') ||
    (version !== undefined && headers['mcp-method'] !== request.method && 'Mcp-Method') ||
    (version !== undefined && name !== undefined && decodeHeader(headers['mcp-name']) !== name && 'Mcp-Name');
  if (mismatch)
    throw new RpcError(codes.headerMismatch, `The ${mismatch} header is missing or does not match the body`);
}

function checkVersion({ 'mcp-protocol-version': version }: IncomingHttpHeaders): void {
  if (typeof version === 'string' && !legacyVersions.includes(version)) throw unsupportedVersion(version);
}

/** A client sends its next request well within this time of an answer. */
const handshakeStepMs = 250;
const maxHandshakeSteps = 40;

/** Streamable HTTP of both eras and the HTTP+SSE of 2024-11-05, past authentication. Its methods throw an `RpcError` to refuse. */
export class Streamable {
  readonly #sessions: Sessions;
  readonly #outboxes = new Map<string, Outbox>();
  #draining = false;

  constructor(
    private readonly relay: Relay,
    private readonly upstreams: Upstreams,
    store: SessionStore,
  ) {
    this.#sessions = new Sessions(relay, store);
  }

  /** To be awaited before a request with an `Mcp-Session-Id` is served. */
  recall(requester: Authenticated, id: string): Promise<void> | undefined {
    return this.#sessions.recall(id, requester, requester.token);
  }

  post(requester: Authenticated, body: Buffer, response: ServerResponse): void {
    const { headers } = response.req;
    let id: Json | undefined;
    try {
      const batch = batchIn(body, () => this.#session(requester, headers), this.relay);
      if (batch) return this.#batch(requester, batch, response);
      const message = readMessage(body, this.relay.limits);
      id = message.kind === 'request' ? message.id : null;
      if (message.kind === 'request') return this.#request(requester, message, response);
      const session = headers['mcp-protocol-version'] === modernVersion ? undefined : this.#session(requester, headers);
      if (session) this.relay.tell(session, message);
      response.writeHead(202).end();
    } catch (error) {
      if (!(error instanceof RpcError)) throw error;
      refuse(response, error, id === undefined ? idOfUnreadable(body) : id);
    }
  }

  get(requester: Authenticated, response: ServerResponse): void {
    if (this.#draining) throw new HttpError(503, 'Ringlock is stopping');
    const { session } = this.#find(requester, response.req.headers);
    const channel = new HttpChannel(response, requester.token, this.#outbox(requester));
    if (!channel.stream()) throw new HttpError(406, 'The client must accept text/event-stream');
    channel.onAbort = () => session.detach(channel);
    channel.onRevoke = () => {
      session.detach(channel);
      channel.finish();
    };
    session.attach(channel);
  }

  delete(requester: Authenticated, response: ServerResponse): void {
    void this.#sessions.terminate(this.#find(requester, response.req.headers)).then(() => response.end());
  }

  /**
   * Vercel AI's client sends a GET with no session beside its `initialize`, just as it does for HTTP+SSE. If that were
   * answered first, the client would take it for its session's stream, and never open the real one.
   */
  async afterHandshakes({ agent }: Authenticated): Promise<void> {
    const since = performance.now() - handshakeStepMs;
    const isUnderWay = ({ isNew, usedAt }: SessionRecord): boolean => isNew && usedAt > since;
    for (let step = 0; step < maxHandshakeSteps; step++) {
      await sleep(handshakeStepMs);
      if (!this.#sessions.of(agent.name).some(isUnderWay)) return;
    }
  }

  /** Opens a session of HTTP+SSE, which lasts as long as this response. */
  openSse(requester: Authenticated, response: ServerResponse): void {
    const outbox = this.#outbox(requester);
    this.#admit(requester, outbox);
    if (response.destroyed) return;
    const stream = new HttpChannel(response, requester.token, outbox);
    const replies: ReplyChannel = {
      get ended() {
        return stream.ended;
      },
      send: (text) => stream.send(text),
      finish: (pieces) => pieces && stream.event('message', pieces),
    };
    const entry = this.#sessions.open(requester, requester.token, replies);
    stream.onAbort = stream.onRevoke = () => this.#sessions.end(entry);
    // A relative address stays right behind a proxy that adds a prefix.
    stream.event('endpoint', [`?sessionId=${entry.id}`]);
    entry.session.attach(stream);
  }

  /** Takes a message of HTTP+SSE. Its response goes on the session's stream. */
  postSse(requester: Authenticated, id: string, body: Buffer, response: ServerResponse): void {
    const { session, replies: channel } = this.#sessions.use(id, requester, requester.token) ?? {};
    if (!session || !channel) throw new HttpError(404, 'Session not found: it ended with its stream. Connect again');
    const http = response.req;
    const batch = batchIn(body, () => session, this.relay);
    const message = batch ? undefined : readMessage(body, this.relay.limits);
    if (batch || message?.kind === 'request') this.#admit(requester, this.#outbox(requester));
    if (batch) serveBatch(batch, session, channel, this.relay, http);
    else if (message?.kind === 'request') {
      try {
        if (isModern(message)) throw new RpcError(codes.unknownMethod, `HTTP+SSE does not carry ${modernVersion}`);
        // A client whose stream has broken connects again by itself, and goes on as if nothing had happened.
        if (session.version === undefined && !['initialize', 'ping'].includes(message.method)) session.resume();
        this.relay.request({ request: message, requester, channel, session, http });
      } catch (error) {
        if (!(error instanceof RpcError)) throw error;
        fail(channel, message.id, error);
      }
    } else if (message) this.relay.tell(session, message);
    response.writeHead(202).end();
  }

  keepAlive(): void {
    for (const [agent, { channels }] of this.#outboxes) {
      if (channels.size === 0) this.#outboxes.delete(agent);
      for (const channel of channels) channel.keepAlive();
    }
  }

  tendSessions(): void {
    this.#sessions.tend();
  }

  async reauthenticate(authenticate: Authenticate): Promise<void> {
    for (const entry of this.#sessions.all) {
      const agent = await authenticate(entry.token);
      if (agent?.name === entry.session.agent.name) entry.session.agent = agent;
      else this.#sessions.end(entry);
    }
    for (const [name, { channels }] of this.#outboxes) {
      for (const channel of channels) {
        const agent = await authenticate(channel.token);
        if (agent?.name !== name) channel.onRevoke?.();
        else
          for (const subscriber of this.relay.subscribers) if (subscriber.agent.name === name) subscriber.agent = agent;
      }
    }
  }

  async drain(): Promise<void> {
    this.#draining = true;
    await this.relay.drain();
    this.#sessions.close();
  }

  #request(requester: Authenticated, request: ClientRequest, response: ServerResponse): void {
    const { headers } = response.req;
    const modern = headers['mcp-protocol-version'] === modernVersion || isModern(request);
    if (modern) checkHeaders(request, headers);
    else checkVersion(headers);
    const profile = modern ? profileOf(request) : undefined;
    const outbox = this.#outbox(requester);
    if (request.params.requestState === undefined) this.#admit(requester, outbox);

    const opened =
      !modern && request.method === 'initialize' ? this.#sessions.open(requester, requester.token) : undefined;
    const session = modern ? undefined : (opened?.session ?? this.#session(requester, headers));
    if (opened) response.setHeader('mcp-session-id', opened.id);
    const channel = new HttpChannel(response, requester.token, outbox);
    channel.modern = modern;
    channel.expectsResponse = true;
    const incoming = {
      request,
      requester: requester,
      channel,
      session,
      profile,
      headers: profile && headers,
      http: response.req,
    };
    const exchange = this.relay.request(incoming);
    channel.onRevoke = () => exchange.cancel();
    // In a session, going away does not mean that the client has cancelled.
    if (!session) channel.onAbort = channel.onRevoke;
    if (response.destroyed) channel.onAbort?.();
  }

  #batch(requester: Authenticated, messages: Buffer[], response: ServerResponse): void {
    const outbox = this.#outbox(requester);
    this.#admit(requester, outbox);
    const { session } = this.#find(requester, response.req.headers);
    const channel = new HttpChannel(response, requester.token, outbox);
    serveBatch(messages, session, channel, this.relay, response.req);
  }

  #admit({ upstream }: Authenticated, outbox: Outbox): void {
    if (this.#draining) throw new HttpError(503, 'Ringlock is stopping, and did not pass the request on');
    if (upstream !== undefined && !this.upstreams.has(upstream)) {
      throw new HttpError(404, `There is no upstream named ${upstream}`);
    }
    if (outbox.full) throw new HttpError(429, outbox.refusal);
  }

  /** A client of the older era may do without one, and then cannot be asked or told anything outside its request. */
  #session(requester: Authenticated, headers: IncomingHttpHeaders): Session | undefined {
    return headers['mcp-session-id'] ? this.#find(requester, headers).session : undefined;
  }

  #find(requester: Authenticated, headers: IncomingHttpHeaders): SessionRecord {
    checkVersion(headers);
    const entry = this.#sessions.use(String(headers['mcp-session-id']), requester, requester.token);
    if (entry && !entry.replies) return entry;
    if (this.#draining) throw new HttpError(503, 'Ringlock is stopping');
    const { limits } = this.relay;
    const why = `Idle sessions end at ${limit(limits, 'session_idle')} and ${limit(limits, 'sessions')}`;
    throw new HttpError(404, `Session not found: initialize again. ${why}`);
  }

  #outbox({ agent }: Authenticated): Outbox {
    let outbox = this.#outboxes.get(agent.name);
    if (!outbox) this.#outboxes.set(agent.name, (outbox = new Outbox(this.relay.limits.unread_bytes)));
    return outbox;
  }
}
