import { expect, test } from 'vitest';
import { checkFairness } from '../../app/verifier/fairness.js';
import { testBlock } from '../../app/verifier/selftest.js';
import { verifierSettings } from '../../app/verifier/settings.js';
import { scratch } from '../support/scratch.js';
import { expectAgreement, expectFairness } from './rounds.js';
import { device, race, standIn } from './support.js';

test('software, sim and rtl agree on 100,000 random rounds', { timeout: 1_800_000 }, () => {
  console.log(expectAgreement(100_000));
});

test('100,000 rounds of 8 on the RTL favour no position, and no earlier winner', { timeout: 600_000 }, () => {
  console.log(expectFairness('rtl', 100_000));
});

test('races of every size on the RTL are fair, over four times the rounds of the self-test', {
  timeout: 1_800_000,
}, () => {
  const block = device({ kind: 'rtl', seed: 1 });
  const detail = checkFairness((size) => block.run(race(size))!.order, 4);
  expect(detail).toContain('252224 rounds of 2 to 64');
});

test('the self-test passes against the stand-in, as sim', { timeout: 1_800_000 }, async () => {
  const settings = verifierSettings.parse({ kind: 'hardware', device: (await standIn()).file, round_timeout: 30 });
  const { source, checks } = testBlock(settings, scratch());
  expect([source, checks.length, checks.filter(({ passed }) => !passed)]).toEqual(['sim', 4, []]);
});
