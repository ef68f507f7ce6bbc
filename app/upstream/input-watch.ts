import type { Clock } from '../base/clock.js';

/**
 * Notices a process that no longer reads, though its pipe has room: it is sent a request and says nothing for half of
 * `patienceMs`, and then nothing to a ping for the other half. Any message at all, even an error, shows that it lives.
 */
export class InputWatch {
  isSilent = false;
  #isOwed = false;
  #isWatching = false;
  #owedSince = 0;
  #hasPinged = false;

  constructor(
    private readonly clock: Clock,
    private readonly patienceMs: number,
    private readonly ping: () => void,
  ) {}

  asked(): void {
    if (this.#isOwed) return;
    this.#isOwed = true;
    this.#owedSince = this.clock.now();
    if (!this.#isWatching) this.#look();
  }

  heard(): void {
    this.#isOwed = this.#hasPinged = this.isSilent = false;
  }

  /** One timer serves any number of requests, since nearly all are answered long before it ends. */
  #look(): void {
    this.#isWatching = false;
    if (!this.#isOwed) return;
    const leftMs = this.#owedSince + this.patienceMs / 2 - this.clock.now();
    if (leftMs <= 0 && this.#hasPinged) {
      this.isSilent = true;
      return;
    }
    if (leftMs <= 0) {
      this.#hasPinged = true;
      this.#owedSince = this.clock.now();
      this.ping();
    }
    this.#isWatching = true;
    this.clock.after(leftMs > 0 ? leftMs : this.patienceMs / 2, () => this.#look(), { ref: false });
  }
}
