import type { Logger } from 'pino';
import type { Alarms } from '../base/alarms.js';
import type { Clock } from '../base/clock.js';
import type { ReceiverSettings } from '../config/notify.js';
import type { Notice } from './notice.js';
import { type FailedPost, post } from './post.js';

/** As many as there can be of approvals. */
export const maxQueued = 1000;
/** The pause before each further attempt. The first are short, since an approval does not wait long. */
export const retrySeconds = [1, 5, 30, 120, 600, 1800];
const longestPauseMs = 600_000;

/** What a reload replaces. */
export interface Destination {
  /** Its place in the configuration, such as `notify[0]`, which is also its alarm's name. */
  readonly label: string;
  readonly settings: ReceiverSettings;
  readonly consoleUrl: string;
}

export interface PostQueueOptions {
  readonly clock: Pick<Clock, 'now' | 'wall' | 'after'>;
  readonly alarms: Alarms;
  readonly log: Pick<Logger, 'warn'>;
}

interface Queued {
  readonly notice: Notice;
  attempts: number;
  due: number;
}

/** What waits for one receiver. It posts one notice at a time, and one that fails holds up no other. */
export class PostQueue {
  #waiting: Queued[] = [];
  #posting: Promise<void> | undefined;
  #cancelTimer: (() => void) | undefined;
  /** The receiver has asked for a pause until then. */
  #pausedUntil = 0;
  /** It has answered 410, which asks for no more posts. */
  #isGone = false;

  constructor(
    public destination: Destination,
    private readonly options: PostQueueOptions,
  ) {}

  add(notice: Notice): void {
    if (this.#isGone || !this.#wants(notice)) return;
    this.#waiting.push({ notice, attempts: 0, due: this.options.clock.now() });
    if (this.#waiting.length > maxQueued) {
      // An agent can ask for approvals at will, so they do not push out an alarm.
      const oldest = this.#waiting.find((queued) => queued.notice.type === 'approval.waiting') ?? this.#waiting[0];
      this.#drop((queued) => queued === oldest, `more than ${maxQueued} were waiting`);
      this.options.alarms.raise(this.destination.label, 'notifications are lost, since too many wait to be posted');
    }
    this.#advance();
  }

  /** Starts afresh, and tries at once what was waiting to be tried again. */
  redirect(destination: Destination): void {
    this.options.alarms.clear(this.destination.label);
    this.destination = destination;
    this.#isGone = false;
    this.#pausedUntil = 0;
    this.#waiting = this.#waiting.filter(({ notice }) => this.#wants(notice));
    for (const queued of this.#waiting) queued.due = 0;
    this.#advance();
  }

  /** Resolves when nothing is due now. */
  async idle(): Promise<void> {
    while (this.#posting) await this.#posting;
  }

  close(why: string): void {
    this.#drop(() => true, why);
    this.#cancelTimer?.();
  }

  /** Its own alarm is for the other receivers. */
  #wants({ type, name }: Notice): boolean {
    const { label, settings } = this.destination;
    if (type === 'alarm.gateway' && name === label) return false;
    return settings.events.some((event) => `${type}.`.startsWith(`${event}.`));
  }

  #advance(): void {
    if (this.#posting) return;
    const { clock } = this.options;
    this.#cancelTimer?.();
    const wall = clock.wall();
    this.#drop(({ notice }) => (notice.expires ?? Infinity) <= wall, 'its approval has expired');
    if (this.#waiting.length === 0) return;
    const next = this.#waiting.reduce((first, queued) => (queued.due < first.due ? queued : first));
    const waitMs = Math.max(next.due, this.#pausedUntil) - clock.now();
    if (waitMs > 0) {
      this.#cancelTimer = clock.after(waitMs, () => this.#advance(), { ref: false });
      return;
    }
    this.#posting = this.#attempt(next).then(() => {
      this.#posting = undefined;
      this.#advance();
    });
  }

  async #attempt(queued: Queued): Promise<void> {
    const { destination } = this;
    const failure = await post(destination.settings, queued.notice, destination.consoleUrl);
    if (!failure) {
      this.#waiting = this.#waiting.filter((other) => other !== queued);
      if (destination === this.destination) this.options.alarms.clear(destination.label);
      // A reload may have mended what failed, or removed the receiver.
    } else if (destination === this.destination && this.#waiting.includes(queued)) this.#failed(queued, failure);
  }

  #failed(queued: Queued, { cause, status, retryMs }: FailedPost): void {
    const { clock, alarms } = this.options;
    const { label } = this.destination;
    if (status === 410) {
      this.#isGone = true;
      alarms.raise(label, `it gets no more notifications until a reload: ${cause}`);
      return this.#drop(() => true, cause);
    }
    alarms.failed(label, 'notifications do not reach it', cause);
    const seconds = retrySeconds[queued.attempts++];
    // The jitter keeps a site's gateways from coming back all at once.
    const pauseMs = (seconds ?? 1) * 1000 * (0.9 + 0.2 * Math.random());
    if (retryMs !== undefined || status === 429)
      this.#pausedUntil = clock.now() + Math.min(retryMs ?? pauseMs, longestPauseMs);
    if (seconds === undefined) this.#drop((other) => other === queued, `${queued.attempts} attempts have failed`);
    else queued.due = clock.now() + pauseMs;
  }

  #drop(matches: (queued: Queued) => boolean, why: string): void {
    const kept = this.#waiting.filter((queued) => !matches(queued));
    const count = this.#waiting.length - kept.length;
    this.#waiting = kept;
    if (count > 0) this.options.log.warn({ count }, `${this.destination.label}: a notification was not posted: ${why}`);
  }
}
