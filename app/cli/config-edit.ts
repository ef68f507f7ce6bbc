import { closeSync, openSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Document, isMap, isScalar, parseDocument } from 'yaml';
import type * as z from 'zod';
import { parseChecked, readText, withoutJsonComments } from '../base/document.js';
import { rewriteFile } from '../base/durable.js';
import { messageOf, UserError } from '../base/error.js';

const lockWaitMs = 10_000;

/** Two commands at once must not lose each other's change. */
export async function lockConfig(file: string): Promise<() => void> {
  for (let waitedMs = 0; ; waitedMs += 25) {
    try {
      closeSync(openSync(`${file}.lock`, 'wx'));
      return () => rmSync(`${file}.lock`);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST')
        throw new UserError(`${file}: cannot be changed: ${messageOf(error)}`);
      if (waitedMs > lockWaitMs)
        throw new UserError(`${file}.lock: another command is changing the file; if none is, remove this`);
      await sleep(25);
    }
  }
}

/** A file's text as a document that keeps its comments. */
export function editable(file: string, text: string): Document {
  if (withoutJsonComments(file, text) !== text) {
    throw new UserError(`${file}: an edit would lose its JSON comments; start each with # instead`);
  }
  const document = parseDocument(text);
  // YAML takes a name such as 1234 for a number, and an edit would not find it.
  for (const { items } of ['agents', 'operators', 'upstreams'].map((key) => document.get(key)).filter(isMap)) {
    for (const { key } of items) if (isScalar(key) && typeof key.value === 'number') key.value = String(key.value);
  }
  return document;
}

/** Changes the file whole or not at all, and keeps its comments, mode and owner. */
export async function editConfig<Part>(
  file: string,
  part: z.ZodType<Part>,
  change: (document: Document, before: Part) => void,
): Promise<Part> {
  const unlock = await lockConfig(file);
  try {
    const text = readText(file);
    const document = editable(file, text);
    change(document, parseChecked(file, text, part));
    const changed = document.toString({ lineWidth: 0 });
    const after = parseChecked(file, changed, part);
    rewriteFile(file, changed);
    return after;
  } finally {
    unlock();
  }
}
