// "Why was my agent refused on this file?", answered in a browser.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Browser, Locator, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.js';
import { scratchFolder } from '../support/paths.js';
import { files, serve, shop, writeConfig } from '../support/serve.js';
import { launchBrowser } from './browser.js';
import { containing, openConsole, press, shows } from './operator.js';

const folder = scratchFolder();
const work = join(folder.path, 'work');
let gateway: Awaited<ReturnType<typeof serve>>;
let browser: Browser;
let a: Awaited<ReturnType<typeof gateway.agent>>;
let [b, c, d]: (typeof a)[] = [];

beforeAll(async () => {
  mkdirSync(work);
  const rules = [
    { tool: 'write_file', agents: ['c'], action: 'deny' },
    { tool: 'write_file', agents: ['d'], action: 'confirm' },
    { tool: '*', action: 'allow' },
  ];
  writeFileSync(join(folder.path, 'policy.yaml'), JSON.stringify({ rules }));
  const config = { policy: 'policy.yaml', upstreams: { files: { ...files(work), recheck: true }, shop: shop() } };
  [gateway, browser] = await Promise.all([serve(writeConfig(folder.path, config)), launchBrowser()]);
  [a, b, c, d] = await Promise.all(['a', 'b', 'c', 'd'].map((name) => gateway.agent(name)));
});
afterAll(async () => {
  await Promise.all([gateway.stop('SIGKILL'), browser.close()]);
  folder.remove();
});

function fileAt(name: string) {
  const path = join(work, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, 'first\n');
  return path;
}

const read = (agent: typeof a, path: string) => agent.call('files__read_text_file', { path });
const write = (agent: typeof a, path: string) => agent.call('files__write_file', { path, content: `${Math.random()}` });
const open = (place: string) => openConsole(browser, `${gateway.url}/#/${place}`);
const marks = (page: Page, kind = 'mark') => page.locator(`.track button.${kind}`);
const tells = (page: Page, ...steps: string[]) =>
  expect.poll(() => page.locator('.story li').allInnerTexts()).toEqual(containing(...steps));

async function spanOf(mark: Locator) {
  const { x, width } = (await mark.boundingBox())!;
  return { start: x, end: x + width };
}

test('an old refusal opens around its moment, leads to its cause, and can be moved from', async () => {
  const path = fileAt('old.md');
  const busy = () => Promise.all(Array.from({ length: 60 }, () => read(c, path)));
  await read(a, path);
  await write(b, path);
  await busy();
  await write(a, path);
  await busy();

  const page = await open('audit?decision=deny&resource=old.md');
  await page.getByRole('link', { name: 'old.md' }).click();
  await tells(page, 'read_text_file: read', 'write_file: granted, success', 'write_file: stale, b had changed');
  expect(await page.getByRole('button', { pressed: true }).getAttribute('aria-label')).toContain('stale');
  expect(await marks(page, 'wrote').count()).toBe(0);

  await page.locator('.story li').nth(1).getByRole('link', { name: 'Go there' }).click();
  await marks(page, 'wrote').waitFor();
  expect(await page.getByRole('button', { name: 'Earlier' }).isDisabled()).toBe(true);
  while ((await marks(page, 'refused').count()) === 0) {
    await press(page, 'Later');
    await marks(page).first().waitFor();
  }
  await press(page, 'Follow live');
  await expect.poll(() => marks(page, 'read').count()).toBe(48);

  await page.getByLabel('Around').fill('2001-01-01');
  await press(page, 'Show');
  await marks(page, 'wrote').waitFor();
});

test('a read that overlaps a write is drawn from when it was sent', async () => {
  const reading = a.call('shop__get_cart', { id: 'slow', gate: 'read' });
  await expect.poll(async () => (await b.call('shop__gate_reached', { name: 'read' })).text).toBe('true');
  await b.call('shop__set_cart', { id: 'slow', items: [] });
  await b.call('shop__open_gate', { name: 'read' });
  await reading;
  await a.call('shop__set_cart', { id: 'slow', items: [] });

  const page = await open('timeline?resource=cart/slow');
  await marks(page, 'refused').click();
  await shows(page, 'The read overlapped that write');
  const [seen, changed] = [await spanOf(marks(page, 'read')), await spanOf(marks(page, 'wrote'))];
  expect([seen.start < changed.start, seen.end > changed.end]).toEqual([true, true]);
  const steps = await marks(page).evaluateAll((all) => all.map((mark) => mark.dataset.step));
  expect(steps).toEqual(['1', '3', '2']);
});

test('two files of one name are told apart, and the move of a folder is shown', async () => {
  const [one, other] = [fileAt('one/plan.md'), fileAt('other/plan.md')];
  await Promise.all([read(a, one), read(c, other)]);
  await b.call('files__move_file', { source: dirname(one), destination: join(work, 'moved') });
  expect((await write(a, one)).verdict.reason).toBe('stale');

  const page = await open('timeline?resource=plan.md');
  await shows(page, 'Which one?');
  expect(await page.getByRole('row').count()).toBe(2);
  await page.getByRole('link', { name: 'one/plan.md' }).click();
  await marks(page, 'refused').click();
  await tells(page, ': read', `on a folder above: file:${work}/one and file:${work}/moved`, 'stale');
  expect([await marks(page, 'above').count(), await marks(page, 'read').count()]).toEqual([1, 1]);
});

test('a change around the gateway, refusals by policy and a write that was not applied each have a mark', async () => {
  const path = fileAt('marks.md');
  await read(a, path);
  writeFileSync(path, 'a person was here\n');
  expect((await write(a, path)).verdict.outside).toBe(true);
  await write(c, path);
  await gateway.api(`/approvals/${(await write(d, path)).verdict.approval}`, { decision: 'deny' });
  await b.call('files__edit_file', { path, edits: [{ oldText: 'not there', newText: '' }] });

  const page = await open('timeline?resource=marks.md');
  await page.getByRole('group', { name: '(around the gateway)' }).getByRole('button').click();
  await tells(page, 'read_text_file: read', 'changed it around the gateway', 'write_file: stale');
  const labels = (kind: string) => marks(page, kind).evaluateAll((all) => all.map((mark) => mark.ariaLabel));
  expect(await labels('refused')).toEqual(containing(': stale', ': policy', ': approval'));
  expect(await labels('void')).toEqual([expect.stringContaining('edit_file: granted, not applied')]);
  expect(await labels('wrote')).toEqual([]);
  await page.getByRole('row', { name: 'denied by admin' }).waitFor();
});

test('a name that is copied from the page finds its own row', async () => {
  const ids = ['a/b', 'two  spaces', '%', '❤️', 'cafe\u0301', `${'long/'.repeat(300)}end`];
  for (const id of ids) await a.call('shop__add_item', { id, item: 'tea' });
  const page = await open('audit?tool=add_item&kind=arbitration');
  const names = page.locator('td.wide a');
  await expect.poll(() => names.count()).toBe(ids.length);
  const copied = await names.evaluateAll((links) =>
    links.map((link) => {
      getSelection()!.selectAllChildren(link);
      return getSelection()!.toString();
    }),
  );
  for (const name of copied) {
    await page.getByLabel('Resource').fill(name);
    await press(page, 'Search');
    await expect.poll(() => names.allTextContents()).toEqual([name]);
  }
});

test('a read that gets no answer, or never reaches its server, is marked as such', async () => {
  const never = { command: process.execPath, args: ['-e', ''], rules: shop().rules };
  const other = await startGateway({
    upstreams: { shop: { ...shop(), scope: 'one' }, gone: { ...never, scope: 'one' } },
  });
  const agent = await other.agent('a');
  for (const tool of ['shop__get_cart', 'gone__get_cart'])
    await agent.call(tool, { id: '1', crash: true }).catch(() => {});
  const page = await openConsole(browser, `${other.url}/#/timeline?resource=cart/1`);
  await expect
    .poll(() => marks(page, 'unread').evaluateAll((all) => all.map((mark) => mark.ariaLabel)))
    .toEqual(containing('read unanswered', 'read not sent'));
  expect(await marks(page, 'read').count()).toBe(0);
});
