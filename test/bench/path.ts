// Counts the files and functions of the product that every write runs, on both threads, by V8's own call counts.
// Usage: scripts/bench path [--list]
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inRepo, scratchFolder } from '../support/paths.js';
import { files, serve, writeConfig } from '../support/serve.js';

/** Far more than any timer fires meanwhile, so that only what runs for each write reaches this count. */
const writes = 2000;

// The counts go by file, so the modules are not linked for this run.
execFileSync(inRepo('node_modules/.bin/tsc'), { cwd: inRepo('.') });
process.on('exit', () => execFileSync(inRepo('scripts/build-app')));

const folder = scratchFolder();
const [coverage, path] = [join(folder.path, 'coverage'), join(folder.path, 'notes.txt')];
const rule = {
  tool: 'write_file',
  action: 'allow',
  param_constraints: [{ param: 'content', deny_patterns: 'secret' }],
};
writeFileSync(join(folder.path, 'policy.yaml'), JSON.stringify({ version: 1, rules: [rule] }));
// A thread that is terminated writes no counts, so each writes its own when it is told to.
const preload = join(folder.path, 'counts.cjs');
writeFileSync(
  preload,
  `const timer = setInterval(() => {
    if (!require('node:fs').existsSync(__dirname + '/done')) return;
    clearInterval(timer);
    require('node:v8').takeCoverage();
  }, 100).unref();`,
);

const config = writeConfig(folder.path, { policy: 'policy.yaml', upstreams: { files: files(folder.path) } });
const gateway = await serve(config, { env: { NODE_V8_COVERAGE: coverage }, nodeOptions: ['--require', preload] });
const agent = await gateway.agent('a', 'files');
for (let count = 0; count < writes; count++) {
  const { isError, text } = await agent.call('write_file', { path, content: String(count) });
  if (isError) throw new Error(text);
}
writeFileSync(join(folder.path, 'done'), '');
await new Promise((resolve) => setTimeout(resolve, 2000));
await gateway.stop();

const byFile = new Map<string, Set<number>>();
for (const report of readdirSync(coverage)) {
  for (const { url, functions } of JSON.parse(readFileSync(join(coverage, report), 'utf8')).result) {
    const [, file] = /^(?!.*node_modules).*\/dist\/(.*)\.js$/.exec(url) ?? [];
    for (const { ranges } of file ? functions : []) {
      if (ranges[0].count >= writes) byFile.set(file, (byFile.get(file) ?? new Set()).add(ranges[0].startOffset));
    }
  }
}
folder.remove();

const rows = [...byFile].map(([file, { size }]) => ({ file, size })).sort((a, b) => a.file.localeCompare(b.file));
if (process.argv.includes('--list')) for (const { file, size } of rows) console.log(`${size}\tapp/${file}.ts`);
console.log(`One write runs ${rows.reduce((sum, { size }) => sum + size, 0)} functions in ${rows.length} files.`);
