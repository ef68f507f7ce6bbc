import { createReadStream, existsSync } from 'node:fs';
import type * as z from 'zod';
import { readText } from '../base/document.js';
import { messageOf, UserError } from '../base/error.js';
import { canonical, isObject, type JsonObject } from '../protocol/json.js';
import { type Checkpoint, openCheckpoint, parseCheckpoint, parseKey, type VerifierKey } from './checkpoint.js';
import { consistencyProof, exportedEntry, exportHeader, inclusionProof } from './documents.js';
import type { Entry } from './entry.js';
import { ExportCheck } from './export-check.js';
import { linesOf, maxLineLength } from './lines.js';
import { leafHash, provesConsistency, provesInclusion } from './merkle.js';
import { visible } from './visible.js';

/** One thing that a file proves. `extends` is the size of the earlier checkpoint that it was shown to extend. */
export type Proved = Checkpoint & { readonly extends?: number | undefined } & (
    | { readonly kind: 'checkpoint' | 'consistency' }
    | { readonly kind: 'certificate'; readonly index: number; readonly entry: Entry }
    | { readonly kind: 'export'; readonly first: number }
  );

function at<Value>(place: string, step: () => Value): Value {
  try {
    return step();
  } catch (error) {
    throw new UserError(`${place}: ${visible(messageOf(error))}`);
  }
}

/** `source` is a key, or a file with one on each line. */
export function readKeys(source: string): VerifierKey[] {
  if (!existsSync(source) && source.includes('+')) return [at('--key', () => parseKey(source.trim()))];
  const lines = readText(source)
    .split('\n')
    .map((line) => line.trim());
  const keys = lines.flatMap((line, number) =>
    line === '' || line.startsWith('#') ? [] : at(`${source}:${number + 1}`, () => parseKey(line)),
  );
  if (keys.length === 0) throw new UserError(`${source}: the file holds no key`);
  return keys;
}

function countMembers(json: string): number {
  return json.replace(/\\./g, '').replace(/"[^"]*"|[^:"]+/g, '').length;
}

function parseObject(text: string): JsonObject {
  const value: unknown = JSON.parse(text);
  if (!isObject(value)) throw new UserError('expected a JSON object');
  // `JSON.parse` keeps the last of two equal keys, while a reader may believe the first.
  const rewritten = JSON.stringify(value);
  if (rewritten !== text && countMembers(rewritten) !== countMembers(text)) throw new UserError('a key appears twice');
  return value;
}

function shaped<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  throw new UserError(
    error.issues.map(({ path, message }) => `${path.join('.') || 'the object'}: ${message}`).join('; '),
  );
}

/** Checks a file's documents in their order. */
class Verification {
  readonly proved: Proved[] = [];
  #export: ExportCheck | undefined;

  constructor(
    readonly keys: readonly VerifierKey[],
    readonly earlier: readonly Checkpoint[],
  ) {}

  #open(note: string): { checkpoint: Checkpoint; earlier: Checkpoint | undefined } {
    const checkpoint = openCheckpoint(note, this.keys);
    const earlier = this.earlier.findLast(({ origin }) => origin === checkpoint.origin);
    if (earlier && earlier.size > checkpoint.size) {
      throw new UserError(
        `the log has ${checkpoint.size} entries here, and had ${earlier.size} at the earlier checkpoint`,
      );
    }
    return { checkpoint, earlier };
  }

  /** A checkpoint that comes with no history can only be compared with one of its own size. */
  #openAlone(note: string): Checkpoint & { extends: number | undefined } {
    const { checkpoint, earlier } = this.#open(note);
    if (earlier && earlier.size !== checkpoint.size) {
      throw new UserError(
        'only an export, or the proof from `ringlock audit checkpoint --since`, shows what came between',
      );
    }
    if (earlier && earlier.root !== checkpoint.root) throw new UserError('two different histories were signed');
    return { ...checkpoint, extends: earlier?.size };
  }

  checkpoint(note: string): void {
    this.proved.push({ kind: 'checkpoint', ...this.#openAlone(note) });
  }

  document(value: JsonObject): void {
    if ('entry' in value) {
      if (!this.#export) throw new UserError("an entry comes before the export's header, which holds its checkpoint");
      const { index, entry } = shaped(exportedEntry, value);
      return this.#export.add(index, entry);
    }
    this.finish();
    if ('proof' in value) return this.#certificate(value);
    if ('consistency' in value) return this.#consistency(value);
    if (typeof value.error === 'string') throw new UserError(`it holds only the API's refusal: ${value.error}`);
    if (!('checkpoint' in value)) throw new UserError('not a certificate, an export or a consistency proof');
    const header = shaped(exportHeader, value);
    const { checkpoint, earlier } = this.#open(header.checkpoint);
    this.#export = new ExportCheck(header, checkpoint, earlier);
  }

  #certificate({ proof, ...entry }: JsonObject): void {
    const { index, inclusion, checkpoint: note } = shaped(inclusionProof, proof);
    const checkpoint = this.#openAlone(note);
    if (!provesInclusion(leafHash(canonical(entry)), index, inclusion, checkpoint)) {
      throw new UserError('the certificate is not in the signed log: a field or its proof was changed');
    }
    this.proved.push({ kind: 'certificate', ...checkpoint, index, entry: entry as unknown as Entry });
  }

  #consistency(value: JsonObject): void {
    const proof = shaped(consistencyProof, value);
    const { checkpoint, earlier } = this.#open(proof.checkpoint);
    if (earlier?.size !== proof.earlier_size) {
      throw new UserError(
        `this proof needs --since, with the checkpoint of ${checkpoint.origin} at size ${proof.earlier_size}`,
      );
    }
    if (!provesConsistency(earlier, proof.consistency, checkpoint)) {
      throw new UserError(
        'the log does not extend the earlier checkpoint: history was rewritten, or the proof changed',
      );
    }
    this.proved.push({ kind: 'consistency', ...checkpoint, extends: earlier.size });
  }

  finish(): void {
    if (!this.#export) return;
    const { checkpoint, header, earlier } = this.#export;
    this.#export.finish();
    this.#export = undefined;
    this.proved.push({ kind: 'export', ...checkpoint, first: header.first, extends: earlier?.size });
  }
}

/** The checkpoints in a text, as they were before an editor or a mail program had them. */
function splitCheckpoints(text: string): string[] {
  const lines = text
    .split(/[\r\n]/)
    .map((line) => line.trim())
    .filter((line) => line !== '');
  const tidy = `${lines.join('\n')}\n`.replace(/^([^—].*\n)—/gm, '$1\n—');
  return tidy.split(/(?<=^—.*\n)(?=[^—])/m);
}

/** What the checkpoints in a file claim, unverified. */
export function checkpointsIn(file: string): Checkpoint[] {
  const text = readText(file);
  return at(file, () => splitCheckpoints(text).map(parseCheckpoint));
}

/**
 * Checks a certificate, an export, consistency proofs or checkpoints, and that each log extends its `earlier`
 * checkpoint. Throws a `UserError` that says where and how the file fails.
 */
export async function verifyFile(
  file: string,
  keys: readonly VerifierKey[],
  earlier: readonly Checkpoint[] = [],
): Promise<Proved[]> {
  const verification = new Verification(keys, earlier);
  // JSON Lines is checked as it is read. Anything else is small, and is gathered here.
  let whole = '';
  let isJsonLines: boolean | undefined;
  let number = 0;
  try {
    for await (const lines of linesOf(createReadStream(file))) {
      for (const line of lines.map((text) => text.trim())) {
        number++;
        if (line === '') continue;
        isJsonLines ??= line.startsWith('{') && line.endsWith('}');
        if (isJsonLines) at(`${file}:${number}`, () => verification.document(parseObject(line)));
        else whole += `${line}\n`;
      }
      if (whole.length > maxLineLength || whole.startsWith('log,index,')) {
        throw new UserError(`${file}: of exports, only JSON Lines can be verified; CSV has no checkpoint`);
      }
    }
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(`${file}: cannot be read as UTF-8 text: ${messageOf(error)}`);
  }

  at(file, () => {
    if (isJsonLines === undefined) throw new UserError('the file is empty');
    if (whole.startsWith('{')) verification.document(parseObject(whole));
    else if (whole && !whole.includes('—')) throw new UserError('it neither starts as JSON nor is a signed checkpoint');
    else if (whole) for (const note of splitCheckpoints(whole)) verification.checkpoint(note);
    verification.finish();
  });
  return verification.proved;
}
