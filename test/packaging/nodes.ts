import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inRepo } from '../support/paths.js';
import { cached, exec, userEnv } from './tools.js';

/** The environment of a user who has conda-forge's build of this Node, with the npm that comes with it. */
export async function envWithNode(version: string) {
  const folder = await cached(`conda-node-${version}`, (cwd) => {
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    return exec('micromamba', [
      'create',
      '--quiet',
      '--yes',
      '--prefix',
      `${cwd}/node`,
      ...channel,
      `nodejs=${version}`,
    ]);
  });
  const prefix = join(folder, 'node');
  // SQLite may have to compile, which is much quicker unoptimised.
  const quick = { CFLAGS: '-O0', CXXFLAGS: '-O0' };
  const env = { ...userEnv, ...quick, PATH: `${prefix}/bin:${userEnv.PATH}`, npm_config_nodedir: prefix };
  const { stdout } = await exec('node', ['--version'], { env });
  if (!stdout.startsWith(`v${version}.`)) throw new Error(`wanted Node ${version}, and got ${stdout}`);
  // The binding would first look for a binary on GitHub.
  return { ...env, npm_config_build_from_source: 'true' };
}

export const pinnedNode = /node-v([\d.]+)-/.exec(readFileSync(inRepo('packaging/deb/node.sha256'), 'utf8'))[1];
const npmVersion = '11.19.1';

async function unpack(spec: string, folder: string) {
  mkdirSync(folder, { recursive: true });
  const tarball = (await exec('npm', ['pack', '--silent', spec], { cwd: folder })).stdout.trim();
  await exec('tar', ['-xzf', tarball, '--strip-components=1'], { cwd: folder });
  rmSync(join(folder, tarball));
}

/**
 * The options of scripts/deb for a stand-in of nodejs.org, since tests reach only package registries. It has npm's
 * repack of the pinned release, laid out as the release is; conda-forge's build needs libraries that no Debian has.
 * Nobody vouches for a repack: never ship what this builds.
 */
export async function standInMirror() {
  const mirror = await cached(`node-mirror-${pinnedNode}-${npmVersion}`, async (folder) => {
    mkdirSync(join(folder, `v${pinnedNode}`));
    for (const arch of ['x64', 'arm64']) {
      const name = `node-v${pinnedNode}-linux-${arch}`;
      const tree = join(folder, name);
      await unpack(`node-linux-${arch}@${pinnedNode}`, tree);
      await unpack(`npm@${npmVersion}`, join(tree, 'lib/node_modules/npm'));
      for (const bin of ['npm', 'npx'])
        symlinkSync(`../lib/node_modules/npm/bin/${bin}-cli.js`, join(tree, 'bin', bin));
      const tarball = join(folder, `v${pinnedNode}`, `${name}.tar.gz`);
      await exec('tar', ['-cf', tarball, '--use-compress-program=gzip -1', name], { cwd: folder });
      const digest = createHash('sha256').update(readFileSync(tarball)).digest('hex');
      writeFileSync(join(folder, 'sums'), `${digest}  ${name}.tar.gz\n`, { flag: 'a' });
      rmSync(tree, { recursive: true });
    }
  });
  return ['--node-mirror', `file://${mirror}`, '--node-sums', join(mirror, 'sums')];
}
