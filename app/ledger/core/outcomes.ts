import type { Outcome, Results, Revive, Settle, SettledMove } from '../commands.js';
import type { Hold, Once } from '../store.js';
import { type Change, changeBy, isBy } from './history.js';
import { isLasting } from './holds.js';
import { callDigest, keepAnswer } from './repeats.js';
import type { Scope } from './scope.js';
import { forgetLapsed, giveTurn } from './turns.js';

/** What an outcome needs to know of a grant, whether or not its hold still exists. */
export type Granted = Pick<
  Hold,
  'name' | 'call' | 'agent' | 'actor' | 'tool' | 'kind' | 'tree' | 'changes' | 'from' | 'version' | 'digest'
>;

/** Removes a hold. When it was the last on its name, the resource moves to its next version. */
export function endHold(scope: Scope, hold: Hold): void {
  scope.holds.remove(hold);
  if (scope.holds.on(hold.name).length > 0) return;
  scope.history.setCounter(hold.name, scope.history.counter(hold.name) + 1);
}

/** The latest changes to what a call moves: by any other agent, and by any other actor. They may be the same one. */
function broughtAlong({ history }: Scope, granted: Granted): (Change | undefined)[] {
  if (granted.from === undefined) return [];
  const source = { name: granted.from, tree: true };
  const [byAgent, byActor] = [history.latest(source, granted.agent), history.latest(source, granted)];
  return [byAgent, byActor?.[0] === byAgent?.[0] ? byAgent : byActor];
}

/** Gives the change its number. From here on, any read sent earlier is out of date. */
export function recordChange(scope: Scope, granted: Granted): void {
  if (!granted.changes) return;
  // They get new numbers, since no earlier read of the destination has shown them.
  for (const [, ...author] of new Set(broughtAlong(scope, granted).filter((change) => change !== undefined))) {
    scope.history.record(granted, [++scope.head.newest, ...author]);
  }
  const change = changeBy(granted, granted.call, ++scope.head.newest);
  scope.history.record(granted, change);
  const { name, version, call } = granted;
  if (version === undefined) return;
  const spender = scope.history.spender(name, version);
  // A session that is judged as its agent may use a sibling's version. That must not make the version its own.
  if (spender?.[1] === granted.agent && !isBy(spender, granted)) return;
  const hold = scope.holds.get(call, name);
  if (hold && !isLasting(hold)) scope.history.spend(name, version, change);
  // This answer came after its grant ended. It spends its version with the number 0, so later writes count as newer.
  else if (!spender) scope.history.spend(name, version, changeBy(granted, call, 0));
}

/** The hold that this call may free. Once a later write has renewed a kept hold, it belongs to that write. */
function grantOf(scope: Scope, { call, name }: Granted): Hold | undefined {
  const hold = scope.holds.get(call, name);
  return hold && isLasting(hold) && hold.written?.call !== call ? undefined : hold;
}

/** Turns a `release` grant into a kept hold, or renews the one that its agent already has. */
function keep(scope: Scope, grant: Hold, outcome: Once['outcome']): void {
  const earlier = scope.holds.on(grant.name).find((hold) => hold.agent === grant.agent && isLasting(hold));
  if (earlier) scope.holds.remove(grant);
  // A write that may not have happened must not cut short the lease of the one before it.
  const isShorter = (grant.durations?.leaseMs ?? Infinity) < (earlier?.durations?.leaseMs ?? 0);
  const { durations } = earlier && isShorter && outcome === 'unknown' ? earlier : grant;
  scope.holds.put({
    ...(earlier ?? grant),
    state: 'kept',
    turn: undefined,
    tree: grant.tree || (earlier?.tree ?? false),
    actor: grant.actor,
    session: grant.session,
    process: earlier?.actor === grant.actor ? earlier?.process : undefined,
    // It needs a number even if it changed nothing, to tell which reads were sent before it.
    written: { call: grant.call, number: grant.changes ? scope.head.newest : ++scope.head.newest },
    durations,
    timer: scope.timer({ ...grant, durations }, 'leaseMs'),
  });
}

function spendOnce(scope: Scope, granted: Granted, outcome: Once['outcome'], answer?: string): void {
  const { name, call, agent, tool, digest = '' } = granted;
  // After an operator's reopening, the record may belong to a later call.
  if ((scope.onces.get(name)?.call ?? call) !== call) return;
  const since = (scope.holds.get(call, name) ?? scope.onces.get(name))?.since ?? scope.context.wall;
  scope.onces.put({ name, call, agent, tool, digest, outcome, answer, since });
}

export function markUnknown(scope: Scope, hold: Hold): void {
  scope.holds.put({
    ...hold,
    state: 'unknown',
    process: undefined,
    timer: scope.timer(hold, 'unknownHoldMs'),
  });
}

/** The call took effect, or may have. */
export function conclude(scope: Scope, granted: Granted, outcome: Once['outcome'], answer?: string): void {
  recordChange(scope, granted);
  if (granted.kind === 'once') spendOnce(scope, granted, outcome, answer);
  const hold = grantOf(scope, granted);
  if (!hold) return;
  if (granted.kind === 'release' && outcome !== 'failure') keep(scope, hold, outcome);
  else endHold(scope, hold);
}

/** The call did nothing: what it claimed is given back. */
export function giveBack(scope: Scope, granted: Granted, outcome: 'not_applied' | 'withdrawn'): void {
  if (granted.kind === 'once' && scope.onces.get(granted.name)?.call === granted.call) scope.onces.remove(granted.name);
  const hold = grantOf(scope, granted);
  // A withdrawn call leaves the version as it is: if a remote verifier refused it, the next one must not slip through.
  if (hold && outcome === 'withdrawn') scope.holds.remove(hold);
  else if (hold) endHold(scope, hold);
}

function settleOne(scope: Scope, granted: Granted, outcome: Outcome, answer: string | undefined): void {
  const hold = scope.holds.get(granted.call, granted.name);
  const late = hold?.state !== 'running';
  if (outcome === 'success' || outcome === 'failure') conclude(scope, granted, outcome, answer);
  else if (outcome !== 'unknown') {
    if (late && outcome === 'not_applied') recordChange(scope, granted);
    giveBack(scope, granted, outcome);
  } else if (hold && !late) markUnknown(scope, hold);
}

export function settle(scope: Scope, command: Settle): Results['settle'] {
  const { call, agent, actor, tool, wants, outcome } = command;
  // A claim whose round failed is withdrawn in case it was committed. Usually it was not.
  if (
    outcome === 'withdrawn' &&
    command.detail === undefined &&
    !wants.some(({ name }) => scope.holds.get(call, name))
  ) {
    return null;
  }
  const grant = wants[0] && scope.holds.get(call, wants[0].name);
  let moved: SettledMove | null = null;
  for (const { name, hold: kind, tree, changes, from, version } of wants) {
    const digest = kind === 'once' ? callDigest(command) : undefined;
    const granted = { name, call, agent, actor, tool, kind, tree, changes, from, version, digest };
    const moves = from !== undefined && outcome === 'success' && scope.holds.get(call, name)?.state === 'running';
    const [byOtherAgent, byOtherActor] = moves ? broughtAlong(scope, granted) : [];
    settleOne(scope, granted, outcome, command.answer);
    if (moves)
      moved = { number: scope.head.newest, since: byOtherActor?.[0] ?? 0, sinceAsAgent: byOtherAgent?.[0] ?? 0 };
  }
  scope.log({
    kind: 'outcome',
    agent,
    actor,
    upstream: command.upstream,
    tool,
    resource: wants[0]?.name,
    resources: wants.length > 1 ? wants.map(({ name }) => name) : undefined,
    call,
    outcome,
    detail: command.detail,
    latency_ms: scope.latency(command.arrived),
    trace_id: command.traceId,
  });
  if (command.unheard) keepAnswer(scope, command, command.unheard.text, command.unheard.isLost);
  if (grant?.turn && outcome === 'success') forgetLapsed(scope, agent);
  const turnMs = command.isStale && grant?.state === 'running' ? giveTurn(scope, command, grant.turn) : undefined;
  return turnMs === undefined ? moved : { turnMs };
}

export function revive(scope: Scope, { name, version, sent }: Revive): null {
  if (sent >= (scope.history.latest({ name, tree: true })?.[0] ?? 0)) scope.history.revive(name, version);
  return null;
}
