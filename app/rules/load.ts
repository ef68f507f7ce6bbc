import { existsSync, readdirSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseChecked, readText } from '../base/document.js';
import { UserError } from '../base/error.js';
import { packaged } from '../base/package.js';
import { sha256 } from '../protocol/digest.js';
import { Rulebook } from './rulebook.js';
import { type RulesFile, rulesFile } from './schema.js';
import type { Database } from './sql/database.js';

export interface RulesOptions {
  /** Where a relative `nameOrPath` or `root` starts. */
  readonly baseDir: string;
  /** The operator's root for relative file paths, in place of the server's own answer. */
  readonly root?: string | undefined;
  /** The agents that `root` is not for, each with its own if it has one. */
  readonly agentRoots?: ReadonlyMap<string, string | undefined>;
  /** The working folder of a server on this machine, as it is run for an agent or for all. */
  readonly cwdOf?: ((agent?: string) => string) | undefined;
  /** Set where a client's roots reach the server and may move its folders: it is then asked for every relative path. */
  readonly clientRoots?: boolean;
  /** The URL of the PostgreSQL database that its SQL runs on. */
  readonly database?: string | undefined;
}

const rootMaxAgeMs = 1000;

/** For an upstream without rules: every call is a read. */
export const noRules = new Rulebook(rulesFile.parse({}), { digest: sha256(''), rootMaxAgeMs });

function bundledFile(name: string, fault: string): string {
  const names = readdirSync(packaged('rules'))
    .filter((file) => file.endsWith('.json'))
    .map((file) => file.slice(0, -'.json'.length));
  if (!names.includes(name)) throw new UserError(`${fault}; the bundled rules are ${names.join(', ')}`);
  return packaged(`rules/${name}.json`);
}

/** The file with the rules that it extends, and all the text that they came from. */
function readRules(path: string): { file: RulesFile; text: string } {
  const text = readText(path);
  const own = parseChecked(path, text, rulesFile);
  for (const rule of own.consume) rule.not_applied ??= own.not_applied;
  for (const rule of own.observe) rule.not_found ??= own.not_found;
  if (own.extends === undefined) return { file: own, text };
  const base = readRules(bundledFile(own.extends, `${path}: extends: no bundled rules are named ${own.extends}`));
  const file = {
    ...base.file,
    ...own,
    sql: {
      ...base.file.sql,
      ...own.sql,
      keys: { ...base.file.sql.keys, ...own.sql.keys },
      functions: [...own.sql.functions, ...base.file.sql.functions],
    },
    exempt: [...own.exempt, ...base.file.exempt],
    observe: [...own.observe, ...base.file.observe],
    consume: [...own.consume, ...base.file.consume],
    release: [...own.release, ...base.file.release],
  };
  return { file, text: text + base.text };
}

/** The SQL parser is megabytes of WebAssembly, so it is loaded only for a file that reads SQL. */
async function databaseFor(file: RulesFile, name: string, url: string | undefined): Promise<Database | undefined> {
  if ([...file.consume, ...file.observe, ...file.release].some((rule) => rule.each?.syntax === 'sql')) {
    const { Database } = await import('./sql/database.js');
    return Database.open(file.sql, url);
  }
  if (url !== undefined) throw new UserError(`${name}: these rules read no SQL, so "database" would have no effect`);
  return undefined;
}

/** Loads the file at `nameOrPath` if there is one, and otherwise the bundled rules of that name. */
export async function loadRules(nameOrPath: string, options: RulesOptions): Promise<Rulebook> {
  const path = resolve(options.baseDir, nameOrPath);
  // A folder that happens to be called `git` or `memory` does not hide the bundled rules.
  const exists = existsSync(path) && !statSync(path).isDirectory();
  const { file, text } = readRules(exists ? path : bundledFile(nameOrPath, `${path}: no such rules file`));
  const absolute = (given?: string, agent?: string): string | undefined => {
    const root = given ?? (file.starts_at_cwd ? options.cwdOf?.(agent) : undefined);
    return root === undefined ? undefined : resolve(options.baseDir, root);
  };
  return new Rulebook(file, {
    digest: sha256(text),
    database: await databaseFor(file, nameOrPath, options.database),
    root: absolute(options.root),
    agentRoots: new Map([...(options.agentRoots ?? [])].map(([agent, root]) => [agent, absolute(root, agent)])),
    rootMaxAgeMs: options.clientRoots ? 0 : rootMaxAgeMs,
  });
}
