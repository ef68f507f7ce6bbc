import type { Adopt, Operate, Results } from '../commands.js';
import type { Hold, Once } from '../store.js';
import { isLasting } from './holds.js';
import { conclude, endHold, giveBack } from './outcomes.js';
import type { Scope } from './scope.js';
import { changedSince, seenOf } from './seen.js';

/** The row that an action would reach and what it would do there, or why it reaches none. */
type Reach = { readonly row: Hold | Once; readonly act: () => void } | string;

function guardsOn(scope: Scope, name: string): Hold[] {
  return scope.holds.guarding({ name, tree: false }).filter((hold) => hold.name === name);
}

function releaseHold(scope: Scope, { name, call, seen }: Operate): Reach {
  const holds = scope.holds.on(name);
  const lasting = holds.find(isLasting);
  const isMeant = (hold: Hold): boolean => (call === undefined ? !lasting : hold.call === call);
  const guard = guardsOn(scope, name).find((hold) => (seen === undefined ? isMeant(hold) : seenOf(hold) === seen));
  if (guard) return { row: guard, act: () => scope.holds.remove(guard) };
  const isRunning = holds.some(({ state }) => state === 'running');
  if (lasting && isRunning && seen !== undefined) return `${changedSince}: its holder is writing to it again`;
  if (lasting) return { row: lasting, act: () => endHold(scope, lasting) };
  if (isRunning) return 'its call is still running, and keeps it until it ends';
  return holds.some(({ state }) => state === 'unknown') ? 'its outcome is unknown: settle it' : 'nobody holds it';
}

function settleUnknown(scope: Scope, { name, action }: Operate): Reach {
  const isApplied = action === 'applied';
  const hold = scope.holds.on(name).find(({ state }) => state === 'unknown');
  if (hold) {
    return {
      row: hold,
      act: () => (isApplied ? conclude(scope, hold, 'success') : giveBack(scope, hold, 'not_applied')),
    };
  }
  const once = scope.onces.get(name);
  if (once?.outcome !== 'unknown') return 'it has no unknown outcome';
  return {
    row: once,
    act: () => (isApplied ? scope.onces.put({ ...once, outcome: 'success' }) : scope.onces.remove(name)),
  };
}

function reopen(scope: Scope, { name }: Operate): Reach {
  const once = scope.onces.get(name);
  return once ? { row: once, act: () => scope.onces.remove(name) } : 'no once call has spent it';
}

const actions = {
  release: { reach: releaseHold, detail: 'released the hold' },
  applied: { reach: settleUnknown, detail: 'settled the unknown outcome as applied' },
  not_applied: { reach: settleUnknown, detail: 'settled the unknown outcome as not applied' },
  reopen: { reach: reopen, detail: 'reopened the once' },
} as const;

export function operate(scope: Scope, command: Operate): Results['operate'] {
  const { name, call, seen, operator, note } = command;
  const { reach, detail } = actions[command.action];
  const reached = reach(scope, command);
  // Where the action reaches nothing, its own reason is the better one if what the operator saw is still there.
  const rows =
    typeof reached === 'string'
      ? [...scope.holds.on(name), ...guardsOn(scope, name), scope.onces.get(name)]
      : [reached.row];
  if (call !== undefined && !rows.some((row) => row?.call === call))
    return { problem: `${changedSince}: it has been freed, or has changed hands` };
  if (seen !== undefined && !rows.some((row) => row && seenOf(row) === seen))
    return { problem: `${changedSince}: it has been freed, settled or written again` };
  if (typeof reached === 'string') return { problem: reached };
  const { row, act } = reached;
  act();
  const certificate = scope.log({
    kind: 'operator',
    operator,
    resource: name,
    holder: row.agent,
    holder_actor: 'actor' in row ? row.actor : undefined,
    call: row.call,
    detail: note ? `${detail}: ${note}` : detail,
  });
  return { certificate };
}

export function adopt(scope: Scope, { name, counter, holder, spent }: Adopt): null {
  if (scope.history.knows(name) || scope.holds.on(name).length > 0) return null;
  scope.history.setCounter(name, counter);
  for (const { version, agent, call } of spent) {
    const change = [++scope.head.newest, agent, call] as const;
    scope.history.record({ name, tree: false }, change);
    scope.history.spend(name, version, change);
  }
  if (holder) {
    const { durations } = scope;
    const state = holder.complete ? 'complete' : 'kept';
    scope.holds.put({
      name,
      call: holder.call,
      state,
      agent: holder.agent,
      tool: '',
      kind: 'release',
      tree: false,
      changes: true,
      durations,
      timer: scope.timer({ state, durations }, holder.complete ? 'graceMs' : 'leaseMs'),
      since: scope.context.wall,
    });
  }
  scope.log({ kind: 'operator', resource: name, version: counter, holder: holder?.agent, detail: 'imported' });
  return null;
}
