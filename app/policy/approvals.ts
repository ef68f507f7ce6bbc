import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Recorder, resourceFields } from '../audit/entry.js';
import { visible } from '../audit/visible.js';
import { Semaphores } from '../base/semaphores.js';
import { fitsIn } from '../base/text.js';
import type { Tool, ToolCall } from '../protocol/call.js';
import { sha256 } from '../protocol/digest.js';
import { canonical, type JsonObject, member } from '../protocol/json.js';
import { parseAsWritten } from '../protocol/parse.js';
import { type Kept, type Records, RecordTable } from '../store/records.js';
import { type Authorisation, answer, type Refusal, refuse, type Touched } from './authorisation.js';
import { Denials, type EarlierDenial, type FindDenial } from './denials.js';
import type { Policy } from './policy.js';

/** An approval is bound to the first four of these. */
export interface ApprovalRequest {
  readonly agent: string;
  readonly upstream: string;
  readonly tool: string;
  readonly arguments: JsonObject;
  /** For the log alone. */
  readonly touched?: Touched;
}

/** A call that waits for a person. */
export interface Approval {
  readonly token: string;
  readonly agent: string;
  readonly upstream: string;
  readonly tool: string;
  readonly groups: readonly string[];
  /** As JSON text, with each number as it was written. */
  readonly arguments: string;
  readonly why: string;
  /** Wall-clock milliseconds, for people only. */
  readonly asked: number;
  readonly age_ms: number;
  /** Seconds. */
  readonly expires_in: number;
  readonly earlier_denial?: EarlierDenial;
}

export type ApprovalAnswer = 'approve' | 'deny';

type Stored = Pick<Approval, 'token' | 'agent' | 'upstream' | 'tool' | 'arguments' | 'why' | 'asked'> & {
  readonly arguments_sha256: string;
  readonly decision?: ApprovalAnswer;
  /** Release 0.1.0 stores none of these four. */
  readonly touched?: Touched | undefined;
  readonly by?: string;
  readonly groups?: readonly string[];
  readonly seconds?: Seconds;
  /** When it was asked, and then when it was answered. */
  readonly since: { readonly clock: string; readonly ms: number };
};

type Ticket = Kept<Stored>;

/** How long a request waits, and how long its answer lasts. */
type Seconds = Pick<Policy['approval'], 'wait' | 'lasts'>;

/** A request, as it is stored and compared. */
type Asking = Omit<Stored, 'token' | 'asked' | 'since'>;

const secondsOf = ({ seconds }: Stored): Seconds => seconds ?? { wait: 300, lasts: 300 };

const limits = {
  agent: { calls: 100, bytes: 4_000_000 },
  site: { calls: 1000, bytes: 32_000_000 },
};

/** Every listing reads every request, so one keeps only its first names. The entry of its refusal has them all. */
const keptNameCharacters = 4096;

function firstOf({ scope, names }: Touched): Touched {
  let room = keptNameCharacters;
  return { scope, names: names.filter((name) => (room -= name.length) >= 0) };
}

/** A token is its call's key and a random tail, so that either finds the record. */
const keyLength = 16;

function keyOf({ agent, upstream, tool, arguments: text }: Asking): string {
  return sha256(`${JSON.stringify([agent, upstream, tool]).slice(0, -1)},${text}]`).slice(0, keyLength);
}

/** A server may tell `1.0` from `1`, so a person is shown, and approves, the spelling that will be forwarded. */
function askingOf(request: ApprovalRequest, why: string, { wait, lasts }: Seconds, call?: ToolCall): Asking {
  const plain = canonical(request.arguments);
  const written = call?.source?.argumentsText;
  const text = written !== undefined && fitsIn(plain, limits.agent.bytes) ? canonical(parseAsWritten(written)) : plain;
  const groups = call?.agent.groups;
  const exactly = { arguments: text, arguments_sha256: sha256(plain) };
  const touched = request.touched && firstOf(request.touched);
  return { ...request, ...exactly, groups, touched, why, seconds: { wait, lasts } };
}

function fits(limit: typeof limits.site, open: readonly Stored[]): boolean {
  return (
    open.length <= limit.calls && open.reduce((sum, call) => sum + Buffer.byteLength(call.arguments), 0) <= limit.bytes
  );
}

function shown(stored: Stored, left: number, earlier: FindDenial): Approval {
  const { token, agent, groups = [], upstream, tool, arguments: args, why, asked } = stored;
  const earlier_denial = earlier({ agent, upstream, tool, call: token.slice(0, keyLength) });
  const times = { asked, age_ms: Math.round(secondsOf(stored).wait * 1000 - left), expires_in: Math.ceil(left / 1000) };
  return { token, agent, groups, upstream, tool, arguments: args, why, ...times, earlier_denial };
}

/** Longer arguments go to the operators' inbox, since a dialog would cut them. */
const maxElicitedCharacters = 10_000;
const maxWaitSeconds = 50;
const pollMs = 500;

const denied = refuse('approval', 'A person denied this call. Do not repeat it; tell the user.');

const full = refuse(
  'unavailable',
  'The call needs approval, but too many calls wait for one, or its arguments are too large to keep. Retry later.',
);

/** It has the name that Agentrim gave it, which agents' prompts may rely on. */
export const confirmTool: Tool = {
  name: 'agentrim_confirm',
  description:
    'Collects the decision on a call that was held for approval. Once it is approved, repeat the call with exactly ' +
    'the same arguments.',
  inputSchema: {
    type: 'object',
    properties: {
      token: { type: 'string', description: 'The token that came with the refusal' },
      wait_seconds: { type: 'number', minimum: 0, maximum: 50, description: 'How long to wait for the decision' },
    },
    required: ['token'],
  },
};

/** Calls that need a person's approval, shared by every gateway on a store. Methods reject while the store is down. */
export class Approvals {
  readonly #table: RecordTable<Stored>;
  readonly #denials: Denials;
  /** Requests are opened one at a time, or a burst would be counted against the same free room. */
  readonly #opening = new Semaphores(1);
  /** A small call can ask after a large record, so an agent's polls read them one at a time. */
  readonly #polling = new Semaphores(1);

  constructor(
    private readonly records: Records,
    private readonly record: Recorder,
  ) {
    this.#table = new RecordTable(records, 'approval');
    this.#denials = new Denials(records);
  }

  /** Passes a call that is approved and that `admit` lets through. A call that `admit` refuses keeps its approval. */
  async require(
    request: ApprovalRequest,
    why: string,
    settings: Policy['approval'],
    admit: () => Authorisation | Promise<Authorisation>,
    call?: ToolCall,
  ): Promise<Authorisation> {
    const asking = askingOf(request, why, settings, call);
    let ticket = await this.#ask(asking);
    if (ticket && !ticket.value.decision && call && settings.elicitation) {
      await this.#elicit(ticket, call);
      ticket = await this.#ask(asking);
    }
    if (!ticket) return full;
    if (!ticket.value.decision) return this.#pending(ticket, settings);
    if (ticket.value.decision === 'deny') return denied;
    const authorisation = await admit();
    if (authorisation.kind !== 'pass') return authorisation;
    const { token, by } = ticket.value;
    if (await this.#spend(ticket)) return { ...authorisation, approval: { token, by } };
    return this.require(request, why, { ...settings, elicitation: false }, admit, call);
  }

  /** Answers a call of `confirmTool`. */
  async collect(call: ToolCall, settings: Policy['approval']): Promise<Authorisation> {
    const token = member(call.arguments, 'token');
    const wait = member(call.arguments, 'wait_seconds');
    let deadline = performance.now() + Math.min(typeof wait === 'number' ? wait : 0, maxWaitSeconds) * 1000;
    call.onCancel(() => {
      deadline = 0;
    });
    const find = (): Promise<Ticket | undefined> =>
      this.#polling.run(call.agent.name, async () => {
        const found = typeof token === 'string' ? await this.#find(token) : undefined;
        if (found?.value.agent !== call.agent.name) return undefined;
        return { ...found, value: { ...found.value, arguments: '' } };
      });

    let ticket = await find();
    while (ticket && !ticket.value.decision) {
      if (settings.self) await this.answer(ticket.value.token, 'approve', 'the agent itself');
      else if (performance.now() < deadline) await sleep(pollMs);
      else return this.#pending(ticket, settings);
      ticket = await find();
    }
    if (!ticket)
      return refuse('approval', 'That token is unknown, used or expired. Make the call again for a new one.');
    if (ticket.value.decision === 'deny') return denied;
    const { tool } = ticket.value;
    return answer(`Approved. Call ${tool} again now, with exactly the same arguments.`, { status: 'approved', tool });
  }

  /** The unanswered calls, oldest first. */
  async list(): Promise<Approval[]> {
    const waiting = (await this.#sweep()).filter(({ value }) => value.decision === undefined);
    const earlier = waiting.length > 0 ? await this.#denials.recent() : () => undefined;
    return waiting.map(({ value, left }) => shown(value, left, earlier)).sort((a, b) => a.asked - b.asked);
  }

  /** The call that waits under this token, if one does. */
  async waiting(token: string): Promise<Approval | undefined> {
    const ticket = await this.#find(token);
    if (!ticket || ticket.value.decision) return undefined;
    return shown(ticket.value, await this.#left(ticket), await this.#denials.recent());
  }

  /** False if the token is unknown, expired or already answered. */
  async answer(token: string, decision: ApprovalAnswer, by: string): Promise<boolean> {
    const ticket = await this.#find(token);
    if (!ticket || ticket.value.decision) return false;
    const answered = { ...ticket.value, decision, by, since: await this.records.now() };
    if (!(await this.#table.swap(ticket.key, ticket.revision, answered))) return false;
    const isApproved = decision === 'approve';
    this.#log(answered, `${isApproved ? 'approved' : 'denied'} by ${by}`, isApproved ? 'allow' : 'deny');
    // The denial stands whether or not it can be remembered.
    if (!isApproved) await this.#denials.note({ ...answered, call: ticket.key }, by).catch(() => {});
    return true;
  }

  async #find(token: string): Promise<Ticket | undefined> {
    if (!/^[0-9a-f]+$/.test(token)) return undefined;
    const ticket = await this.#live(token.slice(0, keyLength));
    return ticket?.value.token === token ? ticket : undefined;
  }

  /** The call's ticket, which is opened unless it has one. `undefined` if there is no room for it. */
  async #ask(request: Asking): Promise<Ticket | undefined> {
    if (!fitsIn(request.arguments, limits.agent.bytes)) return undefined;
    const key = keyOf(request);
    // An agent has one request in the site's queue, so its burst does not hold up the others'.
    const open = () => this.#opening.run('', () => this.#open(key, request));
    const ticket = (await this.#live(key)) ?? (await this.#opening.run(`agent ${request.agent}`, open));
    // The key is short enough to collide; the binding is the whole call.
    const { agent, upstream, tool, arguments: text } = ticket?.value ?? {};
    const isSame = agent === request.agent && upstream === request.upstream && tool === request.tool;
    return isSame && text === request.arguments ? ticket : undefined;
  }

  /** Uses an approval up. Of all who try, on any gateway, one succeeds. */
  async #spend(ticket: Ticket): Promise<boolean> {
    const spent = await this.#table.swap(ticket.key, ticket.revision, undefined);
    if (spent) this.#log(ticket.value, 'used');
    return spent;
  }

  #pending({ value }: Ticket, settings: Policy['approval']): Refusal {
    const { token, why } = value;
    const ask = settings.self
      ? `If the user wants it, call ${confirmTool.name} with that token`
      : `Ask an operator to run "ringlock approvals approve ${token}", and call ${confirmTool.name} with the token to learn the decision`;
    const advice =
      `It needs approval (${why}). Its token is ${token}. ${ask}. ` +
      `Then repeat the call with exactly the same arguments. An approval works once and lasts ${secondsOf(value).lasts} s.`;
    return { ...refuse('approval', advice), approval: token };
  }

  async #elicit({ value: { token, agent, upstream, tool, arguments: args } }: Ticket, call: ToolCall): Promise<void> {
    if (args.length > maxElicitedCharacters) return;
    const reply = await call.elicit({
      message: `${visible(`May ${agent} call ${tool} on ${upstream} with these arguments?`)}\n${visible(args)}`,
      requestedSchema: {
        type: 'object',
        properties: { approve: { type: 'boolean', title: 'Approve this call' } },
        required: ['approve'],
      },
    });
    const action = member(reply, 'action');
    if (action !== 'accept' && action !== 'decline') return;
    const isApproved = action === 'accept' && member(member(reply, 'content'), 'approve') === true;
    await this.answer(token, isApproved ? 'approve' : 'deny', "the agent's user");
  }

  async #open(key: string, request: Asking): Promise<Ticket | undefined> {
    const asked: Stored = {
      ...request,
      token: key + randomBytes(4).toString('hex'),
      asked: Date.now(),
      since: await this.records.now(),
    };
    const open = [...(await this.#sweep()).map(({ value }) => value), asked];
    const own = open.filter(({ agent }) => agent === request.agent);
    const hasRoom = fits(limits.site, open) && fits(limits.agent, own);
    if (hasRoom && (await this.#table.swap(key, undefined, asked))) this.#log(asked, 'asked');
    return this.#live(key);
  }

  async #live(key: string): Promise<Ticket | undefined> {
    const ticket = await this.#table.get(key);
    return ticket && (await this.#left(ticket)) > 0 ? ticket : undefined;
  }

  /** The milliseconds that a ticket has left. One that has none is removed. */
  async #left({ key, revision, value }: Ticket): Promise<number> {
    const left =
      secondsOf(value)[value.decision ? 'lasts' : 'wait'] * 1000 -
      ((await this.records.elapsed(value.since)) ?? Infinity);
    if (left <= 0) await this.#table.swap(key, revision, undefined);
    return left;
  }

  async #sweep(): Promise<{ value: Stored; left: number }[]> {
    const tickets = await this.#table.list();
    const timed = await Promise.all(tickets.map(async (ticket) => ({ ...ticket, left: await this.#left(ticket) })));
    return timed.filter(({ left }) => left > 0);
  }

  #log(
    { token, agent, upstream, tool, arguments_sha256, by, touched }: Stored,
    event: string,
    decision?: 'allow' | 'deny',
  ): void {
    const about = { agent, upstream, tool, arguments_sha256, approval: token, operator: by };
    const named = touched && { scope: touched.scope, ...resourceFields(touched.names) };
    this.record({ kind: 'approval', ...about, ...named, decision, detail: `${token} ${event}` });
  }
}
