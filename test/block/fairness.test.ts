import { expect, test } from 'vitest';
import { checkFairness } from '../../app/verifier/fairness.js';
import { seededRandom } from './rounds.js';

const random = seededRandom('fairness');
const below = (bound: number) => Math.floor(random() * bound);
const inOrder = (size: number) => Array.from({ length: size }, (_, contender) => contender);

function shuffled(size: number, pick = (turn: number) => turn + below(size - turn)) {
  const order = inOrder(size);
  for (let turn = 0; turn < size - 1; turn++) {
    const other = pick(turn);
    [order[turn], order[other]] = [order[other]!, order[turn]!];
  }
  return order;
}

test('a fair shuffle passes, and is tried at every size', () => {
  const sizes = new Set();
  const detail = checkFairness((size) => {
    sizes.add(size);
    return shuffled(size);
  });
  expect([detail, sizes]).toEqual([expect.stringContaining('rounds of 2 to 64'), new Set(inOrder(65).slice(2))]);
});

let count = 0;
test.each<[string, number, (size: number) => number[], string]>([
  ['only the first eight win', 64, (n) => shuffled(n, (turn) => turn + below(Math.min(8, n - turn))), '56 of 64'],
  ['one never wins', 37, (n) => shuffled(n, (turn) => turn + below(n - (turn || 1))), '1 of 37 contenders never won'],
  [
    'one wins twice as often',
    8,
    (n) => shuffled(n, (turn) => turn + (below(n - turn + 1) % (n - turn))),
    'who wins is',
  ],
  ['only the winner is drawn', 12, (n) => shuffled(n, (turn) => turn || below(n)), 'who gets which turn'],
  ['the order is only rotated', 12, (n) => rotated(n, below(n)), 'who follows the winner'],
  ['they win in turn', 12, (n) => shuffled(n, (turn) => (turn ? turn + below(n - turn) : count++ % n)), 'after whom'],
])('a shuffle in which %s fails, though it is fair at every size but %i', (_, faulty, draw, message) => {
  expect(() => checkFairness((size) => (size === faulty ? draw(size) : shuffled(size)))).toThrow(message);
});

function rotated(size: number, by: number) {
  return inOrder(size).map((contender) => (contender + by) % size);
}
