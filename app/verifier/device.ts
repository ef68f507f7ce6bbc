import { randomInt } from 'node:crypto';
import { statSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { messageOf, UserError } from '../base/error.js';
import { type BusOptions, type Driver, type Identity, loadAddon } from './addon.js';
import { block } from './registers.generated.js';
import type { VerifierSettings } from './settings.js';
import { findUio, requireProgrammedFabric } from './uio.js';
import type { Contest } from './verifier.js';

/** A round as the block ran it. */
export interface Round {
  readonly order: number[];
  readonly results: number[];
  readonly cycles: number;
  readonly accesses: number;
  readonly windows: number;
  readonly passing: number;
}

// Where the parts of `Contest` and `Arbitration` in native/src/driver.h start, in words.
const lengthsAt = 2;
const claimsAt = lengthsAt + block.maxContenders;
const orderAt = 4;
const resultsAt = orderAt + block.maxContenders;

/** A block of any kind that has shown its identity and tested its rings. */
export class Device {
  readonly #contest = new Int32Array(claimsAt + block.maxClaims);
  readonly #arbitration = new Int32Array(resultsAt + block.maxContenders);

  constructor(
    readonly name: string,
    readonly driver: Driver,
    readonly identity: Identity,
  ) {}

  /** Nothing, if too few rings pass. The driver refuses a contest that does not fit, by the lengths given here. */
  run({ held, contenders }: Contest): Round | undefined {
    const words = this.#contest;
    words[0] = contenders.length;
    words[1] = held.length;
    let next = claimsAt;
    for (const claim of held) words[next++] = claim;
    contenders.forEach((claims, index) => {
      words[lengthsAt + index] = claims.length;
      for (const claim of claims) words[next++] = claim;
    });
    if (!this.driver.arbitrate(words, this.#arbitration)) return undefined;

    const word = (index: number): number => this.#arbitration[index] ?? 0;
    return {
      order: contenders.map((_, turn) => word(orderAt + turn)),
      results: contenders.map((_, index) => word(resultsAt + index)),
      cycles: word(0),
      accesses: word(1),
      windows: word(2),
      passing: word(3),
    };
  }

  megahertz(count: number): number {
    return (count / this.identity.windowCycles) * (block.clockHz / 1e6);
  }
}

function busFor({ kind, device, seed }: VerifierSettings, observe: boolean): BusOptions {
  if (kind === 'sim' || kind === 'rtl') return { kind, seed: seed ?? randomInt(2 ** 32) };
  const path = isAbsolute(device) ? device : findUio(device);
  if (isDeviceNode(path)) requireProgrammedFabric();
  return { kind: 'mapped', path, observe };
}

function isDeviceNode(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isCharacterDevice() ?? false;
}

/** An observer of a mapped block only reads, and so may run beside its owner. */
export function openDevice(settings: VerifierSettings, role: 'owner' | 'observer'): Device {
  const bus = busFor(settings, role === 'observer');
  const name = bus.kind === 'mapped' ? bus.path : bus.kind;
  const { Block } = loadAddon();
  let driver: Driver | undefined;
  try {
    driver = new Block({ ...bus, timeout: settings.round_timeout });
    const identity = driver.identity();
    if (identity.source === 'hardware' && !isDeviceNode(name)) throw new Error('says it is an FPGA, but is a file');
    // The first batch after a reset is the start-up test.
    const startUp = Math.ceil((identity.sampleCycles * block.batchSamples) / identity.windowCycles);
    for (let left = startUp - driver.status().windows; left > 0; left--) driver.awaitWindow();
    return new Device(name, driver, identity);
  } catch (error) {
    driver?.close();
    throw new UserError(`${name}: ${messageOf(error)}`);
  }
}
