import { Worker } from 'node:worker_threads';
import { packaged } from '../base/package.js';
import type { Differ } from './differ.js';
import type { DifferJob } from './thread.js';

const LIMITS = {
  /** How long one job may run. */
  runMs: 1000,
  /** How long a job may wait for the thread. */
  waitMs: 5000,
  queuedJobs: 256,
  queuedCharacters: 32 * 2 ** 20,
};

interface QueuedJob {
  readonly job: DifferJob;
  readonly characters: number;
  readonly resolve: (answer: unknown) => void;
  timer: NodeJS.Timeout;
}

/** Works on a thread of its own, which starts at first use and does not keep an idle process alive. */
export const threadDiffer = (limits: Partial<typeof LIMITS> = {}): Differ => new ThreadDiffer({ ...LIMITS, ...limits });

class ThreadDiffer implements Differ {
  readonly #limits: typeof LIMITS;
  readonly #queue = new Set<QueuedJob>();
  #running: QueuedJob | undefined;
  #worker: Worker | undefined;
  #ready = false;
  #closed = false;

  constructor(limits: typeof LIMITS) {
    this.#limits = limits;
  }

  diff: Differ['diff'] = (...args) => this.#submit({ name: 'diff', args }, args);
  merge: Differ['merge'] = (...args) => this.#submit({ name: 'merge', args }, args);
  heeds: Differ['heeds'] = ({ base, present, refused }, write) =>
    this.#submit({ name: 'heeds', args: [{ base, present, refused }, write] }, [base, present, refused ?? '', write]);

  async close() {
    this.#closed = true;
    for (const queued of this.#queue) this.#answer(queued, undefined);
    await this.#stop();
  }

  #submit<Answer>(job: DifferJob, texts: string[]) {
    const { queuedJobs, queuedCharacters, waitMs } = this.#limits;
    const characters = texts.reduce((sum, text) => sum + text.length, 0);
    const total = [...this.#queue].reduce((sum, queued) => sum + queued.characters, characters);
    if (this.#closed || this.#queue.size >= queuedJobs || total > queuedCharacters) return Promise.resolve(undefined);
    return new Promise<unknown>((resolve) => {
      const timer = setTimeout(() => this.#answer(queued, undefined), waitMs);
      const queued: QueuedJob = { job, characters, resolve, timer };
      this.#queue.add(queued);
      this.#next();
    }) as Promise<Answer | undefined>;
  }

  #next() {
    if (this.#running || this.#queue.size === 0) return;
    this.#worker ??= this.#start();
    if (!this.#worker || !this.#ready) return;
    // The smallest goes first, so an ordinary merge waits for one hard job and not for a queue of them.
    const next = [...this.#queue].reduce((least, queued) => (queued.characters < least.characters ? queued : least));
    this.#queue.delete(next);
    clearTimeout(next.timer);
    // If this thread was too busy to look, the answer may be waiting. It is read before an immediate runs.
    next.timer = setTimeout(() => setImmediate(() => this.#running === next && void this.#stop()), this.#limits.runMs);
    this.#running = next;
    this.#worker.postMessage(next.job);
  }

  #start() {
    let worker: Worker;
    try {
      worker = new Worker(packaged('dist/merge/thread.js'), {
        resourceLimits: { maxYoungGenerationSizeMb: 8, maxOldGenerationSizeMb: 256 },
      });
    } catch {
      for (const queued of this.#queue) this.#answer(queued, undefined);
      return undefined;
    }
    worker.on('message', (answer) => {
      if (worker !== this.#worker) return;
      this.#ready = true;
      if (this.#running) this.#answer(this.#running, answer);
      this.#next();
    });
    worker.on('error', () => {
      if (worker !== this.#worker) return;
      // A thread that cannot start would otherwise be started again and again for the same jobs.
      if (!this.#ready) for (const queued of this.#queue) this.#answer(queued, undefined);
      void this.#stop();
    });
    worker.unref();
    return worker;
  }

  /** Ends the thread and its job. The jobs that wait get a new one. */
  async #stop() {
    const ended = this.#worker?.terminate();
    this.#worker = undefined;
    this.#ready = false;
    if (this.#running) this.#answer(this.#running, undefined);
    this.#next();
    await ended;
  }

  #answer(queued: QueuedJob, answer: unknown) {
    clearTimeout(queued.timer);
    this.#queue.delete(queued);
    if (this.#running === queued) this.#running = undefined;
    queued.resolve(answer);
  }
}
