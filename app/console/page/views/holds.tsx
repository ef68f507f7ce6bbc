import type { ComponentChildren } from 'preact';
import type { HoldList, OnceList } from '../../../api/schemas.js';
import { visible } from '../../../audit/visible.js';
import { useApi, withQuery } from '../api.js';
import { byCall, type ClaimEntry, Claims } from '../parts/claims.js';
import { type ListPage, Pager, pageIn } from '../parts/pager.js';
import { Alert, Card, Empty, Name, Resource } from '../parts/text.js';
import { linkTo, onFields, type Place } from '../place.js';

type State = HoldList['holds'][number]['state'];

const everyMs = 2000;
/** An alarm's link has a `resource`, so that `payment/12` is not settled in place of `payment/1`. */
const whichOf = ({ prefix, agent, resource, scope }: Place['query']) => ({ prefix, agent, resource, scope });

interface SectionProps {
  readonly title: string;
  readonly query: Place['query'];
  readonly total: number | undefined;
  /** What to say if there are none. Without it, nothing is shown then. */
  readonly children?: ComponentChildren;
}

function Section(props: SectionProps & { page: ListPage; claims: readonly ClaimEntry[] | undefined }) {
  const { title, total = 0, page, claims, children } = props;
  // The count and the rows are two answers, and a call may have ended between them.
  const isEmpty = total === 0 || (claims?.length === 0 && page.offset === 0);
  if (isEmpty && !children) return null;
  return (
    <Card title={title} aside={total > 0 && <Pager page={page} total={total} />}>
      {claims?.length ? (
        <Claims claims={claims} />
      ) : (
        <Empty>{isEmpty ? children : claims ? 'None on this page.' : 'Loading…'}</Empty>
      )}
    </Card>
  );
}

function Holds({ state, ...props }: SectionProps & { state: State }) {
  // One reservation or turn may have hundreds of resources, and is one row.
  const isGrouped = state === 'reserved' || state === 'turn';
  const page = pageIn(props.query, state, isGrouped ? 1000 : 25);
  const search = { ...whichOf(props.query), state, limit: page.limit, offset: page.offset };
  const { data } = useApi<HoldList>(props.total ? withQuery('holds', search) : undefined, everyMs);
  return <Section {...props} page={page} claims={data && isGrouped ? byCall(data.holds) : data?.holds} />;
}

/** The list of them all begins with the unknown ones, which `skip` passes over. */
function Onces({ outcome, skip = 0, ...props }: SectionProps & { outcome?: 'unknown'; skip?: number }) {
  const page = pageIn(props.query, outcome ? 'unsettled' : 'spent', 10);
  const search = { ...whichOf(props.query), outcome, limit: page.limit, offset: page.offset + skip };
  const { data } = useApi<OnceList>(props.total ? withQuery('once', search) : undefined, everyMs);
  return <Section {...props} page={page} claims={data?.onces} />;
}

export function HoldsView({ query }: { query: Place['query'] }) {
  const which = whichOf(query);
  const holds = useApi<HoldList>(withQuery('holds', { ...which, limit: 1 }), everyMs);
  const onces = useApi<OnceList>(withQuery('once', { ...which, limit: 1 }), everyMs);
  const error = holds.error ?? onces.error;
  const { totals = {} } = holds.data ?? {};
  const { total = 0, unknown = 0 } = onces.data ?? {};
  const inState = (state: State, title: string, empty?: string | false) => (
    <Holds state={state} title={title} query={query} total={totals[state]}>
      {empty}
    </Holds>
  );
  const filtered = Object.values(which).some(Boolean) ? ' that matches' : '';
  return (
    <>
      <form
        key={linkTo('holds', which)}
        class="filters"
        role="search"
        onSubmit={onFields((fields) => location.assign(linkTo('holds', fields)))}
      >
        <label class="long">
          Resource starts with <input name="prefix" defaultValue={visible(query.prefix ?? '')} />
        </label>
        <label>
          Agent <input name="agent" defaultValue={query.agent} />
        </label>
        <button type="submit">Filter</button>
      </form>
      {(which.resource || which.scope) && (
        <p class="muted">
          Only{' '}
          {which.resource && (
            <code>
              <Resource name={which.resource} />
            </code>
          )}{' '}
          <Name of={which.scope && `in ${which.scope}`} />. <a href={linkTo('holds')}>See all</a>
        </p>
      )}
      <Alert text={error} />
      {holds.data && onces.data ? (
        <>
          {inState('unknown', 'Unknown outcomes: did these calls take effect?')}
          <Onces
            title="Unknown outcomes that will not run again until they are settled"
            query={query}
            total={unknown}
            outcome="unknown"
          />
          {inState('reserved', 'Reserved')}
          {inState('kept', 'Held', !totals.complete && `Nothing${filtered} is held between calls.`)}
          {inState('complete', 'Held, with the work done')}
          <Onces title="Run once" query={query} total={total - unknown} skip={unknown}>
            {unknown === 0 && `No run-once resource${filtered} is spent.`}
          </Onces>
          {/* These come and go all the time, so they stand below every other button. */}
          {inState('turn', 'Turns: others wait for these retries')}
          {inState('running', 'Running', `No write${filtered} is running.`)}
          {inState('waiting', 'Waiting')}
        </>
      ) : (
        !error && <Empty>Loading…</Empty>
      )}
    </>
  );
}
