import type { Alarms } from '../base/alarms.js';
import type { Clock } from '../base/clock.js';
import { messageOf } from '../base/error.js';
import {
  type AppendLog,
  type Claim,
  type Command,
  type Result,
  type RoundReport,
  type StoreFailure,
  settlement,
} from './commands.js';
import type { Progress, Waiting } from './core/claims.js';
import { costOf, lesserSettlements, type RoundCost, RoundTooLarge, roundLimits, withinLimits } from './round-limits.js';
import { type Hold, RolledBack, type RowChanges } from './store.js';
import { Waiters } from './waiters.js';

const retryMs = { first: 250, longest: 2000 };
/** How long the caller of a settlement waits for a failing store. The settlement itself is tried until it commits. */
const settleWaitMs = 10_000;
/** Rounds that do nothing but fail are split for this long. After that the store counts as failed. */
const splitMs = 5000;
/** How long a settlement fails by itself, on a store that takes other writes, before less of it is tried. */
const insistMs = 5000;

/** The commands that may end a hold which they do not name as a want. */
const freeing = new Set<Command['type']>(['move-on', 'sweep', 'operate', 'end-turns', 'unreserve', 'stream']);

interface Job {
  /** Absent when nobody waits for the result. */
  ticket: number | undefined;
  body: Command | AppendLog;
  readonly queued: number;
  readonly cost: RoundCost;
  /** The most commands in its next round: half of those in its last, if that failed. */
  company: number;
  /** Its failures in a row, each in a round of its own, and when the second was. The first may be an outage's. */
  strikes: number;
  struckSince?: number | undefined;
}

type WaitingJob = Job & { body: Claim };

export type RoundResults = ReadonlyMap<Command | AppendLog, Result | Progress>;

export interface Committed {
  readonly results: RoundResults;
  /** For each scope: what this round did to its holds, and whether another process had changed it first. */
  readonly scopes: readonly (readonly [scope: string, holds: RowChanges<Hold> | undefined, hadMoved: boolean])[];
  readonly progress: Pick<RoundReport, 'newest' | 'completed'>;
}

interface QueueHost {
  readonly clock: Clock;
  readonly alarms: Alarms;
  readonly partition: string;
  /** Runs one round. It may reach the disk once `accepts` has said so. If that says no, it gives nothing. */
  commit(
    bodies: readonly (Command | AppendLog)[],
    accepts: (results: RoundResults) => boolean,
  ): Promise<Committed | undefined>;
  report(report: RoundReport): void;
  /** The store failed, or with `undefined`, works again. */
  fault(cause: string | undefined): void;
}

/**
 * Runs one round at a time. Commands that arrive meanwhile form the next, together with the waiters that may now go,
 * as far as `roundLimits` allows.
 *
 * A round that fails is halved until one command fails alone. A probe then tells whether the fault is that command's
 * or the store's. Only the store's makes the queue refuse writes, until a later probe commits.
 */
export class RoundQueue {
  #queue: Job[] = [];
  readonly #waiters = new Map<string, Waiters<WaitingJob>>();
  #running: readonly Job[] = [];
  /** Settlements that failed alone. They sit out between tries, and their resources stay held. */
  readonly #setAside = new Set<Job>();
  readonly #abandoned = new Set<number>();
  #scheduled = false;
  #fault: string | undefined;
  #failingSince: number | undefined;
  /** The cause of the last failure that a probe showed not to be the store's. */
  #excused: string | undefined;

  constructor(private readonly host: QueueHost) {}

  get idle(): boolean {
    return !this.#scheduled;
  }

  get fault(): string | undefined {
    return this.#fault;
  }

  get hasWaiters(): boolean {
    return [...this.#waiters.values()].some(({ size }) => size > 0);
  }

  add(ticket: number | undefined, body: Command | AppendLog): void {
    if (this.#fault === undefined || body.type === 'settle') {
      this.#queue.push(this.#job(ticket, body.type === 'settle' ? withinLimits(body) : body));
      this.wake();
    } else if (ticket !== undefined) {
      this.host.report({ failures: [[ticket, { cause: this.#fault, maybeCommitted: false }]] });
    }
  }

  abandon(ticket: number): void {
    const isMeant = (job: Job): boolean => job.ticket === ticket;
    const isWaiting = [...this.#waiters.values()].some((waiters) => waiters.wake(isMeant) > 0);
    if (!isWaiting && !this.#queue.some(isMeant) && !this.#running.some(isMeant)) return;
    this.#abandoned.add(ticket);
    this.wake();
  }

  /** Another process has changed this scope, so any of its waiters may be able to go. */
  moved(scope: string): void {
    this.#waitersIn(scope).wakeAll();
  }

  /** For when it cannot be learned which scopes have moved. */
  wakeAllWaiters(): void {
    for (const waiters of this.#waiters.values()) waiters.wakeAll();
    this.wakeWaiters();
  }

  /** Asks for a round if a waiter's time is up, or its scope has moved. */
  wakeWaiters(): void {
    for (const waiters of this.#waiters.values()) waiters.wakeOverdue(this.host.clock.now());
    if (this.#waitersAreDue) this.wake();
  }

  /** Asks for a round, even an empty one. */
  wake(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    this.host.clock.after(this.#fault === undefined ? 0 : retryMs.first, () => void this.#turn());
  }

  get #waitersAreDue(): boolean {
    return [...this.#waiters.values()].some(({ areDue }) => areDue);
  }

  #waitersIn(scope: string): Waiters<WaitingJob> {
    let waiters = this.#waiters.get(scope);
    if (!waiters) this.#waiters.set(scope, (waiters = new Waiters()));
    return waiters;
  }

  /** Waiters join the round that may free their resource, so that a hand-over costs one commit. */
  #foresee(body: Command | AppendLog): void {
    if (body.type === 'settle' || body.type === 'finish') this.#waiters.get(body.scope)?.walk(body.wants);
    else if (body.type !== 'log' && freeing.has(body.type)) this.#waiters.get(body.scope)?.walk();
  }

  #job(ticket: number | undefined, body: Command | AppendLog): Job {
    return {
      ticket,
      body,
      queued: this.host.clock.now(),
      cost: costOf(body),
      company: roundLimits.commands,
      strikes: 0,
    };
  }

  async #turn(): Promise<void> {
    if (this.#fault === undefined) await this.#round(this.#take());
    else {
      const cause = await this.#probe(`the store works again after: ${this.#fault}`);
      if (cause === undefined) this.#setFault(undefined);
      else this.#refuseAll(cause);
    }
    this.#running = [];
    this.#scheduled = false;
    if (this.#queue.length > 0 || this.#fault !== undefined || this.#waitersAreDue) this.wake();
  }

  /** Waiters go to the back of the queue. Their order among themselves is in the store, so any may be left for later. */
  #take(): Job[] {
    // Not when a command arrives: a round that is running then still sees the hold, and would end the walk.
    for (const { body } of this.#queue) this.#foresee(body);
    for (const waiters of this.#waiters.values()) for (const job of waiters.takeDue()) this.#queue.push(job);
    let [count, rows, bytes, company] = [0, 0, 0, Infinity];
    for (const job of this.#queue) {
      rows += job.cost.rows;
      bytes += job.cost.bytes;
      company = Math.min(company, job.company);
      if (count > 0 && (count >= company || rows > roundLimits.rows || bytes > roundLimits.bytes)) break;
      count++;
    }
    return this.#queue.splice(0, count);
  }

  async #round(jobs: readonly Job[]): Promise<void> {
    this.#running = jobs;
    for (const job of jobs) {
      const abandoned = job.ticket !== undefined && this.#abandoned.has(job.ticket);
      if (abandoned && job.body.type === 'claim') job.body = { ...job.body, abandoned };
    }

    const began = this.host.clock.now();
    let decided = false;
    try {
      const bodies = jobs.map(({ body }) => body);
      const committed = await this.host.commit(bodies, (results) => (decided = !this.#overtakes(results)));
      if (committed) this.#answer(jobs, committed);
      else this.#queue.unshift(...jobs);
      this.#failingSince = undefined;
    } catch (error) {
      for (const job of jobs) job.company = Math.ceil(jobs.length / 2);
      if (error instanceof RoundTooLarge) return void this.#queue.unshift(...jobs);
      this.#failingSince ??= began;
      const maybeCommitted = decided && !(error instanceof RolledBack);
      await this.#recover(
        jobs,
        { cause: messageOf(error), maybeCommitted },
        this.host.clock.now() - this.#failingSince,
      );
    }
  }

  /**
   * A holder, and a claim that may not wait, pass all waiters. Only the order of judging keeps them behind their own
   * agent's, so a round that has left one of those out is made again with it.
   */
  #overtakes(results: RoundResults): boolean {
    let overtakes = false;
    for (const [body, result] of results) {
      const isGranted = body.type === 'claim' && (result as Progress).kind === 'grant';
      if (isGranted && this.#waiters.get(body.scope)?.wakeBefore(body)) overtakes = true;
    }
    return overtakes;
  }

  #answer(jobs: readonly Job[], { results, scopes, progress }: Committed): void {
    const replies: [number, Result][] = [];
    const waiting: [WaitingJob, Waiting][] = [];
    let queued: number[] | undefined;
    for (const job of jobs) {
      const { ticket, body } = job;
      const result = results.get(body) ?? null;
      if (body.type === 'claim' && result && 'place' in result) {
        if (body.place === undefined && ticket !== undefined) (queued ??= []).push(ticket);
        const waiter = { ...job, body: { ...body, place: result.place }, company: roundLimits.commands };
        if (ticket !== undefined && this.#abandoned.has(ticket)) this.#queue.push(waiter);
        else waiting.push([waiter, result]);
      } else if (job.ticket !== undefined) {
        replies.push([job.ticket, result as Result]);
        this.#abandoned.delete(job.ticket);
      }
      if (job.body.type === 'sweep' || job.body.type === 'prune') this.host.alarms.clear(this.#alarm(job.body.type));
      else if (this.#setAside.delete(job) && this.#setAside.size === 0) this.host.alarms.clear(this.#alarm('outcome'));
    }
    for (const [scope, holds, hadMoved] of scopes) {
      const waiters = this.#waitersIn(scope);
      if (hadMoved && waiters.size > 0) waiters.wakeAll();
      waiters.afterRound(
        waiting.filter(([{ body }]) => body.scope === scope),
        holds,
      );
    }
    this.host.report({ ...progress, replies, queued });
  }

  async #recover(jobs: readonly Job[], failure: StoreFailure, failingMs: number): Promise<void> {
    const { cause, maybeCommitted } = failure;
    const inTime = failingMs < splitMs;
    if (inTime && jobs.length > 1 && !maybeCommitted) return void this.#queue.unshift(...jobs);

    const lone = jobs.length === 1 ? jobs[0] : undefined;
    // Work that comes back by itself, and fails as it did before, would fill the log with probes.
    const isRepeat = lone !== undefined && lone.ticket === undefined && cause === this.#excused;
    let fault: string | undefined = cause;
    if (isRepeat) fault = undefined;
    else if (inTime && jobs.length > 0) fault = await this.#probe(`a round failed: ${cause}`);
    this.#failingSince = undefined;
    if (fault === undefined) this.#excused = cause;

    const retries = this.#dispose(jobs, { ...failure, rejected: lone !== undefined && fault === undefined });
    if (lone?.body.type === 'sweep' || lone?.body.type === 'prune') {
      this.host.alarms.failed(this.#alarm(lone.body.type), `the store rejects a ${lone.body.type}`, cause);
    }
    for (const job of retries.toReversed()) {
      if (job === lone) this.#strike(job, cause);
      else this.#queue.unshift(job);
    }
    if (fault !== undefined) this.#refuseAll(fault);
  }

  /** Gives the store's fault, if it has one. An empty transaction succeeds on a full disk, so a probe logs something. */
  async #probe(detail: string): Promise<string | undefined> {
    const { clock } = this.host;
    const entries = [{ id: clock.newId(), time: clock.wall(), kind: 'anomaly', detail }] as const;
    try {
      const committed = await this.host.commit([{ type: 'log', entries }], () => true);
      if (committed) this.#answer([], committed);
      return undefined;
    } catch (error) {
      // While the store is away, a settlement's failures say nothing about it.
      for (const job of this.#setAside) [job.strikes, job.struckSince] = [0, undefined];
      this.#excused = undefined;
      return messageOf(error);
    }
  }

  /** Sets aside a settlement that has failed alone, and in the end tries less of it. */
  #strike(job: Job, cause: string): void {
    const { clock, alarms } = this.host;
    if (++job.strikes > 1) job.struckSince ??= clock.now();
    let tries = [job];
    if (job.body.type === 'settle' && clock.now() - (job.struckSince ?? Infinity) >= insistMs) {
      const { agent, tool, call } = job.body;
      const what = `what became of ${agent}'s ${tool} (${call}) cannot be stored, so its resources stay held`;
      alarms.raise(this.#alarm('outcome'), `${what}: ${cause}`);
      const lesser = lesserSettlements(job.body);
      // A caller who still waits is answered when one settlement commits, so that one must be whole.
      if (lesser[0] !== job.body && (lesser.length === 1 || job.ticket === undefined)) {
        this.#setAside.delete(job);
        tries = lesser.map((body) => ({ ...job, body, cost: costOf(body), strikes: 1 }));
      }
    }
    for (const next of tries) {
      this.#setAside.add(next);
      clock.after(Math.min(retryMs.first * 2 ** (next.strikes - 1), retryMs.longest), () => {
        this.#queue.push(next);
        this.wake();
      });
    }
  }

  /** Gives what to try again: settlements, and the withdrawal of each claim that may have left a row. All else fails. */
  #dispose(jobs: readonly Job[], how: StoreFailure): Job[] {
    const now = this.host.clock.now();
    const failures: [number, StoreFailure][] = [];
    const retries: Job[] = [];
    for (const job of jobs) {
      const { ticket, body } = job;
      if (body.type === 'settle') retries.push(job);
      if (body.type === 'claim' && (how.maybeCommitted || body.place !== undefined)) {
        retries.push(this.#job(undefined, settlement(body, body.wants, 'withdrawn')));
      }
      if (ticket === undefined || (body.type === 'settle' && now - job.queued < settleWaitMs)) continue;
      failures.push([ticket, how]);
      this.#abandoned.delete(ticket);
      job.ticket = undefined;
    }
    if (failures.length > 0) this.host.report({ failures });
    return retries;
  }

  #refuseAll(cause: string): void {
    this.#setFault(cause);
    const waiting = [...this.#waiters.values()].flatMap((waiters) => waiters.takeAll());
    this.#queue = this.#dispose([...this.#queue, ...waiting], { cause, maybeCommitted: false });
  }

  #setFault(cause: string | undefined): void {
    if (cause !== this.#fault) this.host.fault(cause);
    this.#fault = cause;
  }

  #alarm(kind: string): string {
    return this.host.partition === '' ? kind : `${kind} in ${this.host.partition}`;
  }
}
