import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { expect } from 'vitest';
import { chiSquared } from '../../app/verifier/fairness.js';
import { randomContest } from '../../app/verifier/selftest.js';
import { resultsInOrder } from '../../app/verifier/software.js';
import { granted, lostToHold } from '../../app/verifier/verifier.js';
import { device, race, times } from './support.js';

export function seededRandom(seed: string) {
  let bytes = Buffer.alloc(0);
  let used = 0;
  let batch = 0;
  return () => {
    if (used === bytes.length) {
      bytes = createHash('shake128', { outputLength: 65_536 }).update(`${seed} ${batch++}`).digest();
      used = 0;
    }
    used += 4;
    return bytes.readUInt32LE(used - 4) / 2 ** 32;
  };
}

/** Each block draws its own order for each contest, and is held to what the software makes of that order. */
export function expectAgreement(rounds: number) {
  const random = seededRandom('agreement');
  const blocks = [device({ kind: 'sim', seed: 1 }), device({ kind: 'rtl', seed: 1 })];
  const seen = { granted: 0, lostToHold: 0, lostToRival: 0, sameOrder: 0 };
  for (let count = 0; count < rounds; count++) {
    const contest = randomContest(random);
    const [sim, rtl] = blocks.map((block) => {
      const round = block.run(contest)!;
      const wanted = resultsInOrder(contest, round.order);
      if (!isDeepStrictEqual(round.results, wanted)) expect(round.results, `${block.name}, ${count}`).toEqual(wanted);
      return round;
    });
    if (isDeepStrictEqual(sim!.order, rtl!.order)) {
      expect([sim!.cycles, sim!.accesses]).toEqual([rtl!.cycles, rtl!.accesses]);
      seen.sameOrder++;
    }
    for (const result of rtl!.results) {
      seen[result === granted ? 'granted' : result === lostToHold ? 'lostToHold' : 'lostToRival']++;
    }
  }
  for (const [what, count] of Object.entries(seen)) expect(count, what).toBeGreaterThan(rounds / 10);
  return seen;
}

/** The limits are those that a fair order exceeds once in a thousand seeds. */
export function expectFairness(kind: string, rounds: number) {
  const block = device({ kind, seed: 1 });
  const wins = times(8, 0);
  const turns = times(64, 0);
  const successions = times(64, 0);
  let previous = 0;
  for (let count = 0; count < rounds; count++) {
    const { order, results } = block.run(race(8))!;
    const winner = results.indexOf(granted);
    wins[winner]!++;
    for (const [turn, position] of order.entries()) turns[position * 8 + turn]!++;
    if (count % 2 === 1) successions[previous * 8 + winner]!++;
    previous = winner;
  }
  // Each round fills one cell of every row and column of `turns`, which scales its statistic by 8/7.
  const statistics = {
    wins: chiSquared(wins),
    turns: (chiSquared(turns) * 7) / 8,
    successions: chiSquared(successions),
  };
  expect(statistics.wins, '7 degrees of freedom').toBeLessThan(24.32);
  expect(statistics.turns, '49 degrees of freedom').toBeLessThan(85.35);
  expect(statistics.successions, '63 degrees of freedom').toBeLessThan(103.44);
  return statistics;
}
