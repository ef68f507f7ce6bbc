import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { UserError } from '../../app/base/error.js';
import { calibrateBlock, inspectBlock } from '../../app/verifier/inspect.js';
import { checkSpeeds } from '../../app/verifier/selftest.js';
import { verifierSettings } from '../../app/verifier/settings.js';
import { scratch } from '../support/scratch.js';
import { device, leftOut, race, times, verifier } from './support.js';

describe.each(['sim', 'rtl'])('%s', (kind) => {
  const settings = verifierSettings.parse({ kind, seed: 7, fault_injection: true });

  function faulty() {
    const dataDir = scratch();
    const faults = join(dataDir, 'ring-faults.yaml');
    return { dataDir, faults, opened: verifier(settings, dataDir) };
  }

  test.each([
    ['stuck: [3]', { 3: ['stuck'] }],
    ['drift: [3]', { 3: ['frequency'] }],
    ['clocked: [3]', { 3: ['repetition', 'proportion'] }],
    ['biased: [3]', { 3: ['proportion'] }],
    ['locked: [3]', { 2: ['locked'], 3: ['frequency', 'locked'] }],
  ])('leaves out "%s", and takes it back', (text, alarms) => {
    const { dataDir, faults, opened } = faulty();
    writeFileSync(faults, text);
    expect(leftOut(opened.arbitrate(race(2)).measurement.sieve).map(String)).toEqual(Object.keys(alarms));
    expect(opened.health().alarm).toBeUndefined();
    expect(inspectBlock(settings, dataDir).rings.map((ring) => ring.alarms)).toEqual(
      Object.assign(times(8, []), alarms),
    );
    rmSync(faults);
    expect(leftOut(opened.arbitrate(race(2)).measurement.sieve)).toEqual([]);
  });

  // Verdicts show ALARMS, but it is HEALTH that says which rings the block counts and mixes in.
  test('the proportion alarm alone takes any ring out of those that pass', () => {
    const { driver } = device({ kind, seed: 7 });
    const biased = 5;
    for (let ring = 0; ring < 8; ring++) {
      driver.inject(times(8, 0).with(ring, biased));
      expect(driver.status()).toMatchObject({
        alarms: { frequency: 0, repetition: 0, proportion: 1 << ring, locked: 0 },
        passing: 0xff ^ (1 << ring),
      });
    }
  });

  test('orders rounds with four rings, fails with three, and recovers', () => {
    const { faults, opened } = faulty();
    writeFileSync(faults, 'stuck: [0, 1, 2, 3]');
    expect(opened.arbitrate(race(2)).measurement.source).toBe(kind);
    writeFileSync(faults, '\ufeffstuck: [0, 1, 2, 3]\r\n\r\ndrift: [7]\r\n');
    expect(() => opened.arbitrate(race(2))).toThrow(/only 3 of 8 rings pass.*ring 3: stuck; ring 7: frequency/);
    expect(opened.health().alarm).toContain('only 3 of 8');
    writeFileSync(faults, '');
    expect(opened.health().alarm).toBeUndefined();
    expect(opened.arbitrate(race(2)).measurement.source).toBe(kind);
  });

  test('calibrates only the rings that work, and not at all if too few do', () => {
    const dataDir = scratch();
    writeFileSync(join(dataDir, 'ring-faults.yaml'), 'stuck: [0, 1, 2, 3, 4]');
    expect(() => calibrateBlock(settings, dataDir)).toThrow('nothing was stored');
    expect(existsSync(join(dataDir, `calibration-${kind}.json`))).toBe(false);

    writeFileSync(join(dataDir, 'ring-faults.yaml'), 'biased: [6]');
    expect(calibrateBlock(settings, dataDir).rings[6]!.calibrated_mhz).toBeNull();
    expect(leftOut(verifier({ kind }, dataDir).health().measurement.sieve)).toEqual([6]);
  });
});

describe('a calibration', () => {
  function stored(change: (calibration: any) => void) {
    const dataDir = scratch();
    verifier({ kind: 'sim' }, dataDir);
    const file = join(dataDir, 'calibration-sim.json');
    const calibration = JSON.parse(readFileSync(file, 'utf8'));
    change(calibration);
    writeFileSync(file, JSON.stringify(calibration));
    return dataDir;
  }
  const stray = (calibration: any) => {
    calibration.frequencies_mhz[1] *= 1.08;
    calibration.frequencies_mhz[2] *= 0.92;
  };

  test('is made at the first start, and holds the rings from then on, within the tolerance', () => {
    const dataDir = stored(stray);
    expect(leftOut(verifier({ kind: 'sim' }, dataDir).health().measurement.sieve)).toEqual([1, 2]);
    const lenient = verifier({ kind: 'sim', tolerance_percent: 10 }, dataDir).health().measurement;
    expect([leftOut(lenient.sieve), lenient.tolerance]).toEqual([[], '±10%']);
  });

  test('is made again for another bitstream', () => {
    const dataDir = stored((calibration) => {
      stray(calibration);
      calibration.build = 1;
    });
    expect(leftOut(verifier({ kind: 'sim' }, dataDir).health().measurement.sieve)).toEqual([]);
  });

  test('of an unknown format stops the start, and says how to replace it', () => {
    const dataDir = stored((calibration) => (calibration.format = 2));
    expect(() => verifier({ kind: 'sim' }, dataDir)).toThrow(UserError);
    expect(() => verifier({ kind: 'sim' }, dataDir)).toThrow(/calibration-sim\.json:1:\d+: format.*block calibrate/s);
    calibrateBlock(verifierSettings.parse({ kind: 'sim' }), dataDir);
    expect(verifier({ kind: 'sim' }, dataDir).health().alarm).toBeUndefined();
  });
});

test.each([
  ['stuck: [8]', /ring-faults\.yaml:1:9: stuck\[0\]/],
  ['melted: [1]', /melted: unknown key/],
  ['stuck: [1]\ndrift: [1]', /only one fault/],
])('the fault list %j fails the block, and names the cause', (text, message) => {
  const dataDir = scratch();
  writeFileSync(join(dataDir, 'ring-faults.yaml'), text);
  expect(verifier({ kind: 'sim', fault_injection: true }, dataDir).health().alarm).toMatch(message);
  expect(verifier({ kind: 'sim' }, dataDir).health().alarm).toBeUndefined();
});

test.each([{ seed: 1 }, { fault_injection: true }])('hardware refuses the setting %j', (setting) => {
  expect(() => verifierSettings.parse({ kind: 'hardware', ...setting })).toThrow('only for the kinds sim and rtl');
});

test('the self-test fails a ring that is faster than its counter was built for', () => {
  const rings = (...frequencies: number[]) => frequencies.map((mhz) => ({ mhz, alarms: [] }));
  expect(() => checkSpeeds(rings(476, 420))).not.toThrow();
  expect(() => checkSpeeds(rings(476, 421))).toThrow('ring 1 runs at 421 MHz, but its counter was built for 420');
});
