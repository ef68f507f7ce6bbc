import { readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { output } from './board.js';
import { cardWith, layout, run, stateOf, systemWith, writeAt } from './card.js';

const copies = layout('STATE_COPIES');

function scriptOf(text: string) {
  const [source, script] = [join(scratch(), 'script.cmd'), join(scratch(), 'script.scr')];
  writeFileSync(source, text);
  run('mkimage', '-A', 'arm64', '-T', 'script', '-C', 'none', '-d', source, script);
  return readFileSync(script);
}

/** In the place of a kernel, a system says how it was started and turns the board off. */
const whole = () => systemWith({ 'boot/system.scr': scriptOf('echo Started ${ringlock_args}; poweroff') });

function cardIn(state: string, { A = whole(), B = whole() } = {}) {
  const card = cardWith(A);
  truncateSync(card, layout('DATA_START')[0]);
  writeAt(card, layout('B_START')[0], readFileSync(B));
  const [main, other] = state.split(' ');
  for (const copy of copies) writeAt(card, copy, Buffer.from(`ringlock_main=${main}\nringlock_other=${other}\n\0`));
  return card;
}

async function uBoot(card: string, { drive = '', variables = [] } = {}) {
  await output(inRepo('scripts/qemu/environment'), `${card}.flash`, ...variables);
  const flash = ['-drive', `file=${card}.flash,format=raw,if=pflash,index=1`];
  const disk = ['-drive', `file=${card},format=raw,if=none,id=card${drive}`, '-device', 'virtio-blk-device,drive=card'];
  return output(inRepo('scripts/qemu/machine'), '-nic', 'none', '-no-reboot', ...flash, ...disk);
}

const start = async (card: string, options?) => (await uBoot(card, options)).match(/Started (.*\S)/)?.[1];
const [inA, inB] = ['root=PARTUUID=524c434b-02 rauc.slot=A', 'root=PARTUUID=524c434b-03 rauc.slot=B'];

test('an update gets two tries, and then the healthy system starts', async () => {
  const card = cardIn('A try2');
  expect([await start(card), stateOf(card)]).toEqual([`${inB} ringlock.trial`, 'A try1']);
  expect([await start(card), stateOf(card)]).toEqual([`${inB} ringlock.trial`, 'A tried']);
  expect([await start(card), stateOf(card)]).toEqual([inA, 'A tried']);
});

test('an update that cannot be loaded is given up at once', async () => {
  const card = cardIn('B try2', { A: systemWith({}) });
  expect([await start(card), stateOf(card)]).toEqual([inB, 'B tried']);
});

test('a try that cannot be counted is not made', async () => {
  expect(await start(cardIn('A try2'), { drive: ',readonly=on' })).toBe(inA);
});

test('a system that cannot be loaded gives way to one that was healthy', async () => {
  const card = cardIn('A good', { A: systemWith({}) });
  expect([await start(card), stateOf(card)]).toEqual([inB, 'B unloadable']);
  // The fault may have been the card's, and have passed.
  expect(await start(cardIn('B unloadable', { B: systemWith({}) }))).toBe(inA);
});

test('but not to one that may be half written', async () => {
  const screen = await uBoot(cardIn('A bad', { A: systemWith({}) }));
  expect(screen).toContain('no system on this card can be loaded');
  expect(screen).not.toContain('Started');
});

test('a torn copy of the state is passed over, and with both torn the card still starts', async () => {
  const card = cardIn('B good');
  writeAt(card, copies[0], Buffer.alloc(512, 0xff));
  expect(await start(card)).toBe(inB);
  writeAt(card, copies[1], Buffer.alloc(512));
  expect(await start(card)).toBe(inA);
});

test.each([
  ['SCK-KV-G', 'Z', 'kv-g-revA'],
  ['SCK-KV-G', '1', 'kv-g-revB'],
  ['SCK-KR-G', 'A', 'kr-g-revA'],
  ['SCK-KR-G', '1', 'kr-g-revB'],
])('the carrier card %s, revision %s, gets the tree %s', async (name, revision, tree) => {
  const script = `${readFileSync(inRepo('petalinux/system/system.cmd'), 'utf8')}echo Started \${ringlock_tree}; poweroff`;
  const card = cardIn('A bad', { A: systemWith({ 'boot/system.scr': scriptOf(script) }) });
  const variables = [`card1_name=${name}`, `card1_rev=${revision}`];
  expect(await start(card, { variables })).toBe(`/boot/zynqmp-smk-k26-revA-sck-${tree}.dtb`);
});
