import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { systemClock } from '../../app/base/clock.js';
import { Ledger } from '../../app/ledger/ledger.js';
import { postCall } from '../faults/post.js';
import { shop, startGateway } from '../support/gateway.js';
import { scratch } from '../support/scratch.js';
import { openShop } from './open-shop.js';

test('a retry of an approved once gets the first result, and never runs the tool without an approval', async () => {
  const folder = scratch();
  const policy = join(folder, 'policy.yaml');
  writeFileSync(policy, 'rules: [{tool: pay, action: confirm}, {tool: "*", action: allow}]');
  const { gateway, a, b, executions, reached, open, waiting } = await openShop({ policy }, folder);
  const approve = async (args) => {
    const { verdict } = await a.call('pay', args);
    await gateway.api(`/approvals/${verdict.approval}`, { decision: 'approve' });
  };
  const reason = async (agent, args) => (await agent.call('pay', args)).verdict.reason;

  const order = { order: 1, gate: 'paying' };
  await approve(order);
  const first = a.call('pay', order);
  await reached('paying');
  const during = a.call('pay', order);
  await waiting();
  await open('paying');
  for (const retry of [await during, await a.call('pay', order)]) {
    expect(retry).toMatchObject({ text: (await first).text, verdict: { replayed: true } });
  }
  expect([await reason(b, order), await reason(a, { order: 1 })]).toEqual(['approval', 'approval']);

  await gateway.api('/once/reopen', { scope: 'shop', resource: 'payment/1' });
  expect(await reason(a, order)).toBe('approval');

  const declined = { order: 2, declined: true, gate: 'never' };
  await approve(declined);
  expect((await a.call('pay', declined)).text).toBe('card declined');
  expect(await reason(a, declined)).toBe('approval');
  expect(executions().map(({ args }) => args.order)).toEqual([1, 2]);
});

test('retries that all wait for a once with a large result fit a small heap', async () => {
  const config = { upstreams: { shop: shop() }, limits: { open_calls: 151 } };
  const gateway = await startGateway(config, { nodeOptions: ['--max-old-space-size=64'] });
  const args = { order: 1, gate: 'paying', padding: 600_000 };
  const pay = async () => {
    const { result, error } = await postCall(`${gateway.url}/mcp/shop`, 'a', { name: 'pay', args });
    return error?.message ?? (result._meta['ringlock/verdict'].replayed ? 'replayed' : 'ran');
  };
  const other = await gateway.agent('b', 'shop');
  const first = pay();
  await expect.poll(async () => (await other.call('gate_reached', { name: 'paying' })).text).toBe('true');
  const retries = Array.from({ length: 151 }, pay);
  // One too many is refused only once all the others are open.
  expect(await Promise.race(retries)).toContain('open_calls');
  await other.call('open_gate', { name: 'paying' });
  expect(await first).toBe('ran');
  expect((await Promise.all(retries)).filter((answer) => /replayed|unread_bytes/.test(answer))).toHaveLength(150);
});

test("an agent's waiting retries do not delay its other onces", async () => {
  const { gateway, a, open, reached } = await openShop();
  const slow = Array.from({ length: 8 }, (_, order) => ({ order, gate: 'paying' }));
  const calls = [...slow, ...slow].map((args) => a.call('pay', args));
  await reached('paying');
  await expect.poll(async () => (await gateway.api('/holds')).totals.waiting).toBe(8);
  expect((await a.call('pay', { order: 'other' }, { timeout: 10_000 })).text).toContain('payment 1 of');
  await open('paying');
  expect((await Promise.all(calls)).filter(({ verdict }) => verdict.replayed)).toHaveLength(8);
});

test("three of an agent's claims on different onces are before the ledger at a time", async () => {
  const posted: any[] = [];
  const ledger = new Ledger({ clock: systemClock, post: (batch) => posted.push(...batch), listings: {} as any });
  const claim = (agent: string, order: number): any => {
    return { type: 'claim', agent, tool: 'pay', argumentsDigest: `${order}`, wants: [{ hold: 'once' }] };
  };
  for (let order = 0; order < 20; order++) void ledger.claim(claim('a', order), () => {});
  void ledger.claim(claim('b', 0), () => {});
  await expect.poll(() => posted.map(([, { agent }]) => agent).join('')).toBe('aaab');
  ledger.receive({ replies: [[posted[0][0], { kind: 'abandoned' }]] });
  await expect.poll(() => posted.length).toBe(5);
});
