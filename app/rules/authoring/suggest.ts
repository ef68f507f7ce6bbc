// A first draft of a server's rules, from the names of its tools and of their arguments, with a list of its guesses.
import type { Tool } from '../../protocol/call.js';
import { type JsonObject, member } from '../../protocol/json.js';
import { fileStem, type JudgedTool, localFileScope } from './draft.js';
import { type DraftOptions, NameGuesser, nameWords, propertiesOf } from './naming.js';

export interface SuggestOptions extends DraftOptions {
  /** Whether a read may be taken for a view of a local file. Such a view counts for other servers' writes too. */
  readonly viewsFiles: boolean;
  /** A tool which shows that the server keeps state. */
  readonly stateful: string | undefined;
}

/** A rule, if there is to be one, and what its reviewer has to check. */
interface Guess {
  readonly rule?: JsonObject;
  readonly doubt: string;
}

const adds = /\b(add|append|create|insert|post)\b/;
const spends = /\b(pay|charge|refund|transfer|capture)\b/;
const summarises = /\b(search|find|info|stat|exists|count)\b/;
const limits = /\b(offset|length|limit|max|head|tail|lines?|range|start|end|page|cursor|depth|fields|exclude|filter)\b/;
const commands = /^(command|cmd|commands|script)$/;
const runs = /\b(process|shell|terminal|bash)\b/;

const said = (name: string): string => nameWords(name).join(' ');
const shapeOf = (template: string): string => template.replace(/\{.*?\}/g, '{}');
const isFile = (template: string): boolean => template.startsWith(fileStem);

const rulesIn = ({ rule }: Guess): JsonObject[] => (rule ? [rule] : []);

/** A read that takes a block's id and is named for comments does not show the block. */
function isAbout({ name }: Tool, template: string): boolean {
  const kind = template.split('/').at(-2) ?? '';
  return isFile(template) || kind === 'file' || nameWords(name).includes(kind);
}

function observeGuess(tool: Tool, resource: string, { viewsFiles }: SuggestOptions): Guess {
  const { name } = tool;
  const properties = propertiesOf(tool);
  const limiting = Object.keys(properties).filter(
    (argument) => /^[\w-]+$/.test(argument) && limits.test(said(argument)) && !resource.includes(`{${argument}`),
  );
  const byDefault = limiting.find((argument) => Number(member(properties[argument], 'default')) > 0);
  if (byDefault) return { doubt: `${name} gives no view, since ${byDefault} limits it by default.` };
  if (isFile(resource) && !viewsFiles) {
    return { doubt: `${name} gives no view. If it shows a whole file, give it an observe rule.` };
  }
  const when = limiting.length > 0 ? Object.fromEntries(limiting.map((argument) => [argument, null])) : undefined;
  const without = when ? ` without ${limiting.join(', ')}` : '';
  return {
    rule: { tool: name, ...(when && { when }), resource },
    doubt: `${name}${without} shows all of ${resource}. If it does, give it not_found and stable. If not, remove its rule.`,
  };
}

export function runsCommands(tool: Tool): boolean {
  return runs.test(said(tool.name)) || Object.keys(propertiesOf(tool)).some((argument) => commands.test(argument));
}

/** For a tool whose arguments name nothing. */
function unnamedGuess(tool: Tool, stem: string): Guess {
  const { name } = tool;
  if (runsCommands(tool)) {
    return {
      doubt: `${name} has no rule, since a command cannot be read. Exempt it if stable reads let recheck find what it changes.`,
    };
  }
  const rule = { tool: name, resource: stem, hold: 'call', wait: 10 };
  if (adds.test(said(name))) {
    return {
      rule: { ...rule, changes: false },
      doubt: `${name} changes nothing that exists. If it needs no turn either, give it "adds": true in place of its hold.`,
    };
  }
  return {
    rule,
    doubt: `${name} may change anything but a file, and so makes all those views stale. Narrow it, or exempt it.`,
  };
}

function consumeGuess(tool: Tool, templates: readonly string[], readable: ReadonlySet<string>): Guess {
  const { name } = tool;
  const named = templates.join(' and ');
  const rule = { tool: name, resource: templates.length === 1 ? named : templates, hold: 'call', wait: 10 };
  if (spends.test(said(name))) {
    return { rule: { ...rule, hold: 'once' }, doubt: `${name} may run only once, ever, for each ${named}.` };
  }
  if (!adds.test(said(name)) && templates.every((template) => readable.has(shapeOf(template)))) {
    return { rule: { ...rule, version: { observed: true } }, doubt: `${name} replaces ${named}, and so needs a view.` };
  }
  return {
    rule,
    doubt: `${name} only takes turns on ${named}. If it replaces what was read, it needs "version": { "observed": true } and an observe rule.`,
  };
}

/** The doubts about how fields are spelt, each once. */
function spellingDoubts(templates: readonly string[]): string[] {
  const fields = new Set(templates.flatMap((template) => template.match(/\{.*?\}/g) ?? []));
  const among = (pattern: RegExp, doubt: string): string[] => {
    const found = [...fields].filter((field) => pattern.test(field));
    return found.length > 0 ? [`${found.join(', ')}: ${doubt}`] : [];
  };
  return [
    ...among(/:serial/, 'task-1, TASK-01 and 1 are one item. Drop the format if a prefix tells items apart.'),
    ...among(/:path/, "the path is on the gateway's machine."),
    ...among(/^[^:]*$/, 'each item has only one spelling.'),
  ];
}

export function suggest(judged: readonly JudgedTool[], options: SuggestOptions): JsonObject {
  const { stem, stateful } = options;
  const names = new NameGuesser(
    judged.map(({ tool }) => tool),
    options,
  );
  const named = judged.map((each) => ({ ...each, templates: names.templatesFor(each.tool) }));
  const writers = named.filter(({ writes }) => writes !== undefined);
  const written = writers.flatMap(({ templates }) => templates);
  const shapes = new Set(written.map(shapeOf));
  const reads = named
    .filter(({ tool, writes }) => writes === undefined && !summarises.test(said(tool.name)))
    .flatMap(({ tool, templates }) =>
      templates
        .filter((template) => shapes.has(shapeOf(template)) && isAbout(tool, template))
        .map((template) => ({ ...observeGuess(tool, template, options), shape: shapeOf(template) })),
    );
  const readable = new Set(reads.flatMap(({ rule, shape }) => (rule ? shape : [])));
  const writes = writers.map(({ tool, templates }) =>
    templates.length === 0 ? unnamedGuess(tool, stem) : consumeGuess(tool, templates, readable),
  );
  return {
    format: 1,
    ...(written.some(isFile) && { server: localFileScope }),
    description: 'Guessed from names. Check each guess under "draft", and then remove that key.',
    draft: [
      ...[...reads, ...writes].map(({ doubt }) => doubt),
      ...spellingDoubts(written),
      stateful ? `${stateful} shows that the server keeps state.` : 'The server keeps no state between calls.',
    ],
    ...(stateful && { keeps_state: `Its tool ${stateful} suggests so.` }),
    observe: reads.flatMap(rulesIn),
    consume: writes.flatMap(rulesIn),
  };
}
