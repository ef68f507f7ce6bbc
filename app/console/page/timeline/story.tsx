// Why a call went as it did: what its actor had read, what got in the way, and the decision.
import type { Page } from '../../../api/schemas.js';
import { whoIs } from '../../../audit/describe.js';
import type { Entry } from '../../../audit/entry.js';
import { resourcesOf } from '../../../audit/search.js';
import { useApi, withQuery } from '../api.js';
import { Abridged, Alert, Card, Code, certificateLink, Name, Resource, timelineLink } from '../parts/text.js';
import { timeOf } from '../time.js';
import { arrivalOf, callsOf, causeOf, type DrawnCall, lastRead, summaryOf } from './calls.js';

export interface StoryTold {
  /** The call that it is about is the last. */
  readonly steps: readonly DrawnCall[];
  readonly remark?: string | undefined;
  readonly error?: string | undefined;
}

/** A call's first entry, and those that followed from it. */
function useCall(id: string | undefined) {
  const first = useApi<Entry>(id && `certificates/${encodeURIComponent(id)}`);
  const later = useApi<Page>(id && withQuery('certificates', { call: id, order: 'oldest' }));
  const entries = first.data && later.data ? [first.data, ...later.data.entries.map(({ entry }) => entry)] : [];
  return { entries, error: first.error ?? later.error };
}

function remarkOn(entry: Entry, read: DrawnCall | undefined, cause: DrawnCall | undefined): string | undefined {
  if (entry.reason !== 'stale' || !cause || cause.mark === 'outside') return undefined;
  if (!read) return 'The log has no earlier read of it by this actor, so any change by another makes its write stale.';
  if (read.start > cause.end) return 'That read did not count, as when its answer is lost or the gateway restarts.';
  return read.end > cause.start
    ? 'The read overlapped that write, so it may have shown what was there before.'
    : undefined;
}

/** The steps may be far apart, so those that are not among `drawn` are looked up. */
export function useStory(id: string | undefined, resource?: string, drawn: readonly DrawnCall[] = []): StoryTold {
  const own = useCall(id);
  const [entry] = own.entries;
  const other = useCall(entry?.conflict);
  const isOutdated = entry && (entry.reason === 'stale' || entry.forwarded_sha256 !== undefined);
  const { agent, actor, scope } = entry ?? {};
  const search = isOutdated && {
    agent,
    actor,
    scope,
    overlaps: entry.resource,
    until: Math.floor(arrivalOf(entry) + 1),
  };
  const reads = useApi<Page>(search ? withQuery('certificates', { ...search, kind: 'read' }) : undefined);

  const found = [...(reads.data?.entries ?? []).map((row) => row.entry).reverse(), ...other.entries, ...own.entries];
  const calls = callsOf(
    found.sort((one, next) => one.time - next.time),
    resource ?? entry?.resource ?? '',
  );
  const call = calls.find((each) => each.id === id) ?? drawn.find((each) => each.id === id);
  if (!call) return { steps: [], error: own.error };
  const read = isOutdated ? lastRead(calls, entry) : undefined;
  const cause = causeOf(calls, call) ?? causeOf(drawn, drawn.find((each) => each.id === id) ?? call);
  const earlier = [read, cause].filter((each) => each !== undefined);
  if (read && cause && read.start > cause.end) earlier.reverse();
  const remark = other.error ? `The call that it lost to cannot be shown: ${other.error}.` : undefined;
  return { steps: [...earlier, call], remark: remark ?? (reads.data && remarkOn(call.entry, read, cause)) };
}

function Step({ call }: { call: DrawnCall }) {
  const { id, entry, mark, start, end, arrived } = call;
  const [from, to] = [start, end].map((time) => (time < Infinity ? timeOf(time, 'exact') : '…'));
  const when = <span class="muted when">{from === to ? from : `${from} – ${to}`}</span>;
  if (mark === 'outside') {
    return (
      <li>
        <p>{when} At some time in between, a person or a program changed it around the gateway.</p>
      </li>
    );
  }
  const names = mark === 'above' ? resourcesOf(entry).slice(0, 2) : [];
  return (
    <li>
      <p>
        {when}{' '}
        <b>
          <Abridged of={whoIs(entry) ?? entry.kind} tail={12} over={60} />
        </b>{' '}
        {entry.tool && <Code of={entry.tool} />}: <Name of={summaryOf(call)} />
        {arrived !== undefined && `, after ${Math.round(start - arrived).toLocaleString()} ms`}
        {names.map((name, at) => (
          <>
            {at === 0 ? ': ' : ' and '}
            <code>
              <Resource name={name} />
            </code>
          </>
        ))}
        . {entry.resource && <a href={timelineLink(entry.resource, entry.scope, entry)}>Go there</a>}{' '}
        <a href={certificateLink(id)}>Certificate</a>
      </p>
    </li>
  );
}

export function Steps({ told: { steps, remark, error } }: { told: StoryTold }) {
  return (
    <Card title={steps.at(-1)?.mark === 'refused' ? 'Why it was refused' : 'What happened'}>
      <div class="padded stack">
        <Alert text={error} />
        <ol class="story">
          {steps.map((call) => (
            <Step key={call.id} call={call} />
          ))}
        </ol>
        {remark && (
          <p class="muted">
            <Name of={remark} />
          </p>
        )}
      </div>
    </Card>
  );
}

export function Story({ id }: { id: string }) {
  return <Steps told={useStory(id)} />;
}
