import { execFileSync } from 'node:child_process';
import {
  closeSync,
  copyFileSync,
  mkdirSync,
  openSync,
  readFileSync,
  readSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';

export const mib = 2 ** 20;
export const run = (program, ...args) => execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' });

/** A setting of layout.conf, in bytes. */
export const layout = (name: string) =>
  readFileSync(inRepo('petalinux/system/layout.conf'), 'utf8')
    .match(`RINGLOCK_${name}="(.*)"`)[1]
    .split(' ')
    .map((size) => Number(size) * mib);

export function readAt(file: string, position: number, length: number) {
  const [descriptor, bytes] = [openSync(file, 'r'), Buffer.alloc(length)];
  readSync(descriptor, bytes, 0, length, position);
  closeSync(descriptor);
  return bytes;
}

export function writeAt(file: string, position: number, bytes: Buffer) {
  const descriptor = openSync(file, 'r+');
  writeSync(descriptor, bytes, 0, bytes.length, position);
  closeSync(descriptor);
}

/** The first copy of the boot state, such as "A try2". */
export const stateOf = (card: string) =>
  [...String(readAt(card, layout('STATE_COPIES')[0], 512)).matchAll(/=(\w+)/g)].map(([, value]) => value).join(' ');

export function writeTree(root: string, files: Record<string, string | Buffer>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content, { mode: 0o755 });
  }
  return root;
}

/** A small file system that holds `files`. */
export function systemWith(files: Record<string, string | Buffer>, change = (_root: string) => {}) {
  const [root, image] = [writeTree(scratch(), files), join(scratch(), 'system.img')];
  change(root);
  run('mkfs.ext4', '-q', '-b', '4096', '-O', '^has_journal', '-d', root, image, '4M');
  return image;
}

/** A copy of a system, with `files` added. */
export function changed(system: string, files: Record<string, string>) {
  const [copy, script, tree] = [join(scratch(), 'system.img'), join(scratch(), 'script'), writeTree(scratch(), files)];
  copyFileSync(system, copy);
  const folders = run('find', tree, '-mindepth', '1', '-type', 'd', '-printf', '/%P\n').trim().split('\n');
  const missing = folders.filter((folder) => !run('debugfs', '-R', `stat ${folder}`, copy));
  const writes = Object.keys(files).map((path) => `write ${tree}${path} ${path}`);
  writeFileSync(script, [...missing.map((folder) => `mkdir ${folder}`), ...writes].join('\n'));
  run('debugfs', '-w', '-f', script, copy);
  return copy;
}

export function cardWith(system: string) {
  const card = join(scratch(), 'card.img');
  run(inRepo('petalinux/tools/make-card'), system, card);
  return card;
}

export function newSigner(...options: string[]) {
  const [key, certificate] = [join(scratch(), 'update.key'), join(scratch(), 'update.pem')];
  const request = ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-subj', '/CN=Test', ...options];
  run('openssl', ...request, '-keyout', key, '-out', certificate);
  return { key, certificate };
}
