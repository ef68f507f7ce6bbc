import { setImmediate as turn } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { Ledger } from '../../app/ledger/ledger.js';
import { Rounds } from '../../app/ledger/rounds.js';
import { migrate } from '../../app/store/sqlite/database.js';
import { SqliteLedger } from '../../app/store/sqlite/ledger.js';
import { softwareVerifier } from '../../app/verifier/software.js';

/** A real ledger on an SQLite database in memory, whose time moves only when it is told to. */
export class BenchTop {
  config = {
    graceMs: 600_000,
    leaseMs: 3_600_000,
    unknownHoldMs: 30_000,
    verifierRequired: false,
    limits: { holds: 1000, onces: 1000, facts: 1000 },
  };
  arbitrate = softwareVerifier.arbitrate.bind(softwareVerifier);
  wallOffset = 0;
  ledger: Ledger;
  #db = new Sqlite(':memory:');
  #timers = new Set<{ due: number; action: () => void }>();
  #now = 1000;
  #ids = 0;
  #boot = 0;
  #process = 0;

  clock = {
    now: () => this.#now,
    wall: () => this.#now + this.wallOffset,
    newId: () => `entry-${++this.#ids}`,
    after: (ms, action) => {
      const timer = { due: this.#now + ms, action };
      this.#timers.add(timer);
      return () => this.#timers.delete(timer);
    },
  };

  /** Starts a gateway process, which kills the one before it. */
  async start({ reboot = false } = {}) {
    migrate(this.#db, ':memory:');
    this.#timers.clear();
    if (reboot) [this.#boot, this.#now] = [this.#boot + 1, 0];
    const process = `process-${++this.#process}`;
    const liveness = {
      process,
      boot: `boot-${this.#boot}`,
      isGone: (other) => other !== process,
      forget() {},
      close() {},
    };
    const store = new SqliteLedger(this.#db, { append() {}, size: () => 0 }, liveness, this.clock);
    const rounds = new Rounds({
      store,
      verifier: { arbitrate: (contest) => this.arbitrate(contest) },
      clock: this.clock,
      config: this.config,
      report: (report) => this.ledger.receive(report),
      onFault: (cause) => {
        if (cause) console.error(cause);
      },
    });
    this.ledger = new Ledger({ clock: this.clock, post: (requests) => rounds.submit(requests), listings: store });
    await rounds.start();
  }

  /** As another process's round would, which makes this one load its rows and judge all its waiters again. */
  raiseRevisions() {
    this.#db.exec("UPDATE scopes SET head = json_set(head, '$.revision', (head ->> 'revision') + 1)");
  }

  /** Moves time on in one jump, then runs whatever is due until nothing is. */
  async pass(ms = 0) {
    this.#now += ms;
    for (;;) {
      await turn();
      const timer = [...this.#timers].find(({ due }) => due <= this.#now);
      if (!timer) return;
      this.#timers.delete(timer);
      timer.action();
    }
  }
}
