import type { IncomingMessage } from 'node:http';
import type { Logger } from 'pino';
import { atMost } from '../base/time.js';
import type { Client, Handler, Reply } from '../protocol/call.js';
import type { JsonObject } from '../protocol/json.js';
import { type Limits, limit } from '../protocol/limits.js';
import { elementsOf, type Pieces } from '../protocol/parse.js';
import { codes, metaKeys, RpcError, resultOf } from '../protocol/rpc.js';
import type { Trace } from '../protocol/trace.js';
import type { Caller } from '../upstream/actor-servers.js';
import type { Announcement, Audience, Upstreams } from '../upstream/upstreams.js';
import type { Actors } from './actors.js';
import { Exchange, type ExchangeHost, type Incoming } from './exchange.js';
import { type ClientMessage, idOfUnreadable, initialProfileOf, parseWithin, readMessage } from './message.js';
import { serve } from './methods.js';
import { longestName } from './names.js';
import { fail, type ReplyChannel, unreadCeiling } from './reply.js';
import { CombinedRouter, type Router, SingleRouter } from './router.js';
import { Session, type SessionState } from './session.js';
import { ListenStream, type Requester, type Subscriber } from './subscriber.js';

/** Agents with nothing open are forgotten only past this many, since most are about to call again. */
const rememberedAgents = 4096;
/** How long a resumed session's first request waits for its subscriptions. */
const renewalMs = 1000;

/** How many requests each agent has open, and the memory that they take up. */
export class Budget {
  readonly #used = new Map<string, { requests: number; bytes: number }>();

  constructor(private readonly limits: Limits) {}

  get refusal(): string {
    return `This agent's open requests would be over ${limit(this.limits, 'open_bytes')}`;
  }

  requestsOf(agent: string): number {
    return this.#used.get(agent)?.requests ?? 0;
  }

  /** Says whether there was room. */
  take(agent: string, bytes: number, requests = 0): boolean {
    let used = this.#used.get(agent);
    if ((used?.bytes ?? 0) + bytes > this.limits.open_bytes) return false;
    if (!used) this.#used.set(agent, (used = { requests: 0, bytes: 0 }));
    used.bytes += bytes;
    used.requests += requests;
    return true;
  }

  giveBack(agent: string, bytes: number, requests = 0): void {
    const used = this.#used.get(agent);
    if (!used) return;
    used.bytes -= bytes;
    used.requests -= requests;
    if (used.bytes === 0 && this.#used.size > rememberedAgents) this.#used.delete(agent);
  }
}

export interface RelayOptions {
  readonly limits: Limits;
  readonly upstreams: Upstreams;
  readonly handler: Handler;
  readonly log: Logger;
  /** Without it, each agent is one actor. */
  readonly actors?: Actors;
  /** The present `name_length`. */
  readonly nameLength?: () => number;
  readonly tracer?: { request(exchange: Exchange): Trace } | undefined;
}

/** Narrows a notice to one agent, one upstream or both. */
export interface Whom {
  readonly agent?: string;
  readonly upstream?: string;
}

/** MCP itself, for both eras and whichever transport: what is open, and who hears of what. */
export class Relay implements Audience, ExchangeHost {
  readonly limits: Limits;
  readonly suspended = new Map<string, Exchange>();
  readonly subscribers = new Set<Subscriber>();
  readonly #budget: Budget;
  /** For what sessions and subscriptions keep. */
  readonly #kept: Budget;
  expectsInput = true;
  #running = 0;
  #whenIdle: (() => void)[] = [];

  constructor(private readonly options: RelayOptions) {
    this.limits = options.limits;
    this.#budget = new Budget(options.limits);
    this.#kept = new Budget(options.limits);
    options.upstreams.audience = this;
  }

  openSession(requester: Requester, actor?: string): Session {
    const streamChanged = (): void => this.options.handler.streamChanged?.(session.agent, session.actor);
    const session: Session = new Session(requester, this.limits, this.#kept, streamChanged, actor);
    this.subscribers.add(session);
    return session;
  }

  /** Goes on with a session that another process has served, and tells the servers what its client had asked for. */
  async resumeSession(session: Session, state: SessionState): Promise<void> {
    const { upstreams } = this.options;
    session.resume(state);
    if (session.upstream !== undefined && !upstreams.has(session.upstream)) return;
    const cause = 'the gateway was restarted, or another one served you';
    for (const [upstream, actor] of state.ownServers) upstreams.actorMoved(upstream, session.agent, actor, cause);
    const router = this.#router(session, session.caller);
    if (state.capabilities.roots) for (const server of router.servers()) server.rootsChanged();
    if (state.logLevel !== undefined) for (const server of router.servers()) server.wantLogs(state.logLevel);
    // The policy judges each again, and may now refuse it.
    const renewals = state.subscriptions.map(async (uri) => session.subscribe(await router.resource(uri), uri));
    const renewed = Promise.allSettled(renewals).then(() => router.release());
    await atMost(renewalMs, renewed);
  }

  endSession(session: Session): void {
    this.subscribers.delete(session);
    session.end();
    this.options.upstreams.sessionEnded(session.agent, session.actor);
  }

  /** Starts on a request, or goes on with the one that it continues. Throws an `RpcError` if it does neither. */
  request(incoming: Incoming): Exchange {
    const { request, requester, session, profile } = incoming;
    const { requestState } = request.params;
    if (requestState !== undefined) {
      const suspended = typeof requestState === 'string' && profile ? this.suspended.get(requestState) : undefined;
      if (suspended?.resume(incoming)) return suspended;
      const expired = `was used already, or is older than ${limit(this.limits, 'input_wait')}`;
      throw new RpcError(codes.invalidParams, `The requestState is not of this request, ${expired}`);
    }

    if (this.#budget.requestsOf(requester.agent.name) >= this.limits.open_calls) {
      throw new RpcError(codes.invalidRequest, `This agent is at ${limit(this.limits, 'open_calls')}`);
    }
    if (session && !profile && request.method === 'initialize') {
      const given = initialProfileOf(request);
      session.keep(request.size);
      session.profile = { ...session.profile, ...given };
    }
    const actorHeader = incoming.http?.headers['ringlock-actor'];
    const actor = this.options.actors?.of(requester.agent, request.params._meta, actorHeader, session?.actor);
    if (!this.#budget.take(requester.agent.name, request.size, 1))
      throw new RpcError(codes.invalidRequest, this.#budget.refusal);
    const exchange = new Exchange(incoming, actor, this);
    exchange.trace = this.options.tracer?.request(exchange);
    void this.#run(exchange);
    return exchange;
  }

  /** A response or a notification from a client. */
  tell(session: Session, message: Exclude<ClientMessage, { kind: 'request' }>): void {
    if (message.kind === 'response') return session.answered(message);
    if (message.method === 'notifications/cancelled') return session.cancel(message.params.requestId ?? null);
    if (message.method !== 'notifications/roots/list_changed') return;
    for (const server of this.#router(session, session.caller).servers()) server.rootsChanged();
  }

  closed({ requester, first }: Exchange): void {
    this.#budget.giveBack(requester.agent.name, first.request.size, 1);
  }

  announce(announcement: Announcement): void {
    const { upstream, agent, isFor, method, params } = announcement;
    const { handler, upstreams } = this.options;
    for (const subscriber of this.subscribers) {
      if (!subscriber.covers(upstream, agent) || isFor?.(subscriber.caller) === false) continue;
      if (method === 'notifications/resources/updated') {
        if (typeof params.uri !== 'string' || !upstreams.has(upstream)) return;
        const route = { agent: subscriber.agent, upstream, server: upstreams.server(upstream, subscriber.agent) };
        if (!handler.shows(route, { kind: 'resource', name: params.uri })) continue;
      }
      subscriber.hear(announcement);
    }
  }

  owner(upstream: string, agent: string, method: string, isFor?: Announcement['isFor']): Client | undefined {
    const [capability = ''] = method.split('/');
    return [...this.subscribers]
      .filter((subscriber) => subscriber instanceof Session)
      .filter((session) => !isFor || isFor(session.caller))
      .findLast((session) => session.covers(upstream, agent) && session.profile.capabilities[capability]);
  }

  toolsChanged({ agent, upstream }: Whom = {}): void {
    const method = 'notifications/tools/list_changed';
    for (const subscriber of this.subscribers) {
      if (subscriber.covers(upstream, agent)) subscriber.hear({ upstream: upstream ?? '', agent, method, params: {} });
    }
  }

  /** No continuation can come any more, so no call is to wait for one. */
  expectNoInput(): void {
    this.expectsInput = false;
    for (const exchange of this.suspended.values()) exchange.cancel('The client has gone');
  }

  /** Ends every `subscriptions/listen`, and resolves when no request is being worked on. */
  async drain(): Promise<void> {
    for (const subscriber of this.subscribers) if (subscriber instanceof ListenStream) subscriber.end();
    if (this.#running > 0) await new Promise<void>((resolve) => this.#whenIdle.push(resolve));
  }

  #router(requester: Requester, caller: Caller): Router {
    const { upstreams, handler } = this.options;
    return new (requester.upstream === undefined ? CombinedRouter : SingleRouter)(
      requester,
      upstreams,
      handler,
      caller,
      this.options.nameLength?.() ?? longestName,
    );
  }

  async #run(exchange: Exchange): Promise<void> {
    const { method, params } = exchange.first.request;
    const router = this.#router(exchange.requester, exchange.caller);
    let reply: Reply;
    this.#running++;
    try {
      const listens = exchange.modern && method === 'subscriptions/listen';
      reply = await (listens ? this.#listen(exchange, params, router) : serve(exchange, router, this.options.handler));
    } catch (error) {
      if (!(error instanceof RpcError)) this.options.log.error({ err: error, method }, 'a request failed');
      reply = { answer: error instanceof RpcError ? error : new RpcError(codes.internal, 'Internal error') };
    }
    router.release();
    exchange.finish(reply);
    exchange.trace?.end(reply);
    if (--this.#running === 0) for (const listener of this.#whenIdle.splice(0)) listener();
  }

  async #listen(exchange: Exchange, params: JsonObject, router: Router): Promise<Reply> {
    const listen = new ListenStream(exchange, this.limits, this.#kept);
    this.subscribers.add(listen);
    try {
      await listen.open(params.notifications, router);
      await listen.ended;
      return { answer: resultOf({ _meta: { [metaKeys.subscription]: exchange.id } }) };
    } finally {
      this.subscribers.delete(listen);
      listen.end();
    }
  }
}

/** The one revision that has batches. */
const batchVersion = '2025-03-26';

/** The messages of a batch, or `undefined` for anything else. Throws if this session may not send it. */
export function batchIn(bytes: Buffer, session: () => Session | undefined, { limits }: Relay): Buffer[] | undefined {
  const messages = elementsOf(bytes, limits.open_calls + 1);
  if (!messages) return undefined;
  parseWithin(bytes, limits);
  const fault =
    (session()?.version !== batchVersion && `Only a session of revision ${batchVersion} may send a batch`) ||
    (messages.length === 0 && 'The batch is empty') ||
    (messages.length > limits.open_calls && `The batch is over ${limit(limits, 'open_calls')}`);
  if (fault) throw new RpcError(codes.invalidRequest, fault);
  return messages;
}

/** Each message goes the way that it would go alone. The responses leave together, as far as there is room for them. */
export function serveBatch(
  messages: Buffer[],
  session: Session,
  channel: ReplyChannel,
  relay: Relay,
  http?: IncomingMessage,
): void {
  const responses: Pieces[] = [];
  let open = messages.length;
  let room = relay.limits.unread_bytes * unreadCeiling;
  const part: ReplyChannel = {
    get ended() {
      return channel.ended || room < 0;
    },
    send: (text) => channel.send(text),
    finish(response) {
      if (room < 0) return;
      if (response) responses.push([responses.length === 0 ? '[' : ',', ...response]);
      for (const piece of response ?? []) room -= piece.length;
      if (--open === 0 || room < 0) channel.finish(responses.length > 0 ? [...responses.flat(), ']'] : undefined);
    },
  };
  for (const bytes of messages) {
    try {
      const message = readMessage(bytes, relay.limits);
      if (message.kind !== 'request') {
        relay.tell(session, message);
        part.finish();
      } else if (message.method === 'initialize') {
        throw new RpcError(codes.invalidRequest, 'initialize cannot be part of a batch');
      } else relay.request({ request: message, requester: session, channel: part, session, http });
    } catch (error) {
      if (!(error instanceof RpcError)) throw error;
      fail(part, idOfUnreadable(bytes), error);
    }
  }
}
