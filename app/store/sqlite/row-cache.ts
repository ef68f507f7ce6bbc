import { ancestorsOf } from '../../ledger/resource.js';
import type { Fact, Hold, ScopeChanges } from '../../ledger/store.js';

/** Rows are forgotten once about this much has been added. Queues stay, since their calls are in memory anyway. */
const trimBytes = 4 * 2 ** 20;
const rowBytes = 200;

/** All the holds on one name. */
export interface NameRows {
  held: readonly Hold[];
  /** The waiting rows by their calls, in order of place. */
  queue: Map<string, Hold> | undefined;
  /** No place in the queue is later. */
  lastPlace: number;
  /** Set while no hold is beneath this name. */
  isLeaf: boolean;
}

const byPlace = (one: Hold, other: Hold): number => (one.place ?? 0) - (other.place ?? 0);

function setQueue(rows: NameRows, waiting: Hold[]): void {
  rows.queue = waiting.length === 0 ? undefined : new Map(waiting.sort(byPlace).map((hold) => [hold.call, hold]));
  rows.lastPlace = waiting.at(-1)?.place ?? 0;
}

function remove(rows: NameRows, call: string): void {
  if (!rows.queue?.delete(call)) rows.held = rows.held.filter((hold) => hold.call !== call);
  else if (rows.queue.size === 0) setQueue(rows, []);
}

function put(rows: NameRows, hold: Hold): void {
  const { call, state, place = 0 } = hold;
  if (state === 'waiting' && rows.queue?.get(call)?.place === place) return void rows.queue.set(call, hold);
  remove(rows, call);
  if (state !== 'waiting') rows.held = [...rows.held, hold];
  else if (!rows.queue || place < rows.lastPlace) setQueue(rows, [...(rows.queue?.values() ?? []), hold]);
  else {
    rows.queue.set(call, hold);
    rows.lastPlace = place;
  }
}

/**
 * Rows of one scope, as they were at one revision. Every round that writes raises the revision, so they are the
 * store's own for as long as its head, read under its lock, still has that one.
 */
export class RowCache {
  #names = new Map<string, NameRows>();
  readonly #facts = new Map<string, Fact | null>();
  #added = 0;

  constructor(public revision: number) {}

  holdsOn(name: string, load: (name: string) => Hold[]): NameRows {
    let rows = this.#names.get(name);
    if (rows) return rows;
    const holds = load(name);
    rows = { held: holds.filter(({ state }) => state !== 'waiting'), queue: undefined, lastPlace: 0, isLeaf: false };
    if (rows.held.length < holds.length)
      setQueue(
        rows,
        holds.filter(({ state }) => state === 'waiting'),
      );
    this.#names.set(name, rows);
    this.#added += rowBytes + name.length;
    for (const hold of holds) this.#count(hold);
    return rows;
  }

  fact(key: string, load: (key: string) => Fact | null): Fact | null {
    let fact = this.#facts.get(key);
    if (fact === undefined) this.#setFact(key, (fact = load(key)));
    return fact;
  }

  /** For a round that has committed. */
  apply({ head, holds, facts }: ScopeChanges): void {
    this.revision = head.revision;
    for (const { name, call } of holds.removed) {
      const rows = this.#names.get(name);
      if (rows) remove(rows, call);
    }
    for (const hold of holds.put) {
      const rows = this.#names.get(hold.name);
      if (rows) put(rows, hold);
      this.#count(hold);
      for (const ancestor of ancestorsOf(hold.name)) {
        const above = this.#names.get(ancestor);
        if (above) above.isLeaf = false;
      }
    }
    for (const { key } of facts.removed) this.#facts.delete(key);
    for (const fact of facts.put) this.#setFact(fact.key, fact);
  }

  trim(): void {
    if (this.#added < trimBytes) return;
    this.#added = 0;
    this.#facts.clear();
    this.#names = new Map([...this.#names].filter(([, { queue }]) => queue));
  }

  #count({ name, answer }: Hold): void {
    this.#added += rowBytes + name.length + (answer?.text.length ?? 0);
  }

  #setFact(key: string, fact: Fact | null): void {
    this.#facts.set(key, fact);
    this.#added += rowBytes + key.length;
  }
}
