import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

export const timeout = 60 * 60_000;

/** Without the settings that `npm test` hands down, as in a user's shell. */
export const userEnv = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(?!config_registry)/.test(name)),
);

export const exec = (program: string, args: string[], options = {}) =>
  promisify(execFile)(program, args, { env: userEnv, maxBuffer: 2 ** 26, ...options });

export const cache =
  process.env.RINGLOCK_CACHE ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'ringlock');

/** A folder that `make` fills once, and that later runs find again. */
export async function cached(name: string, make: (folder: string) => Promise<unknown>) {
  const folder = join(cache, name);
  if (existsSync(folder)) return folder;
  const partial = `${folder}.${process.pid}`;
  mkdirSync(partial, { recursive: true });
  try {
    await make(partial);
    if (!existsSync(folder)) renameSync(partial, folder);
  } finally {
    rmSync(partial, { recursive: true, force: true });
  }
  return folder;
}
