import { randomUUID } from 'node:crypto';
import { copyFileSync, cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parseDocument } from 'yaml';
import { runCounter, sourcesOf } from '../appliance/agents.js';
import { inRepo, officialServer, scratchFolder } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { agentsNamed, connect } from '../support/serve.js';
import { cleanRoot, emulatedCpu } from './clean-root.js';
import { standInMirror } from './nodes.js';
import { exec, timeout, userEnv } from './tools.js';

const data = '/var/lib/ringlock';
const config = `${data}/config/ringlock.yaml`;
const counters = ['a', 'b', 'c', 'd'];
const debs = {};
const out = scratchFolder();
afterAll(out.remove);

beforeAll(async () => {
  const args = ['--out', out.path, '--revision', '0test', ...(await standInMirror())];
  const env = { ...userEnv, DPKG_DEB_COMPRESSOR_LEVEL: '0' };
  const { stdout, stderr } = await exec(inRepo('scripts/deb'), args, { env });
  if (stderr.includes('EBADENGINE')) throw new Error(stderr);
  [debs.amd64, debs.arm64] = stdout.trim().split('\n');
}, timeout);

async function unpacked(deb: string) {
  const folder = join(scratch(), 'tree');
  await exec('dpkg-deb', ['--raw-extract', deb, folder]);
  return folder;
}

/** The same package as a later version. */
async function laterVersion(deb: string, file: string) {
  const folder = await unpacked(deb);
  await exec('sed', ['-i', 's/^Version: .*/&1/', join(folder, 'DEBIAN/control')]);
  await exec('dpkg-deb', ['-Znone', '--build', folder, file]);
}

/** The official filesystem server as one tarball, which npx can install with no network. */
async function filesServer() {
  const cwd = scratch();
  const outfile = join(cwd, 'main.mjs');
  await build({ entryPoints: [officialServer('filesystem')], outfile, bundle: true, platform: 'node', format: 'esm' });
  writeFileSync(join(cwd, 'package.json'), JSON.stringify({ name: 'files', version: '1.0.0', bin: 'main.mjs' }));
  return join(cwd, (await exec('npm', ['pack', '--silent'], { cwd })).stdout.trim());
}

async function rootWith(arch: 'amd64' | 'arm64') {
  const root = await cleanRoot(arch, (undo) => onTestFinished(undo, timeout));
  onTestFinished(async ({ task }) => {
    const log = arch === 'amd64' ? 'journalctl -u ringlock -n 40' : 'tail -n 40 /var/log/ringlock || true';
    if (task.result.state === 'fail') console.error(await root.sh(log));
  });
  copyFileSync(debs[arch], root.file('/opt/ringlock.deb'));
  expect(await root.sh('command -v node npm cc make || echo none')).toBe('none\n');
  const printed = await root.sh('apt-get install -y /opt/ringlock.deb');

  return {
    ...root,
    printed,
    read: (file: string) => readFileSync(root.file(file), 'utf8'),

    settings: () => root.sh(`cd ${data}; find config state/admin-token -type f | sort | xargs sha256sum`),

    configure(path: string[], value: unknown) {
      const document = parseDocument(readFileSync(root.file(config), 'utf8'));
      document.setIn(path, value);
      writeFileSync(root.file(config), document.toString());
    },

    /** Follows the printed steps, with one server that starts with npx and one with node. Gives the agent's token. */
    async setUp() {
      copyFileSync(await filesServer(), root.file(`${data}/servers/files.tgz`));
      for (const file of ['fixtures/shop.mjs', 'fixtures/shop.json', 'support/peer.mjs'])
        cpSync(inRepo(`test/${file}`), root.file(`${data}/servers/${file}`));
      const args = ['--offline', '-y', `--package=${data}/servers/files.tgz`, 'files', `${data}/work`];
      writeFileSync(root.file('/opt/.mcp.json'), JSON.stringify({ mcpServers: { files: { command: 'npx', args } } }));

      await root.sh(`cd /opt; install -o ringlock -m 600 .mcp.json ${data}/config/`);
      expect(await root.sh('ringlock import --wait 900 .mcp.json')).toMatch(/files +filesystem/);
      const shop = `${data}/servers/fixtures/shop`;
      await root.sh(`ringlock upstream add shop --wait 900 --rules ${shop}.json -- node ${shop}.mjs`);
      for (const [name, agent] of Object.entries(agentsNamed(counters))) this.configure(['agents', name], agent);
      return /rl_[\w-]+/.exec(await root.sh('ringlock agent add buyer'))[0];
    },

    async count(file: string) {
      const { total, verdicts } = await runCounter(`${root.url}/mcp/files`, `${data}/work/${file}`, counters, 5);
      expect(total).toBe(20);
      return verdicts;
    },

    /** Each call has a note of its own, since an exact repeat would get the first one's answer. */
    async pay(token: string, order: string) {
      const { client, call } = await connect(`${root.url}/mcp/shop`, token);
      const { verdict } = await call('pay', { order, note: randomUUID() });
      await client.close();
      return verdict.reason ?? verdict.decision;
    },
  };
}

describe.each(['amd64', 'arm64'])('the %s package', (arch) => {
  test('passes lintian', { timeout }, async () => {
    const checked = exec('lintian', ['--allow-root', '--tag-display-limit=0', '--fail-on=error,warning', debs[arch]]);
    expect(await checked.catch((error) => error)).toMatchObject({ stdout: '' });
    await checked;
  });

  test('has machine code for its processor alone, and a licence for all that it bundles', { timeout }, async () => {
    const tree = await unpacked(debs[arch]);
    const find = async (...args) => (await exec('find', ['usr', ...args], { cwd: tree })).stdout.trim().split('\n');
    const binaries = await find('-type', 'f', '(', '-name', '*.node', '-o', '-name', 'node', ')');
    expect(binaries.map((file) => basename(file)).sort()).toEqual(['better_sqlite3.node', 'node', 'ringlock.node']);
    const machine = { amd64: 62, arm64: 183 }[arch];
    for (const file of binaries) expect(readFileSync(join(tree, file)).readUInt16LE(18), file).toBe(machine);

    const copyright = readFileSync(join(tree, 'usr/share/doc/ringlock/copyright'), 'utf8');
    const bundled = await find('-regex', 'usr/lib/ringlock/\\(node_modules/\\(@[^/]*/\\)?[^/]*/\\)+package.json');
    expect(bundled.length).toBeGreaterThan(100);
    for (const file of bundled) {
      const { name, version } = JSON.parse(readFileSync(join(tree, file), 'utf8'));
      expect(copyright).toContain(`\n${name} ${version}: `);
    }
    const texts = copyright.match(/(?<=^ +)\/usr\/lib\/.*/gm);
    expect(texts).toContain('/usr/lib/ringlock/node/LICENSE');
    expect(texts.filter((file) => !existsSync(join(tree, file)))).toEqual([]);
  });
});

test('amd64, under systemd: install, serve, upgrade, remove, install again and purge', { timeout }, async () => {
  const root = await rootWith('amd64');
  const { sh, settings } = root;
  const admin = root.read(`${data}/state/admin-token`).trim();
  expect(root.printed).toMatch(/Ringlock is running\.[^]*admin-token[^]*import[^]*agent add[^]*ringlock-add-block/);
  expect(root.printed).not.toContain(admin);
  expect(await sh('systemctl is-enabled ringlock')).toBe('enabled\n');
  expect(await sh('stat -c %U /proc/$(systemctl show -P MainPID ringlock)')).toBe('ringlock\n');
  expect(await sh('systemd-analyze verify --man=no --recursive-errors=no ringlock.service')).toBe('');
  // The appliance's score, of 100. The unit says why the rest is left off.
  await sh('systemd-analyze security --threshold=29 ringlock.service');
  expect(await (await fetch(root.url)).text()).toContain('<title>');
  await sh('ringlock status --url http://127.0.0.1:8750 --token-file ../state/admin-token');

  // Ubuntu 22.04's own Node is too old for any server.
  await sh('ln -s /bin/false /usr/bin/node');
  const buyer = await root.setUp();
  expect(await sh('systemctl reload ringlock && ringlock doctor')).toMatch(/ok +(sandbox|launcher)/);
  await root.count('first');
  expect(await root.pay(buyer, 'one')).toBe('allow');
  expect(await root.pay(buyer, 'one')).toBe('spent');

  root.configure(['verifier', 'kind'], 'sim');
  const [before, pid] = [await settings(), await sh('systemctl show -P MainPID ringlock')];
  await laterVersion(debs.amd64, root.file('/opt/later.deb'));
  expect(await sh('apt-get install -y /opt/later.deb')).toMatch(/Ringlock is running\.(?![^]*Admin token)/);
  expect(await sh('systemctl show -P MainPID ringlock')).not.toBe(pid);
  expect(await settings()).toBe(before);
  expect([await root.pay(buyer, 'one'), await root.pay(buyer, 'two')]).toEqual(['spent', 'allow']);
  expect(sourcesOf(await root.count('second'))).toEqual(new Set(['sim']));

  await sh('apt-get remove -y ringlock');
  expect(await sh('systemctl is-active ringlock || true')).toBe('inactive\n');
  expect(existsSync(root.file('/usr/lib/ringlock'))).toBe(false);
  await sh('apt-get install -y /opt/later.deb');
  expect(await settings()).toBe(before);
  expect([await root.pay(buyer, 'one'), await root.pay(buyer, 'two')]).toEqual(['spent', 'spent']);
  await sh('ringlock doctor');
  expect(await sh('journalctl; cat /var/log/apt/term.log')).not.toMatch(new RegExp(`${admin}|${buyer}`));

  await sh('ringlock backup --config ringlock.yaml /var/tmp/ringlock; mv /var/tmp/ringlock /root/saved');
  expect(await sh('apt-get purge -y ringlock')).toContain(`Your own files in ${data} are kept`);
  expect(await sh('ls /root/saved')).toContain('.db');
  const left = await sh('find /etc /usr /var/lib -iname "*ringlock*"; ls /var/lib/ringlock /var/lib/ringlock/work');
  expect(left.split(/\s+/).filter(Boolean)).toEqual([
    data,
    `${data}:`,
    'servers',
    'work',
    `${data}/work:`,
    'first',
    'second',
  ]);
});

/** Starts the gateway as its unit would, where systemd cannot run. Gives the function that stops it. */
async function startByHand({ sh, read }: Awaited<ReturnType<typeof rootWith>>) {
  const setting = (key: string) =>
    new RegExp(`^${key}=(.*)`, 'm').exec(read('/usr/lib/systemd/system/ringlock.service'))[1];
  const asUser = `setpriv --reuid ${setting('User')} --regid ${setting('Group')} --clear-groups --no-new-privs`;
  await sh(': >/var/log/ringlock');
  const ended = sh(`echo $$ >/run/gateway; exec ${asUser} ${setting('ExecStart')} &>/var/log/ringlock`);
  // Emulated, an upstream may take longer than the gateway waits for it.
  const ready = [/"files".*upstream is up/, /"shop".*upstream is up/, /"msg":"listening/];
  const missing = () => ready.filter((line) => !line.test(read('/var/log/ringlock')));
  await Promise.race([ended, expect.poll(missing, { timeout: 600_000, interval: 500 }).toEqual([])]);
  return () => Promise.all([sh('kill $(cat /run/gateway)'), ended]);
}

test('arm64, on an emulated Cortex-A53: install, serve, upgrade, remove and install again', { timeout }, async () => {
  const root = await rootWith('arm64');
  const { sh, settings } = root;
  expect(await sh('dpkg --print-architecture; /usr/lib/ringlock/node/bin/node -p process.arch')).toBe('arm64\narm64\n');
  expect(root.printed).toContain('Ringlock is installed, and not running');
  expect(await sh('systemctl is-enabled ringlock')).toBe('enabled\n');

  // qemu-user cannot make the sandbox's namespaces. The emulated board runs that script on arm64.
  root.configure(['launcher'], ['env', emulatedCpu, `HOME=${data}/home`]);
  const buyer = await root.setUp();
  let stop = await startByHand(root);
  await root.count('first');
  expect([await root.pay(buyer, 'one'), await root.pay(buyer, 'one')]).toEqual(['allow', 'spent']);
  await stop();

  root.configure(['verifier', 'kind'], 'sim');
  const before = await settings();
  await laterVersion(debs.arm64, root.file('/opt/later.deb'));
  await sh('apt-get install -y /opt/later.deb');
  expect(await sh('dpkg-query -W ringlock')).toMatch(/-0test1\n/);
  stop = await startByHand(root);
  expect([await root.pay(buyer, 'one'), await root.pay(buyer, 'two')]).toEqual(['spent', 'allow']);
  expect(sourcesOf(await root.count('second'))).toEqual(new Set(['sim']));
  await stop();

  await sh('apt-get remove -y ringlock');
  expect(existsSync(root.file('/usr/lib/ringlock'))).toBe(false);
  expect(await settings()).toBe(before);
  await sh('apt-get install -y /opt/later.deb');
  stop = await startByHand(root);
  expect([await root.pay(buyer, 'one'), await root.pay(buyer, 'two')]).toEqual(['spent', 'spent']);
  await stop();
});

test("an upgrade respects the administrator's choices, and survives a broken configuration", { timeout }, async () => {
  const { sh, read } = await rootWith('amd64');
  const shared = `${data}/work ${data}/servers`;
  await sh(`echo 'nonsense: [' >${config}`);
  expect(await sh('dpkg -i /opt/ringlock.deb')).toContain('Ringlock is installed, and not running');
  expect(read(config)).toBe('nonsense: [\n');

  await sh(`rm ${config}; systemctl disable --now ringlock; chgrp staff ${shared}; chmod 2775 ${shared}`);
  // As an earlier npm install would leave it.
  await sh('ln -s /bin/false /usr/local/bin/ringlock');
  const printed = await sh('PATH=/usr/local/bin:$PATH dpkg -i /opt/ringlock.deb');
  expect(printed).toMatch(/\/usr\/local\/bin\/ringlock hides this package's command[^]*not running/);
  expect(await sh(`systemd-tmpfiles --create ringlock.conf; stat -c '%G %a' ${shared}`)).toBe('staff 2775\n'.repeat(2));
  expect(await sh('systemctl is-enabled ringlock || true')).toBe('disabled\n');
  await sh('systemctl start ringlock');

  // Anyone else gets the plain command, in their own folder.
  await sh('useradd --create-home ada; cd ~ada; runuser -u ada ringlock init; test -f ringlock.yaml');
  await expect(sh(`runuser -u ada cat ${data}/state/admin-token`)).rejects.toThrow('Permission denied');

  // A ledger on a disk of its own.
  await sh(`systemctl stop ringlock; mount --bind ${data}/state ${data}/state; dpkg --purge ringlock`);
  expect(await sh(`find ${data}`)).toBe(`${data}\n${data}/state\n`);
});

test("the block's firmware, and Ubuntu 24.04's profile, are put in place and taken away", { timeout }, async () => {
  const { sh, file } = await rootWith('amd64');
  // A .bit file's magic number, its four fields, and 16 bytes of content: padding, the sync word and two no-ops.
  const fields = Object.entries({
    a: 'ringlock;UserID=0XFFFFFFFF',
    b: 'xck26-sfvc784-2LV-c',
    c: '2026/01/01',
    d: '00:00:00',
  });
  const parts = [
    Buffer.from('00090ff00ff00ff00ff0000001', 'hex'),
    ...fields.map(([key, text]) => Buffer.from(`${key}\0${String.fromCharCode(text.length + 1)}${text}\0`)),
    Buffer.from('6500000010ffffffffaa9955662000000020000000', 'hex'),
  ];
  writeFileSync(file('/opt/my design.bit'), Buffer.concat(parts));
  const add = 'cd /opt; ringlock-add-block "my design.bit"';
  await expect(sh(add)).rejects.toThrow('not a Kria');
  await sh('mkdir /etc/dfx-mgrd');
  await sh('cd /opt; sed s/xck26/xczu1/ "my design.bit" >other.bit; echo xck26 >text.bit');
  await expect(sh('ringlock-add-block /opt/other.bit')).rejects.toThrow('not a .bit file for the K26');
  await expect(sh('ringlock-add-block /opt/text.bit')).rejects.toThrow('text.bit: bootgen cannot convert it');
  expect(existsSync(file('/usr/lib/firmware/xilinx'))).toBe(false);
  const steps = await sh(add);
  expect(steps).toContain('kind: hardware');
  expect(readFileSync(file('/usr/lib/firmware/ringlock.bin'), 'hex')).toContain('665599aa0000002000000020');
  expect(await sh('ls /usr/lib/firmware/xilinx/ringlock')).toBe('ringlock.bin\nringlock.dtbo\nshell.json\n');
  expect(await sh('systemctl daemon-reload; systemctl show -P After ringlock')).toContain('dev-ringlock.device');

  const choice = '/etc/dfx-mgrd/default_firmware';
  const choose = (printed: string) => sh(/2\. (.*)/.exec(printed)[1].replace('sudo ', ''));
  await choose(steps);
  expect(await sh(`cat ${choice}`)).toBe('ringlock\n');
  await sh(`rm ${choice}; echo amd >/opt/amd; update-alternatives --install ${choice} default_firmware /opt/amd 10`);
  await choose(await sh(add));
  expect(await sh(`cat ${choice} /opt/amd`)).toBe('ringlock\namd\n');

  await sh('rm -r /etc/systemd/system/ringlock.service.d; systemctl daemon-reload');
  await sh('install -D /dev/null /etc/apparmor.d/abi/4.0; dpkg -i /opt/ringlock.deb');
  expect(await sh('cat /etc/apparmor.d/ringlock-sandbox')).toContain('userns,');
  expect(await sh('stat -c "%U:%G %a" /usr/libexec/ringlock/sandbox')).toBe('root:ringlock 750\n');
  await sh(`${add}; dpkg --purge ringlock`);
  expect(await sh('find /etc -name "*ringlock*"; grep ringlock /var/lib/dpkg/statoverride || true')).toBe('');
  expect(existsSync(file(data))).toBe(false);
});
