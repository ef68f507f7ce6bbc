import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { expect, onTestFinished, test } from 'vitest';
import { type Machine, startMachine } from '../clients/machine.js';
import { inRepo, officialServer, ringlock } from '../support/paths.js';
import { startPostgres } from '../support/postgres.js';
import { callTool } from '../support/serve.js';

const peer = (path: string) => inRepo(`test/node_modules/${path}`);

/** Where mcp-server-git is installed, RINGLOCK_GIT_SERVER names it, and it runs in place of the stand-in. */
const gitServer = process.env.RINGLOCK_GIT_SERVER
  ? { command: process.env.RINGLOCK_GIT_SERVER }
  : { command: 'node', args: [inRepo('test/import/git.mjs')] };

const mcpServers = {
  filesystem: { command: 'node', args: [officialServer('filesystem'), '.'] },
  memory: { command: 'node', args: [officialServer('memory')], env: { MEMORY_FILE_PATH: '${HOME}/memory.jsonl' } },
  db: {
    command: 'node',
    args: [peer('@bytebase/dbhub/dist/index.js'), '--dsn', 'postgres://ringlock:hunter2@127.0.0.1:5432/postgres'],
  },
  playwright: {
    command: 'node',
    args: [peer('@playwright/mcp/cli.js'), '--headless', '--no-sandbox', '--executable-path', '/usr/bin/chromium'],
  },
  git: gitServer,
  'other-git': { command: 'node', args: [peer('@cyanheads/git-mcp-server/dist/index.js')] },
};

/** PostgreSQL cannot run in the namespace, where everyone is root, so it is reached through a socket file. */
async function startNeighbours(machine: Machine) {
  const postgres = await startPostgres();
  onTestFinished(postgres.close);
  const path = join(machine.root, 'postgres.socket');
  const relay = createServer((socket) => pipeline(socket, connect(postgres.port, '127.0.0.1'), socket, () => {}));
  onTestFinished(() => void relay.close());
  await once(relay.listen(path), 'listening');
  await once(machine.start(['node', inRepo('test/import/neighbours.mjs'), path]).child.stdout, 'data');
  return postgres;
}

/** A terminal: it starts the one entry that the project's settings now have, as its client would. */
async function openTerminal(machine: Machine, entry: { command: string; args: string[] }) {
  const [command, ...args] = [...machine.via, entry.command, ...entry.args];
  const client = new Client({ name: 'terminal', version: '1' });
  await client.connect(new StdioClientTransport({ command, args, env: { HOME: machine.home } }));
  onTestFinished(() => client.close());
  return (tool: string, input: object = {}) => callTool(client, tool, input, { timeout: 200_000 });
}

test("the README's three commands turn a .mcp.json into a protected team", { timeout: 600_000 }, async () => {
  const machine = await startMachine();
  const { home, project } = machine;
  const postgres = await startNeighbours(machine);
  await postgres.query('CREATE TABLE stock AS SELECT 1 AS id, 5 AS n');
  machine.save('.gitconfig', '[user]\nname = Ann\nemail = ann@example.com\n');
  const git = (...args: string[]) => execFileSync('git', args, { cwd: project, encoding: 'utf8' });
  git('init', '--quiet');
  writeFileSync(join(project, '.mcp.json'), JSON.stringify({ mcpServers }, null, 2));
  const notes = join(project, 'notes.txt');
  writeFileSync(notes, 'a\nb\nc\nd\ne\n');

  const example = /```sh\n([^`]+)```/.exec(readFileSync(inRepo('README.md'), 'utf8'))?.[1] ?? '';
  expect(example.match(/^ringlock \w+/gm)).toEqual(['ringlock import', 'ringlock agent', 'ringlock serve']);
  const script = `set -e; ringlock() { node '${ringlock}' "$@"; }\n${example.replaceAll('~/project', project)}`;
  const { child, exited } = machine.start(['bash', '--norc', '-c', script]);
  let printed = '';
  const listening = new Promise<void>((resolve) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (chunk) => (printed += chunk).includes('"msg":"listening') && resolve());
    }
  });
  await Promise.race([listening, exited.then(() => Promise.reject(new Error(printed)))]);
  const rows = printed.slice(printed.indexOf('SERVER ')).split('\n').slice(1, 7);
  expect(rows.map((row) => row.split(/ +/).slice(0, 2).join(' '))).toEqual([
    'filesystem filesystem',
    'memory memory',
    'db postgres-generic',
    'playwright playwright',
    'git git',
    'other-git cyanheads-git',
  ]);

  const entries = JSON.parse(readFileSync(join(home, '.claude.json'), 'utf8')).projects[project].mcpServers;
  const [ann, bob] = await Promise.all([0, 1].map(() => openTerminal(machine, entries.ringlock)));
  const outcome = async (call: ReturnType<typeof ann>) => {
    const { isError, verdict, text } = await call;
    return isError ? (verdict?.reason ?? text) : 'done';
  };

  // Files: nothing is replaced unread, changes that are apart merge, and those that overlap are refused.
  const write = (terminal: typeof ann, content: string) =>
    outcome(terminal('filesystem__write_file', { path: notes, content }));
  expect(await write(ann, 'blind')).toBe('stale');
  for (const terminal of [ann, bob]) await terminal('filesystem__read_text_file', { path: notes });
  expect([await write(ann, 'A\nb\nc\nd\ne\n'), await write(bob, 'a\nb\nc\nd\nE\n')]).toEqual(['done', 'done']);
  expect(readFileSync(notes, 'utf8')).toBe('A\nb\nc\nd\nE\n');
  expect(await write(ann, 'A\nb\nc\nd\nX\n')).toBe('stale');

  // Memory: no addition is lost, and a deletion asks.
  const names = ['a', 'b', 'c', 'd', 'e', 'f'];
  const remember = (name: string, at: number) =>
    (at % 2 ? ann : bob)('memory__create_entities', { entities: [{ name, entityType: 't', observations: [] }] });
  await Promise.all(names.map(remember));
  expect(readFileSync(join(home, 'memory.jsonl'), 'utf8').trim().split('\n')).toHaveLength(6);
  expect(await outcome(ann('memory__delete_entities', { entityNames: ['a'] }))).toBe('approval');

  // SQL is judged by its statement, and arbitrated by its row.
  const sql = (terminal: typeof ann, text: string) => outcome(terminal('db__execute_sql', { sql: text }));
  expect(await sql(ann, 'select 1')).toBe('done');
  for (const terminal of [ann, bob]) await sql(terminal, 'SELECT * FROM stock WHERE id = 1');
  expect(await sql(ann, 'UPDATE stock SET n = 4 WHERE id = 1')).toBe('done');
  expect(await sql(bob, 'UPDATE stock SET n = 9 WHERE id = 1')).toBe('stale');
  expect(await sql(bob, 'DROP TABLE stock')).toBe('approval');
  expect(await postgres.query('SELECT n FROM stock')).toEqual([{ n: 4 }]);

  // Each terminal has a page of its own.
  expect(await outcome(ann('playwright__browser_navigate', { url: 'http://127.0.0.1:8080/ann' }))).toBe('done');
  expect(await outcome(bob('playwright__browser_navigate', { url: 'http://127.0.0.1:8080/bob' }))).toBe('done');
  expect((await ann('playwright__browser_snapshot')).text).toContain('The page of ann');
  expect(await outcome(ann('playwright__browser_evaluate', { function: '() => 1' }))).toBe('approval');

  // Nobody commits what another has staged without having seen it.
  const repo = { repo_path: project };
  for (const terminal of [ann, bob]) await terminal('git__git_status', repo);
  expect(await outcome(ann('git__git_add', { ...repo, files: ['notes.txt'] }))).toBe('done');
  expect(await outcome(bob('git__git_commit', { ...repo, message: 'Unseen' }))).toBe('stale');
  await bob('git__git_status', repo);
  expect((await bob('git__git_diff_staged', repo)).text).toContain('not all of this is your work');
  expect(await outcome(bob('git__git_commit', { ...repo, message: 'Seen' }))).toBe('done');
  expect(git('log', '--format=%s')).toBe('Seen\n');
  expect(await outcome(bob('git__git_reset', repo))).toBe('approval');

  // The two git servers share a scope, so one does not commit what was staged unseen through the other.
  expect((await ann('other-git__git_log', { path: project })).text).toContain('Seen');
  expect(await outcome(bob('git__git_add', { ...repo, files: ['.mcp.json'] }))).toBe('done');
  expect(await outcome(ann('other-git__git_commit', { path: project, message: 'm' }))).toBe('stale');

  expect(printed + readFileSync(join(home, 'gateway/ringlock.yaml'), 'utf8')).not.toContain('hunter2');
  expect(printed.split('\n').filter((line) => line.includes('"level":"warn"'))).toEqual([]);
});
