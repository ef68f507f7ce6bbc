import { expect, onTestFinished, test } from 'vitest';
import { alarmConcern } from '../../app/api/concerns.js';
import { addTraffic, Site } from '../../app/api/site.js';
import { Alarms } from '../../app/base/alarms.js';
import { systemClock } from '../../app/base/clock.js';
import { newFile, open } from '../store/stores.js';

test('a gateway that falls silent raises an alarm, and is forgotten after an hour', async () => {
  let now = 0;
  const { records } = await open(newFile(), { clock: { ...systemClock, now: () => now } });
  const enter = (id: string, causes: string[]) => {
    const describe = () => ({ name: id, version: '1', arbitration: {} });
    const faults = async () => causes.map((cause) => alarmConcern({ name: 'block', cause }));
    const site = new Site({ records, alarms: new Alarms(), id, describe, faults, activity: () => [], intervalMs: 1e9 });
    onTestFinished(() => site.close());
    return site;
  };
  const [one] = [enter('one', []), enter('two', ['failed'])];
  const others = async () => (await one.survey([])).gateways.slice(1);
  await expect.poll(others).toMatchObject([{ name: 'two', alarms: ['block: failed'] }]);
  now = 15_000;
  expect(await others()).toMatchObject([{ silent_ms: 15_000, alarms: [expect.stringContaining('has died')] }]);
  now = 3_600_000;
  expect([await others(), await records.get('gateway', 'two')]).toEqual([[], undefined]);
});

test("traffic is matched by age, and takes the slower gateway's latency", () => {
  const calls = (count: number, p50_ms?: number) => ({ calls: count, refusals: 0, p50_ms });
  const ours = [calls(1, 5), calls(0), calls(3, 5)];
  expect(addTraffic(ours, [calls(10, 9), calls(20, 2)], 0)).toEqual([calls(1, 5), calls(10, 9), calls(23, 5)]);
  expect(addTraffic(ours, [calls(10, 9), calls(20, 2)], 1)).toEqual([calls(11, 9), calls(20, 2), calls(3, 5)]);
});
