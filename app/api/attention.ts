import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../base/error.js';
import { version } from '../base/package.js';
import { RecordTable } from '../store/records.js';
import { alarmConcern, isAlarm, lineOf, storedConcerns, upstreamConcerns } from './concerns.js';
import { FaultFile } from './fault-file.js';
import type { AttentionList, Concern, Health } from './schemas.js';
import type { Services } from './services.js';

const watchEveryMs = 1000;

type Sources = Pick<Services, 'health' | 'alarms' | 'audit' | 'ledger' | 'approvals' | 'pins' | 'records' | 'site'>;
type Listener = (concern: Concern) => void;

interface Survey {
  readonly health: Omit<Health, 'alarms'>;
  /** This gateway's faults, and those of the others that only they can vouch for. */
  readonly own: readonly Concern[];
  readonly theirs: readonly Concern[];
  /** What any gateway finds in the store. */
  readonly shared: AttentionList;
  /** False if some of `shared` is from before the store failed. */
  readonly isFresh: boolean;
}

/** The one list of what needs a person. The console, `status`, the metrics and notifications all read it. */
export class Attention {
  readonly #listeners = new Set<Listener>();
  /** The keys of the shared entries that some gateway has told its listeners of. */
  readonly #announced: RecordTable<Record<string, never>>;
  #ownAnnounced = new Set<string>();
  #stored: AttentionList = { entries: [], more: false };
  readonly #closing = new AbortController();
  #watching: Promise<void> | undefined;
  readonly #faultFile: FaultFile;

  constructor(
    private readonly sources: Sources,
    dataDir: string,
  ) {
    this.#faultFile = new FaultFile(dataDir);
    this.#announced = new RecordTable(sources.records, 'announced');
  }

  /** Faults first, then unknown outcomes, approvals and drift. It does not reject when the store is away. */
  async list(): Promise<AttentionList> {
    return (await this.health()).attention;
  }

  /** The state of the site, whose `alarms` are the lines of `attention`. */
  async health(): Promise<Health & { attention: AttentionList }> {
    const { health, own, theirs, shared } = await this.#survey();
    const entries = [...own, ...theirs, ...shared.entries];
    const alarms = entries.filter(isAlarm).map((concern) => lineOf(concern, health.gateways?.[0]?.name));
    return { ...health, alarms, attention: { entries, more: shared.more } };
  }

  /** Of this gateway alone. */
  async own(): Promise<{ health: Omit<Health, 'alarms'>; faults: Concern[] }> {
    const { health, alarms, audit } = this.sources;
    const { upstreams, verifier, fault, alarms: ofStorage } = await health();
    const faults = fault ? [alarmConcern({ name: 'store', cause: `writes are refused: ${fault}` })] : [];
    for (const alarm of [...ofStorage, ...alarms.list()]) faults.push(alarmConcern(alarm));
    const logs = await audit.status().catch((error: unknown) => {
      faults.push(alarmConcern({ name: 'audit log', cause: messageOf(error) }));
      return [];
    });
    for (const { origin, alarm } of logs) {
      if (alarm) faults.push(alarmConcern({ name: 'audit log', cause: alarm }, origin));
    }
    if (verifier.alarm) faults.push(alarmConcern({ name: 'block', cause: verifier.alarm }));
    const sizes = logs.map(({ origin, size, first, bytes }) => ({ origin, size, first, bytes }));
    return {
      health: { version, upstreams, verifier, logs: sizes },
      faults: [...faults, ...upstreamConcerns(upstreams)],
    };
  }

  /**
   * Tells `listener` of each new entry within about a second, and returns the way to stop. One gateway of a site hears
   * of it: the one at fault, or for what is in the store the first to see it, and then not again after a restart.
   */
  onNew(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Begins to look every second, for the listeners and for `doctor`. */
  start(): void {
    this.#watching ??= this.#watch();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#watching;
  }

  async #survey(): Promise<Survey> {
    const failure = (error: unknown) => ({ cause: `what waits for an operator cannot be read: ${messageOf(error)}` });
    const [{ health, faults }, stored] = await Promise.all([this.own(), storedConcerns(this.sources).catch(failure)]);
    if ('entries' in stored) this.#stored = stored;
    else if (!faults.some(({ name }) => name === 'store')) faults.push(alarmConcern({ name: 'store', ...stored }));
    const site = await this.sources.site?.()?.survey(faults);
    return {
      health: { ...health, gateways: site?.gateways },
      own: site?.own ?? faults,
      theirs: site?.theirs ?? [],
      shared: { ...this.#stored, entries: [...(site?.observed ?? []), ...this.#stored.entries] },
      isFresh: 'entries' in stored && (site?.isFresh ?? true),
    };
  }

  async #watch(): Promise<void> {
    const timer = { ref: false, signal: this.#closing.signal };
    while (await sleep(watchEveryMs, true, timer).catch(() => false)) {
      // A store that fails is an entry itself. What it kept back is announced once it answers.
      if (this.#listeners.size > 0) await this.#announce().catch(() => {});
      await this.#noteFaults().catch(() => {});
    }
    await this.#faultFile.keep([]).catch(() => {});
  }

  /** A disk that will not take the file is a finding of `doctor`'s own. */
  async #noteFaults(): Promise<void> {
    const { faults } = await this.own();
    const site = await this.sources.site?.()?.survey(faults);
    await this.#faultFile.keep(site ? [...site.own, ...site.theirs, ...site.observed] : faults);
  }

  async #announce(): Promise<void> {
    // Read before the list, so that a key which another gateway adds meanwhile is not taken for one that is over.
    const announced = await this.#announced.list().catch(() => undefined);
    const { own, shared, isFresh } = await this.#survey();
    const earlier = this.#ownAnnounced;
    this.#ownAnnounced = new Set(own.map(({ key }) => key));
    for (const concern of own) if (!earlier.has(concern.key)) this.#tell(concern);
    if (!announced || !isFresh) return;

    const over = new Map(announced.map(({ key, revision }) => [key, revision]));
    for (const concern of shared.entries) {
      if (!over.delete(concern.key) && (await this.#announced.swap(concern.key, undefined, {}))) this.#tell(concern);
    }
    for (const [key, revision] of over) await this.#announced.swap(key, revision, undefined);
  }

  #tell(concern: Concern): void {
    for (const listener of this.#listeners) listener(concern);
  }
}
