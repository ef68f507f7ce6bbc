import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { promisify, stripVTControlCharacters } from 'node:util';
import { buildSync } from 'esbuild';
import { expect, onTestFailed, onTestFinished } from 'vitest';
import { inRepo, officialServer } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { writeTree } from './card.js';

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

/** An SD card, and an operator's SSH key. The operator refuses a board whose host key has changed. */
export async function newCard() {
  const folder = scratch();
  const [image, system, key] = ['card.img', 'system.img', 'id'].map((name) => join(folder, name));
  await output(inRepo('scripts/qemu/system'), system);
  await output('ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', key);
  const sshOptions = [
    'BatchMode=yes',
    `IdentityFile=${key}`,
    `UserKnownHostsFile=${folder}/known_hosts`,
    'HostKeyAlias=board',
    'StrictHostKeyChecking=accept-new',
  ].flatMap((option) => ['-o', option]);

  const powerOn = () => start(image, ['-F', 'none', ...sshOptions]);

  return {
    image,
    system,
    publicKey: await output('ssh-keygen', '-y', '-f', key),
    /** Writes the image, then drops `files` on the boot partition. The tests need a console login. */
    async flash(files: Record<string, string>) {
      const dropped = writeTree(scratch(), { 'board.yaml': 'console_login: true', ...files });
      await output(inRepo('scripts/qemu/flash'), image, dropped, system);
    },
    powerOn,
    async boot() {
      const board = await powerOn();
      await board.started();
      return board;
    },
  };
}

async function start(image: string, sshOptions: string[]) {
  const [port, sshPort] = await freePorts(2);
  const qemu = spawn(inRepo('scripts/qemu/boot'), [image, port, sshPort]);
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
    await until(/Starting kernel.*bash-\S+# /s);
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
    upload: (file: string, to: string) => output('scp', '-r', ...options, file, `root@127.0.0.1:${to}`),
    download: (path: string, to: string) => output('scp', '-r', ...options, `root@127.0.0.1:${path}`, to),
  };
}
