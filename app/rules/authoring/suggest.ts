import type { Tool } from '../../protocol/call.js';
import { isArray, type JsonObject, member } from '../../protocol/json.js';
import type { JudgedTool } from './draft.js';

const identifiers = ['id', 'uid', 'uuid', 'key', 'number', 'slug'];
const verbs = /^(api|get|read|retrieve|fetch|view|set|put|patch|update|edit|write|replace|delete|remove|an?)$/;
const adds = /\b(add|append|create|insert|post)\b/;
const spends = /\b(pay|charge|refund|transfer|capture)\b/;

function wordsOf(name: string): string[] {
  return (
    name
      .replace(/([a-z\d])([A-Z])/g, '$1 $2')
      .toLowerCase()
      .match(/[a-z\d]+/g) ?? []
  );
}

/** The required arguments that a template can name and fill. */
function requiredScalars({ inputSchema }: Tool): string[] {
  const required = member(inputSchema, 'required');
  return (isArray(required) ? required : [])
    .filter((name) => typeof name === 'string')
    .filter((name) => {
      const type = member(member(member(inputSchema, 'properties'), name), 'type');
      return /^[\w-]+$/.test(name) && (type === 'string' || type === 'number' || type === 'integer');
    });
}

/** One part of a name: what kind of thing it is, and the argument that says which. */
function partFor(argument: string, tool: Tool): { kind: string; field: string } | undefined {
  const words = wordsOf(argument);
  const last = words.at(-1) ?? '';
  if (['path', 'source', 'destination'].includes(last)) return { kind: 'file', field: `{${argument}:path}` };
  if (['owner', 'repo', 'branch'].includes(last)) return { kind: last, field: `{${argument}}` };
  if (!identifiers.includes(last)) return undefined;
  const noun = words.length > 1 ? words.at(-2) : wordsOf(tool.name).findLast((word) => !verbs.test(word));
  return { kind: noun ?? 'item', field: `{${argument}}` };
}

/** The templates for what a tool's arguments name. Two files are two resources; other parts narrow one name. */
function templatesFor(tool: Tool): string[] {
  const parts = requiredScalars(tool).flatMap((argument) => partFor(argument, tool) ?? []);
  const spelled = (kind: (kind: string) => boolean): string[] =>
    parts.filter((part) => kind(part.kind)).map((part) => `/${part.kind}/${part.field}`);
  const place = ['owner', 'repo', 'branch'];
  const within = place.flatMap((name) => spelled((kind) => kind === name)).join('');
  const stem =
    within +
    spelled((kind) => kind !== 'file' && !place.includes(kind))
      .sort()
      .join('');
  const files = spelled((kind) => kind === 'file');
  // Inside a repository or a record, a path is not one of this machine's.
  if (files.length > 0) return files.map((file) => `*${stem}${stem ? file.replace(':path}', ':subpath}') : file}`);
  return stem ? [`*${stem}`] : [];
}

const shapeOf = (template: string): string => template.replace(/\{.*?\}/g, '{}');
const single = (templates: readonly string[]): string | readonly string[] =>
  templates.length === 1 ? (templates[0] ?? '') : templates;

function consumeRule(tool: Tool, readable: ReadonlySet<string>): JsonObject {
  const templates = templatesFor(tool);
  const name = wordsOf(tool.name).join(' ');
  const rule = { tool: tool.name, resource: single(templates), hold: 'call', wait: 10 };
  if (templates.length === 0) {
    return {
      ...rule,
      resource: '*',
      note: 'No argument names a resource, so this takes turns with every other write. Narrow it, or exempt the tool.',
    };
  }
  if (spends.test(name))
    return { ...rule, hold: 'once', note: 'Check that one call for each resource is all you allow.' };
  const replaces = !adds.test(name) && templates.every((template) => readable.has(shapeOf(template)));
  return replaces ? { ...rule, version: { observed: true } } : rule;
}

/** A first draft of a server's rules, from the names of its tools and of their arguments. */
export function suggest(judged: readonly JudgedTool[]): JsonObject {
  const writers = judged.filter(({ writes }) => writes !== undefined).map(({ tool }) => tool);
  const written = new Set(writers.flatMap(templatesFor).map(shapeOf));
  const reads = judged
    .filter(({ tool, writes }) => writes === undefined && !/\b(search|info)\b/.test(wordsOf(tool.name).join(' ')))
    .flatMap(({ tool }) => templatesFor(tool).map((resource) => ({ tool: tool.name, resource })))
    .filter(({ resource }) => written.has(shapeOf(resource)));
  const readable = new Set(reads.map(({ resource }) => shapeOf(resource)));
  return {
    format: 1,
    description:
      'A draft, guessed from names. Keep an observe rule only if its tool shows the whole resource, and give it not_found.',
    observe: reads,
    consume: writers.map((tool) => consumeRule(tool, readable)),
  };
}
