import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ringlockIn } from '../support/cli.js';
import { files, startGateway } from '../support/gateway.js';
import { inRepo, officialServer } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { trust } from './agents.js';
import { run, writeTree } from './card.js';

test('an SDK client connects over TLS once it trusts the generated CA', async () => {
  const work = scratch();
  const gateway = await startGateway({ listen: { port: 0, tls: 'local-ca' }, upstreams: { files: files(work) } });
  expect(gateway.url).toMatch(/^https:/);
  await expect(gateway.agent('a', 'files')).rejects.toMatchObject({
    cause: { code: 'UNABLE_TO_VERIFY_LEAF_SIGNATURE' },
  });

  trust(readFileSync(join(gateway.folder, 'data/tls/ca.pem'), 'utf8'));
  const agent = await gateway.agent('a', 'files');
  expect((await agent.call('write_file', { path: join(work, 'note'), content: 'x' })).verdict.decision).toBe('allow');
  expect(await ringlockIn(gateway.folder)('doctor')).toMatchObject({ status: 0 });
});

test.each([
  ['cannot', true],
  ['can, without the sandbox,', false],
])('an upstream that is free to open any path %s read the key, the ledger and the gateway', async (_, sandboxed) => {
  const [folder, work] = [scratch(), scratch()];
  const programs = [dirname(process.execPath), realpathSync(inRepo('test/node_modules'))].flatMap((path) => [
    '--read',
    path,
  ]);
  const launcher = sandboxed ? [inRepo('petalinux/system/sandbox'), ...programs, '--write', work, '--'] : [];
  const server = {
    command: process.execPath,
    args: [realpathSync(officialServer('filesystem')), dirname(work), '/proc'],
  };
  const gateway = await startGateway({ launcher, upstreams: { files: server } }, { folder });
  const agent = await gateway.agent('a', 'files');

  const secrets = ['data/audit.key', 'data/ledger.db', 'ringlock.yaml'].map((name) => join(folder, name));
  for (const path of [...secrets, `/proc/${gateway.child.pid}/environ`]) {
    expect(existsSync(path)).toBe(true);
    expect((await agent.call('read_text_file', { path })).isError, path).toBe(sandboxed);
  }
  await agent.call('write_file', { path: join(work, 'note'), content: 'shared' });
  expect(readFileSync(join(work, 'note'), 'utf8')).toBe('shared');
});

test("the sandbox has the resolver's file, wherever /etc/resolv.conf leads", () => {
  const file = join(writeTree(scratch(), { 'resolv.conf': 'nameserver 127.0.0.1' }), 'resolv.conf');
  const host = ['--dev-bind', '/', '/', '--tmpfs', '/etc', '--symlink', file, '/etc/resolv.conf'];
  expect(run('bwrap', ...host, inRepo('petalinux/system/sandbox'), '--', 'cat', '/etc/resolv.conf')).toBe(
    'nameserver 127.0.0.1',
  );
});
