import type { HoldList, Page } from '../../../api/schemas.js';
import { explanationOf, grantsWrite, newestFirst, verdictOf, whoIs } from '../../../audit/describe.js';
import type { Entry } from '../../../audit/entry.js';
import { isAtOrAbove, nameMatcher } from '../../../audit/search.js';
import { visible } from '../../../audit/visible.js';
import { displayName } from '../../../rules/names.js';
import { useApi, withQuery } from '../api.js';
import { AgentLink, Entries } from '../parts/entries.js';
import { Alert, Card, certificateLink, Empty, Name, ResourceLink, timeOf } from '../parts/text.js';
import { linkTo, onFields } from '../place.js';

const marks = {
  read: 'read or replayed',
  wrote: 'granted a write',
  reserved: 'reserved',
  refused: 'refused',
  ended: 'hold ended or settled',
} as const;
const columns = 40;

function markOf(entry: Entry): keyof typeof marks | undefined {
  const { kind, decision } = entry;
  if (decision === 'deny') return 'refused';
  if (grantsWrite(entry)) return 'wrote';
  if (kind === 'arbitration') return verdictOf(entry) === 'reserved' ? 'reserved' : 'read';
  if (kind === 'release' || kind === 'operator') return 'ended';
  return kind === 'read' ? 'read' : undefined;
}

const agentOf = ({ agent, kind }: Entry) => agent ?? `(${kind})`;

/** The marks of the events that are in `own`, each in its column among all. */
function Lane({ events, own }: { events: readonly Entry[]; own: readonly Entry[] }) {
  const [first] = own as [Entry];
  return (
    <div class="lane">
      <div>{first.agent === undefined ? agentOf(first) : <AgentLink name={first.agent} actor={first.actor} />}</div>
      <div class="track" style={{ gridTemplateColumns: `repeat(${events.length}, 1fr)` }}>
        {own.map((event) => {
          const said = [verdictOf(event), explanationOf(event)].filter(Boolean).join(', ');
          const label = visible(`${timeOf(event.time)} ${event.tool ?? ''}: ${said}`);
          return (
            <a
              key={event.id}
              class={`mark ${markOf(event)}`}
              style={{ gridColumn: `${events.indexOf(event) + 1}` }}
              href={certificateLink(event.id)}
              title={label}
              aria-label={label}
            />
          );
        })}
      </div>
    </div>
  );
}

/** A lane for each actor and a column for each event. Order decides a conflict, so the spacing is even. */
function Lanes({ page }: { page: Page }) {
  const entries = newestFirst(page.entries).map(({ entry }) => entry);
  // A grant that was given back, as after a failed recheck, wrote nothing.
  const withdrawn = new Set(entries.filter(({ outcome }) => outcome === 'withdrawn').map(({ call }) => call));
  const events = entries
    .filter((entry) => markOf(entry) && !withdrawn.has(entry.id))
    .slice(0, columns)
    .reverse();
  const [first, last] = [events[0], events.at(-1)];
  if (!first || !last) return <Empty>Nobody has touched it, as far back as the log goes.</Empty>;
  return (
    <div class="padded stack">
      {[...new Set(events.map(agentOf))].sort().map((agent) => {
        const own = events.filter((event) => agentOf(event) === agent);
        return (
          <div key={agent} class="stack" role="group" aria-label={visible(agent)}>
            {[...new Set(own.map(({ actor }) => actor))].map((actor) => (
              <Lane key={actor} events={events} own={own.filter((event) => event.actor === actor)} />
            ))}
          </div>
        );
      })}
      <div class="lane muted">
        <span />
        <div class="row spread">
          <span>{timeOf(first.time)}</span>
          <span>{timeOf(last.time)}</span>
        </div>
      </div>
    </div>
  );
}

/** Whoever holds something that the search matches, or something above it, such as a file's folder. */
function Holders({ resource }: { resource: string }) {
  const { data } = useApi<HoldList>('holds?limit=1000', 2000);
  const holds = (data?.holds ?? []).filter((hold) => {
    return hold.state !== 'waiting' && (nameMatcher(resource)(hold.resource) || isAtOrAbove(hold.resource, resource));
  });
  if (holds.length === 0) return data?.more ? <a href={linkTo('holds', { prefix: resource })}>Is it held?</a> : null;
  const holders = [...new Set(holds.map((hold) => whoIs(hold)))];
  const isReserved = holds.every(({ state }) => state === 'reserved');
  return (
    <a href={linkTo('holds', holds.length === 1 ? { prefix: holds[0]?.resource } : {})}>
      {isReserved ? 'Reserved' : 'Held'} by <Name of={holders.join(', ')} />
    </a>
  );
}

function History({ resource }: { resource: string }) {
  const { data, error } = useApi<Page>(withQuery('certificates', { resource, limit: 1.5 * columns }), 2000);
  const key = Object.entries(marks).map(([mark, meaning]) => (
    <span key={mark} class="key muted">
      <i class={`mark ${mark}`} /> {meaning}
    </span>
  ));
  return (
    <>
      <Alert text={error} />
      <Card
        title={
          <>
            <code>
              <Name of={displayName(resource)} />
            </code>{' '}
            <Holders resource={resource} />
          </>
        }
        aside={key}
      >
        {data && <Lanes page={data} />}
      </Card>
      <Card
        title="Newest first"
        aside={data?.next && <a href={linkTo('audit', { resource, cursor: data.next })}>Older entries</a>}
      >
        <Entries page={data} empty="No entries." />
      </Card>
    </>
  );
}

function Busiest() {
  const { data, error } = useApi<Page>('certificates?kind=arbitration&limit=500');
  const tallies = new Map<string, { writes: number; refused: number }>();
  for (const { entry } of data?.entries ?? []) {
    if (!entry.resource) continue;
    const { writes = 0, refused = 0 } = tallies.get(entry.resource) ?? {};
    tallies.set(entry.resource, { writes: writes + 1, refused: refused + Number(entry.decision === 'deny') });
  }
  const busiest = [...tallies].sort(([, one], [, other]) => other.refused - one.refused || other.writes - one.writes);
  return (
    <Card title="Most contested lately">
      <Alert text={error} />
      {data?.entries.length === 0 && <Empty>No write has been arbitrated yet.</Empty>}
      <table>
        <tbody>
          {busiest.slice(0, 20).map(([name, { writes, refused }]) => (
            <tr key={name}>
              <td class="wide">
                <ResourceLink name={name} />
              </td>
              <td class="when muted">
                <i class="share" style={{ '--share': `${(100 * refused) / writes}%` }} />
                {refused} of {writes} refused
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}

export function TimelineView({ resource }: { resource: string | undefined }) {
  return (
    <>
      <form
        key={resource}
        class="filters"
        role="search"
        onSubmit={onFields((fields) => location.assign(linkTo('timeline', fields)))}
      >
        <label class="long">
          Resource <input name="resource" defaultValue={resource} placeholder="notes.txt, cart/42" />
        </label>
        <button type="submit">Show</button>
      </form>
      {resource ? <History resource={resource} /> : <Busiest />}
    </>
  );
}
