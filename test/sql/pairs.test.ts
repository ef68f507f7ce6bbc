import { afterAll, expect, test } from 'vitest';
import { startPostgres } from '../support/postgres.js';
import { figuresOf, runPairs } from './pairs.js';

const postgres = await startPostgres();
afterAll(postgres.close);

test('no pair of statements loses an update, and each refusal is cleared by following it', async () => {
  const pairs = await runPairs(postgres, 1, 100, { isAimed: true });
  expect(pairs.flatMap(({ fault }) => fault ?? []).slice(0, 3)).toEqual([]);
  expect(figuresOf(pairs).harmful.of).toBeGreaterThan(20);
});
