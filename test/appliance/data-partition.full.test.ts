// Each of these searches gigabytes of a card.
import { expect, test } from 'vitest';
import { mib, readAt, writeAt } from './card.js';
import { at, attempt, blank, cardSize, dataStart, flash, kept, usedCard } from './used-card.js';

test.each([
  ['after a root that is 64 KiB larger', dataStart + 65536],
  ['after a root that is 64 KiB smaller', dataStart - 65536],
  ["where AMD's layout led the first release to put it", 1100 * mib + 3072],
  ['after a root of 6 GiB', 6164 * mib, 7600 * mib],
  ['in the last 400 MiB of the card', 3000 * mib, 3400 * mib],
])('data %s stops the boot, and is not formatted', (_, start, size = cardSize) => {
  const [card, partition] = [flash(usedCard(start, size)), blank()];
  expect(attempt('check', card, partition)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(`from another layout, at byte ${start}.`),
  });
  expect(readAt(partition, 0, mib).some(Boolean)).toBe(false);
  expect(kept(at(card, start))).toBe('the ledger');
});

test('a partition that has lost its superblock and the first backup is not formatted', () => {
  const card = usedCard(dataStart);
  for (const offset of [0, 128 * mib]) writeAt(card, dataStart + offset, Buffer.alloc(4096));
  expect(attempt('check', card, at(card))).toMatchObject({ status: 1, stderr: expect.stringContaining('is damaged') });
});
