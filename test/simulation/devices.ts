// The real store and a stand-in for the block, each with the delays and faults of its hardware.
import type { Clock } from '../../app/base/clock.js';
import type { Commit, LedgerStore } from '../../app/ledger/store.js';
import { SqliteAuditLog } from '../../app/store/sqlite/audit-log.js';
import { SqliteLedger } from '../../app/store/sqlite/ledger.js';
import { resultsInOrder } from '../../app/verifier/software.js';
import { granted, type Verifier } from '../../app/verifier/verifier.js';
import { heartbeatLapseMs } from './scenario.js';
import type { World } from './world.js';

class DiskError extends Error {}

/** Notes the spent versions that a commit removes, among those that the store has offered for pruning. */
function notePruned({ pruned, scheduler }: World, { changes }: Commit, offered: ReadonlySet<string>) {
  for (const { key } of changes.flatMap(({ facts }) => facts.removed)) {
    const [resource, version] = key.split('//') as [string, string?];
    if (version && offered.has(key)) pruned.push({ resource, version: JSON.parse(version), at: scheduler.stamp() });
  }
}

function noteSettled({ settled, scheduler }: World, { entries }: Commit) {
  for (const { kind, call } of entries) {
    if (kind === 'outcome' && call && !settled.has(call)) settled.set(call, scheduler.stamp());
  }
}

/** A process may die during either wait of a round: before its commit, or after it and before it is told. */
export function faultyStore(world: World, clock: Clock): LedgerStore & { die(): void } {
  const { db, random, scenario, scheduler, living } = world;
  const wait = (most: number) => new Promise<void>((resolve) => clock.after(random.delay(most), resolve));
  const isDown = () => scheduler.now < world.storeDownUntil;
  const offered = new Set<string>();
  let process: string;
  let real: SqliteLedger;

  function isGone(other: string) {
    if (scenario.heartbeats && scheduler.now > living.get(other)! + heartbeatLapseMs) {
      world.note('heartbeat lapsed', other);
      living.delete(other);
    }
    return !living.has(other);
  }

  function join() {
    process = `process-${world.newId()}`;
    living.set(process, scheduler.now);
    const liveness = { process, boot: world.boot.id, isGone, forget() {}, close() {} };
    real = new SqliteLedger(db, new SqliteAuditLog(db), liveness, clock);
  }

  /** Each use of the store is a beat. A process that was counted as gone goes on under a new name. */
  function beat() {
    if (!scenario.heartbeats) return undefined;
    if (!living.has(process)) join();
    living.set(process, scheduler.now);
    return { process, aliveUntil: clock.now() + 0.8 * heartbeatLapseMs };
  }

  join();
  return {
    partition: () => real.partition(),
    watch: () => real.watch(),
    die: () => void living.delete(process),
    oldFacts(...query) {
      const keys = real.oldFacts(...query);
      for (const key of keys) offered.add(key);
      return keys;
    },
    listHolds: (listing) => real.listHolds(listing),
    listOnces: (listing) => real.listOnces(listing),
    pageOfHolds: (filter) => real.pageOfHolds(filter),
    pageOfOnces: (filter) => real.pageOfOnces(filter),

    async poll() {
      if (isDown() && random.chance(0.5)) throw new DiskError('cannot read');
      const poll = { heartbeat: beat(), ...real.poll() };
      await wait(scenario.syncMs);
      return poll;
    },

    async round(queries, decide) {
      await wait(1);
      const fails = isDown() || world.strikes('failedCommit');
      const fault = fails ? random.pick(['refused', 'rolled back', 'in doubt']) : undefined;
      if (fault) world.note(`commit ${fault}`, process);
      if (fault === 'refused') throw new DiskError(fault);
      const heartbeat = beat();
      try {
        real.round(queries, (rows, presence) => {
          const commit = decide(rows, { ...presence, ...heartbeat });
          if (fault === 'rolled back') throw new DiskError(fault);
          if (offered.size > 0) notePruned(world, commit, offered);
          noteSettled(world, commit);
          return commit;
        });
      } catch (error) {
        if (!(error instanceof DiskError)) world.defects.push(`a round threw: ${String(error)}`);
        throw error;
      }
      await wait(scenario.syncMs);
      if (fault) throw new DiskError(fault);
    },
  };
}

/** Orders at random. While it is down it fails, grants everybody, or gives one contender every turn. */
export function faultyBlock(world: World): Pick<Verifier, 'arbitrate'> {
  const { random, scheduler } = world;
  return {
    arbitrate(contest) {
      const order = random.shuffled(contest.contenders.map((_, index) => index));
      const sound = { order, results: resultsInOrder(contest, order), measurement: { source: 'sim' } } as const;
      if (scheduler.now >= world.blockDownUntil) return sound;
      if (random.chance(1 / 3)) throw new Error('a ring has stopped');
      return random.chance(0.5)
        ? { ...sound, results: order.map(() => granted) }
        : { ...sound, order: order.map(() => 0) };
    },
  };
}
