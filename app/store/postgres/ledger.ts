import type { Clock } from '../../base/clock.js';
import { messageOf } from '../../base/error.js';
import {
  type HoldPage,
  type HoldPageFilter,
  type LedgerStore,
  type ListedHold,
  type ListedOnce,
  type ListFilter,
  type OncePage,
  type OncePageFilter,
  RolledBack,
  type ScopeChanges,
  type Scoped,
  type ScopeHead,
  type StoreStatus,
  type Timer,
} from '../../ledger/store.js';
import { fromRow, type HoldRow } from '../hold-row.js';
import type { PostgresAuditLog } from './audit-log.js';
import { type Connections, commit, type Sql } from './connections.js';
import type { Heartbeat } from './heartbeat.js';
import { keyOf } from './keys.js';
import { holdRowsOf, oncePageOf } from './pages.js';
import { holdColumns, loadScope, lockScope, writeScope } from './scope-rows.js';
import type { Signal } from './signal.js';
import { fromOnceRow, type OnceRow } from './tables.js';
import { Witness } from './witness.js';

/** A poll is reused for this long, unless a round is known to have followed it. */
const pollLifeMs = 100;

const listed = `
  ($1::text IS NULL OR scope = $1) AND ($2::text IS NULL OR agent = $2) AND starts_with(name, $3)
  ORDER BY scope, key LIMIT $4`;

const statements = {
  alive: 'SELECT FROM gateways WHERE id = $1 AND gone_at IS NULL',
  poll: `
    SELECT 'head' AS kind, scope, head AS value FROM scopes
    UNION SELECT 'completed', scope, agent FROM holds WHERE state = 'complete'
    UNION SELECT 'due', scope, '' FROM unnest($1::text[], $2::float8[]) AS known (id, reading),
      LATERAL (SELECT DISTINCT scope FROM holds WHERE clock = id AND deadline <= reading) _
    UNION SELECT 'due', scope, '' FROM unnest($3::text[]) AS id,
      LATERAL (SELECT DISTINCT scope FROM holds WHERE process = id) _`,
  oldFacts: 'SELECT name FROM facts WHERE scope = $1 AND number <= $2 AND key > $3 ORDER BY key LIMIT $4',
};

export const listings = {
  holds: `SELECT scope, ${holdColumns} FROM holds WHERE (state <> 'waiting' OR deadline IS NULL) AND ${listed}`,
  unknownHolds: `SELECT scope, ${holdColumns} FROM holds WHERE state = 'unknown' AND ${listed}`,
  onces: `SELECT scope, name, agent, outcome, details FROM onces WHERE ${listed}`,
  unknownOnces: `SELECT scope, name, agent, outcome, details FROM onces WHERE outcome = 'unknown' AND ${listed}`,
};

function bindings({ scope, agent, prefix = '', limit }: ListFilter): unknown[] {
  return [scope, agent, prefix, limit];
}

/** A round that only grants cannot unblock anyone. Notifying peers of it would delay the notice of its outcome. */
function onlyClaims({ holds, facts }: ScopeChanges): boolean {
  const claims = holds.put.filter(({ state }) => state === 'running' || state === 'waiting').length;
  return claims > 0 && claims === holds.put.length + holds.removed.length + facts.put.length;
}

export interface LedgerParts {
  /** For rounds alone, so that rounds which wait for a lock hold up nothing else. */
  readonly rounds: Connections;
  readonly sql: Sql;
  readonly heartbeat: Heartbeat;
  readonly signal: Signal;
  readonly log: PostgresAuditLog;
  readonly clock: Clock;
}

/** The ledger in a PostgreSQL database that any number of gateways share. */
export class PostgresLedger implements LedgerStore {
  readonly #witness = new Witness();
  #lastPoll: { readonly until: number; readonly result: Promise<StoreStatus> } | undefined;
  #listener = (): void => {};

  constructor(private readonly parts: LedgerParts) {
    parts.signal.onHeard = () => {
      this.#lastPoll = undefined;
      this.#listener();
    };
  }

  partition(scope: string): string {
    return scope;
  }

  /** Three round trips: one locks and loads, one writes, and one commits. */
  async round(...[queries, decide, answerBytes = Infinity]: Parameters<LedgerStore['round']>): Promise<void> {
    const { rounds, heartbeat, log, signal } = this.parts;
    await heartbeat.ensureFresh();
    const changed = await rounds.use(async (sql, client) => {
      const before = heartbeat.presence();
      const scopes = queries.map(({ scope }) => scope);
      const [, , alive, loaded] = await Promise.all([
        sql.query('BEGIN'),
        Promise.all(scopes.toSorted().map((scope) => lockScope(sql, scope))),
        sql.query(statements.alive, [before.process]),
        Promise.all(queries.map((query) => loadScope(sql, query, before, answerBytes))),
      ]);
      if (alive.length === 0) throw new Error("this gateway's heartbeat has lapsed");
      // The wait for the locks must not be taken off the timers that this round starts.
      const presence = heartbeat.presence();
      const rows = await Promise.all(loaded.map((finish) => finish(presence)));
      for (const [index, { head }] of rows.entries()) this.#witness.compare(scopes[index] as string, head);
      this.#witness.assertNoLoss();

      const { changes, entries } = decide(rows, presence);
      // A statement that the driver fails to encode never reaches the server, which would commit the rest without it.
      try {
        await Promise.all([...changes.map((change) => writeScope(sql, change)), log.appendIn(sql, entries)]);
      } catch (error) {
        throw new RolledBack(messageOf(error));
      }
      await commit(client);
      return changes;
    });
    if (changed.length === 0) return;
    for (const { scope, head } of changed) this.#witness.note(scope, head);
    this.#lastPoll = undefined;
    if (!changed.every(onlyClaims)) signal.send();
  }

  poll(): Promise<StoreStatus> {
    const now = this.parts.clock.now();
    if (!this.#lastPoll || this.#lastPoll.until <= now)
      this.#lastPoll = { until: now + pollLifeMs, result: this.#look() };
    return this.#lastPoll.result;
  }

  watch(listener: () => void): void {
    this.#listener = listener;
  }

  async oldFacts(scope: string, number: number, after: string, limit: number): Promise<string[]> {
    const rows = await this.parts.sql.query<{ name: string }>(statements.oldFacts, [
      scope,
      number,
      keyOf(after),
      limit,
    ]);
    return rows.map(({ name }) => name);
  }

  async listHolds(listing: ListFilter): Promise<ListedHold[]> {
    const text = listing.unknown ? listings.unknownHolds : listings.holds;
    return this.#listed(await this.parts.sql.query<Scoped<HoldRow>>(text, bindings(listing)));
  }

  async pageOfHolds(filter: HoldPageFilter): Promise<HoldPage> {
    const { rows, totals } = await holdRowsOf(this.parts.sql, filter);
    return { rows: this.#listed(rows), totals };
  }

  pageOfOnces(filter: OncePageFilter): Promise<OncePage> {
    return oncePageOf(this.parts.sql, filter);
  }

  #listed(rows: readonly Scoped<HoldRow>[]): ListedHold[] {
    const { readings } = this.parts.heartbeat.presence();
    const left = ({ clock, deadline, ms }: Timer): number =>
      Math.round(Math.max(0, Math.min(ms, deadline - (readings.get(clock) ?? -Infinity))));
    return rows.map((row) => {
      const hold = fromRow(row);
      return { scope: row.scope, ...hold, remaining_ms: hold.timer && left(hold.timer) };
    });
  }

  async listOnces(listing: ListFilter): Promise<ListedOnce[]> {
    const text = listing.unknown ? listings.unknownOnces : listings.onces;
    const rows = await this.parts.sql.query<Scoped<OnceRow>>(text, bindings(listing));
    return rows.map((row) => ({ scope: row.scope, ...fromOnceRow(row) }));
  }

  async #look(): Promise<StoreStatus> {
    const { readings, gone } = this.parts.heartbeat.presence();
    const compareAll = this.#witness.beforePoll();
    const values = [[...readings.keys()], [...readings.values()], [...gone]];
    const rows = await this.parts.sql.query<Record<'kind' | 'scope' | 'value', string>>(statements.poll, values);
    const ofKind = (wanted: string): typeof rows => rows.filter(({ kind }) => kind === wanted);
    const heads = new Map(ofKind('head').map(({ scope, value }) => [scope, JSON.parse(value) as ScopeHead]));
    compareAll(heads);
    const { process, aliveUntil } = this.parts.heartbeat.presence();
    return {
      heads,
      heartbeat: { process, aliveUntil },
      due: ofKind('due').map(({ scope }) => scope),
      completed: ofKind('completed').map(({ value, scope }) => [value, scope]),
    };
  }
}
