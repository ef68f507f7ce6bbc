// The rules of both git servers through a real gateway, over real repositories.
import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { useSite } from '../conflicts/site.js';
import { cyanheadsGit, gitServer, makeRepository } from '../support/git.js';
import { callTool, files } from '../support/serve.js';
import { callsIn } from './follow.js';
import { bundled, claims, plan } from './support.js';

const site = useSite((work) => ({
  agent_tools: true,
  upstreams: {
    // It runs one call at a time, so only processes of their own can meet.
    git: { ...gitServer(work), isolation: 'agent', scope: 'disk' },
    turns: { ...cyanheadsGit(work), on_stale: 'explain' },
    cyanheads: { ...cyanheadsGit(work), scope: 'disk' },
    files: { ...files(work), scope: 'disk' },
  },
}));

const outcome = ({ isError, verdict }) => (isError ? (verdict?.reason ?? 'failed') : 'done');

/** An agent at one server, with the calls that both servers have. Each gives `done`, `failed`, or why it was refused. */
async function at(server: string, name: string, path: string) {
  const agent = await site.agent(name, server);
  const isOfficial = server === 'git';
  const call = (tool: string, args: object = {}) =>
    agent.call(`git_${tool}`, { [isOfficial ? 'repo_path' : 'path']: path, ...args });
  const tries = async (tool: string, args?: object) => outcome(await call(tool, args));
  return {
    client: agent.client,
    call,
    tries,
    status: () => tries('status'),
    add: (...names: string[]) => tries('add', { [isOfficial ? 'files' : 'paths']: names }),
    commit: () => tries('commit', { message: `By ${name}` }),
    checkout: (branch: string) => tries('checkout', { [isOfficial ? 'branch_name' : 'target']: branch }),
    staged: async () => (await (isOfficial ? call('diff_staged') : call('diff', { staged: true }))).text,
  };
}

/** Makes the next run of a hook wait until `open` is called. */
function gate({ path, write }, hook: string) {
  const [reached, opened] = [join(path, '.git/reached'), join(path, '.git/opened')];
  const script = `#!/bin/sh\n[ -e ${reached} ] && exit\ntouch ${reached}\nuntil [ -e ${opened} ]; do sleep 0.02; done\n`;
  write(`.git/hooks/${hook}`, script, 0o755);
  const open = () => void write('.git/opened');
  onTestFinished(open);
  return { reached: () => expect.poll(() => existsSync(reached)).toBe(true), open };
}

describe.each(['git', 'cyanheads'])('%s', (server) => {
  async function team() {
    const repo = makeRepository(site.work);
    const [a, b, c] = await Promise.all(['a', 'b', 'c'].map((name) => at(server, name, repo.path)));
    return { repo, a, b, c };
  }

  test('a worktree beneath the checkout neither makes it stale nor waits for it', async () => {
    const { repo, a } = await team();
    const nested = repo.nested();
    const b = await at(server, 'b', nested.path);
    for (const name of ['one', 'two']) {
      repo.write(name);
      nested.write(name);
      expect([await a.add(name), await b.add('.'), await a.commit(), await b.commit()]).toEqual(Array(4).fill('done'));
    }
    const hook = gate(repo, 'pre-commit');
    await a.add(repo.write('three'));
    const committing = a.commit();
    await hook.reached();
    expect([await b.status(), await b.add(nested.write('three')), await b.commit()]).toEqual(Array(3).fill('done'));
    hook.open();
    expect(await committing).toBe('done');
  });

  test('an agent that would commit or unstage what others staged is told whose it is', async () => {
    const { repo, a, b, c } = await team();
    for (const [agent, name] of [
      [a, 'src/of a.txt'],
      [c, 'c.txt'],
      [b, 'b.txt'],
    ] as const) {
      repo.write(name);
      expect([await agent.status(), await agent.add(name)]).toEqual(['done', 'done']);
    }
    await b.status();
    const { verdict, text } = await b.call('commit', { message: 'm' });
    expect(verdict).toMatchObject({ reason: 'stale', holder: 'c' });
    expect(text).toMatch(/so you could commit or unstage work that is not yours\.\n.*only if it is still right\./);
    expect(await b.tries('reset')).toBe('stale');
    expect(await b.staged()).toContain('your work: "c.txt" by agent "c"');
    expect(await b.staged()).not.toContain('Ringlock');
    const seenByC = await c.staged();
    expect(seenByC).toMatch(/"b.txt" by agent "b".*"src\/of a.txt" by agent "a"/);
    expect(seenByC).not.toContain('by agent "c"');
    expect(await b.commit()).toBe('done');
  });

  test.each(['package-lock.json', 'é.txt'])('the staged diff says who staged %s', async (name) => {
    const { repo, a, b } = await team();
    await a.add(repo.write(name));
    expect(await b.staged()).toMatch(/not all of this is your work: .* by agent "a"/);
  });

  test('a reserved repository keeps out the writes of others, and their polls are not listed as writes', async () => {
    const { repo, a, b } = await team();
    const [ofA, ofB] = [a, b].map(
      ({ client }) =>
        (tool: string, args?: object) =>
          callTool(client, tool, args),
    );
    await a.add(repo.write('a.txt'));
    await ofA('ringlock_reserve', { resources: [repo.path] });
    expect([await b.status(), await b.add('notes.txt')]).toEqual(['done', 'held']);
    const { text } = await ofB('ringlock_status');
    expect(text).toContain(`${repo.path}/.git/index": by agent "a"`);
    expect(text).not.toContain('index.lock');
    await ofA('ringlock_release');
  });

  test('agents that take turns need only git_status', async () => {
    const { repo, a, b } = await team();
    for (const [turn, agent] of [a, b, a, b].entries()) {
      repo.write('notes.txt', `turn ${turn}`);
      expect(await agent.add('notes.txt')).toBe(turn === 0 ? 'done' : 'stale');
      expect([await agent.status(), await agent.add('notes.txt')]).toEqual(['done', 'done']);
      expect(await agent.staged()).not.toContain('Ringlock');
      expect(await agent.commit()).toBe('done');
    }
  });

  test('git_status takes its turn with a write, and makes nobody stale', async () => {
    const { repo, a, b } = await team();
    const hook = gate(repo, 'post-index-change');
    const adding = a.add(repo.write('a.txt'));
    await hook.reached();
    const polling = b.call('status');
    await expect.poll(site.holds).toContain('b waiting');
    hook.open();
    expect([await adding, (await polling).text]).toEqual(['done', expect.stringContaining('a.txt')]);
    expect(await a.commit()).toBe('done');
  });

  test('a call that git refuses makes nobody stale', async () => {
    const { repo, a, b } = await team();
    repo.write('notes.txt', 'not yet saved');
    const lost = await at(server, 'b', join(repo.path, server === 'git' ? 'src' : 'absent'));
    const failures = [
      await b.checkout('absent'),
      await b.checkout('other'),
      await b.add('absent'),
      await lost.commit(),
    ];
    expect(failures).toEqual(Array(4).fill('failed'));
    expect([await a.add('notes.txt'), await a.commit()]).toEqual(['done', 'done']);
  });

  test('a checkout whose hook fails has still happened', async () => {
    const { repo, a, b } = await team();
    repo.write('.git/hooks/post-checkout', '#!/bin/sh\necho "error: pathspec" >&2\nexit 1\n', 0o755);
    expect(await b.checkout('other')).toBe('failed');
    expect(await a.add('notes.txt')).toBe('stale');
  });

  test('after a checkout, only the files that it changed are stale, and none is written during it', async () => {
    const { repo, a } = await team();
    const b = await site.agent('b', 'files');
    const [changed, same] = [join(repo.path, 'notes.txt'), join(repo.path, 'src/app.txt')];
    for (const path of [changed, same]) await b.read(path);
    const hook = gate(repo, 'post-checkout');
    const checkingOut = a.checkout('other');
    await hook.reached();
    const writing = b.write(changed, 'from the old branch');
    await expect.poll(site.holds).toContain('b waiting');
    hook.open();
    expect([await checkingOut, outcome(await writing)]).toEqual(['done', 'stale']);
    expect(outcome(await b.write(same, 'fine'))).toBe('done');
    expect(readFileSync(changed, 'utf8')).toBe('as on the other branch\n');
  });

  test('a worktree that is gone can be seen to be, and is not the one around it', async () => {
    const { repo, a, b } = await team();
    const nested = repo.nested();
    const [inA, inB] = [await at(server, 'a', nested.path), await at(server, 'b', nested.path)];
    await inA.add(nested.write('a.txt'));
    await a.add(repo.write('a.txt'));
    repo.git('worktree', 'remove', '--force', nested.path);
    expect([await inB.add('x'), await inB.status(), await inB.add('x')]).toEqual(['stale', 'failed', 'failed']);
    expect(await b.add('notes.txt')).toBe('stale');
  });
});

test('every spelling of a worktree gives one name, at both servers', async () => {
  const repo = makeRepository(site.work);
  const nested = repo.nested();
  symlinkSync(join(repo.path, 'src'), `${repo.path}-link`);
  const [official, cyanheads] = [await bundled('git', { root: repo.path }), await bundled('cyanheads-git')];
  for (const [top, spellings] of [
    [repo.path, ['/', '/src', '/src/..', '/.git', '/.git/refs', '/.claude/worktrees', '-link']],
    [nested.path, ['/.claude/worktrees/nested/src', '/.git/worktrees/nested']],
  ] as const) {
    for (const path of spellings.map((spelling) => repo.path + spelling)) {
      expect((await claims(official, 'git_commit', { repo_path: path }))[0], path).toBe(`git:${top}/.git/index`);
      expect((await claims(cyanheads, 'git_commit', { path }))[0], path).toBe(`git:${top}/.git/index`);
    }
  }
  expect((await claims(official, 'git_commit', { repo_path: '.' }))[0]).toBe(`git:${repo.path}/.git/index`);
  expect(await claims(cyanheads, 'git_status', { path: 'unrooted' })).toEqual(['git:']);
});

test('the two servers protect each other, from a subfolder too', async () => {
  const repo = makeRepository(site.work);
  const [a, b] = [await at('cyanheads', 'a', join(repo.path, 'src')), await at('git', 'b', repo.path)];
  repo.write('src/a.txt');
  await a.add('a.txt');
  expect([await b.commit(), await b.status(), await b.commit()]).toEqual(['stale', 'done', 'stale']);
  expect(await b.staged()).toContain('"src/a.txt" by agent "a"');
  expect([await b.commit(), await a.commit()]).toEqual(['done', 'stale']);
});

test('while two agents poll git_status, no add meets index.lock', async () => {
  const repo = makeRepository(site.work);
  const [a, b, c] = await Promise.all(['a', 'b', 'c'].map((name) => at('cyanheads', name, repo.path)));
  await c.call('set_working_dir');
  let isAdding = true;
  const poll = async (status: () => Promise<string>) => {
    while (isAdding) expect(await status()).toBe('done');
  };
  const polling = [poll(() => b.status()), poll(() => c.tries('status', { path: undefined }))];
  const outcomes = new Set();
  for (let n = 0; n < 20; n++) outcomes.add(await a.add(repo.write(`file-${n}`)));
  isAdding = false;
  await Promise.all(polling);
  expect(outcomes).toEqual(new Set(['done']));
});

describe('cyanheads alone', () => {
  test('an agent keeps its turn through the git_status that it was told to run', async () => {
    const repo = makeRepository(site.work);
    const [a, b] = await Promise.all(['a', 'b'].map((name) => at('turns', name, repo.path)));
    await a.add(repo.write('a.txt'));
    expect(await b.add(repo.write('b.txt'))).toBe('stale');
    const waiting = a.add(repo.write('late.txt'));
    await expect.poll(site.holds).toContain('a waiting');
    expect([await b.status(), await b.add('b.txt'), await waiting]).toEqual(['done', 'done', 'stale']);
    await a.status();
    await a.add('late.txt');
  });

  test("no write goes to the server's working folder, which another agent may have set", async () => {
    const [mine, theirs] = [makeRepository(site.work), makeRepository(site.work)];
    const [a, b] = [await at('cyanheads', 'a', mine.path), await at('cyanheads', 'b', theirs.path)];
    await a.call('set_working_dir');
    await b.call('set_working_dir');
    await b.add(theirs.write('b.txt'));
    for (const path of [undefined, '.']) {
      const { verdict, text } = await a.call('commit', { path, message: 'm' });
      expect([verdict.reason, text]).toEqual(['unresolved', expect.stringContaining('Give the absolute path')]);
      expect(await a.tries('branch', { path, mode: 'create', branchName: 'x' })).toBe('unresolved');
      for (const tool of ['status', 'log', 'branch', 'tag']) expect(await a.tries(tool, { path }), tool).toBe('done');
    }
    expect(await a.tries('commit', { path: theirs.path, message: 'm' })).toBe('stale');
  });

  test.each([
    ['reset', { mode: 'hard' }],
    ['clean', { force: true }],
    ['checkout', { target: 'other', force: true }],
    ['checkout', { target: 'HEAD', paths: ['notes.txt'] }],
  ])('git_%s %j does not discard work that was done since git_status', async (tool, args) => {
    const repo = makeRepository(site.work);
    const nested = repo.nested();
    const [a, b] = [await at('cyanheads', 'a', repo.path), await site.agent('b', 'files')];
    await a.status();
    await b.write(join(repo.path, tool === 'clean' ? 'new.txt' : 'notes.txt'), 'unsaved');
    expect(await a.tries(tool, args)).toBe('stale');
    await a.status();
    await b.write(join(nested.path, 'notes.txt'), 'elsewhere');
    expect(await a.tries(tool, args)).toBe('done');
  });

  test('a rebase is not given up over work that was done since git_status', async () => {
    const repo = makeRepository(site.work);
    const [a, b] = [await at('cyanheads', 'a', repo.path), await site.agent('b', 'files')];
    repo.write('notes.txt', 'in conflict\n');
    repo.git('commit', '--all', '--message=Mine');
    await a.call('rebase', { upstream: 'other' });
    await a.status();
    await b.write(join(repo.path, 'src/app.txt'), 'unsaved');
    expect((await a.call('rebase', { mode: 'abort' })).text).toContain('you could discard work that you have not seen');
    expect([await a.status(), await a.tries('rebase', { mode: 'abort' })]).toEqual(['done', 'done']);
    expect(readFileSync(join(repo.path, 'src/app.txt'), 'utf8')).not.toBe('unsaved');
  });

  test('a worktree is not removed by force over work that was done since git_status', async () => {
    const repo = makeRepository(site.work);
    const nested = repo.nested();
    const [a, b] = [await at('cyanheads', 'a', repo.path), await site.agent('b', 'files')];
    const removal = { mode: 'remove', worktreePath: '.claude/worktrees/nested', force: true };
    await a.call('status', { path: nested.path });
    await b.write(join(nested.path, 'new.txt'), 'unsaved');
    const refusal = await a.call('worktree', removal);
    expect([outcome(refusal), callsIn(refusal.text)]).toEqual(['stale', [['git_status', { path: nested.path }]]]);
    await a.call('status', { path: nested.path });
    expect([await a.tries('worktree', removal), existsSync(nested.path)]).toEqual(['done', false]);
  });

  test('worktrees share their stashes, so one does not pop what another has just pushed', async () => {
    const repo = makeRepository(site.work);
    const nested = repo.nested();
    const [a, b] = [await at('cyanheads', 'a', repo.path), await at('cyanheads', 'b', nested.path)];
    repo.write('notes.txt', 'of a');
    nested.write('notes.txt', 'of b');
    expect([await a.tries('stash'), await b.tries('stash')]).toEqual(['done', 'done']);
    expect(await a.tries('stash', { mode: 'pop' })).toBe('stale');
    await a.call('stash', { mode: 'list' });
    expect(await a.tries('stash', { mode: 'pop', stashRef: 'stash@{1}' })).toBe('done');
  });

  test('a merge, rebase or other call that git refuses makes nobody stale', async () => {
    const repo = makeRepository(site.work);
    const [a, b] = await Promise.all(['a', 'b'].map((name) => at('cyanheads', name, repo.path)));
    repo.write('notes.txt', 'not yet saved');
    for (const [tool, args] of [
      ['commit', { message: 'Nothing is staged' }],
      ['merge', { branch: 'other' }],
      ['merge', { branch: 'absent' }],
      ['cherry_pick', { commits: ['other'] }],
      ['rebase', { upstream: 'other' }],
      ['reset', { target: 'absent' }],
      ['stash', { mode: 'pop' }],
      ['checkout', { target: 'other', createBranch: true }],
    ] as const) {
      await b.status();
      expect(await b.tries(tool, args), tool).toBe('failed');
      expect(await a.add('src'), tool).toBe('done');
    }
  });

  test('every mode of every writing tool claims something, and no listing does', async () => {
    const rules = await bundled('cyanheads-git');
    const { tools } = await (await site.agent('a', 'cyanheads')).client.listTools();
    const passing = [];
    for (const { name, inputSchema, annotations } of tools.filter((tool) => tool.name.startsWith('git_'))) {
      for (const mode of (inputSchema.properties?.mode as any)?.enum ?? [undefined]) {
        const { writes, unresolved } = await plan(rules, name, { path: '/srv/repo', mode });
        expect(unresolved, name).toBeUndefined();
        if (annotations?.readOnlyHint) expect(writes, name).toBe(false);
        else if (!writes) passing.push(`${name} ${mode ?? ''}`.trim());
      }
    }
    expect(passing.filter((call) => !/ (list|show-current|get-url|verify)$/.test(call))).toEqual([
      'git_clear_working_dir',
      'git_set_working_dir',
    ]);
    expect(rules.warnings(tools as any)).toEqual([]);
  });
});
