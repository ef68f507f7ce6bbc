import { useEffect, useMemo } from 'preact/hooks';
import type { ApprovalChange, ApprovalList } from '../../../api/schemas.js';
import { duration } from '../../../audit/describe.js';
import { refresh, useApi } from '../api.js';
import { ActionButton } from '../parts/confirm.js';
import { TextDiff } from '../parts/diff.js';
import { JsonText } from '../parts/exact.js';
import { Pager, pageIn } from '../parts/pager.js';
import { Alert, Card, Code, Empty, Name } from '../parts/text.js';
import { linkTo, type Place } from '../place.js';
import { useMay } from '../roles.js';
import { timeOf } from '../time.js';

type Waiting = ApprovalList[number];

function Denial({ approval: { earlier_denial: denial, agent } }: { approval: Waiting }) {
  return denial ? (
    <p class="alert">
      <Name of={denial.by} /> denied {denial.same_arguments ? 'this very call' : 'another call of this tool'} by{' '}
      <Name of={agent} />, at {timeOf(denial.time)}.
    </p>
  ) : null;
}

function Change({ change: { resource, before, after = '', problem } }: { change: ApprovalChange }) {
  return (
    <>
      <p>
        It would {problem ? 'write' : before === undefined ? 'create' : 'change'} <Code of={resource} />
        {problem && <Name of={`. What is there now is not shown, since ${problem}.`} />}
      </p>
      {!problem && <TextDiff before={before ?? ''} after={after} />}
    </>
  );
}

function Request({ approval }: { approval: Waiting }) {
  const { token, agent, groups, upstream, tool, why, age_ms, expires_in } = approval;
  const path = `approvals/${encodeURIComponent(token)}`;
  const { data: change, error } = useApi<ApprovalChange>(useMay()('approver') ? `${path}/change` : undefined);
  // The two answers must be of one moment, or an approval would vouch for something that is not on the page.
  const isTorn = change !== undefined && !change.seen.startsWith(approval.seen);
  useEffect(() => {
    if (isTorn) refresh();
  }, [isTorn]);

  const call = (
    <>
      call <Code of={tool} /> on <Name of={upstream} />
    </>
  );
  // A diff is worked out once, and not at each poll.
  const details = useMemo(
    () => (
      <>
        <Denial approval={approval} />
        <p class="muted">
          Required by the policy: <Name of={why} />.{' '}
          {groups.length > 0 && <Name of={`Its groups: ${groups.join(', ')}. `} />}
          Token <Code of={token} />
        </p>
        {change?.resource !== undefined && <Change change={change} />}
        <JsonText text={approval.arguments} />
      </>
    ),
    [approval.seen, change],
  );
  const answer = (verb: string, decision: string, done: string, opening: string) => ({
    verb,
    done,
    needs: 'approver' as const,
    question: (
      <>
        {opening} <Name of={agent} /> {call}?
      </>
    ),
    details,
    path,
    body: { decision, seen: (change ?? approval).seen },
  });
  return (
    <Card
      title={
        <>
          <Name of={agent} /> asks to {call}
        </>
      }
      aside={
        <span class="muted">
          {duration(age_ms)} ago, expires in {duration(expires_in * 1000)}
        </span>
      }
    >
      <div class="padded stack">
        {details}
        <Alert text={error && `What it would change cannot be shown: ${error}`} />
        <div class="row">
          <ActionButton
            action={answer('Approve', 'approve', 'Approved', 'Let')}
            disabled={isTorn || !(change ?? error)}
            primary
          />
          <ActionButton action={answer('Deny', 'deny', 'Denied', 'Refuse to let')} />
        </div>
      </div>
    </Card>
  );
}

/** With a `token`, as from a notification, only that call is shown, so that no other is answered in its place. */
export function ApprovalsView({ query }: { query: Place['query'] }) {
  const { data, error } = useApi<ApprovalList>('approvals', 2000);
  const page = pageIn(query, 'from', 10);
  const wanted = data?.filter(({ token }) => token === (query.token || token)) ?? [];
  const others = (data?.length ?? 0) - wanted.length;
  return (
    <>
      <div class="row spread">
        <p class="muted">
          An approval lets one agent make one call, with exactly the arguments shown.{' '}
          {others > 0 && <a href={linkTo('approvals')}>See {others} more</a>}
        </p>
        <div class="row">
          <Pager page={page} total={wanted.length} />
        </div>
      </div>
      <Alert text={error} />
      {data && wanted.length === 0 && (
        <Empty>
          {query.token
            ? 'That call no longer waits: it was answered, or has expired.'
            : 'No call is waiting for approval.'}{' '}
          <a href={linkTo('audit', { kind: 'approval' })}>See past answers</a>
        </Empty>
      )}
      {wanted.slice(page.offset, page.offset + page.limit).map((approval) => (
        <Request key={approval.token} approval={approval} />
      ))}
    </>
  );
}
