import { spawnSync } from 'node:child_process';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { migrations as postgres } from '../../app/store/postgres/schema.js';
import { migrations as sqlite } from '../../app/store/sqlite/schema.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { cardWith, layout, stateOf, systemWith, writeAt, writeTree } from './card.js';

function newBoard() {
  const [card, folder] = [cardWith(systemWith({})), scratch()];
  symlinkSync(card, join(folder, 'disk'));
  const on = (booted: string, command: string) => {
    const env = { ...process.env, RINGLOCK_CARD: writeTree(folder, { booted }) };
    const { stdout, stderr } = spawnSync(inRepo('petalinux/system/boot-state'), command.split(' '), {
      env,
      encoding: 'utf8',
    });
    return `${stdout}${stderr}`.trim();
  };
  return { card, folder, on };
}

test('an update is on trial until its own system confirms it, and the healthy one is kept until then', () => {
  const { card, on } = newBoard();
  expect([on('A', 'get-primary'), on('A', 'get-state A'), on('A', 'get-state B')]).toEqual(['A', 'good', 'bad']);
  on('A', 'set-primary B');
  expect(on('A', 'get-primary')).toBe('B');
  expect(on('A', 'set-state B good')).toContain('B is not running');
  expect(on('B', 'set-state A bad')).toContain('A is the only one known to be healthy');
  expect(stateOf(card)).toBe('A try2');
  on('B', 'set-state B good');
  expect(stateOf(card)).toBe('B good');
  on('B', 'set-state A bad');
  expect(stateOf(card)).toBe('B bad');
});

test('a torn copy of the state is passed over', () => {
  const { card, on } = newBoard();
  on('B', 'set-state B good');
  writeAt(card, layout('STATE_COPIES')[0], Buffer.alloc(512, 0xff));
  expect(on('A', 'get-primary')).toBe('B');
});

test('only a system that is bad, and is not running, is made unable to start', () => {
  const { card, folder, on } = newBoard();
  symlinkSync(systemWith({}), join(folder, 'B'));
  const isKept = (state: string) => {
    const [booted, other] = state.split(' ');
    writeAt(card, layout('STATE_COPIES')[0], Buffer.from(`ringlock_main=A\nringlock_other=${other}\n`));
    expect(on(booted, 'tidy')).toBe('');
    return spawnSync('dumpe2fs', ['-h', join(folder, 'B')]).status === 0;
  };
  expect(['B bad', 'A good', 'A try2', 'A tried', 'B tried', 'A bad'].filter((state) => !isKept(state))).toEqual([
    'A bad',
  ]);
});

test('the report says when U-Boot could not load the newer system', () => {
  const { card, on } = newBoard();
  writeAt(card, layout('STATE_COPIES')[0], Buffer.from('ringlock_main=A\nringlock_other=unloadable\n'));
  expect([on('A', 'describe'), on('A', 'get-state B')]).toEqual([
    expect.stringContaining('B could NOT be loaded'),
    'bad',
  ]);
});

test("bundles are marked with the stores' format, so that no update migrates one away from its fallback", () => {
  const settings = readFileSync(inRepo('petalinux/system/rauc/system.conf'), 'utf8');
  const format = Number(settings.match(/^compatible=.*-store-(\d+)$/m)[1]);
  expect([sqlite.length, postgres.length]).toEqual([format, format]);
});
