import { spawnSync } from 'node:child_process';
import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { cardWith, layout, mib, run, systemWith, writeTree } from './card.js';

export const script = inRepo('petalinux/system/data-partition');
export const [dataStart] = layout('DATA_START');
export const cardSize = 4096 * mib;
export const attempt = (...args) => spawnSync(script, args, { encoding: 'utf8' });

export function blank(size = 200 * mib) {
  const file = join(scratch(), 'blank.img');
  writeFileSync(file, '');
  truncateSync(file, size);
  return file;
}

/** A card on which the first release made its data partition at `start`. */
export function usedCard(start: number, size = cardSize) {
  const card = blank(size);
  const options = ['-q', '-F', '-b', '4096', '-L', 'ringlock-data', '-E', `offset=${start},lazy_journal_init=1`];
  run('mkfs.ext4', ...options, '-d', writeTree(scratch(), { kept: 'the ledger' }), card, `${(size - start) / 1024}k`);
  return card;
}

export function flash(card: string) {
  const image = cardWith(systemWith({}));
  run('dd', `if=${image}`, `of=${card}`, 'bs=1M', 'conv=notrunc,sparse');
  run(script, 'table', card);
  return card;
}

export const at = (card: string, start = dataStart) => `${card}?offset=${start}`;
export const kept = (device: string) => run('debugfs', '-R', 'cat kept', device);
