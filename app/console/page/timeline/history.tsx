import type { HoldList, Page } from '../../../api/schemas.js';
import { whoIs } from '../../../audit/describe.js';
import { isAtOrAbove } from '../../../audit/search.js';
import { useApi, withQuery } from '../api.js';
import { Entries } from '../parts/entries.js';
import { Alert, Card, Empty, Name, Resource } from '../parts/text.js';
import { amend, linkTo, type Place } from '../place.js';
import { callsOf, type DrawnCall } from './calls.js';
import { Key, Lanes } from './lanes.js';
import { Steps, useStory } from './story.js';

export interface ScopedName {
  readonly resource: string;
  readonly scope: string | undefined;
}

type Holds = HoldList['holds'];

const entriesShown = 48;

/** The entries on both sides of `at`, or else the newest. */
function useWindow({ resource: overlaps, scope }: ScopedName, at: string | undefined, everyMs: number | undefined) {
  const search = { overlaps, scope, limit: at ? entriesShown / 2 : entriesShown };
  const before = useApi<Page>(withQuery('certificates', { ...search, until: at }), everyMs);
  const after = useApi<Page>(at && withQuery('certificates', { ...search, since: at, order: 'oldest' }));
  const error = before.error ?? after.error;
  if (!before.data || (at && !after.data)) return { error };
  const rows = [...before.data.entries.toReversed(), ...(after.data?.entries ?? [])];
  const distinct = [...new Map(rows.map((row) => [row.entry.id, row])).values()];
  return { error, rows: distinct, hasEarlier: Boolean(before.data.next), hasLater: Boolean(after.data?.next) };
}

/** Those on the resource, beneath it, or above it, as on a file's folder. */
function useHolds({ resource, scope }: ScopedName, everyMs: number | undefined): { holds: Holds; more?: boolean } {
  const { data } = useApi<HoldList>(withQuery('holds', { scope, limit: 1000 }), everyMs);
  const overlaps = (name: string) => isAtOrAbove(name, resource) || isAtOrAbove(resource, name);
  return { ...data, holds: data?.holds.filter((hold) => hold.state !== 'waiting' && overlaps(hold.resource)) ?? [] };
}

function Holders({ resource, holds, more }: { resource: string; holds: Holds; more?: boolean }) {
  if (holds.length === 0) return more ? <a href={linkTo('holds', { prefix: resource })}>Is it held?</a> : null;
  const holders = [...new Set(holds.map((hold) => whoIs(hold)))];
  const isReserved = holds.every(({ state }) => state === 'reserved');
  return (
    <a href={linkTo('holds', holds.length === 1 ? { prefix: holds[0]?.resource } : {})}>
      {isReserved ? 'Reserved' : 'Held'} by <Name of={holders.join(', ')} /> now
    </a>
  );
}

export function History({ name, query }: { name: ScopedName; query: Place['query'] }) {
  const { resource, scope } = name;
  const isLive = !query.at && !query.paused;
  const everyMs = isLive ? 2000 : undefined;
  const { rows, hasEarlier, hasLater, error } = useWindow(name, query.at || undefined, everyMs);
  const held = useHolds(name, everyMs);
  const entries = rows?.map(({ entry }) => entry) ?? [];
  const calls = callsOf(entries, resource);
  for (const call of calls) if (held.holds.some((hold) => hold.call === call.id)) call.keptUntil = Infinity;
  const told = useStory(query.call || undefined, resource, calls);

  // From here on the address names this resource, whatever else comes to match what was typed.
  const show = (choices: object) => amend({ ...name, ...choices });
  const moveTo = (at: number) => show({ at, paused: undefined, call: undefined });
  const choose = ({ entry, id, mark }: DrawnCall) =>
    show({ call: mark === 'outside' ? entry.id : id, paused: query.at ? undefined : 1 });
  const controls = (
    <>
      <button type="button" disabled={!hasEarlier} onClick={() => moveTo((entries[0]?.time ?? 0) - 1)}>
        Earlier
      </button>
      <button type="button" disabled={!hasLater} onClick={() => moveTo((entries.at(-1)?.time ?? 0) + 1)}>
        Later
      </button>
      <button type="button" onClick={() => show({ paused: isLive ? 1 : undefined, at: undefined, call: undefined })}>
        {isLive ? 'Pause' : 'Follow live'}
      </button>
    </>
  );
  const title = (
    <>
      <code>
        <Resource name={resource} />
      </code>{' '}
      <span class="muted">
        <Name of={scope && `in ${scope}`} />
      </span>{' '}
      <Holders resource={resource} {...held} />
    </>
  );
  return (
    <>
      <Alert text={error} />
      <Card title={title} aside={controls}>
        {calls.length > 0 ? (
          <>
            <Lanes calls={calls} story={told.steps.map(({ id }) => id)} onChoose={choose} />
            <Key calls={calls} />
          </>
        ) : (
          <Empty>{rows ? 'The log has no call on it.' : 'Loading…'}</Empty>
        )}
      </Card>
      {query.call && <Steps told={told} />}
      <Card title="These entries, newest first" aside={<a href={linkTo('audit', { resource })}>All in Audit</a>}>
        <Entries page={rows && { entries: rows.toReversed() }} empty="No entries." />
      </Card>
    </>
  );
}
