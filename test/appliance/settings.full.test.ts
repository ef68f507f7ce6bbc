import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startPuppet } from '../relay/remote.js';
import { startProxy } from '../relay/servers/proxy.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { agentsNamed } from '../support/serve.js';
import { agentAt, trust } from './agents.js';
import { newCard, noStandIn, patiently, units } from './board.js';
import { layout, mib, readAt, run, writeAt, writeTree } from './card.js';

const home = '/var/lib/ringlock';
const address = '10.0.2.40';

const timeServer = {
  '/opt/time-server.mjs': readFileSync(inRepo('test/appliance/time-server.mjs'), 'utf8'),
  [`${units}/time-server.socket`]: '[Socket]\nListenDatagram=127.0.0.1:123',
  [`${units}/time-server.service`]: '[Service]\nExecStart=node /opt/time-server.mjs',
  [`${units}/sockets.target.d/time-server.conf`]: '[Unit]\nWants=time-server.socket',
};

/** The emulated board has no fabric. In place of unloading it, the unit notes what the gateway is doing. */
const fabric = {
  [`${units}/ringlock-fabric.service.d/emulated.conf`]: `[Unit]
ConditionPathExists=
[Service]
ExecStart=
ExecStart=true
ExecStop=
ExecStop=sh -c 'systemctl show --value --property ActiveState ringlock >/run/at-unloading'`,
};

const bootPartition = (card) => ['-i', `${card.image}@@${layout('BOOT_START')[0]}`];
const reportOn = (card) => run('mtype', ...bootPartition(card), '::ringlock-status.txt');

function drop(card, files: Record<string, string | Buffer>) {
  const folder = writeTree(scratch(), files);
  run('mcopy', '-o', ...bootPartition(card), ...Object.keys(files).map((name) => join(folder, name)), '::');
}

/** A broadcast from port 68 to port 67. */
const hasDhcpRequest = (capture: string) => readFileSync(capture).includes(Buffer.from('ffffffff00440043', 'hex'));

/** What the console shows at each boot, before the gateway starts. */
async function report(board) {
  const [text] = await board.until(/^Ringlock\n.*\nSystem +A\n/ms);
  const [token, ca, code] = [/Admin token +(\S+)/, /CA SHA-256 +(\S+)/, /Reset +NOT done.*say: erase (\w+)/].map(
    (pattern) => text.match(pattern)?.[1],
  );
  return { text, token, ca, code };
}

test("the board's settings, unloading the fabric, a factory reset and a stopped boot", {
  timeout: 60 * 60_000,
}, async () => {
  const [proxy, server] = [await startProxy(), await startPuppet()];
  // Only the proxy can reach this name.
  const url = server.url.replace('127.0.0.1', 'workstation.test');
  const capture = join(scratch(), 'cable.pcap');
  const card = await newCard({ ...noStandIn, ...timeServer, ...fabric });
  await card.fill(writeTree(scratch(), { 'servers/kept': '' }));
  await card.flash({
    authorized_keys: card.publicKey,
    'factory-reset.txt': 'erase 00000000',
    'board.yaml': JSON.stringify({
      network: { address: `${address}/24`, gateway: '10.0.2.2' },
      time_servers: ['127.0.0.1'],
      proxy: proxy.url.replace(proxy.host, '127.0.0.1:3128'),
      console_login: true,
    }),
    'ringlock.yaml': JSON.stringify({
      verifier: { kind: 'software' },
      agents: agentsNamed(['a']),
      upstreams: { far: { url, proxy: 'env' } },
    }),
  });
  let board = await card.boot({ address, capture });
  const first = await report(board);

  // The settings.
  expect(await board.run('id -un')).toBe('root');
  expect(first.text).toContain(`https://${address}:8750`);
  expect(await board.ssh('cat /proc/net/route')).toMatch(/\t00000000\t0202000A\t/);
  await expect.poll(() => board.ssh('sleep 2; date +%Y'), patiently).toBe('2035');
  trust(await board.ssh('cat /boot/ringlock-ca.pem'));
  await board.tunnel(3128, proxy.host);
  const call = async () => (await (await agentAt(`${board.url}/mcp/far`, 'a')).call('sleep', { seconds: 0 })).text;
  await expect.poll(call, { ...patiently, interval: 5000 }).toBe('slept');
  expect(proxy.seen).toContain(`POST ${url}`);
  expect(hasDhcpRequest(capture)).toBe(false);

  // The fabric.
  expect(await board.ssh('systemctl is-active ringlock ringlock-fabric')).toBe('active\nactive');
  expect(await board.ssh('systemctl stop ringlock-fabric; cat /run/at-unloading')).toBe('inactive');

  // A reset with a wrong code, on the card and by the command, and then with the right one.
  await expect(board.ssh('ringlock-reset erase 00000000')).rejects.toThrow(`ringlock-reset erase ${first.code}`);
  expect(await board.ssh(`ls ${home}/servers ${home}/state`)).toMatch(/kept.*ledger\.db/s);
  board.clearScreen();
  await board.ssh(`ringlock-reset erase ${first.code}`);
  const second = await report(board);
  expect(second.text).toContain('The board was reset');
  expect(second.token).not.toBe(first.token);
  expect(second.ca).not.toBe(first.ca);
  await board.started();
  await expect(board.ssh('true')).rejects.toThrow('HOST IDENTIFICATION HAS CHANGED');
  card.forgetHostKey();
  expect(await board.ssh(`ls ${home}/servers; grep -rl workstation ${home} /boot; sync`)).toBe('');
  await board.cutPower();

  // A stale code, no settings, and files as Windows saves them.
  drop(card, {
    'factory-reset.txt': `erase ${first.code}`,
    'board.yaml': '# console_login: true',
    authorized_keys: Buffer.from(`\ufeff${card.publicKey}\r\n`, 'utf16le'),
    'hostname.txt': 'bench',
  });
  board = await card.powerOn({ capture });
  const third = await report(board);
  expect(third).toMatchObject({ token: second.token, ca: second.ca, code: expect.not.stringMatching(first.code) });
  expect(third.text).toMatch(/hostname.txt was NOT applied.*NOT done/s);
  await board.until(/authorized_keys was NOT applied/);
  expect(hasDhcpRequest(capture)).toBe(true);
  const logins =
    'systemctl start ringlock-console; systemctl list-units --state=active --no-legend "*getty@*" "ringlock-con*"';
  expect(await board.ssh(logins)).toBe('');
  const withoutKeys = 'mount -o remount,rw /boot; rm /boot/authorized_keys; mount -o remount,ro /boot; sync';
  await expect(board.ssh(`${withoutKeys}; ringlock-reset`)).rejects.toThrow('also ends SSH access');
  await board.cutPower();

  // A stopped boot.
  const [data] = layout('DATA_START');
  writeAt(card.image, data, Buffer.alloc(4096));
  const damaged = readAt(card.image, data, 200 * mib);
  drop(card, { 'board.yaml': 'console_login: true' });
  board = await card.boot();
  for (const text of [board.screen(), reportOn(card)])
    expect(text).toMatch(
      /The boot has stopped.*hostname.txt was NOT applied.*The data partition is damaged. Nothing was formatted/s,
    );
  expect(await board.run('systemctl is-active ringlock; sync')).toBe('inactive');
  expect(readAt(card.image, data, damaged.length).equals(damaged)).toBe(true);
});
