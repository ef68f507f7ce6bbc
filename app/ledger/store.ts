import type { Loggable } from '../audit/entry.js';
import type { HoldKind } from './resource.js';

/** A scope's counters. Locking this row is what orders the scope's rounds. */
export interface ScopeHead {
  /** Counts the rounds that wrote anything, so that a waiter can tell when to look again. */
  revision: number;
  /** The number of the newest change. */
  newest: number;
  /** The number given to the latest pruning, or 0. */
  pruned: number;
  /** The number of the newest place in a queue. */
  places: number;
  /** The rows of each table, for the limits. */
  holds: number;
  facts: number;
  onces: number;
}

export const emptyHead: Readonly<ScopeHead> = {
  revision: 0,
  newest: 0,
  pruned: 0,
  places: 0,
  holds: 0,
  facts: 0,
  onces: 0,
};

/** Ends when the monotonic clock named `clock` reads `deadline`. If that clock is lost, `ms` starts again. */
export interface Timer {
  readonly clock: string;
  readonly deadline: number;
  readonly ms: number;
}

/** How long a hold lasts in each state that has a timer. */
export interface Durations {
  readonly graceMs: number;
  readonly leaseMs: number;
  readonly unknownHoldMs: number;
}

export type AsideState = 'away' | 'lapsed' | 'unheard';

export interface Reservation {
  readonly note: string;
  /** With these, any gateway can ask its policy what the holder may write. */
  readonly upstream: string;
  readonly groups: readonly string[];
  readonly leaseMs: number;
  /** The longest that it could still last, when its timer started. */
  readonly leftMs: number;
}

export interface UnheardAnswer {
  readonly call: string;
  readonly text: string;
  /** The scope's newest change when the call had ended. */
  readonly number: number;
  /** The process that is sending it, until that one knows whether it left. */
  readonly sender?: string | undefined;
}

/**
 * One call's claim on one resource, keyed by `name` and `call`.
 *
 *     waiting ─▶ running ─▶ kept ─▶ complete
 *                   └─▶ unknown ─▶ kept
 *
 * A hooked tool's hold is `running` with a timer in place of a process, and ends from there.
 * Only a `release` hold is ever `kept`. A `waiting` row holds nothing: it is a place in the queue.
 *
 * A `turn` and a `reserved` name keep others out until their timers end. Three more states hold nothing, and are never
 * listed: the place of a waiter that is `away`, a turn that has `lapsed`, and an answer that went `unheard`.
 */
export interface Hold {
  readonly name: string;
  readonly call: string;
  readonly state: 'waiting' | 'running' | 'unknown' | 'kept' | 'complete' | 'turn' | 'reserved' | AsideState;
  readonly agent: string;
  readonly actor?: string | undefined;
  /** Set if that actor is an MCP session. */
  readonly session?: true | undefined;
  /** For a turn or a place: set if that actor was judged as its agent, whose it then is. */
  readonly asAgent?: true | undefined;
  readonly tool: string;
  readonly kind: HoldKind;
  readonly tree: boolean;
  readonly changes: boolean;
  /** The resource that the call moves here. */
  readonly from?: string | undefined;
  readonly version?: string | undefined;
  /** Of the tool and its arguments, for a `once` or an unheard answer. For a hooked tool, the key of its lease. */
  readonly digest?: string | undefined;
  /** While waiting or running: the process that will move it on. Later: the one where its session has a stream open. */
  readonly process?: string | undefined;
  /** While waiting or away: its place in the queue. For a turn: its place among the turn's resources. */
  readonly place?: number | undefined;
  /** While waiting: the agent whose kept hold, beneath this name, it waits for. Other rounds may not load that hold. */
  readonly behind?: string | undefined;
  /** While kept: the holder's latest write. Only a later call can show the resource complete. */
  readonly written?: { readonly call: string; readonly number: number } | undefined;
  /** While running: the timer of the turn that it was granted in. */
  readonly turn?: Timer | undefined;
  readonly reservation?: Reservation | undefined;
  readonly answer?: UnheardAnswer | undefined;
  /** Those of the gateway that granted it, whichever process moves it on. A hold from release 0.1.0 has none. */
  readonly durations?: Durations | undefined;
  readonly timer?: Timer | undefined;
  /** Wall-clock milliseconds, for people. */
  readonly since: number;
}

/** A piece of history, which the core encodes. It may be pruned by `number`, that of its latest change. */
export interface Fact {
  readonly key: string;
  readonly number: number;
  readonly value: string;
}

/** The one execution of a `once` resource. Never pruned. */
export interface Once {
  readonly name: string;
  readonly call: string;
  readonly agent: string;
  readonly tool: string;
  readonly digest: string;
  readonly outcome: 'success' | 'failure' | 'unknown';
  /** The first answer, encoded by the call path. Absent if nobody saw one. */
  readonly answer?: string | undefined;
  /** When its call was granted. */
  readonly since: number;
}

/** What a round needs of one scope. */
export interface ScopeQuery {
  readonly scope: string;
  /** The holds on these names, */
  readonly holdsOn: ReadonlySet<string>;
  /** on the descendants of these, */
  readonly holdsBeneath: ReadonlySet<string>;
  /** those that these agents have kept, completed or reserved, and their turns, */
  readonly holdsOf: ReadonlySet<string>;
  /** and up to this many whose timer has ended or whose process is gone. These two bring the others on their names. */
  readonly holdsDue: number;
  /** The other rows to load, which depend on the holds found. */
  rest(holds: readonly Hold[], presence: Presence): { facts: ReadonlySet<string>; onces: ReadonlySet<string> };
}

export interface ScopeRows {
  readonly head: ScopeHead;
  /** Each hold once. */
  readonly holds: readonly Hold[];
  /** Waiting rows that are not due may be here in place of `holds`: by name, and then by call in order of place. */
  readonly queues?: ReadonlyMap<string, ReadonlyMap<string, Hold>> | undefined;
  readonly facts: readonly Fact[];
  readonly onces: readonly Once[];
  /** The answers of `onces` were left out, for their size. */
  readonly answersWithheld?: boolean;
}

export interface RowChanges<Row> {
  readonly put: readonly Row[];
  readonly removed: readonly Row[];
}

export interface ScopeChanges {
  readonly scope: string;
  readonly head: ScopeHead;
  readonly holds: RowChanges<Hold>;
  readonly facts: RowChanges<Fact>;
  readonly onces: RowChanges<Once>;
}

/** Who is running the round, and what it knows of the other processes on the store. */
export interface Presence {
  readonly process: string;
  /** The name of this process's monotonic clock. */
  readonly clock: string;
  /** A lower bound on each known clock, this one included. */
  readonly readings: ReadonlyMap<string, number>;
  readonly gone: ReadonlySet<string>;
  /** Where liveness is a heartbeat: the time on this process's clock from which others may count it as gone. */
  readonly aliveUntil?: number | undefined;
}

export interface Commit {
  /** Only the scopes that changed. */
  readonly changes: readonly ScopeChanges[];
  readonly entries: readonly Loggable[];
}

/** What a poll finds. It takes no lock. */
export interface StoreStatus {
  readonly heads: ReadonlyMap<string, ScopeHead>;
  /** The scopes with a hold that is due. */
  readonly due: readonly string[];
  /** Where liveness is a heartbeat, what the latest has earned. */
  readonly heartbeat?: Pick<Presence, 'process' | 'aliveUntil'>;
  /** Who has a completed hold, and where. */
  readonly completed: readonly (readonly [agent: string, scope: string])[];
}

export interface ListFilter {
  readonly scope?: string | undefined;
  /** Only the names that start with this text. */
  readonly prefix?: string | undefined;
  readonly agent?: string | undefined;
  /** Only those whose outcome is unknown. */
  readonly unknown?: boolean | undefined;
  readonly limit: number;
}

/**
 * A name is found if it starts with one of `exact`, or if folded it starts with one of `folded`. With `whole` it must
 * equal one. Folding unescapes its slashes and takes out the `%` that marks an empty segment.
 */
export interface NameSearch {
  readonly exact: readonly string[];
  readonly folded: readonly string[];
  readonly whole: boolean;
  /** How all those texts begin, but for the root `*`. A name with neither this nor a `%` in it needs no closer look. */
  readonly clue: string;
}

export interface PageFilter extends Pick<ListFilter, 'scope' | 'agent' | 'limit'> {
  readonly names?: NameSearch | undefined;
  readonly offset: number;
}

export type ListedState = Exclude<Hold['state'], AsideState>;
export type HoldPageFilter = PageFilter & { readonly state?: ListedState | undefined };
export type OncePageFilter = PageFilter & Pick<ListFilter, 'unknown'>;

/** There may be millions of `once`s, so they are counted and paged no further than this. */
export const mostCounted = 250_000;

export interface HoldPage {
  readonly rows: ListedHold[];
  /** Whatever state was asked for. */
  readonly totals: Partial<Record<ListedState, number>>;
}

export interface OncePage {
  readonly rows: ListedOnce[];
  readonly total: number;
  readonly unknown: number;
}

export type Scoped<Row> = Row & { readonly scope: string };

/** `remaining_ms` is what is left of the hold's timer. */
export type ListedHold = Scoped<Hold & { readonly remaining_ms?: number | undefined }>;
export type ListedOnce = Scoped<Omit<Once, 'answer'>>;

/** A round failed before its commit was asked for, so nothing of it is stored. */
export class RolledBack extends Error {}

type Eventually<Value> = Value | Promise<Value>;

/** The ledger's only truth. Every method ends in bounded time, and throws while the store is unavailable. */
export interface LedgerStore {
  /** Scopes in different partitions have their rounds side by side. Entries without a scope use that of `''`. */
  partition(scope: string): string;
  /**
   * One transaction: locks the scopes, loads their rows in the order of `queries`, and commits what `decide` returns.
   * If it throws after calling `decide`, the commit may or may not have happened, unless it throws `RolledBack`.
   * A scope's `once` answers are withheld if, leaving aside the largest, they come to more than `answerBytes`.
   */
  round(
    queries: readonly ScopeQuery[],
    decide: (rows: ScopeRows[], presence: Presence) => Commit,
    answerBytes?: number,
  ): Eventually<void>;
  poll(): Eventually<StoreStatus>;
  /** Calls `listener` soon after another process's round, where the store can tell. */
  watch(listener: () => void): void;
  /** The first `limit` keys after `after` of facts last changed at or before `number`. */
  oldFacts(scope: string, number: number, after: string, limit: number): Eventually<string[]>;
  /** In order of scope and name, and without those in an `AsideState`. */
  listHolds(filter: ListFilter): Eventually<ListedHold[]>;
  listOnces(filter: ListFilter): Eventually<ListedOnce[]>;
  /** Unknown outcomes, then holds that have waiters, then waiters, then the rest. Each kind is newest first. */
  pageOfHolds(filter: HoldPageFilter): Eventually<HoldPage>;
  /** Unknown outcomes and then the rest, each newest first. */
  pageOfOnces(filter: OncePageFilter): Eventually<OncePage>;
}
