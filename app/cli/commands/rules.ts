import type { Command } from 'commander';
import * as z from 'zod';
import { visible } from '../../audit/visible.js';
import { readChecked } from '../../base/document.js';
import { messageOf, UserError } from '../../base/error.js';
import { cautionsOnRules, cautionText, judge, sharedState, statefulTool, stateKept } from '../../gateway/cautions.js';
import { machineOf } from '../../gateway/split-scopes.js';
import { listServerTools } from '../../inventory/list-tools.js';
import type { Server, Tool } from '../../protocol/call.js';
import { isObject, type JsonObject } from '../../protocol/json.js';
import { parseUnambiguous } from '../../protocol/parse.js';
import { check, headed } from '../../rules/authoring/check.js';
import { explain } from '../../rules/authoring/explain.js';
import { suggest } from '../../rules/authoring/suggest.js';
import { loadRules } from '../../rules/load.js';
import { sections } from '../../rules/schema.js';
import { databaseUrl } from '../database-url.js';
import { databaseHelp } from '../options.js';

interface ToolSource {
  readonly tools?: string;
  readonly url?: string;
  readonly header?: readonly string[];
}

const argumentNesting = 64;

/** A `tools/list` result, or its bare array. */
const toolList = z.preprocess(
  (value) => (Array.isArray(value) ? { tools: value } : value),
  z.looseObject({ tools: z.array(z.looseObject({ name: z.string() })) }),
);

/** `explain` starts no server, so a relative path needs `--root`. */
const noServer: Server = {
  tools: () => [],
  callTool: () => Promise.resolve({ kind: 'lost', sent: false, cause: 'no server is running' }),
};

function withToolSource(command: Command): Command {
  return command
    .argument('[command...]', 'after --, the command that starts the server')
    .option('--tools <file>', 'a saved tools/list result')
    .option('--url <url>', 'a server that is already running')
    .option('--header <header...>', 'a header for --url, as "Name: value"');
}

function headerOf(line: string): [string, string] {
  const [, name, value] = /^([\w-]+):\s*(.*)$/.exec(line) ?? [];
  if (name === undefined || value === undefined) throw new UserError('--header takes "Name: value"');
  return [name, value];
}

async function toolsFrom([command, ...args]: readonly string[], source: ToolSource): Promise<Tool[] | undefined> {
  const { tools, url, header = [] } = source;
  if ([command, tools, url].filter(Boolean).length > 1)
    throw new UserError('give only one of --tools, --url and a command');
  if (tools) return readChecked(tools, toolList).tools as Tool[];
  if (url) return listServerTools({ url, headers: Object.fromEntries(header.map(headerOf)) });
  return command ? listServerTools({ command, args }) : undefined;
}

async function checkRules(name: string, tools: () => Promise<Tool[] | undefined>): Promise<void> {
  const loaded = await loadRules(name, { baseDir: '.' });
  const { file } = loaded;
  const counts = sections.map((section) => `${file[section].length} ${section}`);
  console.log(`${name} is valid: ${counts.join(', ')}.`);
  const listed = await tools();
  const { lines, faults } = listed ? check(loaded, listed.map(judge)) : { lines: [], faults: 0 };
  const cautions = [...cautionsOnRules(file), ...sharedState(stateKept(file, listed ?? []))];
  const all = [...lines, ...headed('Guessed', file.draft ?? []), ...headed('Warnings', cautions.map(cautionText))];
  for (const line of all) console.log(visible(line));
  if (faults > 0) process.exitCode = 1;
}

/** Isolation and scopes are in the configuration, so only this can say whether they suit the rules. */
async function checkConfigured(file: string): Promise<void> {
  const { loadSetup } = await import('../../gateway/setup.js');
  const { checkUpstreams } = await import('../../appliance/doctor/upstreams.js');
  for (const finding of await checkUpstreams(await loadSetup(file))) {
    const lines = [...finding.message.split('\n'), ...(finding.level === 'ok' ? [] : [finding.fix])];
    console.log(`${finding.level}: ${lines.map(visible).join('\n  ')}`);
    if (finding.level !== 'ok') process.exitCode = 1;
  }
}

function argumentsFrom(text: string): JsonObject {
  try {
    const value = parseUnambiguous(Buffer.from(text), argumentNesting);
    if (isObject(value)) return value;
  } catch (error) {
    throw new UserError(`the arguments cannot be read: ${messageOf(error)}`);
  }
  throw new UserError('the arguments must be a JSON object');
}

export function register(program: Command): void {
  const rules = program.command('rules').description('check, explain and draft rules files');
  const rulesArgument = 'a rules file, or the name of bundled rules';

  withToolSource(rules.command('check').argument('[rules]', rulesArgument))
    .description("validate rules, and name a server's writing tools that they do not cover")
    .option('--config <file>', 'in place of rules: check every upstream of this configuration')
    .action((name: string | undefined, command: string[], { config, ...source }: ToolSource & { config?: string }) => {
      if (config === undefined && name !== undefined) return checkRules(name, () => toolsFrom(command, source));
      if (config !== undefined && name === undefined && Object.keys(source).length === 0)
        return checkConfigured(config);
      throw new UserError('give either rules and their tools, or --config');
    });

  rules
    .command('explain')
    .description('show what one call would claim, and why')
    .argument('<rules>', rulesArgument)
    .argument('<tool>', "the tool's name")
    .argument('[arguments]', "the call's arguments, as JSON", '{}')
    .option('--root <folder>', 'where relative file paths start')
    .option('--database <url>', databaseHelp)
    .action(
      async (name: string, tool: string, args: string, { root, database }: { root?: string; database?: string }) => {
        const loaded = await loadRules(name, { baseDir: '.', root, database: databaseUrl(database) });
        const plan = await loaded.plan({ server: noServer, tool, arguments: argumentsFrom(args) });
        if (loaded.database?.failure) throw new UserError(`the catalogue cannot be read: ${loaded.database.failure}`);
        console.log(explain(loaded, tool, plan).join('\n'));
      },
    );

  withToolSource(rules.command('suggest'))
    .description("print a draft of rules for a server's tools")
    .action(async (command: string[], source: ToolSource) => {
      const tools = await toolsFrom(command, source);
      if (!tools) throw new UserError('say where the tools are: --tools FILE, --url URL, or -- COMMAND');
      const isLocal = machineOf(source) === 'localhost';
      const draft = suggest(tools.map(judge), { stem: '*', isLocal, viewsFiles: true, stateful: statefulTool(tools) });
      console.log(JSON.stringify(draft, null, 2));
    });
}
