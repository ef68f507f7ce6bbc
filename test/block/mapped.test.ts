import { once } from 'node:events';
import { mkdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { UserError } from '../../app/base/error.js';
import { inspectBlock } from '../../app/verifier/inspect.js';
import { block, offsets } from '../../app/verifier/registers.generated.js';
import { verifierSettings } from '../../app/verifier/settings.js';
import { findUio, requireProgrammedFabric } from '../../app/verifier/uio.js';
import { granted, lostToHold } from '../../app/verifier/verifier.js';
import { scratch } from '../support/scratch.js';
import { answerWith, staged, view } from './staged.js';
import { blankRegisters, device, race, standIn, verifier } from './support.js';

const patient = (device: string) => verifierSettings.parse({ kind: 'hardware', device, round_timeout: 30 });
const hasty = (device: string) => ({ kind: 'hardware', device, round_timeout: 0.02 });

describe('against mmap-io', () => {
  test('a round is laid out as the manual says, and its answer is read so', async () => {
    const { file, words } = staged();
    const opened = verifier(patient(file));
    await answerWith(file, [
      [offsets.turn, 2],
      [offsets.turn + 4, (2 << 16) | (2 << 8) | 0],
      [offsets.turn + 8, (1 << 16) | 1],
      [offsets.reply, (77 << 10) | 1],
    ]);
    expect(opened.arbitrate({ held: [9], contenders: [[2047, 4], [8], [2046]] })).toMatchObject({
      order: [2, 0, 1],
      results: [2, lostToHold, granted],
      measurement: { source: 'sim', cycles: 77, frequencies_mhz: expect.arrayContaining([200, 130]) },
    });
    expect(words(offsets.claim, 3)).toEqual([(2047 << 16) | 9, (8 << 16) | 4, 2046]);
    expect(words(offsets.list, 3)).toEqual([(3 << 16) | 1, (4 << 16) | 3, (5 << 16) | 4]);
    expect(words(offsets.request)).toEqual([(3 << 24) | (1 << 13) | 5]);
    expect(words(offsets.lowLimit)[0]! / 2_000_000).toBeCloseTo(0.95, 4);
    expect(words(offsets.highLimit)[0]! / 2_000_000).toBeCloseTo(1.05, 4);
  });

  test.each<[string, [number, number][], string]>([
    ['one contender twice', [], 'impossible turn 1'],
    ['a contender that was not there', [[offsets.turn, 5]], 'impossible turn 0'],
    ['a loss to a later turn', [[offsets.turn, (2 << 16) | (1 << 8)]], 'impossible turn 0'],
    ['a dropped access', [[offsets.fault, (1 << 16) | (3 << 14) | 0x400]], 'dropped an access at 0x400, for cause 3'],
    ['a refusal', [[offsets.reply, (2 << 8) | 1]], 'refused a valid round'],
  ])('an answer with %s is not believed', async (_, writes, message) => {
    const { file } = staged();
    const opened = verifier(patient(file));
    const replied = writes.some(([offset]) => offset === offsets.reply);
    await answerWith(file, replied ? writes : [...writes, [offsets.reply, 1]]);
    expect(() => opened.arbitrate(race(2))).toThrow(message);
    expect(opened.health().alarm).toContain(message);
  });

  test('a silent block costs one bounded wait, and is left alone until it answers', () => {
    const { file, words, set } = staged();
    const opened = verifier(hasty(file));
    expect(() => opened.arbitrate(race(1))).toThrow('did not answer within 0.02 s');
    expect(() => opened.arbitrate(race(2))).toThrow('still not answered');
    expect(words(offsets.request, 2)).toEqual([(1 << 24) | 1, 1]);
    expect(opened.health().alarm).toContain('has not answered');
    set(offsets.reply, 1);
    expect(opened.health().alarm).toBeUndefined();
  });

  test.each([
    ['another identity', offsets.id, 0xdeadbeef, 'not a Ringlock block: its identity is 0xdeadbeef'],
    ['another version', offsets.version, 0x0002_0000, 'has version 2 of the registers'],
    ['an unknown source', offsets.source, 0, 'unknown source'],
    ['no window', offsets.windowCycles, 0, 'impossible window'],
    ['version 1.1 and no time between samples', offsets.version, 0x0001_0001, 'impossible 0 cycles between'],
    ['a claim to be hardware', offsets.source, 1, 'says it is an FPGA, but is a file'],
    ['rings that are never measured', offsets.health, 0, 'did not finish measuring'],
  ])('%s stops the start', (_, offset, word, message) => {
    const { file, set } = staged();
    set(offset, word);
    expect(() => verifier(hasty(file))).toThrow(UserError);
    expect(() => verifier(hasty(file))).toThrow(new RegExp(`^${file}: .*${message}`));
  });

  test.each<[string, (was: Buffer) => Buffer, string]>([
    ['zeros', () => Buffer.alloc(block.span), 'its identity is now 0x0'],
    ['ones', () => Buffer.alloc(block.span, 0xff), 'its identity is now 0xffffffff'],
    ['what reads as eight good rings', (was) => Buffer.from(was).fill(0xa5, 0, 4), 'its identity is now 0xa5a5a5a5'],
    ['another build', (was) => Buffer.from(was).fill(1, offsets.build, offsets.build + 4), 'another build of it'],
  ])('registers that turn into %s raise an alarm, and are never written', (_, foreign, message) => {
    const { file, set } = staged();
    const opened = verifier(hasty(file));
    set(offsets.reply, 1);
    set(offsets.doorbell, 1);
    const was = readFileSync(file);
    writeFileSync(file, foreign(was), { flag: 'r+' });
    for (let tries = 0; tries < 2; tries++) {
      expect(() => opened.arbitrate(race(2))).toThrow(message);
      expect(opened.health()).toEqual({
        kind: 'hardware',
        alarm: expect.stringContaining(message),
        measurement: { source: 'none' },
      });
    }
    expect(readFileSync(file).equals(foreign(was))).toBe(true);
    writeFileSync(file, was, { flag: 'r+' });
    expect(opened.health().alarm).toBeUndefined();
  });

  test('the self-test does not write to a block that was replaced', () => {
    const { file, set, words } = staged();
    const { driver } = device(hasty(file));
    set(offsets.id, 7);
    expect(() => driver.echo(1)).toThrow('replaced');
    expect(words(offsets.scratch)).toEqual([0]);
  });

  test('a block that is still in its start-up test is waited for', () => {
    const { file, set } = staged();
    set(offsets.version, 0x0001_0001);
    set(offsets.sampleCycles, 15_625);
    set(offsets.health, 15 << 8);
    expect(() => verifier(hasty(file))).toThrow('did not finish measuring');
    set(offsets.health, (16 << 8) | 0xff);
    expect(verifier(hasty(file)).health().alarm).toBeUndefined();
  });

  test('a block whose rings all fail starts uncalibrated, and calibrates once they work', () => {
    const { file, set } = staged();
    set(offsets.alarms, 0xff00);
    const opened = verifier(hasty(file));
    expect(opened.health()).toMatchObject({ alarm: expect.any(String), measurement: { tolerance: 'uncalibrated' } });
    set(offsets.alarms, 0);
    expect(opened.health().measurement.tolerance).toBe('±5%');
  });
});

describe('against the stand-in', () => {
  test('there is one owner at a time, and anyone may look', async () => {
    const { file } = await standIn();
    const dataDir = scratch();
    const first = verifier(patient(file), dataDir);
    first.arbitrate(race(2));
    expect(() => verifier(patient(file))).toThrow('another process owns the block');
    expect(inspectBlock(patient(file), dataDir)).toMatchObject({ device: file, calibrated_at: expect.any(String) });
    first.close();
    expect(verifier(patient(file)).arbitrate({ held: [1], contenders: [[1]] }).results).toEqual([lostToHold]);
  });

  test('a block that was reset is used again, with its limits', async () => {
    const { file, child } = await standIn();
    const opened = verifier(patient(file));
    for (let round = 0; round < 3; round++) opened.arbitrate(race(2));
    child.kill('SIGKILL');
    await once(child, 'exit');
    await standIn(file);
    expect(opened.arbitrate({ held: [1], contenders: [[1]] }).results).toEqual([lostToHold]);
    opened.health();
    expect(view(file).words(offsets.lowLimit)[0]).toBeGreaterThan(1);
  });
});

describe('finding the device', () => {
  function sysfs(files: Record<string, string>) {
    const root = scratch();
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(join(root, 'sys/class', path, '..'), { recursive: true });
      writeFileSync(join(root, 'sys/class', path), `${text}\n`);
    }
    return root;
  }

  test('goes by its name', () => {
    const root = sysfs({ 'uio/uio0/name': 'axi-pmon', 'uio/uio4/name': 'ringlock' });
    expect(findUio('ringlock', root)).toBe(join(root, 'dev/uio4'));
    expect(() => findUio('ring', root)).toThrow('no UIO device named ring (only axi-pmon, ringlock)');
    expect(() => findUio('ringlock', scratch())).toThrow('none at all');
    expect(() => findUio('a', sysfs({ 'uio/uio0/name': 'a', 'uio/uio1/name': 'a' }))).toThrow('both named a');
  });

  test('waits for a programmed fabric', () => {
    expect(() => requireProgrammedFabric(sysfs({ 'fpga_manager/fpga0/state': 'operating' }))).not.toThrow();
    expect(() => requireProgrammedFabric(sysfs({ 'fpga_manager/fpga0/state': 'unknown' }))).toThrow('not programmed');
  });

  test('refuses a path that is missing or too short', () => {
    const file = blankRegisters();
    expect(() => verifier(hasty(`${file}.gone`))).toThrow('cannot be opened: No such file');
    truncateSync(file, 4096);
    expect(() => verifier(hasty(file))).toThrow("shorter than the block's 16384 bytes");
  });
});
