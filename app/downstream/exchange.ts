import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { Actor, Client, ClientProfile, Input, Reply } from '../protocol/call.js';
import { canonical, isObject, type Json, type JsonObject, member } from '../protocol/json.js';
import { type Limits, limit } from '../protocol/limits.js';
import { codes, messageText, RpcError } from '../protocol/rpc.js';
import type { Trace } from '../protocol/trace.js';
import type { Caller } from '../upstream/actor-servers.js';
import type { ClientRequest } from './message.js';
import type { ReplyChannel } from './reply.js';
import { respond } from './reply.js';
import { type Session, wantsLog } from './session.js';
import type { Requester } from './subscriber.js';

/** One request as a transport hands it in. */
export interface Incoming {
  readonly request: ClientRequest;
  readonly requester: Requester;
  readonly channel: ReplyChannel;
  readonly session?: Session;
  /** Only a request of the stateless era brings its own. */
  readonly profile?: ClientProfile;
  /** The HTTP request that carried it. */
  readonly http?: IncomingMessage | undefined;
  /** The HTTP headers that must agree with the body. */
  readonly headers?: Readonly<Record<string, string | string[] | undefined>>;
}

/** What an exchange needs of its relay. */
export interface ExchangeHost {
  readonly limits: Limits;
  readonly expectsInput: boolean;
  /** The exchanges that wait for a continuation, by their `requestState`. */
  readonly suspended: Map<string, Exchange>;
  /** Nothing more will be done for it or sent to it. */
  closed(exchange: Exchange): void;
}

function isSupported({ capabilities }: ClientProfile, request: Json | undefined): boolean {
  const method = member(request, 'method');
  const params = member(request, 'params');
  const { elicitation, sampling, roots } = capabilities;
  if (method === 'roots/list') return isObject(roots);
  if (method === 'sampling/createMessage') return isObject(sampling) && (!member(params, 'tools') || !!sampling.tools);
  if (method !== 'elicitation/create' || !isObject(elicitation)) return false;
  return member(params, 'mode') === 'url' ? !!elicitation.url : !!elicitation.form || !elicitation.url;
}

/** What a continuation must repeat. */
function identityOf({ requester, request: { method, params } }: Incoming): string {
  const { name, uri, arguments: args } = params;
  return canonical({ agent: requester.agent.name, upstream: requester.upstream, method, name, uri, args: args ?? {} });
}

/** A client's request from its arrival to its final response, however many rounds of input lie between. */
export class Exchange implements Client {
  readonly requester: Requester;
  readonly modern: boolean;
  readonly identity: unknown;
  trace: Trace | undefined;
  /** The latest round. */
  #incoming: Incoming;
  #suspension: { state: string; timer: NodeJS.Timeout; resolve: (input: Input) => void } | undefined;
  /** A client of the stateless era takes one `input_required` at a time. */
  #lastAsk: Promise<unknown> | undefined;
  #cancelListeners: (() => void)[] | undefined;
  #cancelled = false;
  #closed = false;
  #reply: Reply | undefined;

  constructor(
    readonly first: Incoming,
    readonly actor: Actor | undefined,
    private readonly host: ExchangeHost,
  ) {
    this.#incoming = first;
    this.requester = first.requester;
    this.modern = first.profile !== undefined;
    this.identity = first.session ?? first.requester.agent.name;
    first.session?.requests.add(this);
  }

  get id(): Json {
    return this.#incoming.request.id;
  }

  get caller(): Caller {
    return { actor: this.actor, session: this.first.session?.actor };
  }

  get profile(): ClientProfile {
    return this.#incoming.profile ?? this.first.session?.profile ?? { capabilities: {} };
  }

  /** Whether a reply given now would go nowhere. One that waits for a continuation may never be fetched. */
  get unheard(): boolean {
    return this.#incoming.channel.ended;
  }

  readonly onCancel = (listener: () => void): void => {
    if (this.#cancelled) listener();
    else (this.#cancelListeners ??= []).push(listener);
  };

  send(text: string): void {
    if (!this.#cancelled && !this.#suspension && !this.#reply) this.#incoming.channel.send(text);
  }

  notify(method: string, params: JsonObject): void {
    if (method === 'notifications/progress') {
      const progressToken = member(this.#incoming.request.params._meta, 'progressToken');
      if (progressToken !== undefined) this.send(messageText({ method, params: { ...params, progressToken } }));
    } else if (method === 'notifications/message' ? wantsLog(this.profile, params) : !this.modern) {
      this.send(messageText({ method, params }));
    }
  }

  async ask(requests: JsonObject, onWithdrawn?: (listener: () => void) => void): Promise<Input> {
    if (!Object.values(requests).every((request) => isSupported(this.profile, request))) {
      return new RpcError(codes.unknownMethod, 'The client does not support this request');
    }
    const { session, channel } = this.first;
    if (this.#cancelled) return new RpcError(codes.internal, 'The client cancelled its call');
    if (!this.modern && session) {
      const whenever = (withdraw: () => void): void => {
        onWithdrawn?.(withdraw);
        this.onCancel(withdraw);
      };
      return session.ask(requests, whenever, channel);
    }
    const asking = Promise.resolve(this.#lastAsk).then(() => this.#suspend(requests));
    this.#lastAsk = asking;
    return asking;
  }

  /** Takes up the client's continuation, if it is of this very request. */
  resume(incoming: Incoming): boolean {
    if (identityOf(incoming) !== identityOf(this.first)) return false;
    this.#incoming = incoming;
    this.#wake({ kind: 'input', responses: incoming.request.params.inputResponses });
    if (this.#reply) this.finish(this.#reply);
    return true;
  }

  cancel(reason = 'The client cancelled its call'): void {
    if (this.#cancelled) return;
    this.#cancelled = true;
    const waiting = this.#suspension !== undefined;
    if (waiting) this.#wake(new RpcError(codes.internal, reason));
    else if (!this.#reply) this.#incoming.channel.finish();
    if (waiting && this.#reply) this.#close();
    for (const listener of this.#cancelListeners ?? []) listener();
  }

  finish(reply: Reply): void {
    this.#reply = reply;
    if (this.#suspension) return;
    const { id, method } = this.#incoming.request;
    if (!this.#cancelled) respond(this.#incoming.channel, { id, method, modern: this.modern }, reply);
    this.#close();
  }

  #close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.first.session?.requests.delete(this);
    this.host.closed(this);
  }

  #suspend(requests: JsonObject): Promise<Input> | Input {
    if (this.#cancelled || this.#reply) return new RpcError(codes.internal, 'The call has ended');
    const { limits, suspended, expectsInput } = this.host;
    if (!expectsInput) return new RpcError(codes.internal, 'The client has gone');
    return new Promise((resolve) => {
      const overdue = `The client did not continue within ${limit(limits, 'input_wait')}`;
      const timer = setTimeout(() => this.cancel(overdue), limits.input_wait * 1000).unref();
      const state = randomUUID();
      this.#suspension = { state, timer, resolve };
      suspended.set(state, this);
      const inputRequests = Object.keys(requests).length > 0 ? requests : undefined;
      const result = { resultType: 'input_required', inputRequests, requestState: state };
      this.#incoming.channel.finish([messageText({ id: this.id, result })]);
    });
  }

  #wake(input: Input): void {
    const suspension = this.#suspension;
    if (!suspension) return;
    this.#suspension = undefined;
    clearTimeout(suspension.timer);
    this.host.suspended.delete(suspension.state);
    suspension.resolve(input);
  }
}
