// Counts the instructions of all a gateway's threads for each call, under Valgrind. The count is steady to about 1%, so
// it shows a gain that the times of `speed` are too noisy for. It leaves out the kernel, and what the caches cost.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../support/paths.js';
import { drive, work } from './gateway/agents.js';
import { withEntrants } from './gateway/measure.js';
import { startRinglock } from './gateway/subjects.js';

const [warmUp, counted] = [20_000, 2000];
const folder = scratchFolder();
const counts = join(folder.path, 'counts');
const via = ['valgrind', '--quiet', '--tool=callgrind', '--instr-atstart=no', `--callgrind-out-file=${counts}`];

await withEntrants([() => startRinglock({ via })], async ([{ pid, agents }]) => {
  const control = (option: string) => execFileSync('callgrind_control', [option, String(pid)], { stdio: 'ignore' });
  async function calls(kind: 'read' | 'write', least: number) {
    let made = 0;
    while (made < least) made += (await drive(agents, work[kind], 2000)).length;
    return made;
  }
  for (const [index, kind] of (['read', 'write'] as const).entries()) {
    await calls(kind, warmUp);
    control('--instr=on');
    await calls(kind, counted / 10);
    control('--zero');
    const made = await calls(kind, counted);
    control('--dump');
    control('--instr=off');
    const [, total] = /^summary: (\d+)/m.exec(readFileSync(`${counts}.${index + 1}`, 'utf8'));
    console.log(`A ${kind}: ${Math.round(Number(total) / made / 1000)} thousand instructions`);
  }
}).finally(folder.remove);
