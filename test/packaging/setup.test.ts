// What set-up does on each Node. Its PATH has too little on it to install anything.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';

/** An environment with little but a Node that says it has this version. */
function envWith(version?: string) {
  const folder = scratch();
  for (const tool of ['dirname', 'sha256sum']) symlinkSync(`/usr/bin/${tool}`, join(folder, tool));
  if (version) symlinkSync(process.execPath, join(folder, 'node'));
  const pretend = join(folder, 'pretend.cjs');
  writeFileSync(pretend, `Object.defineProperty(process.versions, 'node', { value: '${version}' });`);
  return { PATH: folder, NODE_OPTIONS: `--require=${pretend}` };
}

const tooOld = 'the tests need Node.js 20.19, or 22.12 or later';
const noMicromamba = 'with micromamba, which is not on the PATH';

test.each([
  ['everything', '24.0.0', 'usage: scripts/setup'],
  ['run', undefined, 'Node.js is not on the PATH'],
  ['test', '20.12.2', tooOld],
  ['test', '21.7.0', tooOld],
  ['full', '22.11.0', tooOld],
  ['full', '20.19.0', noMicromamba],
  ['full', '22.12.0', noMicromamba],
  ['full', '24.0.0', noMicromamba],
])('scripts/setup %s, on Node %s, says "%s"', (level, version, message) => {
  const result = spawnSync('/bin/bash', [inRepo('scripts/setup'), level], { env: envWith(version), encoding: 'utf8' });
  expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining(message) });
});

test('packages that were installed for the demo on an early Node 20 are out of date on a later one', () => {
  const cwd = scratch();
  for (const file of ['scripts/modules', 'scripts/node-runs-tests', 'package-lock.json', 'test/package-lock.json'])
    cpSync(inRepo(file), join(cwd, file));
  for (const folder of ['node_modules', 'test/node_modules']) mkdirSync(join(cwd, folder));
  function modules(version: string, ...args: string[]) {
    const env = envWith(version);
    symlinkSync('/bin/true', join(env.PATH, 'npm'));
    return spawnSync('/bin/bash', ['scripts/modules', ...args], { cwd, env }).status;
  }
  expect([modules('20.12.2'), modules('20.12.2', '--check'), modules('20.19.0', '--check')]).toEqual([0, 0, 1]);
});
