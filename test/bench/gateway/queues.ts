// What a long queue costs, and what it and a greedy agent cost the others.
import { setTimeout as sleep } from 'node:timers/promises';
import { drive, work } from './agents.js';
import { aftermathMs, compare, cpuMicroseconds, type Entrant, quantile, withEntrants } from './measure.js';
import { startRinglock } from './subjects.js';

async function untilHolds({ api }: Entrant, count: number) {
  while ((await api('/holds?limit=1')).total < count) await sleep(200);
}

/** Queues calls behind one that stays. Gives the way to let that one go, which resolves when all have run. */
async function formQueue(entrant: Entrant, length: number) {
  const { agents } = entrant;
  const calls = [agents[0].call(work.stay)];
  await untilHolds(entrant, 1);
  for (let count = 0; count < length; count++) calls.push(agents[count % agents.length].call(work.hot));
  await untilHolds(entrant, length + 1);
  return () => Promise.all([agents[0].call(work.letGo), ...calls]);
}

export function besideWaiters() {
  const starts = ['no waiters', '1,000 waiters'].map((name) => () => startRinglock({ name }));
  return withEntrants(starts, async (entrants) => {
    const letGo = await formQueue(entrants[1], 1000);
    await compare('A write, beside a queue for another resource', entrants, work.write);
    await letGo();
  });
}

export const queues = () =>
  withEntrants([startRinglock], async ([entrant]) => {
    await drive(entrant.agents, work.hot, 4000);
    const rows = {};
    for (const length of [250, 500, 1000, 2000]) {
      const letGo = await formQueue(entrant, length);
      await sleep(aftermathMs);
      const [cpu, start] = [cpuMicroseconds(entrant.pid), performance.now()];
      await letGo();
      const seconds = Number(((performance.now() - start) / 1000).toFixed(1));
      await sleep(aftermathMs);
      rows[length] = { 'CPU µs a waiter': Math.round((cpuMicroseconds(entrant.pid) - cpu) / length), seconds };
    }
    console.log('\nEmptying a queue, by its length');
    console.table(rows);
  });

export const besideGreedy = () =>
  withEntrants([startRinglock], async ([{ agents }]) => {
    const [modest, greedy] = agents;
    await drive(agents, work.write, 4000);
    const alone = quantile(await drive([modest], work.write, 4000), 0.5);
    const rows = { alone: { 'p50 ms': Number(alone.toFixed(1)) } };
    for (const [name, what] of Object.entries({ 'to many resources': work.write, 'to one resource': work.hot })) {
      const flood = drive(Array(500).fill(greedy), what, 7000);
      await sleep(2000);
      const median = quantile(await drive([modest], work.write, 4000), 0.5);
      rows[`beside 500 in flight, ${name}`] = {
        'p50 ms': Number(median.toFixed(1)),
        'over the first': Number((median / alone).toFixed(2)),
        "the other's calls a second": Math.round((await flood).length / 7),
      };
    }
    console.log("\nOne agent's writes, beside another that has 500 in flight");
    console.table(rows);
  });
