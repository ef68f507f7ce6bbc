import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { block } from '../../app/verifier/registers.generated.js';
import { inRepo, scratchFolder } from '../support/paths.js';
import { scratch } from '../support/scratch.js';

const run = (program, ...args) => execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' }).trim();
const read = (path) => readFileSync(join(inRepo(''), path), 'utf8');
const recipeFolder = 'petalinux/meta-ringlock/recipes-ringlock/ringlock';

function write(file, content = '', mode = 0o644) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, content, { mode });
}

test('the overlay applies to the K26 device tree and puts the block where the block design does', () => {
  const folder = scratch();
  const [overlay, merged] = [join(folder, 'ringlock.dtbo'), join(folder, 'merged.dtb')];
  write(join(folder, 'ringlock.dtso'), run(inRepo('scripts/overlay')));
  run('make', '-C', inRepo('petalinux/system'), `BUNDLE=${folder}`, `BUILD=${folder}`, overlay);
  run('fdtoverlay', '-i', run(inRepo('scripts/qemu/k26-tree')), '-o', merged, overlay);

  const get = (...args) => run('fdtget', merged, ...args);
  const design = (name) => Number(read('hdl/vivado/device.tcl').match(`set ${name} (.*)`)[1]);
  const node = `${get('/__symbols__', 'amba')}/ringlock`;
  expect(get('-tu', node, 'reg')).toBe(`0 ${design('base_address')} 0 ${design('span')}`);
  expect(get(node, 'linux,uio-name')).toBe(block.uioName);
  expect(get(`${node}-clock`, 'clocks')).toBe(`${get(get('/__symbols__', 'zynqmp_clk'), 'phandle')} 71`);
  expect(get(get('/__symbols__', 'fpga_full'), 'firmware-name')).toBe('ringlock.bin');
  expect(read('petalinux/system/70-ringlock.rules')).toContain(`ATTR{name}=="${block.uioName}"`);
});

test('bootgen turns a .bit file into what the kernel loads', () => {
  const folder = scratch();
  const field = (key, text) => Buffer.from(`${key}\0${String.fromCharCode(text.length + 1)}${text}\0`);
  const header = { a: 'ringlock;UserID=0XFFFFFFFF', b: 'xck26-sfvc784-2LV-c', c: '2026/01/01', d: '00:00:00' };
  // The format's magic number, its four fields, and 16 bytes of content: padding, the sync word and two no-ops.
  const parts = [
    Buffer.from('00090ff00ff00ff00ff0000001', 'hex'),
    ...Object.entries(header).map(([key, text]) => field(key, text)),
    Buffer.from('6500000010ffffffffaa9955662000000020000000', 'hex'),
  ];
  const [bit, bin] = [join(folder, 'design.bit'), join(folder, 'ringlock.bin')];
  write(bit, Buffer.concat(parts));
  run('make', '-C', inRepo('petalinux/system'), `BITSTREAM=${bit}`, `BUILD=${folder}`, bin);
  expect(readFileSync(bin, 'hex')).toContain('665599aa0000002000000020');
});

test('every file that a recipe names is in the layer or staged by scripts/image', () => {
  const layer = inRepo('petalinux/meta-ringlock');
  const recipes = readdirSync(layer, { recursive: true }).filter((file) => /\.(bb|bbappend|inc)$/.test(file));
  const named = recipes.flatMap((recipe) => {
    const lines = readFileSync(join(layer, recipe), 'utf8').replace(/^LIC_FILES_CHKSUM.*/m, '');
    const names = lines.matchAll(/(?:file:\/\/|^require (?:\S+petalinux\/)?)([^\s;"]+)/gm);
    return [...names].map(([, name]) => ({ name, folder: dirname(join(layer, recipe)) }));
  });
  const isThere = ({ name, folder }) =>
    [folder, join(folder, 'files'), inRepo('petalinux')].some((place) => existsSync(join(place, name))) ||
    read('scripts/image').includes(`"$inputs/${name}"`);
  expect(named.map(({ name }) => name)).toEqual(
    expect.arrayContaining(['system', 'ringlock.cfg', 'system/layout.conf']),
  );
  expect(named.filter((file) => !isThere(file))).toEqual([]);
});

test("the recipe's licences are those of what it ships", () => {
  expect(read(`${recipeFolder}/ringlock.inc`)).toContain(createHash('md5').update(read('LICENSE')).digest('hex'));
  const declared = read(`${recipeFolder}/ringlock.bb`)
    .match(/^LICENSE = "(.*)"/m)[1]
    .split(' & ');
  const undeclared = Object.entries(JSON.parse(read('package-lock.json')).packages)
    .filter(
      ([, { dev, license = 'unstated' }]) => !dev && !license.split(/[()]| OR /).some((one) => declared.includes(one)),
    )
    .map(([name, { license }]) => `${name}: ${license}`);
  expect(undeclared).toEqual([]);
});

test('the shell scripts pass shellcheck', () => {
  const scripts = run('git', '-C', inRepo(''), 'ls-files', 'petalinux', 'scripts')
    .split('\n')
    .filter((file) => /^#!.*sh\n/.test(read(file)));
  expect(scripts).toContain('petalinux/system/sandbox');
  expect(
    spawnSync('shellcheck', ['--external-sources', ...scripts], { cwd: inRepo(''), encoding: 'utf8' }),
  ).toMatchObject({
    status: 0,
    stdout: '',
  });
});

describe('as the recipes install it', () => {
  const folder = scratchFolder();
  const root = join(folder.path, 'root');
  const unitFolder = join(root, 'usr/lib/systemd/system');
  afterAll(folder.remove);
  beforeAll(() => {
    const built = ['ringlock.node', 'better_sqlite3.node', 'ringlock.bin', 'ringlock.dtbo', 'system.scr'];
    for (const file of [...built, 'app/package.json']) write(join(folder.path, file));
    const places = [`BUNDLE=${folder.path}`, `BUILD=${folder.path}`, `DESTDIR=${root}`];
    run('make', '-C', inRepo('petalinux/system'), ...places, 'install-service', 'install-board', 'install-firmware');
  });

  test('the recipe enables every unit, and systemd finds no fault in them', () => {
    const units = readdirSync(unitFolder).filter((name) => name.endsWith('.service'));
    expect(
      read(`${recipeFolder}/ringlock.bb`)
        .match(/^SYSTEMD_SERVICE.*"(.*)"/m)[1]
        .split(' ')
        .sort(),
    ).toEqual(units);
    for (const program of ['bin/sh', 'bin/bash', 'usr/bin/rmdir', 'usr/bin/umount'])
      write(join(root, program), '', 0o755);
    for (const unit of ['sysinit.target', 'sys-kernel-config.mount']) {
      write(join(unitFolder, unit), readFileSync(join('/lib/systemd/system', unit)));
    }
    const verify = ['verify', '--recursive-errors=no', '--man=no', `--root=${root}`, ...units];
    expect(spawnSync('systemd-analyze', verify, { encoding: 'utf8' })).toMatchObject({ status: 0, stderr: '' });
  });

  test('systemd rates the exposure of the service 3.0 or better', () => {
    const rating = run('systemd-analyze', 'security', '--offline=true', join(unitFolder, 'ringlock.service'));
    expect(Number(rating.match(/Overall exposure level.*: ([\d.]+)/)[1])).toBeLessThanOrEqual(3);
  });

  test('the kernel finds the overlay and the bitstream where it is told to look', () => {
    const overlay = read('petalinux/system/load-fabric').match(/printf (\S+)/)[1];
    for (const file of [overlay, 'ringlock.bin', join(dirname(overlay), 'shell.json')]) {
      expect(existsSync(join(root, 'usr/lib/firmware', file)), basename(file)).toBe(true);
    }
  });
});
