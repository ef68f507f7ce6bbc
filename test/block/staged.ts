import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import { onTestFinished } from 'vitest';
import { block, offsets } from '../../app/verifier/registers.generated.js';
import { inRepo } from '../support/paths.js';
import { blankRegisters } from './support.js';

const mmap = createRequire(inRepo('test/package.json'))('mmap-io');

/** The other side of the mapping, which shares no code with the addon. */
export function view(file: string) {
  const descriptor = openSync(file, 'r+');
  const bytes: Buffer = mmap.map(block.span, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, 0);
  closeSync(descriptor);
  return {
    words: (offset: number, count = 1) => Array.from({ length: count }, (_, n) => bytes.readUInt32LE(offset + 4 * n)),
    set: (offset: number, ...words: number[]) => words.forEach((word, n) => bytes.writeUInt32LE(word, offset + 4 * n)),
  };
}

/** Registers as a healthy block of version 1.0 shows them, with nothing behind them. */
export function staged() {
  const file = blankRegisters();
  const registers = view(file);
  registers.set(offsets.id, block.identity, 0x0001_0000, 3, 0, 1_000_000);
  registers.set(offsets.health, 0x1ff);
  registers.set(offsets.count, ...[200, 190, 180, 170, 160, 150, 140, 130].map((mhz) => mhz * 10_000));
  return { file, ...registers };
}

/** Waits for the doorbell in another thread, then copies `writes` into the file in order. */
export async function answerWith(file: string, writes: [offset: number, word: number][]) {
  const script = `
    const { readSync, writeSync, openSync } = require('node:fs');
    const { parentPort, workerData: { file, doorbell, writes } } = require('node:worker_threads');
    const descriptor = openSync(file, 'r+');
    const word = new Uint32Array(1);
    parentPort.postMessage('ready');
    const timer = setInterval(() => {
      readSync(descriptor, word, 0, 4, doorbell);
      if (word[0] === 0) return;
      for (const [offset, value] of writes) writeSync(descriptor, Uint32Array.of(value), 0, 4, offset);
      clearInterval(timer);
    }, 1);`;
  const worker = new Worker(script, { eval: true, workerData: { file, doorbell: offsets.doorbell, writes } });
  onTestFinished(async () => {
    await worker.terminate();
  });
  await once(worker, 'message');
}
