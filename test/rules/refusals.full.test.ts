import { describe, expect, test } from 'vitest';
import { followRefusals, scenes } from './refusals.js';

describe.each([
  ['as released', {}],
  ['as for a team', { require_read: true, on_stale: 'explain' }],
])('%s', (_, settings) => {
  test.each(Object.keys(scenes))('%s: following a refusal clears it', { timeout: 600_000 }, async (rules) => {
    const cleared = await followRefusals(rules, settings, 400);
    console.log(`${rules}: ${cleared.length} refusals cleared`);
    expect(cleared.length).toBeGreaterThan(20);
  });
});
