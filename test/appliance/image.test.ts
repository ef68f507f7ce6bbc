import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, truncateSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { cardWith, layout, mib, newSigner, run, systemWith, writeTree } from './card.js';

const read = (...path: string[]) => readFileSync(join(...path), 'utf8');
const attempt = (tool: string, ...args) => spawnSync(inRepo(`petalinux/tools/${tool}`), args, { encoding: 'utf8' });

/** What the recipe's report task wrote under the real BitBake, with the layers that the manual names. */
const resolved = read(inRepo('test/appliance/resolved.txt'));

/** The files that the recipes are to install, with the trees that the kernel's recipe names. */
function builtSystem(certificate: string, change = (_root: string) => {}) {
  const folder = scratch();
  run('make', '-C', inRepo('petalinux/system'), `BUILD=${folder}`, 'boot-script');
  const trees = read(inRepo('petalinux/meta-ringlock'), 'recipes-kernel/linux/linux-xlnx_%.bbappend').match(
    /\S+\.dtb/g,
  );
  const enabled = ['', '-card', '-console', '-fabric', '-provision'].map((name) => `ringlock${name}`);
  const empty = [
    ...['Image-6.6.40', ...trees.map((tree) => basename(tree))].map((name) => `boot/${name}`),
    ...['bin/node', 'bin/rauc', 'sbin/fancontrol', 'lib/firmware/ringlock.bin'].map((path) => `usr/${path}`),
    'usr/lib/firmware/xilinx/ringlock/ringlock.dtbo',
    ...['fancontrol', 'rauc', 'systemd-networkd', 'systemd-timesyncd'].map(
      (n) => `usr/lib/systemd/system/${n}.service`,
    ),
    ...enabled.map((name) => `etc/systemd/system/multi-user.target.wants/${name}.service`),
    'etc/systemd/system/sysinit.target.wants/ringlock-confirm.service',
  ];
  const files = {
    ...Object.fromEntries(empty.map((path) => [path, ''])),
    'boot/system.scr': readFileSync(join(folder, 'system.scr')),
    'etc/rauc/system.conf': read(inRepo('petalinux/system/rauc/system.conf')),
    'etc/rauc/ca.cert.pem': read(certificate),
    'usr/lib/ringlock/package.json': read(inRepo('package.json')),
  };
  return systemWith(files, (root) => {
    symlinkSync('Image-6.6.40', join(root, 'boot/Image'));
    change(root);
  });
}

/** A checkout with scripts/image, in which AMD's tools and scripts/bundle are stand-ins that record their calls. */
function workshop() {
  const root = scratch();
  const write = (path, content) => writeTree(root, { [path]: content });
  const tool = (name, more = '') => write(`bin/${name}`, `#!/bin/sh\necho ${name} "$@" >>${root}/calls\n${more}`);
  for (const path of ['scripts/image', 'petalinux']) cpSync(inRepo(path), join(root, path), { recursive: true });
  // One package that the product and a development tool both use.
  const manifest = { name: 'ringlock', version: '1.0.0', dependencies: { yaml: '*' }, devDependencies: { vite: '*' } };
  write('app/package.json', JSON.stringify(manifest));
  write('app/package-lock.json', '{}');
  write('app/node_modules/yaml/package.json', '{ "name": "yaml", "version": "2.0.0" }');
  write('scripts/bundle', `#!/bin/sh\nmkdir -p "$1" && cp -R ${root}/app "$1"`);
  write('dist/cli/main.js', '');
  write('ringlock.bit', '\0\tb\0xck26-sfvc784-2LV-c\0');
  write('yocto/conf/bblayers.conf', '');
  tool('bitbake-layers');
  const env = { PATH: `${root}/bin:${dirname(process.execPath)}:/usr/bin:/bin`, HOME: root };
  return {
    root,
    write,
    tool,
    builder: (name, { report = resolved, system = '' }) => {
      write('report', report);
      const [from, to] = [`cp ${root}/report`, `${root}/build/image`];
      tool(name, `case "$*" in *report*) ${from} ${to}/resolved ;; --graphviz*) ;; *) cp ${system} ${to} ;; esac`);
    },
    image: (...args) =>
      spawnSync('scripts/image', ['--bitstream', 'ringlock.bit', ...args], { cwd: root, env, encoding: 'utf8' }),
  };
}

test('every missing prerequisite is named before anything is built', () => {
  const { root, write, image } = workshop();
  write('ringlock.bit', '\0\tb\x007z020clg400\0');
  const mismatched = ['--key', newSigner().key, '--certificate', newSigner().certificate];
  const { status, stderr } = image('--petalinux', 'nowhere', ...mismatched);
  expect(status).toBe(1);
  expect(stderr).toMatch(
    /not the private key.*not a .bit file for the K26.*petalinux-build is not on PATH.*not a Peta/s,
  );
  expect(existsSync(join(root, 'build'))).toBe(false);
});

test('a certificate under which RAUC would refuse every update is refused first', () => {
  const authority = newSigner('-subj', '/CN=A company');
  const unfit = [
    newSigner('-addext', 'extendedKeyUsage=codeSigning'),
    newSigner('-CA', authority.certificate, '-CAkey', authority.key),
  ];
  for (const { key, certificate } of unfit) {
    const { stderr } = workshop().image('--yocto', 'yocto', '--key', key, '--certificate', certificate);
    expect(stderr).toContain('must be self-signed');
    const bundling = attempt('make-bundle', builtSystem(certificate), key, certificate, join(scratch(), 'bundle'));
    expect(bundling).toMatchObject({ status: 1, stderr: expect.stringContaining('signature verification failed') });
  }
});

test('a certificate whose key is elsewhere is not replaced', () => {
  const { root, write, builder, image } = workshop();
  builder('bitbake', {});
  write('.config/ringlock/update.pem', 'the only copy');
  expect(image('--yocto', 'yocto')).toMatchObject({ status: 1, stderr: expect.stringContaining('Restore the other') });
  expect(read(root, '.config/ringlock/update.pem')).toBe('the only copy');
});

test('a Yocto build yields a card, a signed update and a list of packages', () => {
  const { root, builder, image } = workshop();
  const { key, certificate } = newSigner();
  builder('bitbake', { system: builtSystem(certificate) });
  expect(image('--yocto', 'yocto', '--key', key, '--certificate', certificate)).toMatchObject({
    status: 0,
    stderr: '',
  });
  expect(read(root, 'calls').trim().split('\n')).toEqual([
    `bitbake-layers add-layer ${root}/petalinux/meta-ringlock`,
    'bitbake -c report ringlock-image',
    'bitbake --graphviz ringlock-image',
    'bitbake ringlock-image',
  ]);
  const stem = join(root, 'build/ringlock-sd');
  run('sh', '-c', 'xz -dc "$0" | cmp - "$1"', `${stem}.img.xz`, join(root, 'build/image/card.img'));
  expect(run('rauc', 'info', '--keyring', certificate, `${stem}.raucb`)).toMatch(/ringlock-k26.*verity.*system.img/s);
  expect(JSON.parse(read(`${stem}.cdx.json`)).components).toMatchObject([{ purl: 'pkg:npm/yaml@2.0.0' }]);
});

test('a wrong setting stops the build before it starts, and a wrong card leaves nothing to flash', () => {
  const { root, builder, image } = workshop();
  builder('bitbake', { report: resolved.replace(' lmsensors-fancontrol', '') });
  expect(image('--yocto', 'yocto').stderr).toContain('PACKAGE_INSTALL lacks lmsensors-fancontrol');
  expect(read(root, 'calls')).not.toContain('bitbake ringlock-image');
  builder('bitbake', { system: builtSystem(newSigner().certificate) });
  expect(image('--yocto', 'yocto')).toMatchObject({ status: 1, stderr: expect.stringContaining('would not trust') });
  expect(existsSync(join(root, 'build/ringlock-sd.img.xz'))).toBe(false);
});

test("a PetaLinux project gets the layer once, after the operator's own, and keeps one key", () => {
  const { root, write, tool, builder, image } = workshop();
  write('kv260/project-spec/configs/config', 'CONFIG_USER_LAYER_0="/mine"\nCONFIG_USER_LAYER_1=""\n');
  tool('petalinux-config');
  builder('petalinux-build', { report: resolved.replace('MACHINE zynqmp-generic', 'MACHINE xilinx-k26-kv') });
  const [first, again] = [1, 2].map(() => image('--petalinux', 'kv260', '--check'));
  expect(first).toMatchObject({ status: 0, stdout: expect.stringContaining('.config/ringlock/update.key') });
  expect(again).toMatchObject({ status: 0, stderr: expect.stringContaining('never tried with xilinx-k26-kv') });
  expect(again.stdout).not.toContain('update.key');
  expect(read(root, 'kv260/project-spec/configs/config')).toBe(
    `CONFIG_USER_LAYER_0="/mine"\nCONFIG_USER_LAYER_1="${root}/petalinux/meta-ringlock"\n`,
  );
});

test.each([
  [/IMAGE_FSTYPES .*/, 'IMAGE_FSTYPES wic', "IMAGE_FSTYPES is 'wic'"],
  [/init_manager .*/, 'init_manager sysvinit', "must be 'systemd'"],
  [/^IMAGE_FEATURES/m, 'IMAGE_FEATURES debug-tweaks', 'must not have debug-tweaks'],
  [/BAD_RECOMMENDATIONS .*/, 'BAD_RECOMMENDATIONS', 'lacks rauc-mark-good'],
])('a layer that changes %s is caught', (from, to, fault) => {
  const report = join(writeTree(scratch(), { report: resolved.replace(from, to) }), 'report');
  expect(attempt('check-resolved', report)).toMatchObject({ status: 1, stderr: expect.stringContaining(fault) });
});

describe('a finished card is refused', () => {
  function faultsOf({ system = (_root: string) => {}, card = (_file: string) => {} }) {
    const { certificate } = newSigner();
    const file = cardWith(builtSystem(certificate, system));
    card(file);
    const { status, stderr } = attempt('check-card', file, certificate);
    expect(status).toBe(1);
    return stderr.trim().split('\n');
  }

  test('without a name that the boot scripts load, or with a unit that confirms any system', () => {
    const system = (root) => {
      for (const name of ['Image-6.6.40', 'zynqmp-smk-k26-revA-sck-kr-g-revB.dtb']) rmSync(join(root, 'boot', name));
      mkdirSync(join(root, 'boot/Image-6.6.40'));
      writeTree(root, { 'usr/lib/systemd/system/rauc-mark-good.service': '' });
    };
    expect(faultsOf({ system })).toEqual(
      [/lacks \/boot\/Image$/, /lacks .*kr-g-revB.dtb$/, /rauc-mark-good/].map((fault) => expect.stringMatching(fault)),
    );
  });

  test('with another table, or no boot script, or if it would be flashed over more than system A', () => {
    const card = (file) => {
      truncateSync(file, layout('DATA_START')[0]);
      run('sfdisk', '--delete', file, '3');
      run('mdel', '-i', `${file}@@${layout('BOOT_START')[0]}`, '::boot.scr');
    };
    expect(faultsOf({ card })).toEqual(
      [/its table is/, /runs past system A/, /lacks Ringlock's boot.scr/].map((fault) => expect.stringMatching(fault)),
    );
  });

  test('or not made, if the system is larger than its partition', () => {
    const system = systemWith({});
    truncateSync(system, layout('SYSTEM_SIZE')[0] + mib);
    expect(attempt('make-card', system, join(scratch(), 'card.img')).stderr).toContain('has 1025 MiB');
  });
});
