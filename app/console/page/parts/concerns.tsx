import type { ComponentChildren } from 'preact';
import type { AttentionList, Concern } from '../../../api/schemas.js';
import type { Role } from '../../../signin/operators.js';
import { linkTo } from '../place.js';
import { useMay } from '../roles.js';
import { timeOf } from '../time.js';
import { Abridged, Badge, Card, Code, Name, type Tone } from './text.js';

/** A fault is mended in a terminal, and has no `remedy` here. */
const kinds: Record<Concern['kind'], { tone: Tone; label: string; remedy?: string; needs?: Role }> = {
  alarm: { tone: 'bad', label: 'alarm' },
  upstream: { tone: 'bad', label: 'upstream' },
  unknown: { tone: 'warning', label: 'unknown', remedy: 'Settle' },
  approval: { tone: 'notice', label: 'approval', remedy: 'Answer', needs: 'approver' },
  drift: { tone: 'warning', label: 'drift', remedy: 'Review' },
};

/** Of each kind, so that a crowd of approvals hides no drift. */
const shownAtOnce = 3;

function Rows({ concerns }: { concerns: readonly Concern[] }) {
  const may = useMay();
  return (
    <ul class="concerns">
      {concerns.map(({ key, kind, name, message, gateway, since, link, command }) => (
        <li key={key}>
          <Badge tone={kinds[kind].tone}>{kinds[kind].label}</Badge>
          <p>
            <b>
              <Abridged of={name} tail={48} over={120} />
            </b>
            : <Name of={message} />{' '}
            <span class="muted">
              <Name of={[gateway && `at ${gateway}`, since && `since ${timeOf(since)}`].filter(Boolean).join(', ')} />
            </span>
          </p>
          {kinds[kind].remedy ? (
            <a href={link}>{may(kinds[kind].needs ?? 'admin') ? kinds[kind].remedy : 'See'}</a>
          ) : (
            <Code of={command} />
          )}
        </li>
      ))}
    </ul>
  );
}

export function Concerns({ attention, upstreams }: { attention: AttentionList; upstreams: ComponentChildren }) {
  const { entries, more } = attention;
  const first = Object.keys(kinds).flatMap((kind) =>
    entries.filter((each) => each.kind === kind).slice(0, shownAtOnce),
  );
  const rest = entries.filter((each) => !first.includes(each));
  return (
    <Card title={entries.length > 0 ? 'Needs a person' : 'Nothing needs a person'} aside={upstreams}>
      {first.length > 0 && <Rows concerns={first} />}
      {rest.length > 0 && (
        <details>
          <summary class="muted">
            and {more && 'over '}
            {rest.length} more
          </summary>
          <Rows concerns={rest} />
        </details>
      )}
    </Card>
  );
}

/** For the views that do not list them. The other kinds have a count beside their view's name. */
export function AlarmLine({ concerns }: { concerns: readonly Concern[] }) {
  const [first, ...others] = concerns.filter(({ kind }) => !kinds[kind].remedy);
  return first ? (
    <p class="alert" role="alert">
      <Name of={`${first.name}: ${first.message}`} />{' '}
      <a href={linkTo('')}>{others.length > 0 ? `and ${others.length} more` : 'See the overview'}</a>
    </p>
  ) : null;
}
