import type { Clock } from '../base/clock.js';
import { IdMap } from '../base/heap.js';
import { Semaphores } from '../base/semaphores.js';
import { AuditWriter } from './audit-writer.js';
import type {
  AppendLog,
  Claim,
  Command,
  Decision,
  Former,
  Grant,
  LastBeat,
  Operate,
  Released,
  Result,
  Results,
  RoundReport,
  Submission,
} from './commands.js';
import { StoreUnavailable } from './commands.js';
import { type Known, Moves } from './moves.js';
import { guardsThatCount, type Needs, type PartViews, viewsOfParts } from './parts.js';
import type { ResourceName, Want } from './resource.js';
import type {
  HoldPage,
  HoldPageFilter,
  LedgerStore,
  ListedHold,
  ListedOnce,
  ListFilter,
  OncePage,
  OncePageFilter,
} from './store.js';
import { actorKey, agentKey, type Seen, type Viewer, Views } from './views.js';

/**
 * A round's commit costs as much CPU as a dozen commands. So after a batch from `agents` or more, the next batch
 * waits `ms` to fill. Fewer agents, however busy, or a queue for one resource, never wait for this.
 */
const pace = { agents: 3, ms: 2 };

/**
 * The claims that an agent has on their way to one scope, so that its flood fills no round that others have to sit
 * through. Each may also bring back a stored answer as large as a message. Waiters do not count, or they would hold up
 * its claims on other resources.
 */
const claimsPerAgent = 3;

export interface LedgerOptions {
  readonly clock: Clock;
  /** Carries batches to `Rounds`, whose reports come back through `receive`. */
  readonly post: (submissions: readonly Submission[]) => void;
  readonly listings: Pick<LedgerStore, 'listHolds' | 'listOnces' | 'pageOfHolds' | 'pageOfOnces'>;
  /** Reads a scope's newest change straight from the store, where other processes write to it all the time. */
  readonly peek?: ((scope: string) => number) | undefined;
}

export interface Basis extends Pick<Claim, 'observed' | 'former' | 'asAgentAfter' | 'guards'> {
  /** For each want that has `Needs`. */
  readonly parts?: readonly (PartViews | undefined)[] | undefined;
  /** For each want, the view that it is judged by. */
  readonly seen: readonly (Seen | undefined)[];
}

/** The ledger as the call path and operators see it. Its promises reject with `StoreUnavailable`. */
export class Ledger {
  readonly views = new Views();
  readonly moves = new Moves(this.views);
  readonly auditWriter: AuditWriter;
  readonly #pending = new IdMap<{ resolve(result: Result): void; reject(error: Error): void }>();
  #batch: Submission[] = [];
  #tickets = 0;
  #heartbeat: LastBeat | undefined;
  #nextPost = -Infinity;
  readonly #newest = new Map<string, number>();
  #atStart: ReadonlyMap<string, number> | undefined;
  #completed = new Map<string, string[]>();
  /** Each with what to do if it has to wait. */
  readonly #openClaims = new IdMap<() => void>();
  readonly #claimsOut = new Semaphores(claimsPerAgent);
  /** Retries of one call take turns, so that its answer does not come back for all of them at once. */
  readonly #retries = new Semaphores(1);
  #stops = 0;

  constructor(private readonly options: LedgerOptions) {
    this.auditWriter = new AuditWriter(options.clock, (command) => this.#submit(command));
  }

  receive(report: RoundReport): void {
    this.#heartbeat = report.heartbeat ?? this.#heartbeat;
    for (const [scope, number] of report.newest ?? []) {
      if (number > (this.#newest.get(scope) ?? 0)) this.#newest.set(scope, number);
    }
    this.#atStart ??= new Map(this.#newest);
    if (report.completed) {
      this.#completed = new Map();
      for (const [agent, scope] of report.completed) {
        this.#completed.set(agent, [...(this.#completed.get(agent) ?? []), scope]);
      }
    }
    for (const ticket of report.queued ?? []) this.#openClaims.get(ticket)?.();
    for (const [ticket, result] of report.replies ?? []) this.#pending.take(ticket)?.resolve(result);
    for (const [ticket, failure] of report.failures ?? [])
      this.#pending.take(ticket)?.reject(new StoreUnavailable(failure));
  }

  /** The newest change that this process knows of. It may lag, which costs a "read it again" and nothing worse. */
  newest(scope: string): number {
    return Math.max(this.#newest.get(scope) ?? 0, this.options.peek?.(scope) ?? 0);
  }

  /** The time from which other gateways may give this grant up. Each heartbeat of the same process puts it off. */
  forwardBy({ forwardBy = Infinity, process }: Grant): number {
    const renewed = this.#heartbeat?.process === process ? this.#heartbeat?.aliveUntil : undefined;
    return Math.max(forwardBy, renewed ?? forwardBy);
  }

  /**
   * What a claim says of the views that it is based on. Only reads answered before `mark` count.
   *
   * A session that has no view of a resource is judged as its agent. If the agent has none either, the session may be
   * a client that has connected again since a restart, so siblings' changes from before the restart still count.
   */
  basisOf(
    mark: number,
    viewer: Viewer,
    scope: string,
    wants: readonly Want[],
    exactNames = (name: ResourceName): readonly ResourceName[] => [name],
    needs?: ReadonlyMap<ResourceName, Needs>,
  ): Basis {
    const seen: (Seen | undefined)[] = [];
    const observed: number[] = [];
    let former: (Former | undefined)[] | undefined;
    let asAgentAfter: (number | undefined)[] | undefined;
    let parts: (PartViews | undefined)[] | undefined;
    let guards: (number | undefined)[] | undefined;
    for (const [at, { name, check }] of wants.entries()) {
      const needed = needs?.get(name);
      if (needed) {
        const shown = viewsOfParts(this.views, mark, viewer, scope, needed.parts);
        if (shown.isAsAgent)
          (asAgentAfter ??= [])[at] = shown.views.every(Boolean) ? 0 : (this.#atStart?.get(scope) ?? 0);
        if (needed.guard) (guards ??= [])[at] = wants.findIndex((want) => want.name === needed.guard);
        (parts ??= [])[at] = shown;
        seen[at] = undefined;
        observed[at] = shown.number;
        continue;
      }
      const exact = exactNames(name);
      const knownTo = (who: string): Known =>
        // Files that share a name have a view each, and the oldest counts.
        exact
          .map((each) => this.moves.asOf(mark, who, scope, each))
          .reduce<Known | undefined>((one, other) => (one && one.number <= other.number ? one : other), undefined) ?? {
          number: 0,
        };
      let who = actorKey(viewer);
      let known = knownTo(who);
      if (!known.seen && exact.every((each) => this.#fallsBack(viewer, scope, each))) {
        who = agentKey(viewer);
        known = knownTo(who);
        (asAgentAfter ??= [])[at] = known.seen || check !== 'observed' ? 0 : (this.#atStart?.get(scope) ?? 0);
      }
      seen[at] = known.seen;
      observed[at] = known.number;
      const was = check !== 'none' && exact.length === 1 && this.moves.former(mark, who, scope, exact[0] ?? name, name);
      if (was) (former ??= [])[at] = was;
    }
    guards &&= guardsThatCount(guards, parts ?? []);
    return { seen, observed, former, asAgentAfter, parts, guards };
  }

  /** `onCancel` is given the way to leave the queue. A claim that is already granted stays so. */
  claim(claim: Claim, onCancel: (abandon: () => void) => void): Promise<Decision> {
    const stops = this.#stops;
    if (!claim.wants.some(({ hold }) => hold === 'once')) return this.#claim(claim, onCancel, stops);
    const { agent, scope, tool, argumentsDigest } = claim;
    const call = JSON.stringify([agent, scope, tool, argumentsDigest]);
    return this.#retries.run(call, () => this.#claim(claim, onCancel, stops));
  }

  async #claim(claim: Claim, onCancel: (abandon: () => void) => void, stops: number): Promise<Decision> {
    const sender = `${claim.agent}\0${claim.scope}`;
    const permit = this.#claimsOut.acquire(sender);
    if (permit) await permit;
    let isOut = true;
    const arrive = (): void => {
      if (isOut) this.#claimsOut.release(sender);
      isOut = false;
    };
    if (stops !== this.#stops) {
      arrive();
      return { kind: 'abandoned' };
    }
    const result = this.#submit(claim) as Promise<Decision>;
    const ticket = this.#tickets;
    this.#openClaims.add(ticket, arrive);
    onCancel(() => this.#abandon(ticket));
    try {
      return await result;
    } finally {
      this.#openClaims.take(ticket);
      arrive();
    }
  }

  /** Empties this process's queues, for a gateway that is stopping. */
  abandonAll(): void {
    this.#stops++;
    for (const ticket of this.#openClaims.ids()) this.#abandon(ticket);
  }

  /** Resolves once the command has committed. */
  run<Body extends Exclude<Command, Claim>>(command: Body): Promise<Results[Body['type']]> {
    return this.#submit(command) as Promise<Results[Body['type']]>;
  }

  /** Ends the holds that the agent had completed. Nearly every call has none, and then this costs one look-up. */
  moveOn(agent: string): Promise<Released[]> | undefined {
    const scopes = this.#completed.get(agent);
    if (!scopes) return undefined;
    const rounds = scopes.map((scope) => this.run({ type: 'move-on', scope, agent }));
    return Promise.all(rounds).then((released) => released.flat());
  }

  /** Releases a hold, settles an unknown outcome or reopens a `once`, and logs that an operator did. */
  operate(action: Omit<Operate, 'type'>): Promise<Results['operate']> {
    return this.run({ type: 'operate', ...action });
  }

  /** Holds and waiters of every gateway on the store. */
  async holds(filter: ListFilter): Promise<ListedHold[]> {
    return this.options.listings.listHolds(filter);
  }

  async onces(filter: ListFilter): Promise<ListedOnce[]> {
    return this.options.listings.listOnces(filter);
  }

  async pageOfHolds(filter: HoldPageFilter): Promise<HoldPage> {
    return this.options.listings.pageOfHolds(filter);
  }

  async pageOfOnces(filter: OncePageFilter): Promise<OncePage> {
    return this.options.listings.pageOfOnces(filter);
  }

  /** A session that read a file before a sibling moved it has had a view of it. */
  #fallsBack(viewer: Viewer, scope: string, exact: ResourceName): boolean {
    const names = this.moves.namesOf(agentKey(viewer), scope, exact);
    return names.every((name) => this.views.fallsBack(viewer, scope, name));
  }

  #abandon(ticket: number): void {
    if (this.#openClaims.get(ticket)) this.#post([ticket, { type: 'abandon' }]);
  }

  #submit(command: Command | AppendLog): Promise<Result> {
    const ticket = ++this.#tickets;
    this.#post([ticket, command]);
    return new Promise((resolve, reject) => this.#pending.add(ticket, { resolve, reject }));
  }

  /** What is submitted in one turn of the event loop leaves as one batch. */
  #post(submission: Submission): void {
    if (this.#batch.push(submission) > 1) return;
    const { clock, post } = this.options;
    clock.after(Math.max(0, Math.round(this.#nextPost - clock.now())), () => {
      const batch = this.#batch;
      this.#batch = [];
      const agents = new Set(batch.map(([, body]) => 'agent' in body && body.agent));
      if (agents.size >= pace.agents) this.#nextPost = clock.now() + pace.ms;
      post(batch);
    });
  }
}
