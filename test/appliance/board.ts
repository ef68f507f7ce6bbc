import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { renameSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { promisify, stripVTControlCharacters } from 'node:util';
import { buildSync } from 'esbuild';
import { expect, onTestFailed, onTestFinished } from 'vitest';
import { inRepo, officialServer } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { changed, layout, writeTree } from './card.js';

export const patiently = { timeout: 20 * 60_000, interval: 500 };

export const output = async (program: string, ...args: string[]) =>
  (await promisify(execFile)(program, args)).stdout.trim();

async function freePorts(count: number) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => String(server.address().port));
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

/** The official filesystem server as one file, which the emulator copies and loads much sooner. */
export function bundledServer() {
  const outfile = join(scratch(), 'files.mjs');
  const banner = { js: 'import { createRequire } from "module"; const require = createRequire(import.meta.url);' };
  const entryPoints = [officialServer('filesystem')];
  buildSync({ bundle: true, minify: true, platform: 'node', format: 'esm', banner, entryPoints, outfile });
  return outfile;
}

export const units = '/etc/systemd/system';

/** The block's stand-in polls, so the board is never idle, and each second of its clock takes about ten. */
export const noStandIn = { [`${units}/ringlock-stand-in.service.d/off.conf`]: '[Unit]\nConditionPathExists=/nowhere' };

interface Wiring {
  /** Where the board is expected, if not at the address that DHCP gives. */
  address?: string;
  /** A file for every packet on its cable. */
  capture?: string;
}

/**
 * An SD card whose system also has the files `added`, and an operator's SSH key. The operator refuses a board whose host
 * key has changed.
 */
export async function newCard(added?: Record<string, string>) {
  const folder = scratch();
  const [image, system, key] = ['card.img', 'system.img', 'id'].map((name) => join(folder, name));
  await output(inRepo('scripts/qemu/system'), system);
  if (added) renameSync(changed(system, added), system);
  await output('ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', key);
  const sshOptions = [
    'BatchMode=yes',
    `IdentityFile=${key}`,
    `UserKnownHostsFile=${folder}/known_hosts`,
    'HostKeyAlias=board',
    'StrictHostKeyChecking=accept-new',
  ].flatMap((option) => ['-o', option]);

  const powerOn = (wiring: Wiring = {}) => start(image, ['-F', 'none', ...sshOptions], wiring);

  return {
    image,
    system,
    publicKey: await output('ssh-keygen', '-y', '-f', key),
    /** Writes the image, then drops `files` on the boot partition. The tests need a console login. */
    async flash(files: Record<string, string>) {
      const dropped = writeTree(scratch(), { 'board.yaml': 'console_login: true', ...files });
      await output(inRepo('scripts/qemu/flash'), image, dropped, system);
    },
    /** Gives the card a data partition that holds `folder`, which spares the first boot its search. */
    async fill(folder: string) {
      const place = ['-E', `offset=${layout('DATA_START')[0]}`, image, '700M'];
      await output('mkfs.ext4', '-q', '-b', '4096', '-L', 'ringlock-data', '-d', folder, ...place);
    },
    forgetHostKey: () => rmSync(join(folder, 'known_hosts')),
    powerOn,
    async boot(wiring?: Wiring) {
      const board = await powerOn(wiring);
      await board.started();
      return board;
    },
  };
}

async function start(image: string, sshOptions: string[], { address = '', capture }: Wiring) {
  const [port, sshPort] = await freePorts(2);
  const tap = capture ? ['-object', `filter-dump,id=tap,netdev=lan,file=${capture}`] : [];
  const qemu = spawn(inRepo('scripts/qemu/boot'), [image, port, sshPort, address, ...tap]);
  const exited = once(qemu, 'exit');
  async function cutPower() {
    qemu.kill('SIGKILL');
    await exited;
  }
  let raw = '';
  let cleared = 0;
  for (const stream of [qemu.stdout, qemu.stderr]) stream.on('data', (chunk) => (raw += chunk));
  const screen = () => stripVTControlCharacters(raw.slice(cleared)).replaceAll('\r', '');
  onTestFinished(cutPower);
  onTestFailed(() => console.error(stripVTControlCharacters(raw)));

  async function until(pattern: RegExp) {
    await expect.poll(() => qemu.exitCode !== null || pattern.test(screen()), patiently).toBe(true);
    expect(screen()).toMatch(pattern);
    return screen().match(pattern);
  }

  let commands = 0;
  /** Types a command into the root shell on the serial console, and gives what it printed. */
  async function run(command: string) {
    const mark = `mark${++commands}`;
    qemu.stdin.write(`echo ${mark}'<'; { ${command}; } 2>&1 | cat; echo ${mark}'>'\n`);
    return (await until(new RegExp(`${mark}<\\n(.*)${mark}>`, 's')))[1].trim();
  }

  /** Resolves once systemd has started everything. */
  async function started() {
    await until(/bash-\S+# /);
    await run('until systemctl is-system-running --wait | grep -qE "running|degraded"; do sleep 1; done');
  }

  const options = [...sshOptions, '-o', `Port=${sshPort}`];
  return {
    url: `https://localhost:${port}`,
    screen,
    clearScreen: () => {
      cleared = raw.length;
    },
    until,
    started,
    run,
    cutPower,
    ssh: (command: string) => output('ssh', ...options, 'root@127.0.0.1', command),
    /** As `ssh COMMAND <FILE`. */
    sshFrom: (file: string, command: string) =>
      output('sh', '-c', 'exec "$@" <"$0"', file, 'ssh', ...options, 'root@127.0.0.1', command),
    /** Until the power is cut, a port of the board's loopback leads to `host`. */
    async tunnel(port: number, host: string) {
      const forward = ['-o', 'ExitOnForwardFailure=yes', '-R', `127.0.0.1:${port}:${host}`];
      const ssh = spawn('ssh', [...options, ...forward, 'root@127.0.0.1', 'echo open; cat']);
      onTestFinished(() => void ssh.kill());
      expect(String(await once(ssh.stdout, 'readable').then(() => ssh.stdout.read()))).toBe('open\n');
    },
    upload: (file: string, to: string) => output('scp', '-r', ...options, file, `root@127.0.0.1:${to}`),
    download: (path: string, to: string) => output('scp', '-r', ...options, `root@127.0.0.1:${path}`, to),
  };
}
