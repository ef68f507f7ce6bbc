// Real repositories, and the two git servers as upstreams.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { offline } from './offline.js';
import { inRepo } from './paths.js';

/** Where mcp-server-git is installed, RINGLOCK_GIT_SERVER names it, and it runs in place of the stand-in. */
export function gitServer(folder: string) {
  const real = process.env.RINGLOCK_GIT_SERVER;
  return { ...offline(folder, ...(real ? [real] : [process.execPath, inRepo('test/import/git.mjs')])), rules: 'git' };
}

export const cyanheadsGit = (folder: string) => ({
  ...offline(folder, process.execPath, inRepo('test/node_modules/@cyanheads/git-mcp-server/dist/index.js')),
  rules: 'cyanheads-git',
});

export function worktreeAt(path: string) {
  const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: '/dev/null' };
  return {
    path,
    git: (...args: string[]) => execFileSync('git', args, { cwd: path, env, encoding: 'utf8', stdio: 'pipe' }).trim(),
    /** Gives the file's absolute path. */
    write: (name: string, content = `${name}\n`, mode?: number) => {
      mkdirSync(dirname(join(path, name)), { recursive: true });
      writeFileSync(join(path, name), content, { mode });
      return join(path, name);
    },
  };
}

/** A new repository in `folder`, on `work`. It has `notes.txt` and `src/app.txt`, and branch `other` changes the first. */
export function makeRepository(folder: string) {
  const repo = worktreeAt(mkdtempSync(join(folder, 'repo-')));
  const { git, write } = repo;
  git('init', '--initial-branch=work');
  git('config', 'user.name', 'Ann');
  git('config', 'user.email', 'ann@example.com');
  write('notes.txt');
  write('src/app.txt');
  write('.gitignore', '.claude/\n');
  git('add', '.');
  git('commit', '--message=First');
  git('checkout', '-b', 'other');
  write('notes.txt', 'as on the other branch\n');
  git('commit', '--all', '--message=Other');
  git('checkout', 'work');
  return {
    ...repo,
    /** A linked worktree beneath this one, where Claude Code puts them. */
    nested(name = 'nested') {
      const path = join(repo.path, '.claude/worktrees', name);
      git('worktree', 'add', '-b', name, path);
      return worktreeAt(path);
    },
  };
}
