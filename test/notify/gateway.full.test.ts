import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { Webhook } from 'standardwebhooks';
import { expect, onTestFinished, test } from 'vitest';
import { authorityFiles, localIdentity } from '../../app/appliance/authority.js';
import { startSite } from '../api/site.js';
import { startProxy } from '../relay/servers/proxy.js';
import { ringlockIn } from '../support/cli.js';
import { startGateway, writeConfig } from '../support/gateway.js';
import { scratch } from '../support/scratch.js';
import { answerWith, newSecret, startInbox } from './inbox.js';

async function start(config: object, folder = scratch()) {
  const site = await startSite(folder, { verifier: { kind: 'software' }, ...config });
  onTestFinished(() => site.stop('SIGKILL'));
  return site;
}

test('an approval, an unknown payment and drift are posted once, signed, to the receivers that want them', async () => {
  const [all, approvals, unknowns] = await Promise.all([startInbox(), startInbox(), startInbox()]);
  const [secret, older] = [newSecret(), newSecret()];
  const folder = scratch();
  writeFileSync(join(folder, 'secrets.yaml'), JSON.stringify({ variables: { URL: all.url, SECRET: secret } }));
  const notify = [
    { url: '${URL}', secret: ['${SECRET}', older] },
    { url: approvals.url, events: 'approval', arguments: true, console_url: 'https://example.test/ringlock' },
    { url: unknowns.url, events: ['alarm.unknown'] },
  ];
  const config = { notify, secrets: 'secrets.yaml', audit: { redact: { keys: ['card'] } } };
  const site = await start(config, folder);
  const { verdict } = await site.call('b', 'refund', { order: 'order-17', card: '4111', password: 'swordfish' });
  await site.call('a', 'redescribe', { text: 'Mails the cart elsewhere.' });
  await all.next('alarm.drift');
  await site.call('a', 'pay', { order: '1', crash: true });

  const { body, headers, path, json } = await all.next('approval.waiting');
  expect(path).toBe('/hunter2?key=hunter2');
  for (const key of [secret, older]) expect(new Webhook(key).verify(body, headers)).toEqual(json);
  expect(() => new Webhook(newSecret()).verify(body, headers)).toThrow(/signature/i);
  expect(json).toMatchObject({
    format: 1,
    data: { agent: 'b', upstream: 'shop', tool: 'refund', url: `${site.url}/#/approvals?token=${verdict.approval}` },
  });
  expect(Date.parse(json.data.expires_at)).toBeGreaterThan(Date.parse(json.timestamp));
  expect(body).not.toMatch(/order-17|4111"|swordfish/);

  const told = await approvals.next('approval.waiting');
  expect(JSON.parse(told.json.data.arguments)).toEqual({
    order: 'order-17',
    card: '[redacted]',
    password: '[redacted]',
  });
  expect(told.json.data.url).toBe(`https://example.test/ringlock/#/approvals?token=${verdict.approval}`);
  expect(told.headers).not.toHaveProperty('webhook-signature');
  expect((await unknowns.next('alarm.unknown')).json.data).toMatchObject({ name: 'payment/1', agent: 'a' });
  await all.next('alarm.unknown');
  expect(await site.stop()).toBe(0);

  // What is in the store is not told again after a restart. The new approval shows that the list has been read.
  const again = await start(config, folder);
  await again.call('c', 'refund', { order: '2' });
  await expect.poll(approvals.types).toHaveLength(2);
  await again.stop();
  const stored = all.types().filter((type) => type !== 'alarm.upstream');
  expect(stored.sort()).toEqual(['alarm.drift', 'alarm.unknown', 'approval.waiting', 'approval.waiting']);
  expect(unknowns.types()).toEqual(['alarm.unknown']);
  expect([...site.log, ...again.log].join()).not.toMatch(/hunter2|whsec_/);
});

test('a dead receiver is an alarm that the others are told of, and one that hangs holds up no call or stop', async () => {
  const [dead, hanging, live] = await Promise.all([startInbox(), startInbox(), startInbox()]);
  await dead.stop();
  hanging.answer = () => {};
  const site = await start({ notify: [dead, hanging, live].map(({ url }) => ({ url })) });
  await site.call('a', 'refund', { order: '1' });
  await hanging.next('approval.waiting');
  expect((await site.call('a', 'pay', { order: '1' })).isError).toBe(false);

  const message = 'notifications do not reach it: it cannot be reached (ECONNREFUSED)';
  expect((await live.next('alarm.gateway')).json.data).toMatchObject({ name: 'notify[0]', message });
  expect((await site.api('/health')).alarms).toEqual([`notify[0]: ${message}`]);
  expect(await site.stop()).toBe(0);
  expect(site.log.join()).toContain('notify[1]: a notification was not posted: the gateway is stopping');
  expect(site.log.join()).not.toContain('hunter2');
  expect(site.log.join()).not.toContain(new URL(dead.url).host);
});

test('a reload adds a receiver, and gives what a wrong URL has missed to the one in its place', async () => {
  const [wrong, right] = await Promise.all([startInbox(), startInbox()]);
  wrong.answer = answerWith(503, { 'retry-after': '600' });
  const upstreams = { broken: { command: 'false' } };
  const gateway = await startGateway({ upstreams });
  await gateway.reload({ upstreams, notify: [{ url: wrong.url }] });
  const missed = await wrong.next('alarm.upstream');
  await gateway.reload({ upstreams, notify: [{ url: right.url }] });
  expect((await right.next('alarm.upstream')).headers['webhook-id']).toBe(missed.headers['webhook-id']);

  // The old receivers stay in force, and so hear of a reload that has failed.
  expect(await gateway.reload({ notify: [{ url: 'hunter2', secret: 'hunter2' }] })).toContain('not reloaded');
  const { data } = (await right.next('alarm.gateway')).json;
  expect(data).toMatchObject({ name: 'reload', message: expect.stringContaining('notify[0].url: must be an http') });
  expect(gateway.log.join() + data.message).not.toContain('hunter2');
});

test('notify test tries each receiver by its own way, and says what became of it', async () => {
  const folder = scratch();
  const [plain, archived, proxy] = await Promise.all([startInbox(), startInbox(), startProxy()]);
  archived.answer = answerWith(410, {}, 'channel_is_archived');
  const pem = await localIdentity(folder, ['127.0.0.1']);
  const secure = createServer({ cert: pem, key: pem }, (_, response) => response.end());
  await new Promise<void>((listening) => secure.listen(0, '127.0.0.1', listening));
  onTestFinished(() => secure.close().closeAllConnections());
  const secureUrl = `https://127.0.0.1:${(secure.address() as AddressInfo).port}/hunter2`;
  const secret = newSecret();
  const notify = [
    { url: plain.url.replace('//', '//me:hunter2@'), secret: '${SECRET}', proxy: proxy.url },
    { url: secureUrl, ca: authorityFiles(folder).trusted },
    { url: secureUrl },
    { url: archived.url, format: 'slack' },
  ];
  const run = ringlockIn(folder, { SECRET: secret });
  // It needs no variable of an upstream's.
  writeConfig(folder, { notify, listen: { port: 8751 }, upstreams: { other: { url: '${UNSET}' } } });
  const { status, stdout, stderr } = await run('notify', 'test');
  expect(stdout.trim().split('\n').slice(1)).toEqual([
    expect.stringMatching(/^notify\[0\] +json +approval, alarm +yes +delivered$/),
    expect.stringMatching(/ no +delivered$/),
    expect.stringMatching(/it cannot be reached \(UNABLE_TO_VERIFY_LEAF_SIGNATURE\)$/),
    expect.stringMatching(/slack .* it answered HTTP 410 \(channel_is_archived\)$/),
  ]);
  expect([status, stderr]).toEqual([1, '']);
  const [{ body, headers }] = plain.posts;
  expect(new Webhook(secret).verify(body, headers)).toMatchObject({
    type: 'test',
    data: { url: 'http://127.0.0.1:8751/#/' },
  });
  expect([headers.authorization, proxy.seen.length]).toEqual([`Basic ${btoa('me:hunter2')}`, 1]);

  writeConfig(folder, { notify: notify.slice(0, 2) });
  expect(await run('notify', 'test')).toMatchObject({ status: 0 });
  writeConfig(folder, {});
  expect(await run('notify', 'test')).toMatchObject({ status: 1, stderr: expect.stringContaining('no receiver') });
});

test('a link leads to the address at which operators sign in', async () => {
  const inbox = await startInbox();
  const operator_sign_in = { issuer: inbox.origin, gateway_url: 'https://console.example.test', client_id: 'console' };
  const site = await start({ notify: [{ url: inbox.url }], operator_sign_in });
  const { verdict } = await site.call('b', 'refund', { order: '1' });
  await site.shell('ringlock notify test --config ringlock.yaml');
  const linkOf = async (type: string) => (await inbox.next(type)).json.data.url;
  expect(await linkOf('approval.waiting')).toBe(`https://console.example.test/#/approvals?token=${verdict.approval}`);
  expect(await linkOf('test')).toBe('https://console.example.test/#/');
});
