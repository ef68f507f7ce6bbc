import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { parseChecked, readChecked, readText } from '../base/document.js';
import { unexpandedIn, withSecrets } from '../base/expanded.js';
import { storeFile } from '../store/location.js';
import { type Config, configSchema } from './schema.js';
import { readSecrets, secretsKey, secretsPath } from './secrets.js';

/** What is needed of a configuration before its variables are filled in. The full schema reports its faults. */
const asWritten = z.object({ secrets: secretsKey, upstreams: z.unknown().optional() }).catch({});

function unexpandedUnder(value: unknown, path: string, isArgument = false): string[] {
  if (typeof value === 'string') return unexpandedIn(value, isArgument).map((advice) => `${path}: ${advice}`);
  if (Array.isArray(value)) return value.flatMap((item, at) => unexpandedUnder(item, `${path}[${at}]`, true));
  return Object.entries(value instanceof Object ? value : {}).flatMap(([key, inner]) =>
    unexpandedUnder(inner, `${path}.${key}`),
  );
}

function readWithSecrets<Schema extends z.ZodType>(file: string, schema: Schema) {
  const text = readText(file);
  const { secrets, upstreams } = parseChecked(file, text, asWritten);
  const variables = secrets === undefined ? {} : readSecrets(secretsPath(file, secrets));
  return { value: withSecrets(variables, () => parseChecked(file, text, schema)), upstreams };
}

/** Some keys of a configuration, for a command that must work when variables of the others are not set. */
export function readConfigPart<Schema extends z.ZodType>(file: string, schema: Schema): z.output<Schema> {
  return readWithSecrets(file, schema).value;
}

export function loadConfig(file: string): Config {
  const baseDir = dirname(resolve(file));
  const { value, upstreams } = readWithSecrets(file, configSchema(baseDir));
  return { ...value, baseDir, unexpanded: unexpandedUnder(upstreams, 'upstreams') };
}

/**
 * Where a configuration keeps its data. It needs none of the secrets or other files that the configuration names,
 * so `store` is the SQLite file, and is absent if the store is PostgreSQL.
 */
export function locateStore(file: string): { dataDir: string; store: string | undefined } {
  const { data_dir } = configSchema(dirname(resolve(file))).shape;
  const { data_dir: dataDir, store } = readChecked(file, z.object({ data_dir, store: z.unknown().optional() }));
  return { dataDir, store: store === undefined ? storeFile(dataDir) : undefined };
}
