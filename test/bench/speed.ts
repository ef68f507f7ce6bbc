// The gateway's cost beside a bare relay and two gateways that check nothing, and then under hard conditions.
// Arguments name the parts to run. With --chart it redraws docs/speed.svg. TURNS sets the turns of each entrant.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { inRepo, scratchFolder } from '../support/paths.js';
import { connectAgents, drive, work } from './gateway/agents.js';
import { chart } from './gateway/chart.js';
import { seedLargeLedger } from './gateway/large-ledger.js';
import { compare, type Entrant, peakMebibytes, withEntrants } from './gateway/measure.js';
import { besideGreedy, besideWaiters, queues } from './gateway/queues.js';
import { startUpTimes } from './gateway/start-up.js';
import {
  fixture,
  startBareRelay,
  startDurableRelay,
  startMcpProxy,
  startRinglock,
  startStoringRelay,
  startSupergateway,
} from './gateway/subjects.js';

const { values, positionals } = parseArgs({ options: { chart: { type: 'boolean' } }, allowPositionals: true });

function printMemory(title: string, entrants: Entrant[]) {
  console.log(`\n${title}`);
  console.table(Object.fromEntries(entrants.map((each) => [each.name, { MiB: Math.round(peakMebibytes(each)) }])));
}

const peers = () =>
  withEntrants([startDurableRelay, startBareRelay, startRinglock, startMcpProxy, startSupergateway], async (all) => {
    const entrants = all.slice(1);
    const read = await compare('A read', entrants, work.read);
    const write = await compare('A write, which only Ringlock arbitrates and certifies', all, work.write);
    printMemory('Peak memory, after reads and writes', entrants);
    const large = await compare('A 1 MB result', entrants, work.large);
    printMemory('Peak memory, after 1 MB results too', entrants);
    const file = values.chart ? inRepo('docs/speed.svg') : inRepo('dist/speed.svg');
    const panels = { 'A read': read, 'A write (only Ringlock arbitrates it)': write, 'A 1 MB result': large };
    writeFileSync(file, chart(panels));
    console.log(`The chart is in ${file}`);
  });

/** What the promises and the stored format cost by themselves. */
const floors = () =>
  withEntrants([startBareRelay, startDurableRelay, startStoringRelay, startRinglock], async (entrants) => {
    const [bare, durable, ...others] = entrants;
    await compare('A read, beside a relay that only checks and stores it', [bare, ...others], work.read);
    await compare('A write, beside a relay that only checks and stores it', [durable, ...others], work.write);
    printMemory('Peak memory', entrants);
  });

async function tracing() {
  const collector = createServer((request, response) => request.resume().on('end', () => response.end()));
  await once(collector.listen(0, '127.0.0.1'), 'listening');
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}` };
  await withEntrants([startRinglock, () => startRinglock({ name: 'tracing every call', env })], async (entrants) => {
    await compare('A read, with tracing', entrants, work.read);
    await compare('A write, with tracing', entrants, work.write);
    printMemory('Peak memory', entrants);
  }).finally(() => collector.close());
}

function ledger() {
  const large = () => startRinglock({ name: '1,000,000 known, 100,000 held', prepare: seedLargeLedger });
  return withEntrants([() => startRinglock({ name: 'empty' }), large], async (entrants) => {
    await Promise.all(entrants.flatMap(({ agents }) => agents.map((agent) => agent.readEveryItem())));
    await compare('A write, by the size of the ledger', entrants, work.write);
    printMemory('Peak memory', entrants);
  });
}

function policy() {
  const guarded = () => startRinglock({ name: 'Ringlock with a policy', config: { policy: fixture('policy.yaml') } });
  return withEntrants([startBareRelay, guarded], async (entrants) => {
    await compare('A read, under a policy', entrants, work.read);
    await compare('A write, under a policy with two deny patterns', entrants, work.write);
  });
}

function crowd() {
  const starts = [startBareRelay, () => startRinglock({ agents: 1000 })];
  const crowded = starts.map((start) => async () => ({ ...(await start()), agentCount: 1000 }));
  return withEntrants(crowded, async (entrants) => {
    await compare('A read, with 1,000 agents calling at once', entrants, work.read);
    await compare('A write, with 1,000 agents calling at once', entrants, work.write);
    printMemory('Peak memory', entrants);
  });
}

const hot = () =>
  withEntrants([startBareRelay, startRinglock], (entrants) =>
    compare('A write, with all 32 agents queueing for one resource', entrants, work.hot),
  );

async function slowDisk() {
  const folder = scratchFolder();
  const library = join(folder.path, 'slow-sync.so');
  execFileSync('cc', ['-shared', '-fPIC', '-Wall', '-Werror', '-o', library, fixture('slow-sync.c')]);
  const slow = () => startRinglock({ name: 'syncs 20 ms slower', env: { LD_PRELOAD: library } });
  await withEntrants([() => startRinglock({ name: 'this disk' }), slow], async (entrants) => {
    await compare('A read, by the speed of the disk', entrants, work.read);
    await compare('A write, by the speed of the disk', entrants, work.write);

    const { url } = entrants[1] as Entrant;
    const writers = await connectAgents(url, 4);
    let writing = true;
    const writes = (async () => {
      while (writing) await drive(writers, work.write, 100);
    })();
    await compare('A read on the slow disk, while four agents keep it syncing', entrants.slice(1), work.read);
    writing = false;
    await writes;
    await Promise.all(writers.map((agent) => agent.close()));
  }).finally(folder.remove);
}

const parts = {
  peers,
  floors,
  ledger,
  waiters: besideWaiters,
  queues,
  greedy: besideGreedy,
  policy,
  tracing,
  crowd,
  hot,
  'slow-disk': slowDisk,
  'start-up': startUpTimes,
};
for (const name of positionals.length > 0 ? positionals : Object.keys(parts)) {
  if (!(name in parts)) throw new Error(`The parts are: ${Object.keys(parts).join(', ')}`);
  await parts[name]();
}
