import { type Clock, within } from '../base/clock.js';
import type { Semaphores } from '../base/semaphores.js';
import type { Ledger } from '../ledger/ledger.js';
import { claimLimits } from '../ledger/resource.js';
import type { ToolCall } from '../protocol/call.js';
import type { Plan, Rulebook } from '../rules/rulebook.js';

/** How long the answer to a read through a link waits for its view. */
const linkCheckMs = 10_000;

export function namesIn({ wants, reads }: Plan): string[] {
  return wants.length > 0 ? wants.map(({ name }) => name) : reads.flatMap(({ names }) => names);
}

/** Names one call's resources. A file's name depends on the disk, so it can stop being true while the call is open. */
export class Naming {
  /** The number of the scope's newest change when the call's paths were last looked up, if it has any. */
  lookedUpAt: number | undefined;
  #latest: Plan | Promise<Plan> | undefined;

  constructor(
    private readonly options: { readonly ledger: Ledger; readonly clock: Clock },
    private readonly upstream: { readonly rules: Rulebook; readonly scope: string },
    private readonly call: ToolCall,
    /** An agent's calls take turns at the disk, which keeps their order and leaves room for other agents. */
    private readonly turns: Semaphores,
  ) {}

  plan(): Plan | Promise<Plan> {
    return (this.#latest = this.#inTurn('arrived', () => this.#plan()));
  }

  /** What the call would write or read, for the entry of its refusal. Nothing is looked up or asked for its sake. */
  readonly ofRefused = async (): Promise<readonly string[]> => namesIn(await this.#known());

  /** Whether a call that was refused is one that the rules take for a write. */
  async isWrite(): Promise<boolean> {
    const { writes, unresolved } = await this.#known();
    return writes || unresolved !== undefined;
  }

  #known(): Plan | Promise<Plan> {
    return (this.#latest ??= this.upstream.rules.planAsSpelt(this.call));
  }

  /** For a call that has its grant. Gives nothing if the disk takes longer than `ms`. */
  planAgain(ms: number): Promise<Plan | undefined> {
    const plan = this.#inTurn('granted', () => this.#plan());
    return within(this.options.clock, ms, plan);
  }

  /** Whether a read's links have stood still since change `sent`. If that takes too long to learn, they have not. */
  async linksStayed(plan: Plan, sent: number): Promise<boolean> {
    return (await within(this.options.clock, linkCheckMs, this.#linksStayed(plan, sent))) ?? false;
  }

  /** The disk shows a move that is under way, and the ledger one that was undone. */
  async #linksStayed({ route, detours: names = [] }: Plan, sent: number): Promise<boolean> {
    const { rules, scope } = this.upstream;
    if (names.length > claimLimits.resources) return false;
    if ((await this.#inTurn('arrived', () => rules.plan(this.call))).route !== route) return false;
    const latest = await this.options.ledger.run({ type: 'latest', scope, names }).catch(() => undefined);
    return latest !== undefined && latest.number <= sent;
  }

  #plan(): Plan | Promise<Plan> {
    const { rules, scope } = this.upstream;
    if (rules.hasPaths) this.lookedUpAt = this.options.ledger.newest(scope);
    return rules.plan(this.call, (key) => this.options.ledger.views.has(this.call, scope, key));
  }

  /** Granted calls have a queue of their own, so that no hold is kept waiting by a long read of its agent's. */
  #inTurn(queue: 'arrived' | 'granted', task: () => Plan | Promise<Plan>): Plan | Promise<Plan> {
    const { rules, scope } = this.upstream;
    const { name } = this.call.agent;
    return rules.hasPaths ? this.turns.run(`${queue} ${name.length} ${name}${scope}`, async () => task()) : task();
  }
}
