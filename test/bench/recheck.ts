// What a recheck and a merge add to a file's write, and how wide the gap is in which an outside change is still lost.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../support/paths.js';
import { files, serve, writeConfig } from '../support/serve.js';
import { cpuMicroseconds } from './gateway/measure.js';

const [warmUp, writes] = [2000, 2000];

/** Loaded into the server: times each write from just before the recheck reads the file to just after it is replaced. */
const timing = (log: string) => `
  const { appendFileSync, promises } = require('node:fs');
  const { readFile, rename } = promises;
  let readAt;
  promises.readFile = (...args) => ((readAt = performance.now()), readFile(...args));
  promises.rename = (...args) =>
    rename(...args).then(() => appendFileSync(${JSON.stringify(log)}, performance.now() - readAt + '\\n'));`;

function spread(values: number[]) {
  const sorted = values.toSorted((one, other) => one - other);
  const at = (share: number) => sorted[Math.floor(share * sorted.length)].toFixed(1);
  return `${at(0.5)} ms at the median, ${at(0.99)} ms at the 99th percentile`;
}

/** 10 kB, of which the first line is one agent's and the last is another's. */
const textOf = (first: number, last: number) =>
  [first, ...Array.from({ length: 200 }, (_, line) => `line ${line}`.padEnd(49)), last, ''].join('\n');

const cases = [
  { name: 'no recheck', settings: { recheck: false } },
  { name: 'recheck', settings: {} },
  { name: 'recheck and merge, with no conflict', settings: { on_stale: 'merge' } },
  { name: 'recheck and merge, each write merged', settings: { on_stale: 'merge' }, isShared: true },
];

for (const { name, settings, isShared } of cases) {
  const folder = scratchFolder();
  const [path, log, preload] = ['notes.txt', 'gaps', 'timing.cjs'].map((file) => join(folder.path, file));
  writeFileSync(path, textOf(0, 0));
  writeFileSync(preload, timing(log));
  const server = files(folder.path);
  const upstreams = { files: { ...server, args: ['--require', preload, ...server.args], ...settings } };
  const gateway = await serve(writeConfig(folder.path, { upstreams }));
  const agents = [await gateway.agent('a', 'files'), await gateway.agent('b', 'files')];
  for (const { call } of agents) await call('read_text_file', { path });

  const latencies = [];
  let cpu = 0;
  for (let count = 1; count <= warmUp + writes; count++) {
    const isSecond = isShared && count % 2 === 0;
    const content = isSecond ? textOf(0, count) : textOf(count, 0);
    const started = performance.now();
    const { isError, text, verdict } = await agents[Number(isSecond ?? false)].call('write_file', { path, content });
    if (isError || (isShared && count > 1 && !verdict.merged)) throw new Error(text);
    if (count > warmUp) latencies.push(performance.now() - started);
    if (count === warmUp) cpu = cpuMicroseconds(gateway.child.pid);
  }
  const ms = (cpuMicroseconds(gateway.child.pid) - cpu) / writes / 1000;
  console.log(`A write of 10 kB with ${name}: ${ms.toFixed(1)} ms of CPU, ${spread(latencies)}`);
  if (name === 'recheck') console.log(`The gap: ${spread(readFileSync(log, 'utf8').trim().split('\n').map(Number))}`);
  await gateway.stop();
  folder.remove();
}
