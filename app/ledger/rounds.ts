import type { Loggable } from '../audit/entry.js';
import { Alarms } from '../base/alarms.js';
import type { Clock } from '../base/clock.js';
import type { Verifier } from '../verifier/verifier.js';
import type { AppendLog, Command, Result, RoundReport, Submission } from './commands.js';
import type { Progress } from './core/claims.js';
import { queryFor } from './core/query.js';
import type { LedgerConfig } from './core/scope.js';
import { type Step, step } from './core/step.js';
import { Pruning } from './pruning.js';
import { loneAnswerBytes, RoundTooLarge, roundLimits } from './round-limits.js';
import { type Committed, RoundQueue, type RoundResults } from './round-queue.js';
import type { LedgerStore, ScopeHead, StoreStatus } from './store.js';

/** How often the store is polled for timers, dead processes and other processes' rounds. */
const pollMs = { idle: 200, withWaiters: 10 };

export interface RoundsOptions {
  readonly store: LedgerStore;
  readonly verifier: Pick<Verifier, 'arbitrate'>;
  readonly clock: Clock;
  readonly config: LedgerConfig;
  readonly report: (report: RoundReport) => void;
  /** The store failed, or with `undefined`, works again. */
  readonly onFault: (cause: string | undefined) => void;
  readonly alarms?: Alarms;
}

/** The store's side of the ledger: groups commands into rounds, runs the core on each, and keeps time moving. */
export class Rounds {
  config: LedgerConfig;
  readonly #queues = new Map<string, RoundQueue>();
  readonly #heads = new Map<string, ScopeHead>();
  readonly #pruning: Pruning;
  readonly #alarms: Alarms;
  /** Keyed by its own JSON, so that a pair is there once. */
  #completed = new Map<string, readonly [agent: string, scope: string]>();
  /** Counts this process's rounds that completed a hold, so that an older poll cannot undo what they reported. */
  #completions = 0;
  /** The next poll. Absent while one runs. */
  #nextPoll: { readonly due: number; readonly cancel: () => void } | undefined;
  /** The soonest that a poll was asked for while one ran, which may have looked too early. */
  #askedMs = Infinity;
  #stopped = false;

  constructor(private readonly options: RoundsOptions) {
    this.config = options.config;
    this.#alarms = options.alarms ?? new Alarms();
    this.#pruning = new Pruning(options.store);
  }

  /** Resolves once the calling thread has been told where the ledger stands. */
  async start(): Promise<void> {
    this.options.store.watch(() => this.#pollWithin(0));
    await this.#poll();
    this.options.report({});
  }

  submit(submissions: readonly Submission[]): void {
    for (const [ticket, body] of submissions) {
      if (body.type === 'abandon') for (const queue of this.#queues.values()) queue.abandon(ticket);
      else this.#queue(body.type === 'log' ? '' : body.scope).add(ticket, body);
    }
  }

  /** Why writes are being refused, if they are. */
  get fault(): string | undefined {
    return [...this.#queues.values()].find((queue) => queue.fault !== undefined)?.fault;
  }

  /** Resolves when every command so far has had its round, or the store has failed. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#nextPoll?.cancel();
    while ([...this.#queues.values()].some((queue) => !queue.idle && queue.fault === undefined)) {
      await new Promise<void>((resolve) => this.options.clock.after(1, resolve));
    }
  }

  #queue(scope: string): RoundQueue {
    const { store, clock, report, onFault } = this.options;
    const key = store.partition(scope);
    let queue = this.#queues.get(key);
    if (!queue) {
      queue = new RoundQueue({
        clock,
        report,
        fault: onFault,
        alarms: this.#alarms,
        partition: key,
        commit: (bodies, accepts) => this.#commit(key, bodies, accepts),
      });
      this.#queues.set(key, queue);
    }
    return queue;
  }

  async #commit(
    partition: string,
    bodies: readonly (Command | AppendLog)[],
    accepts: (results: RoundResults) => boolean,
  ): Promise<Committed | undefined> {
    const { store, clock, verifier } = this.options;
    const logged: Loggable[] = [];
    // A scope with a queue of its own is locked even for a probe, which must fail if the lock cannot be had.
    const byScope = new Map<string, Command[]>(partition === '' ? [] : [[partition, []]]);
    for (const body of bodies) {
      if (body.type === 'log') for (const entry of body.entries) logged.push(entry);
      else if (!byScope.get(body.scope)?.push(body)) byScope.set(body.scope, [body]);
    }
    const queries = [...byScope].map(([scope, commands]) => queryFor(scope, commands));

    let steps: (readonly [string, Step])[] = [];
    let results: RoundResults | undefined;
    const decide: Parameters<LedgerStore['round']>[1] = (rows, presence) => {
      if (bodies.length > 1 && rows.some(({ answersWithheld }) => answersWithheld)) throw new RoundTooLarge();
      const now = presence.readings.get(presence.clock) ?? clock.now();
      const context = {
        ...presence,
        now,
        wall: clock.wall(),
        config: this.config,
        verifier,
        newId: () => clock.newId(),
      };
      steps = rows.map((loaded, index) => {
        const scope = queries[index]?.scope ?? '';
        return [scope, step(scope, loaded, byScope.get(scope) ?? [], context)];
      });
      const all = new Map<Command, Result | Progress>();
      for (const [, own] of steps) for (const [command, result] of own.results) all.set(command, result);
      // Throwing would cost a connection to PostgreSQL.
      if (!accepts(all)) return { changes: [], entries: [] };
      results = all;
      return {
        changes: steps.flatMap(([, { changes }]) => changes ?? []),
        entries: logged.concat(...steps.map(([, { entries }]) => entries)),
      };
    };
    await store.round(queries, decide, bodies.length > 1 ? roundLimits.bytes : loneAnswerBytes);
    return results && this.#committed(steps, results);
  }

  #committed(steps: readonly (readonly [string, Step])[], results: RoundResults): Committed {
    let completionsMoved = false;
    const scopes: Committed['scopes'][number][] = [];
    for (const [scope, { results: own, head, changes }] of steps) {
      const loaded = changes ? head.revision - 1 : head.revision;
      scopes.push([scope, changes?.holds, loaded !== this.#heads.get(scope)?.revision]);
      this.#heads.set(scope, head);
      for (const [command, result] of own) {
        if (command.type === 'claim' && result && 'place' in result) this.#pollWithin(pollMs.withWaiters);
        if (command.type !== 'move-on') continue;
        this.#completed.delete(JSON.stringify([command.agent, scope]));
        completionsMoved = true;
      }
      for (const { agent, state } of changes?.holds.put ?? []) {
        if (state !== 'complete') continue;
        this.#completed.set(JSON.stringify([agent, scope]), [agent, scope]);
        completionsMoved = true;
      }
    }
    if (completionsMoved) this.#completions++;
    const newest = steps.map(([scope, { head }]) => [scope, head.newest] as const);
    return {
      results,
      scopes,
      progress: { newest, completed: completionsMoved ? [...this.#completed.values()] : undefined },
    };
  }

  #pollWithin(ms: number): void {
    if (!this.#nextPoll) this.#askedMs = Math.min(this.#askedMs, ms);
    else if (this.#nextPoll.due > this.options.clock.now() + ms) {
      this.#nextPoll.cancel();
      this.#schedulePoll(ms);
    }
  }

  #schedulePoll(ms: number): void {
    const { clock } = this.options;
    if (!this.#stopped) this.#nextPoll = { due: clock.now() + ms, cancel: clock.after(ms, () => void this.#poll()) };
  }

  async #poll(): Promise<void> {
    this.#nextPoll = undefined;
    this.#askedMs = Infinity;
    const completions = this.#completions;
    try {
      const status = await this.options.store.poll();
      if (status.heartbeat) this.options.report({ heartbeat: status.heartbeat });
      this.#wakeWaiters(status);
      this.#publish(status, completions === this.#completions);
      if (!this.config.passive) await this.#maintain(status);
      this.#alarms.clear('poll');
    } catch (error) {
      this.#alarms.failed('poll', 'the store cannot be polled, so holds may outlast their time', error);
      // If the whole store has failed, a round finds that out, and writes are then refused at once.
      this.#queue('').wake();
      for (const queue of this.#queues.values()) queue.wakeAllWaiters();
    }
    const waiters = [...this.#queues.values()].some((queue) => queue.hasWaiters);
    this.#schedulePoll(Math.min(this.#askedMs, waiters ? pollMs.withWaiters : pollMs.idle));
  }

  #wakeWaiters({ heads }: StoreStatus): void {
    for (const [scope, { revision }] of heads) {
      const hasMoved = revision > (this.#heads.get(scope)?.revision ?? 0);
      if (hasMoved) this.#queues.get(this.options.store.partition(scope))?.moved(scope);
    }
    for (const queue of this.#queues.values()) queue.wakeWaiters();
  }

  #publish({ heads, completed }: StoreStatus, completedIsCurrent: boolean): void {
    const newest: [string, number][] = [];
    for (const [scope, head] of heads) {
      const known = this.#heads.get(scope);
      if (head.revision <= (known?.revision ?? 0)) continue;
      this.#heads.set(scope, head);
      if (head.newest !== known?.newest) newest.push([scope, head.newest]);
    }
    const pairs = new Map(completed.map((pair) => [JSON.stringify(pair), pair]));
    const same = pairs.size === this.#completed.size && [...pairs.keys()].every((key) => this.#completed.has(key));
    const moved = completedIsCurrent && !same;
    if (moved) this.#completed = pairs;
    if (moved || newest.length > 0) this.options.report({ newest, completed: moved ? completed : undefined });
  }

  async #maintain({ heads, due }: StoreStatus): Promise<void> {
    for (const scope of due) this.#queue(scope).add(undefined, { type: 'sweep', scope });
    for (const [scope, head] of heads) {
      const prune = await this.#pruning.next(scope, head, this.config.limits.facts);
      if (prune) this.#queue(scope).add(undefined, prune);
    }
  }
}
