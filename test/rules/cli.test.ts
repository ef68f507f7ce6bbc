import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ringlockIn } from '../support/cli.js';
import { inRepo, officialServer } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { claims, rulesFrom, sees } from './support.js';

const run = (...args: string[]) => ringlockIn(scratch())('rules', ...args);
const saved = (server: string) => ['--tools', inRepo(`test/data/tools/${server}.json`)];

function file(text: string) {
  const path = join(scratch(), 'rules.json');
  writeFileSync(path, text);
  return path;
}

test('check finds the bundled rules complete for a live server and a saved list', async () => {
  const live = await run('check', 'filesystem', '--', process.execPath, officialServer('filesystem'), scratch());
  expect(live).toMatchObject({ status: 0, stdout: expect.stringContaining('4 covered, 0 exempt, 0 not covered') });
  expect(await run('check', 'github-official', ...saved('github'))).toMatchObject({
    status: 0,
    stdout: expect.stringContaining(' 0 not covered'),
  });
});

test('check names uncovered tools and fields that do not exist', async () => {
  const rules = file(
    '{"consume": [{"tool": "write_file", "resource": "{file}"}], "exempt": {"create_*": "Harmless."}}',
  );
  const { status, stdout } = await run('check', rules, ...saved('filesystem'));
  expect(status).toBe(1);
  expect(stdout).toMatch(
    /create_directory: Harmless\.[^]*Not covered.*\n {2}edit_file: .*\n {2}move_file: [^]*write_file has no argument file/,
  );
});

test('faults are told without a stack', async () => {
  for (const [args, message] of [
    [['check', file('{"consum": []}')], /rules\.json:1:2: consum: unknown key/],
    [['explain', 'git', 'git_add', '{repo'], /arguments cannot be read/],
    [['check'], /either rules and their tools, or --config/],
    [['check', 'git', '--config', 'ringlock.yaml'], /either rules/],
    [['suggest'], /say where the tools are/],
  ] as const) {
    const { status, stderr } = await run(...args);
    expect([status, stderr.trim().split('\n')]).toEqual([1, [expect.stringMatching(message)]]);
  }
});

test('explain shows the claim and its rule, or why there is none', async () => {
  const explained = async (tool: string, args: object) =>
    (await run('explain', 'filesystem', tool, JSON.stringify(args), '--root', '/srv')).stdout;
  expect(await explained('write_file', { path: 'x/../a' })).toMatch(
    /file:\/srv\/a\n.*\n.*since this one read it \(read_text_file[^]*consume\[0\]/,
  );
  expect(await explained('edit_file', { path: 'a', dryRun: true })).toMatch(/^Claims nothing[^]*unless dryRun is true/);
  expect(await explained('write_file', {})).toMatch(/^Refused as unresolved: the argument path is missing/);
});

test.each(['filesystem', 'notion', 'github'])('the draft for %s passes check', async (server) => {
  const draft = (await run('suggest', ...saved(server))).stdout;
  expect(JSON.parse(draft).consume.some((rule: any) => rule.version?.observed)).toBe(true);
  const { status, stdout } = await run('check', file(draft), ...saved(server));
  expect(status).toBe(0);
  expect(stdout).toMatch(/Guessed:\n[^]*Warnings:\n {2}the rules are a draft that nobody has reviewed/);
  for (const { tool } of [...JSON.parse(draft).observe, ...JSON.parse(draft).consume]) {
    expect(stdout).toContain(`\n  ${tool} `);
  }
});

test('a draft names a file as the bundled rules do, and takes neither a part nor a neighbour for a view', async () => {
  const [root, draft] = [scratch(), (server: string) => run('suggest', ...saved(server))];
  const files = await rulesFrom((await draft('filesystem')).stdout, { root });
  expect([files.server, await claims(files, 'write_file', { path: 'f' })]).toEqual(['filesystem', [`file:${root}/f`]]);
  expect(await sees(files, 'read_text_file', { path: 'f' })).toEqual([`file:${root}/f`]);
  expect(await sees(files, 'read_text_file', { path: 'f', head: 1 })).toEqual([]);
  const notion = await rulesFrom((await draft('notion')).stdout);
  expect(await sees(notion, 'API-retrieve-a-block', { block_id: 'b' })).toEqual(['*/block/b']);
  expect(await sees(notion, 'API-retrieve-a-comment', { block_id: 'b' })).toEqual([]);
  expect(JSON.parse((await draft('chrome-devtools')).stdout).keeps_state).toContain('page');
});
