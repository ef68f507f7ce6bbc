import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readFaults } from '../../app/api/fault-file.js';
import { puppet, rawClient } from '../relay/support.js';
import { startGateway } from '../support/gateway.js';

test('an upstream that stops reading is an alarm until it reads again, and one that is only slow is none', async () => {
  const upstreams = { stopped: puppet(), flooded: puppet(), slow: puppet() };
  const gateway = await startGateway({ limits: { upstream_wait: 3 }, upstreams });
  const stalled = async () => (await gateway.api('/attention')).entries.map(({ name }) => name);
  const [stopped, flooded, slow] = await Promise.all(
    Object.keys(upstreams).map((name) => rawClient(gateway, 'a', name)),
  );
  const pids: number[] = [(await stopped.report('about')).pid, (await flooded.report('about')).pid];
  const waits = [await slow.hold('one', { id: 2 }), await slow.hold('two', { id: 3 })];
  for (const pid of pids) process.kill(pid, 'SIGSTOP');
  let calls;
  try {
    calls = [
      stopped.call('hello', {}, { id: 2 }),
      stopped.call('hello', {}, { id: 3 }),
      flooded.call('hello', { text: 'x'.repeat(2 ** 21) }),
    ];
    await expect.poll(stalled).toEqual(['upstream stopped', 'upstream flooded']);
    await expect.poll(() => readFaults(join(gateway.folder, 'data'))?.faults).toHaveLength(2);
  } finally {
    for (const pid of pids) process.kill(pid, 'SIGCONT');
  }
  expect((await Promise.all(calls)).map(({ text }) => text)).toEqual(Array(3).fill('puppet: hello'));
  expect(await stalled()).toEqual([]);
  for (const wait of waits) await wait.release();
  await expect.poll(() => readFaults(join(gateway.folder, 'data'))).toBeUndefined();
});
