import { createHash, randomBytes } from 'node:crypto';
import { copyFileSync, readFileSync, renameSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ringlockIn } from '../support/cli.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { agentsNamed } from '../support/serve.js';
import { agentAt, trust } from './agents.js';
import { bundledServer, newCard, output, patiently } from './board.js';
import { layout, mib, newSigner, readAt, run, stateOf, systemWith, writeAt, writeTree } from './card.js';

const home = '/var/lib/ringlock';
const server = `${home}/servers/files.mjs`;
const bitstream = '/usr/lib/firmware/xilinx/ringlock/ringlock.bin';
const units = '/etc/systemd/system';

const config = {
  verifier: { kind: 'software' },
  agents: agentsNamed(['a', 'b']),
  upstreams: { files: { command: 'node', args: [server, `${home}/work`], rules: 'ringlock.d/once.json' } },
};
const rules = { consume: [{ tool: 'write_file', resource: 'file/{path}', hold: 'once' }] };

/** The block's stand-in polls, which slows the emulator, and this test does not need it. */
const noStandIn = { [`${units}/ringlock-stand-in.service.d/off.conf`]: '[Unit]\nConditionPathExists=/nowhere' };

async function bundleOf(system: string, { key, certificate }) {
  const bundle = join(scratch(), 'update.raucb');
  await output(inRepo('petalinux/tools/make-bundle'), system, key, certificate, bundle);
  return bundle;
}

function changed(system: string, files: Record<string, string>) {
  const [copy, script, tree] = [join(scratch(), 'system.img'), join(scratch(), 'script'), writeTree(scratch(), files)];
  copyFileSync(system, copy);
  const folders = run('find', tree, '-mindepth', '1', '-type', 'd', '-printf', '/%P\n').trim().split('\n');
  const missing = folders.filter((folder) => !run('debugfs', '-R', `stat ${folder}`, copy));
  const writes = Object.keys(files).map((path) => `write ${tree}${path} ${path}`);
  writeFileSync(script, [...missing.map((folder) => `mkdir ${folder}`), ...writes].join('\n'));
  run('debugfs', '-w', '-f', script, copy);
  return copy;
}

async function badBundles(signer) {
  const system = readFileSync(inRepo('petalinux/system/rauc/system.conf'), 'utf8');
  const small = (text = system) =>
    systemWith({
      'etc/rauc/system.conf': text,
      'usr/lib/ringlock/package.json': '"version": "9.0.0"',
      filler: randomBytes(2 * mib),
    });
  const [damaged, cut] = [await bundleOf(small(), signer), await bundleOf(small(), signer)];
  writeAt(damaged, mib, randomBytes(16));
  truncateSync(cut, statSync(cut).size - 100);
  const unsigned = join(scratch(), 'unsigned.raucb');
  run('mksquashfs', writeTree(scratch(), { 'manifest.raucm': '[update]' }), unsigned);
  const large = small();
  truncateSync(large, layout('SYSTEM_SIZE')[0] + mib);
  return [
    [unsigned, /signature size/i],
    [cut, /signature/i],
    [await bundleOf(small(), newSigner()), /signature verification failed/],
    [damaged, /The bundle is damaged/],
    [await bundleOf(small(system.replace('k26', 'k24')), signer), /Compatible mismatch/],
    [await bundleOf(small(system.replace(/store-\d+/, 'store-99')), signer), /Compatible mismatch/],
    [await bundleOf(large, signer), /larger than/],
  ] as const;
}

/** Everything before the data partition. */
function systemsDigest(card: string) {
  const hash = createHash('sha1');
  for (let at = 0; at < layout('DATA_START')[0]; at += 4 * mib) hash.update(readAt(card, at, 4 * mib));
  return hash.digest('hex');
}

/** Each check finds every earlier `once` spent and its certificate unchanged, and then spends one more. */
async function ledgerChecker(first) {
  const folder = scratch();
  const headers = { authorization: `Bearer ${first.screen().match(/Admin token +(rl_\S+)/)[1]}` };
  const get = async (board, path) => (await fetch(`${board.url}/api/${path}`, { headers })).text();
  const spent = [];
  writeFileSync(join(folder, 'key'), await get(first, 'key'));

  return async (board) => {
    const [a, b] = [await agentAt(`${board.url}/mcp/files`, 'a'), await agentAt(`${board.url}/mcp/files`, 'b')];
    for (const { path, id, entry } of spent) {
      expect((await b.call('write_file', { path, content: 'again' })).verdict.reason).toBe('spent');
      const certificate = await get(board, `certificates/${id}`);
      expect(JSON.parse(certificate)).toMatchObject(entry);
      writeFileSync(join(folder, 'certificate.json'), certificate);
      expect(await ringlockIn(folder)('audit', 'verify', 'certificate.json', '--key', 'key')).toMatchObject({
        status: 0,
      });
    }
    const path = `${home}/work/${spent.length}`;
    const { verdict, isError } = await a.call('write_file', { path, content: 'once' });
    expect({ isError, decision: verdict.decision }).toEqual({ isError: false, decision: 'allow' });
    const { proof: _, ...entry } = JSON.parse(await get(board, `certificates/${verdict.certificate}`));
    expect(entry).toMatchObject({ id: verdict.certificate, decision: 'allow' });
    spent.push({ path, id: verdict.certificate, entry });
    await Promise.all([a.client.close(), b.client.close()]);
  };
}

test('bad bundles, power cuts in an update, and an update', {
  timeout: 120 * 60_000,
}, async () => {
  const card = await newCard();
  renameSync(changed(card.system, noStandIn), card.system);
  const parts = await output(inRepo('scripts/qemu/prepare'));
  const signer = { key: join(parts, 'update.key'), certificate: join(parts, 'update.pem') };
  const state = () => stateOf(card.image);

  // The card already holds these, since copying them over the emulated network would take minutes.
  const data = writeTree(scratch(), { 'servers/files.mjs': readFileSync(bundledServer()) });
  renameSync(await bundleOf(changed(card.system, { [bitstream]: 'the second' }), signer), join(data, 'good.raucb'));
  const place = ['-E', `offset=${layout('DATA_START')[0]}`, card.image, '700M'];
  run('mkfs.ext4', '-q', '-b', '4096', '-L', 'ringlock-data', '-d', data, ...place);

  await card.flash({
    authorized_keys: card.publicKey,
    'ringlock.yaml': JSON.stringify(config),
    'ringlock.d/once.json': JSON.stringify(rules),
  });
  let board = await card.boot();
  trust(await board.ssh('cat /boot/ringlock-ca.pem'));
  const expectLedger = await ledgerChecker(board);
  await expectLedger(board);

  // Bad bundles.
  const before = systemsDigest(card.image);
  for (const [bundle, cause] of await badBundles(signer))
    expect.soft(await board.sshFrom(bundle, 'ringlock-update').catch(({ stderr }) => stderr)).toMatch(cause);
  await board.ssh('sync');
  expect.soft(systemsDigest(card.image)).toBe(before);

  // A power cut while the system is written.
  const update = `${home}/good.raucb`;
  const installing = board.ssh(`ringlock-update ${update}`).catch(() => 'cut');
  const isBegun = () => readAt(card.image, layout('B_START')[0], 4096).some(Boolean);
  await expect.poll(isBegun, { ...patiently, interval: 20 }).toBe(true);
  await board.cutPower();
  expect([await installing, state()]).toEqual(['cut', 'A bad']);
  board = await card.boot();
  expect(board.screen()).toMatch(/System +A\n/);
  await expectLedger(board);

  // A power cut before the restart, and one in the trial.
  await board.ssh(`ringlock-update ${update}`);
  await board.cutPower();
  expect(state()).toBe('A try2');
  board = await card.powerOn();
  await board.until(/starting system B ringlock.trial.*Starting kernel/s);
  await board.cutPower();
  expect(state()).toBe('A try1');

  board = await card.boot();
  expect(board.screen()).toMatch(/System +B, started on trial/);
  await expectLedger(board);
  await expect.poll(state, patiently).toBe('B good');
  expect(await board.ssh(`cat ${bitstream}`)).toBe('the second');
});
