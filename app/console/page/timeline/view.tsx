import { useState } from 'preact/hooks';
import type { Page, UsageReport } from '../../../api/schemas.js';
import { nameMatcher, resourcesOf } from '../../../audit/search.js';
import { visible } from '../../../audit/visible.js';
import { displayName } from '../../../rules/names.js';
import { useApi, withQuery } from '../api.js';
import { Alert, Card, Empty, Name, Resource } from '../parts/text.js';
import { linkTo, onFields, type Place } from '../place.js';
import { momentOf, timeOf, typedMoment } from '../time.js';
import { Contended } from '../views/usage.js';
import { History, type ScopedName } from './history.js';

const entriesSearched = 1000;

/** The resources that `typed` names, the most recently used first. Part of a path stands for that folder. */
function namesFor(typed: string, { entries }: Page): (ScopedName & { time: number })[] {
  const matches = nameMatcher(typed);
  const found = new Map<string, ScopedName & { time: number }>();
  for (const { entry } of entries) {
    for (let resource of resourcesOf(entry).filter(matches)) {
      const parent = () => resource.slice(0, Math.max(0, resource.lastIndexOf('/')));
      while (matches(parent())) resource = parent();
      const key = JSON.stringify([entry.scope, resource]);
      if (!found.has(key)) found.set(key, { resource, scope: entry.scope, time: entry.time });
    }
  }
  return [...found.values()];
}

/** Two files may share a name, and their calls have nothing to do with each other. */
function Lookup({ typed, query }: { typed: string; query: Place['query'] }) {
  const search = { resource: typed, limit: entriesSearched };
  const once = useApi<Page>(withQuery('certificates', search));
  const again = useApi<Page>(once.data?.entries.length === 0 ? withQuery('certificates', search) : undefined, 2000);
  const data = again.data ?? once.data;
  if (!data) return once.error ? <Alert text={once.error} /> : <Empty>Loading…</Empty>;
  const names = namesFor(typed, data);
  const [only] = names;
  if (!only) return <Empty>No entry names it, as far back as the log goes. A name is matched by whole segments.</Empty>;
  if (names.length === 1) return <History name={{ resource: only.resource, scope: only.scope }} query={query} />;
  const aside = data.next && <span class="muted">Among the newest {data.entries.length} entries that match</span>;
  return (
    <Card title="Which one?" aside={aside}>
      <table>
        <tbody>
          {names.map(({ resource, scope, time }) => (
            <tr key={`${scope} ${resource}`}>
              <td class="wide">
                <a class="mono" href={linkTo('timeline', { resource, scope, at: query.at })}>
                  <Resource name={resource} />
                </a>{' '}
                <span class="muted">
                  <Name of={scope && `in ${scope}`} />
                </span>
              </td>
              <td class="when muted">last used {timeOf(time)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}

function Busiest() {
  const { data, error } = useApi<UsageReport>('usage?since=1h&limit=20');
  return data ? <Contended title="Most contended in the last hour" usage={data} /> : <Alert text={error} />;
}

function Search({ query }: { query: Place['query'] }) {
  const [mistake, setMistake] = useState<string>();
  const shown = query.scope ? visible(displayName(query.resource ?? '')) : query.resource;
  const search = onFields(({ resource, at = '' }) => {
    try {
      const name = resource === shown ? { resource: query.resource, scope: query.scope } : { resource };
      location.assign(linkTo('timeline', { ...name, at: momentOf(at) }));
      setMistake(undefined);
    } catch (error) {
      setMistake((error as Error).message);
    }
  });
  return (
    <>
      <form class="filters" role="search" onSubmit={search}>
        <label class="long">
          Resource <input name="resource" defaultValue={shown} placeholder="notes.txt, cart/42" />
        </label>
        <label class="moment">
          Around <input name="at" defaultValue={typedMoment(query.at)} placeholder="now, 2h, or 09:30" />
        </label>
        <button type="submit">Show</button>
      </form>
      <Alert text={mistake} />
    </>
  );
}

/** With a `scope`, the address has the ledger's exact name. Without, it has what somebody typed. */
export function TimelineView({ query }: { query: Place['query'] }) {
  const { resource, scope, at } = query;
  return (
    <>
      <Search key={linkTo('timeline', { resource, at })} query={query} />
      {!resource ? (
        <Busiest />
      ) : scope ? (
        <History name={{ resource, scope }} query={query} />
      ) : (
        <Lookup typed={resource} query={query} />
      )}
    </>
  );
}
