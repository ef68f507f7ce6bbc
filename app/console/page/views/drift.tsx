import type { DriftList } from '../../../api/schemas.js';
import { useApi } from '../api.js';
import { ActionButton } from '../parts/confirm.js';
import { UnifiedDiff } from '../parts/diff.js';
import { Pager, pageIn } from '../parts/pager.js';
import { Alert, Badge, Card, Code, Empty, Name, type Tone } from '../parts/text.js';
import { linkTo, type Place } from '../place.js';

type Effect = DriftList[number]['effect'];
type Judged = Effect['after'];

const actions: Record<NonNullable<Judged['action']>, [Tone, string]> = {
  allow: ['good', 'runs without approval'],
  confirm: ['notice', 'needs approval'],
  deny: ['bad', 'hidden and refused'],
};

function Standings({
  standings,
  exceptions,
}: {
  standings: Record<string, Judged | undefined>;
  exceptions: Effect['exceptions'];
}) {
  return (
    <dl>
      {Object.entries(standings).map(
        ([when, standing]) =>
          standing && (
            <div key={when}>
              <dt>{when}</dt>
              <dd>
                <code>{standing.tier}</code>{' '}
                {standing.action && <Badge tone={actions[standing.action][0]}>{actions[standing.action][1]}</Badge>}
              </dd>
            </div>
          ),
      )}
      {exceptions.length > 0 && (
        <div>
          <dt>Except under</dt>
          <dd>
            <Name of={exceptions.join('; ')} />
          </dd>
        </div>
      )}
    </dl>
  );
}

function Change({ change: { upstream, tool, before, digest, diff, effect, seen } }: { change: DriftList[number] }) {
  const { after, loosened, exceptions } = effect;
  const title = (
    <>
      <Code of={tool} /> on <Name of={upstream} />
    </>
  );
  const accept = (verb: string, standing: Judged, loosen?: true) => ({
    verb,
    done: 'Accepted',
    question: (
      <>
        {verb}: {title}?
      </>
    ),
    details: (
      <>
        <Standings standings={{ Before: effect.before, After: standing }} exceptions={exceptions} />
        <p>
          {standing.action === 'deny'
            ? 'The policy keeps it hidden from agents, even once it is accepted.'
            : 'Agents will be shown it, and read its description as guidance.'}
        </p>
        <UnifiedDiff text={diff} />
      </>
    ),
    path: 'drift/accept',
    body: { upstream, tool, digest, seen, loosen },
  });
  return (
    <Card title={title} aside={<Badge tone="warning">{before ? 'changed' : 'new tool'}</Badge>}>
      <div class="padded stack">
        <UnifiedDiff text={diff} />
        <Standings
          standings={{ Before: effect.before, 'If accepted': after, 'If loosened': loosened }}
          exceptions={exceptions}
        />
        <div class="row">
          <ActionButton action={accept('Accept', after)} primary />
          {loosened && <ActionButton action={accept('Accept and loosen', loosened, true)} />}
        </div>
      </div>
    </Card>
  );
}

/** With a `tool`, as from an alarm, only that one is shown. */
export function DriftView({ query }: { query: Place['query'] }) {
  const { data, error } = useApi<DriftList>('drift', 2000);
  const page = pageIn(query, 'from', 20);
  const wanted = data?.filter(
    ({ upstream, tool }) => !query.tool || (tool === query.tool && upstream === query.upstream),
  );
  const others = (data?.length ?? 0) - (wanted?.length ?? 0);
  return (
    <>
      <div class="row spread">
        <p class="muted">
          A tool that differs from its pinned definition is refused until an admin accepts the change.{' '}
          {others > 0 && <a href={linkTo('drift')}>See {others} more</a>}
        </p>
        <div class="row">{wanted && <Pager page={page} total={wanted.length} />}</div>
      </div>
      <Alert text={error} />
      {wanted?.length === 0 && (
        <Empty>{query.tool ? 'That tool no longer' : 'No tool'} differs from its pinned definition.</Empty>
      )}
      {wanted?.slice(page.offset, page.offset + page.limit).map((change) => (
        <Change key={`${change.upstream} ${change.tool}`} change={change} />
      ))}
    </>
  );
}
