/** Keys that are not in use are forgotten only past this many, since most are about to be used again. */
const idleKeys = 256;

/** A semaphore for each key. */
export class Semaphores {
  readonly #byKey = new Map<string, { running: number; readonly waiting: (() => void)[] }>();

  constructor(private readonly permits: number) {}

  /** Gives nothing if the key has a permit free. Otherwise the promise resolves after those who came before have had one. */
  acquire(key: string): Promise<void> | undefined {
    const state = this.#byKey.get(key);
    if (!state) this.#byKey.set(key, { running: 1, waiting: [] });
    else if (state.running < this.permits) state.running++;
    else return new Promise((resolve) => state.waiting.push(resolve));
    return undefined;
  }

  release(key: string): void {
    const state = this.#byKey.get(key);
    const next = state?.waiting.shift();
    if (next) next();
    else if (state && --state.running === 0 && this.#byKey.size > idleKeys) this.#byKey.delete(key);
  }

  async run<Value>(key: string, task: () => Promise<Value>): Promise<Value> {
    const permit = this.acquire(key);
    if (permit) await permit;
    try {
      return await task();
    } finally {
      this.release(key);
    }
  }
}
