import { spawn } from 'node:child_process';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { envWithNode } from '../packaging/nodes.js';
import { exec, timeout } from '../packaging/tools.js';
import { inRepo, scratchFolder } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { files, writeConfig } from '../support/serve.js';
import { runCounter, sourcesOf } from './agents.js';

/** No step that the manual gives may warn about engines. */
async function run(env, cwd: string, program: string, ...args: string[]) {
  const { stdout, stderr } = await exec(program, args, { cwd, env });
  if (stderr.includes('EBADENGINE')) throw new Error(stderr);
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

const oldest = JSON.parse(readFileSync(inRepo('package.json'), 'utf8')).engines.node.replace('>=', '');
const versions = [oldest, '22', '24'];
const shared = scratchFolder();
afterAll(shared.remove, timeout);

describe('the tarball', () => {
  let tarball: string;
  beforeAll(async () => {
    tarball = (await run(await envWithNode(oldest), shared.path, inRepo('scripts/pack'))).trim();
  }, timeout);

  test('is small, and holds both addons', async () => {
    // A third of its 1.5 MB is the linked gateway. A stray node_modules or build folder would be many times that.
    expect(statSync(tarball).size).toBeLessThan(2e6);
    expect((await exec('tar', ['-tzf', tarball])).stdout.split('\n')).toEqual(
      expect.arrayContaining(['x64', 'arm64'].map((arch) => `package/prebuilds/linux-${arch}/ringlock.node`)),
    );
  });

  test.each(versions)('runs once installed on Node %s', { timeout }, async (version) => {
    await expectWorkingInstall(await envWithNode(version), tarball);
  });
});

test(`the last commit runs once installed from a git URL on Node ${oldest}`, { timeout }, async () => {
  const env = await envWithNode(oldest);
  const commit = (await run(env, inRepo(''), 'git', 'rev-parse', 'HEAD')).trim();
  await expectWorkingInstall(env, `git+file://${resolve(inRepo(''))}#${commit}`);
});

// One copy serves every Node, so that the addon is compiled once, and set-up has to notice the change of Node.
describe('scripts/demo, in a new checkout', () => {
  const checkout = join(shared.path, 'checkout');
  const toolchain = join(shared.path, 'no-verilator.cmake');
  const settings = {
    // A new user has no Verilator, and the RTL takes a minute to compile.
    CMAKE_TOOLCHAIN_FILE: toolchain,
    // The suite's own set-up has fetched the same packages.
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
  };
  beforeAll(async () => {
    writeFileSync(toolchain, 'set(CMAKE_DISABLE_FIND_PACKAGE_verilator ON)\n');
    await exec(inRepo('packaging/copy-source'), [checkout]);
  });

  test.each(versions)('sets itself up and loses no update on Node %s', { timeout }, async (version) => {
    const env = { ...(await envWithNode(version)), ...settings };
    const printed = await run(env, checkout, join(checkout, 'scripts/demo'));
    expect(printed).toMatch(/Through Ringlock: 200 of 200\n[^]*A refusal is now:\s+DENIED/);
  });
});
