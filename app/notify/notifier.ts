import type { Attention } from '../api/attention.js';
import type { Concern } from '../api/schemas.js';
import { type AuditSettings, keptArguments } from '../audit/settings.js';
import { atMost } from '../base/time.js';
import type { Config } from '../config/schema.js';
import type { Approval, Approvals } from '../policy/approvals.js';
import type { JsonObject } from '../protocol/json.js';
import { widestLimits } from '../protocol/limits.js';
import { parseExact } from '../protocol/parse.js';
import { consoleUrlOf, type Notice, noticeOf } from './notice.js';
import { maxQueued, PostQueue, type PostQueueOptions } from './queue.js';
import { QuietTimes } from './quiet.js';

/** How long a stop waits for the posts that are due. */
const lastPostsMs = 2000;

export interface NotifierOptions extends PostQueueOptions {
  readonly attention: Pick<Attention, 'onNew' | 'list'>;
  readonly approvals: Pick<Approvals, 'list'>;
}

/** Posts each new entry of the list of what needs a person. No call waits for it. */
export class Notifier {
  #queues: PostQueue[] = [];
  #stopListening: (() => void) | undefined;
  /** Set if some receiver wants arguments. */
  #redaction: AuditSettings | undefined;
  /** The approvals whose details have yet to be read. */
  readonly #unread: Concern[] = [];
  #reading: Promise<void> | undefined;
  readonly #quietTimes: QuietTimes;

  constructor(private readonly options: NotifierOptions) {
    this.#quietTimes = new QuietTimes(options.attention, options.clock, (fault) => this.#tell(noticeOf(fault)));
  }

  /** A receiver keeps its queue if its URL has stayed, or else if another URL has taken its place in the list. */
  configure(config: Config, ownUrl: string): void {
    const { notify, audit } = config;
    const earlier = this.#queues;
    const left = new Set(earlier);
    const take = (queue: PostQueue | undefined) => (queue && left.delete(queue) ? queue : undefined);
    const stayed = notify.map(({ url }) => take([...left].find(({ destination }) => destination.settings.url === url)));
    this.#queues = notify.map((settings, at) => {
      const destination = { label: `notify[${at}]`, settings, consoleUrl: consoleUrlOf(config, ownUrl) };
      const kept = stayed[at] ?? take(earlier[at]);
      kept?.redirect(destination);
      return kept ?? new PostQueue(destination, this.options);
    });
    for (const removed of left) {
      removed.close('its receiver was removed');
      this.options.alarms.clear(removed.destination.label);
    }
    this.#redaction = notify.some((settings) => settings.arguments) ? { ...audit, keep_arguments: true } : undefined;

    // On a site only one gateway hears of an entry, so one that has no receiver must not listen.
    this.#stopListening?.();
    this.#stopListening = notify.length > 0 ? this.options.attention.onNew((entry) => this.#hear(entry)) : undefined;
  }

  async close(): Promise<void> {
    this.#stopListening?.();
    const idle = () => Promise.all(this.#queues.map((queue) => queue.idle()));
    await atMost(lastPostsMs, Promise.resolve(this.#reading).then(idle));
    for (const queue of this.#queues.splice(0)) queue.close('the gateway is stopping');
  }

  #hear(concern: Concern): void {
    if (concern.kind === 'alarm' || concern.kind === 'upstream') return this.#quietTimes.hear(concern);
    if (concern.kind !== 'approval' || this.#unread.length === maxQueued) return this.#tell(noticeOf(concern));
    this.#unread.push(concern);
    this.#reading ??= this.#readApprovals();
  }

  /** The store gives all approvals at once, so a burst of them shares one read. */
  async #readApprovals(): Promise<void> {
    while (this.#unread.length > 0) {
      const concerns = this.#unread.splice(0);
      // If the store fails, each is told without its details. One that has been answered meanwhile is not told.
      const waiting = await this.options.approvals.list().catch(() => undefined);
      for (const concern of concerns) {
        const approval = waiting?.find(({ token }) => concern.key === `approval:${token}`);
        if (approval || !waiting) this.#tell({ ...noticeOf(concern), ...(approval && this.#detailsOf(approval)) });
      }
    }
    this.#reading = undefined;
  }

  #detailsOf({ expires_in, arguments: text }: Approval): Pick<Notice, 'expires' | 'arguments'> {
    const expires = this.options.clock.wall() + expires_in * 1000;
    if (!this.#redaction) return { expires };
    const args = parseExact(Buffer.from(text), widestLimits.nesting) as JsonObject;
    return { expires, arguments: keptArguments(this.#redaction, args) };
  }

  #tell(notice: Notice): void {
    for (const queue of this.#queues) queue.add(notice);
  }
}
