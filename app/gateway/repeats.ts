// An answer that may not reach its actor is stored, and the ledger gives it to a repeat of that call.
import { LRUCache } from 'lru-cache';
import { OrderedSet } from '../base/heap.js';
import { fitsIn } from '../base/text.js';
import type { CallInfo, Settle } from '../ledger/commands.js';
import { callDigest, repeatMs } from '../ledger/core/repeats.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Answered, ToolCall } from '../protocol/call.js';
import { failed } from '../rules/answers.js';
import type { Plan } from '../rules/rulebook.js';
import { encodeAnswer, unkeptAnswer } from './answers.js';

const largestBytes = 64 * 2 ** 10;
const bytesPerAgent = 16 * 2 ** 20;
const agents = 4096;
const callsInDoubt = 4096;

/** Bounds what each agent's lost answers add to the store, over the time for which they are kept. */
export class AnswerBudget {
  readonly #spent = new LRUCache<string, number>({ max: agents, ttl: repeatMs, noUpdateTTL: true });

  /** The answer as it is stored. Past a limit, that is a note that the call ran. */
  encode(agent: string, answer: Answered, isLost: boolean): string {
    const text = answer.kind === 'result' && answer.bytes.length > largestBytes ? undefined : encodeAnswer(answer);
    const spent = (this.#spent.get(agent) ?? 0) + (text?.length ?? 0);
    if (text === undefined || !fitsIn(text, largestBytes) || spent > bytesPerAgent) {
      return encodeAnswer(unkeptAnswer(failed(answer)));
    }
    if (isLost) this.#spent.set(agent, spent);
    return text;
  }
}

/** Whether an answer given now would reach nobody. */
export function hasLeft(call: ToolCall): boolean {
  let left = call.isUnheard?.() ?? false;
  call.onCancel(() => (left = true));
  return left;
}

/** What a process knows of calls that could repeat each other, and the ledger may not. */
export class EqualCalls {
  /** The open writes, oldest first, by how their digests begin. A map by key would keep them all from the collector. */
  readonly #open = new Map<string, OrderedSet<Repeat>>();
  /** The store failed, so it may take an answer for being on its way when it is not. */
  readonly inDoubt = new LRUCache<string, true>({ max: callsInDoubt });

  near({ argumentsDigest }: CallInfo): OrderedSet<Repeat> {
    const start = argumentsDigest.slice(0, 2);
    let open = this.#open.get(start);
    if (!open) this.#open.set(start, (open = new OrderedSet()));
    return open;
  }
}

/** One write's answer, from its claim until it leaves or is lost. */
export class Repeat {
  #pending: { info: CallInfo; wants: Plan['wants']; answer: Answered; isStored: boolean } | undefined;
  #key: string | undefined;
  #near: OrderedSet<Repeat> | undefined;
  #followsLost = false;

  constructor(
    private readonly ledger: Ledger,
    private readonly budget: AnswerBudget,
    private readonly equalCalls: EqualCalls,
    private readonly call: ToolCall,
  ) {}

  /**
   * Whether the same call before this one will get no answer. The ledger learns that only as that call ends, which may
   * be after it has judged this one, and never if the store fails.
   */
  followsLost(info: CallInfo): boolean {
    if (this.#key !== undefined) return this.#followsLost;
    const { scope, agent, actor = '' } = info;
    const key = `${scope}\0${agent}\0${this.call.actor?.session ? '' : actor}\0${callDigest(info)}`;
    const { inDoubt } = this.equalCalls;
    this.#key = key;
    this.#near = this.equalCalls.near(info);
    const before = this.#near.findLast((other) => other.#key === key);
    this.#near.add(this);
    this.#followsLost = before ? hasLeft(before.call) : inDoubt.size > 0 && inDoubt.has(key);
    if (before && this.#followsLost) before.#report();
    return this.#followsLost;
  }

  /** A claim that failed may yet have been given a stored answer, which will now never be sent. */
  storeFailed(): void {
    if (this.#key !== undefined) this.equalCalls.inDoubt.set(this.#key, true);
  }

  /**
   * What to store with the outcome. An addition's answer is always stored, in case this process dies before sending it.
   * Any other is stored only if it is lost, so that the usual write costs no third round.
   */
  keep(info: CallInfo, { wants, claimedBy }: Plan, answer: Answered): Settle['unheard'] {
    if (wants.some(({ hold }) => hold === 'once')) return undefined;
    const isLost = hasLeft(this.call);
    const isStored = isLost || claimedBy.some(({ adds }) => adds);
    if (!isLost) this.#pending = { info, wants, answer, isStored };
    return isStored ? { text: this.budget.encode(info.agent, answer, isLost), isLost } : undefined;
  }

  /** This call is being given the stored answer of the call `info`. */
  replay(info: CallInfo, { wants }: Plan, answer: Answered): void {
    this.#pending = { info, wants, answer, isStored: true };
  }

  /** The call is over, and its reply is about to go out. */
  end(): void {
    this.#report();
    this.#near?.delete(this);
  }

  /** If the store fails, a lost answer that it lacks is not kept, and a delivered one stays until its time is up. */
  #report(): void {
    if (!this.#pending) return;
    const { info, wants, answer, isStored } = this.#pending;
    this.#pending = undefined;
    const lost = hasLeft(this.call) ? this.budget.encode(info.agent, answer, true) : undefined;
    if (lost === undefined && this.#key !== undefined) this.equalCalls.inDoubt.delete(this.#key);
    if (lost === undefined && !isStored) return;
    const session = this.call.actor?.session && true;
    this.ledger.run({ ...info, type: 'delivery', session, wants, lost }).catch(() => {
      if (lost !== undefined) this.storeFailed();
    });
  }
}
