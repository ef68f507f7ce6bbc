import { useLayoutEffect, useRef } from 'preact/hooks';
import { visible } from '../../../audit/visible.js';
import { AgentLink } from '../parts/entries.js';
import { timeOf } from '../time.js';
import { type DrawnCall, marks, summaryOf } from './calls.js';

interface Props {
  readonly calls: readonly DrawnCall[];
  /** The ids of the calls in the chosen one's story, in order. The chosen one is the last. */
  readonly story: readonly string[];
  readonly onChoose: (call: DrawnCall) => void;
}

const columnsPerTick = 12;

/** A column for each start and end. Order decides a conflict, and a call is far shorter than a pause, so they are even. */
function columnsOf(calls: readonly DrawnCall[]) {
  const instants = calls.flatMap((call) => [
    ...(call.arrived === undefined ? [] : [{ call, time: call.arrived }]),
    { call, time: call.start },
    { call, time: call.end },
  ]);
  instants.sort((one, other) => one.time - other.time || 0);
  const linesOf = (call: DrawnCall) => instants.flatMap((instant, at) => (instant.call === call ? [at + 1] : []));
  const lineAt = (time: number) => instants.filter((instant) => instant.time < time).length + 1;
  return { times: instants.map(({ time }) => time), linesOf, lineAt };
}

function Span({ call, columns, story, onChoose }: Props & { call: DrawnCall; columns: ReturnType<typeof columnsOf> }) {
  const lines = columns.linesOf(call);
  const [first, start, end] = [lines[0], lines.at(-2), (lines.at(-1) as number) + 1];
  const kept = call.keptUntil === undefined ? end : columns.lineAt(call.keptUntil);
  const { entry, mark } = call;
  const label = visible(`${timeOf(call.start)} ${mark === 'outside' ? '' : `${entry.tool ?? ''}: `}${summaryOf(call)}`);
  return (
    <>
      {first !== start && <i class="line waited" style={{ gridColumn: `${first} / ${start}` }} />}
      <button
        type="button"
        class={`mark ${mark}`}
        style={{ gridColumn: `${start} / ${end}` }}
        title={label}
        aria-label={label}
        aria-pressed={call.id === story.at(-1)}
        data-letter={marks[mark][0]}
        data-step={story.length > 1 && story.includes(call.id) ? story.indexOf(call.id) + 1 : undefined}
        onClick={() => onChoose(call)}
      />
      {kept > end && <i class={`line ${entry.turn ? 'turn' : 'kept'}`} style={{ gridColumn: `${end} / ${kept}` }} />}
    </>
  );
}

const groupOf = ({ entry, mark }: DrawnCall) =>
  mark === 'outside' ? '(around the gateway)' : (entry.agent ?? `(${entry.kind})`);
const actorOf = ({ entry, mark }: DrawnCall) => (mark === 'outside' ? undefined : entry.actor);

/** A lane for each actor, grouped by agent. */
export function Lanes(props: Props) {
  const { calls, story } = props;
  const columns = columnsOf(calls);
  const ticks = [...columns.times.entries()].filter(([at, time]) => at % columnsPerTick === 0 && time < Infinity);

  // Where they do not all fit, the chosen call is in sight, or else the newest.
  const scroller = useRef<HTMLDivElement>(null);
  const sought = story.at(-1) ?? calls.at(-1)?.id;
  useLayoutEffect(() => {
    const box = scroller.current as HTMLDivElement;
    const [frame, mark] = [box, box.querySelector('[aria-pressed="true"]')].map((each) =>
      each?.getBoundingClientRect(),
    );
    if (!mark) box.scrollLeft = box.scrollWidth;
    else if (frame && (mark.right > frame.right || mark.left < frame.left))
      box.scrollLeft += mark.right - frame.right + 40;
  }, [sought, calls[0]?.id]);

  return (
    <div ref={scroller} class="lanes" style={{ '--columns': columns.times.length }}>
      {[...new Set(calls.map(groupOf))].sort().map((group) => {
        const own = calls.filter((call) => groupOf(call) === group);
        const isAgent = own.some(({ entry, mark }) => entry.agent !== undefined && mark !== 'outside');
        return (
          <div key={group} role="group" aria-label={visible(group)}>
            {[...new Set(own.map(actorOf))].map((actor) => (
              <div key={actor} class="lane">
                <div class="who">{isAgent ? <AgentLink name={group} actor={actor} /> : group}</div>
                <div class="track">
                  {own.map(
                    (call) =>
                      actorOf(call) === actor && <Span key={call.id} {...props} call={call} columns={columns} />,
                  )}
                </div>
              </div>
            ))}
          </div>
        );
      })}
      <div class="lane ticks muted">
        <div class="who" />
        <div class="track">
          {ticks.map(([at, time]) => (
            <span key={at} style={{ gridColumn: at + 1 }}>
              {(at === 0 || at + columnsPerTick / 2 < columns.times.length) && timeOf(time)}
            </span>
          ))}
        </div>
      </div>
    </div>
  );
}

/** Only what is drawn. */
export function Key({ calls }: Pick<Props, 'calls'>) {
  const lines = {
    waited: calls.some(({ arrived }) => arrived !== undefined) && 'waited',
    kept: calls.some(({ entry, keptUntil }) => keptUntil && !entry.turn) && 'still held',
    turn: calls.some(({ entry, keptUntil }) => keptUntil && entry.turn) && 'its turn',
  };
  return (
    <ul class="row key muted" aria-label="Key">
      {Object.entries(marks).map(
        ([mark, [letter, meaning]]) =>
          calls.some((call) => call.mark === mark) && (
            <li key={mark}>
              <i class={`mark ${mark}`} data-letter={letter} /> {meaning}
            </li>
          ),
      )}
      {Object.entries(lines).map(
        ([line, meaning]) =>
          meaning && (
            <li key={line}>
              <i class={`line ${line}`} /> {meaning}
            </li>
          ),
      )}
    </ul>
  );
}
