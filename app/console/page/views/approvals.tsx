import type { ApprovalList } from '../../../api/schemas.js';
import { duration } from '../../../audit/describe.js';
import { useApi } from '../api.js';
import { ActionButton } from '../parts/confirm.js';
import { Alert, Card, Empty, JsonText, Name } from '../parts/text.js';
import { timeOf } from '../time.js';

function Request({ approval }: { approval: ApprovalList[number] }) {
  const { token, agent, upstream, tool, why, asked, expires_in } = approval;
  const title = (
    <>
      <Name of={agent} /> asks to call{' '}
      <code>
        <Name of={tool} />
      </code>{' '}
      on <Name of={upstream} />
    </>
  );
  const answer = (verb: string, decision: string, done: string) => ({
    verb,
    done,
    question: `${verb} this call?`,
    details: (
      <>
        <p>{title}.</p>
        <JsonText text={approval.arguments} />
      </>
    ),
    path: `approvals/${encodeURIComponent(token)}`,
    body: { decision },
  });
  return (
    <Card
      title={title}
      aside={
        <span class="muted">
          {timeOf(asked)}, expires in {duration(expires_in * 1000)}
        </span>
      }
    >
      <div class="padded stack">
        <p class="muted">
          Required by the policy: <Name of={why} />
        </p>
        <JsonText text={approval.arguments} />
        <div class="row">
          <ActionButton action={answer('Approve', 'approve', 'Approved')} primary />
          <ActionButton action={answer('Deny', 'deny', 'Denied')} />
        </div>
      </div>
    </Card>
  );
}

export function ApprovalsView() {
  const { data, error } = useApi<ApprovalList>('approvals', 2000);
  return (
    <>
      <p class="muted">An approval lets one agent make one call, with exactly the arguments shown.</p>
      <Alert text={error} />
      {data?.length === 0 && <Empty>No call is waiting for approval.</Empty>}
      {data?.map((approval) => (
        <Request key={approval.token} approval={approval} />
      ))}
    </>
  );
}
