import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { readChecked } from '../base/document.js';
import { replaceFile } from '../base/durable.js';
import { messageOf, UserError } from '../base/error.js';
import type { Device } from './device.js';
import { block } from './registers.generated.js';
import { passes, type Ring, ringsOf } from './rings.js';

const calibrationSchema = z.strictObject({
  format: z.literal(1),
  /** Frequencies belong to one placement of the rings, and so to one bitstream. */
  build: z.uint32(),
  measured_at: z.iso.datetime(),
  /** Null for a ring that was failing; it stays out until the next calibration. */
  frequencies_mhz: z.array(z.number().positive().max(1500).nullable()).length(block.rings),
});

export type Calibration = z.output<typeof calibrationSchema>;

/** Each source has its own, so that a trial on `sim` cannot calibrate a board. */
export function calibrationFile(device: Device, dataDir: string): string {
  return join(dataDir, `calibration-${device.identity.source}.json`);
}

/** The stored calibration, if there is one for this bitstream. */
export function readCalibration(device: Device, dataDir: string): Calibration | undefined {
  const file = calibrationFile(device, dataDir);
  if (!existsSync(file)) return undefined;
  try {
    const calibration = readChecked(file, calibrationSchema);
    return calibration.build === device.identity.build ? calibration : undefined;
  } catch (error) {
    throw new UserError(`${messageOf(error)}\nRun "ringlock block calibrate" to write it again.`);
  }
}

/** The rings as a new calibration sees them: the limits from the old one do not count. */
export function measureAfresh(device: Device): Ring[] {
  const status = device.driver.status();
  return ringsOf(device, { ...status, alarms: { ...status.alarms, frequency: 0 } });
}

export function storeCalibration(device: Device, dataDir: string, rings: readonly Ring[]): Calibration {
  const calibration: Calibration = {
    format: 1,
    build: device.identity.build,
    measured_at: new Date().toISOString(),
    frequencies_mhz: rings.map((ring) => (passes(ring) ? ring.mhz : null)),
  };
  const file = calibrationFile(device, dataDir);
  try {
    // The service must be able to read what an engineer stored as root.
    replaceFile(file, `${JSON.stringify(calibration, null, 2)}\n`, 0o644);
  } catch (error) {
    throw new UserError(`${file}: cannot be written: ${messageOf(error)}`);
  }
  return calibration;
}

/** Sets the sieve. Without a calibration, any frequency passes. */
export function applyCalibration(device: Device, calibration: Calibration | undefined, percent: number): void {
  for (let ring = 0; ring < block.rings; ring++) {
    if (!calibration) {
      device.driver.setLimits(ring, 1, 2 ** 32 - 1);
      continue;
    }
    const count = (calibration.frequencies_mhz[ring] ?? 0) / device.megahertz(1);
    const margin = (count * percent) / 100;
    device.driver.setLimits(ring, Math.max(1, Math.ceil(count - margin)), Math.floor(count + margin));
  }
}
