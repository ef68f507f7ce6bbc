import { spawnSync } from 'node:child_process';
import { readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { cardWith, layout, mib, readAt, run, systemWith, writeAt, writeTree } from './card.js';

const script = inRepo('petalinux/system/data-partition');
const [dataStart] = layout('DATA_START');
const cardSize = 4096 * mib;
const attempt = (...args) => spawnSync(script, args, { encoding: 'utf8' });

function blank(size = 200 * mib) {
  const file = join(scratch(), 'blank.img');
  writeFileSync(file, '');
  truncateSync(file, size);
  return file;
}

/** A card on which the first release made its data partition at `start`. */
function usedCard(start: number) {
  const card = blank(cardSize);
  const options = ['-q', '-F', '-b', '4096', '-L', 'ringlock-data', '-E', `offset=${start},lazy_journal_init=1`];
  run(
    'mkfs.ext4',
    ...options,
    '-d',
    writeTree(scratch(), { kept: 'the ledger' }),
    card,
    `${(cardSize - start) / 1024}k`,
  );
  return card;
}

function flash(card: string) {
  const image = cardWith(systemWith({}));
  run('dd', `if=${image}`, `of=${card}`, 'bs=1M', 'conv=notrunc,sparse');
  run(script, 'table', card);
  return card;
}

const at = (card: string, start = dataStart) => `${card}?offset=${start}`;
const kept = (device: string) => run('debugfs', '-R', 'cat kept', device);

test('the data partition starts at one place, whatever the size of the system', () => {
  for (const size of [4 * mib, 4 * mib + 65536]) {
    const system = systemWith({});
    truncateSync(system, size);
    const card = cardWith(system);
    expect(statSync(card).size).toBeLessThan(dataStart);
    truncateSync(card, cardSize);
    for (const _ of ['first boot', 'second boot']) run(script, 'table', card);
    const { partitions } = JSON.parse(run('sfdisk', '--json', card)).partitiontable;
    expect(partitions.slice(3)).toMatchObject([{ start: dataStart / 512, size: (cardSize - dataStart) / 512 }]);
  }
});

test('a fourth partition elsewhere, or a card that is too small, stops the boot', () => {
  const card = cardWith(systemWith({}));
  truncateSync(card, dataStart);
  expect(attempt('table', card)).toMatchObject({ status: 1, stderr: expect.stringContaining('no room') });
  truncateSync(card, cardSize);
  spawnSync('sfdisk', ['--append', card], { input: `start=${dataStart / 512 + 128}` });
  expect(attempt('table', card)).toMatchObject({ status: 1, stderr: expect.stringContaining("is not Ringlock's") });
});

test("the data is found after flashing, where the first release's own layout put it", () => {
  const card = flash(usedCard((4 + 256 + 2048 + 16) * mib));
  run(script, 'check', card, at(card));
  expect(kept(at(card))).toBe('the ledger');
});

test.each([
  ['after a root that is 64 KiB larger', dataStart + 65536],
  ['after a root that is 64 KiB smaller', dataStart - 65536],
  ["where AMD's layout led the first release to put it", 1100 * mib + 3072],
])('data %s stops the boot, and is not formatted', (_, start) => {
  const [card, partition] = [flash(usedCard(start)), blank()];
  expect(attempt('check', card, partition)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(`from another layout, at byte ${start}.`),
  });
  expect(readAt(partition, 0, mib).some(Boolean)).toBe(false);
  expect(kept(at(card, start))).toBe('the ledger');
});

test("what another system left on the card, and the label's mere text, are not taken for Ringlock's data", () => {
  const [card, partition] = [blank(layout('B_START')[0] + mib), blank()];
  writeAt(card, layout('B_START')[0] + 1144, Buffer.from('ringlock-data'));
  run('mkfs.ext4', '-L', 'home', partition);
  run(script, 'check', card, partition);
  expect(run('e2label', partition)).toBe('ringlock-data\n');
});

test('a partition whose superblock is lost is reported, not formatted, and can be repaired', () => {
  const [card, partition] = [blank(), blank()];
  run(script, 'check', card, partition);
  run('debugfs', '-w', '-R', `write ${inRepo('LICENSE')} kept`, partition);
  writeAt(partition, 0, Buffer.alloc(4096));
  expect(attempt('check', card, partition)).toMatchObject({ status: 1, stderr: expect.stringContaining('is damaged') });
  spawnSync('e2fsck', ['-y', '-b', '32768', '-B', '4096', partition]);
  expect(kept(partition)).toBe(readFileSync(inRepo('LICENSE'), 'utf8'));
});

test('nor is one formatted that has lost the first backup of its superblock too', () => {
  const card = usedCard(dataStart);
  for (const offset of [0, 128 * mib]) writeAt(card, dataStart + offset, Buffer.alloc(4096));
  expect(attempt('check', card, at(card))).toMatchObject({ status: 1, stderr: expect.stringContaining('is damaged') });
});

test('a card that cannot be read is not taken for an empty one', () => {
  expect(attempt('check', scratch(), blank())).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('cannot be read'),
  });
});
