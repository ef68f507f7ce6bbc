import { accessSync, constants, existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { replaceFile } from '../base/durable.js';
import { messageOf, UserError } from '../base/error.js';
import type { Identity } from './addon.js';
import { lagPrediction, markov, mostCommonValue } from './estimators.js';
import { withDevice } from './inspect.js';
import { block } from './registers.generated.js';
import type { VerifierSettings } from './settings.js';

/** The bits a sample from which the cutoffs of the block's health tests are derived. */
export const assumedEntropy = 0.25;

/** `assessed` is what SP 800-90B asks for. */
export const sampleCounts = { least: 1000, assessed: 1_000_000, most: 10_000_000 } as const;

export interface RingEstimate {
  /** One sample a byte, each 0 or 1. */
  readonly file: string;
  readonly most_common_value: number;
  readonly markov: number;
  readonly lag_prediction: number;
  /** The least of those, in bits a sample. */
  readonly estimate: number;
}

export interface EntropyReport {
  readonly source: Identity['source'];
  readonly simulated: boolean;
  readonly samples: number;
  readonly assumed: number;
  readonly rings: readonly RingEstimate[];
}

export interface Capture {
  readonly folder: string;
  readonly samples: number;
  /** Told how long a mapped block will take. */
  readonly onStart?: (seconds: number) => void;
}

/** A capture takes over an hour, so whatever would keep it from being saved is found first. */
function prepare(folder: string, files: readonly string[]): void {
  const taken = files.find((file) => existsSync(file));
  if (taken) throw new UserError(`${taken}: holds an earlier capture; name another folder`);
  try {
    mkdirSync(folder, { recursive: true });
    accessSync(folder, constants.W_OK);
  } catch (error) {
    throw new UserError(`${folder}: cannot be written: ${messageOf(error)}`);
  }
}

function estimate(file: string, bits: Uint8Array): RingEstimate {
  const each = { most_common_value: mostCommonValue(bits), markov: markov(bits), lag_prediction: lagPrediction(bits) };
  return { file, ...each, estimate: Math.min(...Object.values(each)) };
}

/** Saves consecutive raw samples of every ring. It only reads the block, and so may run beside its owner. */
export function captureEntropy(settings: VerifierSettings, dataDir: string, capture: Capture): EntropyReport {
  const { folder, samples, onStart } = capture;
  return withDevice(settings, dataDir, 'observer', ({ driver, identity: { source, sampleCycles } }) => {
    const simulated = source !== 'hardware';
    // The files can hold nothing but samples, so their names say where they came from.
    const stem = simulated ? `simulated-${source}` : source;
    const files = Array.from({ length: block.rings }, (_, ring) => join(folder, `${stem}-ring${ring}.bin`));
    // A bitstream that shows no samples is refused before anything is made.
    driver.readSamples(1);
    prepare(folder, files);
    if (settings.kind === 'hardware') onStart?.((samples * sampleCycles) / block.clockHz);

    const raw = driver.readSamples(samples);
    const rings = files.map((file, ring) => {
      const bits = Uint8Array.from(raw, (sample) => (sample >> ring) & 1);
      replaceFile(file, bits);
      return estimate(file, bits);
    });
    return { source, simulated, samples, assumed: assumedEntropy, rings };
  });
}
