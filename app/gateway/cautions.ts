// Where an upstream is less protected than it looks. The start, `doctor` and `rules check` all say what is found here.
import { classify } from '../inventory/risk.js';
import { wordsOf } from '../inventory/words.js';
import type { Tool } from '../protocol/call.js';
import { coverageOf } from '../rules/authoring/check.js';
import {
  earlyFileStem,
  fileStem,
  isDraft,
  type JudgedTool,
  localFileScope,
  writesPathsUnder,
} from '../rules/authoring/draft.js';
import type { Rulebook } from '../rules/rulebook.js';
import type { RulesFile } from '../rules/schema.js';
import type { Setup } from './setup.js';

export interface Caution {
  readonly message: string;
  readonly fix: string;
}

export const cautionText = ({ message, fix }: Caution): string => `${message}. ${fix}`;

const mostNamed = 12;

/** Rules guard against mistakes and not against the server, so its word that a tool only reads is taken. */
export function judge(tool: Tool): JudgedTool {
  const { tier, reason } = classify(tool, { trustAnnotations: true });
  return { tool, writes: tier === 'read_only' ? undefined : reason };
}

export function uncoveredWriters(file: RulesFile, tools: readonly Tool[]): Caution[] {
  const { covered, exempt, uncovered } = coverageOf(file, tools.map(judge));
  if (uncovered.length === 0) return [];
  const writers = covered.length + exempt.length + uncovered.length;
  const names = uncovered.slice(0, mostNamed).map(([tool]) => tool);
  const rest = uncovered.length > mostNamed ? ` and ${uncovered.length - mostNamed} more` : '';
  return [
    {
      message: `the rules do not cover ${uncovered.length} of ${writers} tools that may write: ${names.join(', ')}${rest}`,
      fix: 'Check that these are the rules for this server. Give each tool a consume rule, or its reason under exempt.',
    },
  ];
}

function unreviewed(file: RulesFile): Caution[] {
  if (!isDraft(file)) return [];
  const fix = file.draft
    ? 'Review each guess under "draft" in the rules file, and then remove that key.'
    : 'Review the rules file, and then change its description.';
  return [{ message: 'the rules are a draft that nobody has reviewed', fix }];
}

function misnamedFiles(file: RulesFile): Caution[] {
  if (!writesPathsUnder(file, earlyFileStem)) return [];
  const message = `the rules name a file ${earlyFileStem}…, so neither other rules nor hooks know it for the same one`;
  return [{ message, fix: `Write ${fileStem} in its place, in every rule.` }];
}

/** What a rules file shows by itself. */
export const cautionsOnRules = (file: RulesFile): Caution[] => [...unreviewed(file), ...misnamedFiles(file)];

const statefulNames = [
  /^(browser|puppeteer|playwright) /,
  /\b(navigate( page)?|cd|chdir|connect( db| database)?|sequential ?thinking)$/,
  /\b(set|change) (working |current )?(dir|directory|cwd|project|context)$/,
  /\b(use|switch|activate|select) (database|db|project|context|schema|workspace|page|tab)$/,
];

/** A tool which shows that the server remembers something between calls, such as a page or a working folder. */
export function statefulTool(tools: readonly Tool[]): string | undefined {
  return tools.find(({ name }) => statefulNames.some((pattern) => pattern.test(wordsOf(name).join(' '))))?.name;
}

/** What the server keeps. Rules that somebody has reviewed are believed if they name nothing. */
export function stateKept(file: RulesFile | undefined, tools: readonly Tool[]): string | undefined {
  const tool = !file || isDraft(file) ? statefulTool(tools) : undefined;
  return file?.keeps_state ?? (tool && `Its tool ${tool} suggests so.`);
}

export function sharedState(state: string | undefined): Caution[] {
  if (state === undefined) return [];
  const message = `with "isolation: shared", all agents use one server that keeps state (${state.replace(/\.$/, '')})`;
  return [{ message, fix: 'Set "isolation: actor".' }];
}

function apartFromLocalFiles(file: RulesFile, scope: string): Caution[] {
  // Rules that only hold files, as git's do during a checkout, have a label of their own.
  const consume = file.consume.filter(({ changes }) => changes);
  if (!writesPathsUnder({ consume }, fileStem) || scope === localFileScope) return [];
  return [
    {
      message: `its files are in the scope ${scope}, so it and a gateway with the filesystem rules do not protect each other`,
      fix: `Set "server": "${localFileScope}" in the rules file.`,
    },
  ];
}

function withoutCatalogue({ args, env, database }: Setup['config']['upstreams'][string], rules: Rulebook): Caution[] {
  const namesPostgres = [...args, ...Object.values(env)].some((text) => /\bpostgres(ql)?:\/\//i.test(text));
  if (database !== undefined || !rules.database || !namesPostgres) return [];
  const message = 'its catalogue is not read, so what triggers, cascades, views and functions change is not claimed';
  return [{ message, fix: 'Set "database" to the URL that the server has.' }];
}

/** For one upstream. Without `tools`, it is what the configuration and the rules show by themselves. */
export function cautionsOn(
  { config, upstreams }: Setup,
  name: string,
  tools: readonly Tool[],
  local = false,
): Caution[] {
  const [settings, scoped] = [config.upstreams[name], upstreams.get(name)];
  if (!settings || !scoped) return [];
  const file = settings.rules === undefined ? undefined : scoped.rules.file;
  return [
    ...(file ? [...uncoveredWriters(file, tools), ...cautionsOnRules(file)] : []),
    ...withoutCatalogue(settings, scoped.rules),
    ...(!local && settings.isolation === 'shared' ? sharedState(stateKept(file, tools)) : []),
    ...(local && file ? apartFromLocalFiles(file, scoped.scope) : []),
  ];
}
