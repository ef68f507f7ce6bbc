// What a careful page does when the gateway stalls, a finger slips, or Back is pressed.
import type { Page } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { hashOf, shop, startGateway } from '../support/gateway.js';
import { openConsole, press, shows, visit } from './operator.js';
import { siteAndBrowser } from './shared.js';

const { site, browser } = await siteAndBrowser();

const open = (place: string, options = {}) => openConsole(browser, `${site.url}/#/${place}`, options);
const rows = (page: Page) => page.locator('.entries tbody tr').allInnerTexts();
const isHeld = async (prefix: string) => (await site.api(`/holds?prefix=${prefix}`)).holds.length > 0;
const armed = (page: Page, name: string) =>
  page.getByRole('dialog').getByRole('button', { name, disabled: false }).waitFor();

/** By then, anything else that polls has asked again too. */
async function twoPolls(page: Page) {
  for (const _ of [1, 2]) await page.waitForResponse('**/api/attention');
}

test('a paused gateway draws a warning, and a request that has left cannot be cancelled', async () => {
  await site.call('a', 'lock_stock', { sku: 'paused' });
  const page = await open('holds?prefix=stock/paused');
  await press(page, 'Release');
  site.child.kill('SIGSTOP');
  onTestFinished(() => void site.child.kill('SIGCONT'));
  const dialog = page.getByRole('dialog');
  await press(dialog, 'Release');
  await dialog.getByText('can no longer be cancelled').waitFor();
  expect(await dialog.getByRole('button', { name: 'Cancel' }).count()).toBe(0);
  await page.keyboard.press('Escape');
  await page.getByRole('alert').getByText('Release this hold?').waitFor();
  await shows(page, 'The gateway has not answered since');
  await visit(page, 'Audit');
  await shows(page, 'Sent, and not answered yet');
  await expect.poll(() => page.title()).toContain('(!)');

  site.child.kill('SIGCONT');
  await page.getByRole('status').getByText('Released').waitFor();
  await expect.poll(() => page.getByRole('alert').count()).toBe(0);
});

test('a request whose gateway dies is not said to have failed', async () => {
  const gateway = await startGateway({ upstreams: { shop: shop() } });
  await (await gateway.agent('a', 'shop')).call('start_build', { run: 'one' });
  const page = await openConsole(browser, `${gateway.url}/#/holds`, { expected: /net::ERR/ });
  await press(page, 'Release');
  gateway.child.kill('SIGSTOP');
  await press(page.getByRole('dialog'), 'Release');
  await gateway.stop('SIGKILL');
  await page.getByRole('dialog').getByText('It may or may not have been done').waitFor();
  await shows(page, 'The gateway cannot be reached. What you see may be out of date.');
});

test('holding Enter opens a confirmation, and does not answer it', async () => {
  await site.call('a', 'lock_stock', { sku: 'enter' });
  const page = await open('holds?prefix=stock/enter');
  await page.getByRole('button', { name: 'Release' }).focus();
  await page.keyboard.down('Enter');
  await armed(page, 'Release');
  await page.keyboard.down('Enter');
  await page.getByLabel('Note').focus();
  await page.keyboard.down('Enter');
  await page.keyboard.up('Enter');
  await press(page.getByRole('dialog'), 'Cancel');
  expect(await isHeld('stock/enter')).toBe(true);
});

test('taps that go on landing where the confirmation appears do not answer it', async () => {
  await site.call('a', 'lock_stock', { sku: 'taps' });
  const page = await open('holds?prefix=stock/taps', { viewport: { width: 375, height: 700 }, hasTouch: true });
  await page.getByRole('button', { name: 'Release' }).tap();
  const { x, y } = (await page.getByRole('dialog').getByRole('button', { name: 'Release' }).boundingBox())!;
  await press(page.getByRole('dialog'), 'Cancel');

  // The page's timers stand still between the taps, however slow this machine is.
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 60_000);
  await page.getByRole('button', { name: 'Release' }).tap();
  for (let taps = 0; taps < 5; taps++) {
    await page.clock.runFor(300);
    await page.touchscreen.tap(x + 5, y + 5);
  }
  await page.clock.resume();
  await armed(page, 'Release');
  expect(await isHeld('stock/taps')).toBe(true);
  await page.touchscreen.tap(x + 5, y + 5);
  await expect.poll(() => isHeld('stock/taps')).toBe(false);
});

test('Back closes a dialog, and returns to the same rows, choices and scroll', async () => {
  await site.call('a', 'lock_stock', { sku: 'back' });
  for (let id = 0; id < 60; id++) await site.call('b', 'set_cart', { id: `back-${id}` });
  const page = await open('', { viewport: { width: 1280, height: 600 } });
  await visit(page, 'Holds');
  await press(page.getByRole('row', { name: 'stock/back' }), 'Release');
  await page.goBack();
  await expect.poll(() => page.getByRole('dialog').count()).toBe(0);

  async function leaveAndReturn() {
    const link = page.getByTitle('Open its certificate').nth(20);
    await link.scrollIntoViewIfNeeded();
    await link.hover();
    const before = [await page.evaluate('scrollY'), await rows(page)];
    await link.click();
    await shows(page, 'Proof');
    await site.call('b', 'set_cart', { id: 'meanwhile' });
    await page.goBack();
    await twoPolls(page);
    expect(before[0]).toBeGreaterThan(0);
    expect([await page.evaluate('scrollY'), await rows(page)]).toEqual(before);
  }
  await press(page, 'Writes');
  await press(page, 'Pause');
  await leaveAndReturn();
  expect(await page.getByRole('button', { pressed: true }).innerText()).toBe('Writes');
  await visit(page, 'Audit');
  await shows(page, 'Export as CSV');
  await leaveAndReturn();
});

test.each([
  ['', 'Resume'],
  ['timeline?resource=cart/pause', 'Follow live'],
])('Pause holds the rows of "#/%s" as they are', async (place, resume) => {
  await site.call('c', 'get_cart', { id: 'pause' });
  const page = await open(place);
  await page.locator('.entries').waitFor();
  // An answer is on its way, with a new row, when Pause is pressed.
  await page.route(
    /limit=(25|48)/,
    async (route) => {
      await site.call('c', 'get_cart', { id: 'pause' });
      await press(page, 'Pause');
      await page.getByRole('button', { name: resume }).waitFor();
      await route.continue();
    },
    { times: 1 },
  );
  const before = await rows(page);
  await page.getByRole('button', { name: resume }).waitFor();
  await twoPolls(page);
  expect(await rows(page)).toEqual(before);
  await press(page, resume);
  await expect.poll(() => rows(page)).not.toEqual(before);
});

test('Audit shows every filter of its address, keeps them, and says what is wrong with a time', async () => {
  const page = await open('audit?since=2m&upstream=shop&call=abc', { timezoneId: 'Asia/Kolkata' });
  const field = (name: string) => page.getByRole('textbox', { name, exact: true });
  const query = () => Object.fromEntries(new URLSearchParams(page.url().split('?')[1]));
  expect(await Promise.all(['From', 'Upstream', 'Call'].map((name) => field(name).inputValue()))).toEqual([
    '2m',
    'shop',
    'abc',
  ]);
  await field('Agent').fill('a');
  await press(page, 'Search');
  await expect.poll(query).toEqual({ since: '2m', upstream: 'shop', call: 'abc', agent: 'a' });

  for (const wrong of ['20266-01-01 09:00', '2026-02-30', '25:00', 'soon']) {
    await field('From').fill(wrong);
    await press(page, 'Search');
    await shows(page, `“${wrong}” is not a time`);
  }
  await field('From').fill('2026-02-01 09:00');
  await field('To').fill('2026-01-31');
  await press(page, 'Search');
  await shows(page, 'From is later than To');
  expect(query()).toMatchObject({ since: '2026-02-01T03:30:00.000Z', until: '2026-01-31T18:29:59.999Z' });
  expect(await field('From').inputValue()).toBe('2026-02-01 09:00:00');
});

test('a figure links to the rows that it counts, and is the same after a restart', async () => {
  const config = { upstreams: { shop: shop() } };
  const first = await startGateway(config);
  const [a, b] = await Promise.all([first.agent('a', 'shop'), first.agent('b', 'shop')]);
  await a.call('start_build', { run: 'one' });
  for (let tries = 0; tries < 5; tries++) await b.call('start_build', { run: 'one' });
  await first.stop();
  const second = await startGateway(config, { folder: first.folder });
  const page = await openConsole(browser, second.url);
  const href = await page.getByRole('link', { name: 'Refused 5' }).getAttribute('href');
  await (await second.agent('b', 'shop')).call('start_build', { run: 'one' });
  await page.goto(`${second.url}/${href}`);
  await shows(page, 'Export as CSV');
  await expect.poll(() => rows(page)).toHaveLength(5);
  expect(await page.getByLabel('From').inputValue()).not.toBe('');
});

test('a changed token is explained, and signing in again returns to the same place', async () => {
  const config = { upstreams: { shop: shop() } };
  const gateway = await startGateway(config);
  const page = await openConsole(browser, `${gateway.url}/#/audit?agent=a`, { expected: /401/ });
  await gateway.reload({ ...config, admin: { token_sha256: hashOf('a-new-token') } });
  await shows(page, 'the gateway no longer accepts your token');
  await page.getByLabel('token').fill('a-new-token');
  await page.keyboard.press('Enter');
  expect(await page.getByLabel('Agent').inputValue()).toBe('a');
});
