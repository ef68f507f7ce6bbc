// Each module that Node loads costs a millisecond, and a gateway has 500. So the programs whose start matters are linked
// into a few files, which take the place of their first module in dist/.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { build } from 'esbuild';

const gateways = ['cli/proxy', 'cli/stdio-serve', 'daemon/run', 'worker/thread'];
/** The packages that every start needs. The others are loaded from node_modules, when they are wanted. */
const linkedPackages = ['birpc', 'diff', 'jsonc-parser', 'lru-cache', 'pino', 're2js', 'yaml', 'zod'];
/** The command has loaded these already, and a copy would have a class or a state of its own. */
const sharedModules = /(base\/error|\.\/error|\.\/spawn)\.js$/;

const boundary = {
  name: 'boundary',
  setup(linker) {
    linker.onResolve({ filter: /./ }, ({ path, importer, resolveDir, kind }) => {
      if (kind === 'entry-point' || !importer.startsWith(resolve('app'))) return undefined;
      if (!path.startsWith('.')) return linkedPackages.includes(path) ? undefined : { external: true };
      // Every output is one folder deep.
      const shared = sharedModules.test(path) && join(resolveDir, path).split('/').slice(-2).join('/');
      return shared ? { path: `../${shared}`, external: true } : undefined;
    });
  },
};

const common = { bundle: true, platform: 'node', format: 'esm', outbase: 'app', outdir: 'dist', logLevel: 'warning' };
await build({ ...common, entryPoints: ['app/hooks/command.ts'], packages: 'external' });
const { metafile } = await build({
  ...common,
  entryPoints: gateways.map((name) => `app/${name}.ts`),
  splitting: true,
  chunkNames: 'chunks/[name]-[hash]',
  plugins: [boundary],
  preserveSymlinks: true,
  // jsonc-parser's "main" hides its imports from a linker.
  mainFields: ['module', 'main'],
  banner: {
    js: "import { createRequire as requireIn } from 'node:module'; const require = requireIn(import.meta.url);",
  },
  metafile: true,
});

for (const file of readdirSync('dist/chunks'))
  if (!metafile.outputs[`dist/chunks/${file}`]) rmSync(`dist/chunks/${file}`);

// The chunks hold copies of these packages, and their licences ask to travel with them.
const copied = Object.keys(metafile.inputs).flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []);
const licences = [...new Set(copied)].sort().map((folder) => {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  return `${name} ${version}, ${license}\n\n${file ? readFileSync(join(folder, file), 'utf8') : ''}`;
});
writeFileSync('dist/chunks/LICENSES.txt', licences.join('\n\n'));
