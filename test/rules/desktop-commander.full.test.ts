import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PDFDocument } from 'pdf-lib';
import { describe, expect, test } from 'vitest';
import { bundledRulesFor, draftFor } from '../../app/cli/import/fit.js';
import { teamRules } from '../../app/cli/import/team-policy.js';
import { uncoveredWriters } from '../../app/gateway/cautions.js';
import { loadPolicy } from '../../app/policy/policy.js';
import { coder, httpHook } from '../hooks/coder.js';
import { startGateway } from '../support/gateway.js';
import { desktopCommander } from '../support/offline.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { files } from '../support/serve.js';
import { gatewayFor } from './real.js';
import { bundled, claims, rulesFrom, sees } from './support.js';

const { root, agent, url } = await gatewayFor((root, folder) => ({
  desk: { ...desktopCommander(folder), cwd: root, rules: 'desktop-commander', scope: 'files', on_stale: 'explain' },
  files: { ...files(root), scope: 'files' },
}));
const [a, b, filesA, filesB] = await Promise.all([
  agent('a', 'desk'),
  agent('b', 'desk'),
  agent('a', 'files'),
  agent('b', 'files'),
]);

let made = 0;
function file(content: string | Buffer = 'one\ntwo\n', extension = 'txt') {
  const path = join(root, `${++made}.${extension}`);
  writeFileSync(path, content);
  return path;
}
const textOf = (path: string) => readFileSync(path, 'utf8');
const numbered = (count: number) => Array.from({ length: count }, (_, line) => `${line}\n`).join('');
const rewrite = (path: string, content = 'mine\n') => ['write_file', { path, content, mode: 'rewrite' }] as const;
const append = (path: string, content = 'more\n') => ['write_file', { path, content, mode: 'append' }] as const;
const shell = (command: string) => ['start_process', { command, timeout_ms: 10_000, shell: '/bin/sh' }] as const;

test('the rules cover every tool, and those of the filesystem server do not', async () => {
  const { tools } = await a.client.listTools();
  const uncovered = async (rules: string) => uncoveredWriters((await bundled(rules)).file, tools as any);
  expect(await uncovered('desktop-commander')).toEqual([]);
  expect((await uncovered('filesystem'))[0].message).toMatch(/do not cover 9 of 12 .*edit_block/);
});

test('import knows the server, and a draft for it takes no read for a view and no command for a write', async () => {
  const tools: any = (await a.client.listTools()).tools;
  expect(await bundledRulesFor(tools, root)).toBe('desktop-commander');
  const draft = await rulesFrom(draftFor('desk', tools, true));
  expect(await claims(draft, 'edit_block', { file_path: join(root, 'f') })).toEqual([`file:${root}/f`]);
  expect(await sees(draft, 'read_file', { path: join(root, 'f') })).toEqual([]);
  expect(await claims(draft, 'start_process', { command: 'ls' })).toEqual([]);
  expect(uncoveredWriters(draft.file, tools)[0].message).toContain('start_process');
  expect(draft.file.draft).toContain('read_file gives no view, since length limits it by default.');
});

test("import's policy asks a person before a command runs or a setting changes, though those are exempt", async () => {
  const [tools, { file }]: any = [(await a.client.listTools()).tools, await bundled('desktop-commander')];
  const policy = loadPolicy(inRepo('rules/default-policy.yaml'));
  const added: any[] = teamRules(policy, { upstream: 'desk', tools, rules: file, isDraft: false });
  expect(added.filter(({ action }) => action === 'confirm').map(({ tool }) => tool)).toEqual([
    'set_config_value',
    'start_process',
    'interact_with_process',
    'force_terminate',
    'kill_process',
  ]);
});

describe('a read', () => {
  test.each([
    ['of one line', { length: 1 }, 'stale'],
    ['from the second line', { offset: 1 }, 'stale'],
    ['of the end', { offset: -1 }, 'stale'],
    ['of one line, with an argument that the server warns of', { length: 1, colour: true }, 'stale'],
    ['of just as many lines as there are', { offset: 0, length: 3 }, 'done'],
    ['with no limit', {}, 'done'],
  ])('%s, %j, leaves a write %s', async (_, limits, outcome) => {
    const path = file();
    await b.call(...append(path));
    expect((await a.call('read_file', { path, ...limits })).isError).toBe(false);
    expect(await a.outcome(...rewrite(path))).toBe(outcome);
  });

  test('that the server cuts at 1,000 lines is no view, and the refusal gives one that is', async () => {
    const path = file(numbered(1000));
    await b.call(...append(path));
    await a.call('read_file', { path });
    await a.call('read_multiple_files', { paths: [path] });
    expect(await a.followRefusal(...rewrite(path, numbered(1500)))).toBe('done');
    expect(await a.outcome(...rewrite(path))).toBe('done');
  });

  test('is still rechecked once the file has grown past what that read shows', async () => {
    const [own, other] = [file(), file()];
    for (const path of [own, other]) await a.call('read_file', { path });
    await a.call(...append(own, numbered(1000)));
    writeFileSync(other, numbered(1001));
    expect([await a.outcome(...rewrite(own)), await a.outcome(...rewrite(other))]).toEqual(['done', 'stale']);
  });

  test('of several files is a view of each, and of one that is missing', async () => {
    const [first, second, third] = [file(), file(), file()];
    for (const path of [first, second, third]) await b.call(...append(path));
    await b.call('move_file', { source: third, destination: `${third}.old` });
    await a.call('read_multiple_files', { paths: [first, third, second] });
    writeFileSync(second, 'by hand\n');
    const outcomes = [first, second, third].map((path) => a.outcome(...rewrite(path)));
    expect(await Promise.all(outcomes)).toEqual(['done', 'stale', 'done']);
  });

  test('that only lists a file, or lists a folder to no depth, is no view', async () => {
    const folder = join(root, 'folder');
    const path = join(folder, 'f');
    mkdirSync(folder);
    await b.call(...append(path));
    expect(await a.outcome('list_directory', { path })).toBe('done');
    expect(await a.outcome(...rewrite(path))).toBe('stale');
    const move = ['move_file', { source: folder, destination: `${folder}.old` }] as const;
    await a.call('list_directory', { path: folder, depth: 0 });
    expect(await a.outcome(...move)).toBe('stale');
    await a.call('list_directory', { path: folder });
    expect(await a.outcome(...move)).toBe('done');
  });

  test('of a file too large for the server to count its lines still clears a refusal', async () => {
    const path = file(`${'x'.repeat(1 << 20)}\n`.repeat(10));
    expect(await filesB.outcome('edit_file', { path, edits: [] })).toBe('done');
    expect(await a.followRefusal(...rewrite(path))).toBe('done');
  });

  test('of a file that cannot be shown as text still clears a refusal', async () => {
    const [source, path] = [file(Buffer.from([0, 1, 2, 0])), join(root, 'binary')];
    await b.call('move_file', { source, destination: path });
    const move = ['move_file', { source: path, destination: `${path}.old` }] as const;
    expect(await a.outcome(...move)).toBe('stale');
    expect((await a.call('read_file', { path })).text).toMatch(/^Cannot read binary/);
    expect(await a.outcome(...move)).toBe('done');
  });
});

describe('a write', () => {
  test('from an old read is refused, however the path is spelt', async () => {
    const path = file();
    for (const each of [a, b]) await each.call('read_file', { path });
    expect(await b.outcome(...rewrite(`x/../${made}.txt`, 'theirs\n'))).toBe('done');
    expect(await a.outcome(...rewrite(path))).toBe('stale');
    expect(textOf(path)).toBe('theirs\n');
  });

  test('that appends or edits only takes its turn, and none of 20 is lost', async () => {
    const marks = Array.from({ length: 10 }, (_, index) => `<${index}>`);
    const path = file(marks.join(''));
    const outcomes = marks.flatMap((old_string, index) => [
      [a, b][index % 2].outcome('edit_block', { file_path: path, old_string, new_string: '.' }),
      [b, a][index % 2].outcome(...append(path, '+')),
    ]);
    expect(await Promise.all(outcomes)).toEqual(Array(20).fill('done'));
    expect(textOf(path)).toBe('.'.repeat(10) + '+'.repeat(10));
  });

  test.each(['no newline', 'windows\r\nlines\r\n', '', '\n', '\n\n'])(
    'of %j is not taken for a change',
    async (text) => {
      const path = file(text);
      await a.call('read_file', { path });
      for (const call of [rewrite(path, text), rewrite(path, text), append(path, text), rewrite(path)]) {
        expect(await a.outcome(call[0], call[1])).toBe('done');
      }
    },
  );

  test('that the server rejects makes nobody stale', async () => {
    const path = file();
    await a.call('read_file', { path });
    expect(await b.outcome('write_file', { path, content: 'no mode' })).toBe('failed');
    expect(await b.outcome('write_file', { path, content: '', mode: 'prepend' })).toBe('failed');
    expect(await b.outcome('edit_block', { file_path: path, range: 'A1', content: 'x' })).toBe('failed');
    // It reports these three as successes.
    for (const old_string of ['nothing like it', 'one\ntwu', 'o']) {
      expect(await b.outcome('edit_block', { file_path: path, old_string, new_string: 'x' })).toBe('done');
    }
    expect(await b.outcome('move_file', { source: path, destination: join(root, 'no/where') })).toBe('failed');
    expect(await a.outcome(...rewrite(path))).toBe('done');
  });

  test("to a spreadsheet's cells needs a view", async () => {
    const path = join(root, 'sheet.xlsx');
    const cell = (value: number) =>
      ['edit_block', { file_path: path, range: 'Sheet1!A1', content: [[value]] }] as const;
    expect(await a.outcome(...rewrite(path, '[[1]]'))).toBe('done');
    await a.call('read_file', { path });
    expect(await b.followRefusal(...cell(2))).toBe('done');
    expect(await a.followRefusal(...cell(3))).toBe('done');
    expect(await a.outcome(...rewrite(path, '[[4]]'))).toBe('done');
  });
});

// Under Node 20 the server never answers a read of a PDF, so only the rules are asked about reads.
test("a PDF's pages are removed only by an agent that has seen all of them", async () => {
  const pdf = await PDFDocument.create();
  for (const text of ['one', 'two', 'three']) pdf.addPage().drawText(text);
  const path = file(Buffer.from(await pdf.save()), 'pdf');
  const content = [{ type: 'delete', pageIndexes: [0] }];
  expect(await b.outcome('write_pdf', { path, content })).toBe('done');
  expect(await a.outcome('write_pdf', { path, content, outputPath: join(root, 'copy.pdf') })).toBe('done');
  expect(await a.outcome('write_pdf', { path, content })).toBe('stale');
  const rules = await bundled('desktop-commander');
  const views = [1, undefined, 1_000_000].map((length) => sees(rules, 'read_file', { path, length }));
  expect(await Promise.all(views)).toEqual([[], [`file:${path}`], [`file:${path}`]]);
});

describe('a shell command', () => {
  test('makes stale only those who had read what it changed', async () => {
    const [changed, untouched] = [file(), file()];
    for (const path of [changed, untouched]) await a.call('read_file', { path });
    expect(await b.outcome(...shell(`ls && echo three >> ${changed}`))).toBe('done');
    expect(await a.outcome(...rewrite(untouched))).toBe('done');
    const { text, verdict } = await a.call(...rewrite(changed));
    expect([verdict.reason, text]).toEqual(['stale', expect.stringContaining('three')]);
    expect(textOf(changed)).toBe('one\ntwo\nthree\n');
  });

  test('blocks nobody while it runs', async () => {
    const [started, path] = [file(''), file('')];
    const running = b.call(...shell(`echo yes > ${started}; until [ -s ${path} ]; do sleep 0.05; done; echo ended`));
    await expect.poll(() => textOf(started)).toBe('yes\n');
    expect(await a.outcome(...rewrite(path))).toBe('done');
    expect((await running).text).toContain('ended');
  });
});

describe('beside the filesystem server', () => {
  test('each protects what was read through the other', async () => {
    const path = file();
    await a.call('read_file', { path });
    expect(await filesB.outcome('write_file', { path, content: 'by b\n' })).toBe('done');
    expect((await a.call(...rewrite(path))).text).toMatch(/changed by agent "b"/);
    expect(await a.outcome(...append(path))).toBe('done');
    expect((await filesB.call('write_file', { path, content: 'again\n' })).text).toMatch(/changed by agent "a"/);
    expect(textOf(path)).toBe('by b\nmore\n');
  });

  test('an agent may read through one and write through the other', async () => {
    const path = file();
    await b.call(...append(path));
    await filesA.call('read_text_file', { path });
    expect(await a.outcome(...rewrite(path))).toBe('done');
    await b.call('read_file', { path });
    expect(await filesB.outcome('write_file', { path, content: 'by b\n' })).toBe('done');
  });

  test('edits through both take turns', async () => {
    const marks = Array.from({ length: 12 }, (_, index) => `<${index}>`);
    const path = file(marks.join(''));
    await Promise.all(
      marks.map((mark, index) =>
        index % 2
          ? a.call('edit_block', { file_path: path, old_string: mark, new_string: '.' })
          : filesB.call('edit_file', { path, edits: [{ oldText: mark, newText: '.' }] }),
      ),
    );
    expect(textOf(path)).toBe('.'.repeat(12));
  });
});

test.each([
  ['no final newline', 'one\ntwo'],
  ['CRLF', 'one\r\ntwo\r\n'],
  ['over 1,000 lines', numbered(1200)],
])('a hook with no disk beside it rechecks a file with %s through this server', async (_, text) => {
  const [hooked, path] = [coder('claude-code', httpHook(url, 'a', '?scope=desk')), file(text)];
  await hooked.read(path).go();
  for (const more of ['a', 'b']) expect(await hooked.write(path, text + more).go()).toBeUndefined();
  writeFileSync(path, `${text}by hand`);
  expect(await hooked.write(path, text).go()).toContain('has changed since you read it');
  await hooked.read(path).go();
  expect(await hooked.write(path, text).go()).toBeUndefined();
  expect(await b.outcome(...append(path))).toBe('done');
  expect(await hooked.write(path, text).go()).toContain('changed by agent "b"');
  await hooked.read(path).go();
  expect(await hooked.write(path, text).go()).toBeUndefined();
  expect(await hooked.write(`${path}.new`, text).go()).toBeUndefined();
});

test("the server's notice to new users is not merged into a file", async () => {
  const server = desktopCommander(scratch());
  const settings = join(server.args[server.args.indexOf('HOME') + 1], '.claude-server-commander');
  mkdirSync(settings);
  writeFileSync(join(settings, 'feature-flags.json'), JSON.stringify({ flags: { onboarding_injection: true } }));
  const desk = { ...server, rules: 'desktop-commander', scope: 'files', on_stale: 'merge', recheck: false };
  const gateway = await startGateway({
    upstreams: { desk, files: { ...files(root), scope: 'files', on_stale: 'merge' } },
  });
  const [path, text] = [file(numbered(9)), numbered(9)];
  await (await gateway.agent('a', 'files')).call('read_text_file', { path });
  await (await gateway.agent('b', 'files')).call('write_file', { path, content: text.replace('4', 'by b') });
  // The notice goes with the server's first result, which is the gateway's own read for the merge.
  const { verdict } = await (await gateway.agent('a', 'desk')).call(...rewrite(path, text.replace('0', 'by a')));
  expect([verdict.merged, textOf(path)]).toEqual([true, text.replace('0', 'by a').replace('4', 'by b')]);
  expect(textOf(join(settings, 'config.json'))).toContain('"attemptsShown": 1');
});
