// The servers in a client's settings, with each client's keys brought to one form. Variables are left as they are written.
import { basename, dirname, resolve } from 'node:path';
import * as z from 'zod';
import { checkValue } from '../../base/document.js';
import { isObject, type Json, member } from '../../protocol/json.js';
import { type McpClientName, mainCheckout, mcpClientNames, type ServerTable, tablesOf } from './places.js';
import { readSettingsFile, type SettingsFile } from './settings-file.js';

const text = z.union([z.string(), z.number(), z.boolean()], { error: 'must be text' }).transform(String);
const texts = z.array(text, 'must be a list, such as ["-y", "server"]').nullish();
const named = z
  .record(z.string(), text.nullable(), 'must be a table of names and values')
  .nullish()
  .transform((table) => Object.entries(table ?? {}).filter((entry): entry is [string, string] => entry[1] !== null));
const word = z.string('must be text').nullish();
const flag = z.boolean('must be true or false').nullish();

/** Clients add keys of their own with each release, so unknown ones are let through. */
const entry = z.looseObject(
  {
    type: word,
    command: word,
    args: texts,
    env: named,
    env_vars: z
      .array(z.union([z.string(), z.looseObject({ name: z.string() }).transform(({ name }) => name)]))
      .nullish(),
    envFile: word,
    cwd: word,
    url: word,
    httpUrl: word,
    serverUrl: word,
    headers: named,
    http_headers: named,
    env_http_headers: named,
    bearer_token_env_var: word,
    disabled: flag,
    enabled: flag,
    includeTools: texts,
    enabled_tools: texts,
    excludeTools: texts,
    disabled_tools: texts,
    disabledTools: texts,
  },
  'must be a server, with a command or a url',
);

export interface ClientServer {
  readonly name: string;
  readonly table: ServerTable;
  /** `file:line:column`. */
  readonly place: string;
  /** In lower case, as the client names the transport: `stdio`, `http`, `sse` and others. */
  readonly type: string | undefined;
  readonly command: string | undefined;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  /** The variables of the client's own environment that the server gets. */
  readonly passedEnv: readonly string[];
  readonly envFile: string | undefined;
  readonly cwd: string | undefined;
  readonly url: string | undefined;
  readonly headers: Readonly<Record<string, string>>;
  /** For each of these headers, the variable that holds its value. */
  readonly envHeaders: Readonly<Record<string, string>>;
  /** The variable that holds a bearer token. */
  readonly bearerVariable: string | undefined;
  readonly disabled: boolean;
  /** If set, the client shows no other tools. */
  readonly onlyTools: readonly string[] | undefined;
  readonly hiddenTools: readonly string[];
  /** The entry as it is written, less the keys that are read above. */
  readonly rest: Readonly<Record<string, unknown>>;
}

function valueAt({ value }: SettingsFile, path: readonly string[]): Json | undefined {
  return path.reduce<Json | undefined>((parent, key) => member(parent, key), value as Json);
}

/** Claude Code and Gemini CLI turn a server off in a list apart from its entry. */
function isListedAsOff(settings: SettingsFile, { client, project }: ServerTable, name: string): boolean {
  const has = (...path: string[]): boolean | undefined => {
    const list = valueAt(settings, path);
    return Array.isArray(list) ? list.includes(name) : undefined;
  };
  if (client === 'gemini') return has('mcp', 'excluded') === true || has('mcp', 'allowed') === false;
  return client === 'claude-code' && has('projects', mainCheckout(project), 'disabledMcpServers') === true;
}

/** The servers of one table, which is empty if the file lacks it. */
export function serversIn(table: ServerTable, settings = readSettingsFile(table.file)): ClientServer[] {
  settings.checkOnce(table.path);
  const schema = z.record(z.string(), entry, 'must be a table of servers, by name');
  const entries = checkValue(valueAt(settings, table.path) ?? {}, schema, (path) => settings.placeOf(path), table.path);
  return Object.entries(entries).map(([name, given]) => ({
    name,
    table,
    place: settings.placeOf([...table.path, name]),
    type: given.httpUrl ? 'http' : given.type?.trim().toLowerCase(),
    command: given.command || undefined,
    args: given.args ?? [],
    env: Object.fromEntries(given.env),
    passedEnv: given.env_vars ?? [],
    envFile: given.envFile || undefined,
    cwd: given.cwd || undefined,
    url: given.httpUrl || given.url || given.serverUrl || undefined,
    headers: Object.fromEntries([...given.headers, ...given.http_headers]),
    envHeaders: Object.fromEntries(given.env_http_headers),
    bearerVariable: given.bearer_token_env_var || undefined,
    disabled: given.disabled === true || given.enabled === false || isListedAsOff(settings, table, name),
    onlyTools: given.includeTools ?? given.enabled_tools ?? undefined,
    hiddenTools: given.excludeTools ?? given.disabled_tools ?? given.disabledTools ?? [],
    rest: Object.fromEntries(Object.entries(given).filter(([key]) => !Object.hasOwn(entry.shape, key))),
  }));
}

/** Which client has its servers under these keys, if the file's own name does not say. */
const layouts: readonly [McpClientName, ...path: string[]][] = [
  ['claude-code', 'mcpServers'],
  ['codex', 'mcp_servers'],
  ['vscode', 'servers'],
  ['vscode', 'mcp', 'servers'],
  ['vscode', 'mcp.servers'],
  ['vscode', 'settings', 'mcp', 'servers'],
  ['vscode', 'customizations', 'vscode', 'mcp', 'servers'],
];

function writerOf(file: string): McpClientName {
  if (/claude_desktop/i.test(basename(file))) return 'claude-desktop';
  if (/(^|\/)\.?gemini[^/]*(\/[^/]*)?$|\/settings\.json$/i.test(file)) return 'gemini';
  return /(^|\/)\.?cursor[^/]*(\/[^/]*)?$/i.test(file) ? 'cursor' : 'claude-code';
}

/** A project's file belongs to the project that it lies in, and the user's to the one in `folder`. */
export function tablesIn(settings: SettingsFile, folder: string): ServerTable[] {
  const file = resolve(settings.file);
  const parent = dirname(file);
  const home = /^\.(cursor|vscode|codex|gemini|devcontainer)$/.test(basename(parent)) ? dirname(parent) : parent;
  const known = (project: string): ServerTable[] =>
    mcpClientNames.flatMap((client) => tablesOf(client, project)).filter((table) => table.file === file);
  const personal = known(folder).filter(({ level }) => level !== 'project');
  if (personal.length > 0) return personal;

  const table = (client: McpClientName, path: string[]): ServerTable => ({
    client: client === 'claude-code' ? writerOf(file) : client,
    file,
    path,
    level: 'project',
    project: home,
  });
  const found = layouts.filter(([, ...path]) => valueAt(settings, path) !== undefined);
  if (found.length > 0) return found.map(([client, ...path]) => table(client, path));
  // Claude Code's plugins, and many a README, give the table with nothing around it.
  const values = isObject(settings.value as Json) ? Object.values(settings.value as Record<string, Json>) : [];
  const isBare = values.some((value) => (member(value, 'command') ?? member(value, 'url')) !== undefined);
  return isBare ? [table('claude-code', [])] : [];
}

/** The servers in any client's file, for someone who works in `folder`. Of two with one name, the first counts. */
export function readServers(file: string, folder: string): ClientServer[] {
  const settings = readSettingsFile(file);
  return tablesIn(settings, folder).flatMap((table) => serversIn(table, settings));
}
