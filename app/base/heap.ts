// What keeps V8's heap small under a stream of short-lived calls.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** How far the heap may outgrow what is live before a full collection, in percent. V8 would allow up to 300. */
const growth = { usual: 40, amidLarge: 100 };
const allowGrowth = (percent: number): void => setFlagsFromString(`--heap-growing-percent=${percent}`);

/** Fits V8's collector to a relay, whose objects nearly all die with their call. */
export function tuneHeap(): void {
  // The first calls outlive the small young heap of a new process, and V8 would take theirs for long-lived objects.
  setFlagsFromString('--no-allocation-site-pretenuring');
  allowGrowth(growth.usual);
}

const everyBytes = 8 * 2 ** 20;
const lullMs = 1000;
let passed = 0;
let lull: NodeJS.Timeout | undefined;
let collect: ((options: { type: 'minor' }) => void) | undefined;

/**
 * Told of each message that passes through. Relaying a large one fills buffers but hardly any of the heap, so V8 would
 * leave them to a full collection, which costs more than the relaying. A minor one frees them for next to nothing.
 */
export function collectAfter(bytes: number): void {
  if (bytes < 2 ** 16 || (passed += bytes) < everyBytes) return;
  passed = 0;
  if (!collect) {
    setFlagsFromString('--expose-gc');
    collect = runInNewContext('gc') as NonNullable<typeof collect>;
  }
  // Buffers count as growth, and a few large messages would use up the usual share between two minor collections.
  allowGrowth(growth.amidLarge);
  clearTimeout(lull);
  lull = setTimeout(allowGrowth, lullMs, growth.usual).unref();
  // By then this message has usually gone too.
  setImmediate(collect, { type: 'minor' });
}

// Two collections for items that come and go with every call. A Map or Set is wrong for that: V8 links each table
// that it outgrows to the next, so the items of finished calls would live on until a full collection.

/** Items in order of arrival. Removing one takes time in proportion to the rest. */
export class OrderedSet<Item> implements Iterable<Item> {
  readonly #items: Item[] = [];

  get size(): number {
    return this.#items.length;
  }

  add(item: Item): void {
    this.#items.push(item);
  }

  findLast(isMeant: (item: Item) => boolean): Item | undefined {
    return this.#items.findLast(isMeant);
  }

  delete(item: Item): boolean {
    const items = this.#items;
    const found = items.indexOf(item);
    if (found < 0) return false;
    for (let at = found + 1; at < items.length; at++) items[at - 1] = items[at] as Item;
    items.pop();
    return true;
  }

  /** Goes through those that were there when it began. */
  [Symbol.iterator](): Iterator<Item> {
    return this.#items.slice().values();
  }
}

/** Items by a number that is used once. */
export class IdMap<Item> {
  readonly #items: Record<number, Item> = {};
  size = 0;

  get(id: number): Item | undefined {
    return this.#items[id];
  }

  add(id: number, item: Item): void {
    this.#items[id] = item;
    this.size++;
  }

  take(id: number): Item | undefined {
    const item = this.#items[id];
    if (item === undefined) return undefined;
    delete this.#items[id];
    this.size--;
    return item;
  }

  ids(): number[] {
    return Object.keys(this.#items).map(Number);
  }
}
