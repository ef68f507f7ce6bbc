import type { DriftList } from '../../../api/schemas.js';
import { visible } from '../../../audit/visible.js';
import { useApi } from '../api.js';
import { ActionButton } from '../parts/confirm.js';
import { Alert, Badge, Card, Empty, Name } from '../parts/text.js';

function Diff({ unified }: { unified: string }) {
  const lines = unified.trimEnd().split('\n').map(visible);
  const hunks = lines.slice(lines.findIndex((line) => line.startsWith('@@')) + 1);
  return (
    <pre class="exact diff">
      {hunks.map((line) => {
        if (line.startsWith('+')) return <ins>{line}</ins>;
        if (line.startsWith('-')) return <del>{line}</del>;
        return <span>{line.startsWith('@@') ? ' ⋯' : line}</span>;
      })}
    </pre>
  );
}

function Change({ change: { upstream, tool, before, digest, diff } }: { change: DriftList[number] }) {
  const title = (
    <>
      <code>
        <Name of={tool} />
      </code>{' '}
      on <Name of={upstream} />
    </>
  );
  const accept = {
    verb: 'Accept',
    done: 'Accepted',
    question: 'Accept this definition?',
    details: (
      <>
        <p>{title} will be shown to agents, who read its description as guidance.</p>
        <Diff unified={diff} />
      </>
    ),
    path: 'drift/accept',
    body: { upstream, tool, digest },
  };
  return (
    <Card title={title} aside={<Badge tone="warning">{before ? 'changed' : 'new tool'}</Badge>}>
      <div class="padded stack">
        <Diff unified={diff} />
        <div class="row">
          <ActionButton action={accept} primary />
        </div>
      </div>
    </Card>
  );
}

export function DriftView() {
  const { data, error } = useApi<DriftList>('drift', 2000);
  return (
    <>
      <p class="muted">A tool that differs from its pinned definition is refused until you accept the change.</p>
      <Alert text={error} />
      {data?.length === 0 && <Empty>No tool differs from its pinned definition.</Empty>}
      {data?.map((change) => (
        <Change key={`${change.upstream} ${change.tool}`} change={change} />
      ))}
    </>
  );
}
