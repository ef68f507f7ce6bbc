import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../base/error.js';
import { applyCalibration, readCalibration } from './calibration.js';
import type { Device, Round } from './device.js';
import { checkFairness } from './fairness.js';
import { withDevice } from './inspect.js';
import { block } from './registers.generated.js';
import { describeFailures, passes, type Ring, ringsOf, shortage } from './rings.js';
import type { VerifierSettings } from './settings.js';
import { resultsInOrder } from './software.js';
import { type Contest, capacity, type SlotClaim } from './verifier.js';

export interface Check {
  readonly name: string;
  readonly passed: boolean;
  readonly detail: string;
}

/** Any size up to the block's capacity, and mostly small and crowded. `random` gives numbers from 0 up to 1. */
export function randomContest(random: () => number): Contest {
  const below = (bound: number): number => Math.floor(random() * bound);
  const upTo = (most: number): number => Math.floor((most + 1) ** random());
  const contenders = upTo(capacity.contenders);
  const slots = upTo(capacity.slots);
  const lowest = below(capacity.slots - slots + 1);
  const longest = Math.min(slots, upTo(Math.floor(capacity.claims / (contenders + 1))));
  const exclusiveShare = random();
  const list = (): SlotClaim[] => {
    const named = new Set(Array.from({ length: below(longest + 1) }, () => lowest + below(slots)));
    return [...named].map((slot) => slot * 2 + Number(random() < exclusiveShare));
  };
  return { held: list(), contenders: Array.from({ length: contenders }, list) };
}

/** Every contender, slot and claim that fits. Four contenders ask for each run of slots, and clash only at its last. */
export function fullContest(): Contest {
  const each = capacity.claims / capacity.contenders;
  const list = (contender: number): SlotClaim[] =>
    Array.from({ length: each }, (_, index) => {
      const slot = (contender * each + index) % capacity.slots;
      return slot * 2 + Number(index === each - 1);
    });
  return { held: [], contenders: Array.from({ length: capacity.contenders }, (_, contender) => list(contender)) };
}

function run(device: Device, contest: Contest): Round {
  const round = device.run(contest);
  if (!round) throw new Error(shortage(ringsOf(device, device.driver.status())) ?? 'too few rings passed');
  return round;
}

function checkBus(device: Device): string {
  const ones = Array.from({ length: 32 }, (_, bit) => 2 ** bit);
  for (const pattern of [...ones, ...ones.map((one) => ~one >>> 0)]) {
    const echoed = device.driver.echo(pattern);
    if (echoed !== pattern) throw new Error(`wrote 0x${pattern.toString(16)} and read 0x${echoed.toString(16)}`);
  }
  return 'all 32 data lines follow';
}

/** Times a window against the host's clock, since every frequency is counted against the block's. */
function checkClock(device: Device): string {
  device.driver.awaitWindow();
  const start = performance.now();
  device.driver.awaitWindow();
  const megahertz = device.identity.windowCycles / (performance.now() - start) / 1000;
  const detail = `${megahertz.toFixed(1)} MHz by the host's clock`;
  if (Math.abs((megahertz * 1e6) / block.clockHz - 1) > 0.1) throw new Error(`${detail}; check the overlay's rate`);
  return detail;
}

/** Vivado met timing for an assumed speed, and only a board shows the real one. */
export function checkSpeeds(rings: readonly Ring[]): void {
  for (const [ring, { mhz }] of rings.entries()) {
    const limit = Math.floor(1e6 / (2 * (block.shortestRing + 2 * ring) * block.fastestStagePs));
    if (mhz > limit) throw new Error(`ring ${ring} runs at ${mhz} MHz, but its counter was built for ${limit} MHz`);
  }
}

function checkRings(device: Device): string {
  device.driver.awaitWindow();
  const rings = ringsOf(device, device.driver.status());
  if (!rings.every(passes)) throw new Error(describeFailures(rings));
  checkSpeeds(rings);
  return `all ${rings.length} pass`;
}

function checkGrants(device: Device): string {
  const contests = [fullContest(), ...Array.from({ length: 500 }, () => randomContest(Math.random))];
  for (const contest of contests) {
    const { order, results } = run(device, contest);
    if (!isDeepStrictEqual(results, resultsInOrder(contest, order))) {
      throw new Error(`wrong results in a round of ${order.length}: ${results.join(' ')}`);
    }
  }
  return `${contests.length} rounds agree with the software`;
}

function checkOrders(device: Device): string {
  return checkFairness((size) => run(device, { held: [], contenders: Array.from({ length: size }, () => []) }).order);
}

export function testBlock(settings: VerifierSettings, dataDir: string): { source: string; checks: Check[] } {
  return withDevice(settings, dataDir, 'owner', (device) => {
    applyCalibration(device, readCalibration(device, dataDir), settings.tolerance_percent);
    const { source } = device.identity;
    const checks = {
      bus: checkBus,
      ...(source === 'hardware' && { clock: checkClock }),
      rings: checkRings,
      grants: checkGrants,
      fairness: checkOrders,
    };
    const attempt = ([name, check]: [string, (device: Device) => string]): Check => {
      try {
        return { name, passed: true, detail: check(device) };
      } catch (error) {
        return { name, passed: false, detail: messageOf(error) };
      }
    };
    return { source, checks: Object.entries(checks).map(attempt) };
  });
}
