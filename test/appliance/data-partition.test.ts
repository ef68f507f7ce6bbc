import { spawnSync } from 'node:child_process';
import { readFileSync, statSync, truncateSync } from 'node:fs';
import { expect, test } from 'vitest';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { cardWith, layout, mib, run, systemWith, writeAt, writeTree } from './card.js';
import { at, attempt, blank, cardSize, dataStart, flash, kept, script, usedCard } from './used-card.js';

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

test("what another system left on the card, and the label's mere text, are not taken for Ringlock's data", () => {
  const [card, partition] = [blank(layout('B_START')[0] + mib), blank()];
  writeAt(card, layout('B_START')[0] + 1144, Buffer.from('ringlock-data'));
  run('mkfs.ext4', '-L', 'home', partition);
  run(script, 'check', card, partition);
  expect(run('e2label', partition)).toBe('ringlock-data\n');
});

test('a partition that was given another label is used as it is', () => {
  const partition = blank();
  run('mkfs.ext4', '-L', 'DATA', '-d', writeTree(scratch(), { 'state/ledger.db': '', kept: 'the ledger' }), partition);
  run(script, 'check', blank(), partition);
  expect(kept(partition)).toBe('the ledger');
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

test('a card that cannot be read is not taken for an empty one', () => {
  expect(attempt('check', scratch(), blank())).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('cannot be read'),
  });
});
