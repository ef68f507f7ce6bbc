import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import { check } from '../simulation/checker.js';
import type { Call } from '../simulation/history.js';
import { Random } from '../simulation/random.js';
import { inRepo } from '../support/paths.js';
import { type Postgres, startPostgres } from '../support/postgres.js';
import { adminToken, agentsNamed } from '../support/serve.js';
import { Agent } from './agent.js';
import { holdsAt, type Member, type Site, startSite } from './site.js';

/** A paused gateway is woken as soon as it is counted gone, which leaves it `unknown_hold` to finish forwarding. */
const config = { heartbeat_lapse: 2, unknown_hold: 4 };
const names = 'abcdefghi'.split('');
const counters = 'pqrstuvwxyz'.split('');

interface Scene extends Site {
  readonly postgres: Postgres;
  readonly replacePrimary: (promoted: Postgres) => void;
  /** Resolves once the agents have got some more work done. */
  readonly progress: () => Promise<void>;
  readonly victim: Member;
  readonly calls: Call[];
  /** Resolves once one more gateway has been counted gone. */
  readonly burial: () => Promise<void>;
  /** Resolves when the victim is in the middle of a round. */
  readonly midRound: () => Promise<void>;
}

const tables = ['scopes', 'holds', 'facts', 'onces', 'audit_arrivals'];

/** One write in ten fails, and a few commits. A sequence is not rolled back, so it counts them. */
const failAtRandom = `
  CREATE SCHEMA chaos;
  CREATE SEQUENCE chaos.failures;
  CREATE FUNCTION chaos.fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF random() < 0.1 THEN RAISE 'failure % on purpose', nextval('chaos.failures'); END IF;
    RETURN NULL;
  END $$;`;

const triggers = [
  ...tables.map((table) => `TRIGGER fail AFTER INSERT OR UPDATE OR DELETE ON ringlock.${table}`),
  'CONSTRAINT TRIGGER fail_commit AFTER UPDATE ON ringlock.scopes INITIALLY DEFERRED FOR EACH ROW',
];

export const faults = {
  async kill({ victim, midRound }: Scene) {
    await midRound();
    await victim.stop('SIGKILL');
    await victim.startAgain();
  },
  /** The other faults leave a payment in doubt only by chance. */
  async killMidPayment({ victim, bank, calls }: Scene) {
    const payer = new Agent('a', [victim], 0, calls);
    const id = `doubtful-${calls.length}`;
    const paying = (async () => {
      // An earlier fault may have left the victim unavailable for a moment.
      while (!bank.reached(id)) await payer.call('pay', { id, gate: id });
    })();
    await expect.poll(() => bank.reached(id)).toBe(true);
    await victim.stop('SIGKILL');
    bank.open(id);
    await paying;
    await victim.startAgain();
    const retry = async () => {
      await payer.call('pay', { id, gate: id });
      return calls.findLast(({ resources }) => resources[0] === `payment/${id}`)!.reply;
    };
    await expect.poll(retry).toMatchObject({ kind: 'denied', reason: 'unknown' });
  },
  async pause({ victim, midRound, burial }: Scene) {
    await midRound();
    victim.child.kill('SIGSTOP');
    await burial();
    victim.child.kill('SIGCONT');
  },
  async cut({ victim, midRound }: Scene) {
    await midRound();
    victim.cable.cut();
    await sleep(300);
    victim.cable.mend();
  },
  async silence({ victim, burial }: Scene) {
    victim.cable.silence();
    await burial();
    victim.cable.mend();
  },
  async crashDatabase({ postgres, midRound }: Scene) {
    await midRound();
    await postgres.stop({ crash: true });
    await postgres.start();
  },
  restartDatabase: ({ postgres }: Scene) => postgres.restart(),
  async failStatements({ postgres, progress }: Scene) {
    await postgres.query(failAtRandom);
    // One table at a time, so as not to deadlock with a round.
    for (const trigger of triggers) await postgres.query(`CREATE ${trigger} EXECUTE FUNCTION chaos.fail()`);
    const failures = async () => Number((await postgres.query('SELECT last_value FROM chaos.failures'))[0].last_value);
    await expect.poll(failures).toBeGreaterThan(60);
    await progress();
    for (const table of tables) await postgres.query(`DROP TRIGGER fail ON ringlock.${table}`);
    await postgres.query('DROP TRIGGER fail_commit ON ringlock.scopes');
    await postgres.query('DROP SCHEMA chaos CASCADE');
  },
  async failDriver({ gateways, progress }: Scene) {
    const switches = gateways.map(({ folder }) => join(folder, 'flaky-driver'));
    const failures = () => gateways.flatMap(({ log }) => log.filter((line) => line === 'spoilt a statement')).length;
    const before = failures();
    for (const file of switches) writeFileSync(file, '');
    await expect.poll(failures).toBeGreaterThan(before + 60);
    await progress();
    for (const file of switches) rmSync(file);
  },
  async promoteStandby({ postgres, gateways, progress, midRound, replacePrimary }: Scene) {
    const standby = await startPostgres({ standbyOf: postgres.port });
    onTestFinished(standby.close);
    await postgres.query("ALTER SYSTEM SET synchronous_standby_names = '*'");
    await postgres.query('SELECT pg_reload_conf()');
    const states = () => postgres.query('SELECT state, sync_state FROM pg_stat_replication');
    await expect.poll(states).toEqual([{ state: 'streaming', sync_state: 'sync' }]);
    await progress();
    await midRound();
    await postgres.stop({ crash: true });
    expect(await standby.query('SELECT pg_promote() AS done')).toEqual([{ done: true }]);
    for (const { cable } of gateways) cable.moveTo(standby.port);
    replacePrimary(standby);
  },
};

export async function certifiedAt(gateway: Member) {
  const response = await fetch(`${gateway.url}/api/export`, { headers: { authorization: `Bearer ${adminToken}` } });
  const lines = (await response.text()).trim().split('\n');
  const entries = lines.flatMap((line) => JSON.parse(line).entry ?? []);
  return new Map<string, string>(entries.map(({ id, decision }) => [id, decision]));
}

/** Nine agents count and pay through three gateways while `plan`'s faults strike, and the history is judged. */
export async function runChaos(seed: number, plan: (keyof typeof faults)[]) {
  const random = new Random(seed);
  let postgres = await startPostgres();
  onTestFinished(postgres.close);
  const site = await startSite(postgres.url, 3, {
    config: { ...config, agents: agentsNamed(names) },
    nodeOptions: ['--require', inRepo('test/cluster/flaky-driver.cjs')],
  });
  const { bank, gateways } = site;
  const calls: Call[] = [];
  const agents = names.map((name, index) => {
    // Three never move, so that no gateway is left idle.
    return new Agent(name, index < 3 ? [gateways[index]] : gateways, index, calls);
  });

  let working = true;
  const work = agents.map(async (agent) => {
    while (working) {
      const [id, choice] = [random.pick(counters), random.fraction()];
      if (choice < 0.5) await agent.increment(id);
      else if (choice < 0.7) await agent.call('add', { id, ms: random.integer(1, 20) });
      else if (choice < 0.97) await agent.call('pay', { id: `${bank.ran('pay') + random.integer(-2, 3)}`, ms: 5 });
      else await agent.move();
    }
  });

  const gone = async () => {
    const rows = await postgres.query('SELECT FROM ringlock.gateways WHERE gone_at IS NOT NULL');
    return rows.length;
  };
  const progress = () => expect.poll(() => bank.ran('set')).toBeGreaterThan(bank.ran('set') + 10);
  try {
    for (const fault of plan) {
      await progress();
      const victim = random.pick(gateways);
      const before = await gone();
      const midRound = () => new Promise<void>((resolve) => victim.cable.atCommit('counter/', resolve));
      const burial = () => expect.poll(gone).toBeGreaterThan(before);
      const replacePrimary = (promoted: Postgres) => void (postgres = promoted);
      await faults[fault]({ ...site, postgres, replacePrimary, progress, victim, calls, midRound, burial });
    }
    await progress();
  } finally {
    working = false;
  }
  await Promise.all(work);

  await expect.poll(() => holdsAt(gateways[0])).toEqual([]);
  for (const gateway of gateways) {
    // A payment that a kill cut short waits for an operator.
    const faults = async () => (await gateway.api('/attention')).entries.filter(({ kind }) => kind !== 'unknown');
    await expect.poll(faults).toEqual([]);
    const last = new Agent('a', [gateway], 0, calls);
    for (const id of counters) await last.call('add', { id }, { mustPass: true });
  }
  for (const gateway of gateways) await gateway.api('/checkpoint');
  const violations = check({ calls, executions: bank.runs, certified: await certifiedAt(gateways[0]) });
  expect(violations.slice(0, 10)).toEqual([]);

  const written = (id: string) => bank.runs.filter((run) => run.id === id && /^(set|add)$/.test(run.tool)).length;
  expect(counters.map((id) => bank.counters.get(id))).toEqual(counters.map(written));
  const paid = bank.runs.filter(({ tool }) => tool === 'pay').map(({ id }) => id);
  expect(paid).toEqual([...new Set(paid)]);

  const endings: Record<string, number> = {};
  for (const { reply } of calls) {
    const ending = reply?.kind === 'denied' ? reply.reason : reply!.kind;
    endings[ending] = (endings[ending] ?? 0) + 1;
  }
  return { calls: calls.length, increments: bank.ran('set') + bank.ran('add'), onces: paid.length, endings };
}
