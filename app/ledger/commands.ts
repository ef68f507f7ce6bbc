import type { Loggable } from '../audit/entry.js';
import type { Measurement, Reason } from '../protocol/verdict.js';
import type { Extent, ResourceName, Want } from './resource.js';
import type { Hold, Reservation } from './store.js';

/** What became of a granted call. A `withdrawn` one was never forwarded. */
export type Outcome = 'success' | 'failure' | 'not_applied' | 'withdrawn' | 'unknown';

/** Who is making which call. */
export interface CallInfo {
  /** The call's id, which is also its certificate's. */
  readonly call: string;
  readonly scope: string;
  readonly agent: string;
  /** Absent if the agent itself is the actor. */
  readonly actor?: string | undefined;
  readonly upstream: string;
  readonly tool: string;
  /** When it reached the gateway, on the monotonic clock. */
  readonly arrived: number;
  readonly argumentsDigest: string;
  readonly traceId?: string | undefined;
}

/** The name that a resource had before the claimant moved it. */
export interface Former {
  readonly name: ResourceName;
  /** The number of the claimant's view of that name. */
  readonly observed: number;
  /** The move's number. If that view was fresh, the claimant knows the resource as of this. */
  readonly moved: number;
}

/** The terms of a hold for a tool that its client runs. `key` names the call to whichever gateway hears that it ended. */
export interface Lease {
  readonly key: string;
  readonly ms: number;
}

/** Whose turns, places and reservations count as a call's own. */
export interface Claimant extends Pick<CallInfo, 'agent' | 'actor'> {
  /** Set if the actor is an MCP session. */
  readonly session?: true | undefined;
  /**
   * For each want that a session is judged on as its agent: the number after which its siblings' changes count as its
   * own. For any other want, nothing.
   */
  readonly asAgentAfter?: readonly (number | undefined)[] | undefined;
  /** Set for a hook whose client's MCP session has another name, and may be any of the agent's. */
  readonly anySession?: true | undefined;
}

export interface ReservationTerms extends Omit<Reservation, 'leftMs'> {
  readonly mostMs: number;
  readonly isStreaming: boolean;
  /** The actor has a reservation in another scope. */
  readonly hasAnother: boolean;
}

/** Asks for all of `wants` or none. */
export interface Claim extends CallInfo, Claimant {
  readonly type: 'claim';
  readonly wants: readonly Want[];
  /** For each want, the change number of the actor's view of it, or 0. Fixed when the call arrives. */
  readonly observed: readonly number[];
  /** For each want, where it was, if the claimant has moved it. */
  readonly former?: readonly (Former | undefined)[] | undefined;
  /** For each want, the index of another that the call compares first. Once that has changed, the call does nothing. */
  readonly guards?: readonly (number | undefined)[] | undefined;
  readonly waitMs: number;
  /** Set where a stale write gets a turn, and a waiter whose time is up keeps its place. */
  readonly turnMs?: number | undefined;
  /** Set where the actor may have turns or reservations on other names, which its write ends or renews. */
  readonly loadsOwn?: boolean | undefined;
  /** A read that takes a lock. A stale write may have been told to make it, so it does not end that write's turn. */
  readonly onlyReads?: true | undefined;
  /** If it is stale its gateway will try a merge or a second look, so the refusal is not logged, and may never be given. */
  readonly mayMerge?: boolean | undefined;
  /** Of the merged arguments, if those are what it will forward. */
  readonly forwardedDigest?: string | undefined;
  /** Set if it reserves its wants, and does not write. */
  readonly reserve?: ReservationTerms | undefined;
  /** Set under a policy: for each reservation that has been asked about, the wants that its holder may not write. */
  readonly beyond?: ReadonlyMap<string, ReadonlySet<ResourceName>> | undefined;
  readonly lease?: Lease | undefined;
  readonly rulesDigest?: string | undefined;
  readonly policyDigest?: string | undefined;
  /** The token of the approval that let it through, and who gave that. */
  readonly approval?: { readonly token: string; readonly by?: string | undefined } | undefined;
  readonly keptArguments?: string | undefined;
  /** If a `once` is spent, the refusal may show its first answer, though that was another agent's. */
  readonly disclose?: boolean;
  /** Asks only for the first answer to this very call, and is never granted. It is abandoned if there is none. */
  readonly replayOnly?: boolean;
  /** The same call was made just before, and will get no answer. One that is on its way to that call is lost. */
  readonly followsLost?: boolean | undefined;
  /** Its place in the queue, once it has one. */
  readonly place?: number | undefined;
  /** The agent has stopped waiting. */
  readonly abandoned?: boolean;
}

/** Says what became of a grant. Safe to repeat: at worst it is one more change. */
export interface Settle extends CallInfo, Claimant {
  readonly type: 'settle';
  readonly wants: readonly Want[];
  readonly outcome: Outcome;
  /** What to give back if a `once` call is repeated. */
  readonly answer?: string | undefined;
  /** What to give back if any other call is. Unless it `isLost` already, a `Delivery` follows. */
  readonly unheard?: { readonly text: string; readonly isLost: boolean } | undefined;
  /** As on its claim. */
  readonly turnMs?: number | undefined;
  /** It is withdrawn because its recheck found it stale, and so gets the turn. */
  readonly isStale?: boolean | undefined;
  readonly detail?: string | undefined;
}

/** Says whether a call's answer has left. */
export interface Delivery extends CallInfo, Claimant {
  readonly type: 'delivery';
  readonly wants: readonly Want[];
  /** The answer, if it has not. */
  readonly lost?: string | undefined;
}

/** The actor has written in another scope. */
export interface EndTurns extends Claimant {
  readonly type: 'end-turns';
  readonly scope: string;
}

/** Ends the actor's reservations: those on or beneath `names`, or those that `call` made, or all. */
export interface Unreserve extends Claimant {
  readonly type: 'unreserve';
  readonly scope: string;
  readonly names?: readonly ResourceName[] | undefined;
  readonly call?: string | undefined;
  /** Exactly these stay. */
  readonly except?: readonly ResourceName[] | undefined;
}

/** Asks which of an actor's views another actor's change has outdated. */
export interface Outdated extends Claimant {
  readonly type: 'outdated';
  readonly scope: string;
  readonly views: readonly (Extent & { readonly number: number })[];
}

/** The fields are spelt out because every write makes one, and a spread is several times slower. */
export function settlement(
  { call, scope, agent, actor, upstream, tool, arrived, argumentsDigest, traceId }: CallInfo,
  wants: readonly Want[],
  outcome: Outcome,
  answer?: string,
  detail?: string,
): Settle {
  return {
    type: 'settle',
    call,
    scope,
    agent,
    actor,
    upstream,
    tool,
    arrived,
    argumentsDigest,
    traceId,
    wants,
    outcome,
    answer,
    detail,
  };
}

/** Settles the grant whose lease has this key. A success that finds none is a late answer. */
export interface Finish extends Omit<Settle, 'type' | 'answer'>, Pick<Claim, 'observed'> {
  readonly type: 'finish';
  readonly key: string;
}

export interface Finished {
  /** The scope's newest change, which is this call's if it made one. */
  readonly number: number;
  /** For a late answer: others' writes that it may have erased. */
  readonly overtaken: readonly Pick<Hold, 'name' | 'agent' | 'actor' | 'call'>[];
}

/** A call matched a release rule: it renews the agent's leases, and shows `names` complete. */
export interface Complete {
  readonly type: 'complete';
  readonly scope: string;
  readonly agent: string;
  readonly call: string;
  readonly names: readonly ResourceName[];
  /** The newest number when the call was sent. */
  readonly sent: number;
}

/** The agent has made its next call, which ends the holds that it had completed. */
export interface MoveOn {
  readonly type: 'move-on';
  readonly scope: string;
  readonly agent: string;
}

/** A session has opened or closed its stream. Its kept holds keep its siblings out only while that is open. */
export interface Stream {
  readonly type: 'stream';
  readonly scope: string;
  readonly agent: string;
  readonly actor: string;
  readonly open: boolean;
}

/** A read showed `version` to be the resource's present one. */
export interface Revive {
  readonly type: 'revive';
  readonly scope: string;
  readonly name: ResourceName;
  readonly version: string;
  readonly sent: number;
}

/** Asks for the number of the latest change, by anyone, to any of these names or a tree that they are in. */
export interface Latest {
  readonly type: 'latest';
  readonly scope: string;
  readonly names: readonly ResourceName[];
}

/** Counts these trees as changed, by nobody. */
export interface Outdate {
  readonly type: 'outdate';
  readonly scope: string;
  readonly names: readonly ResourceName[];
}

export interface Operate {
  readonly type: 'operate';
  readonly scope: string;
  readonly name: ResourceName;
  /** Ends a kept hold; says whether an unknown outcome took effect; or lets a `once` run again. */
  readonly action: 'release' | 'applied' | 'not_applied' | 'reopen';
  /** The call that the operator was looking at. If the resource has changed hands since, nothing is done. */
  readonly call?: string | undefined;
  /** Stricter: what `seenOf` gave for the row that the operator was shown. */
  readonly seen?: string | undefined;
  readonly operator?: string | undefined;
  readonly note?: string | undefined;
}

/** Takes over what another program knew of a resource that this ledger has never seen. */
export interface Adopt {
  readonly type: 'adopt';
  readonly scope: string;
  readonly name: ResourceName;
  readonly counter: number;
  readonly holder?: { readonly agent: string; readonly call: string; readonly complete: boolean } | undefined;
  readonly spent: readonly { readonly version: string; readonly agent: string; readonly call: string }[];
}

export interface Prune {
  readonly type: 'prune';
  readonly scope: string;
  readonly keys: readonly string[];
  readonly upTo: number;
}

/** Looks for holds that are due. Any other command meets only those that concern it. */
export interface Sweep {
  readonly type: 'sweep';
  readonly scope: string;
}

export type Command =
  | Claim
  | Settle
  | Delivery
  | Finish
  | EndTurns
  | Unreserve
  | Outdated
  | Complete
  | MoveOn
  | Stream
  | Revive
  | Latest
  | Outdate
  | Operate
  | Adopt
  | Prune
  | Sweep;

/** What every decision on a claim says. */
export interface Decided {
  readonly resource: ResourceName;
  /** The version that the arguments named, or else the resource's counter. */
  readonly version: string | number;
  readonly measurement: Measurement;
}

export interface GrantPart {
  readonly version: string | number;
  /** The agent's own earlier call on that same version, if there was one. */
  readonly repeats?: string | undefined;
  /** The number of the last change to a whole folder that the resource is in, such as its move, or 0. */
  readonly changedAbove: number;
}

export interface Grant extends Decided {
  readonly kind: 'grant';
  /** One for each want. */
  readonly parts: readonly GrantPart[];
  /** After this time other gateways may have given this one up, so the call must not be forwarded. */
  readonly forwardBy?: number | undefined;
  /** The process that it was granted to. That one's later heartbeats put off `forwardBy`. */
  readonly process?: string | undefined;
}

export interface Replay extends Decided {
  readonly kind: 'replay';
  readonly answer: string;
  /** The call whose answer was lost, unless this is a `once`. A `Delivery` for that call must follow. */
  readonly of?: string | undefined;
}

/** Why a claim cannot be granted. */
export interface DenialCause {
  readonly reason: Extract<Reason, 'held' | 'stale' | 'spent' | 'unknown' | 'unavailable'>;
  /** The agent whose hold or change is in the way, with its actor and its call. */
  readonly holder?: string | undefined;
  readonly holderActor?: string | undefined;
  readonly conflict?: string | undefined;
  /** The kind of that hold, where it matters to the advice. */
  readonly hold?: Want['hold'] | 'turn' | 'reserved' | undefined;
  /** A reservation's note, and what is left of its lease. */
  readonly note?: string | undefined;
  readonly remainingMs?: number | undefined;
  /** That reservation is of only a part of the resource. */
  readonly isOfPart?: boolean | undefined;
  /** The claimant has a reservation too, so it cannot wait for that one. */
  readonly hasReservation?: boolean | undefined;
  /** The claimant has the turn, for this long. */
  readonly turnMs?: number | undefined;
  /** The claimant keeps its place in the queue. */
  readonly keepsPlace?: boolean | undefined;
  readonly detail?: string | undefined;
  readonly disclosed?: string | undefined;
  /** The claim's other resources that are out of date too. */
  readonly also?: readonly ResourceName[] | undefined;
  /** What a stale write would have replaced came from around the gateway: a change, or something never read. */
  readonly outside?: 'changed' | 'unread' | undefined;
}

export interface Denial extends Decided, DenialCause {
  readonly kind: 'deny';
}

/** A want lies within these reservations, which keep it out only if their holders may write it. See `Claim.beyond`. */
export interface Question {
  readonly kind: 'question';
  readonly reservations: readonly (Pick<Hold, 'call' | 'agent'> & Pick<Reservation, 'upstream' | 'groups'>)[];
}

export type Decision = Grant | Replay | Denial | Question | { readonly kind: 'abandoned' };

export interface Released {
  readonly name: ResourceName;
  /** The resource's counter, now that the hold has ended. */
  readonly counter: number;
}

/** A move that succeeded while it had its grant. */
export interface SettledMove {
  /** The number of its change to the destination. */
  readonly number: number;
  /** The number of the latest change that anyone else had made to the source, or 0. */
  readonly since: number;
  /** The same, leaving out the mover's siblings. */
  readonly sinceAsAgent: number;
}

/** What each command gives back once its round has committed. */
export interface Results {
  claim: Decision;
  finish: Finished;
  /** Or, for a stale write, how long its turn is. */
  settle: SettledMove | { readonly turnMs: number } | null;
  delivery: null;
  'end-turns': null;
  unreserve: readonly ResourceName[];
  outdated: readonly Pick<Hold, 'name' | 'agent' | 'actor'>[];
  /** The holds that became complete. */
  complete: readonly ResourceName[];
  'move-on': readonly Released[];
  stream: null;
  revive: null;
  latest: { readonly number: number };
  outdate: null;
  /** The certificate, or why there was nothing to do. */
  operate: { readonly certificate: string } | { readonly problem: string };
  adopt: null;
  prune: null;
  sweep: null;
}

export type Result = Results[keyof Results];

/** Entries for the audit log that belong to no ledger command. */
export interface AppendLog {
  readonly type: 'log';
  readonly entries: readonly Loggable[];
}

/** Takes the claim with this ticket out of the queue, unless it has been decided. */
export interface Abandon {
  readonly type: 'abandon';
}

/** What the calling thread sends to the thread that runs the rounds. A ticket pairs a submission with its reply. */
export type Submission = readonly [ticket: number, body: Command | AppendLog | Abandon];

export interface StoreFailure {
  readonly cause: string;
  /** False if the command certainly left no trace in the store. */
  readonly maybeCommitted: boolean;
  /** The command failed in a round of its own, though the store takes other writes. */
  readonly rejected?: boolean;
}

/** Until when nobody can count this process as gone. One that was counted so goes on under a new name. */
export interface LastBeat {
  readonly process: string;
  readonly aliveUntil?: number | undefined;
}

/** What comes back: after each round, and when a poll finds that other processes have changed something. */
export interface RoundReport {
  /** The newest change of each scope that has moved. It is applied before the replies, so that a read sent after a write's reply counts that write as seen. */
  readonly newest?: readonly (readonly [scope: string, number: number])[];
  /** Everyone with a completed hold, whenever that set changes. */
  readonly completed?: readonly (readonly [agent: string, scope: string])[] | undefined;
  readonly heartbeat?: LastBeat | undefined;
  readonly replies?: readonly (readonly [ticket: number, result: Result])[];
  /** The tickets of claims that have taken a place in a queue. */
  readonly queued?: readonly number[] | undefined;
  readonly failures?: readonly (readonly [ticket: number, failure: StoreFailure])[];
}

/** The store did not confirm a command. */
export class StoreUnavailable extends Error {
  readonly maybeCommitted: boolean;
  readonly rejected: boolean;

  constructor({ cause, maybeCommitted, rejected = false }: StoreFailure) {
    super(cause);
    this.maybeCommitted = maybeCommitted;
    this.rejected = rejected;
  }
}
