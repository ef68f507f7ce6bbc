import type { Attention } from '../api/attention.js';
import type { Concern } from '../api/schemas.js';
import type { Clock } from '../base/clock.js';

export const quietMs = 300_000;

/**
 * Keeps a fault that comes and goes, as a crashing upstream does, from being told each time. One that has come back is
 * told when its quiet time ends, if it stands then. There are no more such faults than alarms and upstreams' processes.
 */
export class QuietTimes {
  /** For each key that is in its quiet time, whether it has come back. */
  readonly #hasReturned = new Map<string, boolean>();

  constructor(
    private readonly attention: Pick<Attention, 'list'>,
    private readonly clock: Pick<Clock, 'after'>,
    private readonly tell: (concern: Concern) => void,
  ) {}

  hear(concern: Concern): void {
    const isQuiet = this.#hasReturned.has(concern.key);
    this.#hasReturned.set(concern.key, isQuiet);
    if (isQuiet) return;
    this.clock.after(quietMs, () => void this.#end(concern.key), { ref: false });
    this.tell(concern);
  }

  async #end(key: string): Promise<void> {
    const list = this.#hasReturned.get(key) ? await this.attention.list().catch(() => undefined) : undefined;
    this.#hasReturned.delete(key);
    const standing = list?.entries.find((concern) => concern.key === key);
    if (standing) this.hear(standing);
  }
}
