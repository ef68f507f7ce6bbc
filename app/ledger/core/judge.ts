import type { Claim, DenialCause, Question } from '../commands.js';
import { covers, type Extent, type Want } from '../resource.js';
import type { Hold } from '../store.js';
import { type Change, isBy } from './history.js';
import { isLasting, isOwnedBy, keepsOut } from './holds.js';
import { callDigest, repeated } from './repeats.js';
import { bars, reservationsOf, reservedPerAgent } from './reservations.js';
import type { Scope } from './scope.js';
import { turnsOf } from './turns.js';

/** What would become of a claim if it were the only one in its round. */
export type ClaimStatus =
  | { readonly kind: 'open' }
  | { readonly kind: 'replay'; readonly want: Want; readonly answer: string; readonly kept?: Hold }
  | Question
  | { readonly kind: 'refused'; readonly want: Want; readonly cause: DenialCause }
  /** It waits if it may, and is `held` if not. */
  | { readonly kind: 'blocked'; readonly want: Want; readonly by: Hold };

export function mayWait(scope: Scope, claim: Claim): boolean {
  return scope.context.now < claim.arrived + claim.waitMs;
}

export function hasReservation(scope: Scope, claim: Claim): boolean {
  return claim.reserve?.hasAnother === true || reservationsOf(scope, claim).length > 0;
}

/** Waiters hold nothing, so they delay only a claim that came later and can wait too. A holder passes them. */
function waiterAhead(scope: Scope, claim: Claim): { want: Want; by: Hold } | undefined {
  if (!mayWait(scope, claim)) return undefined;
  const holds = (extent: Extent): boolean =>
    scope.holds.overlapping(extent).some((hold) => hold.agent === claim.agent && isLasting(hold));
  let isGuarding: boolean | undefined;
  const guards = (): boolean => (isGuarding ??= turnsOf(scope, claim).length > 0 || hasReservation(scope, claim));
  for (const want of claim.wants) {
    const passed = (waiter: Hold): boolean =>
      waiter.behind === claim.agent || holds(want) || holds(waiter) || (guards() && !isOwnedBy(waiter, claim));
    const by = scope.holds.waiterBefore(claim.place ?? Infinity, want, (waiter) => !passed(waiter));
    if (by) return { want, by };
  }
  return undefined;
}

/** The reservations of folders that the claim's gateway has yet to ask its policy about. */
function question(scope: Scope, claim: Claim): Question | undefined {
  const { beyond } = claim;
  if (!beyond) return undefined;
  const reservations = new Map<string, Question['reservations'][number]>();
  for (const want of claim.wants) {
    for (const hold of scope.holds.guarding(want)) {
      const { name, call, agent, reservation } = hold;
      const isAbove = name !== want.name && covers(hold, want.name);
      if (!reservation || !isAbove || beyond.has(call) || !bars(hold, claim, want)) continue;
      reservations.set(call, { call, agent, upstream: reservation.upstream, groups: reservation.groups });
    }
  }
  return reservations.size > 0 ? { kind: 'question', reservations: [...reservations.values()] } : undefined;
}

/**
 * The hold that most stands in the claim's way: an unknown outcome, a reservation, any other of someone else's, its
 * agent's running call, or a waiter.
 */
export function obstacle(
  scope: Scope,
  claim: Claim,
): Extract<ClaimStatus, { kind: 'refused' | 'blocked' }> | undefined {
  let foreign: { want: Want; by: Hold } | undefined;
  let own: typeof foreign;
  let reserved: typeof foreign;
  for (const want of claim.wants) {
    for (const by of scope.holds.overlapping(want)) {
      if (by.state === 'unknown') {
        const cause = {
          reason: 'unknown',
          holder: by.agent,
          holderActor: by.actor,
          conflict: by.call,
          hold: by.kind,
        } as const;
        return { kind: 'refused', want, cause };
      }
      if (isLasting(by) ? keepsOut(by, claim) : by.agent !== claim.agent) foreign ??= { want, by };
      else if (by.state === 'running') own ??= { want, by };
    }
    for (const by of scope.holds.guarding(want)) {
      if (by.state === 'turn' && want.changes && !isOwnedBy(by, claim)) foreign ??= { want, by };
      else if (by.state === 'reserved' && bars(by, claim, want)) reserved ??= { want, by };
    }
  }
  const blocker = reserved ?? foreign ?? own ?? waiterAhead(scope, claim);
  return blocker && { kind: 'blocked', ...blocker };
}

function causeOf(reason: 'stale' | 'spent', [, agent, call, holderActor]: Change): DenialCause {
  return agent ? { reason, holder: agent, holderActor, conflict: call } : { reason, detail: 'its history was pruned' };
}

function isOwn(change: Change, claim: Claim, index: number): boolean {
  const asAgentAfter = claim.asAgentAfter?.[index] ?? Infinity;
  return isBy(change, claim) || (change[1] === claim.agent && (asAgentAfter === 0 || change[0] > asAgentAfter));
}

/** The latest change to `extent` that is not the claimant's own, as far as its want at `index` goes. */
function latestByOthers({ history }: Scope, claim: Claim, index: number, extent: Extent): Change | undefined {
  const latest = history.latest(extent, claim);
  return latest && isOwn(latest, claim, index) ? history.latest(extent, claim.agent) : latest;
}

/** The claimant's view of its want at `index`. A view that was fresh when it moved the resource has moved with it. */
function observedBy(scope: Scope, claim: Claim, index: number): number {
  const observed = claim.observed[index] ?? 0;
  const former = claim.former?.[index];
  if (!former) return observed;
  const changed = latestByOthers(scope, claim, index, { name: former.name, tree: true })?.[0] ?? 0;
  return changed > former.observed ? observed : Math.max(observed, former.moved);
}

/** Whether the call compares a value that has changed since it was read, so that it will change nothing. */
function failsItsGuard({ history }: Scope, claim: Claim, index: number): boolean {
  const at = claim.guards?.[index] ?? -1;
  const guard = claim.wants[at];
  const [number = 0, , call] = (guard && history.latestOn(guard.name, claim)) ?? [];
  if (!guard || number <= (claim.observed[at] ?? 0)) return false;
  // Any later change may have put it back.
  return history.latest({ name: guard.name, tree: false })?.[2] === call;
}

function versionConflict(scope: Scope, claim: Claim, want: Want, index: number): DenialCause | undefined {
  if (want.check === 'none' || failsItsGuard(scope, claim, index)) return undefined;
  const observed = observedBy(scope, claim, index);
  const byOthers = latestByOthers(scope, claim, index, want);
  const unseen = byOthers && byOthers[0] > observed ? causeOf('stale', byOthers) : undefined;
  if (want.check === 'observed') return unseen;

  const spender = scope.history.spender(want.name, want.version ?? '');
  if (spender && !isOwn(spender, claim, index)) return causeOf('spent', spender);
  if (spender) return byOthers && byOthers[0] > spender[0] ? causeOf('spent', byOthers) : undefined;
  // The record that this version was spent may be among those pruned, so only a fresh read can vouch for it.
  const { pruned } = scope.head;
  if (want.check !== 'version-or-read' || pruned === 0) return undefined;
  return pruned > observed ? causeOf('stale', [pruned, '', '']) : unseen;
}

function onceStatus(scope: Scope, claim: Claim): ClaimStatus | undefined {
  let replay: ClaimStatus | undefined;
  for (const want of claim.wants) {
    const once = want.hold === 'once' ? scope.onces.get(want.name) : undefined;
    if (!once) continue;
    if (once.answer !== undefined && once.agent === claim.agent && once.digest === callDigest(claim)) {
      replay ??= { kind: 'replay', want, answer: once.answer };
    } else {
      const reason = once.outcome === 'unknown' ? 'unknown' : 'spent';
      const disclosed = claim.disclose ? once.answer : undefined;
      const cause = { reason, holder: once.agent, conflict: once.call, hold: 'once', disclosed } as const;
      return { kind: 'refused', want, cause };
    }
  }
  return replay;
}

function repeatStatus(scope: Scope, claim: Claim): ClaimStatus | undefined {
  const kept = claim.lease || claim.reserve ? undefined : repeated(scope, claim);
  return kept?.answer && { kind: 'replay', want: claim.wants[0] as Want, answer: kept.answer.text, kept };
}

function limitPassed({ head, holds, context }: Scope, { agent, wants, reserve }: Claim): string | undefined {
  const { limits } = context.config;
  if (reserve && new Set([...holds.of(agent, 'reserved'), ...wants].map(({ name }) => name)).size > reservedPerAgent) {
    return `${reservedPerAgent} reserved names for one agent, so release some, or reserve their folder instead`;
  }
  if (head.holds + holds.table.growth + wants.length > limits.holds) return `${limits.holds} holds`;
  if (head.onces >= limits.onces && wants.some(({ hold }) => hold === 'once')) return `${limits.onces} once records`;
  return undefined;
}

/** Holds are judged before versions, so a claim that waits is judged against what it waited for. */
export function statusOf(scope: Scope, claim: Claim): ClaimStatus {
  const settled =
    onceStatus(scope, claim) ?? repeatStatus(scope, claim) ?? question(scope, claim) ?? obstacle(scope, claim);
  if (settled) return settled;
  const limit = limitPassed(scope, claim);
  for (const [index, want] of claim.wants.entries()) {
    const cause: DenialCause | undefined = limit
      ? { reason: 'unavailable', detail: `this scope has reached its limit of ${limit}` }
      : versionConflict(scope, claim, want, index);
    if (!cause) continue;
    const others = limit
      ? []
      : claim.wants.filter((other, at) => at > index && versionConflict(scope, claim, other, at));
    return {
      kind: 'refused',
      want,
      cause: others.length > 0 ? { ...cause, also: others.map(({ name }) => name) } : cause,
    };
  }
  return { kind: 'open' };
}

/** Whether the claim repeats a call whose answer is kept, or a `once` of its agent's that is still running. */
export function isRetry(scope: Scope, claim: Claim): boolean {
  const status = statusOf(scope, claim);
  if (status.kind !== 'blocked') return status.kind === 'replay';
  const { agent, state, digest } = status.by;
  return agent === claim.agent && state === 'running' && digest === callDigest(claim);
}
