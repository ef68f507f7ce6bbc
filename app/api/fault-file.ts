// A running gateway's faults are in its memory. It keeps a copy in its data folder for `doctor`, which has no token.
import { readFileSync } from 'node:fs';
import { rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { attention, type Concern } from './schemas.js';

const contents = z.object({ format: z.literal(1), time: z.number(), faults: attention.shape.entries });

const fileIn = (dataDir: string): string => join(dataDir, 'faults.json');

/** There is a file only while there are faults, and it is written only when they change. */
export class FaultFile {
  readonly #file: string;
  #written: string | undefined;

  constructor(dataDir: string) {
    this.#file = fileIn(dataDir);
  }

  async keep(faults: readonly Concern[]): Promise<void> {
    const text = JSON.stringify(faults);
    if (text === this.#written) return;
    if (faults.length === 0) await rm(this.#file, { force: true });
    else {
      await writeFile(`${this.#file}.new`, JSON.stringify({ format: 1, time: Date.now(), faults }), { mode: 0o600 });
      await rename(`${this.#file}.new`, this.#file);
    }
    this.#written = text;
  }
}

/** What the gateway last wrote, and when. One that was killed leaves its last faults there until it starts again. */
export function readFaults(dataDir: string): Omit<z.output<typeof contents>, 'format'> | undefined {
  const file = fileIn(dataDir);
  try {
    return contents.parse(JSON.parse(readFileSync(file, 'utf8')));
  } catch (error) {
    if (['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw new Error(`${file}: it is unreadable, or of a later format`);
  }
}
