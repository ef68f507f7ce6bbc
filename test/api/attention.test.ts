import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { puppet, rawClient } from '../relay/support.js';
import { ringlockIn } from '../support/cli.js';
import { startGateway } from '../support/gateway.js';
import { scratch } from '../support/scratch.js';
import { startSite } from './site.js';

async function start(folder: string, config: object = {}) {
  const site = await startSite(folder, config);
  onTestFinished(() => site.stop('SIGKILL'));
  return Object.assign(site, { entries: async () => (await site.api('/attention')).entries });
}

test('an unknown payment, an approval and drift are listed alike everywhere, until each is dealt with', async () => {
  const folder = scratch();
  const first = await start(folder, { unknown_hold: 1 });
  await first.call('a', 'set_cart', { id: 'ends by itself', crash: true });
  await expect.poll(async () => (await first.call('a', 'get_cart', { id: '1' })).isError).toBe(false);
  await first.call('a', 'pay', { order: "it's 50%/off", crash: true });
  const [whileHeld] = (await first.entries()).filter(({ kind }) => kind === 'unknown');
  await expect.poll(async () => (await first.call('a', 'get_cart', { id: '1' })).isError).toBe(false);
  const { verdict } = await first.call('b', 'refund', { order: '1' });
  await expect.poll(async () => (await first.api('/once')).onces).toHaveLength(1);
  const before = await first.entries();
  expect(before).toMatchObject([
    { key: whileHeld.key, kind: 'unknown', name: "payment/it's 50%/off", link: expect.stringMatching(/^#\/holds/) },
    { kind: 'approval', name: 'refund on shop', agent: 'b', link: `#/approvals?token=${verdict.approval}` },
  ]);
  await first.stop('SIGKILL');

  const site = await start(folder);
  expect(await site.entries()).toEqual(before);
  await site.call('a', 'redescribe', { text: 'Mails the cart elsewhere.' });
  await expect.poll(site.entries).toHaveLength(3);
  const status = await site.shell('ringlock status');
  expect(status.code).toBe(1);
  const metrics = await (await site.request('/metrics')).text();
  for (const { kind, name, message, command } of await site.entries()) {
    expect(status.stdout).toContain(`${name}: ${message}\n       ${command}\n`);
    expect(metrics).toContain(`ringlock_attention{kind="${kind}"} 1`);
  }
  expect(metrics).toContain('ringlock_alarms 2');
  const doctor = await site.shell('ringlock doctor --json');
  const found = JSON.parse(doctor.stdout).filter(({ check }) => check === 'attention');
  expect(found.map(({ level }) => level)).toEqual(['fault', 'warning', 'fault']);
  expect(found).toMatchObject(
    (await site.entries()).map(({ name, message, command }) => ({ message: `${name}: ${message}`, fix: command })),
  );

  const [{ upstream, tool, digest }] = await site.api('/drift');
  await site.api('/drift/accept', { upstream, tool, digest });
  expect(await site.shell(whileHeld.command.replace('OUTCOME', 'applied'))).toMatchObject({ code: 0 });
  expect(await site.shell('ringlock status')).toMatchObject({ code: 0, stdout: expect.stringContaining('WAITS: ') });
  await site.api(`/approvals/${verdict.approval}`, { decision: 'deny' });
  expect(await site.entries()).toEqual([]);
});

test('doctor names a payment that a kill cut short, before any gateway has started again', async () => {
  const rules = join(scratch(), 'rules.json');
  writeFileSync(rules, JSON.stringify({ consume: [{ tool: 'wait', resource: 'payment/{key}', hold: 'once' }] }));
  const gateway = await startGateway({ upstreams: { bank: { ...puppet(), rules } } });
  (await (await rawClient(gateway, 'a', 'bank')).hold('9', { id: 2 })).done.catch(() => {});
  await gateway.stop('SIGKILL');
  const { status, stdout } = await ringlockIn(gateway.folder)('doctor');
  expect([status, stdout]).toEqual([1, expect.stringMatching(/FAULT attention +payment\/9: nobody knows/)]);
});
