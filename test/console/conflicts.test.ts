// What an operator sees of reservations, turns and merges, and how one is ended.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hostile, hostileShown } from '../api/site.js';
import { shell } from '../support/cli.js';
import { scratchFolder } from '../support/paths.js';
import { adminToken, files, serve, writeConfig } from '../support/serve.js';
import { launchBrowser, signedIn } from './browser.js';
import { containing } from './operator.js';

const folder = scratchFolder();
const work = join(folder.path, 'work');
let gateway: Awaited<ReturnType<typeof serve>>;
let browser: Browser;
let page: Page;
let a: Awaited<ReturnType<typeof gateway.agent>>;
let b: typeof a;

beforeAll(async () => {
  mkdirSync(work);
  const config = {
    agent_tools: true,
    upstreams: { files: { ...files(work), recheck: true, on_stale: 'merge', turn: 600 } },
  };
  [gateway, browser] = await Promise.all([serve(writeConfig(folder.path, config)), launchBrowser()]);
  [a, b] = await Promise.all([gateway.agent('a', 'files'), gateway.agent('b', 'files')]);
  page = await signedIn(browser, gateway.url, adminToken);
});
afterAll(async () => {
  await Promise.all([gateway.stop('SIGKILL'), browser.close()]);
  folder.remove();
});

function filesNamed(...names: string[]) {
  for (const name of names) writeFileSync(join(work, name), 'one\ntwo\nthree\n');
  return names.map((name) => join(work, name));
}

const open = (place: string) => page.goto(`${gateway.url}/#/${place}`);
const shows = (text: string) => expect.poll(() => page.locator('main').innerText()).toContain(text);
const run = (script: string) =>
  shell(folder.path, script, { RINGLOCK_URL: gateway.url, RINGLOCK_ADMIN_TOKEN: adminToken });
const held = async () => (await gateway.api('/holds')).holds.map(({ resource }) => resource.split('/').at(-1));

/** One column of a CSV export whose cells hold no commas. */
async function exported(column: string, filter: string) {
  const lines: string[] = (await gateway.api(`/export.csv?${filter}`)).trim().split('\r\n');
  const [header, ...rows] = lines.map((line) => line.split(','));
  return rows.map((cells) => cells[header.indexOf(column)]);
}

async function end(row: string) {
  await page.getByRole('row', { name: row }).getByRole('button', { name: 'End' }).click();
  await page.getByRole('dialog').getByRole('button', { name: 'End' }).click();
  await page.getByRole('status').getByText('Ended').waitFor();
}

/** Both read the file, and `a` changes its first line before `b` writes this. */
async function writeLate(path: string, content: string) {
  await Promise.all([a, b].map((agent) => agent.call('read_text_file', { path })));
  await a.call('write_file', { path, content: 'ONE\ntwo\nthree\n' });
  return (await b.call('write_file', { path, content })).verdict;
}

test('a reservation is one entry with its note as text, and ends whole from a filtered view', async () => {
  const resources = filesNamed('x.ts', 'y.ts', 'z.ts');
  const { verdict } = await a.call('ringlock_reserve', { resources, note: hostile, seconds: 600 });
  const write = () => b.call('write_file', { path: resources[2], content: '' });
  expect((await write()).verdict.reason).toBe('held');

  await open('holds');
  await shows(hostileShown);
  const rows = await page.getByRole('row', { name: 'reserved' }).allInnerTexts();
  expect(rows).toEqual([expect.stringMatching(/x\.ts.*y\.ts.*z\.ts.*\d+m \d+s left/s)]);
  expect(await page.evaluate('window.hacked')).toBeUndefined();

  await open('timeline?resource=y.ts');
  await page.getByRole('button', { name: 'ringlock_reserve: reserved' }).waitFor();
  expect(await page.locator('.track .mark.wrote').count()).toBe(0);
  await page.getByRole('link', { name: 'Reserved by a' }).click();
  await shows('y.ts');
  await end('y.ts');
  expect(await held()).toEqual([]);
  expect((await write()).isError).toBe(false);

  await open(`certificate?id=${verdict.certificate}`);
  await expect.poll(() => page.getByRole('row', { name: 'operator' }).count()).toBe(3);
});

test('the command lists a reservation, and releases one resource of it or all', async () => {
  const resources = filesNamed('1.ts', '2.ts', '3.ts');
  await a.call('ringlock_reserve', { resources, note: `two\nlines ${hostile}` });
  await b.call('ringlock_reserve', { resources: filesNamed('other.ts') });
  const { stdout } = await run(`ringlock holds && ringlock holds release file:${resources[0]}`);
  expect(stdout).toContain(`two\\u000alines ${hostileShown}`);
  expect(stdout.match(/ reserved /g)).toHaveLength(4);
  expect(await held()).toEqual(['other.ts', '2.ts', '3.ts']);

  expect((await run(`ringlock holds release file:${resources[2]} --whole`)).code).toBe(0);
  expect(await held()).toEqual(['other.ts']);

  const [{ scope, resource }] = (await gateway.api('/holds')).holds;
  await expect(gateway.api('/holds/release', { scope, resource, call: 'another', whole: true })).rejects.toThrow('409');
  await b.call('ringlock_release');
});

test('a turn shows on its certificate, and ending it lets the next writer go', async () => {
  const [path] = filesNamed('turn.txt');
  const { certificate } = await writeLate(path, 'uno\ntwo\nthree\n');
  const waiting = a.call('write_file', { path, content: 'first\ntwo\nthree\n' });
  await open(`certificate?id=${certificate}`);
  await shows('a had changed it since the last read; given the turn');
  await open('holds');
  await page.getByRole('row', { name: 'waiting' }).waitFor();
  await end('its turn');
  expect((await waiting).isError).toBe(false);
  await open('timeline?resource=turn.txt');
  await page.getByRole('group', { name: 'b', exact: true }).locator('.line.turn').waitFor();
  await page.getByRole('group', { name: 'a', exact: true }).locator('.line.waited').first().waitFor();

  expect(await exported('turn', 'decision=deny&resource=turn.txt')).toEqual(['1']);
});

test('a merged write shows as a write, with the digest of what was forwarded', async () => {
  const [path] = filesNamed('merged.txt');
  const { certificate } = await writeLate(path, 'one\ntwo\nTHREE\n');
  const { forwarded_sha256 } = await gateway.api(`/certificates/${certificate}`);
  expect(forwarded_sha256).toMatch(/^[0-9a-f]{64}$/);
  await open('timeline?resource=merged.txt');
  await page.locator('button.mark.merged').click();
  const steps = page.locator('.story li');
  await expect
    .poll(() => steps.allInnerTexts())
    .toEqual(containing('read_text_file: read', 'write_file: granted', 'write_file: merged'));
  await steps.last().getByRole('link', { name: 'Certificate' }).click();
  await shows(forwarded_sha256);
  expect(await exported('forwarded_sha256', 'resource=merged.txt')).toContain(forwarded_sha256);
});

test("a merge with a person's edit is drawn after that change, and the grant that it gave back is not", async () => {
  const [path] = filesNamed('edited.txt');
  await b.call('read_text_file', { path });
  writeFileSync(path, 'ONE\ntwo\nthree\n');
  expect((await b.call('write_file', { path, content: 'one\ntwo\nTHREE\n' })).verdict.merged).toBe(true);
  await open('timeline?resource=edited.txt');
  await page.locator('button.mark.merged').click();
  await expect
    .poll(() => page.locator('.story li').allInnerTexts())
    .toEqual(containing(': read', 'around the gateway', ': merged'));
  expect(await page.locator('.track .mark').count()).toBe(3);
});
