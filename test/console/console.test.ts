import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Locator, Page } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { hostile, hostileShown } from '../api/site.js';
import { adminToken, tokenOf } from '../support/serve.js';
import { signedIn } from './browser.js';
import { act, openConsole, shows, visit } from './operator.js';
import { siteAndBrowser } from './shared.js';

const { site, browser } = await siteAndBrowser();

async function download(page: Page, button: string) {
  const [file] = await Promise.all([page.waitForEvent('download'), page.getByRole('button', { name: button }).click()]);
  const path = join(site.folder, file.suggestedFilename());
  await file.saveAs(path);
  return path;
}

test("an agent's token does not sign in, and signing out forgets the admin's", async () => {
  const page = await signedIn(browser, site.url, adminToken);
  onTestFinished(() => page.close());
  await page.getByRole('button', { name: 'Sign out' }).click();
  await page.reload();
  await page.getByLabel('Admin token').fill(tokenOf('a'));
  await page.keyboard.press('Enter');
  expect(await page.getByRole('alert').innerText()).toBe("That is not an operator's token.");
});

test('an operator approves a call, having seen its exact arguments', async () => {
  const page = await openConsole(browser, site.url);
  const args = { order: '7', amount: 49.9 };
  expect((await site.call('a', 'refund', args)).verdict.reason).toBe('approval');
  await visit(page, 'Approvals');
  await shows(page, '"amount": 49.9');
  await act(page, page.locator('main'), 'Approve', 'Approved');
  await shows(page, 'No call is waiting');
  expect((await site.call('a', 'refund', args)).text).toBe('refund ran');
});

test('an operator releases a hold by keyboard alone', async () => {
  await site.call('a', 'lock_stock', { sku: 'tea' });
  const page = await openConsole(browser, site.url);
  const tabTo = async (target: Locator, key = 'Tab') => {
    await target.waitFor();
    const isReached = async () => (await target.and(page.locator(':focus')).count()) > 0;
    for (let presses = 0; presses < 30 && !(await isReached()); presses++) await page.keyboard.press(key);
    await page.keyboard.press('Enter');
  };
  await tabTo(page.getByRole('navigation').getByRole('link', { name: 'Holds' }), 'Shift+Tab');
  await tabTo(page.getByRole('row', { name: 'stock/tea' }).getByRole('button', { name: 'Release' }));
  await page.getByRole('dialog').getByRole('button', { name: 'Release', disabled: false }).waitFor();
  await page.keyboard.press('Tab');
  await page.keyboard.type('went home\n');
  await shows(page, 'Nothing is held');
  expect((await site.call('b', 'sell_stock', { sku: 'tea' })).isError).toBe(false);
  await visit(page, 'Audit');
  await shows(page, 'released the hold: went home');
});

test('an operator finds why an agent was refused, and downloads a certificate that verifies', async () => {
  await site.call('c', 'get_cart', { id: '42' });
  await site.call('d', 'set_cart', { id: '42' });
  const { verdict } = await site.call('c', 'set_cart', { id: '42' });
  const page = await openConsole(browser, site.url);
  await visit(page, 'Audit');
  await page.getByLabel('Agent').fill('c');
  await page.getByLabel('Decision').selectOption('deny');
  await page.getByRole('button', { name: 'Search' }).click();
  await expect.poll(() => page.locator('tbody tr').allInnerTexts()).toEqual([expect.stringContaining('d had changed')]);
  await page.getByTitle('Open its certificate').click();
  await shows(page, verdict.certificate);
  await shows(page, 'Simulated');

  await download(page, 'Download certificate');
  await download(page, 'Download key');
  const command = await page.getByText('ringlock audit verify').innerText();
  expect(await site.shell(command)).toMatchObject({ code: 0, stdout: expect.stringContaining('stale') });

  await page.getByRole('link', { name: 'cart/42' }).click();
  const lane = (name: string) => page.getByRole('group', { name, exact: true }).ariaSnapshot();
  expect(await lane('c')).toMatch(/get_cart: read.*set_cart: stale/s);
  expect(await lane('d')).toContain('set_cart: granted');
});

test('hostile names, arguments and descriptions show as text in every view, which fits a phone', async () => {
  const page = await openConsole(browser, site.url, { viewport: { width: 360, height: 740 }, colorScheme: 'dark' });
  const showsAsText = async (text = hostileShown) => {
    await shows(page, text);
    const seen = await page.evaluate(() => ({
      images: document.querySelectorAll('main img').length,
      hacked: 'hacked' in window,
      width: document.documentElement.scrollWidth,
    }));
    expect(seen).toEqual({ images: 0, hacked: false, width: 360 });
  };
  const inJson = hostileShown.replaceAll('"', '\\"');
  await site.call('e', hostile, { id: hostile });
  await visit(page, 'Approvals');
  await showsAsText(inJson);
  await act(page, page.locator('main'), 'Approve', 'Approved');
  const { verdict } = await site.call('e', hostile, { id: hostile });
  await site.call('f', 'set_cart', { id: hostile });
  await site.call('e', 'redescribe', { text: hostile });
  await expect.poll(async () => (await site.call('e', 'track')).verdict?.reason).toBe('drift');

  await visit(page, 'Drift');
  await showsAsText(inJson);
  await act(page, page.locator('main'), 'Accept', 'Accepted');
  for (const view of ['Overview', 'Holds', 'Timeline', 'Usage', 'Audit']) {
    await visit(page, view);
    await page.getByRole('heading', { name: view, level: 1 }).waitFor();
    await showsAsText();
  }
  expect(readFileSync(await download(page, 'Export as CSV'), 'utf8')).toContain(`,"'=1+1<img`);
  await page.getByLabel('certificate id').fill(verdict.certificate);
  await page.keyboard.press('Enter');
  await showsAsText(inJson);
  await page
    .getByRole('link', { name: `cart/${hostileShown}` })
    .first()
    .click();
  await showsAsText('Held by e');
});

test('an operator settles an unknown outcome, and then reopens the once', async () => {
  await site.call('f', 'pay', { order: '9', crash: true });
  const page = await openConsole(browser, site.url);
  await visit(page, 'Holds');
  const row = page.getByRole('row', { name: 'payment/9' });
  await act(page, row, 'It took effect', 'Settled');
  expect((await site.call('g', 'pay', { order: '9' })).verdict.reason).toBe('spent');
  await act(page, row, 'Reopen', 'Reopened');
  await expect.poll(async () => (await site.call('g', 'pay', { order: '9' })).text).toBe('pay ran');
});

test("an agent's actors have a lane each, and the audit log can be searched by one", async () => {
  const { client } = await site.agent('e', 'shop');
  for (const [threadId, name] of [
    ['one', 'get_cart'],
    ['two', 'set_cart'],
    ['one', 'set_cart'],
  ]) {
    await client.callTool({ name, arguments: { id: '77' }, _meta: { threadId } });
  }
  const page = await openConsole(browser, site.url);
  await page.goto(`${site.url}/#/timeline?resource=cart/77`);
  const lanes = page.getByRole('group', { name: 'e', exact: true }).locator('.lane');
  await expect
    .poll(() => lanes.allInnerTexts())
    .toEqual([expect.stringContaining('one'), expect.stringContaining('two')]);
  expect(await lanes.first().ariaSnapshot()).toContain('e (two) had changed it');
  await lanes.last().getByRole('link', { name: 'two', exact: true }).click();
  await expect.poll(() => page.getByRole('textbox', { name: 'Actor' }).inputValue()).toBe('two');
  await expect.poll(() => page.locator('tbody tr').count()).toBe(2);
});
