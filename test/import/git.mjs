// Stands in for mcp-server-git, which is on PyPI alone: its own tool definitions and wording, with the real git behind.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { serveStdio, text } from '../support/peer.mjs';

const { tools } = JSON.parse(readFileSync(new URL('../data/git/tools.json', import.meta.url), 'utf8'));

/** Like that server, it runs one command at a time, and words a failure as GitPython does. */
function gitIn(repo) {
  return (...args) => {
    const { status, stdout, stderr } = spawnSync('git', ['-C', repo, ...args], { encoding: 'utf8' });
    if (status === 0) return stdout.trimEnd();
    const lines = [`Cmd('git') failed due to: exit code(${status})`, `cmdline: git ${args.join(' ')}`];
    throw new Error([...lines, `stderr: '${stderr.trimEnd()}'`].join('\n  '));
  };
}

function resolved(git, ref) {
  try {
    git('rev-parse', '--verify', '--end-of-options', ref);
    return ref;
  } catch {
    throw new Error(`Ref '${ref}' did not resolve to an object`);
  }
}

const commands = {
  git_status: (git) => `Repository status:\n${git('status')}`,
  git_diff_unstaged: (git) => `Unstaged changes:\n${git('diff')}`,
  git_diff_staged: (git) => `Staged changes:\n${git('diff', '--cached')}`,
  git_diff: (git, { target }) => `Diff with ${target}:\n${git('diff', resolved(git, target))}`,
  git_log: (git) => `Commit history:\n${git('log', '-10', '--format=Commit: %H%nMessage: %s%n')}`,
  git_show: (git, { revision }) => git('show', resolved(git, revision)),
  git_branch: (git) => git('branch'),
  git_add(git, { files }) {
    git('add', '--', ...files);
    return 'Files staged successfully';
  },
  git_commit(git, { message }) {
    git('commit', '--allow-empty', '--message', message);
    return `Changes committed successfully with hash ${git('rev-parse', 'HEAD')}`;
  },
  git_reset(git) {
    git('read-tree', 'HEAD');
    return 'All staged changes reset';
  },
  git_create_branch(git, { branch_name, base_branch }) {
    const base = base_branch ?? git('branch', '--show-current');
    git('branch', '--', branch_name, base);
    return `Created branch '${branch_name}' from '${base}'`;
  },
  git_checkout(git, { branch_name }) {
    git('checkout', resolved(git, branch_name));
    return `Switched to branch '${branch_name}'`;
  },
};

function call({ name, arguments: args }) {
  const missing = tools.find((tool) => tool.name === name)?.inputSchema.required.find((key) => !(key in args));
  if (missing) throw new Error(`Input validation error: '${missing}' is a required property`);
  // It looks in no folder above, and gives nothing but the path as the cause.
  const repo = resolve(args.repo_path).replace(/\/\.git$/, '');
  if (!existsSync(join(repo, '.git'))) throw new Error(repo);
  if (!commands[name]) throw new Error(`Unknown tool: ${name}`);
  return commands[name](gitIn(repo), args);
}

const handlers = {
  'tools/list': () => ({ tools }),
  'tools/call'(params) {
    try {
      return { ...text(call(params)), isError: false };
    } catch (error) {
      return { ...text(error.message), isError: true };
    }
  },
};

serveStdio({ handlers });
