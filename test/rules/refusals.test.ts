import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { inRepo } from '../support/paths.js';
import { followRefusals, scenes } from './refusals.js';
import { bundled } from './support.js';

test('all the bundled rules that can refuse a write as stale have a scene', async () => {
  const names = readdirSync(inRepo('rules')).flatMap((file) => /^(.*)\.json$/.exec(file)?.[1] ?? []);
  const left = await Promise.all(names.filter((name) => !scenes[name]).map((name) => bundled(name)));
  expect(left.flatMap(({ file }) => file.consume.filter(({ version }) => version))).toEqual([]);
});

test.each([
  ['filesystem', ['stale']],
  ['github-official', ['spent', 'stale']],
  ['vivado-ross', ['stale']],
])('%s: following a refusal clears it', async (rules, reasons) => {
  const cleared = await followRefusals(rules, { require_read: true }, 120);
  expect(cleared.length).toBeGreaterThan(5);
  expect(new Set(cleared)).toEqual(new Set(reasons));
});
