import { randomBytes } from 'node:crypto';

const thread = randomBytes(5).toString('hex');
const perMillisecond = 36 ** 2;
let millisecond = 0;
let prefix = '';
let count = 0;

/** An id that is unique across gateways and sorts by time, so that an index on it grows at its end. */
export function newId(): string {
  const now = Math.max(Date.now(), count === perMillisecond ? millisecond + 1 : millisecond);
  if (now !== millisecond) {
    millisecond = now;
    prefix = now.toString(36).padStart(9, '0');
    count = 0;
  }
  return prefix + (count++).toString(36).padStart(2, '0') + thread;
}

/** Everything that differs from one run to the next, so that a simulation can supply it. */
export interface Clock {
  /** Monotonic milliseconds. Every thread and process of one boot reads the same clock. */
  now(): number;
  /** For people only: nothing is decided by it. */
  wall(): number;
  /** Runs `action` later; with 0, once the events that have already arrived are handled. Returns its cancellation. */
  after(ms: number, action: () => void, options?: { readonly ref: boolean }): () => void;
  newId(): string;
}

export const systemClock: Clock = {
  now() {
    const [seconds, nanoseconds] = process.hrtime();
    return seconds * 1000 + nanoseconds / 1e6;
  },
  wall: Date.now,
  after(ms, action, options) {
    if (ms === 0) {
      const immediate = setImmediate(action);
      return () => clearImmediate(immediate);
    }
    const timeout = setTimeout(action, ms);
    if (options?.ref === false) timeout.unref();
    return () => clearTimeout(timeout);
  },
  newId,
};

/** What `work` gives, or `undefined` once `ms` have passed on this clock. The work goes on. */
export function within<Value>(clock: Clock, ms: number, work: Value | Promise<Value>): Promise<Value | undefined> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(ms, () => resolve(undefined));
    Promise.resolve(work).then(resolve, reject).finally(cancel);
  });
}
