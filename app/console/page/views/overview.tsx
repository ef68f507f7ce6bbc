import type { ComponentChildren } from 'preact';
import type { DecisionCounts } from '../../../api/audit-routes.js';
import type { AttentionList, Health, HoldList, Page, RecentActivity } from '../../../api/schemas.js';
import { duration } from '../../../audit/describe.js';
import { type SearchParams, useApi, withQuery } from '../api.js';
import { Chart } from '../parts/chart.js';
import { Concerns } from '../parts/concerns.js';
import { Entries } from '../parts/entries.js';
import { Alert, Badge, Card, Empty, Name, Segments, Source } from '../parts/text.js';
import { amend, linkTo, type Place } from '../place.js';

const count = (amount: number) => amount.toLocaleString();
const sum = (amounts: readonly number[]) => amounts.reduce((total, amount) => total + amount, 0);

function Figure({
  label,
  href,
  value,
  children,
}: {
  label: string;
  href: string;
  value: string;
  children: ComponentChildren;
}) {
  return (
    <a class="card figure" href={href}>
      <span class="muted">{label}</span>
      <strong>{value}</strong>
      <span class="muted">{children}</span>
    </a>
  );
}

function Figures({ health, holds }: { health: Health; holds: HoldList }) {
  // They are counted in the audit log, and each links to the very rows that were counted.
  const { data: minute } = useApi<DecisionCounts>('decisions?since=1m', 2000);
  const { since, until, allow = 0, deny = 0 } = minute ?? {};
  const shown = (amount: number) => (minute ? count(amount) : '–');
  const waiting = holds.totals.waiting ?? 0;
  const megabytes = sum(health.logs.map(({ bytes }) => bytes)) / 1e6;
  return (
    <div class="figures">
      <Figure label="Allowed" href={linkTo('audit', { decision: 'allow', since, until })} value={shown(allow)}>
        in the last minute
      </Figure>
      <Figure label="Refused" href={linkTo('audit', { decision: 'deny', since, until })} value={shown(deny)}>
        {deny > 0 ? `${Math.round((100 * deny) / (allow + deny))}% of all` : 'in the last minute'}
      </Figure>
      <Figure label="Holds" href={linkTo('holds')} value={count(holds.total - waiting)}>
        {waiting} waiting
      </Figure>
      <Figure label="Signed entries" href={linkTo('audit')} value={count(sum(health.logs.map(({ size }) => size)))}>
        {megabytes.toFixed(1)} MB kept
      </Figure>
    </div>
  );
}

function Traffic({ activity: { intervals, interval_ms } }: { activity: RecentActivity }) {
  const times = intervals.map(({ time }) => time);
  const rate = (field: 'calls' | 'refusals') => intervals.map((interval) => (interval[field] * 1000) / interval_ms);
  const rates = [
    { label: 'Calls', colour: 'series-0', values: rate('calls') },
    { label: 'Refusals', colour: 'bad', values: rate('refusals') },
  ];
  const latencies = [
    { label: 'Median', colour: 'series-1', values: intervals.map(({ p50_ms }) => p50_ms) },
    { label: 'p99', colour: 'series-2', values: intervals.map(({ p99_ms }) => p99_ms) },
  ];
  return (
    <>
      <Card title="Calls a second">
        <Chart label="Calls and refusals a second" times={times} lines={rates} fromZero />
      </Card>
      <Card title="Latency, ms" aside={<span class="muted">with the tool's own time</span>}>
        <Chart label="Latency in milliseconds" times={times} lines={latencies} fromZero />
      </Card>
    </>
  );
}

function Rings({ health }: { health: Health }) {
  const { data } = useApi<Page>('certificates?kind=arbitration&limit=100', 2000);
  const measured = (data?.entries ?? []).filter(({ entry }) => entry.measurement?.frequencies_mhz);
  // One line must not join two blocks, nor a simulation to hardware.
  const [newest] = measured;
  const source = (newest?.entry.measurement ?? health.verifier.measurement).source;
  const rounds = measured
    .filter(({ log, entry }) => log === newest?.log && entry.measurement?.source === source)
    .map(({ entry }) => ({ time: entry.time, frequencies: entry.measurement?.frequencies_mhz ?? [] }))
    .sort((one, other) => one.time - other.time);
  const lines = (rounds.at(-1)?.frequencies ?? []).map((_, ring) => {
    return {
      label: `${ring}`,
      colour: `series-${ring % 8}`,
      values: rounds.map(({ frequencies }) => frequencies[ring]),
    };
  });
  return (
    <Card title="Ring frequencies, MHz" aside={<Source of={source} />}>
      {lines.length > 0 ? (
        <Chart label="Ring frequencies in megahertz" times={rounds.map(({ time }) => time)} lines={lines} />
      ) : (
        <Empty>No recent write was measured by the {health.verifier.kind} verifier.</Empty>
      )}
    </Card>
  );
}

const feeds: Partial<Record<string, SearchParams>> = {
  writes: { kind: 'arbitration' },
  refusals: { decision: 'deny' },
};
const feedLabels = { writes: 'Writes', refusals: 'Refusals', all: 'Everything' };

function Live({ query }: { query: Place['query'] }) {
  const { feed = 'all' } = query;
  const { data, error } = useApi<Page>(
    withQuery('certificates', { ...feeds[feed], limit: 25 }),
    query.paused ? undefined : 1000,
  );
  const controls = (
    <>
      <Segments label="Show" options={feedLabels} chosen={feed} onChoose={(name) => amend({ feed: name })} />
      <button type="button" onClick={() => amend({ paused: query.paused ? undefined : 1 })}>
        {query.paused ? 'Resume' : 'Pause'}
      </button>
    </>
  );
  return (
    <Card title="Live decisions" aside={controls}>
      {!data && <Alert text={error} />}
      <Entries page={data} empty="Nothing yet. Calls appear here as agents make them." />
    </Card>
  );
}

const stateTones = { up: 'good', down: 'bad', starting: 'warning', idle: 'plain' } as const;

function Upstreams({ upstreams }: Pick<Health, 'upstreams'>) {
  return (
    <ul class="row upstreams" aria-label="Upstreams">
      {upstreams.map(({ name, agent, state, restarts, stalled }) => (
        <li key={`${name} ${agent}`} title={`Restarts: ${restarts}`}>
          <Badge tone={stalled ? 'bad' : stateTones[state]}>
            <Name of={agent ? `${name} (${agent})` : name} />: {stalled ? 'stalled' : state}
          </Badge>
        </li>
      ))}
    </ul>
  );
}

function Gateways({ gateways }: { gateways: NonNullable<Health['gateways']> }) {
  return (
    <Card title="Gateways">
      <table>
        <tbody>
          {gateways.map(({ name, self, version, silent_ms, alarms }) => (
            <tr key={name}>
              <td class="wide mono">
                <Name of={name} />
              </td>
              <td>
                <Badge tone={alarms.length > 0 ? 'bad' : 'good'}>{alarms.length > 0 ? 'alarm' : 'well'}</Badge>
              </td>
              <td class="muted">
                version <Name of={version} />
              </td>
              <td class="muted">{self ? 'serves this page' : `reported ${duration(silent_ms)} ago`}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}

interface Props {
  readonly query: Place['query'];
  readonly attention: AttentionList | undefined;
}

export function Overview({ query, attention }: Props) {
  const { data: health } = useApi<Health>('health', 2000);
  const { data: holds } = useApi<HoldList>('holds?limit=1', 2000);
  const { data: activity } = useApi<RecentActivity>('activity', 2000);
  if (!health || !activity || !attention) return <Empty>Loading…</Empty>;
  return (
    <>
      <Concerns attention={attention} upstreams={<Upstreams upstreams={health.upstreams} />} />
      {holds && <Figures health={health} holds={holds} />}
      <div class="charts">
        <Traffic activity={activity} />
        <Rings health={health} />
      </div>
      {health.gateways && <Gateways gateways={health.gateways} />}
      <Live query={query} />
    </>
  );
}
