import type { ComponentChildren } from 'preact';
import type { UsageReport } from '../../../api/schemas.js';
import { duration } from '../../../audit/describe.js';
import { type SearchParams, useApi, withQuery } from '../api.js';
import { Abridged, Alert, Card, Code, Empty, Name, ResourceLink, Segments } from '../parts/text.js';
import { amend, linkTo, type Place } from '../place.js';
import { timeOf } from '../time.js';

const periods = { '1h': 'Last hour', '1d': 'Last day', '7d': 'Last week' };

function Table(props: { title: string; headings: readonly string[]; empty: string; rows: ComponentChildren[][] }) {
  const { title, headings, empty, rows } = props;
  return (
    <Card title={title}>
      {rows.length === 0 ? (
        <Empty>{empty}</Empty>
      ) : (
        <table class="amounts">
          <thead>
            <tr>
              {headings.map((heading) => (
                <th key={heading}>{heading}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((cells) => (
              <tr>
                {cells.map((cell, at) => (
                  <td class={at === 0 ? 'wide' : undefined} data-heading={at === 0 ? undefined : headings[at]}>
                    {cell}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </Card>
  );
}

const waited = (ms: number) => (ms === 0 ? '–' : ms < 10_000 ? `${(ms / 1000).toFixed(2)}s` : duration(ms));

export function Contended({ title, usage }: { title: string; usage: UsageReport }) {
  const rows = usage.resources.map(({ scope, resource, refusals, waits, waited_ms }) => [
    <>
      <ResourceLink name={resource} scope={scope} />{' '}
      <span class="muted">
        in <Name of={scope} />
      </span>
    </>,
    refusals.toLocaleString(),
    waits.toLocaleString(),
    waited(waited_ms),
  ]);
  const headings = ['Resource', 'Conflicts', 'Waits', 'Time waited'];
  return <Table title={title} headings={headings} rows={rows} empty="No call has been in another's way." />;
}

function Report({ usage }: { usage: UsageReport }) {
  const { since, until, partial, more, total } = usage;
  const amounts = ({ calls, refusals, denials, waits, waited_ms }: UsageReport['total'], filter?: SearchParams) => {
    // As Audit has it, where a person's denial is a row too.
    const refused = refusals + denials;
    const rows = filter && refused > 0 && linkTo('audit', { ...filter, decision: 'deny', since, until });
    return [
      calls.toLocaleString(),
      rows ? <a href={rows}>{refused.toLocaleString()}</a> : refused.toLocaleString(),
      waits.toLocaleString(),
      waited(waited_ms),
    ];
  };
  const agents = usage.agents.map((row) => [
    <Abridged of={row.agent} tail={12} over={60} />,
    ...amounts(row, { agent: row.agent }),
  ]);
  const tools = usage.tools.map(({ agent, upstream, tool, ...figures }) => [
    <>
      <Abridged of={agent} tail={12} over={60} />: {tool ? <Code of={tool} /> : 'resources and prompts'}{' '}
      <span class="muted">
        <Name of={upstream && `on ${upstream}`} />
      </span>
    </>,
    ...amounts(figures, tool ? { agent, upstream, tool } : undefined),
  ]);
  const headings = ['Calls', 'Refused or denied', 'Waits', 'Time waited'];
  const empty = 'No call was made.';
  return (
    <>
      <p class="muted">
        From {timeOf(since)} to {timeOf(until)}.{' '}
        {partial && 'The period was cut short, since it has too many entries. '}
        {more && 'Only the busiest are listed.'}
      </p>
      <Table
        title="Agents"
        headings={['Agent', ...headings]}
        empty={empty}
        rows={agents.length > 1 ? [...agents, [<b>All</b>, ...amounts(total, {})]] : agents}
      />
      <Contended title="Most contended" usage={usage} />
      <Table title="Tools" headings={['Agent and tool', ...headings]} empty={empty} rows={tools} />
    </>
  );
}

export function UsageView({ query: { since = '1d' } }: { query: Place['query'] }) {
  const { data, error } = useApi<UsageReport>(withQuery('usage', { since }));
  return (
    <>
      <div class="row">
        <Segments label="Period" options={periods} chosen={since} onChoose={(period) => amend({ since: period })} />
      </div>
      <Alert text={error} />
      {data ? <Report usage={data} /> : !error && <Empty>Loading…</Empty>}
    </>
  );
}
