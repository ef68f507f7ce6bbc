import { messageOf } from '../base/error.js';
import { collectAfter, IdMap } from '../base/heap.js';
import type { Answered, Client, ClientProfile, Permit } from '../protocol/call.js';
import { isObject, type Json, type JsonObject, member, stringify } from '../protocol/json.js';
import { limit } from '../protocol/limits.js';
import { flatten, Truncated } from '../protocol/lines.js';
import { fieldsOf, parseExact } from '../protocol/parse.js';
import { codes, messageText, metaKeys, modernVersion, RpcError } from '../protocol/rpc.js';
import { InputWatch } from './input-watch.js';
import { Attribution, Questions } from './questions.js';
import {
  type HttpReply,
  type Loss,
  type Receiver,
  type Transport,
  type UpstreamContext,
  unwritten,
  wasSent,
} from './transport.js';

export interface UpstreamRequest {
  readonly method: string;
  readonly params: JsonObject;
  /** `params.arguments` as the client wrote them. */
  readonly argumentsText?: string;
  /** The gateway's own requests have none. */
  readonly client?: Client;
  readonly permit?: Permit | undefined;
  /** Takes what to do when the request is given up. Without it the request runs to its end. */
  readonly onCancel?: (listener: () => void) => void;
}

const eraKeys: readonly string[] = [metaKeys.version, metaKeys.capabilities, metaKeys.clientInfo, metaKeys.logLevel];

/** A task would go on after its call was settled, so no client is said to support them. */
export function withoutTasks(capabilities: JsonObject): JsonObject {
  const { tasks, extensions } = capabilities;
  if (tasks === undefined && extensions === undefined) return capabilities;
  const others = isObject(extensions) ? { ...extensions, 'io.modelcontextprotocol/tasks': undefined } : undefined;
  return { ...capabilities, tasks: undefined, extensions: others };
}

function metaFor(id: number, given: Json | undefined, modern: ClientProfile | undefined): JsonObject | undefined {
  const kept = isObject(given) ? Object.entries(given).filter(([key]) => !eraKeys.includes(key)) : [];
  if (kept.length === 0 && !modern) return undefined;
  const meta = Object.fromEntries(kept);
  // Clients choose their tokens without knowing of each other.
  if (member(given, 'progressToken') !== undefined) meta.progressToken = id;
  if (modern) {
    meta[metaKeys.version] = modernVersion;
    meta[metaKeys.capabilities] = withoutTasks(modern.capabilities);
    meta[metaKeys.clientInfo] = modern.info;
    meta[metaKeys.logLevel] = modern.logLevel;
  }
  return meta;
}

/** The request as the server gets it. `modern` is the profile to send along, if the server is of that era. */
export function requestText(id: number, request: UpstreamRequest, modern: ClientProfile | undefined): string {
  const { method, params, argumentsText } = request;
  let members = '';
  for (const key of Object.keys(params)) {
    const value = params[key];
    if (value === undefined || key === '_meta' || key === 'task' || (key === 'inputResponses' && !modern)) continue;
    const text = (key === 'arguments' && argumentsText) || stringify(value);
    members += `${members && ','}${JSON.stringify(key)}:${text}`;
  }
  const meta = metaFor(id, params._meta, modern);
  if (meta) members += `${members && ','}"_meta":${stringify(meta)}`;
  return `{"jsonrpc":"2.0","id":${id},"method":${JSON.stringify(method)},"params":{${members}}}`;
}

/** Where a connection reports what belongs to no request. */
export interface Host {
  /** What the gateway's own requests say of their client. */
  readonly profile: ClientProfile;
  /** The client that a server which is not shared may ask at any time. */
  owner(method: string): Client | undefined;
  notified(method: string, params: JsonObject): void;
  broken(connection: Connection, cause: string): void;
}

interface Pending {
  readonly request: UpstreamRequest;
  readonly resolve: (answer: Answered | Loss) => void;
  /** Its last byte has been let go. */
  left: boolean;
}

const fullPipeMs = 5000;

/** JSON-RPC with one process or one HTTP session: our ids and progress tokens, and each message to its client. */
export class Connection implements Receiver {
  /** The revision in use. */
  version: string | undefined;
  readonly transport: Transport;
  readonly #pending = new IdMap<Pending>();
  readonly #attribution = new Attribution();
  readonly #questions = new Questions((response, permit) => this.#respond(response, permit));
  readonly #input: InputWatch | undefined;
  #lastId = 0;
  #ended: string | undefined;
  #spent: string | undefined;
  #warnedOfNoise = false;

  constructor(
    private readonly context: UpstreamContext,
    private readonly host: Host,
    open: (receiver: Receiver) => Transport,
  ) {
    this.transport = open(this);
    const { clock, limits, settings, inheritEnvironment } = context;
    // Local mode has no alarms, and its server gets only what its client sends.
    if (settings.command === undefined || inheritEnvironment) return;
    const ping = (): void => void this.send({ id: 'reading', method: 'ping' });
    this.#input = new InputWatch(clock, limits.upstream_wait * 1000, ping);
  }

  /** Whether its process has stopped reading. One that is busy with the only request under way is within its rights. */
  get isStalled(): boolean {
    return (
      (this.transport.blockedMs ?? 0) >= fullPipeMs || (this.#input?.isSilent === true && this.#pending.size !== 1)
    );
  }

  get modern(): boolean {
    return this.version === modernVersion;
  }

  /** Why nothing more can be written, once that is so. */
  get ended(): string | undefined {
    return this.#ended;
  }

  /** One round trip. Never rejects. */
  request(request: UpstreamRequest, headers?: Record<string, string>): Promise<Answered | Loss> {
    return new Promise((resolve) => {
      const refusal = this.#ended ?? request.permit?.refusal();
      if (refusal !== undefined) return resolve(unwritten(refusal));
      const id = ++this.#lastId;
      const pending = { request, resolve, left: false };
      this.#pending.add(id, pending);
      request.onCancel?.(() => this.#cancel(id));
      if (!this.awaits(id)) return;
      this.#attribution.opened(request);
      if (this.version !== undefined) this.#input?.asked();
      const text = requestText(id, request, this.modern ? (request.client ?? this.host).profile : undefined);
      const { method, params, permit } = request;
      // Only a write is followed to its last byte. Any other request counts as having left from here.
      const leave = permit && (() => this.#leave(id, permit));
      pending.left = !leave;
      void this.transport.send({ id, text, method, params, headers, version: this.version, leave });
    });
  }

  /** Sends a notification or a response. */
  async send(members: JsonObject): Promise<void> {
    const method = typeof members.method === 'string' ? members.method : undefined;
    await this.transport.send({ text: messageText(members), method, version: this.version });
  }

  receive(message: Buffer | Truncated, during?: number): void {
    const { limits } = this.context;
    this.#input?.heard();
    if (message instanceof Truncated) return this.#unreadable(message, `is over ${limit(limits, 'message_bytes')}`);
    collectAfter(message.length);
    const fields = fieldsOf(flatten(message));
    if (!fields) return this.#unreadable(new Truncated(message), 'is not a JSON object');
    const result = fields.get('result');
    if (result?.[0] === 0x7b) return this.#settle(idOf(fields.get('id')), { kind: 'result', bytes: result });
    try {
      const { id, method, params, error } = parseExact(message, limits.nesting) as JsonObject;
      if (typeof method !== 'string') this.#settle(idOf(fields.get('id')), failureOf(error));
      else if (id === undefined) this.#notified(method, isObject(params) ? params : {}, during);
      else this.#asked(id, method, params, during);
    } catch (error) {
      this.#unreadable(new Truncated(message), `cannot be read: ${messageOf(error)}`);
    }
  }

  lose(id: number, loss: Loss): void {
    this.#settle(id, loss);
  }

  awaits(id: number): boolean {
    return this.#pending.get(id) !== undefined;
  }

  spent(cause: string): void {
    if (this.#ended === undefined) this.host.broken(this, cause);
    this.#spent = cause;
    if (this.#pending.size === 0) void this.close(cause);
  }

  broken(cause: string, reply?: HttpReply): void {
    if (this.#ended === undefined) this.host.broken(this, cause);
    void this.close(cause, reply);
  }

  async close(cause: string, reply?: HttpReply): Promise<void> {
    this.#ended ??= cause;
    this.#questions.withdrawAll();
    for (const id of this.#pending.ids()) this.#settle(id, { kind: 'lost', written: true, cause, reply });
    await this.transport.close();
  }

  #leave(id: number, permit: Permit): boolean {
    const pending = this.#pending.get(id);
    if (!pending) return false;
    const refusal = permit.refusal();
    if (refusal !== undefined) {
      this.#settle(id, unwritten(refusal));
      return false;
    }
    // After a redirect it leaves a second time.
    if (!pending.left) permit.sent++;
    pending.left = true;
    return true;
  }

  #settle(id: number, answer: Answered | Loss): void {
    const pending = this.#pending.take(id);
    if (!pending) return;
    const { request, resolve, left } = pending;
    if (answer.kind === 'lost') {
      this.#attribution.cancelled(request);
      if (request.permit && left && !wasSent(answer)) request.permit.sent--;
    } else this.#attribution.answered(request);
    resolve(answer.kind === 'lost' && !left ? { ...answer, written: false } : answer);
    if (this.#spent !== undefined && this.#pending.size === 0) void this.close(this.#spent);
  }

  #cancel(id: number): void {
    const pending = this.#pending.get(id);
    if (!pending) return;
    this.#settle(id, { kind: 'lost', written: true, cause: 'the request was cancelled' });
    if (!pending.left || this.transport.abandon?.(id)) return;
    void this.send({ method: 'notifications/cancelled', params: { requestId: id } });
  }

  /** A tool that waits for input goes on when it comes. So input for a write needs that write's permit too. */
  #respond(response: JsonObject, permit: Permit | undefined): void {
    const leave = (): boolean => {
      const refusal = permit?.refusal();
      if (refusal === undefined) return true;
      void this.send({
        id: response.id,
        error: { code: codes.internal, message: `The input is too late: ${refusal}` },
      });
      return false;
    };
    void this.transport.send({ text: messageText(response), version: this.version, leave: permit && leave });
  }

  /** Fails the one request that the message answers, if that can be told. */
  #unreadable(truncated: Truncated, fault: string): void {
    const { id } = truncated;
    const failure = { kind: 'error', code: codes.internal, message: `The upstream's message ${fault}` } as const;
    if (id !== undefined && truncated.isRequest) {
      const error = `{"code":${failure.code},"message":${JSON.stringify(failure.message)}}`;
      void this.transport.send({ text: `{"jsonrpc":"2.0","id":${id},"error":${error}}`, version: this.version });
    } else if (id !== undefined) this.#settle(idOf(id), failure);
    if (id === undefined && this.#warnedOfNoise) return;
    this.#warnedOfNoise = true;
    this.context.log.warn(`skipped output that ${fault}`);
  }

  #clientOf(id: Json | undefined): Client | undefined {
    return this.#pending.get(Number(id))?.request.client;
  }

  #notified(method: string, params: JsonObject, during: number | undefined): void {
    if (method === 'notifications/progress') return this.#clientOf(params.progressToken)?.notify(method, params);
    if (method === 'notifications/cancelled' && !this.modern) return this.#questions.withdraw(params.requestId ?? null);
    if (method === 'notifications/cancelled' || method === 'notifications/subscriptions/acknowledged') return;
    const forEveryone = method.endsWith('/list_changed') || method === 'notifications/resources/updated';
    if (forEveryone) this.host.notified(method, withoutSubscription(params));
    else if (during !== undefined) this.#clientOf(during)?.notify(method, params);
    else if (this.#attribution.idle) this.host.notified(method, params);
    else this.#attribution.client?.notify(method, params);
  }

  #asked(id: Json, method: string, params: Json | undefined, during: number | undefined): void {
    if (method === 'ping') return void this.send({ id, result: {} });
    // A server keeps the roots that it is given, and would serve them to everyone.
    if (method === 'roots/list' && !this.host.profile.capabilities.roots) {
      return void this.send({ id, error: { code: codes.unknownMethod, message: 'Roots are not supported' } });
    }
    void this.#questions.put(id, { method, params }, async () => {
      if (during !== undefined) return this.#pending.get(during)?.request;
      const client = await this.#attribution.find();
      return client ? (this.#attribution.requestOf(client) ?? { client }) : { client: this.host.owner(method) };
    });
  }
}

/** The id of our own subscription means nothing to a client. */
function withoutSubscription({ _meta, ...params }: JsonObject): JsonObject {
  const kept = isObject(_meta) ? Object.entries(_meta).filter(([key]) => key !== metaKeys.subscription) : [];
  return kept.length > 0 ? { ...params, _meta: Object.fromEntries(kept) } : params;
}

/** Our ids are numbers, but some servers return them as strings. */
function idOf(text: Buffer | string | undefined): number {
  return Number(text?.toString().replaceAll('"', ''));
}

function failureOf(error: Json | undefined): Answered {
  const code = member(error, 'code');
  const message = member(error, 'message');
  if (typeof code !== 'number' || typeof message !== 'string') {
    throw new RpcError(codes.internal, 'it has neither a result object nor a well-formed error');
  }
  return { kind: 'error', code, message, data: member(error, 'data') };
}
