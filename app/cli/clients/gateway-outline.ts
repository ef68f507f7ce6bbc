// What a client's settings need to know of a configuration. It takes none of the upstreams' secrets to read.
import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { authorityFiles } from '../../appliance/authority.js';
import { originOf } from '../../appliance/names.js';
import { UserError } from '../../base/error.js';
import { configSchema } from '../../config/schema.js';
import { isWithin } from '../../rules/file-path.js';
import { gatewayUrl } from '../hook-entries.js';
import type { InstallOptions } from './install.js';

const word = z.string().optional().catch(undefined);
const table = z.record(z.string(), z.coerce.string()).catch({});
const args = z.array(z.coerce.string()).catch([]);
const upstream = z
  .object({ command: word, args, env: table, url: word, headers: table, cwd: word, rules: word })
  .catch({ args: [], env: {}, headers: {} });

export function outlineSchema(config: string) {
  const { listen, data_dir, agents, actors } = configSchema(dirname(resolve(config))).shape;
  return z.object({ listen, data_dir, agents, actors, upstreams: z.record(z.string(), upstream).nullish() });
}

export type Outline = z.output<ReturnType<typeof outlineSchema>>;

export interface ClientFlags {
  readonly config: string;
  readonly url?: string;
  readonly ca?: string;
  readonly scope?: string;
  readonly project?: string | true;
}

export function addressOf({ listen }: Outline, { url }: ClientFlags): string {
  return url === undefined ? originOf(listen) : gatewayUrl(url);
}

export function projectOf({ project }: Pick<ClientFlags, 'project'>): string | undefined {
  return project === undefined ? undefined : resolve(project === true ? '.' : project);
}

export function installOptions(outline: Outline, flags: ClientFlags, tokenFile: string): InstallOptions {
  const { listen, data_dir } = outline;
  if (listen.port === 0 && flags.url === undefined) {
    throw new UserError(
      `${flags.config}: with listen.port 0 the gateway has no lasting address; set one, or give --url`,
    );
  }
  const baseDir = dirname(resolve(flags.config));
  const upstreams = Object.entries(outline.upstreams ?? {}).map(([name, settings]) => ({
    ...settings,
    name,
    cwd: resolve(baseDir, settings.cwd ?? '.'),
  }));
  if (flags.scope !== undefined && !upstreams.some(({ name }) => name === flags.scope)) {
    throw new UserError(`--scope: ${flags.config} has no upstream ${JSON.stringify(flags.scope)}`);
  }

  const project = projectOf(flags);
  const here = project ?? resolve('.');
  const fileServers = upstreams.filter(({ rules }) => rules === 'filesystem');
  const servesHere = fileServers.find(({ args, cwd }) => args.some((arg) => isWithin(here, [resolve(cwd, arg)])));
  const servesAll = upstreams.find(({ rules }) => rules === 'desktop-commander');
  const url = addressOf(outline, flags);
  const ownAuthority = listen.tls === 'local-ca' ? authorityFiles(data_dir).trusted : undefined;
  return {
    url,
    ca: flags.ca === undefined ? ownAuthority : resolve(flags.ca),
    tokenFile,
    upstreams,
    scope: flags.scope ?? (servesHere ?? fileServers[0] ?? servesAll)?.name,
    project,
    // An imported server starts in the project that it came from.
    folders: project ? [project] : [...new Set([here, baseDir, ...upstreams.map(({ cwd }) => cwd)])],
  };
}
