import { readFileSync } from 'node:fs';
import { type Node, type ParseError, parseTree, printParseErrorCode, stripComments, visit } from 'jsonc-parser';
import { type Document, isMap, isNode, isScalar, LineCounter, parseDocument, visit as visitYaml } from 'yaml';
import type * as z from 'zod';
import { messageOf, UserError } from './error.js';

/** A file's text, without its byte-order mark unless `keepBom`. */
export function readText(file: string, { keepBom = false } = {}): string {
  try {
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: keepBom }).decode(readFileSync(file));
  } catch (error) {
    throw new UserError(`${file}: cannot be read as UTF-8 text: ${messageOf(error)}`);
  }
}

export type KeyPath = readonly PropertyKey[];

function dotted(path: KeyPath): string {
  const text = path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key)}`)).join('');
  return text.replace(/^\./, '') || 'the top level';
}

/** Where `path` stands in the text, or its nearest ancestor if it is missing. */
function offsetOf(document: Document, path: KeyPath): number {
  if (path.length === 0) return 0;
  const parent = document.getIn(path.slice(0, -1), true);
  const node = isMap(parent)
    ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === path.at(-1))?.key
    : document.getIn(path, true);
  return (isNode(node) ? node.range?.[0] : undefined) ?? offsetOf(document, path.slice(0, -1));
}

function faults(issue: z.core.$ZodIssue): { path: KeyPath; cause: string }[] {
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => ({ path: [...issue.path, key], cause: issue.message }));
  }
  return [
    { path: issue.path, cause: issue.code === 'invalid_key' ? (issue.issues[0] ?? issue).message : issue.message },
  ];
}

const wording: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === 'invalid_type' && issue.input === undefined) return 'is required';
  if (issue.code !== 'unrecognized_keys') return undefined;
  const { shape } = issue.inst as z.ZodObject;
  return `unknown key; the keys here are ${Object.keys(shape).join(', ')}`;
};

/** What pasting from a page or a chat leaves in a file, and the parser's own message would not name. */
export function pastingHint(text: string): string {
  if (/^\s*```/m.test(text)) return '; remove the lines of ``` around the text';
  return text.includes('\u00a0')
    ? '; the file has a no-break space (U+00A0), which is not a space in YAML or JSON'
    : '';
}

/** `file:line:column`. */
export function placeIn(file: string, text: string, offset: number): string {
  const lines = text.slice(0, offset).split(/\r\n?|\n/);
  return `${file}:${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}`;
}

function tryJsonc(text: string): { root: Node | undefined; error: ParseError | undefined } {
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  return { root, error: errors[0] };
}

/** Parses JSON that may have comments and trailing commas. A text with no value gives no node. */
export function parseJsonc(file: string, text: string): Node | undefined {
  const { root, error } = tryJsonc(text);
  if (!error) return root;
  const words = printParseErrorCode(error.error)
    .replace(/\B[A-Z]/g, ' $&')
    .toLowerCase();
  const isCurly = /^[“”„‘’]/.test(text.slice(error.offset));
  const hint = isCurly ? '; write straight quotes (") in place of curly ones' : pastingHint(text);
  throw new UserError(`${placeIn(file, text, error.offset)}: this is not JSON: ${words}${hint}`);
}

/** YAML would take JSON's comments for text, so they become spaces. That leaves everything else in its place. */
export function withoutJsonComments(file: string, text: string): string {
  if (!/^\s*(\{|\/[/*])/.test(text) || !/\/[/*]/.test(text)) return text;
  // Without a line that starts with a comment, it may be YAML in braces with a bare URL.
  if (/^\s*\/[/*]/m.test(text) && /^\s*\{/.test(stripComments(text))) parseJsonc(file, text);
  if (tryJsonc(text).error) return text;
  const characters = text.split('');
  const blank = (offset: number, length: number): void => {
    for (let at = offset; at < offset + length; at++) if (characters[at] !== '\n') characters[at] = ' ';
  };
  visit(text, { onComment: blank });
  return characters.join('');
}

/** Checks what stands at `above` in a file. Each fault names the file, line, key and cause. */
export function checkValue<Schema extends z.ZodType>(
  value: unknown,
  schema: Schema,
  placeOf: (path: KeyPath) => string,
  above: KeyPath = [],
): z.output<Schema> {
  const checked = schema.safeParse(value, { error: wording, jitless: true });
  if (checked.success) return checked.data;
  const lines = checked.error.issues
    .flatMap(faults)
    .map(({ path, cause }) => `${placeOf([...above, ...path])}: ${dotted([...above, ...path])}: ${cause}`);
  throw new UserError(lines.join('\n'));
}

const needsQuotes = (mark: string): string => `a value that starts with ${mark} has to be in quotes`;

/** Parses YAML, or JSON with or without comments, against `schema`. */
export function parseChecked<Schema extends z.ZodType>(file: string, text: string, schema: Schema): z.output<Schema> {
  const lineCounter = new LineCounter();
  const source = withoutJsonComments(file, text.replace(/\r\n?/g, '\n'));
  const document = parseDocument(source, { lineCounter, prettyErrors: false, merge: true });
  const place = (offset: number): string => {
    const { line, col } = lineCounter.linePos(offset);
    return `${file}:${line}:${col}`;
  };
  const [syntax] = [...document.errors, ...document.warnings];
  // The parser's own words for these quote the value, which may be a secret.
  if (syntax?.code === 'TAG_RESOLVE_FAILED') throw new UserError(`${place(syntax.pos[0])}: ${needsQuotes('!')}`);
  if (syntax) {
    const hint = /^\s*\/\//m.test(source) ? '; a comment in YAML starts with #, and not //' : pastingHint(text);
    throw new UserError(`${place(syntax.pos[0])}: ${syntax.message}${hint}`);
  }

  let value: unknown;
  try {
    value = document.toJS();
  } catch (error) {
    visitYaml(document, {
      Alias(_, alias) {
        if (!alias.resolve(document)) throw new UserError(`${place(alias.range?.[0] ?? 0)}: ${needsQuotes('*')}`);
      },
    });
    throw new UserError(`${file}: ${messageOf(error)}`);
  }
  if (value === null) throw new UserError(`${file}: the file is empty`);
  return checkValue(value, schema, (path) => place(offsetOf(document, path)));
}

export function readChecked<Schema extends z.ZodType>(file: string, schema: Schema): z.output<Schema> {
  return parseChecked(file, readText(file), schema);
}
