import { afterAll, expect, test } from 'vitest';
import { startPostgres } from '../support/postgres.js';
import { figuresOf, type Pair, runPairs } from './pairs.js';

const postgres = await startPostgres();
afterAll(postgres.close);

test('of 5,000 pairs none loses an update, and few harmless ones are refused', { timeout: 1_800_000 }, async () => {
  const pairs: Pair[] = [];
  for (let seed = 2; seed < 22; seed++) pairs.push(...(await runPairs(postgres, seed, 250)));
  const figures = figuresOf(pairs);
  console.log(JSON.stringify(figures));
  expect(pairs.flatMap(({ fault }) => fault ?? []).slice(0, 3)).toEqual([]);
  expect(figures.harmlessByKey.refused / figures.harmlessByKey.of).toBeLessThan(0.05);
});
