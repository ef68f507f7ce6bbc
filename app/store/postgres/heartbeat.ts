import type { Clock } from '../../base/clock.js';
import { messageOf } from '../../base/error.js';
import type { Presence } from '../../ledger/store.js';
import type { Sql } from './connections.js';
import { type Beat, Peers } from './peers.js';

const beatsPerLapse = 10;
const retryMs = 200;
/** A gateway relies on this share of `heartbeat_lapse`. The rest allows for a clock that NTP is slewing. */
const trusted = 0.8;
/** A dead gateway's clock is kept this long for rate limits, and after that while a hold or an approval names it. */
const keepGoneMs = 3_600_000;

const statements = {
  beat: `
    INSERT INTO gateways AS own (id, application, lapse_ms, reading) VALUES ($1, $2, $3, $4)
    ON CONFLICT (id) DO UPDATE SET reading = greatest(own.reading, $4) WHERE own.gone_at IS NULL RETURNING id`,
  look: 'SELECT id, lapse_ms, reading, gone_at IS NOT NULL AS gone FROM gateways',
  // A gateway whose heartbeat has changed since we read it is not marked as gone.
  bury: 'UPDATE gateways SET gone_at = reading WHERE id = $1 AND reading = $2 AND gone_at IS NULL RETURNING application',
  // The server's timeouts miss a client that was cut off in the middle of a message, and it may hold a scope's lock.
  disconnect: 'SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND usename = user',
  carryOn: `
    UPDATE gateways SET reading = greatest(reading, ($2::float8[])[array_position($1::text[], id)])
    WHERE id IN (SELECT id FROM gateways WHERE gone_at IS NOT NULL FOR UPDATE SKIP LOCKED)`,
  forget: `
    DELETE FROM gateways WHERE id IN (
      SELECT id FROM gateways
      WHERE reading > gone_at + $1
        AND NOT EXISTS (SELECT FROM holds WHERE process = id) AND NOT EXISTS (SELECT FROM holds WHERE clock = id)
        AND NOT EXISTS (SELECT FROM records WHERE kind = 'approval' AND strpos(value, id) > 0)
      FOR UPDATE SKIP LOCKED)`,
  leave: 'UPDATE gateways SET reading = $2, gone_at = $2 WHERE id = $1 AND gone_at IS NULL',
};

/**
 * Publishes this gateway's monotonic clock, and watches the others'. Being gone is a fact in the database, and is for
 * ever: a gateway that comes back takes a new id, and its old grants are a dead gateway's like any other's.
 */
export class Heartbeat {
  /** Why the last beat failed, if it did. */
  outage: string | undefined;
  #id: string;
  #aliveUntil = -Infinity;
  readonly #peers: Peers;
  readonly #everyMs: number;
  #beats = 0;
  #beating: Promise<void> | undefined;
  #cancelNext: (() => void) | undefined;
  #stopped = false;

  constructor(
    private readonly sql: Sql,
    private readonly clock: Clock,
    private readonly application: string,
    private readonly lapseMs: number,
  ) {
    this.#id = clock.newId();
    this.#everyMs = Math.min(lapseMs / beatsPerLapse, 1000);
    this.#peers = new Peers(2 * this.#everyMs);
  }

  presence(): Presence {
    const now = this.clock.now();
    const readings = this.#peers.readings(now).set(this.#id, now);
    return { process: this.#id, clock: this.#id, readings, gone: this.#peers.gone, aliveUntil: this.#aliveUntil };
  }

  /** Beats first if it has fallen behind, as after a pause, so that a grant has time left to be forwarded. */
  async ensureFresh(): Promise<void> {
    if (this.#aliveUntil - this.clock.now() < this.lapseMs / 2) await this.beat();
  }

  /** Beats now, or joins the beat that is under way. Later beats follow by themselves. */
  beat(): Promise<void> {
    if (this.#stopped) return Promise.reject(new Error('the store is closed'));
    this.#beating ??= this.#beatAndSchedule();
    return this.#beating;
  }

  /** Tells the others at once. If it cannot, they find out by the lapse. */
  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#beating?.catch(() => {});
    this.#cancelNext?.();
    this.#aliveUntil = -Infinity;
    if (this.outage === undefined) await this.sql.query(statements.leave, [this.#id, this.clock.now()]).catch(() => {});
  }

  async #beatAndSchedule(): Promise<void> {
    this.#cancelNext?.();
    try {
      await this.#publish();
      await this.#watch();
      this.outage = undefined;
    } catch (error) {
      this.outage = messageOf(error);
      this.#peers.loseSight();
      throw error;
    } finally {
      this.#beating = undefined;
      const ms = this.outage === undefined ? this.#everyMs : retryMs;
      this.#cancelNext = this.clock.after(ms, () => void this.beat().catch(() => {}));
    }
  }

  /** Peers start our timeout when they see this heartbeat, so it is safe to measure our lease from when we sent it. */
  async #publish(id = this.#id): Promise<void> {
    const sent = this.clock.now();
    const accepted = await this.sql.query(statements.beat, [id, this.application, this.lapseMs, sent]);
    if (accepted.length === 0) return this.#publish(this.clock.newId());
    this.#id = id;
    this.#aliveUntil = sent + trusted * this.lapseMs;
  }

  async #watch(): Promise<void> {
    const { sql, clock } = this;
    const beats = await sql.query<Beat>(statements.look, []);
    for (const { id, reading } of this.#peers.see(beats, clock.now())) {
      const [buried] = await sql.query<{ application: string }>(statements.bury, [id, reading]);
      if (buried && buried.application !== this.application)
        await sql.query(statements.disconnect, [buried.application]);
    }
    if (++this.#beats % beatsPerLapse !== 0 || this.#peers.gone.size === 0) return;
    // Stores how far a dead gateway's clock has run. Otherwise each gateway that starts would restart its timers.
    const readings = this.#peers.readings(clock.now());
    await sql.query(statements.carryOn, [[...readings.keys()], [...readings.values()]]);
    await sql.query(statements.forget, [keepGoneMs]);
  }
}
