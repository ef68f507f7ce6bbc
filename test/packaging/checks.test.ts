// The package's guards, which need no build. deb.full.test.ts tries the package itself.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';

const run = (program: string, args: string[], options = {}) =>
  spawnSync(program, args, { encoding: 'utf8', ...options });

test('the packaging scripts pass shellcheck', () => {
  const files = run('git', ['ls-files', 'packaging', 'test/packaging'], { cwd: inRepo('') })
    .stdout.trim()
    .split('\n');
  const scripts = files.filter((file) => /^#!.*sh\n/.test(readFileSync(inRepo(file), 'utf8')));
  expect(scripts).toContain('packaging/deb/postinst');
  expect(run('shellcheck', scripts, { cwd: inRepo('') })).toMatchObject({ status: 0, stdout: '' });
});

test.each([
  ['is not the pinned one', 'something else', 'does not have the SHA-256'],
  ['cannot be had', undefined, 'cannot download'],
])('the build stops, and keeps nothing, if its Node %s', (_, content, message) => {
  const folder = scratch();
  const [name] = /node-(v[\d.]+)-linux-x64\S+/.exec(readFileSync(inRepo('packaging/deb/node.sha256'), 'utf8'));
  const release = join(folder, name.split('-')[1]);
  mkdirSync(release);
  if (content) writeFileSync(join(release, name), content);
  const out = join(folder, 'out');
  const env = { ...process.env, RINGLOCK_CACHE: out };
  const result = run(inRepo('scripts/deb'), ['--out', out, '--node-mirror', `file://${folder}`, 'amd64'], { env });
  expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining(message) });
  expect(readdirSync(out)).toEqual([]);
});

test.each([
  ['libm.so.6', 'GLIBC_2.35', ''],
  ['libm.so.6', 'GLIBC_2.4', ''],
  ['libm.so.6', 'GLIBC_2.36', 'needs GLIBC_2.36, which Ubuntu 22.04 lacks'],
  ['libm.so.6', 'GLIBC_ABI_DT_RELR', 'needs GLIBC_ABI_DT_RELR'],
  ['libstdc++.so.6', 'GLIBCXX_3.4.30', ''],
  ['libstdc++.so.6', 'GLIBCXX_3.4.32', 'needs GLIBCXX_3.4.32'],
  ['libatomic.so.1', 'GCC_3.0', 'needs libatomic.so.1, which the package does not depend on'],
])('a binary that needs %s with %s', (library, version, refusal) => {
  const cwd = scratch();
  writeFileSync(join(cwd, 'versions'), `${version} { global: given; };`);
  const link = (input: string, ...args: string[]) =>
    execFileSync('gcc', ['-shared', '-fPIC', '-nostdlib', '-xc', '-', '-xnone', ...args], { cwd, input });
  link('void given() {}', `-Wl,-soname,${library},--version-script,versions`, '-o', 'library.so');
  link('void given(); void use() { given(); }', 'library.so', '-o', 'addon.node');
  expect(run(inRepo('packaging/deb/check-symbols'), ['addon.node'], { cwd })).toMatchObject(
    refusal ? { status: 1, stderr: expect.stringContaining(refusal) } : { status: 0, stderr: '' },
  );
});
