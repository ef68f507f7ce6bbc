import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { messageOf, UserError } from '../base/error.js';
import { packaged } from '../base/package.js';

export type BusOptions =
  | { readonly kind: 'sim' | 'rtl'; readonly seed: number }
  | { readonly kind: 'mapped'; readonly path: string; readonly observe: boolean };

export interface Identity {
  readonly source: 'hardware' | 'rtl' | 'sim';
  readonly version: string;
  readonly build: number;
  readonly windowCycles: number;
  readonly sampleCycles: number;
}

export const ringAlarms = ['frequency', 'repetition', 'proportion', 'locked'] as const;

/** The registers that describe the rings. `passing` and each alarm have a bit for each ring. */
export interface Status {
  readonly windows: number;
  readonly passing: number;
  readonly counts: readonly number[];
  readonly alarms: Readonly<Record<(typeof ringAlarms)[number], number>>;
  readonly busFaults: number;
  /** A round that was given up on is still unanswered. */
  readonly stalled: boolean;
}

/** native/src/driver.h, through native/src/addon.cpp. */
export interface Driver {
  identity(): Identity;
  status(): Status;
  /** False if too few rings passed to order the round. */
  arbitrate(contest: Int32Array, arbitration: Int32Array): boolean;
  awaitWindow(): void;
  setLimits(ring: number, low: number, high: number): void;
  echo(pattern: number): number;
  /** The next raw samples, with none left out. Each has a bit for each ring. */
  readSamples(count: number): Uint8Array;
  inject(faults: readonly number[]): void;
  close(): void;
}

interface Addon {
  readonly Block: new (options: BusOptions & { readonly timeout: number }) => Driver;
}

export function loadAddon(): Addon {
  const places = process.env.RINGLOCK_ADDON
    ? [process.env.RINGLOCK_ADDON]
    : ['native/build/ringlock.node', `prebuilds/${process.platform}-${process.arch}/ringlock.node`].map(packaged);
  const file = places.find((place) => existsSync(place));
  if (!file) throw new UserError(`the block's addon is not at ${places.join(' or ')}; run npm run build`);
  try {
    return createRequire(import.meta.url)(file) as Addon;
  } catch (error) {
    throw new UserError(`${file}: the block's addon cannot be loaded: ${messageOf(error)}`);
  }
}
