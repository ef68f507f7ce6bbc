import assert from 'node:assert';
import { replayDetail } from '../../audit/entry.js';
import type { Measurement } from '../../protocol/verdict.js';
import { granted } from '../../verifier/verifier.js';
import type { Claim, Decision, Denial, DenialCause, Grant, GrantPart, Replay } from '../commands.js';
import { covers, type Want } from '../resource.js';
import type { Hold, Timer } from '../store.js';
import { arbitrate, type Contender, contestOf, nextContest } from './contest.js';
import { isLasting } from './holds.js';
import { type ClaimStatus, hasReservation, isRetry, mayWait, obstacle, statusOf } from './judge.js';
import { callDigest, forgetAnswers, sendAgain } from './repeats.js';
import { renewReservations, reserve } from './reservations.js';
import type { Scope } from './scope.js';
import { endTurns, giveTurn, isCovered, keepPlace, takePlace, turnsOf } from './turns.js';

export interface Waiting {
  readonly kind: 'waiting';
  readonly place: number;
  /** What it queues for. */
  readonly want: Want;
  /** The hold in its way, if that keeps out every other agent's claim for the same want. */
  readonly holder: Hold | undefined;
  /** Its time is up, and it waits only for its own agent. */
  readonly isOverdue: boolean;
  /** Its rows or its turn depend on which hold is in its way, so no other waiter can be judged in its stead. */
  readonly isApart: boolean;
}

export type Progress = Decision | Waiting;

type Blocked = Extract<ClaimStatus, { kind: 'blocked' }>;

function holdOf({ context, durations }: Scope, claim: Claim, want: Want, place?: number, turn?: Timer): Hold {
  const lease = place === undefined ? claim.lease : undefined;
  return {
    name: want.name,
    call: claim.call,
    state: place === undefined ? 'running' : 'waiting',
    agent: claim.agent,
    actor: claim.actor,
    session: claim.session,
    tool: claim.tool,
    kind: want.hold,
    tree: want.tree,
    changes: want.changes,
    from: want.from,
    version: want.version,
    digest: want.hold === 'once' ? callDigest(claim) : lease?.key,
    process: lease ? undefined : context.process,
    timer: lease && { clock: context.clock, deadline: context.now + lease.ms, ms: lease.ms },
    place,
    turn,
    durations: place === undefined ? durations : undefined,
    since: context.wall,
  };
}

function versionOf(scope: Scope, want: Want): string | number {
  return want.version ?? scope.history.counter(want.name);
}

function take(scope: Scope, claim: Claim, want: Want, turn: Timer | undefined): GrantPart {
  if (claim.reserve) {
    reserve(scope, holdOf(scope, claim, want), claim, claim.reserve);
    return { version: versionOf(scope, want), changedAbove: 0 };
  }
  forgetAnswers(scope, claim, want);
  // Only its own agent's holds can be kept here, and a write to any part of one renews its lease.
  const renewed = scope.holds.overlapping(want).filter(({ state }) => state === 'kept');
  for (const hold of renewed) scope.holds.put({ ...hold, timer: scope.timer(hold, 'leaseMs') });
  const kept = renewed.find(({ name }) => name === want.name);
  scope.holds.put(holdOf(scope, claim, want, undefined, turn));
  const repeats = want.version === undefined ? kept?.call : scope.history.spender(want.name, want.version)?.[2];
  return { version: versionOf(scope, want), repeats, changedAbove: scope.history.changedAbove(want.name) };
}

function leaveQueue(scope: Scope, claim: Claim): void {
  if (claim.place === undefined) return;
  for (const { name } of claim.wants) {
    const waiting = scope.holds.get(claim.call, name);
    if (waiting) scope.holds.remove(waiting);
  }
}

/**
 * A waiter queues only for the resource that stopped it, so it delays nobody on its others. A reservation would never
 * find all of its names free at once that way, so behind writes it queues for each.
 */
function enqueue(scope: Scope, claim: Claim, { want, by }: Blocked): Progress {
  const place = claim.place ?? ++scope.head.places;
  // Every round that loads this place also loads the holds on its name and above.
  const behind = isLasting(by) && by.name.length > want.name.length ? by.agent : undefined;
  const isForAll = claim.reserve !== undefined && !isLasting(by) && by.state !== 'reserved';
  for (const each of claim.wants) {
    const queued = scope.holds.get(claim.call, each.name);
    if (each !== want && !isForAll) {
      if (queued) scope.holds.remove(queued);
    } else if (!queued || behind !== queued.behind) scope.holds.put({ ...holdOf(scope, claim, each, place), behind });
  }
  const holder = by.state === 'waiting' || by.state === 'reserved' ? undefined : by;
  const isApart = behind !== undefined || claim.reserve !== undefined || turnsOf(scope, claim).length > 0;
  return { kind: 'waiting', place, want, holder, isOverdue: !mayWait(scope, claim), isApart };
}

function waits(scope: Scope, claim: Claim, status: ClaimStatus): status is Blocked {
  if (status.kind !== 'blocked') return false;
  const { agent, state } = status.by;
  if (state === 'reserved' && (!claim.reserve || hasReservation(scope, claim))) return false;
  return (agent === claim.agent && (state === 'running' || state === 'waiting')) || mayWait(scope, claim);
}

/** Whether the refusal says that the claim was based on an earlier state, so that a retry can succeed. */
function isOutdated(status: ClaimStatus): boolean {
  if (status.kind !== 'refused') return false;
  const { reason, hold } = status.cause;
  return reason === 'stale' || (reason === 'spent' && hold !== 'once');
}

function certify<Made extends Grant | Replay | Denial>(scope: Scope, claim: Claim, decision: Made): Made {
  const cause: Partial<DenialCause> = decision.kind === 'deny' ? decision : {};
  scope.log(
    {
      kind: 'arbitration',
      agent: claim.agent,
      actor: claim.actor,
      upstream: claim.upstream,
      tool: claim.tool,
      resource: decision.resource,
      resources: claim.wants.length > 1 ? claim.wants.map(({ name }) => name) : undefined,
      version: decision.version,
      decision: decision.kind === 'deny' ? 'deny' : 'allow',
      reason: cause.reason,
      holder: cause.holder,
      holder_actor: cause.holderActor,
      conflict: cause.conflict,
      turn: cause.turnMs === undefined ? undefined : true,
      call: decision.kind === 'replay' ? decision.of : undefined,
      detail: decision.kind === 'replay' ? replayDetail : cause.detail,
      arguments_sha256: claim.argumentsDigest,
      forwarded_sha256: decision.kind === 'grant' ? claim.forwardedDigest : undefined,
      rules_sha256: claim.rulesDigest,
      policy_sha256: claim.policyDigest,
      approval: claim.approval?.token,
      operator: claim.approval?.by,
      queued: claim.place === undefined ? undefined : true,
      arguments: claim.keptArguments,
      measurement: decision.measurement,
      latency_ms: scope.latency(claim.arrived),
      trace_id: claim.traceId,
    },
    claim.call,
  );
  return decision;
}

function decide(scope: Scope, claim: Claim, status: ClaimStatus, measurement: Measurement): Decision {
  leaveQueue(scope, claim);
  if (status.kind === 'question') return status;
  const want = status.kind === 'open' ? claim.wants[0] : status.want;
  assert(want, 'a claim has at least one resource');
  const judged = { resource: want.name, version: versionOf(scope, want), measurement };

  switch (status.kind) {
    case 'open': {
      assert(!claim.replayOnly, 'a claim that asks only for a replay is never granted');
      const turn = claim.onlyReads ? undefined : turnsOf(scope, claim)[0]?.timer;
      if (turn) endTurns(scope, claim);
      if (!claim.reserve) renewReservations(scope, claim);
      const parts = claim.wants.map((each) => take(scope, claim, each, turn));
      const { resource, version } = judged;
      const { aliveUntil: forwardBy, process } = scope.context;
      return certify(scope, claim, { kind: 'grant', parts, forwardBy, process, resource, version, measurement });
    }
    case 'replay':
      if (status.kept) sendAgain(scope, status.kept);
      return certify(scope, claim, { kind: 'replay', answer: status.answer, of: status.kept?.answer?.call, ...judged });
    case 'refused': {
      const turnMs = isOutdated(status) ? giveTurn(scope, claim) : undefined;
      const denial = { kind: 'deny', ...status.cause, turnMs, ...judged } as const;
      return claim.mayMerge && denial.reason === 'stale' ? denial : certify(scope, claim, denial);
    }
    case 'blocked': {
      const { agent, actor, call, kind, state, reservation, timer } = status.by;
      const keepsPlace = claim.place !== undefined && claim.turnMs !== undefined && !reservation;
      if (keepsPlace) keepPlace(scope, holdOf(scope, claim, want, claim.place), claim);
      return certify(scope, claim, {
        kind: 'deny',
        reason: 'held',
        holder: agent,
        holderActor: actor,
        conflict: call,
        hold: state === 'turn' || state === 'reserved' ? state : kind,
        note: reservation?.note,
        remainingMs: reservation && timer && scope.remaining(timer),
        isOfPart: reservation && !covers(status.by, want.name),
        hasReservation: reservation && hasReservation(scope, claim),
        keepsPlace,
        ...judged,
      });
    }
  }
}

function runContest(scope: Scope, contenders: readonly Contender[], progress: Map<Claim, Progress>): void {
  const { order, results, measurement, refusal } = arbitrate(scope.context, contestOf(contenders));
  const losers: [Claim, Blocked | undefined][] = [];
  for (const index of order) {
    const contender = contenders[index];
    assert(contender, 'the order was checked');
    const { claim } = contender;
    let { status } = contender;
    if (status.kind === 'open' && refusal !== undefined) {
      const [want] = claim.wants as [Want];
      status = { kind: 'refused', want, cause: { reason: 'unavailable', detail: refusal } };
    } else if (status.kind === 'open') {
      // Exclusion never rests on the slots: the names are judged again, against the winners so far.
      status = obstacle(scope, claim) ?? status;
      assert((status.kind === 'open') === (results[index] === granted), 'slots and names must agree');
    }
    if (waits(scope, claim, status)) losers.push([claim, status]);
    // Its refusal comes with the turn, so it must wait for the winners like any loser.
    else if (claim.turnMs !== undefined && isOutdated(status)) losers.push([claim, undefined]);
    else progress.set(claim, decide(scope, claim, status, measurement));
  }
  for (const [claim, blocked] of losers) {
    const status = blocked ?? statusOf(scope, claim);
    if (waits(scope, claim, status)) progress.set(claim, enqueue(scope, claim, status));
    else progress.set(claim, decide(scope, claim, status, measurement));
  }
}

function decideWaiters(scope: Scope, waiters: Claim[], progress: Map<Claim, Progress>): void {
  for (const claim of waiters.sort((one, other) => (one.place ?? 0) - (other.place ?? 0))) {
    const status = statusOf(scope, claim);
    if (waits(scope, claim, status)) progress.set(claim, enqueue(scope, claim, status));
    else runContest(scope, [{ claim, status }], progress);
  }
}

/** An actor keeps its turn while it waits only if this is its retry, and it waits for a running call. */
function endTurnsOfWaiter(scope: Scope, claim: Claim): boolean {
  const turns = turnsOf(scope, claim);
  if (turns.length === 0) return false;
  const blocker = claim.onlyReads || isCovered(claim, turns) ? obstacle(scope, claim) : undefined;
  return !(blocker?.kind === 'blocked' && blocker.by.state === 'running') && endTurns(scope, claim);
}

/** A later claim of the round may have ended the turn that a waiter met. */
function atEnd({ holds }: Scope, progress: Progress): Progress {
  if (progress.kind !== 'waiting' || !progress.holder) return progress;
  return { ...progress, holder: holds.get(progress.holder.call, progress.holder.name) };
}

/** Decides a round's claims: waiters one by one in their order, then the newcomers in the verifier's. */
export function decideClaims(scope: Scope, claims: readonly Claim[]): Map<Claim, Progress> {
  const progress = new Map<Claim, Progress>();
  /** Each claim as it was last judged, which is a copy once it has been given a place in this round. */
  const judged = new Map<Claim, Claim>();
  let waiters: Claim[] = [];
  let newcomers: Claim[] = [];
  for (const claim of claims) {
    if (claim.abandoned || (claim.replayOnly && !isRetry(scope, claim))) {
      leaveQueue(scope, claim);
      progress.set(claim, { kind: 'abandoned' });
      continue;
    }
    const turns = turnsOf(scope, claim);
    if (turns.length > 0 && !claim.onlyReads && !isCovered(claim, turns)) endTurns(scope, claim);
    const place = claim.place ?? (claim.turnMs === undefined ? undefined : takePlace(scope, claim));
    const placed = place === claim.place ? claim : { ...claim, place };
    judged.set(claim, placed);
    (place === undefined ? newcomers : waiters).push(placed);
  }

  decideWaiters(scope, waiters, progress);
  while (newcomers.length > 0) {
    const { batch, rest } = nextContest(newcomers);
    const contenders = batch.map((claim) => ({ claim, status: statusOf(scope, claim) }));
    runContest(scope, contenders, progress);
    newcomers = rest;
  }

  // An actor may have been given a turn while another of its writes waits. Ending it may let others through.
  while (scope.holds.hasGuards) {
    waiters = [];
    for (const [claim, last] of judged) {
      const result = progress.get(last);
      if (result?.kind !== 'waiting') continue;
      const placed = result.place === last.place ? last : { ...last, place: result.place };
      judged.set(claim, placed);
      progress.set(placed, result);
      waiters.push(placed);
    }
    if (waiters.filter((claim) => endTurnsOfWaiter(scope, claim)).length === 0) break;
    decideWaiters(scope, waiters, progress);
  }
  return new Map(claims.map((claim) => [claim, atEnd(scope, progress.get(judged.get(claim) ?? claim) as Progress)]));
}
