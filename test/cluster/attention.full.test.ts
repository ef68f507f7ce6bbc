import { expect, onTestFinished, test } from 'vitest';
import { Connections } from '../../app/store/postgres/connections.js';
import { isPooled } from '../../app/store/postgres/pooler.js';
import { usePostgres } from '../store/stores.js';
import { ringlockIn } from '../support/cli.js';
import { adminToken, hashOf, startGateway } from '../support/gateway.js';
import { startPooler } from '../support/pgbouncer.js';
import { startSite } from './site.js';

const postgres = usePostgres();
const policy = JSON.stringify({
  rules: [
    { tool: 'stamp', action: 'confirm' },
    { tool: '*', action: 'allow' },
  ],
});

const doctorSays = async (folder: string) =>
  JSON.parse((await ringlockIn(folder)('doctor', '--json')).stdout).filter(({ level }) => level !== 'ok');
const metricsOf = async ({ url }) =>
  (await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${adminToken}` } })).text();

test("a site has one list and one usage, and an operator at one gateway acts on another's calls", async () => {
  const operators = { olga: { role: 'admin', token_sha256: hashOf('olga') } };
  const config = { heartbeat_lapse: 1, unknown_hold: 600, operators };
  const { bank, gateways } = await startSite(await postgres.newDatabase(), 2, { policy, config });
  const [one, two] = gateways;
  const entriesAt = async (gateway) => (await gateway.api('/attention')).entries;
  const [a, b] = [await one.as('a'), await two.as('b')];

  await b.call('book', { id: 'blue' });
  await a.call('book', { id: 'blue' });
  const [room] = (await one.api('/holds')).holds;
  const release = () => one.api('/holds/release', { scope: room.scope, resource: room.resource, seen: room.seen });
  const again = b.call('book', { id: 'blue', gate: 'again' });
  await expect.poll(() => bank.reached('again')).toBe(true);
  await expect(release()).rejects.toThrow(/409.*changed since you looked: its holder is writing/);
  bank.open('again');
  await again;
  await expect(release()).rejects.toThrow(/409.*changed since you looked/);

  const { verdict } = await b.call('stamp', { ids: ['x'] });
  void b.call('pay', { id: '7', gate: 'never' }).catch(() => {});
  await expect.poll(() => bank.reached('never')).toBe(true);
  await two.stop('SIGKILL');
  await two.startAgain();
  await two.reload({ ...two.settings, lisen: {} });
  await expect
    .poll(() => entriesAt(one))
    .toMatchObject([
      {
        kind: 'alarm',
        name: 'reload',
        gateway: expect.stringContaining(new URL(two.url).port),
        command: 'ringlock reload',
      },
      { kind: 'unknown', name: 'payment/7' },
      { kind: 'approval', key: `approval:${verdict.approval}` },
    ]);
  const entries = await entriesAt(one);
  expect(await entriesAt(two)).toEqual(entries);
  for (const gateway of gateways) expect(await metricsOf(gateway)).toContain('ringlock_alarms 2');
  const listed = async () => (await doctorSays(one.folder)).filter(({ check }) => check === 'attention');
  await expect
    .poll(listed)
    .toMatchObject(entries.map(({ message }) => ({ message: expect.stringContaining(message) })));

  const env = { RINGLOCK_URL: one.url, RINGLOCK_ADMIN_TOKEN: 'olga' };
  const settle = entries[1].command.replace('OUTCOME', 'applied').split(' ').slice(1);
  expect(await ringlockIn(one.folder, env)(...settle)).toMatchObject({ status: 0 });
  const settled = async () => (await two.api('/certificates?kind=operator')).entries;
  await expect.poll(settled).toMatchObject([{ entry: { operator: 'olga', resource: 'payment/7' } }]);
  expect((await entriesAt(two)).map(({ kind }) => kind)).toEqual(['alarm', 'approval']);

  for (const gateway of gateways) {
    expect(await gateway.api('/usage')).toMatchObject({
      total: { calls: 5, refusals: 2 },
      agents: [
        { agent: 'b', calls: 4 },
        { agent: 'a', calls: 1, refusals: 1 },
      ],
      resources: [{ resource: 'room/blue', refusals: 1 }],
    });
  }
});

test.for([
  [true, { pool_mode: 'transaction' }],
  [true, { pool_mode: 'transaction', server_round_robin: 1, min_pool_size: 2 }],
  [true, { pool_mode: 'transaction', default_pool_size: 1 }],
  [false, { pool_mode: 'session' }],
] as const)('a pooler is found out (%s) with %j', async ([expected, settings]) => {
  const url = await startPooler(postgres.server().url, settings);
  const connections = new Connections({ url, application: 'test', size: 2 });
  onTestFinished(() => connections.close());
  expect([await isPooled(connections), await isPooled(connections)]).toEqual([expected, expected]);
});

test('a store behind a transaction pooler is an alarm, and a fault for doctor', async () => {
  const store = await startPooler(await postgres.newDatabase(), { pool_mode: 'transaction' });
  const gateway = await startGateway({ store });
  const message = expect.stringContaining('pooler in transaction mode');
  expect((await gateway.api('/attention')).entries).toContainEqual(
    expect.objectContaining({ name: 'pooler', message }),
  );
  expect(await metricsOf(gateway)).toContain('ringlock_alarm{name="pooler"} 1');
  expect(await doctorSays(gateway.folder)).toContainEqual(
    expect.objectContaining({ check: 'store', level: 'fault', message }),
  );
});

test('a gateway that cannot even start behind such a pooler says why', async () => {
  await postgres.server().query('CREATE ROLE another LOGIN SUPERUSER');
  const database = (await postgres.newDatabase()).replace('ringlock@', 'another@');
  const store = await startPooler(database, { pool_mode: 'transaction', server_reset_query_always: 1 });
  await expect(startGateway({ store })).rejects.toThrow(/cannot open the store: .*pooler in transaction mode/);
  expect(await postgres.server().query("SELECT FROM pg_tables WHERE schemaname = 'public'", [], database)).toEqual([]);
});
