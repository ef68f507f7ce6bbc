import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { expect, onTestFinished, test } from 'vitest';
import { loadArbitration, loadSetup } from '../../app/gateway/setup.js';
import { splitScopes } from '../../app/gateway/split-scopes.js';
import { listed } from '../import/home.js';
import { ringlockIn } from '../support/cli.js';
import { files, startGateway, writeConfig } from '../support/gateway.js';
import { ringlock } from '../support/paths.js';
import { scratch } from '../support/scratch.js';

/** As the first `rules suggest` wrote it, with all but one of its consume rules left out. */
const earlyDraft = {
  format: 1,
  description:
    'A draft, guessed from names. Keep an observe rule only if its tool shows the whole resource, and give it not_found.',
  consume: [{ tool: 'write_file', resource: '*/file/{path:path}', hold: 'call', wait: 10 }],
};

function saved(folder: string, rules: object) {
  writeFileSync(join(folder, 'rules.json'), JSON.stringify(rules));
  return join(folder, 'rules.json');
}

const warningsIn = (log: string[]) =>
  log
    .filter((line) => line.includes('"level":"warn"'))
    .map((line) => JSON.parse(line))
    .filter(({ msg }) => !msg.startsWith('there is no policy'))
    .map(({ upstream, msg }) => (upstream ? `${upstream}: ${msg}` : msg));

test('the start, doctor and rules check say the same, and nothing once it is mended', async () => {
  const [folder, root] = [scratch(), scratch()];
  mkdirSync(join(root, 'docs'));
  const upstreams = {
    all: files(root),
    docs: files(join(root, 'docs')),
    apart: files(scratch()),
    drafted: { ...listed('filesystem'), rules: saved(folder, earlyDraft), scope: 'all' },
    browser: { ...listed('playwright'), rules: 'playwright', scope: 'all' },
  };
  const expected = [
    'all and docs reach the same files under different scopes, so neither protects the other',
    'drafted: the rules name a file */file/…, so neither other rules nor hooks know it for the same one',
    'docs and browser may reach the same files under different scopes',
    'drafted: the rules are a draft that nobody has reviewed',
    'drafted: the rules do not cover 3 of 4 tools that may write: edit_file, create_directory, move_file',
    'browser: with "isolation: shared", all agents use one server that keeps state (It keeps the open pages',
  ];
  const gateway = await startGateway({ upstreams }, { folder });
  const run = ringlockIn(folder);
  const [doctor, check] = await Promise.all([run('doctor'), run('rules', 'check', '--config', 'ringlock.yaml')]);
  await (await gateway.agent('a')).client.listTools();
  await expect.poll(() => warningsIn(gateway.log)).toHaveLength(expected.length);
  for (const text of [warningsIn(gateway.log).join('\n'), doctor.stdout, check.stdout]) {
    for (const caution of expected) expect(text).toContain(caution);
    expect(text).not.toMatch(/and apart|apart and|"scope: (?!all)/);
  }
  expect([check.status, check.stdout.match(/^warning/gm)?.length]).toEqual([1, expected.length]);

  const { all, docs, browser } = upstreams;
  writeConfig(folder, {
    upstreams: { all, docs: { ...docs, scope: 'all' }, browser: { ...browser, isolation: 'actor' } },
  });
  expect(await run('rules', 'check', '--config', 'ringlock.yaml')).toMatchObject({ status: 0 });
});

test("an agent's own server is judged when it is first listed, and a shared one without rules by its tools", async () => {
  const gateway = await startGateway({
    upstreams: {
      own: { ...listed('notion'), rules: saved(scratch(), { exempt: { '*-a-*': 'Safe.' } }), isolation: 'agent' },
      pages: listed('chrome-devtools'),
    },
  });
  for (const name of ['a', 'b']) await (await gateway.agent(name, 'own')).client.listTools();
  await expect
    .poll(() => warningsIn(gateway.log).filter((line) => /^(own|pages):/.test(line)))
    .toEqual([
      expect.stringMatching(/^pages: .* keeps state \(Its tool/),
      expect.stringMatching(/^own: .* do not cover/),
    ]);
});

test('files on two machines are not the same, and a link to a folder is', async () => {
  const folder = scratch();
  const at = (host: string) => ({ url: `https://${host}/mcp`, rules: 'filesystem' });
  const cautions = async (upstreams: object, folders: Record<string, string[]> = {}) =>
    splitScopes(await loadSetup(writeConfig(folder, { upstreams })), async (name) => folders[name] ?? []);
  expect(await cautions({ one: at('one.test'), two: at('two.test'), here: files('/') })).toEqual([]);
  expect(await cautions({ one: at('127.0.0.1:9'), here: files('/') })).toHaveLength(1);
  const [pair, real] = [{ one: files('/'), two: files('/') }, scratch()];
  symlinkSync(real, join(folder, 'link'));
  expect(await cautions(pair, { one: [real], two: [join(folder, 'link/sub')] })).toHaveLength(1);
  expect(await cautions(pair, { one: [real], two: [`${real}-2`] })).toEqual([]);
});

test('one memory file or one database under two scopes is named, without its address', async () => {
  const memory = (MEMORY_FILE_PATH: string) => ({ command: 'x', env: { MEMORY_FILE_PATH }, rules: 'memory' });
  const sql = (dsn: string) => ({ command: 'x', args: [dsn], rules: 'postgres-generic' });
  const upstreams = {
    m1: memory('/srv/graph'),
    m2: memory('/srv/x/../graph'),
    m3: memory('/srv/other'),
    d1: sql('postgres://ann:hunter2@localhost:5432/shop'),
    d2: sql('postgresql://127.0.0.1/shop'),
    d3: { ...sql('postgresql://127.0.0.1/shop'), scope: 'd1' },
  };
  const cautions = await splitScopes(await loadSetup(writeConfig(scratch(), { upstreams })), async () => []);
  expect(cautions.map(({ message }) => message.split(' under ')[0])).toEqual([
    'm1 and m2 reach the same memory',
    'd1 and d2 reach the same database',
  ]);
});

test('local gateways share one scope for all the bundled rules of files', async () => {
  const names = ['filesystem', 'desktop-commander', 'playwright'];
  const upstreams = Object.fromEntries(names.map((rules) => [rules, { command: 'x', rules }]));
  const { config } = await loadSetup(writeConfig(scratch(), { upstreams }));
  const scopes = [...(await loadArbitration(config, { local: true })).values()].map(({ scope }) => scope);
  expect(scopes).toEqual(Array(3).fill('filesystem'));
});

test('local mode says it too, but shares no server', async () => {
  const folder = scratch();
  const { command, args } = files(folder);
  const rules = saved(folder, {
    draft: [],
    keeps_state: 'It has a working folder.',
    consume: [{ tool: 'write_file', resource: 'file:/{path:path}' }],
  });
  const transport = new StdioClientTransport({
    command: process.execPath,
    args: [ringlock, '--agent-id', 'a', '--rules', rules, '--', command, ...args],
    env: { HOME: folder },
    cwd: folder,
    stderr: 'pipe',
  });
  let printed = '';
  transport.stderr?.on('data', (chunk) => (printed += chunk));
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(transport);
  onTestFinished(() => client.close());
  await client.listTools();
  await expect
    .poll(() => warningsIn(printed.split('\n')))
    .toEqual([
      expect.stringContaining('a draft that nobody has reviewed'),
      expect.stringContaining('its files are in the scope local'),
      expect.stringContaining('do not cover 3 of 4'),
    ]);
});
