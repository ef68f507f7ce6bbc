import { expect, test } from 'vitest';
import { usePostgres } from '../store/stores.js';
import { shell } from '../support/cli.js';
import { adminToken } from '../support/serve.js';
import { startSite } from './site.js';

const postgres = usePostgres();
const policy = JSON.stringify({ rules: [{ tool: '*', action: 'allow', rate_limit_per_minute: 1000 }] });

/** Each breaks one kind of work and leaves the rounds alone. The second statement mends it. */
const renamed = (kind: string, name: string, to: string) => [
  `ALTER ${kind} ${name} RENAME TO ${to}`,
  `ALTER ${kind} ${name.split('.')[0]}.${to} RENAME TO ${name.split('.')[1]}`,
];
const breakages = [
  renamed('TABLE', 'ringlock.records', 'lost_records'),
  renamed('FUNCTION', 'ringlock.count_call', 'lost_count'),
  renamed('FUNCTION', 'pg_catalog.pg_notify', 'lost_notify'),
  ["INSERT INTO ringlock.scopes VALUES ('other', 'not JSON')", "DELETE FROM ringlock.scopes WHERE scope = 'other'"],
];

test('a lasting fault in background work is logged once, and is an alarm until it is over', async () => {
  const database = await postgres.newDatabase();
  const { gateways } = await startSite(database, 1, { policy });
  const [gateway] = gateways;
  const a = await gateway.as('a');
  await a.call('get', { id: 'x' });
  const names = ['notify', 'pins of bank', 'poll', 'rates', 'site'];
  const standing = async () => (await gateway.api('/health')).alarms.map((alarm) => alarm.split(':')[0]).sort();
  const logged = (text: string) => gateway.log.filter((line) => line.includes(`"msg":"${text}`)).length;

  for (const [breakage] of breakages) await postgres.server().query(breakage, undefined, database);
  await gateway.reload(gateway.settings);
  expect((await a.call('add', { id: 'x' })).text).toBe('1');
  // Without its records, the store cannot say what waits for an operator either.
  await expect.poll(standing).toEqual([...names, 'store']);
  const headers = { authorization: `Bearer ${adminToken}` };
  const metrics = await (await fetch(`${gateway.url}/metrics`, { headers })).text();
  const status = await shell(gateway.folder, 'ringlock status', {
    RINGLOCK_URL: gateway.url,
    RINGLOCK_ADMIN_TOKEN: adminToken,
  });
  for (const name of names) {
    expect(metrics).toContain(`ringlock_alarm{name="${name}"} 1`);
    expect(status.stdout).toContain(`ALARM: ${name}: `);
  }

  for (const [, mending] of breakages) await postgres.server().query(mending, undefined, database);
  await expect.poll(standing).toEqual([]);
  await expect.poll(() => names.map((name) => logged(`${name}: the alarm is over`))).toEqual(names.map(() => 1));
  expect(names.map((name) => logged(`${name}: `))).toEqual(names.map(() => 2));
});
