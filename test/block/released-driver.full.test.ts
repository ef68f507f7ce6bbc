// With the .deb, the bitstream can be newer than the gateway.
import { expect, onTestFinished, test } from 'vitest';
import { BlockVerifier } from '../../app/verifier/block.js';
import { Device } from '../../app/verifier/device.js';
import { fullContest, randomContest } from '../../app/verifier/selftest.js';
import { verifierSettings } from '../../app/verifier/settings.js';
import { resultsInOrder } from '../../app/verifier/software.js';
import { scratch } from '../support/scratch.js';
import { seededRandom } from './rounds.js';
import { race, releasedAddon, times } from './support.js';

test('the released driver works with the present RTL, once its start-up test is over', {
  timeout: 1_800_000,
}, async () => {
  const { Block } = await releasedAddon();
  const driver = new Block({ kind: 'rtl', seed: 1, timeout: 0.1 });
  onTestFinished(() => driver.close());
  expect([driver.identity().version, driver.readSamples]).toEqual(['1.1', undefined]);

  // That release takes the first window for the whole start-up test.
  driver.awaitWindow();
  const device = new Device('rtl', driver, driver.identity());
  const verifier = new BlockVerifier(device, verifierSettings.parse({ kind: 'rtl' }), scratch());
  expect(() => verifier.arbitrate(race(2))).toThrow('only 0 of 8 rings pass');

  driver.awaitWindow();
  const random = seededRandom('released');
  for (const contest of [fullContest(), ...Array.from({ length: 500 }, () => randomContest(random))]) {
    const { order, results } = verifier.arbitrate(contest);
    expect(results).toEqual(resultsInOrder(contest, order));
  }
  expect(verifier.health()).toEqual({
    kind: 'rtl',
    measurement: expect.objectContaining({ sieve: times(8, true), tolerance: '±5%' }),
  });
  expect(driver.status().busFaults).toBe(0);
});
