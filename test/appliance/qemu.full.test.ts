import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ringlockIn } from '../support/cli.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { agentsNamed, connect } from '../support/serve.js';
import { agentAt, runCounter, sourcesOf, trust } from './agents.js';
import { bundledServer, newCard, patiently } from './board.js';

const home = '/var/lib/ringlock';
const counter = `${home}/work/counter`;
const names = ['a', 'b', 'c', 'd'];
const server = `${home}/servers/files.mjs`;
const property = (name) => `systemctl show --value --property ${name} ringlock`;

const dropped = {
  // The stand-in shares the one core.
  verifier: { kind: 'hardware', required: true, round_timeout: 5 },
  agents: agentsNamed(names),
  upstreams: {
    files: { command: 'node', args: [server, `${home}/work`], rules: 'filesystem' },
    anywhere: { command: 'node', args: [server, '/var', '/dev', '/proc'] },
  },
};

/** The manual, from an empty card to a connected agent. Gives the admin token. */
async function firstBoot(card) {
  await card.flash({ authorized_keys: `\ufeff${card.publicKey}\r\n\r\n` });
  const board = await card.boot();
  const adminToken = board.screen().match(/Admin token +(rl_\S+)/)[1];
  expect(board.screen()).toMatch(/Block +\/dev\/uio0/);
  expect(await board.run('systemctl is-active ringlock; systemctl --failed --no-legend')).toBe('active');
  expect(await board.run(`journalctl | grep -c -e ${adminToken}`)).toBe('0');
  expect(await board.run('journalctl -b _PID=1')).toContain('Using hardware watchdog');
  await expect
    .poll(() => board.run('avahi-browse --resolve --terminate --parsable _mcp._tcp'), patiently)
    .toMatch(/;ringlock\.local;[^;]+;8750;.*"path=\/mcp"/);

  await board.upload(bundledServer(), server);
  trust(await board.ssh('cat /boot/ringlock-ca.pem'));
  const [token] = (await board.ssh('ringlock agent add builder && systemctl reload ringlock')).match(/rl_\S+/);
  const greeting = async () => {
    const { client } = await connect(`${board.url}/mcp`, token);
    await client.close();
    return client.getServerVersion();
  };
  await expect.poll(greeting, patiently).toMatchObject({ name: 'ringlock' });
  await board.run('sync');
  await board.cutPower();
  return adminToken;
}

async function expectCounter(board) {
  expect(await board.run(`cat /proc/$(${property('MainPID')})/maps`)).toContain('/dev/uio0');
  const { total, verdicts } = await runCounter(`${board.url}/mcp/files`, counter, names, 10);
  expect(total).toBe(40);
  expect(verdicts.some(({ reason }) => reason === 'stale')).toBe(true);
  expect(sourcesOf(verdicts)).toEqual(new Set(['sim']));
}

async function expectSandbox(board) {
  const pid = await board.run(property('MainPID'));
  const hidden = [`${home}/state/audit.key`, `${home}/state/ledger.db`, '/dev/uio0', `/proc/${pid}/environ`];
  expect((await board.run(`ls ${hidden.join(' ')}`)).split('\n').sort()).toEqual(hidden.toSorted());
  const agent = await agentAt(`${board.url}/mcp/anywhere`, 'a');
  expect((await agent.call('read_text_file', { path: counter })).isError).toBe(false);
  for (const path of hidden)
    expect((await agent.call('read_text_file', { path })).text).toMatch(/ENOENT|does not exist/);
}

/** The restore is the manual's own text, which first deletes the configuration and the state. */
async function backUpAndRestore(board) {
  const saved = scratch();
  await board.ssh('ringlock backup --config ringlock.yaml /tmp/backup');
  for (const path of ['/tmp/backup', `${home}/config`, `${home}/state/tls`]) await board.download(path, saved);
  await board.upload(saved, '/tmp/saved');
  const [steps] = readFileSync(inRepo('docs/appliance.md'), 'utf8').match(/^systemctl stop ringlock\n[^`]+/m);
  expect(await board.ssh(`set -e\n${steps}`)).toContain('Restored');
}

async function expectWatchdog(board) {
  const [fedAt, restarts] = [property('WatchdogTimestampMonotonic'), property('NRestarts')];
  const earlier = await board.run(fedAt);
  await expect.poll(() => board.run(fedAt), patiently).not.toBe(earlier);
  expect(await board.run(restarts)).toBe('0');
  await board.run(`kill -STOP $(${property('MainPID')})`);
  await expect.poll(() => board.run(`sleep 5; ${restarts}; systemctl is-active ringlock`), patiently).toBe('1\nactive');
}

test('first boot, flashing again, contending agents, a power cut, a restore and a hang', {
  timeout: 90 * 60_000,
}, async () => {
  const folder = scratch();
  const card = await newCard();
  const headers = { authorization: `Bearer ${await firstBoot(card)}` };

  // The CA, the admin token and both SSH keys of the first boot must still hold.
  await card.flash({ 'ringlock.yaml': JSON.stringify(dropped), hostname: 'bench-3\r\n' });
  let board = await card.boot();
  const save = async (path, name) =>
    writeFileSync(join(folder, name), await (await fetch(`${board.url}/api/${path}`, { headers })).text());
  const verify = (name) => ringlockIn(folder)('audit', 'verify', name, '--key', 'key');
  expect(board.screen()).toContain('https://bench-3.local:8750/mcp');
  expect(await board.ssh('ls /boot')).toContain('ringlock.yaml.applied');
  await expectCounter(board);
  await expectSandbox(board);
  expect(await board.run('/usr/libexec/ringlock/what-works')).toBe('block\nlink\naddress');
  const diagnosis = await board.run('ringlock doctor');
  expect(diagnosis).toMatch(/ok +sandbox +upstreams cannot reach.*ok +block +\/dev\/uio0 answers as sim/s);
  expect(diagnosis).not.toContain('FAULT');

  await save('key', 'key');
  const agent = await agentAt(`${board.url}/mcp/files`, 'a');
  const { verdict } = await agent.call('write_file', { path: `${home}/work/last`, content: 'words' });
  await board.cutPower();

  board = await card.boot();
  await save(`certificates/${verdict.certificate}`, 'last.json');
  expect(readFileSync(join(folder, 'last.json'), 'utf8')).toMatch(/source\W+sim/);
  expect(await verify('last.json')).toMatchObject({ status: 0 });

  await backUpAndRestore(board);
  await save(`certificates/${verdict.certificate}`, 'restored.json');
  expect(await verify('restored.json')).toMatchObject({ status: 0 });
  await expectWatchdog(board);
});
