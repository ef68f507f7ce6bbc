import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeEach, expect, test, vi } from 'vitest';
import { readServers } from '../../app/cli/clients/servers.js';
import { entryFor } from '../../app/cli/import/entry.js';
import { bundledRulesFor, draftFor } from '../../app/cli/import/fit.js';
import { statefulTool } from '../../app/gateway/cautions.js';
import { toolsOf } from '../rules/support.js';
import { scratch } from '../support/scratch.js';

let project: string;

beforeEach(() => {
  project = scratch();
  vi.stubEnv('HOME', '/home/ann');
  vi.stubEnv('SET', 'set');
  for (const name of ['HTTPS_PROXY', 'HTTP_PROXY', 'ALL_PROXY', 'NO_PROXY']) {
    for (const spelling of [name, name.toLowerCase()]) vi.stubEnv(spelling, '');
  }
  return () => void vi.unstubAllEnvs();
});

/** The upstream for a client's entry, and the secrets that are taken out of it. */
function imported(entry: object | string, name = '.mcp.json') {
  const file = join(project, name);
  mkdirSync(dirname(file), { recursive: true });
  const key = name.includes('vscode') ? 'servers' : 'mcpServers';
  writeFileSync(file, typeof entry === 'string' ? entry : JSON.stringify({ [key]: { up: entry } }));
  const secrets: string[] = [];
  const upstream = entryFor(readServers(file, project)[0], project, (_, value) => `S${secrets.push(value)}`);
  return { ...upstream, secrets };
}

test.each([
  [['--dsn', 'postgres://ann:p@ss/word@db/shop']],
  [['--api-key', 'abc']],
  [['--api-key', '/k9Zm9vYmFyMTIzNDU2Nzg5+ab=']],
  [['--pw', 'abc']],
  [['scott/tiger@db:1521/shop']],
  [['--access-token=abc']],
  [['--header', 'Authorization: Bearer abc']],
  [['-e', 'DB_PASSWORD=abc']],
  [['--config', '{"apiKey": "abc"}']],
  [['Server=db;Pwd=abc']],
  [['https://example.com/sse?token=abc']],
  [['https://example.com/s/Zm9vYmFyMTIzNDU2Nzg5/mcp']],
  [['ghp_abcdefghijklmnop']],
])('the last of the arguments %j is a secret', (args) => {
  expect(imported({ command: 'x', args })).toMatchObject({ args: args.with(-1, '${S1}'), secrets: args.slice(-1) });
});

test('a variable or header is a secret unless it is plainly a setting', () => {
  const plain = { A: 'true', B: '8080', C: '/srv/a b.json', D: 'us-east', E: 'http://127.0.0.1:9/v1', TOKEN: '${SET}' };
  const args = ['-y', '@modelcontextprotocol/server-sequential-thinking@2025.7.1', '--no-auth', '/srv/work'];
  const env = {
    ...plain,
    F: 'Xy7!',
    PASSWORD: 'word',
    KEY: '${UNSET:-abc}',
    URL: 'postgres://a:b@${SET}/c',
    DB_PW: 'pony',
  };
  expect(imported({ command: 'npx', args, env })).toMatchObject({
    args,
    env: { ...plain, F: '${S1}', PASSWORD: '${S2}', KEY: '${S3}', URL: '${S4}', DB_PW: '${S5}' },
    secrets: ['Xy7!', 'word', 'abc', 'postgres://a:b@set/c', 'pony'],
  });
  const headers = { Authorization: 'Bearer ${SET}', 'X-Api-Key': 'abc' };
  expect(imported({ url: 'http://127.0.0.1:9/mcp', headers, oauth: { clientId: 'id', clientSecret: 'def' } })).toEqual({
    url: 'http://127.0.0.1:9/mcp',
    headers: { ...headers, 'X-Api-Key': '${S1}' },
    oauth: { client_id: 'id', client_secret: '${S2}' },
    secrets: ['abc', 'def'],
  });
});

test("each client's variables mean what they mean to it", () => {
  const args = ['${SET}', '${UNSET:-a}', '$SET', '~/b', '${OWN}'];
  expect(imported({ command: 'x', args, env: { OWN: '1' } }).args).toEqual([
    '${SET}',
    '${env:UNSET:-a}',
    '$SET',
    '/home/ann/b',
    '$${OWN}',
  ]);
  expect(imported({ command: 'x', args: ['$SET/a', 'pa$word'] }, '.gemini/settings.json').args).toEqual([
    '${SET}/a',
    'pa$word',
  ]);
  expect(imported({ command: 'x', args: ['${SET}'] }, 'claude_desktop_config.json').args).toEqual(['$${SET}']);

  writeFileSync(join(project, '.env'), '# Ours\r\nexport TOKEN="a b"\r\nMODE=fast\r\n');
  const editor = {
    command: 'x',
    args: ['${workspaceFolder}${/}a', '${env:SET}', '${input:set}'],
    cwd: 'sub',
    envFile: '.env',
  };
  expect(imported(editor, '.vscode/mcp.json')).toMatchObject({
    args: [`${project}/a`, '${SET}', '${S1}'],
    cwd: `${project}/sub`,
    env: { TOKEN: '${S2}', MODE: 'fast' },
    secrets: ['set', 'a b'],
  });

  const codex =
    '[mcp_servers.up]\nurl = "http://127.0.0.1:9"\nbearer_token_env_var = "SET"\nenv_http_headers.A = "SET"';
  expect(imported(codex, 'config.toml').headers).toEqual({ A: '${SET}', Authorization: 'Bearer ${SET}' });
  expect(imported('[mcp_servers.up]\ncommand = "x"\nenv_vars = ["SET"]', 'config.toml').env).toEqual({
    SET: '${SET:-}',
  });
});

test.each([
  [{ command: 'x', args: ['${UNSET}'] }, /it needs the variable UNSET/],
  [{ command: 'x', args: ['${input:api-key}'] }, /put that in the variable API_KEY/],
  [{ comand: 'x' }, /neither a command nor a url, but has comand/],
])('%j is not imported, and says why', (entry, cause) => {
  expect(() => imported(entry)).toThrow(cause);
});

test('a whole command line, and one from Windows, are taken apart', () => {
  const expected = { command: 'npx', args: ['-y', 'a b'] };
  expect(imported({ command: 'npx -y "a b"' }, '.cursor/mcp.json')).toMatchObject(expected);
  expect(imported({ command: 'cmd', args: ['/c', 'npx', '-y', 'a b'] })).toMatchObject(expected);
});

test('what a server would have inherited from its client is passed by name', () => {
  expect(imported({ command: 'docker', args: ['run', '-e', 'SET', '~/a'] })).toMatchObject({
    args: ['run', '-e', 'SET', '~/a'],
    env: { SET: '${SET:-}' },
  });
  vi.stubEnv('https_proxy', 'http://127.0.0.1:9');
  expect(imported({ command: 'npx' }).env).toEqual({ https_proxy: '${https_proxy:-}' });
  expect(imported({ url: 'http://127.0.0.1:9/mcp' })).toMatchObject({ proxy: 'env' });
});

test.each([
  ['filesystem', 'filesystem', false],
  ['memory', 'memory', false],
  ['github', 'github-official', false],
  ['playwright', 'playwright', true],
  ['chrome-devtools', undefined, true],
  ['notion', undefined, false],
  ['everything', undefined, false],
])("the tools of %s call for the rules %s, and for each actor's own server: %s", async (server, rules, keepsState) => {
  expect(await bundledRulesFor(toolsOf(server), project)).toBe(rules);
  expect(statefulTool(toolsOf(server)) !== undefined).toBe(keepsState);
});

test("a draft's writes claim a local file by its usual name, and its guessed reads vouch for none", () => {
  const draft = (isLocal: boolean) => JSON.parse(draftFor('up', toolsOf('filesystem'), isLocal));
  expect(draft(true).observe).toEqual([]);
  expect(draft(true).consume[0]).toMatchObject({ tool: 'write_file', resource: 'file:/{path:path}' });
  expect(draft(false).consume[0]).toMatchObject({ resource: 'up/file/{path:subpath}', version: { observed: true } });
});
