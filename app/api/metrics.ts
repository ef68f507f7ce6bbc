import type { Reply, ToolCall } from '../protocol/call.js';
import type { Reason } from '../protocol/verdict.js';
import type { RecentActivity } from './schemas.js';

type Interval = RecentActivity['intervals'][number];

export const intervalMs = 2000;
const intervalsKept = 300;

const smallestMs = 0.01;
const binsPerDoubling = 4;
const bins = 128;

interface Tally {
  calls: number;
  refusals: number;
  readonly latencies: Uint32Array;
}

/** Within 10%. */
function quantile({ calls, latencies }: Tally, share: number): number {
  let seen = 0;
  const bin = latencies.findIndex((count) => (seen += count) >= calls * share);
  return Number((smallestMs * 2 ** ((bin + 0.5) / binsPerDoubling)).toPrecision(2));
}

/** The last ten minutes of calls, so that the console's charts have a past when it opens. */
class Activity {
  /** By the interval's number on the monotonic clock, oldest first. */
  readonly #tallies = new Map<number, Tally>();

  add(refused: boolean, ms: number): void {
    const interval = Math.floor(performance.now() / intervalMs);
    const tally = this.#tallies.get(interval) ?? this.#begin(interval);
    const bin = Math.floor(Math.log2(Math.max(ms, smallestMs) / smallestMs) * binsPerDoubling);
    (tally.latencies[Math.min(bin, bins - 1)] as number)++;
    tally.calls++;
    if (refused) tally.refusals++;
  }

  #begin(interval: number): Tally {
    for (const old of this.#tallies.keys()) {
      if (old >= interval - intervalsKept) break;
      this.#tallies.delete(old);
    }
    const tally = { calls: 0, refusals: 0, latencies: new Uint32Array(bins) };
    this.#tallies.set(interval, tally);
    return tally;
  }

  /** The finished intervals, oldest first. */
  recent(): Interval[] {
    const now = performance.now();
    const current = Math.floor(now / intervalMs);
    const intervals: Interval[] = [];
    for (let interval = Math.max(0, current - intervalsKept); interval < current; interval++) {
      const time = Math.round(Date.now() - now + interval * intervalMs);
      const tally = this.#tallies.get(interval);
      const latency = tally && { p50_ms: quantile(tally, 0.5), p99_ms: quantile(tally, 0.99) };
      intervals.push({ time, calls: tally?.calls ?? 0, refusals: tally?.refusals ?? 0, ...latency });
    }
    return intervals;
  }
}

export interface CountedCall {
  readonly upstream: string;
  readonly tool: string;
  readonly decision: 'allow' | 'deny';
  readonly reason?: Reason | undefined;
  /** From a small fixed set, such as `read` and `write`. */
  readonly kind: string;
  readonly seconds: number;
}

export const latencyBounds = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, Infinity];

/** Agents choose the names that they call, so only this many of an upstream's get a label of their own. */
const toolsPerUpstream = 200;
const maxToolLength = 128;
const otherTools = '(other)';

interface UpstreamCounts {
  /** By tool, then by the reason for refusal or `allow`. */
  readonly calls: Map<string, Map<string, number>>;
  /** By kind. */
  readonly latency: Map<string, { sum: number; readonly counts: number[] }>;
}

function added<Value>(map: Map<string, Value>, key: string, value: Value): Value {
  map.set(key, value);
  return value;
}

/** Plain counts, cheap enough for every call. The Prometheus library is loaded only when they are scraped. */
export class Metrics {
  readonly upstreams = new Map<string, UpstreamCounts>();
  readonly activity = new Activity();

  readonly onAnswered = (
    { upstream, tool }: ToolCall,
    { verdict }: Reply,
    ms: number,
    isWrite = verdict !== undefined,
  ): void => {
    const decision = verdict?.decision ?? 'allow';
    const kind = isWrite ? 'write' : 'read';
    this.onCall({ upstream, tool, decision, reason: verdict?.reason, kind, seconds: ms / 1000 });
  };

  readonly onCall = ({ upstream, tool, decision, reason, kind, seconds }: CountedCall): void => {
    const { calls, latency } =
      this.upstreams.get(upstream) ?? added(this.upstreams, upstream, { calls: new Map(), latency: new Map() });

    const isLabelled = calls.has(tool) || (calls.size < toolsPerUpstream && tool.length <= maxToolLength);
    const label = isLabelled ? tool : otherTools;
    const verdicts = calls.get(label) ?? added(calls, label, new Map<string, number>());
    const verdict = reason ?? decision;
    verdicts.set(verdict, (verdicts.get(verdict) ?? 0) + 1);

    const histogram = latency.get(kind) ?? added(latency, kind, { sum: 0, counts: latencyBounds.map(() => 0) });
    histogram.sum += seconds;
    (histogram.counts[latencyBounds.findIndex((bound) => seconds <= bound)] as number)++;

    this.activity.add(decision === 'deny', seconds * 1000);
  };
}
