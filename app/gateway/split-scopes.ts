// Upstreams that write to the same things under different scopes, and so do not protect each other.
import { resolve } from 'node:path';
import { fileStem, writesPathsUnder } from '../rules/authoring/draft.js';
import { fileResource, isWithin } from '../rules/file-path.js';
import type { RulesFile } from '../rules/schema.js';
import type { UpstreamSettings } from '../upstream/settings.js';
import type { Caution } from './cautions.js';
import type { Setup } from './setup.js';

/** The folders that an upstream serves, or none if it cannot tell. */
type FoldersOf = (upstream: string) => Promise<readonly string[]>;

export function machineOf({ url }: { readonly url?: string | undefined }): string {
  const host = url === undefined ? 'localhost' : new URL(url).hostname;
  return /^(127\.[\d.]+|\[::1\])$/.test(host) ? 'localhost' : host;
}

async function realFolders(folders: readonly string[]): Promise<string[]> {
  return Promise.all(folders.map(async (folder) => (await fileResource(folder)).name));
}

/**
 * Pairs of upstreams on one machine that name files under different scopes, unless their folders are known to lie apart.
 * Only such pairs are asked for their folders.
 */
async function splitFiles({ config, upstreams }: Setup, foldersOf: FoldersOf): Promise<Caution[]> {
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

/** The memory file or the database that a server's settings name. Its first word says which. */
export function storeNamedBy(
  { server }: RulesFile,
  { args, env, cwd = '.' }: Pick<UpstreamSettings, 'args' | 'env' | 'cwd'>,
): string | undefined {
  if (server === 'memory' && env.MEMORY_FILE_PATH) return `memory ${resolve(cwd, env.MEMORY_FILE_PATH)}`;
  const dsn = /\b(?:postgres(?:ql)?|mysql|mariadb|sqlserver|sqlite):\/\/(?:\S*@)?([^\s?]+)/;
  const database = dsn.exec([...args, ...Object.values(env)].join(' '))?.[1];
  return database && `database ${database.replace(/^localhost\b/, '127.0.0.1').replace(':5432/', '/')}`;
}

function splitStores({ config, upstreams }: Setup): Caution[] {
  const firstOf = new Map<string, { name: string; scope: string }>();
  return [...upstreams].flatMap(([name, { rules, scope }]) => {
    const store = storeNamedBy(rules.file, config.upstreams[name] as UpstreamSettings);
    if (store === undefined || rules.file.consume.length === 0) return [];
    const first = firstOf.get(store) ?? { name, scope };
    firstOf.set(store, first);
    if (first.scope === scope) return [];
    return {
      message: `${first.name} and ${name} reach the same ${store.split(' ', 1)[0]} under different scopes, so neither protects the other`,
      fix: `Give both "scope: ${first.scope}".`,
    };
  });
}

/** Never rejects. */
export async function splitScopes(setup: Setup, foldersOf: FoldersOf): Promise<Caution[]> {
  return [...(await splitFiles(setup, foldersOf)), ...splitStores(setup)];
}
