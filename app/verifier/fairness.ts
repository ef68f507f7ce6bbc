import { capacity } from './verifier.js';

/** Pearson's statistic for counts that should be equal. */
export function chiSquared(counts: readonly number[]): number {
  const expected = counts.reduce((sum, count) => sum + count) / counts.length;
  return counts.reduce((sum, count) => sum + (count - expected) ** 2 / expected, 0);
}

/** By Laurent and Massart's bound, a chi-squared variable exceeds this less than once in e²⁰ tries. */
const limitFor = (freedom: number): number => freedom + 2 * Math.sqrt(20 * freedom) + 2 * 20;

/** With 24 wins due to each contender, one that gets none has not been unlucky. Small rounds are cheap. */
const roundsOf = (size: number): number => (size <= 8 ? 2000 : 24 * size);

class Tally {
  readonly counts: number[];

  constructor(cells: number) {
    this.counts = Array.from({ length: cells }, () => 0);
  }

  add(cell: number): void {
    this.counts[cell] = (this.counts[cell] ?? 0) + 1;
  }
}

/** Throws if the orders of one size are unfair. */
function judge(draw: (size: number) => readonly number[], size: number, rounds: number): void {
  const [wins, turns, seconds, steps] = [new Tally(size), new Tally(size ** 2), new Tally(size - 1), new Tally(size)];
  let previous = 0;
  for (let round = 0; round < rounds; round++) {
    const order = draw(size);
    const [winner = 0, second = 0] = order;
    wins.add(winner);
    order.forEach((contender, turn) => turns.add(contender * size + turn));
    // Taking turns, or rotating one order, would pass the first two tests.
    seconds.add(((second - winner + size) % size) - 1);
    steps.add((winner - previous + size) % size);
    previous = winner;
  }

  const losers = wins.counts.filter((count) => count === 0).length;
  if (losers > 0) throw new Error(`${losers} of ${size} contenders never won in ${rounds} rounds`);
  const tests: [what: string, statistic: number, freedom: number][] = [
    ['who wins', chiSquared(wins.counts), size - 1],
    // Each round fills one cell of every row and column, which scales the statistic.
    ['who gets which turn', (chiSquared(turns.counts) * (size - 1)) / size, (size - 1) ** 2],
    ['who follows the winner', chiSquared(seconds.counts), size - 2],
    ['who wins after whom', chiSquared(steps.counts), size - 1],
  ];
  for (const [what, statistic, freedom] of tests) {
    const limit = limitFor(freedom);
    if (statistic <= limit) continue;
    throw new Error(
      `${what} is uneven in ${rounds} rounds of ${size}: chi-squared ${statistic.toFixed(1)}, against a limit of ${limit.toFixed(1)}`,
    );
  }
}

/**
 * Tests the orders that `draw` gives at every size, and throws at the first that is unfair. A fair source fails about
 * once in a million runs. `effort` multiplies the rounds.
 */
export function checkFairness(draw: (size: number) => readonly number[], effort = 1): string {
  let total = 0;
  for (let size = 2; size <= capacity.contenders; size++) {
    const rounds = roundsOf(size) * effort;
    judge(draw, size, rounds);
    total += rounds;
  }
  return `${total} rounds of 2 to ${capacity.contenders} favour no contender`;
}
