import { Worker } from 'node:worker_threads';
import { packaged } from '../base/package.js';

let early: Worker | undefined;

function spawn(): Worker {
  // An error on that thread is left to end the process: its grants then become unknown, which is the safe state.
  return new Worker(packaged('dist/worker/thread.js'), {
    // A round's garbage is small and short-lived, and the default would take 48 MiB.
    resourceLimits: { maxYoungGenerationSizeMb: 6 },
  });
}

/** Lets the storage thread load its code while this thread loads its own. It opens nothing until it is told to. */
export function spawnEarly(): void {
  early ??= spawn();
}

export function takeThread(): Worker {
  const worker = early ?? spawn();
  early = undefined;
  return worker;
}
