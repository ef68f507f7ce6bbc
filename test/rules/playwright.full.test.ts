import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { playwright } from '../support/offline.js';
import { files } from '../support/serve.js';
import { gatewayFor } from './real.js';
import { bundled, claims } from './support.js';

// Without rechecks, only the rules can make a write stale.
const { root, folder, agent } = await gatewayFor((root, folder) => ({
  browser: { ...playwright(folder), cwd: root, rules: 'playwright', scope: 'files', isolation: 'actor' },
  files: { ...files(folder), scope: 'files', recheck: false },
}));
const [browser, writer] = await Promise.all([agent('a', 'browser'), agent('b', 'files')]);

test('every tool that saves under a filename claims that file, and no other call claims anything', async () => {
  const rules = await bundled('playwright', { root });
  for (const { name, inputSchema } of (await browser.client.listTools()).tools) {
    const saves = /\bsave\b/i.test((inputSchema.properties as any)?.filename?.description ?? '');
    expect([name, await claims(rules, name, { filename: 'f' })]).toEqual([name, saves ? [`file:${root}/f`] : []]);
    expect([await claims(rules, name, {}), await claims(rules, name, { filename: '' })]).toEqual([[], []]);
  }
});

test.each([
  ['browser_snapshot', {}],
  ['browser_take_screenshot', { type: 'png' }],
  ['browser_evaluate', { function: '() => 1' }],
  ['browser_storage_state', {}],
])('a file that %s saves is not overwritten from an older read', async (tool, args) => {
  const path = join(root, `${tool}.png`);
  writeFileSync(path, 'old');
  await writer.call('read_text_file', { path });
  expect(await browser.outcome(tool, { ...args, filename: `${tool}.png` })).toBe('done');
  expect(readFileSync(path, 'utf8')).not.toBe('old');
  expect(await writer.outcome('write_file', { path, content: 'from the old read' })).toBe('stale');
});

test('a save that the server denies makes nobody stale', async () => {
  const path = join(folder, 'outside.md');
  const { text } = await browser.call('browser_snapshot', { filename: path });
  expect(text).toContain('File access denied');
  expect(await writer.outcome('write_file', { path, content: '' })).toBe('done');
});
