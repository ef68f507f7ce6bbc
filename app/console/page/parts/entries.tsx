import { useRef } from 'preact/hooks';
import type { Page } from '../../../api/schemas.js';
import { explanationOf, grantsWrite, verdictOf } from '../../../audit/describe.js';
import type { Entry } from '../../../audit/entry.js';
import { linkTo } from '../place.js';
import { timeOf } from '../time.js';
import { Abridged, Badge, Code, certificateLink, Empty, Name, ResourceLink, type Tone } from './text.js';

function toneOf(entry: Entry): Tone {
  const { kind, decision, outcome } = entry;
  if (decision === 'deny') return 'bad';
  if (kind === 'anomaly' || (outcome && outcome !== 'success')) return 'warning';
  if (kind === 'operator' || kind === 'approval' || verdictOf(entry) === 'reserved') return 'notice';
  return grantsWrite(entry) ? 'good' : 'plain';
}

export function Verdict({ of }: { of: Entry }) {
  return <Badge tone={toneOf(of)}>{verdictOf(of)}</Badge>;
}

export function AgentLink({ name, actor }: { name: string; actor?: string | undefined }) {
  return (
    <>
      <a href={linkTo('audit', { agent: name })}>
        <Abridged of={name} tail={12} over={40} />
      </a>
      {actor !== undefined && (
        <a class="actor muted" href={linkTo('audit', { agent: name, actor })}>
          <Abridged of={actor} tail={7} over={16} />
        </a>
      )}
    </>
  );
}

function Row({ entry }: { entry: Entry }) {
  const others = (entry.resources?.length ?? 1) - 1;
  const explanation = explanationOf(entry);
  return (
    <tr>
      <td class="when">
        <a href={certificateLink(entry.id)} title="Open its certificate">
          {timeOf(entry.time)}
        </a>
      </td>
      <td>
        <Verdict of={entry} />
      </td>
      <td>{entry.agent && <AgentLink name={entry.agent} actor={entry.actor} />}</td>
      <td>{entry.tool && <Code of={entry.tool} />}</td>
      <td class="wide">
        {entry.resource && <ResourceLink name={entry.resource} scope={entry.scope} around={entry} />}
        {others > 0 && <span class="muted"> and {others} more</span>}
        {explanation && ' '}
        {explanation && (
          <span class="muted why">
            <Name of={explanation} />
          </span>
        )}
      </td>
    </tr>
  );
}

export function Entries({ page, empty }: { page: Page | undefined; empty: string }) {
  // Rows hold still while the pointer or the keyboard is on one of their links.
  const table = useRef<HTMLTableElement>(null);
  const shown = useRef(page);
  if (!page || !table.current?.querySelector('a:hover, a:focus-visible')) shown.current = page;

  if (!shown.current) return <Empty>Loading…</Empty>;
  if (shown.current.entries.length === 0) return <Empty>{empty}</Empty>;
  return (
    <table ref={table} class="entries">
      <thead>
        <tr>
          <th>Time</th>
          <th>Verdict</th>
          <th>Agent</th>
          <th>Tool</th>
          <th>Resource</th>
        </tr>
      </thead>
      <tbody>
        {shown.current.entries.map(({ log, index, entry }) => (
          <Row key={`${log}:${index}`} entry={entry} />
        ))}
      </tbody>
    </table>
  );
}
