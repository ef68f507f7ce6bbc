// copyright.mjs TREE NODE_URL NODE_SHA256
// Prints the package's copyright file: each bundled work, its licence, and where in TREE that licence's text is.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const [tree, nodeUrl, nodeDigest] = process.argv.slice(2);
const app = '/usr/lib/ringlock';
const source = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

function entry([path, { version, license }]) {
  const folder = join(app, path);
  if (!license) throw new Error(`${path} declares no licence`);
  const texts = readdirSync(join(tree, folder)).filter((name) => /^(licen[cs]e|copying|notice)/i.test(name));
  const places = (texts.length > 0 ? texts : ['package.json']).map((name) => `\n    ${join(folder, name)}`);
  return `${path.split('node_modules/').at(-1)} ${version}: ${license}${places.join('')}`;
}

const packages = Object.entries(JSON.parse(source('package-lock.json')).packages).filter(
  ([path]) => path && existsSync(join(tree, app, path)),
);

console.log(`Ringlock: Apache-2.0. Copyright the Ringlock authors.
    /usr/share/common-licenses/Apache-2.0

Node.js, with npm and the libraries that it includes: MIT and others.
    ${app}/node/LICENSE
    From ${nodeUrl}
    SHA-256 ${nodeDigest}

Preact, uPlot and diff, in the console: MIT and BSD-3-Clause.
    ${app}/dist/console/page/LICENSES.txt

SQLite, in better-sqlite3: public domain.

node-addon-api, in ringlock.node:

${source('node_modules/node-addon-api/LICENSE.md').trim()}

The npm packages. Where one comes with no text, its package.json names the licence and the author.

${packages.map(entry).join('\n')}`);
