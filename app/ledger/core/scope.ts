import type { Entry } from '../../audit/entry.js';
import type { Verifier } from '../../verifier/verifier.js';
import type { Durations, Hold, Once, Presence, ScopeChanges, ScopeHead, ScopeRows, Timer } from '../store.js';
import { History } from './history.js';
import { Holds } from './holds.js';
import { Table } from './table.js';

/** The operator's settings that the core needs. */
export interface LedgerConfig extends Durations {
  /** Set for an operator's command on a store's file, which leaves timers and pruning to the gateways. */
  readonly passive?: boolean;
  /** Refuse claims while the verifier fails, rather than take them in order of arrival. */
  readonly verifierRequired: boolean;
  /** Rows in one scope. Past `facts` history is pruned; past the others, claims are refused. */
  readonly limits: { readonly holds: number; readonly onces: number; readonly facts: number };
}

/** Every input of a round but its rows and commands. The core reads no clock and draws no random number. */
export interface Context extends Presence {
  readonly now: number;
  readonly wall: number;
  readonly config: LedgerConfig;
  readonly verifier: Pick<Verifier, 'arbitrate'>;
  readonly newId: () => string;
}

/** One scope during one round: the rows that were loaded, as the commands so far have left them. */
export class Scope {
  readonly head: ScopeHead;
  readonly holds: Holds;
  readonly history: History;
  readonly onces: Table<Once>;
  readonly entries: Entry[] = [];

  constructor(
    readonly name: string,
    rows: ScopeRows,
    readonly context: Context,
  ) {
    this.head = { ...rows.head };
    this.holds = new Holds(rows);
    this.history = new History(rows.facts, this.head);
    this.onces = new Table(rows.onces, (once) => once.name);
  }

  /** The durations of a hold that is taken in this round. */
  get durations(): Durations {
    const { graceMs, leaseMs, unknownHoldMs } = this.context.config;
    return { graceMs, leaseMs, unknownHoldMs };
  }

  /** Starts one of the hold's own durations. For a hold that has none stored, its running lease shows that one. */
  timer({ durations, state, timer }: Pick<Hold, 'durations' | 'state' | 'timer'>, which: keyof Durations): Timer {
    const lease = which === 'leaseMs' && state === 'kept' ? timer?.ms : undefined;
    return this.timerFor(durations?.[which] ?? lease ?? this.context.config[which]);
  }

  timerFor(ms: number): Timer {
    return { clock: this.context.clock, deadline: this.context.now + ms, ms };
  }

  /** On another process's clock, this may be somewhat more than is true. */
  remaining({ clock, deadline, ms }: Timer): number {
    return Math.max(0, Math.min(ms, deadline - (this.context.readings.get(clock) ?? -Infinity)));
  }

  /** Milliseconds since `arrived`, to a microsecond. */
  latency(arrived: number): number {
    return Math.round((this.context.now - arrived) * 1000) / 1000;
  }

  /** Adds an entry to the audit log, in this round's transaction. It is stamped in place: a copy costs ten times more. */
  log(entry: Omit<Entry, 'id' | 'time' | 'scope'>, id = this.context.newId()): string {
    const stamped = entry as { -readonly [Key in keyof Entry]: Entry[Key] };
    stamped.id = id;
    stamped.time = this.context.wall;
    stamped.scope = this.name;
    this.entries.push(stamped);
    return id;
  }

  /** What the store must write, if anything. */
  changes(): ScopeChanges | undefined {
    const { head, holds, history, onces } = this;
    history.flush();
    if (!holds.table.touched && !history.table.touched && !onces.touched) return undefined;
    return {
      scope: this.name,
      head: {
        ...head,
        revision: head.revision + 1,
        holds: head.holds + holds.table.growth,
        facts: head.facts + history.table.growth,
        onces: head.onces + onces.growth,
      },
      holds: holds.table.changes(),
      facts: history.table.changes(),
      onces: onces.changes(),
    };
  }
}
