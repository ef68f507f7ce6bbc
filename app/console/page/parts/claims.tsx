// The rows of holds and of spent `once`s, with what an operator can do to each.
import type { HoldList, OnceList } from '../../../api/schemas.js';
import { duration, whoIs } from '../../../audit/describe.js';
import { ActionButton } from './confirm.js';
import { AgentLink } from './entries.js';
import { Badge, Code, certificateLink, Name, Resource, ResourceLink, type Tone } from './text.js';

type Hold = HoldList['holds'][number];
type Once = OnceList['onces'][number];
type Claim = Hold | Once;

const states: Record<Hold['state'] | Once['outcome'], [Tone, string]> = {
  waiting: ['plain', 'waiting'],
  running: ['good', 'running'],
  kept: ['notice', 'held'],
  complete: ['notice', 'held, work done'],
  turn: ['notice', 'its turn'],
  reserved: ['notice', 'reserved'],
  unknown: ['warning', 'unknown'],
  success: ['good', 'succeeded'],
  failure: ['bad', 'failed'],
};

const actions = {
  release: {
    verb: 'Release',
    path: 'holds/release',
    done: 'Released',
    question: 'Release this hold?',
    effect: 'Other agents can write to it at once, even if its holder has not finished.',
  },
  reserved: {
    verb: 'End',
    path: 'holds/release',
    done: 'Ended',
    question: 'End this reservation?',
    effect: 'Other agents can write to all of it at once. What its holder has already written stays.',
  },
  turn: {
    verb: 'End',
    path: 'holds/release',
    done: 'Ended',
    question: 'End this turn?',
    effect: 'The next writer goes ahead, so this agent may be refused again.',
  },
  applied: {
    verb: 'It took effect',
    path: 'holds/settle',
    done: 'Settled',
    question: 'Settle as applied?',
    effect: 'It counts as a change, and a once stays spent.',
  },
  not_applied: {
    verb: 'It did not',
    path: 'holds/settle',
    done: 'Settled',
    question: 'Settle as not applied?',
    effect: 'The call can be made again. Check with the tool first: if it did take effect, it would happen twice.',
  },
  reopen: {
    verb: 'Reopen',
    path: 'once/reopen',
    done: 'Reopened',
    question: 'Let this run again?',
    effect: 'It has run once. The next call for it will reach the tool.',
  },
};

/** A claim, with the other resources of its reservation or turn. */
export type ClaimEntry = Claim & { readonly others?: readonly string[] };

const shownResources = 8;

/** One entry for all the holds of one call. */
export function byCall(holds: readonly Hold[]): ClaimEntry[] {
  const entries = new Map<string, Hold & { others: string[] }>();
  for (const hold of holds) {
    const key = `${hold.scope} ${hold.call}`;
    if (!entries.get(key)?.others.push(hold.resource)) entries.set(key, { ...hold, others: [] });
  }
  return [...entries.values()];
}

function Act({ on, name }: { on: ClaimEntry; name: keyof typeof actions }) {
  const { scope, resource, call, seen, tool, others, age_ms } = on;
  const { effect, ...action } = actions[name];
  const outcome = action.path === 'holds/settle' ? name : undefined;
  const details = (
    <>
      <p>
        <code>
          <Resource name={resource} />
        </code>{' '}
        {others?.length ? `and ${others.length} more ` : ''}
        in <Name of={scope} />, taken by{' '}
        <b>
          <Name of={whoIs(on)} />
        </b>{' '}
        with <Code of={tool} />, {duration(age_ms)} ago.
      </p>
      <p class="muted">{effect}</p>
    </>
  );
  const body = { scope, resource, call, seen, outcome, whole: others && true };
  return <ActionButton action={{ ...action, details, takesNote: true, body }} />;
}

function actionsOn(claim: Claim): (keyof typeof actions)[] {
  const state = 'state' in claim ? claim.state : claim.outcome;
  if (state === 'unknown') return ['applied', 'not_applied'];
  if (state === 'kept' || state === 'complete') return ['release'];
  if (state === 'reserved' || state === 'turn') return [state];
  return 'outcome' in claim ? ['reopen'] : [];
}

function Resources({ claim }: { claim: ClaimEntry }) {
  const { resource, scope, others = [] } = claim;
  const links = others.map((name) => (
    <div key={name}>
      <ResourceLink name={name} scope={scope} />
    </div>
  ));
  return (
    <>
      {'note' in claim && (
        <q class="note">
          <Name of={claim.note} />
        </q>
      )}
      <ResourceLink name={resource} scope={scope} />{' '}
      {others.length < shownResources ? (
        links
      ) : (
        <details>
          <summary class="muted">and {others.length} more</summary>
          {links}
        </details>
      )}
      <span class="muted">
        in <Name of={scope} />
      </span>
    </>
  );
}

function Row({ claim }: { claim: ClaimEntry }) {
  const state = 'state' in claim ? claim.state : claim.outcome;
  const [tone, label] = states[state];
  const age = `${duration(claim.age_ms)} ago`;
  const remaining = 'state' in claim ? claim.remaining_ms : undefined;
  return (
    <tr>
      <td class="wide">
        <Resources claim={claim} />
      </td>
      <td>
        <Badge tone={tone}>{label}</Badge>
      </td>
      <td>
        <AgentLink name={claim.agent} actor={'actor' in claim ? claim.actor : undefined} />
      </td>
      <td>
        <Code of={claim.tool} />
      </td>
      <td class="when">
        {state === 'waiting' ? (
          age
        ) : (
          <a href={certificateLink(claim.call)} title="Open its certificate">
            {age}
          </a>
        )}
        {remaining !== undefined && <span class="muted">, {duration(remaining)} left</span>}
      </td>
      <td>
        <div class="row end buttons">
          {actionsOn(claim).map((name) => (
            <Act key={name} on={claim} name={name} />
          ))}
        </div>
      </td>
    </tr>
  );
}

export function Claims({ claims }: { claims: readonly ClaimEntry[] }) {
  return (
    <table class="claims">
      <thead>
        <tr>
          <th>Resource</th>
          <th>State</th>
          <th>Agent</th>
          <th>Tool</th>
          <th>Since</th>
          <td />
        </tr>
      </thead>
      <tbody>
        {claims.map((claim) => (
          <Row key={`${claim.scope} ${claim.call} ${claim.resource}`} claim={claim} />
        ))}
      </tbody>
    </table>
  );
}
