// A new Debian 12 with no Node and no compiler, in namespaces of its own: its root is nobody outside, and its only
// network is its own loopback. Setting it up takes root.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { inRepo, scratchFolder } from '../support/paths.js';
import { cached, exec } from './tools.js';

const firstId = 1_900_000_000;
const packages = { amd64: 'systemd,systemd-sysv,dbus,bubblewrap,xilinx-bootgen', arm64: 'systemd,bubblewrap' };
const inRoot = ['bash', '--norc', '-c', readFileSync(inRepo('test/packaging/in-root'), 'utf8'), 'in-root'];
const path = 'PATH=/usr/sbin:/usr/bin:/sbin:/bin';
/** The Kria's processor, which also lacks the features that are slow to emulate. */
export const emulatedCpu = 'QEMU_CPU=cortex-a53';

/** Unpacked and not installed, since Debian's package would register itself with the machine's kernel. */
const qemu = () =>
  cached('qemu-user-static', async (cwd) => {
    await exec('apt-get', ['-qq', '-o', 'APT::Sandbox::User=root', 'download', 'qemu-user-static'], { cwd });
    const unpack =
      'dpkg-deb --fsys-tarfile *.deb | tar -x --strip-components 3 ./usr/bin/qemu-aarch64-static && rm *.deb';
    await exec('sh', ['-c', unpack], { cwd });
  });

/** Starts a program that prints when it is ready, and gives it with the function that ends it. */
async function start([program, ...args]: string[], cwd: string) {
  const child = spawn(program, args, { cwd });
  const complaints = text(child.stderr);
  const closed = once(child, 'close');
  const failed = closed.then(async () => Promise.reject(new Error(`${program} ended: ${await complaints}`)));
  await Promise.race([once(child.stdout, 'data'), failed]);
  const stop = async () => {
    child.kill('SIGKILL');
    await closed;
  };
  return { pid: child.pid, closed, stop };
}

/** systemd needs a control group to manage. This one is inside the test's own. */
async function controlGroup() {
  const [mount] = (await exec('findmnt', ['-n', '-o', 'TARGET', '-t', 'cgroup2'])).stdout.split('\n');
  const [, own] = /^0::(.*)$/m.exec(readFileSync('/proc/self/cgroup', 'utf8'));
  const group = join(mount, own, `ringlock-test-${process.pid}`);
  mkdirSync(group);
  await exec('chown', ['-R', `${firstId}:${firstId}`, group]);
  return group;
}

const relay = `net.createServer((outside) => {
  const inside = net.connect(8750, '127.0.0.1');
  stream.pipeline(outside, inside, outside, () => {});
}).listen('gateway.sock', () => console.log('ready'))`;

/** On amd64 systemd runs in it. Under qemu-user it cannot, so an arm64 root starts nothing. */
export async function cleanRoot(arch: 'amd64' | 'arm64', onFinished: (undo: () => unknown) => void) {
  if (process.getuid() !== 0 || process.arch !== 'x64') throw new Error('a clean root needs root, on an x64 machine');
  const { path: cwd, remove } = scratchFolder();
  onFinished(remove);
  await exec('chown', [`${firstId}:${firstId}`, cwd]);
  await exec('chmod', ['755', cwd]);
  if (arch === 'arm64') copyFileSync(join(await qemu(), 'qemu-aarch64-static'), join(cwd, 'qemu'));

  const users = await start(['unshare', '--user', 'sh', '-c', 'echo ready; exec cat'], cwd);
  onFinished(users.stop);
  for (const map of ['uid_map', 'gid_map']) await writeFile(`/proc/${users.pid}/${map}`, `0 ${firstId} 65536`);
  const enter = ['--user', `--target=${users.pid}`, 'env', '-i', path, emulatedCpu, 'unshare', '--mount'];

  const image = await cached(`root-${arch}-${packages[arch]}`, async (folder) => {
    await exec('nsenter', [...enter, ...inRoot, 'bootstrap', arch, packages[arch]], { cwd });
    await exec('mv', ['root.tar', folder], { cwd });
  });
  copyFileSync(join(image, 'root.tar'), join(cwd, 'root.tar'));

  const group = await controlGroup();
  onFinished(() => exec('find', [group, '-depth', '-type', 'd', '-delete']));
  const inGroup = ['sh', '-c', 'echo $$ >"$0/cgroup.procs" && exec "$@"', group];
  const apart = ['--net', '--pid', '--ipc', '--uts', '--cgroup', '--fork', '--kill-child'];
  const init = arch === 'amd64' ? ['/lib/systemd/systemd', '--log-target=journal'] : ['cat'];
  const parent = await start([...inGroup, 'nsenter', ...enter, ...apart, ...inRoot, 'boot', arch, ...init], cwd);
  const pid = readFileSync(`/proc/${parent.pid}/task/${parent.pid}/children`, 'utf8').trim();
  onFinished(async () => {
    // The end of its first process ends all that run in the root, and only then does the parent return.
    process.kill(Number(pid), 'SIGKILL');
    await parent.closed;
  });

  const bridge = await start(['nsenter', '--net', `--target=${pid}`, process.execPath, '-e', relay], cwd);
  onFinished(bridge.stop);
  const server = createServer((client) => {
    const gateway = connect(join(cwd, 'gateway.sock'));
    for (const [from, to] of [
      [client, gateway],
      [gateway, client],
    ])
      from.on('error', () => to.destroy()).pipe(to);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onFinished(() => void server.close());

  /** Runs a command line as root, and gives all that it printed. */
  async function sh(line: string) {
    const shell = [
      'env',
      '-i',
      path,
      emulatedCpu,
      'HOME=/root',
      'bash',
      '--norc',
      '-ec',
      `exec 2>&1 </dev/null; ${line}`,
    ];
    const { stdout } = await exec('nsenter', ['--all', `--target=${pid}`, ...shell]).catch((error) => {
      throw new Error(`${line}\nexited with ${error.code}:\n${error.stdout}${error.stderr}`);
    });
    return stdout;
  }
  if (arch === 'amd64') await sh('until [ -S /run/dbus/system_bus_socket ]; do sleep 0.1; done');

  return {
    sh,
    /** Leads to port 8750 of its loopback. */
    url: `http://127.0.0.1:${server.address().port}`,
    /** Where one of its files is, from outside. */
    file: (inside: string) => join(cwd, 'root', inside),
  };
}
