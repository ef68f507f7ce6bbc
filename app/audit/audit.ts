import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../base/error.js';
import { parseCheckpoint } from './checkpoint.js';
import type { Certificate, ConsistencyProof, ExportHeader } from './documents.js';
import { leafText } from './entry.js';
import { keyFile } from './key.js';
import { Log, type Logged } from './log.js';
import { consistencyPath, inclusionPath, leafHash, provesInclusion } from './merkle.js';
import { applyRetention } from './retention.js';
import { type Counted, count, scan } from './scan.js';
import { Sealer } from './sealer.js';
import type { Search } from './search.js';
import type { AuditSettings } from './settings.js';
import { type AuditStorage, type Order, tileSize } from './storage.js';

/** An index in each log, by origin. A search's also has the `time` that it has reached. */
export type Cursor = Readonly<Record<string, number>>;

export interface LogStatus {
  readonly origin: string;
  readonly key: string;
  readonly checkpoint: string;
  readonly size: number;
  readonly first: number;
  readonly bytes: number;
  /** Why this gateway cannot sign or prune its log at present. */
  readonly alarm?: string;
}

export interface AuditOptions {
  readonly storage: AuditStorage;
  readonly dataDir: string;
  readonly settings: AuditSettings;
  readonly log: { error(message: string): void };
}

const sealEveryMs = 1000;
const sealsPerRetention = 30;
const entriesPerRead = 2 * tileSize;

/** The site's logs. Every method takes and gives plain data, so that it can be called from another thread. */
export class Audit {
  readonly #options: AuditOptions;
  readonly #sealer: Sealer;
  readonly #closing = new AbortController();
  readonly #upkeep: Promise<void>;
  #alarm: string | undefined;

  constructor(options: AuditOptions, sealer: Sealer) {
    this.#options = options;
    this.#sealer = sealer;
    this.#upkeep = this.#keepUp();
  }

  async #keepUp(): Promise<void> {
    const { storage, settings } = this.#options;
    const timer = { ref: false, signal: this.#closing.signal };
    for (let turn = 0; await sleep(sealEveryMs, true, timer).catch(() => false); turn++) {
      const prunes = turn % sealsPerRetention === 0;
      await this.#watch(prunes ? applyRetention(storage, this.#sealer, settings.retention) : this.#sealer.seal());
    }
  }

  /** A log that cannot be sealed, as on a full disk, raises an alarm and can still be read. */
  async #watch(sealing: Promise<unknown>): Promise<void> {
    const alarm = await sealing.then(() => undefined, messageOf);
    if (alarm && alarm !== this.#alarm) this.#options.log.error(`cannot seal the audit log: ${alarm}`);
    this.#alarm = alarm;
  }

  /** This gateway's log first. */
  async #logs({ seal }: { seal: boolean }): Promise<Log[]> {
    const { storage } = this.#options;
    if (seal) await this.#watch(this.#sealer.seal());
    const logs: Log[] = [];
    for (const reader of [storage, ...(await storage.others())]) {
      const head = await reader.head();
      if (head) logs.push(new Log(reader, head));
    }
    return logs;
  }

  async #named(origin: string, { seal }: { seal: boolean }): Promise<Log | undefined> {
    return (await this.#logs({ seal })).find((log) => log.origin === origin);
  }

  /** Each log's key and newest checkpoint. With `seal`, this gateway's covers all that it has written. */
  async status({ seal = false } = {}): Promise<LogStatus[]> {
    return (await this.#logs({ seal })).map(({ origin, head: { key, checkpoint, size, first, bytes } }, place) => {
      return { origin, key, checkpoint, size, first, bytes, alarm: place === 0 ? this.#alarm : undefined };
    });
  }

  /** One page of matches, in order of time. `next` is there if there are more. */
  async search(
    search: Search,
    limit: number,
    { time, ...indexes }: Cursor = {},
    order: Order = 'newest',
  ): Promise<{ entries: Logged[]; next?: Cursor }> {
    const queues: { found: Logged[]; more: boolean }[] = [];
    for (const log of await this.#logs({ seal: false })) {
      const size = await log.reader.size();
      const index = indexes[log.origin] ?? (order === 'newest' ? size : -1);
      queues.push(await scan(log, size, search, { order, limit, time, index }));
    }
    const entries: Logged[] = [];
    const sign = order === 'newest' ? -1 : 1;
    const rank = ({ found: [first] }: { found: Logged[] }) => (first ? sign * first.entry.time : Number.MAX_VALUE);
    // Once a log's share has run out, its next match may come before any of the others'.
    while (entries.length < limit && !queues.some(({ found, more }) => more && found.length === 0)) {
      const logged = queues.sort((one, other) => rank(one) - rank(other))[0]?.found.shift();
      if (!logged) break;
      entries.push(logged);
    }
    const last = entries.at(-1)?.entry.time;
    if (last === undefined || !queues.some(({ found, more }) => more || found.length > 0)) return { entries };
    const next: Record<string, number> = last === time ? { ...indexes, time } : { time: last };
    for (const { log, index, entry } of entries) if (entry.time === last) next[log] = index;
    return { entries, next };
  }

  /** How many entries match, in all the logs. */
  async count(filter: Counted): Promise<number> {
    let total = 0;
    for (const log of await this.#logs({ seal: false })) total += await count(log, filter);
    return total;
  }

  /** Some of the entries from `cursor` on, oldest first, and where to go on. Without a cursor: where the logs end. */
  async follow(cursor?: Cursor): Promise<{ entries: Logged[]; cursor: Cursor }> {
    const next: Record<string, number> = {};
    const entries: Logged[] = [];
    for (const log of await this.#logs({ seal: false })) {
      const size = await log.reader.size();
      const start = cursor ? Math.min(size, Math.max(log.head.first, cursor[log.origin] ?? 0)) : size;
      const texts = start < size ? await log.page(start, Math.min(size, start + entriesPerRead)) : [];
      entries.push(...texts.map((text, offset) => log.logged(start + offset, text)));
      next[log.origin] = start + texts.length;
    }
    return { entries, cursor: next };
  }

  async certificate(id: string): Promise<Certificate | undefined> {
    const logs = await this.#logs({ seal: true });
    const certificate = await certify(logs, id);
    if (!certificate && this.#alarm) throw new Error(this.#alarm);
    if (certificate || logs.length === 1) return certificate;
    // Only its own gateway can sign an entry, and it will have done so by then.
    await sleep(2 * sealEveryMs);
    return certify(await this.#logs({ seal: false }), id);
  }

  /** That the log `origin` still begins with its first `earlier` entries, or why that cannot be shown. */
  async consistency(origin: string, earlier: number): Promise<ConsistencyProof | { problem: string }> {
    const log = await this.#named(origin, { seal: true });
    if (!log) return { problem: `there is no log ${origin} here` };
    const { size, first, checkpoint } = log.head;
    if (earlier > size) return { problem: `the log has ${size} entries, not ${earlier}: it was cut short or restored` };
    if (earlier > 0 && earlier < first) {
      return { problem: `retention has removed the entries before ${first}; use a checkpoint of at least that size` };
    }
    const consistency = await log.hashes(consistencyPath(earlier, size));
    return { format: 1, earlier_size: earlier, consistency, checkpoint };
  }

  async exportHeaders(): Promise<ExportHeader[]> {
    const logs = await this.#logs({ seal: true });
    return logs.map(({ head: { checkpoint, first, base } }) => ({ format: 1, checkpoint, first, base }));
  }

  /** The stored text of some entries from `start`, and of none from `end` on. */
  async exportPage(origin: string, start: number, end: number): Promise<string[]> {
    const log = await this.#named(origin, { seal: false });
    if (!log) throw new Error(`there is no log ${origin} here`);
    return log.page(start, Math.min(end, start + entriesPerRead));
  }

  /** Signs what is left. The storage may be closed afterwards. */
  async close(): Promise<void> {
    this.#closing.abort();
    await this.#upkeep;
    await this.#watch(this.#sealer.seal());
  }
}

async function certify(logs: readonly Log[], id: string): Promise<Certificate | undefined> {
  for (const log of logs) {
    const found = await log.find(id);
    if (!found) continue;
    const { index, entry } = found;
    const { size, checkpoint } = log.head;
    const inclusion = await log.hashes(inclusionPath(index, size));
    if (!provesInclusion(leafHash(leafText(entry)), index, inclusion, parseCheckpoint(checkpoint))) {
      throw log.damaged(`entry ${index}, or one near it, is not what was signed`);
    }
    return { ...entry, proof: { format: 1, index, inclusion, checkpoint } };
  }
  return undefined;
}

/** Makes the key on first start, and seals and prunes in the background until `close`. */
export async function openAudit(options: AuditOptions): Promise<Audit> {
  return new Audit(options, await Sealer.open(options.storage, keyFile(options.dataDir)));
}

/** The reading side of `Audit`, on this thread or another. */
export type AuditReader = Omit<Audit, 'close'>;
