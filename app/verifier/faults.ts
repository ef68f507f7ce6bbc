import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { parseChecked, readText } from '../base/document.js';
import type { Device } from './device.js';
import { block } from './registers.generated.js';

/** The numbers are shared with native/src/bus.h and hdl/sim/ring_jitter_model.sv. */
const numbers = { stuck: 1, locked: 2, drift: 3, clocked: 4, biased: 5 } as const;

const ringList = z.array(z.int().min(0).lt(block.rings)).default([]);
const faultsSchema = z
  .strictObject({ stuck: ringList, locked: ringList, drift: ringList, clocked: ringList, biased: ringList })
  .refine((faults) => {
    const named = Object.values(faults).flat();
    return new Set(named).size === named.length;
  }, 'a ring can have only one fault');

/** A function that gives the simulated rings the faults now listed in `ring-faults.yaml`. */
export function faultInjector(device: Device, dataDir: string): () => void {
  const file = join(dataDir, 'ring-faults.yaml');
  let injected = '{}';
  return () => {
    const text = (existsSync(file) && readText(file).trimEnd()) || '{}';
    if (text === injected) return;
    const listed = parseChecked(file, text, faultsSchema);
    const faults = Array.from({ length: block.rings }, () => 0);
    for (const fault of faultsSchema.keyof().options) {
      for (const ring of listed[fault]) faults[ring] = numbers[fault];
    }
    device.driver.inject(faults);
    injected = text;
  };
}
