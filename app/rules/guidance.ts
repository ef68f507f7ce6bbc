import type { ArgumentPath } from '../protocol/argument-path.js';
import type { Tool } from '../protocol/call.js';
import { isObject, type Json, member } from '../protocol/json.js';
import { Spellings } from '../protocol/spelling.js';
import { holdOf, namesTool } from './matching.js';
import { Regex } from './regex.js';
import { type ConsumeRule, type Rule, type RulesFile, type Section, sections } from './schema.js';
import type { Need } from './template.js';

/** What an agent needs to know before it calls a tool that these rules can match. */
export function arbitrationNote(rules: readonly ConsumeRule[]): string {
  if (rules.every((rule) => rule.adds))
    return 'If a call gets no answer, the same call again is safe: it runs only once.';
  const sentences = [
    'Other agents share this tool, so its writes are arbitrated.',
    'A result that starts with DENIED did not reach the tool: follow its advice, and do not repeat the call unchanged.',
  ];
  if (rules.some((rule) => rule.version)) {
    sentences.push(
      'Read what you will change first; if another agent changes it meanwhile, read it again and redo your change.',
    );
  }
  if (rules.some((rule) => holdOf(rule) === 'once')) sentences.push('It runs at most once for the same resource.');
  return [...sentences, ...new Set(rules.flatMap((rule) => rule.advice ?? []))].join(' ');
}

/** A schema that does not list its properties may take anything. */
function schemaLacks(schema: Json | undefined, path: ArgumentPath): boolean {
  if (member(member(schema, 'properties'), path.source) !== undefined) return false;
  let reached = schema;
  for (const step of path.steps) {
    const isItem = /^\[\d*\]$/.test(step);
    const inner = member(reached, isItem ? 'items' : 'properties');
    if (!isObject(inner) || step === '*') return false;
    reached = isItem ? inner : member(inner, step);
    if (reached === undefined) return true;
  }
  return false;
}

/** The arguments that a rule's names are made from. */
function naming(rule: Rule): Need[] {
  const patterns = [...rule.when.map(({ test }) => test), rule.each?.regex, 'response' in rule && rule.response];
  const bound = patterns.flatMap((pattern) => (pattern instanceof Regex ? pattern.groupNames : []));
  if (rule.each) bound.push(rule.each.syntax ? 'target' : 'run');
  if ('lookup' in rule) bound.push(...Object.keys(rule.lookup?.fields ?? {}));
  const fields = rule.resource.flatMap((template) => template.fields);
  const unbound = fields.filter(({ choices }) => !choices.some((path) => bound.includes(path.source)));
  return rule.each ? [...unbound, { choices: rule.each.arg }] : unbound;
}

/** The arguments that decide what these rules do. */
export function decidingArguments(rules: readonly Rule[]): Spellings {
  const paths = rules.flatMap((rule) => [
    ...naming(rule).flatMap(({ choices }) => choices),
    ...[...rule.when, ...rule.unless].map(({ path }) => path),
    ...('version' in rule && rule.version && 'arg' in rule.version && rule.version.arg ? [rule.version.arg] : []),
  ]);
  return Spellings.of(paths.flatMap((path) => path.keys));
}

const unnamed = {
  consume: 'calls without it are refused',
  observe: 'the read does not count',
  release: 'nothing is released',
} as const;

/** Each argument that a rule relies on, with what follows if calls never have it. */
function reliances(rule: Rule, section: Section): { choices: Need['choices']; otherwise: string }[] {
  const demanded = rule.when.filter(({ test }) => (test instanceof Regex ? !test.test('') : test !== null));
  const version = 'version' in rule && rule.version && 'arg' in rule.version ? rule.version.arg : undefined;
  return [
    ...naming(rule).map(({ choices, optional }) => ({
      choices,
      otherwise: optional ? 'the name ends before it' : unnamed[section],
    })),
    ...demanded.map(({ path }) => ({ choices: [path], otherwise: 'the rule never matches' })),
    ...(version ? [{ choices: [version], otherwise: 'calls have no version' }] : []),
  ];
}

function lacking(file: RulesFile, rule: Rule, section: Section, tool: Tool): string[] {
  // A last resort may be a call that a server takes with less than it was given.
  if ('fallback' in rule && rule.fallback) return [];
  const lookedUp = file.consume.flatMap((each) =>
    namesTool(each, tool.name) ? Object.keys(each.lookup?.fields ?? {}) : [],
  );
  return reliances(rule, section)
    .filter(({ choices }) =>
      choices.every((path) => schemaLacks(tool.inputSchema, path) && !lookedUp.includes(path.source)),
    )
    .map(
      ({ choices, otherwise }) =>
        `${tool.name} has no argument ${choices.map((path) => path.source).join(' or ')}, so ${otherwise}`,
    );
}

const loosely = (name: string): string => name.toLowerCase().replace(/[\s._-]/g, '');

/** A file may name tools that this server lacks, but one that it has under another spelling is a slip. */
function misspelt(rule: Rule, tools: readonly Tool[]): string[] {
  const absent = rule.tool.filter((glob) => glob.literal && !tools.some(({ name }) => glob.matches(name)));
  return absent.flatMap(({ source }) =>
    tools
      .filter(({ name }) => loosely(name) === loosely(source) && !namesTool(rule, name))
      .map(({ name }) => `there is no tool ${JSON.stringify(source)}, so the rule misses ${name}`),
  );
}

export function schemaWarnings(file: RulesFile, tools: readonly Tool[]): string[] {
  const named = (rule: Rule): Tool[] => tools.filter((tool) => namesTool(rule, tool.name));
  const lines = sections.flatMap((section) =>
    file[section].flatMap((rule, index) =>
      [...misspelt(rule, tools), ...named(rule).flatMap((tool) => lacking(file, rule, section, tool))].map(
        (line) => `${section}[${index}]: ${line}`,
      ),
    ),
  );
  if (file.consume.length > 0 && tools.length > 0 && file.consume.every((rule) => named(rule).length === 0)) {
    lines.push('no consume rule names a tool of this server, so none of its writes is arbitrated');
  }
  return [...new Set(lines)];
}
