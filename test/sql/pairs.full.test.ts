import { afterAll, expect, test } from 'vitest';
import { startPostgres } from '../support/postgres.js';
import { figuresOf, type Pair, runPairs } from './pairs.js';

const postgres = await startPostgres();
afterAll(postgres.close);

async function judged(seeds: number, isAimed: boolean) {
  const pairs: Pair[] = [];
  for (let seed = 2; seed < 2 + seeds; seed++) pairs.push(...(await runPairs(postgres, seed, 250, { isAimed })));
  console.log(JSON.stringify(figuresOf(pairs)));
  expect(pairs.flatMap(({ fault }) => fault ?? []).slice(0, 3)).toEqual([]);
  return figuresOf(pairs);
}

test('of 2,000 pairs that go for one cell, none loses an update', { timeout: 1_800_000 }, async () => {
  expect((await judged(8, true)).harmful.of).toBeGreaterThan(500);
});

test('of 4,000 unrelated pairs none does, and few harmless ones are refused', { timeout: 1_800_000 }, async () => {
  const { refused, of } = (await judged(16, false)).harmlessByKey;
  expect(refused / of).toBeLessThan(0.05);
});

test('without the catalogue, the same judge finds updates lost', { timeout: 600_000 }, async () => {
  const pairs = await runPairs(postgres, 2, 250, { isAimed: true, hasCatalogue: false });
  console.log(JSON.stringify(figuresOf(pairs)));
  expect(pairs.filter(({ fault }) => fault?.includes('an update was lost')).length).toBeGreaterThan(10);
});
