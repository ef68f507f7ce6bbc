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
import { fileResource, isWithin } from '../rules/file-path.js';
import type { RulesFile } from '../rules/schema.js';
import type { UpstreamSettings } from '../upstream/settings.js';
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
  const message = `with "isolation: shared", all agents use one server that keeps state. ${state.replace(/\.$/, '')}`;
  return [{ message, fix: 'Set "isolation: actor".' }];
}

function apartFromLocalFiles(file: RulesFile, scope: string): Caution[] {
  if (!writesPathsUnder(file, fileStem) || scope === localFileScope) return [];
  return [
    {
      message: `its files are in the scope ${scope}, so it and a gateway with the filesystem rules do not protect each other`,
      fix: `Set "server": "${localFileScope}" in the rules file.`,
    },
  ];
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
    ...(!local && settings.isolation === 'shared' ? sharedState(stateKept(file, tools)) : []),
    ...(local && file ? apartFromLocalFiles(file, scoped.scope) : []),
  ];
}

export function machineOf({ url }: { readonly url?: string | undefined }): string {
  const host = url === undefined ? 'localhost' : new URL(url).hostname;
  return /^(127\.[\d.]+|\[::1\])$/.test(host) ? 'localhost' : host;
}

async function realFolders(folders: readonly string[]): Promise<string[]> {
  return Promise.all(folders.map(async (folder) => (await fileResource(folder)).name));
}

/**
 * Pairs of upstreams on one machine that name files under different scopes, unless their folders are known to lie apart.
 * `foldersOf` gives none if it cannot tell, and is asked only about such a pair.
 */
export async function splitScopes(
  { config, upstreams }: Setup,
  foldersOf: (upstream: string) => Promise<readonly string[]>,
): Promise<Caution[]> {
  const ofFiles = [...upstreams]
    .filter(([, { rules }]) => writesPathsUnder(rules.file, fileStem))
    .map(([name, { scope }]) => ({ name, scope, machine: machineOf(config.upstreams[name] as UpstreamSettings) }));
  const split = ofFiles.filter((one) =>
    ofFiles.some(({ machine, scope }) => machine === one.machine && scope !== one.scope),
  );
  // A server that is not shared may be given other folders by each agent's settings or client.
  const folders = async (name: string): Promise<string[]> =>
    config.upstreams[name]?.isolation === 'shared' ? realFolders(await foldersOf(name)) : [];
  const reaching = await Promise.all(
    split.map(async (one) => ({ ...one, folders: await folders(one.name).catch((): string[] => []) })),
  );
  // One caution for each upstream at most, since pairs grow as the square.
  return reaching.flatMap((one, at) => {
    const isKnown = (other: typeof one): boolean => one.folders.length > 0 && other.folders.length > 0;
    const meets = (other: typeof one): boolean =>
      one.folders.some((folder) => isWithin(folder, other.folders)) ||
      other.folders.some((folder) => isWithin(folder, one.folders));
    const earlier = reaching
      .slice(0, at)
      .filter(({ machine, scope }) => machine === one.machine && scope !== one.scope);
    const other = earlier.find(meets) ?? earlier.find((each) => !isKnown(each));
    if (!other) return [];
    const first = reaching.find(({ machine }) => machine === one.machine);
    return {
      message: `${other.name} and ${one.name} ${isKnown(other) ? 'reach' : 'may reach'} the same files under different scopes, so neither protects the other`,
      fix: `Give both "scope: ${first?.scope}". That is right even if their folders lie apart.`,
    };
  });
}
