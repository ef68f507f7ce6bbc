import { setFlagsFromString } from 'node:v8';
import { afterEach, expect, test, vi } from 'vitest';
import { collectAfter, tuneHeap } from '../../app/base/heap.js';

vi.mock('node:v8', { spy: true });
afterEach(() => vi.useRealTimers());

const growth = () => vi.mocked(setFlagsFromString).mock.calls.findLast(([flag]) => flag.includes('heap-growing'))?.[0];

test('the heap may grow further only while large messages pass', () => {
  vi.useFakeTimers();
  tuneHeap();
  for (let count = 0; count < 1000; count++) collectAfter(20_000);
  expect(growth()).toBe('--heap-growing-percent=40');
  for (let count = 0; count < 3; count++) {
    collectAfter(2 ** 23);
    vi.advanceTimersByTime(600);
    expect(growth()).toBe('--heap-growing-percent=100');
  }
  vi.advanceTimersByTime(600);
  expect(growth()).toBe('--heap-growing-percent=40');
});
