import { spawn } from 'node:child_process';
import { statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, expect, onTestFinished, test } from 'vitest';
import { envWithNode } from '../packaging/nodes.js';
import { exec, timeout } from '../packaging/tools.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { files, writeConfig } from '../support/serve.js';
import { runCounter, sourcesOf } from './agents.js';

/** No step that the manual gives may warn about engines. */
async function run(env, cwd: string, program: string, ...args: string[]) {
  const { stdout, stderr } = await exec(program, args, { cwd, env });
  expect(stderr).not.toContain('EBADENGINE');
  return stdout;
}

async function expectWorkingInstall(env, source: string) {
  const [home, work] = [scratch(), scratch()];
  await run(env, home, 'npm', 'install', '--global', '--prefix', join(home, 'prefix'), source);
  const ringlock = join(home, 'prefix/bin/ringlock');
  await run(env, home, ringlock, 'init');
  writeConfig(home, { verifier: { kind: 'sim' }, upstreams: { files: files(work) } });

  const gateway = spawn(ringlock, ['serve'], { cwd: home, env, stdio: ['ignore', 'inherit', 'pipe'] });
  onTestFinished(() => void gateway.kill('SIGKILL'));
  const log: string[] = [];
  createInterface(gateway.stderr).on('line', (line) => log.push(line));
  await expect.poll(() => log.join('\n')).toContain('"msg":"listening');
  const { url } = JSON.parse(log.find((line) => line.includes('"msg":"listening')));

  const { total, verdicts } = await runCounter(`${url}/mcp/files`, join(work, 'counter'), ['a', 'b', 'c', 'd'], 10);
  expect(total).toBe(40);
  expect(sourcesOf(verdicts)).toEqual(new Set(['sim']));
  expect(await (await fetch(url)).text()).toContain('<title>');
  expect(await run(env, home, ringlock, 'doctor')).toMatch(/ok +block +sim answers/);
}

describe.each(['20.12'])('on Node %s', (version) => {
  test('the tarball is small, holds both addons, and runs once installed', { timeout }, async () => {
    const folder = scratch();
    const env = await envWithNode(version, folder);
    const tarball = (await run(env, folder, inRepo('scripts/pack'))).trim();
    expect(statSync(tarball).size).toBeLessThan(1e6);
    expect((await run(env, folder, 'tar', '-tzf', tarball)).split('\n')).toEqual(
      expect.arrayContaining(['x64', 'arm64'].map((arch) => `package/prebuilds/linux-${arch}/ringlock.node`)),
    );
    await expectWorkingInstall(env, tarball);
  });

  test('the last commit runs once installed from a git URL', { timeout }, async () => {
    const env = await envWithNode(version, scratch());
    const commit = (await run(env, inRepo(''), 'git', 'rev-parse', 'HEAD')).trim();
    await expectWorkingInstall(env, `git+file://${resolve(inRepo(''))}#${commit}`);
  });
});
