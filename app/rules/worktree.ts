// Finds the git worktree or repository that a folder belongs to, from the files that git keeps. It runs no git.
import { readFile, realpath, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { deadEnd } from './disk.js';

export type GitPlace = 'worktree' | 'repository';

const longestPointer = 8192;

/** Where one of git's one-line files points. Nothing if there is no such file, or it leads nowhere. */
async function pointedTo(file: string, prefix = ''): Promise<string | undefined> {
  const stats = await stat(file).catch(deadEnd);
  if (!stats?.isFile() || stats.size > longestPointer) return undefined;
  const line = (await readFile(file, 'utf8').catch(deadEnd))?.trimEnd();
  if (!line?.startsWith(prefix) || line.includes('\0')) return undefined;
  return realpath(resolve(dirname(file), line.slice(prefix.length))).catch(deadEnd);
}

const exists = async (path: string): Promise<boolean> => (await stat(path).catch(deadEnd)) !== undefined;

async function worktreeOf(path: string): Promise<string> {
  // A worktree that has been removed must not pass for the one around it.
  if (!(await exists(path))) return path;
  for (let folder = path; ; folder = dirname(folder)) {
    if (await exists(join(folder, '.git'))) return folder;
    // A linked worktree can also be named by its folder within the repository's `.git`.
    const linked = basename(dirname(folder)) === 'worktrees' ? await pointedTo(join(folder, 'gitdir')) : undefined;
    if (linked) return dirname(linked);
    if (folder === dirname(folder)) return path;
  }
}

/**
 * The top of the worktree that holds this real path, or of that repository's main worktree, which stands for all that
 * its worktrees share. A path in no worktree stands for itself.
 */
export async function gitPlace(path: string, place: GitPlace): Promise<string> {
  const top = await worktreeOf(path);
  const own = place === 'repository' ? await pointedTo(join(top, '.git'), 'gitdir: ') : undefined;
  const common = own && (await pointedTo(join(own, 'commondir')));
  if (!common) return top;
  return basename(common) === '.git' ? dirname(common) : common;
}
