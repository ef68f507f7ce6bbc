// The PostgreSQL database that a server's own settings name, for the upstream's `database` key.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { readText } from '../../base/document.js';
import { expand, withSecrets } from '../../base/expanded.js';
import { isArray, type Json, member } from '../../protocol/json.js';
import type { Rulebook } from '../../rules/rulebook.js';
import { isPostgres } from '../../store/location.js';
import type { UpstreamSettings } from '../../upstream/settings.js';
import { readSettingsFile } from '../clients/settings-file.js';
import type { KeepSecret, UpstreamEntry } from './entry.js';

type Variables = Readonly<Record<string, string | undefined>>;

export interface FoundDatabase {
  /** Set if its catalogue could be read. */
  readonly url?: string;
  readonly notes: readonly string[];
}

const unseen = 'so what triggers, cascades and views change is not claimed. Set its "database" key';

function fromParts(
  type: unknown,
  host: unknown,
  port: unknown,
  name: unknown,
  user: unknown,
  password: unknown,
): string | undefined {
  const text = (part: unknown): string => (typeof part === 'string' || typeof part === 'number' ? String(part) : '');
  if (!/^postgres(ql)?$/i.test(text(type)) || !host) return undefined;
  const [login, path] = [
    [user, password].map((part) => encodeURIComponent(text(part))).join(':'),
    encodeURIComponent(text(name)),
  ];
  return `postgres://${login}@${text(host)}:${text(port) || 5432}/${path}`;
}

function inVariables(env: Variables): string[] {
  const built = fromParts(env.DB_TYPE, env.DB_HOST, env.DB_PORT, env.DB_NAME, env.DB_USER, env.DB_PASSWORD);
  const given = Object.values(env).filter((value) => value !== undefined && isPostgres(value)) as string[];
  return given.length === 0 && built ? [built] : given;
}

/** dbhub's own file, which may list several databases and refer to its environment. */
function inToml(file: string, env: Readonly<Record<string, string>>): string[] {
  const sources = member(readSettingsFile(file).value as Json, 'sources');
  return (isArray(sources) ? sources : []).map((source) => {
    const [dsn, ...parts] = ['dsn', 'type', 'host', 'port', 'database', 'user', 'password']
      .map((key) => member(source, key))
      .map((value) => (typeof value === 'string' ? withSecrets(env, () => expand(value, () => {})) : value));
    return typeof dsn === 'string' ? dsn : (fromParts(...(parts as Parameters<typeof fromParts>)) ?? 'another kind');
  });
}

/** In the order in which servers look: arguments, a file of their own, the environment, and `.env`. */
function databasesOf({ command, args, env, cwd = '.' }: UpstreamSettings): string[] {
  if (command === undefined) return [];
  const words = args.flatMap((word) => /^(--[\w-]+|\w+)=(.*)$/s.exec(word)?.slice(1) ?? word);
  const toml = resolve(cwd, (words.includes('--config') && words[words.indexOf('--config') + 1]) || 'dbhub.toml');
  const isDbhub = words.concat(command).some((word) => word.includes('dbhub'));
  if (isDbhub && toml.endsWith('.toml') && existsSync(toml)) return inToml(toml, env);
  const dotEnv = resolve(cwd, '.env');
  const { DSN, ...others } = isDbhub && existsSync(dotEnv) ? (parseEnv(readText(dotEnv)) as Variables) : {};
  const inDotEnv = Object.fromEntries(Object.entries(others).filter(([name]) => name.startsWith('DB_')));
  const found = [words.filter(isPostgres), inVariables(env), inVariables({ DSN, ...inDotEnv })];
  return [...new Set(found.find(({ length }) => length > 0))];
}

/** A URL that the gateway cannot use is left out, since every write would then claim the whole database. */
export async function findDatabase(
  settings: UpstreamSettings & { readonly database?: string | undefined },
  rules: Rulebook,
): Promise<FoundDatabase> {
  if (!rules.database || settings.database !== undefined) return { notes: [] };
  const [url, another] = databasesOf(settings);
  if (another !== undefined) return { notes: [`it has several databases, ${unseen}, with one upstream for each`] };
  if (url === undefined) return { notes: [`its settings name no PostgreSQL database, ${unseen} if it has one`] };
  if (!isPostgres(url)) return { notes: [] };
  const { Database } = await import('../../rules/sql/database.js');
  const failure =
    URL.canParse(url) && !url.includes('#') ? await Database.failureOf(rules.file.sql, url) : 'its URL is not valid';
  return failure === undefined
    ? { url, notes: [] }
    : { notes: [`its catalogue cannot be read (${failure}), ${unseen}`] };
}

/** The URL as the entry already has it, so that one variable serves both. Otherwise it is kept as a secret. */
export function writtenUrl(
  url: string,
  entry: UpstreamEntry,
  { args, env }: UpstreamSettings,
  keep: KeepSecret,
): string {
  const inEnvironment = Object.keys(env).find((name) => env[name] === url);
  return entry.args?.[args.indexOf(url)] ?? entry.env?.[inEnvironment ?? ''] ?? `\${${keep('DATABASE', url)}}`;
}
