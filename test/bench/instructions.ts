// Counts the instructions of all a gateway's threads for each call, under Valgrind, whatever else the machine is doing.
// It leaves out the kernel and what the caches cost. A full collection, and the compiling that follows one, can add half
// to a window, so the least of several is given.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../support/paths.js';
import { drive, work } from './gateway/agents.js';
import { withEntrants } from './gateway/measure.js';
import { startRinglock } from './gateway/subjects.js';

const [warmUp, windows, counted] = [20_000, 4, 1000];
const folder = scratchFolder();
const counts = join(folder.path, 'counts');
const via = ['valgrind', '--quiet', '--tool=callgrind', '--instr-atstart=no', `--callgrind-out-file=${counts}`];
// At Valgrind's pace V8 would take the gateway for idle, and shrink its heap.
const nodeOptions = ['--no-memory-reducer'];

await withEntrants([() => startRinglock({ via, nodeOptions })], async ([{ pid, agents }]) => {
  const control = (option: string) => execFileSync('callgrind_control', [option, String(pid)], { stdio: 'ignore' });
  async function calls(kind: 'read' | 'write', least: number) {
    let made = 0;
    while (made < least) made += (await drive(agents, work[kind], 2000)).length;
    return made;
  }
  let dumps = 0;
  for (const kind of ['read', 'write'] as const) {
    await calls(kind, warmUp);
    control('--instr=on');
    const thousands = [];
    for (let window = 0; window < windows; window++) {
      control('--zero');
      const made = await calls(kind, counted);
      control('--dump');
      const [, total] = /^summary: (\d+)/m.exec(readFileSync(`${counts}.${++dumps}`, 'utf8'));
      thousands.push(Math.round(Number(total) / made / 1000));
    }
    control('--instr=off');
    console.log(`A ${kind}: ${Math.min(...thousands)} thousand instructions, the least of ${thousands.join(', ')}`);
  }
}).finally(folder.remove);
