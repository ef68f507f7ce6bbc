import { createHash, randomBytes } from 'node:crypto';
import { readFileSync, renameSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ringlockIn } from '../support/cli.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { agentsNamed } from '../support/serve.js';
import { agentAt, trust } from './agents.js';
import { bundledServer, newCard, noStandIn, output, patiently, units } from './board.js';
import { changed, layout, mib, newSigner, readAt, run, stateOf, systemWith, writeAt, writeTree } from './card.js';

const home = '/var/lib/ringlock';
const server = `${home}/servers/files.mjs`;
const bitstream = '/usr/lib/firmware/xilinx/ringlock/ringlock.bin';

const config = {
  verifier: { kind: 'software' },
  agents: agentsNamed(['a', 'b']),
  upstreams: { files: { command: 'node', args: [server, `${home}/work`], rules: 'ringlock.d/once.json' } },
};
const rules = { consume: [{ tool: 'write_file', resource: 'file/{path}', hold: 'once' }] };

/** A drop-in that runs `command` early in the boot, on the try that leaves the card's state at `state`. */
const onTry = (state: 'try1' | 'tried', command: string) => ({
  [`${units}/systemd-tmpfiles-setup.service.d/${state}.conf`]: `[Service]
TimeoutSec=infinity
ExecStartPre=bash -c 'if dd if=/dev/vda skip=${layout('STATE_COPIES')[0] / 512} count=1 | grep -aq ${state}; then ${command}; fi'`,
});

const hanging = {
  // A healthy system is confirmed after about 45 s.
  [`${units}/ringlock-confirm.service.d/sooner.conf`]: '[Service]\nRuntimeMaxSec=65',
  // The gateway serves, but never says that its store answers.
  [`${units}/ringlock.service.d/silent.conf`]: '[Service]\nEnvironment=WATCHDOG_USEC=0',
  ...onTry('tried', 'echo The boot is stuck >/dev/console; sleep infinity'),
};

const crashing = {
  // The boot script's 5 s before the restart would take the emulator minutes, so they are cut if they are in force.
  ...onTry('try1', 'cd /proc; grep -qx 5 sys/kernel/panic && echo -1 >sys/kernel/panic; echo c >sysrq-trigger'),
  // systemd freezes when it crashes. The emulated board's watchdog is a module, so it is started late.
  ...onTry('tried', 'until grep -qx active /sys/class/watchdog/watchdog0/state; do sleep 1; done; kill -ABRT 1'),
};

async function bundleOf(system: string, { key, certificate }) {
  const bundle = join(scratch(), 'update.raucb');
  await output(inRepo('petalinux/tools/make-bundle'), system, key, certificate, bundle);
  return bundle;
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

/** Waits for system B to start by itself, after two tries of A in which the console showed `symptoms`. */
async function expectFallback(board, symptoms: RegExp) {
  const [, tries] = await board.until(/^(.*)starting system B/s);
  expect(tries.match(/starting system A ringlock.trial/g)).toHaveLength(2);
  expect(tries).toMatch(symptoms);
  board.clearScreen();
  await board.started();
  expect(board.screen()).toMatch(/System +B. The update in A did NOT become healthy/);
}

test('bad bundles, power cuts in an update, an update, and four systems that hang', {
  timeout: 120 * 60_000,
}, async () => {
  const card = await newCard(noStandIn);
  const parts = await output(inRepo('scripts/qemu/prepare'));
  const signer = { key: join(parts, 'update.key'), certificate: join(parts, 'update.pem') };
  const state = () => stateOf(card.image);

  // The card already holds these, which is sooner than the emulated network.
  const data = writeTree(scratch(), { 'servers/files.mjs': readFileSync(bundledServer()) });
  for (const [name, files] of Object.entries({ good: { [bitstream]: 'the second' }, hanging }))
    renameSync(await bundleOf(changed(card.system, files), signer), join(data, `${name}.raucb`));
  await card.fill(data);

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
  expect(isBegun()).toBe(false);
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
  // It is not confirmed while it lacks the network that its predecessor had.
  await board.run('networkctl down eth0');
  const verdict = () => board.run('sleep 5; journalctl -u ringlock-confirm -o cat');
  await expect.poll(verdict, patiently).toMatch(/worked before the update|marked slot/);
  expect(state()).toBe('A tried');
  await board.run('networkctl up eth0; /usr/lib/systemd/systemd-networkd-wait-online --any');
  await expectLedger(board);
  await expect.poll(state, patiently).toBe('B good');
  expect(await board.ssh(`cat ${bitstream}`)).toBe('the second');

  // An update whose gateway never becomes healthy, and whose second try hangs in a unit. The power stays on.
  board.clearScreen();
  await board.ssh(`ringlock-update ${home}/hanging.raucb`);
  await board.started();
  expect(board.screen()).toMatch(/System +A, started on trial/);
  await expectLedger(board);
  await expectFallback(board, /The boot is stuck/);
  await expectLedger(board);

  // Going back by choice, to a system whose kernel panics, and whose systemd then hangs.
  writeAt(card.image, layout('A_START')[0], readFileSync(changed(card.system, crashing)));
  board.clearScreen();
  await board.ssh(
    'rauc status mark-active other && systemd-run --on-active=2 --timer-property=AccuracySec=1 systemctl reboot',
  );
  // Unlike software, the watchdog resets the board without a word.
  await expectFallback(board, /Kernel panic.*ringlock.trial.*watchdog did not stop(?!.*Restarting system)/s);
  await expectLedger(board);
  expect([state(), await board.ssh(`cat ${bitstream}`)]).toEqual(['B tried', 'the second']);
});
