import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openDevice } from '../../app/verifier/device.js';
import { lagPrediction, markov, mostCommonValue } from '../../app/verifier/estimators.js';
import { offsets } from '../../app/verifier/registers.generated.js';
import { verifierSettings } from '../../app/verifier/settings.js';
import { ringlockIn } from '../support/cli.js';
import { scratch } from '../support/scratch.js';
import { seededRandom } from './rounds.js';
import { staged } from './staged.js';
import { device, race, standIn, verifier } from './support.js';

/** The parity of the periods in each sample, for a ring with this pace and jitter in periods a sample. */
function ring(pace: number, jitter: number) {
  const random = seededRandom('ring');
  let phase = 0;
  return Uint8Array.from({ length: 20_000 }, () => {
    const before = Math.floor(phase);
    phase += pace + jitter * (random() - 0.5);
    return (Math.floor(phase) - before) % 2;
  });
}

// The figures are those that NIST's ea_non_iid gives for the same samples.
test.each([
  ['much jitter', ring(100.5, 8), [0.973959, 0.998497, 0.972754]],
  ['a bias', ring(100.1, 0.5), [0.214236, 0.212257, 0.371814]],
  ['little jitter', ring(100.5, 0.3), [0.972118, 0.158317, 0.236265]],
  ['no jitter', ring(100.382, 0), [0.673693, 0.352535, 0.00995]],
  ['a long rest', ring(100.5, 8).fill(1, 5000, 5100), [0.968302, 0.989301, 0.314735]],
  ['no change', ring(100, 0), [0, 0, 0]],
])("the estimates for a ring with %s are NIST's", (_, samples, figures) => {
  const estimates = [mostCommonValue, markov, lagPrediction].map((estimate) => estimate(samples));
  expect(estimates).toEqual(figures.map((figure) => expect.closeTo(figure, 5)));
});

describe.each(['sim', 'rtl'])('on %s, the command', (kind) => {
  function configured(faults: string) {
    const folder = scratch();
    writeFileSync(join(folder, 'ring-faults.yaml'), faults);
    const settings = `data_dir: .\nverifier: { kind: ${kind}, seed: 1, fault_injection: true }`;
    writeFileSync(join(folder, 'ringlock.yaml'), settings);
    const entropy = (...args: string[]) => ringlockIn(folder)('block', 'entropy', 'out', '--samples', '20000', ...args);
    return { folder, entropy };
  }

  test('saves a byte a sample for each ring, says that they are simulated, and never saves over them', async () => {
    const { folder, entropy } = configured('');
    expect(await entropy()).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/\(simulated\)\nSimulated min-entropy.*Every ring is above.*needs 1000000/s),
    });
    const names = readdirSync(join(folder, 'out'));
    expect(names).toEqual([0, 1, 2, 3, 4, 5, 6, 7].map((number) => `simulated-${kind}-ring${number}.bin`));
    const files = names.map((name) => readFileSync(join(folder, 'out', name)));
    for (const file of files) expect([file.length, new Set(file)]).toEqual([20_000, new Set([0, 1])]);
    expect(new Set(files.map(String)).size).toBe(8);
    expect(await entropy()).toMatchObject({ status: 1, stderr: expect.stringContaining('holds an earlier capture') });
  });

  test('fails the rings that are below the assumption, whose samples are raw', async () => {
    const { status, stdout } = await configured('stuck: [1]\nbiased: [6]').entropy('--json');
    const { rings, ...report } = JSON.parse(stdout);
    expect([status, report]).toEqual([1, { source: kind, simulated: true, samples: 20_000, assumed: 0.25 }]);
    expect(rings.flatMap(({ estimate }, number) => (estimate < 0.25 ? [number] : []))).toEqual([1, 6]);
    expect(rings[1].most_common_value).toBe(0);
    expect(rings[6].most_common_value).toBeCloseTo(0.04, 1);
  });
});

test("the RTL's samples come in order, with none left out or read twice", () => {
  const { driver } = device({ kind: 'rtl', seed: 1 });
  driver.inject([5, 0, 0, 0, 0, 0, 0, 0]);
  // A biased ring slips by one period in every 32 samples.
  const bits = [...driver.readSamples(5000)].map((sample) => sample & 1).join('');
  const usual = bits.split('1').length > 2500 ? '1' : '0';
  const gaps = bits.split(usual === '1' ? '0' : '1').slice(1, -1);
  expect(new Set(gaps)).toEqual(new Set([usual.repeat(31)]));
  expect(driver.status().busFaults).toBe(0);
});

test.each([
  [['--samples', '999'], 2, 'from 1000 to 10000000'],
  [['--samples', '1e6'], 2, 'from 1000 to 10000000'],
  [[], 1, 'file/out: cannot be written'],
])('%j into a folder that cannot be made is refused at once', async (args, status, message) => {
  const folder = scratch();
  writeFileSync(join(folder, 'file'), '');
  expect(await ringlockIn(folder)('block', 'entropy', 'file/out', '--kind', 'sim', ...args)).toMatchObject({
    status,
    stderr: expect.stringContaining(message),
  });
});

describe('a mapped block', () => {
  function withSamples(round_timeout: number) {
    const registers = staged();
    registers.set(offsets.version, 0x0001_0001);
    registers.set(offsets.sampleCycles, 512);
    return { ...registers, driver: device({ kind: 'hardware', device: registers.file, round_timeout }).driver };
  }

  /** Moves `SAMPLED` on by `step` every few milliseconds, from another thread. */
  async function counting(file: string, step: number) {
    const script = `
      const { writeSync, openSync } = require('node:fs');
      const { parentPort, workerData: { file, offset, step } } = require('node:worker_threads');
      const [descriptor, word] = [openSync(file, 'r+'), Uint32Array.of(0)];
      const advance = () => {
        word[0] += step;
        writeSync(descriptor, word, 0, 4, offset);
      };
      setInterval(advance, 5);
      parentPort.postMessage('ready');`;
    const worker = new Worker(script, { eval: true, workerData: { file, offset: offsets.sampled, step } });
    onTestFinished(async () => {
      await worker.terminate();
    });
    await once(worker, 'message');
  }

  test('is read beside its owner', async () => {
    const settings = { kind: 'hardware', device: (await standIn()).file, round_timeout: 30 };
    const owner = verifier(settings);
    const { driver } = openDevice(verifierSettings.parse(settings), 'observer');
    onTestFinished(() => driver.close());
    expect(new Set(driver.readSamples(20)).size).toBeGreaterThan(10);
    expect(owner.arbitrate(race(2)).measurement.source).toBe('sim');
  });

  test('that runs ahead of the reader fails the capture, and leaves no gap in it', async () => {
    const { file, driver } = withSamples(30);
    await counting(file, 256);
    expect(() => driver.readSamples(1000)).toThrow('samples were lost');
  });

  test('that takes no samples fails the capture', () => {
    expect(() => withSamples(0.02).driver.readSamples(1)).toThrow('took no sample within');
  });

  test('of version 1.0 is told apart', async () => {
    expect(await ringlockIn(scratch())('block', 'entropy', 'out', '--device', staged().file)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('shows no raw samples; build the bitstream again'),
    });
  });
});
