import { expect, test } from 'vitest';
import { schemaCheck } from '../../app/policy/schema-check.js';
import { ResourceCalls } from '../../app/rules/calls.js';
import { bundled, claims, failure, plan, sees, success, toolsOf } from './support.js';

const rules = await bundled('github-official');
const repo = { owner: 'O', repo: 'R' };

function sample(name: string, schema: any): unknown {
  if (schema.enum) return schema.enum[0];
  if (schema.type === 'array') return [sample(name, schema.items)];
  if (schema.type === 'object')
    return Object.fromEntries(Object.entries(schema.properties ?? {}).map(([key, inner]) => [key, sample(key, inner)]));
  return { number: 7, integer: 7, boolean: false }[schema.type as string] ?? (name === 'resource_id' ? '7' : 'x');
}

/** A call with every argument, for each of the tool's methods. */
function sampleCalls({ name, inputSchema }: any) {
  const methods = inputSchema.properties?.method?.enum ?? [undefined];
  return methods.map((method: string) => ({
    name,
    method,
    args: { ...(sample(name, inputSchema) as object), method },
  }));
}

const tools = toolsOf('github');
const writers = tools.filter((tool: any) => !tool.annotations?.readOnlyHint);
const readers = tools.filter((tool: any) => tool.annotations?.readOnlyHint);

test('every writing tool claims something, is exempt with a reason, or only adds', async () => {
  const passing = [];
  for (const { name, method, args } of writers.flatMap(sampleCalls)) {
    const claimed = await claims(rules, name, args);
    expect(claimed, name).not.toBe('unresolved');
    const exempt = rules.file.exempt.some(({ tool }) => tool.matches(name));
    expect(exempt && claimed.length > 0, name).toBe(false);
    if (claimed.length === 0 && !exempt) passing.push(`${name} ${method}`);
  }
  expect(writers).toHaveLength(59);
  expect(passing).toEqual([]);
  expect(rules.warnings(tools)).toEqual([]);
});

test('no read claims anything', async () => {
  for (const { name, args } of readers.flatMap(sampleCalls)) expect(await claims(rules, name, args), name).toEqual([]);
});

test('whatever a write needs fresh has a read that the rules can spell out, and that its tool takes', async () => {
  const calls = new ResourceCalls(rules, { server: { tools: () => tools } as any });
  const advised = new Set<string>();
  for (const { name, args } of writers.flatMap(sampleCalls)) {
    for (const given of [args, { ...args, item_id: undefined }]) {
      const { wants } = await plan(rules, name, { ...given, sha: undefined });
      for (const want of wants.filter(({ check }) => check === 'observed')) {
        const { value: read } = await calls.reads(want.name).next();
        const tool = tools.find((each) => each.name === read?.tool);
        expect(schemaCheck(tool, () => {})(read.arguments), want.name).toBeUndefined();
        expect(rules.readers(want.name)[0]).toBe(read.tool);
        advised.add(`${want.name} ${read.tool} ${(read.arguments.method as string) ?? ''}`.trim());
      }
    }
  }
  expect([...advised].sort()).toEqual([
    'gist:/x get_gist',
    'project-view:/x projects_get get_project_view',
    'project:/x/7/issues/repo:x/x #7 projects_list list_project_items',
    'project:/x/7/items projects_list list_project_items',
    'project:/x/7/items/7 projects_get get_project_item',
    'pull-head:/x/x/7 pull_request_read get',
    'x/x/issues/7 issue_read get',
    'x/x/labels/x get_label',
    'x/x/runs/7 actions_get get_workflow_run',
    'x/x/x/x get_file_contents',
  ]);
});

test.each([
  [
    'issue_read',
    { method: 'get', issue_number: 1 },
    'failed to get issue: GET https://h/i: 410 This issue was deleted []',
  ],
  [
    'pull_request_read',
    { method: 'get', pullNumber: 1 },
    'failed to get pull request: GET https://h/p: 404 Not Found []',
  ],
  ['get_gist', { gist_id: 'a' }, 'failed to get gist: GET https://h/g: 404 Not Found []'],
  ['get_label', { name: 'bug' }, "label 'bug' not found in O/R"],
  ['get_label', { name: 'bug' }, "Failed to find label: Could not resolve to a Repository with the name 'O/R'."],
  [
    'actions_get',
    { method: 'get_workflow_run', resource_id: '1' },
    'failed to get workflow run: GET https://h/r: 404 Not Found []',
  ],
  [
    'get_file_contents',
    { path: 'a', ref: 'main' },
    "failed to resolve git reference: failed to get reference for branch 'main': GET https://h/r: 409 Git Repository is empty. []",
  ],
])('%s %j is a view when it says that there is none, and not when it fails', async (tool, args, missing) => {
  expect(await sees(rules, tool, { ...repo, ...args }, failure(missing))).not.toEqual([]);
  expect(await sees(rules, tool, { ...repo, ...args }, failure('failed to get it: GET https://h/x: 502  []'))).toEqual(
    [],
  );
});

test.each([
  ['Conflict: README.md does not match ab12', 'not_applied'],
  ['Validation Error: Invalid request.\nDetails: {}', 'not_applied'],
  ['Permission Denied: API rate limit exceeded', 'not_applied'],
  ['GitHub API Error: Pull Request is not mergeable', 'not_applied'],
  ['GitHub API Error: Server Error', 'failure'],
  // It says so of an answer of GitHub's that it cannot read, too.
  ['Invalid input: []', 'failure'],
])("the archived server's %j is %s", async (message, outcome) => {
  const merge = await plan(rules, 'merge_pull_request', { ...repo, pull_number: 5 });
  expect(merge.outcome({ kind: 'error', code: -32603, message })).toBe(outcome);
});

test('one file has one name in every tool of both servers', async () => {
  const [file, queue] = ['o/r/fix%2Fa/docs/a.md', 'commits:/o/r/fix%2Fa'];
  expect(await claims(rules, 'create_or_update_file', { ...repo, branch: 'fix/a', path: '/docs/a.md' })).toEqual([
    file,
    queue,
  ]);
  expect(await claims(rules, 'delete_file', { ...repo, branch: 'refs/heads/fix/a', path: 'docs//a.md' })).toEqual([
    file,
    queue,
  ]);
  expect(await claims(rules, 'push_files', { ...repo, branch: 'fix/a', files: [{ path: 'docs/a.md' }] })).toEqual([
    file,
    queue,
  ]);
  const current = await plan(rules, 'get_file_contents', { ...repo, ref: 'refs/heads/fix/a', path: 'docs/a.md' });
  expect(current.views?.(success('successfully downloaded text file (SHA: ab12)'))).toEqual([
    { name: file, version: 'ab12' },
  ]);
  const archived = await plan(rules, 'get_file_contents', { ...repo, branch: 'fix/a', path: 'docs/a.md' });
  expect(archived.views?.(success('{\n  "sha": "cd34"}'))).toEqual([{ name: file, version: 'cd34' }]);
  expect(archived.views?.({ kind: 'error', code: -32603, message: 'Not Found: Resource not found' })).toEqual([
    { name: file },
  ]);
  expect(archived.views?.(failure('rate limit'))).toEqual([]);
});

test('a read of an old commit, or of an unnamed branch, does not count', async () => {
  expect(await sees(rules, 'get_file_contents', { ...repo, path: 'a', ref: 'main', sha: 'ab12' })).toEqual([]);
  expect(await sees(rules, 'get_file_contents', { ...repo, path: 'a' })).toEqual([]);
});

test('a merge claims its pull request under either spelling, and the repository if its base is not known', async () => {
  for (const number of [{ pullNumber: 5 }, { pull_number: 5 }]) {
    expect(await claims(rules, 'merge_pull_request', { ...repo, ...number })).toEqual([
      'o/r/issues/5',
      'pull-head:/o/r/5',
      'o/r',
      'commits:/o/r',
    ]);
  }
});
