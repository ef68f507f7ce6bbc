import { posix } from 'node:path';
import { RE2JS } from 're2js';
import type { ResourceName } from '../ledger/resource.js';
import { ArgumentPath } from '../protocol/argument-path.js';
import { ExactNumber, isArray, isObject, type Json, type JsonObject } from '../protocol/json.js';
import { displayName, escapeSegment, joinEscaped, Unnameable } from './names.js';
import type { GitPlace } from './worktree.js';

const shortEscapes: Readonly<Record<string, string>> = { '\\': '\\\\', '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function numericEscape(character: string): string {
  const hex = (character.codePointAt(0) ?? 0).toString(16);
  if (hex.length <= 2) return `\\x${hex.padStart(2, '0')}`;
  return hex.length <= 4 ? `\\u${hex.padStart(4, '0')}` : `\\U${hex.padStart(8, '0')}`;
}

function quoted(text: string): string {
  const quote = text.includes("'") && !text.includes('"') ? '"' : "'";
  const escaped = text.replace(/(?! )[\\\p{C}\p{Z}]/gu, (found) => shortEscapes[found] ?? numericEscape(found));
  return quote + escaped.replaceAll(quote, `\\${quote}`) + quote;
}

function pythonLiteral(value: Json): string {
  return typeof value === 'string' ? quoted(value) : argumentText(value);
}

/** A value as Python prints it, which is the text that Pranaxis's patterns are written for. Absent is empty. */
export function argumentText(value: Json | undefined): string {
  if (typeof value === 'string') return value;
  if (value === undefined) return '';
  if (value === null) return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (isArray(value)) return `[${value.map(pythonLiteral).join(', ')}]`;
  if (!isObject(value)) return String(value);
  const members = Object.entries(value).map(([key, item]) => `${quoted(key)}: ${pythonLiteral(item ?? null)}`);
  return `{${members.join(', ')}}`;
}

function isScalar(value: Json): boolean {
  return value instanceof ExactNumber || typeof value !== 'object';
}

/** The segments that stand for a file's path in a name, or for the worktree or repository that it is in. */
export type Locate = (path: string, place?: GitPlace) => readonly string[];

/** What a template's fields are filled from. */
export interface FieldValues {
  readonly tool: string;
  readonly arguments: JsonObject;
  readonly locate: Locate;
  /** What patterns captured, which overrides the arguments, and the segments of a syntax's `target`. */
  readonly bound: ReadonlyMap<string, string | readonly string[]>;
}

function wholeNumber(text: string): string[] {
  const value = Number(text);
  if (text.trim() === '' || !Number.isSafeInteger(value)) throw new Unnameable('it is not a whole number');
  return [String(value)];
}

/** Trackers take `TASK-007`, `task-7` and `7` for one item. */
function serial(text: string): string[] {
  const plain = text.replaceAll('\0', '').trim().toLowerCase();
  const digits = /^(?:[a-z]+-)?(\d+(?:\.\d+)*)$/.exec(plain)?.[1];
  return [digits?.replace(/\b0+(?=\d)/g, '') ?? plain];
}

function subpath(text: string): string[] {
  const segments = posix.normalize(text.replace(/^\/+/, '')).split('/');
  if (segments[0] === '..') throw new Unnameable('it climbs out of its folder');
  return segments.filter((segment) => segment !== '' && segment !== '.');
}

/** Each format brings all spellings of a value to one. Only the paths give other than one segment. */
const formats: Readonly<Record<string, (text: string, locate: Locate) => readonly string[]>> = {
  '': (text) => [text],
  path: (text, locate) => locate(text),
  worktree: (text, locate) => locate(text, 'worktree'),
  repository: (text, locate) => locate(text, 'repository'),
  subpath,
  lower: (text) => [text.toLowerCase()],
  number: wholeNumber,
  serial,
  branch: (text) => [text.replace(/^(refs\/)?heads\//, '')],
};

export const toolFields = ['$tool', '_tool'];

/** A value that a rule looks for, which any one of `choices` can supply. */
export interface Need {
  readonly choices: readonly ArgumentPath[];
  readonly optional?: boolean;
}

export class Field implements Need {
  readonly choices: readonly ArgumentPath[];
  readonly optional: boolean;
  readonly spansSegments: boolean;
  readonly isPath: boolean;
  readonly format: string;
  readonly #name: string;
  readonly #format: (text: string, locate: Locate) => readonly string[];

  constructor(source: string) {
    const [, name, optional, format = ''] = /^((?:[^?:![\]]|\[\])+)(\?)?(?::(.*))?$/s.exec(source) ?? [];
    if (name === undefined) throw new Error(`{${source}} is not a field: write {name}, {name?} or {name:format}`);
    const convert = Object.hasOwn(formats, format) ? formats[format] : undefined;
    if (!convert) {
      throw new Error(`{${source}} has an unknown format; the formats are ${Object.keys(formats).slice(1).join(', ')}`);
    }
    this.choices = name.split('|').map((choice) => ArgumentPath.ofRule(choice));
    this.optional = optional !== undefined;
    this.isPath = ['path', 'worktree', 'repository'].includes(format);
    this.spansSegments = this.isPath || format === 'subpath' || name === 'target';
    this.format = format;
    this.#name = name;
    this.#format = convert;
  }

  /** The field's segments, or `undefined` if it is optional and has no value. */
  segments(fields: FieldValues, item: Json): readonly string[] | undefined {
    let found: readonly string[] | undefined;
    for (const choice of this.choices) {
      const segments = this.#read(choice, fields, item);
      if (found && segments && found.join('/') !== segments.join('/')) {
        throw new Unnameable(`the arguments ${this.#name.replaceAll('|', ' and ')} disagree`);
      }
      found ??= segments;
    }
    if (found || this.optional) return found;
    throw new Unnameable(`the argument ${this.#name.replaceAll('|', ' or ')} is missing`);
  }

  /** The segments for a value that is already text, as in a name that Pranaxis wrote. */
  spell(text: string, locate: Locate): readonly string[] {
    return this.#name === 'target' ? text.toLowerCase().split('/') : this.#format(text, locate);
  }

  #read(path: ArgumentPath, fields: FieldValues, item: Json): readonly string[] | undefined {
    const bound = toolFields.includes(path.source) ? fields.tool : fields.bound.get(path.source);
    if (typeof bound === 'object') return bound;
    const value = bound ?? (path.array === undefined ? path.get(fields.arguments) : path.within(item));
    if (value === undefined || value === null || (value === '' && this.optional)) return undefined;
    if (!isScalar(value)) throw new Unnameable(`the argument ${path.source} must be a string, number or boolean`);
    try {
      return this.#format(argumentText(value), fields.locate);
    } catch (error) {
      throw error instanceof Unnameable ? new Unnameable(`${path.source} cannot be used: ${error.message}`) : error;
    }
  }
}

export type FieldValue = readonly [Field, Json];

/** Escaped literal text, or a field. */
export type Part = string | Field;

function parse(source: string): Part[][] {
  let segment: Part[] = [];
  const segments = [segment];
  for (const [text, field] of source.matchAll(/\{\{|\}\}|\{([^{}]*)\}|[^{}/]+|./gs)) {
    if (text === '/') segments.push((segment = []));
    else if (field !== undefined) segment.push(new Field(field));
    else if (text === '{' || text === '}')
      throw new Error(`a ${text} has no partner; write ${text}${text} for a brace`);
    else segment.push(text === '{{' || text === '}}' ? text.slice(1) : escapeSegment(text));
  }
  return segments;
}

/** The pattern of a resource's name, such as `{owner}/{repo}/{files[].path:subpath}`. */
export class Template {
  readonly fields: readonly Need[];
  readonly segments: readonly (readonly Part[])[];
  /** Whether its names depend on what is on the disk. */
  readonly hasPath: boolean;
  readonly #array: ArgumentPath | undefined;
  #shape: RE2JS | undefined;

  constructor(readonly source: string) {
    this.segments = parse(source);
    const fields = this.segments.flat().filter((part) => part instanceof Field);
    this.fields = fields.filter(({ choices }) => !choices.some((path) => toolFields.includes(path.source)));
    this.hasPath = fields.some((field) => field.isPath);
    const arrays = fields.flatMap(({ choices }) => choices).filter((path) => path.array !== undefined);
    this.#array = arrays[0];
    if (arrays.some((path) => path.array !== this.#array?.array)) {
      throw new Error('a template can run over one array only; give the rule a list of resources');
    }
  }

  get runsOverArray(): boolean {
    return this.#array !== undefined;
  }

  /** How much of a name it fixes. Of two that could give one name, this tells which is meant. */
  get literalLength(): number {
    return this.segments.flat().reduce((sum, part) => sum + (typeof part === 'string' ? part.length : 0), 0);
  }

  uses(field: string): boolean {
    return this.fields.some(({ choices }) => choices.some((path) => path.source === field));
  }

  /** One name, or one for each item of the template's array. */
  names(fields: FieldValues): ResourceName[] {
    if (!this.#array) return [this.#fill(fields, null)];
    const items = this.#array.get(fields.arguments);
    if (!isArray(items)) throw new Unnameable(`the argument ${this.#array.array} must be an array`);
    return items.map((item) => this.#fill(fields, item));
  }

  #fill(fields: FieldValues, item: Json): ResourceName {
    const filled: string[] = [];
    for (const parts of this.segments) {
      const text = fillSegment(parts, fields, item);
      if (text === undefined) break;
      for (const segment of text) filled.push(segment);
    }
    if (filled.length <= 1 && !filled[0]) throw new Unnameable(`${this.source} comes out empty`);
    return joinEscaped(filled);
  }

  /** Whether some call could fill the template to give this name. */
  couldGive(name: ResourceName): boolean {
    return this.#compiled().testExact(`/${name}`);
  }

  /** What each field must hold to give this name, if any call could. */
  valuesIn(name: ResourceName): FieldValue[] | undefined {
    const matcher = this.#compiled().matcher(`/${name}`);
    if (!matcher.matches()) return undefined;
    const fields = this.segments.flat().filter((part) => part instanceof Field);
    return fields.flatMap((field, at): FieldValue[] => {
      const found = matcher.group(at + 1) ?? undefined;
      const text = displayName(`/${found ?? ''}`);
      if (field.isPath) return [[field, text]];
      if (found === undefined && field.optional) return [];
      return [[field, field.format === 'number' ? Number(text.slice(1)) : text.slice(1)]];
    });
  }

  /** It has a group for each field. */
  #compiled(): RE2JS {
    return (this.#shape ??= RE2JS.compile(this.segments.reduceRight(shapeOf, ''), RE2JS.DOTALL));
  }
}

/** The escaped segments that these parts give. `undefined` ends the name here, at the wider resource. */
function fillSegment(parts: readonly Part[], fields: FieldValues, item: Json): string[] | undefined {
  let text = '';
  for (const part of parts) {
    if (typeof part === 'string') {
      text += part;
      continue;
    }
    const segments = part.segments(fields, item)?.map(escapeSegment);
    if (!segments || parts.length === 1) return segments;
    text += segments.join('/');
  }
  return text.split('/');
}

function shapeOf(rest: string, parts: readonly Part[]): string {
  const fields = parts.filter((part) => part instanceof Field);
  const pieces = parts.map((part) =>
    typeof part === 'string' ? RE2JS.quote(part) : part.spansSegments ? '(.*)' : '([^/]*)',
  );
  const own = `/${pieces.join('') || '%'}`;
  if (fields.some((field) => field.optional)) return `(?:${own}${rest})?`;
  return fields.some((field) => field.spansSegments) ? `(?:${own})?${rest}` : own + rest;
}
