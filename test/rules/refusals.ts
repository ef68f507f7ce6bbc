// Agents make random calls under each of the bundled rules. Whoever is refused does as the refusal says, and must then pass.
import { createHash } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { onTestFinished } from 'vitest';
import { dbhub } from '../sql/dbhub.js';
import { files, startGateway } from '../support/gateway.js';
import { cyanheadsGit, gitServer, makeRepository } from '../support/git.js';
import { backlogIn, desktopCommander } from '../support/offline.js';
import { inRepo } from '../support/paths.js';
import { startPostgres } from '../support/postgres.js';
import { scratch } from '../support/scratch.js';
import { follow } from './follow.js';

const oneOf = fc.constantFrom;
const isArbitrary = (value: unknown) => value instanceof fc.Arbitrary;

/** Arguments that are not arbitrary are always the same. With `around`, it is something done outside the gateway. */
function callOf(upstream: string, tool: string, given: Record<string, unknown> = {}, around?: (args: any) => void) {
  const args = Object.fromEntries(
    Object.entries(given).map(([key, value]) => [key, isArbitrary(value) ? value : oneOf(value)]),
  );
  return fc
    .record({ name: oneOf('a', 'b'), args: fc.record(args as any) })
    .map((call) => ({ ...call, upstream, tool, around }));
}

type Scene = { upstreams: Record<string, object>; calls: ReturnType<typeof callOf>[] };

const path = oneOf('f', 'g', 'd/f', 'e/f');
const folders = oneOf('d', 'e');
const content = oneOf('', 'one\n', 'two', 'a\r\nb\r\n', 'line\n'.repeat(1200));
const word = oneOf('one', 'two');

const blobSha = (text: string) => createHash('sha1').update(`blob ${text.length}\0${text}`).digest('hex');

function onFiles(root: string) {
  mkdirSync(join(root, 'd'));
  return [
    callOf('files', 'read_text_file', { path, head: oneOf(1, undefined) }),
    callOf('files', 'write_file', { path, content }),
  ];
}

function onRepository(folder: string, upstream: object, isOfficial: boolean): Scene {
  const repo = makeRepository(folder);
  const at = { [isOfficial ? 'repo_path' : 'path']: oneOf(repo.path, join(repo.path, 'src'), repo.nested().path) };
  const file = oneOf('notes.txt', 'src/app.txt', 'new.txt');
  const git = (tool: string, args: object = {}) => callOf('git', `git_${tool}`, { ...at, ...args });
  const branch = oneOf('work', 'other', 'missing');
  const both = [
    git('status'),
    git('add', { [isOfficial ? 'files' : 'paths']: fc.tuple(file) }),
    git('commit', { message: word }),
    git('checkout', { [isOfficial ? 'branch_name' : 'target']: branch }),
    callOf('', '', { file, text: fc.uuid() }, ({ file, text }) => repo.write(file, text)),
  ];
  const own = isOfficial
    ? [git('reset'), git('diff_staged')]
    : [
        git('reset', { mode: oneOf('soft', 'mixed', 'hard'), confirmed: true }),
        git('stash', { mode: oneOf('push', 'list', 'pop', 'drop', 'clear') }),
        git('checkout', { target: branch, force: true }),
        git('clean', { force: true }),
        git('merge', { branch }),
        git('rebase', { mode: oneOf('start', 'abort'), upstream: 'other' }),
      ];
  return { upstreams: { git: upstream }, calls: [...both, ...own] };
}

async function onDatabase(hasCatalogue: boolean): Promise<Scene> {
  const postgres = await startPostgres();
  onTestFinished(postgres.close);
  await postgres.query(`CREATE TABLE orders (id serial PRIMARY KEY, order_id int UNIQUE, n int, "Order" int);
    CREATE TABLE lines (id int PRIMARY KEY, owner int REFERENCES orders ON DELETE CASCADE, n int);
    CREATE VIEW open AS SELECT * FROM orders WHERE n < 5; INSERT INTO orders (order_id, n) VALUES (11, 0), (12, 0)`);
  const where = oneOf(
    'id = 1',
    'id IN (1, 2, 3)',
    'order_id = 12',
    "n < 5 AND n::text <> ';'",
    'true',
    'id IN (SELECT owner FROM lines)',
  );
  const form = oneOf(
    'SELECT n FROM orders WHERE ?',
    'UPDATE orders SET n = 1 WHERE ?',
    'UPDATE open SET "Order" = 2, n = n + 1 WHERE ? RETURNING id',
    'UPDATE lines l SET n = 3 FROM (SELECT id FROM orders WHERE ?) o WHERE l.owner = o.id',
    'WITH old AS (SELECT id FROM orders WHERE ?) UPDATE orders SET n = 4 WHERE id IN (SELECT id FROM old)',
    'DELETE FROM orders WHERE ?; UPDATE lines SET n = 0 WHERE id = 1',
    'INSERT INTO orders (id, order_id, n) VALUES (1, 11, 1), (2, 12, 1) ON CONFLICT (id) DO UPDATE SET n = excluded.n',
    'INSERT INTO orders (n) VALUES (1); INSERT INTO lines SELECT id, id FROM orders WHERE ? ON CONFLICT DO NOTHING',
    'DO $$ BEGIN UPDATE orders SET n = 2 WHERE ?; END $$',
    'CREATE TABLE IF NOT EXISTS spare (id int); ALTER TABLE spare ADD IF NOT EXISTS n int; UPDATE spare SET n = 1',
    'DROP TABLE IF EXISTS spare',
    'CREATE OR REPLACE VIEW open AS SELECT * FROM orders WHERE n < 5',
    'TRUNCATE lines',
  );
  const sql = fc.tuple(form, where).map(([text, condition]) => text.replace('?', condition));
  const db = { ...dbhub(postgres.url), database: hasCatalogue ? postgres.url : undefined };
  return { upstreams: { db }, calls: [callOf('db', 'execute_sql', { sql })] };
}

/** By the name of the bundled rules. `root` is an empty folder inside `folder`. */
export const scenes: Record<string, (root: string, folder: string) => Scene | Promise<Scene>> = {
  filesystem: (root) => ({
    upstreams: { files: files(root) },
    calls: [
      ...onFiles(root),
      callOf('files', 'edit_file', { path, edits: fc.tuple(fc.record({ oldText: word, newText: word })) }),
      callOf('files', 'move_file', { source: path, destination: path }),
      callOf('files', 'move_file', { source: folders, destination: folders }),
      callOf('files', 'create_directory', { path: folders }),
    ],
  }),

  'desktop-commander': (root, folder) => ({
    upstreams: {
      desk: { ...desktopCommander(folder), cwd: root, rules: 'desktop-commander', scope: 'files' },
      files: { ...files(root), scope: 'files' },
    },
    calls: [
      ...onFiles(root),
      callOf('desk', 'read_file', { path, length: oneOf(1, undefined) }),
      callOf('desk', 'read_multiple_files', { paths: fc.array(path, { minLength: 1, maxLength: 3 }) }),
      callOf('desk', 'write_file', { path, content, mode: oneOf('rewrite', 'rewrite', 'append') }),
      callOf('desk', 'edit_block', { file_path: path, old_string: word, new_string: word }),
      callOf('desk', 'move_file', { source: path, destination: path }),
      callOf('desk', 'move_file', { source: folders, destination: folders }),
      callOf('desk', 'start_process', {
        command: fc.tuple(oneOf('echo more >>', 'rm -f'), path).map((words) => words.join(' ')),
        timeout_ms: 5000,
        shell: '/bin/sh',
      }),
    ],
  }),

  backlog(root, folder) {
    const spelt = (...prefixes: string[]) =>
      fc.tuple(oneOf(...prefixes), oneOf(1, 2, 3)).map((parts) => parts.join(''));
    const id = spelt('', '', '0', 'task-', 'TASK-0', 'DRAFT-');
    const status = oneOf('To Do', 'Done', 'Draft');
    const backlog = (tool: string, args: Record<string, unknown>) => callOf('backlog', tool, args);
    return {
      upstreams: { backlog: { ...backlogIn(root, folder), rules: 'backlog' } },
      calls: [
        backlog('task_create', { title: word, status }),
        backlog('task_view', { id }),
        backlog('task_edit', { id, description: word }),
        backlog('task_edit', { id, status }),
        backlog('task_edit', { id, notesAppend: fc.tuple(word) }),
        backlog('task_archive', { id }),
        backlog('task_complete', { id }),
        backlog('document_create', { title: word, content: word }),
        backlog('document_update', { id: oneOf('1', 'doc-1', 'DOC-02'), content: word }),
        backlog('definition_of_done_defaults_upsert', { items: fc.tuple(word) }),
      ],
    };
  },

  git: (root, folder) => onRepository(root, gitServer(folder), true),
  'cyanheads-git': (root, folder) => onRepository(root, cyanheadsGit(folder), false),
  'postgres-generic': () => onDatabase(false),
  'postgres-generic, with its catalogue': () => onDatabase(true),

  'github-official'() {
    const github = (tool: string, args: object) =>
      callOf('github', tool, { owner: oneOf('o', 'O'), repo: 'r', ...args });
    const [branch, file] = [
      oneOf('main', 'fix', 'refs/heads/fix', 'new'),
      oneOf('README.md', 'docs/README.md', 'a/README.md', 'b.txt'),
    ];
    const [pullNumber, label, project] = [oneOf(3, 4), oneOf('bug', 'Idea'), { owner: 'o', project_number: 1 }];
    const sha = oneOf(...['Read me\n', 'one', 'two'].map(blobSha));
    const item = { ...project, updated_field: { id: 1, value: 'x' } };
    return {
      upstreams: {
        github: { command: process.execPath, args: [inRepo('test/fixtures/github.mjs')], rules: 'github-official' },
      },
      calls: [
        github('get_file_contents', { path: file, ref: branch }),
        github('create_or_update_file', { branch, path: file, content: word, message: 'm' }),
        github('create_or_update_file', { branch: 'main', path: 'README.md', content: word, message: 'm', sha }),
        github('push_files', {
          branch,
          message: 'm',
          files: fc.array(fc.record({ path: file, content: word }), { minLength: 1, maxLength: 4 }),
        }),
        github('delete_file', { branch, path: file, message: 'm' }),
        github('create_branch', { branch: oneOf('fix', 'new') }),
        github('create_pull_request', { title: 't', head: oneOf('fix', 'new'), base: 'main' }),
        github('pull_request_read', { method: oneOf('get', 'get_diff'), pullNumber }),
        github('update_pull_request', { pullNumber, title: word }),
        github('update_pull_request_branch', { pullNumber }),
        github('merge_pull_request', { pullNumber }),
        github('issue_write', { method: 'update', issue_number: oneOf(1, 2, 3, 99), title: word }),
        github('label_write', { method: oneOf('create', 'update', 'delete'), name: label, color: 'ffffff' }),
        callOf('github', 'projects_write', {
          ...item,
          method: oneOf('update_project_item', 'update_project_item', 'delete_project_item'),
          item_id: oneOf(101, 102),
        }),
        callOf('github', 'projects_write', {
          ...item,
          method: 'update_project_item',
          item_owner: 'o',
          item_repo: 'r',
          issue_number: oneOf(1, 2),
        }),
        callOf('github', 'projects_write', { ...item, method: 'update_project_items', items: [{ item_id: 101 }] }),
        callOf('github', 'projects_write', {
          ...project,
          method: oneOf('update_project_view', 'delete_project_view'),
          view_id: 'PVTV_1',
          name: word,
        }),
      ],
    };
  },

  'vivado-ross'() {
    const args = [inRepo('test/fixtures/agreeable.mjs'), 'vivado_execute', 'vivado_status'];
    const command = oneOf(
      'add_files a.v',
      'set_property top a [current_fileset]',
      'get_files',
      'remove_files a.v; add_files b.v',
    );
    const session_id = oneOf('s1', 's2');
    return {
      upstreams: { vivado: { command: process.execPath, args, rules: 'vivado-ross' } },
      calls: [
        callOf('vivado', 'vivado_execute', { session_id, command }),
        callOf('vivado', 'vivado_status', { session_id, action: 'health' }),
      ],
    };
  },
};

/** Some servers give a failure as a JSON-RPC error, which the client throws. A refusal is never one. */
const takingErrors = ({ call }) => ({
  call: (tool: string, args?: object) =>
    call(tool, args).catch((error) =>
      error.code === -32603 ? { isError: true, text: error.message } : Promise.reject(error),
    ),
});

/** For a refusal that says to use the new version: the one that the reads showed, or none if the file is gone. */
const versionIn = (results: { text: string }[]) => ({ sha: /\(SHA: (\w+)/.exec(results[0].text)?.[1] });

/** Gives the reason of each refusal that was cleared, and throws at the first that is not. */
export async function followRefusals(rules: string, settings: object, count: number) {
  const folder = scratch();
  const root = join(folder, 'project');
  mkdirSync(root);
  const scene = await scenes[rules](root, folder);
  const upstreams = Object.entries(scene.upstreams).map(([name, upstream]) => [name, { ...upstream, ...settings }]);
  const gateway = await startGateway({ upstreams: Object.fromEntries(upstreams) }, { folder });
  const agents = new Map<string, Parameters<typeof follow>[0]>();
  const cleared: string[] = [];
  for (const { name, upstream, tool, args, around } of fc.sample(fc.oneof(...scene.calls), {
    seed: 1,
    numRuns: count,
  })) {
    around?.(args);
    if (around) continue;
    const agent = agents.get(name + upstream) ?? takingErrors(await gateway.agent(name, upstream));
    agents.set(name + upstream, agent);
    const refusal = await agent.call(tool, args as object);
    if (refusal.verdict?.decision !== 'deny') continue;
    const story = [`${name}: ${tool} ${JSON.stringify(args).slice(0, 300)}`, refusal.text];
    const results = refusal.text.includes('Send your write again') ? [] : await follow(agent, refusal);
    const version = refusal.text.includes('Use the new version') ? versionIn(results) : {};
    const again = await agent.call(tool, { ...(args as object), ...version });
    story.push(...results.map(({ text }) => text.slice(0, 500)), again.text);
    if (again.verdict?.decision === 'deny')
      throw new Error(`following a refusal did not clear it:\n${story.join('\n---\n')}`);
    cleared.push(refusal.verdict.reason);
  }
  await gateway.stop();
  return cleared;
}
