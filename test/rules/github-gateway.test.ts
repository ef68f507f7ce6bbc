// The GitHub rules through a real gateway, over a mock that keeps state and answers as the server does.
import { expect, test } from 'vitest';
import { useSite } from '../conflicts/site.js';
import { inRepo } from '../support/paths.js';

const github = { command: process.execPath, args: [inRepo('test/fixtures/github.mjs')], rules: 'github-official' };
const site = useSite(() => ({ upstreams: { github } }));
let teams = 0;

/** Agents A, B and C, in a repository and a project that no other test has. */
function team() {
  const own = { owner: 'o', repo: `r${++teams}`, project_number: teams };
  const member = async (name: string) => {
    const agent = await site.agent(name, 'github');
    const call = (tool: string, args: object = {}, options?: object) => agent.call(tool, { ...own, ...args }, options);
    /** Gives `done`, `failed` if the server refused, or the reason why the gateway did. */
    const tries = async (tool: string, args?: object) => {
      const { isError, verdict } = await call(tool, args);
      return isError ? (verdict?.reason ?? 'failed') : 'done';
    };
    const read = (path: string, ref = 'main') => call('get_file_contents', { path, ref });
    return {
      client: agent.client,
      call,
      tries,
      read,
      shaOf: async (path: string) => /SHA: (\w+)/.exec((await read(path)).text)?.[1],
      push: (path: string, branch = 'main', content = `by ${name}`) =>
        tries('push_files', { branch, message: 'm', files: [{ path, content }] }),
      put: (path: string, sha?: string) =>
        tries('create_or_update_file', { branch: 'main', message: 'm', path, content: `by ${name}`, sha }),
      /** Opens pull request 3. */
      propose: () => call('create_pull_request', { title: 't', head: 'fix', base: 'main' }),
      review: (method = 'get') => call('pull_request_read', { method, pullNumber: 3 }),
      merge: () => tries('merge_pull_request', { pullNumber: 3 }),
    };
  };
  return Promise.all(['a', 'b', 'c'].map(member));
}

/** Makes the call that ends a note. */
function follow(agent, note: string) {
  const [, tool, args] = /first call (\w+) (\{.*\})$/.exec(note) ?? [];
  return agent.call(tool, JSON.parse(args));
}

test.each([
  [
    'other files of its name',
    'Resolved potential matches',
    (b) => b.call('delete_file', { branch: 'main', path: 'README.md' }),
  ],
  ['only a link', 'too large to display', (b) => b.push('README.md', 'main', 'x'.repeat(2 ** 20))],
])('a read that shows %s is no view, and says which call is', async (_, shown, change) => {
  const [a, b] = await team();
  await a.read('README.md');
  await change(b);
  expect((await b.read('README.md')).text).not.toContain('Ringlock');
  const { text, isError } = await a.read('README.md');
  expect([isError, text]).toEqual([false, expect.stringContaining(shown)]);
  await a.call('list_commits', { sha: 'main', path: 'README.md' });
  expect(await a.push('README.md')).toBe('stale');
  await follow(a, text);
  expect(await a.push('README.md')).toBe('done');
});

test('a merge changes its base branch, and nothing else in the repository', async () => {
  const [a, b, c] = await team();
  await c.push('README.md', 'side');
  await c.read('README.md');
  await a.push('README.md', 'fix');
  await a.propose();
  expect(await a.merge()).toBe('done');
  expect(await b.push('new.md', 'new')).toBe('done');
  expect(await b.tries('issue_write', { method: 'update', issue_number: 1, title: 'x' })).toBe('done');
  expect(await c.push('README.md', 'side')).toBe('done');
  expect(await c.push('README.md')).toBe('stale');
});

test('a merge whose base is not known changes everything, and a read of what is missing clears that', async () => {
  const [a, b] = await team();
  await a.push('README.md', 'fix');
  await a.propose();
  const message = 'failed to get pull request: GitHub API rate limit exceeded.';
  await a.call('mock_fail', { tool: 'pull_request_read', message, times: 2 });
  expect(await a.merge()).toBe('done');
  for (const [branch, ref] of [
    ['new', 'new'],
    ['newer', 'refs/heads/newer'],
    ['main', 'main'],
  ]) {
    expect(await b.push('new.md', branch)).toBe('stale');
    expect((await b.read('new.md', ref)).isError).toBe(true);
    expect(await b.push('new.md', branch)).toBe('done');
  }
});

test('a merge that waited follows its pull request to a new base', async () => {
  const [a, b, c] = await team();
  await a.push('README.md', 'fix');
  await a.call('create_branch', { branch: 'release' });
  await a.propose();
  await a.call('mock_pause', { tool: 'update_pull_request' });
  const retargeting = a.tries('update_pull_request', { pullNumber: 3, base: 'release' });
  await expect.poll(async () => (await b.call('mock_paused')).text).toBe('1');
  const merging = a.merge();
  await expect.poll(site.holds).toContain('a waiting');
  await b.call('mock_resume');
  expect([await retargeting, await merging]).toEqual(['done', 'done']);
  expect([await c.push('README.md', 'release'), await c.push('README.md')]).toEqual(['stale', 'done']);
});

test("updating a pull request's branch changes that branch alone", async () => {
  const [a, b] = await team();
  await a.push('a.md', 'fix');
  await a.propose();
  expect(await a.tries('update_pull_request_branch', { pullNumber: 3 })).toBe('done');
  expect([await b.push('README.md'), await b.push('README.md', 'fix')]).toEqual(['done', 'stale']);
});

test.each([
  ['GitHub API rate limit exceeded. Retry after 12s.', 'done'],
  ['GitHub secondary rate limit exceeded. Wait before retrying.', 'done'],
  ['Invalid request. "sha" wasn\'t supplied.', 'done'],
  ['Validation Failed\nCommit.message (missing_field)', 'done'],
  ['PUT https://api.github.com/repos/o/r/contents/a: 409 Repository rule violations found []', 'done'],
  ['PUT https://api.github.com/repos/o/r/contents/a: 502 Server Error []', 'spent'],
  ['Put "https://api.github.com/repos/o/r/contents/a": EOF', 'spent'],
  ['context deadline exceeded', 'spent'],
])('after a write that fails with %j, a write on the same sha is %s', async (cause, outcome) => {
  const [a, b] = await team();
  const sha = await a.shaOf('README.md');
  await a.call('mock_fail', { tool: 'create_or_update_file', message: `failed to create/update file: ${cause}` });
  expect(await a.put('README.md', sha)).toBe('failed');
  expect(await b.put('README.md', sha)).toBe(outcome);
});

test('a merge, push or update that GitHub refuses makes nobody stale, unless a step before had applied', async () => {
  const [a, b] = await team();
  await a.push('README.md', 'fix');
  await b.push('README.md');
  await a.propose();
  expect(await a.merge()).toBe('failed');
  expect(await a.tries('update_pull_request_branch', { pullNumber: 3 })).toBe('failed');
  expect(await a.tries('delete_file', { branch: 'main', path: 'absent.md' })).toBe('failed');
  expect([await b.push('absent.md'), await b.push('b.md', 'fix')]).toEqual(['done', 'done']);
  for (const [step, outcome] of [
    ['update pull request', 'done'],
    ['request reviewers', 'stale'],
  ]) {
    await a.review();
    await a.call('mock_fail', { tool: 'update_pull_request', message: `failed to ${step}: Validation Failed` });
    expect(await a.tries('update_pull_request', { pullNumber: 3, title: 'a' })).toBe('failed');
    expect(await b.tries('update_pull_request', { pullNumber: 3, title: 'b' })).toBe(outcome);
  }
});

test.each(['get', 'get_diff'])('a merge is stale if the head has moved since %s showed it', async (method) => {
  const [a, b] = await team();
  await b.push('b.md', 'fix');
  await b.propose();
  await a.review(method);
  await b.push('unreviewed.md', 'fix');
  const { verdict, text } = await a.call('merge_pull_request', { pullNumber: 3 });
  expect([verdict.reason, text]).toEqual(['stale', expect.stringContaining('merge commits that you have not seen')]);
  await a.review(method);
  await b.push('beside.md');
  await b.call('add_issue_comment', { issue_number: 3, body: 'Ready' });
  expect(await a.merge()).toBe('done');
});

test('nobody pushes to the head while it is being merged', async () => {
  const [a, b] = await team();
  await b.push('b.md', 'fix');
  await b.propose();
  await a.call('mock_pause', { tool: 'merge_pull_request' });
  const merging = a.merge();
  await expect.poll(async () => (await b.call('mock_paused')).text).toBe('1');
  const pushing = b.push('late.md', 'fix');
  await expect.poll(site.holds).toContain('b waiting');
  await a.call('mock_resume');
  expect([await merging, await pushing]).toEqual(['done', 'done']);
  expect((await a.read('late.md')).isError).toBe(true);
});

test('files of one branch that are written at once queue, and make nobody stale', async () => {
  const agents = await team();
  const writes = agents.flatMap((agent, at) => [agent.put(`put-${at}.md`), agent.push(`push-${at}.md`)]);
  writes.push(agents[0].tries('delete_file', { branch: 'main', path: 'README.md' }));
  expect(new Set(await Promise.all(writes))).toEqual(new Set(['done']));
});

const updated_field = { name: 'Status', value: 'Done' };
const byId = (item_id: number) =>
  ['projects_write', { method: 'update_project_item', item_id, updated_field }] as const;
const byIssue = (issue_number: number) =>
  [
    'projects_write',
    { method: 'update_project_item', item_owner: 'O', item_repo: 'r', issue_number, updated_field },
  ] as const;
const batch = [
  'projects_write',
  { method: 'update_project_items', items: [{ node_id: 'PVTI_1' }], updated_field },
] as const;
const list = (query?: string) => ['projects_list', { method: 'list_project_items', query }] as const;

test('a project item is seen by the reads that show it, whichever way it is then named', async () => {
  const [a, b] = await team();
  for (const read of [list(), list('#1'), ['projects_get', { method: 'get_project_item', item_id: 101 }] as const]) {
    for (const [theirs, mine] of [
      [byId(101), byIssue(1)],
      [byIssue(1), byId(101)],
      [batch, byIssue(1)],
    ]) {
      await b.call(...list());
      expect(await b.tries(...theirs)).toBe('done');
      await a.call('projects_get', { method: 'get_project' });
      await a.call(...list('#2'));
      expect(await a.tries(...mine)).toBe('stale');
      await a.call(...read);
      expect(await a.tries(...mine)).toBe('done');
    }
  }
  expect(await b.tries(...batch)).toBe('stale');
});

test('different items of a project do not conflict, and one that is gone can be seen to be', async () => {
  for (const [one, other] of [
    [byId(101), byId(102)],
    [byIssue(1), byIssue(2)],
  ]) {
    const [a, b] = await team();
    expect([await a.tries(...one), await b.tries(...other)]).toEqual(['done', 'done']);
  }
  const [a, b] = await team();
  await b.call('projects_write', { method: 'delete_project_item', item_id: 101 });
  expect([await a.tries(...byId(101)), await a.tries(...byIssue(1))]).toEqual(['stale', 'stale']);
  await a.call('projects_get', { method: 'get_project_item', item_id: 101 });
  await a.call(...list('repo:o/r #1'));
  expect([await a.tries(...byId(101)), await a.tries(...byIssue(1))]).toEqual(['failed', 'failed']);
});

test.each([
  ['issue_write', { method: 'create', title: 'Posted once' }, ['list_issues']],
  [
    'add_issue_comment',
    { issue_number: 1, body: 'Posted once' },
    ['issue_read', { method: 'get_comments', issue_number: 1 }],
  ],
] as const)('%s is not posted twice when its answer was lost', async (tool, args, [reader, readerArgs]) => {
  const [a] = await team();
  await a.call('mock_pause', { tool });
  const stop = new AbortController();
  a.call(tool, args, { signal: stop.signal }).catch(() => {});
  await expect.poll(async () => (await a.call('mock_paused')).text).toBe('1');
  stop.abort();
  await a.client.ping();
  await a.call('mock_resume');
  expect((await a.call(tool, args)).verdict.replayed).toBe(true);
  expect((await a.call(reader, readerArgs)).text.match(/Posted once/g)).toHaveLength(1);
});
