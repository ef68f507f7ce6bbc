import { setTimeout as sleep } from 'node:timers/promises';
import type { Alarms } from '../base/alarms.js';
import { type Records, RecordTable } from '../store/records.js';
import { alarmConcern, lineOf, onGateway } from './concerns.js';
import type { Concern } from './schemas.js';

/** One gateway's calls, or the site's, in one interval. */
export type Traffic = {
  readonly calls: number;
  readonly refusals: number;
  readonly p50_ms?: number;
  readonly p99_ms?: number;
};

function slower(one: number | undefined, other: number | undefined): number | undefined {
  return one === undefined || other === undefined ? (one ?? other) : Math.max(one, other);
}

/**
 * Adds another gateway's intervals, whose newest is `behind` intervals older than ours. They are matched by age, since
 * two wall clocks need not agree. Quantiles cannot be added, so each is that of the slower gateway.
 */
export function addTraffic<Interval extends Traffic>(
  ours: readonly Interval[],
  theirs: readonly Traffic[],
  behind: number,
): Interval[] {
  return ours.map((interval, index) => {
    const other = theirs[theirs.length - ours.length + index + behind];
    if (!other) return interval;
    return {
      ...interval,
      calls: interval.calls + other.calls,
      refusals: interval.refusals + other.refusals,
      p50_ms: slower(interval.p50_ms, other.p50_ms),
      p99_ms: slower(interval.p99_ms, other.p99_ms),
    };
  });
}

/** A gateway's status, as it stores it for the others to show. */
export type Bulletin = {
  readonly name: string;
  readonly version: string;
  readonly alarms: readonly string[];
  /** The same, with their keys and remedies. Release 0.1.0 posts none. */
  readonly faults?: readonly Concern[];
  /** Each upstream's scope and rules, which every gateway must have alike. */
  readonly arbitration: Readonly<Record<string, string>>;
};

type Posted = Bulletin & {
  readonly traffic: readonly Traffic[];
  readonly at: { readonly clock: string; readonly ms: number };
};

export interface GatewayStatus extends Omit<Bulletin, 'arbitration' | 'faults'> {
  readonly self: boolean;
  /** Since it last posted its bulletin. */
  readonly silent_ms: number;
}

export interface SiteSurvey {
  /** This gateway first. While the store is away, it is the only one. */
  readonly gateways: GatewayStatus[];
  readonly own: Concern[];
  /** What the others have posted of themselves. */
  readonly theirs: Concern[];
  /** What they cannot post: that they are silent, or disagree. */
  readonly observed: Concern[];
  /** False if the others' bulletins could not be read. */
  readonly isFresh: boolean;
}

type Interval = Traffic & { readonly time: number };

export interface SiteOptions {
  readonly records: Records;
  readonly alarms: Alarms;
  /** The same after a restart, and no other gateway's. */
  readonly id: string;
  readonly describe: () => Omit<Bulletin, 'alarms' | 'faults'>;
  readonly faults: () => Promise<readonly Concern[]>;
  /** This gateway's finished intervals, oldest first. */
  readonly activity: () => readonly Interval[];
  readonly intervalMs: number;
}

const silentMs = { alarm: 15_000, forget: 3_600_000 };

interface Peer {
  readonly id: string;
  readonly posted: Posted;
  readonly ageMs: number;
}

function postedFaults({ faults, alarms }: Bulletin): readonly Concern[] {
  if (faults) return faults;
  return alarms.map((line) => {
    const [name = '', ...cause] = line.split(': ');
    return alarmConcern({ name, cause: cause.join(': ') });
  });
}

/** A disagreement about an upstream has one key, whichever gateway sees it. */
function observedOf({ id, posted, ageMs }: Peer, ours: Pick<Bulletin, 'arbitration'>): Concern[] {
  const observed = (cause: string, identity: string): Concern => {
    const { key } = alarmConcern({ name: 'gateway', cause }, identity);
    return { ...alarmConcern({ name: `gateway ${posted.name}`, cause }), key, gateway: posted.name };
  };
  if (ageMs >= silentMs.alarm) return [observed('it has died, or cannot reach the store', id)];
  const own = new Map(Object.entries(ours.arbitration));
  return Object.entries(posted.arbitration)
    .filter(([upstream, value]) => (own.get(upstream) ?? value) !== value)
    .map(([upstream]) =>
      observed(
        `it has other rules or another scope for ${upstream}, so writes there may go unchecked`,
        `rules of ${upstream}`,
      ),
    );
}

/** Lets any gateway on a shared store show the status of all of them. Nothing is arbitrated by it. */
export class Site {
  readonly #table: RecordTable<Posted>;
  readonly #closing = new AbortController();
  readonly #posting: Promise<void>;

  constructor(private readonly options: SiteOptions) {
    this.#table = new RecordTable(options.records, 'gateway');
    this.#posting = this.#keepPosting();
  }

  /** `faults` are this gateway's. */
  async survey(faults: readonly Concern[]): Promise<SiteSurvey> {
    const { id, describe } = this.options;
    const self = describe();
    const peers = await this.#others().catch(() => undefined);
    const alarms = faults.map((fault) => lineOf(fault));
    const gateways = [{ name: self.name, self: true, version: self.version, silent_ms: 0, alarms }];
    const theirs: Concern[] = [];
    const observed = new Map<string, Concern>();
    for (const peer of peers?.toSorted((one, other) => one.posted.name.localeCompare(other.posted.name)) ?? []) {
      const { name, version } = peer.posted;
      const posted = peer.ageMs < silentMs.alarm ? postedFaults(peer.posted) : [];
      const seen = observedOf(peer, self);
      const lines = [...posted.map((fault) => lineOf(fault)), ...seen.map(({ message }) => message)];
      gateways.push({ name, self: false, version, silent_ms: Math.round(peer.ageMs), alarms: lines });
      theirs.push(...posted.map((fault) => onGateway(fault, { id: peer.id, name })));
      for (const concern of seen) observed.set(concern.key, concern);
    }
    const own = faults.map((fault) => onGateway(fault, { id, name: self.name }));
    return { gateways, own, theirs, observed: [...observed.values()], isFresh: peers !== undefined };
  }

  /** The calls of every gateway, as far back as this one has run. */
  async activity(): Promise<Interval[]> {
    const { activity, intervalMs } = this.options;
    return (await this.#others().catch(() => [])).reduce(
      (sum, { posted, ageMs }) => addTraffic(sum, posted.traffic, Math.floor(ageMs / intervalMs)),
      [...activity()],
    );
  }

  /** Leaves the site, so that a gateway which is stopped on purpose raises no alarm. */
  close(): Promise<void> {
    this.#closing.abort();
    return this.#posting;
  }

  async #keepPosting(): Promise<void> {
    const timer = { ref: false, signal: this.#closing.signal };
    do await this.#exchange();
    while (await sleep(this.options.intervalMs, true, timer).catch(() => false));
    await this.#replace(undefined).catch(() => {});
  }

  /** Reads the others' bulletins too, so that a fault in either direction is an alarm whether or not anyone looks. */
  async #exchange(): Promise<void> {
    const { alarms } = this.options;
    try {
      await this.#post();
      await this.#others();
      alarms.clear('site');
    } catch (error) {
      alarms.failed('site', "the gateways cannot see each other's status", error);
    }
  }

  async #post(): Promise<void> {
    const { records, describe, activity } = this.options;
    const faults = await this.options.faults();
    const alarms = faults.map((fault) => lineOf(fault));
    const traffic = activity().map(({ calls, refusals, p50_ms, p99_ms }) => ({ calls, refusals, p50_ms, p99_ms }));
    await this.#replace({ ...describe(), alarms, faults, traffic, at: await records.now() });
  }

  async #replace(posted: Posted | undefined): Promise<void> {
    const { id } = this.options;
    await this.#table.swap(id, (await this.#table.get(id))?.revision, posted);
  }

  async #others(): Promise<Peer[]> {
    const { records, id } = this.options;
    const others: Peer[] = [];
    for (const { key, revision, value: posted } of await this.#table.list()) {
      if (key === id) continue;
      const ageMs = (await records.elapsed(posted.at)) ?? Infinity;
      if (ageMs < silentMs.forget) others.push({ id: key, posted, ageMs });
      else await this.#table.swap(key, revision, undefined);
    }
    return others;
  }
}
