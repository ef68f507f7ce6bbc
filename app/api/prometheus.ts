import { AggregatorRegistry, Counter, Gauge, type Registry } from 'prom-client';
import { latencyBounds, type Metrics } from './metrics.js';
import { type Concern, concernKinds, type Health } from './schemas.js';

type Labels = Record<string, string | number>;

/** prom-client's histogram takes only single observations, so this one is given in its JSON form. */
function latencyHistogram({ upstreams }: Metrics): Registry {
  const name = 'ringlock_call_duration_seconds';
  const values: { metricName: string; labels: Labels; value: number }[] = [];
  for (const [upstream, { latency }] of upstreams) {
    for (const [kind, { counts, sum }] of latency) {
      let count = 0;
      for (const [bucket, bound] of latencyBounds.entries()) {
        count += counts[bucket] as number;
        const le = bound === Infinity ? '+Inf' : bound;
        values.push({ metricName: `${name}_bucket`, labels: { upstream, kind, le }, value: count });
      }
      values.push({ metricName: `${name}_sum`, labels: { upstream, kind }, value: sum });
      values.push({ metricName: `${name}_count`, labels: { upstream, kind }, value: count });
    }
  }
  const help = "From a call's arrival to its answer, the tool's own time included";
  return AggregatorRegistry.aggregate([[{ name, help, type: 'histogram', aggregator: 'first', values }]]);
}

export function scrape(
  metrics: Metrics,
  { version, alarms, upstreams, verifier, logs, gateways }: Health,
  concerns: readonly Concern[],
): Promise<string> {
  const registry = latencyHistogram(metrics);
  const terms = (name: string, help: string, labelNames: string[]) => ({
    name,
    help,
    labelNames,
    registers: [registry],
  });
  const counter = (name: string, help: string, ...labels: string[]) => new Counter(terms(name, help, labels));
  const gauge = (name: string, help: string, ...labels: string[]) => new Gauge(terms(name, help, labels));

  const calls = counter('ringlock_calls_total', 'Tool calls', 'upstream', 'tool', 'decision', 'reason');
  for (const [upstream, counts] of metrics.upstreams) {
    for (const [tool, verdicts] of counts.calls) {
      for (const [verdict, count] of verdicts) {
        const [decision, reason] = verdict === 'allow' ? ['allow', ''] : ['deny', verdict];
        calls.inc({ upstream, tool, decision, reason }, count);
      }
    }
  }

  const up = gauge('ringlock_upstream_up', '0 while any process or connection of the upstream is down', 'upstream');
  const restarts = counter('ringlock_upstream_restarts_total', 'Restarts and reconnections', 'upstream');
  const down = new Set(upstreams.filter(({ state }) => state === 'down').map(({ name }) => name));
  for (const { name: upstream, restarts: count } of upstreams) {
    up.set({ upstream }, down.has(upstream) ? 0 : 1);
    restarts.inc({ upstream }, count);
  }

  const { source, frequencies_mhz = [], sieve = [] } = verifier.measurement;
  gauge('ringlock_verifier_up', '0 while the block cannot order a round', 'kind').set(
    { kind: verifier.kind },
    verifier.alarm ? 0 : 1,
  );
  const rings = gauge('ringlock_ring_frequency_hertz', 'Simulated unless source is hardware', 'ring', 'source');
  for (const [ring, megahertz] of frequencies_mhz.entries()) rings.set({ ring, source }, megahertz * 1e6);
  const passing = gauge(
    'ringlock_ring_passing',
    '0 while the ring is out of tolerance, and left out',
    'ring',
    'source',
  );
  for (const [ring, passes] of sieve.entries()) passing.set({ ring, source }, Number(passes));

  const entries = counter('ringlock_audit_entries_total', 'Entries under the newest checkpoint', 'log');
  const kept = gauge('ringlock_audit_kept_bytes', 'What counts against retention', 'log');
  for (const { origin: log, size, bytes } of logs) {
    entries.inc({ log }, size);
    kept.set({ log }, bytes);
  }

  gauge('ringlock_alarms', 'Faults that `ringlock status` lists').set(alarms.length);
  const standing = gauge('ringlock_alarm', '1 while the alarm of this name stands', 'name');
  for (const { kind, name, gateway } of concerns) {
    if (kind === 'alarm' && gateway === gateways?.[0]?.name) standing.set({ name }, 1);
  }
  const waiting = gauge('ringlock_attention', 'What needs a person, at every gateway on the store', 'kind');
  for (const kind of concernKinds) waiting.set({ kind }, concerns.filter((concern) => concern.kind === kind).length);
  gauge('ringlock_build_info', 'Always 1', 'version').set({ version }, 1);
  const { user, system } = process.cpuUsage();
  counter('process_cpu_seconds_total', 'CPU time of all threads').inc((user + system) / 1e6);
  gauge('process_resident_memory_bytes', 'Resident memory').set(process.memoryUsage.rss());
  gauge('process_start_time_seconds', 'When the process started').set(performance.timeOrigin / 1000);
  return registry.metrics();
}
