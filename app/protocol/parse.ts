// Reading JSON from bytes: finding an object's members without parsing them, and parsing without losing a digit.
import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { ExactNumber, type Json, type JsonObject } from './json.js';
import { codes, RpcError } from './rpc.js';

/** A message in parts, so that a large part is never copied. */
export type Pieces = readonly (string | Buffer)[];

const quote = 0x22;
const backslash = 0x5c;
const comma = 0x2c;
const minus = 0x2d;
const colon = 0x3a;
const openBracket = 0x5b;
const closeBracket = 0x5d;
const openBrace = 0x7b;
const closeBrace = 0x7d;

/** Most strings end within `short` bytes. A native search costs as much as looking through `nearby`, four at a time. */
const short = 64;
const nearby = 256;
const large = 16 * 1024;

/**
 * A message's `params` or `result` is looked into several times, but scanned once, with the message. The scan goes with
 * its buffer, because a WeakMap would keep both from a minor collection.
 */
const scan = Symbol('scan');
type Scanned = Buffer & { [scan]?: Fields };

const isSpace = (byte: number | undefined): boolean => byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09;

function skipSpace(bytes: Buffer, start: number): number {
  let at = start;
  while (isSpace(bytes[at])) at++;
  return at;
}

function nextQuote(bytes: Buffer, words: DataView, start: number): number {
  const stop = Math.min(start + nearby, bytes.length - 3);
  let at = start;
  for (; at < stop; at += 4) {
    // A quote becomes a zero byte, and the lowest zero byte is the first to borrow.
    const word = words.getInt32(at, true) ^ 0x22222222;
    const zeros = (word - 0x01010101) & ~word & 0x80808080;
    if (zeros !== 0) return at + ((31 - Math.clz32(zeros & -zeros)) >> 3);
  }
  return bytes.indexOf(quote, at);
}

function endOfLongString(bytes: Buffer, start: number): number {
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  for (let at = nextQuote(bytes, words, start); at >= 0; at = nextQuote(bytes, words, at + 1)) {
    let escapes = 0;
    while (bytes[at - escapes - 1] === backslash) escapes++;
    if (escapes % 2 === 0) return at + 1;
  }
  throw new SyntaxError('a string does not end');
}

/** The index after the string whose opening quote is at `start`. */
function endOfString(bytes: Buffer, start: number): number {
  let at = start + 1;
  for (const stop = Math.min(at + short, bytes.length); at < stop; at++) {
    const byte = bytes[at];
    if (byte === quote) return at + 1;
    if (byte === backslash) at++;
  }
  return endOfLongString(bytes, at);
}

function endOfValue(bytes: Buffer, start: number): number {
  let depth = 0;
  for (let at = start; at < bytes.length; ) {
    const byte = bytes[at] ?? 0;
    // Square brackets differ from braces in one bit.
    const bracket = byte | 0x20;
    if (depth === 0 && (byte === comma || bracket === closeBrace || isSpace(byte))) return at;
    if (bracket === openBrace) depth++;
    else if (bracket === closeBrace) depth--;
    at = byte === quote ? endOfString(bytes, at) : at + 1;
  }
  throw new SyntaxError('a value does not end');
}

function expect(bytes: Buffer, at: number, byte: number): void {
  if (bytes[at] !== byte) throw new SyntaxError(`expected ${String.fromCharCode(byte)} at byte ${at}`);
}

/** The members of a JSON object, each value still as the bytes that were written. The last of equal keys counts. */
export class Fields implements Iterable<[string, Buffer]> {
  /** For each member: where its key and its value start and end. Most are never asked for. */
  readonly #spans: number[] = [];
  /** The members of those values that are objects, for each member. Kept only at the top of a message. */
  readonly #inner: (Fields | undefined)[] | undefined;
  /** The index after the closing brace. */
  readonly end: number;

  /** Throws a `SyntaxError` unless an object opens at `start`. */
  constructor(
    private readonly bytes: Buffer,
    start: number,
    descend: boolean,
  ) {
    if (descend) this.#inner = [];
    expect(bytes, start, openBrace);
    let at = skipSpace(bytes, start + 1);
    if (bytes[at] !== closeBrace) {
      for (at = this.#member(at); bytes[at] === comma; ) at = this.#member(skipSpace(bytes, at + 1));
    }
    expect(bytes, at, closeBrace);
    this.end = at + 1;
  }

  get isEmpty(): boolean {
    return this.#spans.length === 0;
  }

  /** `key` is ASCII. */
  get(key: string): Buffer | undefined {
    for (let span = this.#spans.length - 4; span >= 0; span -= 4) if (this.#hasKey(span, key)) return this.#value(span);
    return undefined;
  }

  *[Symbol.iterator](): Iterator<[string, Buffer]> {
    for (let span = 0; span < this.#spans.length; span += 4) yield [this.#key(span), this.#value(span)];
  }

  /** Notes the member at `start`, and gives the index of what follows it. */
  #member(start: number): number {
    const { bytes } = this;
    expect(bytes, start, quote);
    const keyEnd = endOfString(bytes, start);
    const separator = skipSpace(bytes, keyEnd);
    expect(bytes, separator, colon);
    const at = skipSpace(bytes, separator + 1);
    const inner = this.#inner && bytes[at] === openBrace ? new Fields(bytes, at, false) : undefined;
    this.#inner?.push(inner);
    const end = inner?.end ?? endOfValue(bytes, at);
    if (end === at) throw new SyntaxError(`expected a value at byte ${at}`);
    this.#spans.push(start, keyEnd, at, end);
    // A key that cannot be read must fail here, and not when it is asked for.
    for (let byte = start; byte < keyEnd; byte++) {
      if (bytes[byte] !== backslash && (bytes[byte] as number) >= 0x20) continue;
      this.#key(this.#spans.length - 4);
      break;
    }
    return skipSpace(bytes, end);
  }

  #hasKey(span: number, key: string): boolean {
    const start = (this.#spans[span] as number) + 1;
    for (let at = 0; at <= key.length; at++) {
      const byte = this.bytes[start + at];
      if (byte === backslash) return this.#key(span) === key;
      if (byte !== (at < key.length ? key.charCodeAt(at) : quote)) return false;
    }
    return true;
  }

  #key(span: number): string {
    return JSON.parse(this.bytes.toString('utf8', this.#spans[span], this.#spans[span + 1])) as string;
  }

  #value(span: number): Buffer {
    const value: Scanned = this.bytes.subarray(this.#spans[span + 2], this.#spans[span + 3]);
    const inner = this.#inner?.[span / 4];
    if (inner) value[scan] = inner;
    return value;
  }
}

/** Finds the members of an object without parsing their values. Gives `undefined` for anything but an object. */
export function fieldsOf(bytes: Scanned | undefined): Fields | undefined {
  if (!bytes) return undefined;
  if (bytes[scan]) return bytes[scan];
  try {
    const fields = new Fields(bytes, skipSpace(bytes, 0), true);
    return skipSpace(bytes, fields.end) === bytes.length ? fields : undefined;
  } catch {
    return undefined;
  }
}

/** The first `most` elements of an array, unparsed. Gives `undefined` for anything but an array. */
export function elementsOf(bytes: Buffer, most: number): Buffer[] | undefined {
  let at = skipSpace(bytes, 0);
  if (bytes[at] !== openBracket) return undefined;
  const elements: Buffer[] = [];
  try {
    do {
      at = skipSpace(bytes, at + 1);
      if (bytes[at] === closeBracket) break;
      const end = endOfValue(bytes, at);
      elements.push(bytes.subarray(at, end));
      at = skipSpace(bytes, end);
    } while (bytes[at] === comma && elements.length < most);
    return elements;
  } catch {
    return undefined;
  }
}

/** Small bytes are cheaper to send as part of one text. */
export function pieceOf(bytes: string | Buffer): string | Buffer {
  return bytes.length <= large ? bytes.toString() : bytes;
}

/** Writes an object from members that are JSON text already. */
export function objectOf(members: Iterable<[string, string | Buffer]>): Pieces {
  const pieces: (string | Buffer)[] = [];
  let text = '{';
  let separator = '';
  for (const [key, value] of members) {
    text += `${separator}${JSON.stringify(key)}:`;
    separator = ',';
    if (value.length <= large) text += value.toString();
    else {
      pieces.push(text, value);
      text = '';
    }
  }
  pieces.push(`${text}}`);
  return pieces;
}

const isDigit = (byte: number): boolean => byte >= 0x30 && byte <= 0x39;
const isExponent = (byte: number): boolean => (byte | 0x20) === 0x65;
const continuesNumber = (byte: number): boolean =>
  isDigit(byte) || isExponent(byte) || byte === 0x2e || byte === 0x2b || byte === minus;

/** One spelling for each decimal magnitude: its significant digits and their power of ten. */
function magnitude(text: string): string {
  const [, whole = '', fraction = '', exponent = '0'] = /^-?(\d+)(?:\.(\d+))?(?:e(.+))?$/i.exec(text) ?? [];
  const digits = whole + fraction;
  const start = digits.search(/[1-9]/);
  if (start < 0) return '0';
  let end = digits.length;
  while (digits[end - 1] === '0') end--;
  return `${digits.slice(start, end)}e${Number(exponent) + whole.length - end}`;
}

function survivesDouble(text: string): boolean {
  const value = Number(text);
  return Number.isFinite(value) && (String(value) === text || magnitude(String(value)) === magnitude(text));
}

/** Roughly what a parsed value takes in memory beyond its text: any value; an object, array or key; an exact number. */
const slotBytes = 16;
const cellBytes = 64;
const exactBytes = 256;

interface Precheck {
  readonly keys: number;
  /** Where numbers stand that a double would round. */
  readonly inexact: [number, number][];
  /** About how many bytes the parsed value will take. */
  readonly size: number;
}

/** V8 hashes a string of over 16,383 characters by its length alone, so many such keys would take quadratic time. */
const keyBytes = 8192;
/** Keeping a number exact takes as long as parsing this many other values. */
const exactValues = 8;

/** What `JSON.parse` would hide, or find out too late. Keys have a limit only where values do. */
function precheck(bytes: Buffer, nesting: number, maxValues: number, keepsSpelling = false): Precheck {
  const longestKey = maxValues === Infinity ? Infinity : keyBytes + 2;
  let values = 1;
  let stringBytes = 0;
  const inexact: [number, number][] = [];
  let keys = 0;
  let depth = 0;
  let size = bytes.length;
  for (let at = 0; at < bytes.length; ) {
    const start = at;
    const byte = bytes[at++] ?? 0;
    if (values + keys + inexact.length * exactValues > maxValues) {
      throw new RpcError(
        codes.invalidRequest,
        `The message has more keys and values than limits.values (${maxValues})`,
      );
    }
    if (byte === quote) {
      at = endOfString(bytes, start);
      stringBytes = at - start;
    } else if (byte === colon) {
      if (stringBytes > longestKey)
        throw new RpcError(codes.invalidRequest, `A key is over the limit of ${keyBytes} bytes`);
      keys++;
    } else if (byte === comma) {
      size += slotBytes;
      values++;
    } else if ((byte | 0x20) === 0x7d) depth--;
    else if ((byte | 0x20) === 0x7b) {
      values++;
      size += cellBytes;
      if (++depth > nesting)
        throw new RpcError(codes.invalidRequest, `The message is nested deeper than limits.nesting (${nesting})`);
    } else if (byte === minus || isDigit(byte)) {
      let scaled = false;
      while (continuesNumber(bytes[at] ?? 0)) scaled = isExponent(bytes[at++] ?? 0) || scaled;
      const short = !scaled && at - start <= 15;
      if (keepsSpelling || (!short && !survivesDouble(bytes.toString('latin1', start, at)))) inexact.push([start, at]);
    }
  }
  return { keys, inexact, size: size + keys * cellBytes + inexact.length * exactBytes };
}

function countKeys(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 0;
  let keys = 0;
  if (Array.isArray(value)) for (const item of value) keys += countKeys(item);
  else for (const key in value) keys += 1 + countKeys((value as JsonObject)[key]);
  return keys;
}

/** Carries each inexact number through `JSON.parse` inside a string that no sender can imitate. */
function parseKeeping(bytes: Buffer, inexact: readonly [number, number][]): Json {
  const mark = randomUUID();
  let text = '';
  let copied = 0;
  for (const [start, end] of inexact) {
    text += `${bytes.toString('utf8', copied, start)}"${mark}${bytes.toString('latin1', start, end)}"`;
    copied = end;
  }
  return JSON.parse(text + bytes.toString('utf8', copied), (_key, value: unknown) =>
    typeof value === 'string' && value.startsWith(mark) ? new ExactNumber(value.slice(mark.length)) : value,
  ) as Json;
}

function parse(
  bytes: Buffer,
  nesting: number,
  strict: boolean,
  weigh?: (size: number) => void,
  maxValues = Infinity,
): Json {
  try {
    const { keys, inexact, size } = precheck(bytes, nesting, maxValues);
    weigh?.(size);
    const value = JSON.parse(bytes.toString()) as Json;
    if (strict && countKeys(value) !== keys) {
      throw new RpcError(codes.invalidRequest, 'An object in the message has a duplicate key');
    }
    return inexact.length === 0 ? value : parseKeeping(bytes, inexact);
  } catch (error) {
    throw error instanceof SyntaxError ? new RpcError(codes.parse, 'The message is not valid JSON') : error;
  }
}

/** `JSON.parse` that keeps every digit. Throws an `RpcError`. */
export function parseExact(bytes: Buffer, nesting: number): Json {
  return parse(bytes, nesting, false);
}

/** For text that has been parsed before: keeps every number as it is spelt, so that `1.0` is not `1`. */
export function parseAsWritten(text: string): Json {
  const bytes = Buffer.from(text);
  return parseKeeping(bytes, precheck(bytes, Infinity, Infinity, true).inexact);
}

/**
 * For bytes that are checked here and acted on elsewhere: also refuses what two parsers could read differently.
 * `weigh` is told how much memory the value will take, and may throw before it does.
 */
export function parseUnambiguous(
  bytes: Buffer,
  nesting: number,
  weigh?: (size: number) => void,
  maxValues?: number,
): Json {
  if (!isUtf8(bytes)) throw new RpcError(codes.parse, 'The message is not valid UTF-8');
  return parse(bytes, nesting, true, weigh, maxValues);
}
