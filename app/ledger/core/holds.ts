import type { Claimant } from '../commands.js';
import { NameIndex } from '../name-index.js';
import { type Extent, overlap, type ResourceName } from '../resource.js';
import type { AsideState, Hold, Presence, ScopeRows } from '../store.js';
import type { Author } from './history.js';
import { Table } from './table.js';

const keyOf = ({ call, name }: Pick<Hold, 'call' | 'name'>): string => `${call} ${name}`;

/** Whether the hold has outlived the call that took it. */
export function isLasting({ state }: Hold): boolean {
  return state === 'kept' || state === 'complete';
}

/** Whether a hold that has outlived its call keeps this actor from writing. */
export function keepsOut(hold: Hold, { agent, actor }: Author): boolean {
  if (hold.agent !== agent) return true;
  // Some clients open a session for every call, and would be kept out by their own last one.
  return hold.actor !== undefined && hold.actor !== actor && (!hold.session || hold.process !== undefined);
}

/** Whether the claimant is its agent, or a session that is judged as its agent on some resource. */
export function isAsAgent({ actor, asAgentAfter }: Claimant): boolean {
  return actor === undefined || (asAgentAfter?.some((after) => after !== undefined) ?? false);
}

/** For a turn, a place or a reservation. */
export function isOwnedBy(hold: Hold, claimant: Claimant): boolean {
  if (hold.agent !== claimant.agent) return false;
  if (hold.actor === claimant.actor || (hold.session && claimant.anySession)) return true;
  return hold.asAgent === true && isAsAgent(claimant);
}

export function isDue({ timer, process }: Hold, { readings, gone }: Presence): boolean {
  return (process !== undefined && gone.has(process)) || hasRunOut(timer, readings);
}

export function hasRunOut(timer: Hold['timer'], readings: Presence['readings']): boolean {
  return timer !== undefined && (readings.get(timer.clock) ?? -Infinity) >= timer.deadline;
}

/** The holds that a round loaded. Waiters are kept apart: they hold nothing, and there may be many. */
export class Holds {
  readonly table: Table<Hold>;
  readonly #held = new NameIndex<Hold>();
  readonly #waiting = new NameIndex<Hold>();
  /** Turns and reservations: by name, and by state and agent. */
  readonly #guards = new NameIndex<Hold>();
  readonly #guardsOf = new Map<string, Set<Hold>>();
  readonly #aside = new NameIndex<Hold>();

  /** A round reads no more of a stored queue than it needs. */
  readonly #queues: ScopeRows['queues'];
  readonly #queued = new NameIndex<Extent>();

  constructor({ holds, queues }: ScopeRows) {
    this.table = new Table(holds, keyOf);
    for (const hold of holds) this.#file(hold);
    this.#queues = queues;
    for (const name of queues?.keys() ?? []) this.#queued.add({ name, tree: true });
  }

  get(call: string, name: ResourceName): Hold | undefined {
    const queued = this.#queues?.get(name)?.get(call);
    if (queued) this.table.load(queued);
    return this.table.get(keyOf({ call, name }));
  }

  on(name: ResourceName): Hold[] {
    return this.#held.on(name);
  }

  lastingOf(agent: string): Hold[] {
    return this.#held.all().filter((hold) => hold.agent === agent && isLasting(hold));
  }

  overlapping(extent: Extent): Hold[] {
    return this.#held.overlapping(extent);
  }

  /** A waiter for any part of `extent`, whose place is before `place`, and that `counts`. */
  waiterBefore(place: number, extent: Extent, counts: (waiter: Hold) => boolean): Hold | undefined {
    const isBefore = (waiter: Hold): boolean => (waiter.place ?? 0) < place;
    for (const { name } of this.#queued.overlapping(extent)) {
      for (const waiter of this.#queues?.get(name)?.values() ?? []) {
        if (!isBefore(waiter)) break;
        if (overlap(waiter, extent) && this.get(waiter.call, name) === waiter && counts(waiter)) return waiter;
      }
    }
    return this.#waiting.overlapping(extent).find((waiter) => isBefore(waiter) && counts(waiter));
  }

  /** False if this round has met no turn and no reservation. */
  get hasGuards(): boolean {
    return this.#guardsOf.size > 0;
  }

  guarding(extent: Extent): Hold[] {
    return this.#guards.overlapping(extent);
  }

  of(agent: string, state: 'turn' | 'reserved'): Hold[] {
    return this.#guardsOf.size === 0 ? [] : [...(this.#guardsOf.get(`${state} ${agent}`) ?? [])];
  }

  aside(extent: Extent, state: AsideState): Hold[] {
    return this.#aside.overlapping(extent).filter((hold) => hold.state === state);
  }

  /** Every round on the name loads these rows, so past `most` of one agent's, its oldest goes. */
  putAside(hold: Hold, most: number): void {
    const { name, agent, state, call } = hold;
    const others = this.#aside
      .on(name)
      .filter((row) => row.agent === agent && row.state === state && row.call !== call);
    others.sort((one, other) => (one.call < other.call ? 1 : -1));
    for (const old of others.slice(most - 1)) this.remove(old);
    this.put(hold);
  }

  put(hold: Hold): void {
    const earlier = this.get(hold.call, hold.name);
    if (earlier) this.#unfile(earlier);
    this.table.put(hold);
    this.#file(hold);
  }

  remove(hold: Hold): void {
    this.#unfile(hold);
    this.table.remove(keyOf(hold));
  }

  #file(hold: Hold): void {
    const index = this.#indexOf(hold);
    index.add(hold);
    if (index !== this.#guards) return;
    const key = `${hold.state} ${hold.agent}`;
    if (!this.#guardsOf.get(key)?.add(hold)) this.#guardsOf.set(key, new Set([hold]));
  }

  #unfile(hold: Hold): void {
    const index = this.#indexOf(hold);
    index.delete(hold);
    if (index === this.#guards) this.#guardsOf.get(`${hold.state} ${hold.agent}`)?.delete(hold);
  }

  #indexOf({ state }: Hold): NameIndex<Hold> {
    if (state === 'waiting') return this.#waiting;
    if (state === 'turn' || state === 'reserved') return this.#guards;
    return state === 'away' || state === 'lapsed' || state === 'unheard' ? this.#aside : this.#held;
  }
}
