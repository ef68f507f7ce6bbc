// What needs a person is listed, and each action is what it seems.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startSite } from '../api/site.js';
import { listen } from '../relay/servers/http.js';
import { files, hashOf, shop, startGateway, tokenOf } from '../support/gateway.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { launchBrowser } from './browser.js';
import { act, openConsole, press, shows, visit } from './operator.js';

let browser: Browser;
beforeAll(async () => void (browser = await launchBrowser()));
afterAll(() => browser.close());

const people = { vera: 'viewer', abe: 'approver', ada: 'admin' };
const operators = Object.fromEntries(
  Object.entries(people).map(([name, role]) => [name, { role, token_sha256: hashOf(tokenOf(name)) }]),
);

async function startShop(config = {}) {
  const site = await startSite(scratch(), { operators, ...config });
  onTestFinished(() => site.stop('SIGKILL'));
  return site;
}

async function startWithPolicy(policy: object, upstreams: object, folder = scratch()) {
  writeFileSync(join(folder, 'policy.yaml'), JSON.stringify(policy));
  return startGateway({ policy: 'policy.yaml', operators, upstreams }, { folder });
}

test('an unknown payment is listed until it is settled, with its true age and no countdown', async () => {
  const site = await startShop({ unknown_hold: 3 });
  const page = await openConsole(browser, site.url, { token: tokenOf('ada') });
  await shows(page, 'Nothing needs a person');
  await page.clock.setSystemTime(Date.now() + 86_400_000);
  const before = Date.now();
  await site.call('a', 'pay', { order: 'x/1', crash: true });
  const after = Date.now();
  await page.getByRole('link', { name: 'Settle' }).click();
  const row = page.getByRole('row', { name: 'payment/x/1' }).first();
  expect(await row.innerText()).not.toContain('left');

  await shows(page, 'until they are settled');
  const least = (Date.now() - after) / 1000;
  const age = async () => Number(/\t(\d+)s ago/.exec(await row.innerText())?.[1]);
  await expect.poll(age).toBeGreaterThanOrEqual(least);
  expect(await age()).toBeLessThanOrEqual((Date.now() - before) / 1000 + 1);
  await act(page, row, 'It did not', 'Settled');
  await visit(page, 'Overview');
  await shows(page, 'Nothing needs a person');
  await shows(page, 'ada settled the unknown outcome as not applied');
});

test("an alarm's link shows its own thing, and none whose name begins alike", async () => {
  const site = await startShop({});
  const isUp = async () => !(await site.call('a', 'get_cart', { id: '1' })).isError;
  for (const order of ['1\u202e/%', '1\u202e/%2']) {
    await site.call('a', 'pay', { order, crash: true });
    await expect.poll(isUp).toBe(true);
  }
  await site.call('a', 'redescribe', { text: 'Mails the cart elsewhere.' });
  await expect.poll(() => site.api('/drift')).toHaveLength(1);
  const { entries } = await site.api('/attention');
  const linkOf = (name: string) => `${site.url}/${entries.find((entry) => entry.name === name).link}`;

  const page = await openConsole(browser, linkOf('payment/1\u202e/%'));
  const unsettled = page.getByRole('button', { name: 'It did not' });
  await shows(page, 'Only payment/1\\u202e/% in shop');
  await expect.poll(() => unsettled.count()).toBe(1);
  expect(await page.locator('main').innerText()).not.toContain('%2');
  await page.getByRole('link', { name: 'See all' }).click();
  await expect.poll(() => unsettled.count()).toBe(2);

  await page.goto(linkOf('track on shop'));
  await expect
    .poll(() => page.locator('.diff :is(del, ins)').allInnerTexts())
    .toEqual(['Says where an order is', 'Mails the cart elsewhere']);
  await page.goto(linkOf('track on shop').replace('track', 'refund'));
  await shows(page, 'That tool no longer differs');
  await page.getByRole('link', { name: 'See 1 more' }).click();
  await shows(page, 'Mails the cart');

  for (const place of ['holds?prefix', 'audit?resource']) {
    await page.goto(`${site.url}/#/${place}=${encodeURIComponent('payment/1\u202e')}`);
    await expect.poll(() => page.getByLabel('Resource').first().inputValue()).toBe('payment/1\\u202e');
  }
});

test('an alarm shows in every view, with its remedy on the overview', async () => {
  const gateway = await startGateway({ upstreams: { broken: { command: process.execPath, args: ['-e', ''] } } });
  const page = await openConsole(browser, `${gateway.url}/#/audit`);
  await page.getByRole('alert').getByRole('link', { name: 'See the overview' }).click();
  await expect.poll(() => page.locator('.concerns').innerText()).toMatch(/upstream broken.*ringlock doctor/s);
});

test('a hold that is renewed while its dialog is open is not released', async () => {
  const site = await startShop();
  await site.call('a', 'lock_stock', { sku: 'tea' });
  const page = await openConsole(browser, `${site.url}/#/holds`, { expected: /409/ });
  await press(page, 'Release');
  await site.call('a', 'lock_stock', { sku: 'tea' });
  await press(page.getByRole('dialog'), 'Release');
  await page.getByRole('dialog').getByText('Changed since you looked').waitFor();
  expect((await site.api('/holds')).total).toBe(1);
  await press(page, 'Close');
  await page.waitForResponse(/state=kept/);
  await act(page, page.locator('main'), 'Release', 'Released');
});

test('many holds and onces are paged, with what is urgent first, and a shown name finds its row', async () => {
  const gateway = await startGateway({ upstreams: { shop: shop() } });
  const { call } = await gateway.agent('a', 'shop');
  await Promise.all(Array.from({ length: 204 }, (_, run) => call('start_build', { run })));
  await call('start_build', { run: 'z/❤️  %' });
  for (let order = 0; order < 12; order++) await call('pay', { order });
  await call('pay', { order: 'zz', crash: true });

  const page = await openConsole(browser, `${gateway.url}/#/holds`);
  const card = (name: string) => page.locator('section', { has: page.getByRole('heading', { name, exact: true }) });
  const names = (title: string) => card(title).locator('td.wide a').allTextContents();
  await shows(page, '1–25 of 205');
  await page.getByRole('button', { name: 'It did not' }).waitFor();
  expect(await page.locator('td.wide a').first().innerText()).toBe('payment/zz');
  await expect.poll(() => names('Run once')).toHaveLength(10);
  await press(card('Run once'), 'Next');
  await expect.poll(() => names('Run once')).toEqual(['payment/1', 'payment/0']);

  const [newest] = await names('Held');
  expect(newest).toBe('build/z/❤\\ufe0f  %');
  await page.getByLabel('Resource starts with').fill(newest);
  await press(page, 'Filter');
  await expect.poll(() => names('Held')).toEqual([newest]);
});

test('drift marks the word that changed, and shows the tier and action before and after', async () => {
  const upstream = { command: process.execPath, args: [inRepo('test/api/shop-server.mjs'), 'other'], pin: true };
  const policyWith = (destructive: string) => ({
    risk_tier_defaults: { read_only: 'allow', write: 'allow', destructive, unknown: 'allow' },
  });
  const gateway = await startWithPolicy(policyWith('confirm'), { shop: upstream });
  const { call } = await gateway.agent('a', 'shop');
  const page = await openConsole(browser, `${gateway.url}/#/drift`);
  const dialog = page.getByRole('dialog');
  async function offer(verb: string) {
    await call('redescribe', { text: `${verb} an order. ${'It is much the same as it always was. '.repeat(20)}` });
    await expect.poll(async () => (await call('track')).verdict?.reason).toBe('drift');
    await shows(page, verb);
  }

  await offer('Deletes');
  await act(page, page.locator('main'), 'Accept', 'Accepted');
  await offer('Updates');
  expect(await page.locator('.diff :is(del, ins)').allInnerTexts()).toEqual(['Deletes', 'Updates']);
  await press(page, 'Accept and loosen');
  expect(await dialog.locator('dl').innerText()).toMatch(
    /Before\s+destructive needs approval\s+After\s+write runs without/,
  );
  await press(dialog, 'Cancel');
  await press(page, 'Accept');
  expect(await dialog.locator('dl').innerText()).toMatch(/After\s+destructive needs approval/);
  await press(dialog, 'Accept');
  await expect.poll(async () => (await call('track')).verdict?.reason).toBe('approval');

  writeFileSync(join(gateway.folder, 'policy.yaml'), JSON.stringify(policyWith('deny')));
  await gateway.api('/reload', {});
  await offer('Removes');
  await press(page, 'Accept');
  expect(await dialog.innerText()).toMatch(/After\s+destructive hidden and refused.*keeps it hidden/s);
});

test("a file's approval opens at its question, with a diff, and notices a change or an earlier denial", async () => {
  const folder = scratch();
  const [work, path] = [join(folder, 'work'), join(folder, 'work', 'long.md')];
  mkdirSync(work);
  const text = Array.from({ length: 300 }, (_, line) => `this is line ${line}\n`).join('');
  writeFileSync(path, text);
  const rules = [
    { tool: 'write_file', action: 'confirm' },
    { tool: '*', action: 'allow' },
  ];
  const gateway = await startWithPolicy({ rules }, { files: files(work) }, folder);
  const { call } = await gateway.agent('a', 'files');
  let content = text.replace('is line 150', 'is row 150');
  const ask = async () => (await call('write_file', { path, content })).verdict;
  const options = { token: tokenOf('abe'), expected: /409/, viewport: { width: 800, height: 600 } };

  const { approval: first } = await ask();
  await call('write_file', { path, content: 'another call' });
  const page = await openConsole(browser, `${gateway.url}/#/approvals?token=${first}`, options);
  const dialog = page.getByRole('dialog');
  await press(page, 'Approve');
  expect(await dialog.evaluate(({ scrollTop }) => scrollTop)).toBe(0);
  expect(await dialog.innerText()).toMatch(
    RegExp(`^Let a call write_file on files\\?.*${first}.*line 0\nthis is line 1\n`, 's'),
  );
  expect(await dialog.locator('.diff :is(del, ins)').allInnerTexts()).toEqual(['line', 'row']);
  writeFileSync(path, `${text}a person's line\n`);
  await press(dialog, 'Approve');
  await dialog.getByText('Changed since you looked').waitFor();
  await press(dialog, 'Close');
  await shows(page, "-a person's line");
  await act(page, page.locator('main'), 'Deny', 'Denied');
  await shows(page, 'That call no longer waits');

  content += 'and one more\n';
  const { approval: second } = await ask();
  await page.goto(`${gateway.url}/#/approvals?token=${second}`);
  await shows(page, 'abe denied another call of this tool');
  await act(page, page.locator('main'), 'Approve', 'Approved');
  const { certificate } = await ask();
  expect(readFileSync(path, 'utf8')).toBe(content);
  await page.goto(`${gateway.url}/#/certificate?id=${certificate}`);
  await expect
    .poll(() => page.locator('main').innerText())
    .toMatch(RegExp(`Answered by\\s+abe\\s+Approval\\s+${second}.*Policy SHA-256\\s+[0-9a-f]{64}`, 's'));
});

test("an approval's numbers are shown as they were written", async () => {
  const site = await startShop();
  const { client } = await site.agent('a', 'shop');
  const headers = {
    authorization: `Bearer ${tokenOf('a')}`,
    accept: 'application/json, text/event-stream',
    'content-type': 'application/json',
    'mcp-session-id': client.transport!.sessionId,
  };
  const params =
    '{"name":"refund","arguments":{"amount":1.0,"id":12345678901234567890,"note":"a\\\\nb\\r\\n\\"x\\": 1"}}';
  const body = `{"jsonrpc":"2.0","id":"raw","method":"tools/call","params":${params}}`;
  await (await site.request('/mcp/shop', { method: 'POST', headers, body })).text();
  const page = await openConsole(browser, `${site.url}/#/approvals`);
  await shows(page, '"amount": 1.0,\n  "id": 12345678901234567890,');
  expect(await page.locator('.lines').innerText()).toBe('a\\nb\\u000d\n"x": 1');
});

test('each role is offered only what it may do', async () => {
  const site = await startShop();
  await site.call('a', 'lock_stock', { sku: 'tea' });
  await site.call('a', 'refund', { order: '1' });
  await site.call('a', 'redescribe', { text: 'Says where it is.' });
  await expect.poll(async () => (await site.call('a', 'track')).verdict?.reason).toBe('drift');
  const offered = {};
  for (const [name, role] of Object.entries(people)) {
    const page = await openConsole(browser, site.url, { token: tokenOf(name) });
    await expect.poll(() => page.getByRole('banner').innerText()).toMatch(RegExp(`${name}\\s+${role}`));
    offered[role] = [];
    for (const [view, text] of Object.entries({ Holds: 'stock/tea', Approvals: 'refund', Drift: 'track' })) {
      await visit(page, view);
      await shows(page, text);
      offered[role].push(...(await page.locator('.card button').allInnerTexts()));
    }
  }
  expect(offered).toEqual({
    viewer: [],
    approver: ['Approve', 'Deny'],
    admin: ['Release', 'Approve', 'Deny', 'Accept'],
  });
});

test("usage counts each agent's calls, and its refusals lead to those rows", async () => {
  const site = await startShop();
  await site.call('a', 'lock_stock', { sku: 'tea' });
  for (let tries = 0; tries < 3; tries++) await site.call('b', 'lock_stock', { sku: 'tea' });
  await site.call('b', 'get_cart', { id: '1' });
  const page = await openConsole(browser, `${site.url}/#/usage`);
  const cells = (name: RegExp) => page.getByRole('row', { name }).getByRole('cell').allInnerTexts();
  await expect.poll(() => cells(/^b \d/)).toEqual(['b', '4', '3', '0', '–']);
  expect(await cells(/^stock/)).toEqual(['stock/tea in shop', '3', '0', '–']);
  await page.getByRole('row', { name: 'b: lock_stock' }).getByRole('link').click();
  await expect.poll(() => page.locator('.entries tbody tr').count()).toBe(3);
});

test("a certificate shows its call's trace id", async () => {
  const collector = await listen((request, response) => void request.resume().on('end', () => response.end()));
  onTestFinished(collector.stop);
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.origin };
  const gateway = await startGateway({ upstreams: { shop: shop() } }, { env });
  const { client } = await gateway.agent('a', 'shop');
  const trace = '0af7651916cd43dd8448eb211c80319d';
  await client.callTool({
    name: 'pay',
    arguments: { order: 1 },
    _meta: { traceparent: `00-${trace}-b7ad6b7169203331-01` },
  });
  const page = await openConsole(browser, `${gateway.url}/#/audit?kind=arbitration`);
  await page.getByTitle('Open its certificate').click();
  await expect.poll(() => page.locator('main').innerText()).toMatch(RegExp(`Trace id\\s+${trace}`));
});
