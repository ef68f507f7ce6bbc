import Sqlite, { type Database, type Transaction } from 'better-sqlite3';
import type { Loggable } from '../../audit/entry.js';
import type { Clock } from '../../base/clock.js';
import type {
  HoldPage,
  HoldPageFilter,
  ListedHold,
  ListedOnce,
  OncePage,
  OncePageFilter,
  Scoped,
} from '../../ledger/store.js';
import {
  emptyHead,
  type Fact,
  type Hold,
  type LedgerStore,
  type ListFilter,
  type Once,
  type Presence,
  RolledBack,
  type ScopeChanges,
  type ScopeHead,
  type ScopeQuery,
  type ScopeRows,
  type StoreStatus,
} from '../../ledger/store.js';
import { fromRow, type HoldRow, toRow } from '../hold-row.js';
import { causeOf, isDamage } from './database.js';
import { type LedgerSql, prepare } from './ledger-sql.js';
import type { Liveness } from './liveness.js';
import { sqlitePages } from './pages.js';
import { type NameRows, RowCache } from './row-cache.js';
import { optionalIndexes } from './schema.js';

const probeMs = 150;

function bindings({ scope, agent, prefix = '', limit }: ListFilter): object {
  return { scope: scope ?? null, agent: agent ?? null, prefix, limit };
}

/** The ledger in an SQLite file that any number of processes on one machine may share. */
export class SqliteLedger implements LedgerStore {
  readonly #sql: LedgerSql;
  readonly #pages: ReturnType<typeof sqlitePages>;
  readonly #transaction: Transaction<(work: () => void) => void>;
  readonly #gone = new Set<string>();
  readonly #caches = new Map<string, RowCache>();
  #probed = -Infinity;
  /** Set once a round finds the file corrupt. Every later round then fails, since other pages may be corrupt too. */
  #damage: Error | undefined;

  constructor(
    db: Database,
    private readonly log: { append(entries: readonly Loggable[]): void; size(): number },
    private readonly liveness: Liveness,
    private readonly clock: Clock,
    private readonly onCommit = (_logSize: number): void => {},
  ) {
    const sql = prepare(db);
    this.#sql = sql;
    this.#pages = sqlitePages(db);
    this.#transaction = db.transaction((work: () => void) => work());
    this.#transaction.immediate(() => {
      if (sql.boot.get() !== liveness.boot) {
        sql.restartTimers.run({ now: clock.now(), boot: liveness.boot });
        sql.setBoot.run(liveness.boot);
      }
      sql.addProcess.run(liveness.process);
      db.exec(optionalIndexes);
    });
  }

  /** SQLite has one writer, so all scopes share a round and its sync. */
  partition(): string {
    return '';
  }

  round(...round: Parameters<LedgerStore['round']>): void {
    if (this.#damage) throw this.#damage;
    const progress = { written: false };
    try {
      this.onCommit(this.#commit(progress, ...round));
    } catch (error) {
      if (isDamage(error)) this.#damage = new Error(`${causeOf(error)}; an operator must restore a backup`);
      if (this.#damage) throw this.#damage;
      if (!(error instanceof Sqlite.SqliteError)) throw error;
      throw progress.written ? new Error(causeOf(error)) : new RolledBack(causeOf(error));
    }
  }

  /** Gives the audit log's size. `progress` says whether only the commit itself was left to do. */
  #commit(
    progress: { written: boolean },
    ...[queries, decide, answerBytes = Infinity]: Parameters<LedgerStore['round']>
  ): number {
    let logSize = 0;
    let written: readonly ScopeChanges[] = [];
    this.#transaction.immediate(() => {
      const { process, boot } = this.liveness;
      const now = this.clock.now();
      const presence = { process, clock: boot, readings: new Map([[boot, now]]), gone: this.#gone };
      const rows = queries.map((query) => this.#load(query, presence, now, answerBytes));
      const { changes, entries } = decide(rows, presence);
      for (const scope of changes) this.#write(scope);
      this.log.append(entries);
      logSize = this.log.size();
      written = changes;
      progress.written = true;
    });
    for (const changes of written) this.#caches.get(changes.scope)?.apply(changes);
    return logSize;
  }

  poll(): StoreStatus {
    const now = this.clock.now();
    if (now - this.#probed >= probeMs) this.#findGone(now);
    const due = new Set(this.#sql.scopesDue.all(now));
    for (const process of this.#gone) {
      const scopes = this.#sql.scopesOfProcess.all(process);
      for (const scope of scopes) due.add(scope);
      if (scopes.length === 0) this.#forget(process);
    }
    const heads = new Map(this.#sql.heads.all().map(({ scope, head }) => [scope, JSON.parse(head) as ScopeHead]));
    return { heads, due: [...due], completed: this.#sql.completed.all() };
  }

  /** SQLite cannot tell; the polls find out. */
  watch(): void {}

  oldFacts(scope: string, number: number, after: string, limit: number): string[] {
    return this.#sql.oldFacts.all(scope, number, after, limit);
  }

  listHolds(listing: ListFilter): ListedHold[] {
    const statement = listing.unknown ? this.#sql.listUnknownHolds : this.#sql.listHolds;
    const rows = statement.all({ ...bindings(listing), gone: JSON.stringify([...this.#gone]) });
    return rows.map((row) => this.#listed(row));
  }

  listOnces(listing: ListFilter): ListedOnce[] {
    return (listing.unknown ? this.#sql.listUnknownOnces : this.#sql.listOnces).all(bindings(listing));
  }

  pageOfHolds(filter: HoldPageFilter): HoldPage {
    const { rows, totals } = this.#pages.holds(filter, this.#gone);
    return { rows: rows.map((row) => this.#listed(row)), totals };
  }

  pageOfOnces(filter: OncePageFilter): OncePage {
    return this.#pages.onces(filter);
  }

  #listed(row: Scoped<HoldRow>): ListedHold {
    const hold = fromRow(row);
    // No gateway may be running to notice that this call's own is gone, and a listing writes nothing.
    if (hold.state === 'running' && this.#gone.has(hold.process ?? '')) {
      return { scope: row.scope, ...hold, state: 'unknown', remaining_ms: hold.durations?.unknownHoldMs };
    }
    const remaining = hold.timer && Math.max(0, Math.round(hold.timer.deadline - this.clock.now()));
    return { scope: row.scope, ...hold, remaining_ms: remaining };
  }

  #findGone(now: number): void {
    this.#probed = now;
    for (const process of this.#sql.processes.all()) {
      if (process !== this.liveness.process && this.liveness.isGone(process)) this.#gone.add(process);
    }
  }

  #forget(process: string): void {
    this.liveness.forget(process);
    this.#sql.removeProcess.run(process);
    this.#gone.delete(process);
  }

  #load(query: ScopeQuery, presence: Presence, now: number, answerBytes: number): ScopeRows {
    const { scope } = query;
    const stored = this.#sql.head.get(scope);
    const head = stored === undefined ? emptyHead : (JSON.parse(stored) as ScopeHead);
    let cache = this.#caches.get(scope);
    if (cache?.revision !== head.revision) this.#caches.set(scope, (cache = new RowCache(head.revision)));
    cache.trim();

    const { holds, queues } = this.#holds(query, cache, now);
    const wanted = query.rest(holds, presence);
    const loadFact = (key: string): Fact | null => {
      const row = this.#sql.fact.get(scope, key);
      return row ? { key, number: row[0], value: row[1] } : null;
    };
    const facts: Fact[] = [];
    for (const key of wanted.facts) {
      const fact = cache.fact(key, loadFact);
      if (fact) facts.push(fact);
    }
    return { head, holds, queues, facts, ...this.#onces(scope, wanted.onces, answerBytes) };
  }

  #onces(scope: string, names: ReadonlySet<string>, answerBytes: number): Pick<ScopeRows, 'onces' | 'answersWithheld'> {
    const found = [...names].flatMap((name) => this.#sql.once.get(scope, name) ?? []);
    const sizes = found.map(({ bytes }) => bytes ?? 0).sort((one, other) => other - one);
    const answersWithheld = sizes.slice(1).reduce((sum, bytes) => sum + bytes, 0) > answerBytes;
    const onces = found.map(({ bytes, ...once }): Once => {
      return {
        ...once,
        answer: bytes === null || answersWithheld ? undefined : this.#sql.answer.get(scope, once.name),
      };
    });
    return { onces, answersWithheld };
  }

  #holds(query: ScopeQuery, cache: RowCache, now: number): Pick<ScopeRows, 'holds' | 'queues'> {
    const load = (name: string): Hold[] => this.#sql.holdsOn.all(query.scope, name).map(fromRow);
    const rowsOn = (name: string): NameRows => cache.holdsOn(name, load);
    const holds: Hold[] = [];
    const queues = new Map<string, ReadonlyMap<string, Hold>>();
    for (const name of this.#names(query, rowsOn, now)) {
      const { held, queue } = rowsOn(name);
      for (const hold of held) holds.push(hold);
      // The waiters of a process that is gone are due, and any of these may be one.
      if (this.#gone.size > 0) for (const waiter of queue?.values() ?? []) holds.push(waiter);
      else if (queue) queues.set(name, queue);
    }
    return { holds, queues };
  }

  /** The names whose holds the query asks for. */
  #names(query: ScopeQuery, rowsOn: (name: string) => NameRows, now: number): Set<string> {
    const { scope, holdsOn, holdsBeneath, holdsOf, holdsDue } = query;
    const sql = this.#sql;
    const names = new Set(holdsOn);
    const add = (found: readonly string[]): number => {
      for (const name of found) names.add(name);
      return found.length;
    };
    for (const name of holdsBeneath) {
      // `0` is the character after `/`.
      rowsOn(name).isLeaf ||= add(sql.namesBetween.all(scope, `${name}/`, `${name}0`)) === 0;
    }
    for (const agent of holdsOf) add(sql.namesHeldBy.all(scope, agent));
    if (holdsDue > 0) {
      add(sql.namesDue.all(scope, now, holdsDue));
      for (const process of this.#gone) add(sql.namesOfProcess.all(scope, process, holdsDue));
    }
    return names;
  }

  #write({ scope, head, holds, facts, onces }: ScopeChanges): void {
    const sql = this.#sql;
    sql.putHead.run(scope, JSON.stringify(head));
    for (const { name, call } of holds.removed) sql.removeHold.run(scope, name, call);
    for (const hold of holds.put) {
      const { name, call, agent, state, process, details } = toRow(hold);
      sql.putHold.run(scope, name, call, agent, state, process, hold.timer?.deadline ?? null, details);
    }
    for (const { key } of facts.removed) sql.removeFact.run(scope, key);
    for (const { key, number, value } of facts.put) sql.putFact.run(scope, key, number, value);
    for (const { name } of onces.removed) sql.removeOnce.run(scope, name);
    for (const { name, call, agent, tool, digest, outcome, since, answer } of onces.put) {
      sql.putOnce.run(scope, name, call, agent, tool, digest, outcome, since, answer ?? null);
    }
  }
}
