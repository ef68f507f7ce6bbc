// From a resource's entries to the calls that a timeline draws.
import { explanationOf, grantsWrite, verdictOf } from '../../../audit/describe.js';
import type { Entry } from '../../../audit/entry.js';
import { isAtOrAbove, resourcesOf } from '../../../audit/search.js';

/** How each kind of call is drawn, and what the key calls it. */
export const marks = {
  read: ['R', 'read'],
  unread: ['R', 'read that showed nothing'],
  replayed: ['=', 'given an earlier answer'],
  granted: ['W', 'write with no outcome here'],
  wrote: ['W', 'wrote'],
  merged: ['M', 'merged and wrote'],
  above: ['↑', 'moved or wrote a folder above'],
  void: ['W', 'write that was not applied'],
  unsure: ['?', 'write that failed or got no answer'],
  outside: ['?', 'changed around the gateway'],
  reserved: ['H', 'reserved'],
  refused: ['✕', 'refused'],
  ended: ['◆', 'hold ended or settled'],
} as const;

/** Its times are wall-clock milliseconds, whose fractions keep the log's order. */
export interface DrawnCall {
  readonly id: string;
  /** Its first entry. For a change around the gateway: the entry of the call that found it. */
  readonly entry: Entry;
  outcome?: Entry;
  mark: keyof typeof marks;
  /** Set if it waited for a hold. */
  readonly arrived?: number | undefined;
  /** A read starts when it is sent, and a write when it is granted. */
  start: number;
  end: number;
  /** The end of a hold, a reservation or a turn that outlasted it. */
  keptUntil?: number | undefined;
}

const step = 1 / 1024;
/** A gateway learns of a change within this long after its entry's time. */
const longestLagMs = 1000;

export const isSameActor = (one: Entry, other: Entry): boolean =>
  one.agent === other.agent && one.actor === other.actor;
export const arrivalOf = ({ time, latency_ms = 0 }: Entry): number => time - latency_ms;
const failedRecheck = ({ outcome }: DrawnCall) => outcome?.detail === 'it did not pass its recheck';

function markOf(entry: Entry): DrawnCall['mark'] | undefined {
  const verdict = verdictOf(entry);
  if (entry.kind === 'read') return entry.outcome ? 'unread' : 'read';
  // A person's answer is no call. The refusal before it is, and so is the retry.
  if (entry.kind === 'approval') return undefined;
  if (entry.kind === 'release' || entry.kind === 'operator') return 'ended';
  if (entry.decision === 'deny') return 'refused';
  if (verdict === 'replayed' || verdict === 'reserved') return verdict;
  // With a `call`, it is a remote verifier's word on a grant that has its own entry.
  return grantsWrite(entry) && entry.call === undefined ? 'granted' : undefined;
}

function settledMark({ entry }: DrawnCall, { outcome }: Entry, resource: string): DrawnCall['mark'] {
  if (outcome === 'not_applied' || outcome === 'withdrawn') return 'void';
  if (outcome !== 'success') return 'unsure';
  if (!resourcesOf(entry).some((name) => isAtOrAbove(resource, name))) return 'above';
  return verdictOf(entry) === 'merged' ? 'merged' : 'wrote';
}

function begun(entry: Entry, mark: DrawnCall['mark'], time: number): DrawnCall {
  const { id, kind } = entry;
  // An entry's time is rounded down, so this is the latest that the read can have been sent.
  if (kind === 'read') return { id, entry, mark, start: Math.min(time, arrivalOf(entry) + 1), end: time };
  const arrived = entry.queued && arrivalOf(entry);
  return { id, entry, mark, arrived, start: time, end: mark === 'granted' ? Infinity : time };
}

/** The actor's last read that was answered before `entry`'s call arrived: the only one that it can have built on. */
export function lastRead(calls: readonly DrawnCall[], entry: Entry): DrawnCall | undefined {
  return calls.findLast(
    (call) =>
      call.mark === 'read' &&
      isSameActor(call.entry, entry) &&
      call.entry.time <= arrivalOf(entry) + 1 &&
      resourcesOf(call.entry).includes(entry.resource ?? ''),
  );
}

/** The call that stood in a refusal's way, or that a merge had missed. */
export function causeOf(calls: readonly DrawnCall[], { id, entry, mark, start }: DrawnCall): DrawnCall | undefined {
  const named = calls.find((call) => call.id === (entry.conflict ?? `before ${id}`));
  if (named || mark !== 'merged') return named;
  const changes = calls.filter((call) => ['wrote', 'merged', 'unsure'].includes(call.mark) && call.end <= start);
  return changes.findLast((call) => !isSameActor(call.entry, entry));
}

/** Nobody knows when it was: after the actor last saw the resource, and before the recheck that found it. */
function outsideChange(calls: readonly DrawnCall[], finder: DrawnCall): DrawnCall[] {
  const { id, entry, start } = finder;
  const own = calls.filter((call) => call.start < start && isSameActor(call.entry, entry));
  const last = own.at(-1);
  const isFound =
    finder.mark === 'merged'
      ? last && failedRecheck(last)
      : entry.outside && !entry.detail?.includes('never been read');
  if (!isFound) return [];
  const end = start - step;
  const seen = own.findLast((call) => ['read', 'wrote', 'merged'].includes(call.mark) && call.end < end);
  return [{ id: `before ${id}`, entry, mark: 'outside', start: seen ? seen.end + step : end, end }];
}

/** `entries` are those that overlap `resource`, oldest first. */
export function callsOf(entries: readonly Entry[], resource: string): DrawnCall[] {
  const byId = new Map<string, DrawnCall>();
  for (const [position, entry] of entries.entries()) {
    const time = entry.time + position * 4 * step;
    const mark = markOf(entry);
    if (mark) byId.set(entry.id, begun(entry, mark, time));
    if (entry.call === undefined) continue;
    let call = byId.get(entry.call);
    if (call && mark === 'ended') call.keptUntil = time;
    if (entry.kind !== 'outcome') continue;
    // Its grant is from before the first of these entries.
    call ??= { id: entry.call, entry, mark: 'granted', start: (entries[0] as Entry).time - 1, end: time };
    byId.set(call.id, Object.assign(call, { outcome: entry, end: time, mark: settledMark(call, entry, resource) }));
  }

  const calls = [...byId.values()];
  for (const { entry } of calls.filter((call) => call.entry.reason === 'stale')) {
    // A read counts from the newest change that its gateway knew of. The refusal shows that it did not know of this one.
    const [read, change] = [lastRead(calls, entry), byId.get(entry.conflict ?? '')];
    if (read && change && read.start - change.end < longestLagMs) read.start = Math.min(read.start, change.end - step);
  }
  for (const call of calls.filter(({ entry }) => entry.turn)) {
    // It ends with its actor's retry. If anyone else is granted a write, it has lapsed, with or without an entry.
    const isEnding = ({ entry }: DrawnCall) =>
      entry.kind === 'arbitration' && (grantsWrite(entry) || isSameActor(entry, call.entry));
    const ending = calls.find((next) => next.start > call.end && isEnding(next));
    if (ending) call.keptUntil = Math.min(ending.start, call.keptUntil ?? Infinity);
  }
  const outside = calls.flatMap((call) => outsideChange(calls, call));
  return [...calls.filter((call) => !failedRecheck(call)), ...outside].sort((one, other) => one.start - other.start);
}

/** What became of it, in a few words. */
export function summaryOf({ entry, outcome, mark }: DrawnCall): string {
  if (mark === 'outside') return marks.outside[1];
  const parts = [entry, ...(outcome && outcome !== entry ? [outcome] : [])];
  const words = parts.flatMap((part) => [verdictOf(part), explanationOf(part)]);
  return [...words, mark === 'above' && 'on a folder above'].filter(Boolean).join(', ');
}
