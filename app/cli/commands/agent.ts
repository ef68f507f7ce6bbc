import { existsSync } from 'node:fs';
import { Argument, type Command, Option } from 'commander';
import { type Document, isMap } from 'yaml';
import * as z from 'zod';
import { visible } from '../../audit/visible.js';
import { readChecked, readText } from '../../base/document.js';
import { UserError } from '../../base/error.js';
import { agentName, newToken } from '../../config/tokens.js';
import { clientSettings } from '../client-settings.js';
import { Backups } from '../clients/backups.js';
import {
  addressOf,
  type ClientFlags,
  installOptions,
  type Outline,
  outlineSchema,
  projectOf,
} from '../clients/gateway-outline.js';
import { Install } from '../clients/install.js';
import { type McpClientName, mcpClientNames } from '../clients/places.js';
import { findTokenFile, newTokenFile, writeToken } from '../clients/token-files.js';
import { editConfig } from '../config-edit.js';
import { configOption, seconds } from '../options.js';

type AgentEntry = Outline['agents'][string];

interface AddOptions extends ClientFlags {
  readonly group?: string[];
  readonly replace?: boolean;
  readonly install?: McpClientName[];
}

/** Removing a token must work whatever else is wrong with the configuration. */
const names = z.object({ agents: z.record(z.string(), z.unknown()).nullish() });

const reloadHint = 'A running gateway takes the change with "ringlock reload".';
const teamHint =
  'This token serves any number of terminals and sub-agents, and keeps them from overwriting each other.\n' +
  "A client's own edit tools, and Claude Code's sub-agents, also need hooks: see docs/team.md.";
const soloHint = 'With "actors: false", terminals that share this token can overwrite each other. Give each its own.';

function entryOf({ agents }: Outline, name: string): AgentEntry | undefined {
  return Object.hasOwn(agents, name) ? agents[name] : undefined;
}

function setAgent(document: Document, name: string, { groups, ...tokens }: AgentEntry): void {
  if (!isMap(document.get('agents'))) document.set('agents', document.createNode({}));
  const table = document.get('agents');
  if (isMap(table)) table.flow = false;
  const entry = { ...tokens, ...(groups.length > 0 && { groups }) };
  document.setIn(['agents', name], document.createNode(entry, { flow: true }));
}

function printToken(name: string, token: string, config: string): void {
  console.log(`The token of ${name}. It is shown only now; ${config} keeps its hash.\n\n  ${token}\n`);
}

function checkFlags(name: string, { install, project, scope, ca }: AddOptions): void {
  const fault = agentName.safeParse(name).error?.issues[0];
  if (fault) throw new UserError(`${JSON.stringify(name)}: ${fault.message}`);
  if (!install && (project ?? scope ?? ca) !== undefined) {
    throw new UserError('--project, --scope and --ca go with --install');
  }
  if (typeof project === 'string' && !existsSync(project)) throw new UserError(`${project}: there is no such folder`);
  if (ca !== undefined) readText(ca);
}

async function add(name: string, options: AddOptions): Promise<void> {
  checkFlags(name, options);
  const { config, replace } = options;
  const clients = [...new Set(options.install)];
  const { token, sha256 } = newToken();
  let tokenFile: string | undefined;
  let address = '';
  let isNew = true;
  const after = await editConfig(config, outlineSchema(config), (document, before) => {
    const earlier = entryOf(before, name);
    tokenFile = earlier && findTokenFile(name, earlier.token_sha256);
    // A second client of an installed agent shares its token.
    isNew = !earlier || replace === true;
    if (!isNew && (clients.length === 0 || !tokenFile)) {
      throw new UserError(`${config}: there is already an agent ${name}; --replace gives it a new token`);
    }
    address = addressOf(before, options);
    if (clients.length > 0) {
      tokenFile ??= newTokenFile(name, sha256);
      for (const client of clients) Install.check(client, installOptions(before, options, tokenFile));
    }
    const groups = options.group ?? earlier?.groups ?? [];
    if (isNew) setAgent(document, name, { token_sha256: sha256, groups });
    else if (earlier && options.group) setAgent(document, name, { ...earlier, groups });
  });
  if (tokenFile && isNew) writeToken(tokenFile, token);

  if (!tokenFile || clients.length === 0) {
    printToken(name, token, config);
    console.log(`${clientSettings(address, token)}\n\n${after.actors ? teamHint : soloHint}\n`);
    if (tokenFile) console.log(`The clients that are installed here read it from ${tokenFile}.`);
  } else {
    const settings = installOptions(after, options, tokenFile);
    console.log(`The token of ${name} is in ${tokenFile}, which only you can read.`);
    if (settings.scope) console.log(`Hooks count a client's own edits as made through the upstream ${settings.scope}.`);
    for (const client of clients) console.log(['', ...new Install(client, settings).apply()].map(visible).join('\n'));
    console.log(after.actors ? '' : `\n${soloHint}`);
  }
  if (isNew || options.group) console.log(reloadHint);
}

async function rotate(name: string, { config, overlap }: { config: string; overlap: number }): Promise<void> {
  const { token, sha256 } = newToken();
  const until = new Date(Date.now() + overlap * 1000).toISOString();
  let tokenFile: string | undefined;
  await editConfig(config, outlineSchema(config), (document, before) => {
    const earlier = entryOf(before, name);
    if (!earlier) throw new UserError(`${config}: there is no agent ${name}`);
    const { token_sha256, groups, previous } = earlier;
    if (previous && overlap > 0 && Date.parse(previous.until) > Date.now()) {
      throw new UserError(
        `${config}: the token before this one works until ${previous.until}; wait, or end both with --overlap 0`,
      );
    }
    tokenFile = findTokenFile(name, token_sha256);
    setAgent(document, name, {
      token_sha256: sha256,
      groups,
      ...(overlap > 0 && { previous: { token_sha256, until } }),
    });
  });
  if (tokenFile) {
    writeToken(tokenFile, token);
    console.log(
      `The new token of ${name} is in ${tokenFile}. Hooks use it at once, and running clients when the old one ends.`,
    );
  } else printToken(name, token, config);
  if (overlap > 0) console.log(`The old token works until ${until}.`);
  console.log('Run "ringlock reload" now: until then, a running gateway knows only the old token.');
}

async function remove(name: string, { config }: { config: string }): Promise<void> {
  let hash: unknown;
  await editConfig(config, names, (document, before) => {
    if (!Object.hasOwn(before.agents ?? {}, name)) throw new UserError(`${config}: there is no agent ${name}`);
    hash = document.getIn(['agents', name, 'token_sha256']);
    if (!document.deleteIn(['agents', name])) {
      throw new UserError(`${config}: ${name} is not written out under agents, so take it out by hand`);
    }
  });
  console.log(`Removed ${name}. ${reloadHint}`);
  if (typeof hash === 'string' && findTokenFile(name, hash)) {
    console.log('Clients that were installed with its token refuse edits until "ringlock agent uninstall CLIENT".');
  }
}

function list({ config }: { config: string }): void {
  const entries = Object.entries(readChecked(config, outlineSchema(config)).agents);
  for (const [name, { groups }] of entries) console.log(groups.length > 0 ? `${name} (${groups.join(', ')})` : name);
}

function uninstall(client: McpClientName, options: Pick<ClientFlags, 'project'>): void {
  console.log(new Backups(client, projectOf(options)).undo().map(visible).join('\n'));
}

export function register(program: Command): void {
  const agent = program.command('agent').description("manage agents' tokens, and set their clients up");
  agent
    .command('add <name>')
    .description('make a token, and install it in a client or print it once with settings for common clients')
    .addOption(configOption())
    .option('--group <groups...>', "the agent's policy groups")
    .option('--url <url>', 'the address at which clients reach the gateway, if not the one it listens on')
    .option('--replace', 'give an existing agent a new token, and end the old one')
    .addOption(
      new Option(
        '--install <clients...>',
        "write the gateway's entry and hooks to these clients' settings, and set aside the entries that it replaces",
      ).choices(mcpClientNames),
    )
    .option('--project [folder]', 'install for this project, or the one in that folder, and not for all')
    .option(
      '--scope <name>',
      'the upstream that serves the files which the client edits; by default, found by its rules',
    )
    .option('--ca <file>', "the certificate of the gateway's authority, as PEM, unless that is its local-ca")
    .action(add);
  agent
    .command('rotate <name>')
    .description('give an agent a new token, while the old one goes on working for a time')
    .addOption(configOption())
    .option('--overlap <seconds>', 'how long the old token works', seconds, 86_400)
    .action(rotate);
  agent
    .command('uninstall')
    .description('undo "agent add --install" in a client, and bring back the entries that it set aside')
    .addArgument(new Argument('<client>', 'the client').choices(mcpClientNames))
    .option('--project [folder]', 'undo the install for this project, or the one in that folder')
    .action(uninstall);
  agent.command('remove <name>').description("take an agent's token away").addOption(configOption()).action(remove);
  agent.command('list').description('list the agents and their groups').addOption(configOption()).action(list);
}
