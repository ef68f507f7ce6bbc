// Agents make random calls on the real servers. Whoever is refused does as the refusal says, and must then pass.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { backlogIn, desktopCommander } from '../support/offline.js';
import { files } from '../support/serve.js';
import { follow } from './follow.js';
import { gatewayFor } from './real.js';

const { root, agent } = await gatewayFor((root, folder) => ({
  desk: { ...desktopCommander(folder), cwd: root, rules: 'desktop-commander', scope: 'files', require_read: true },
  files: { ...files(root), scope: 'files', require_read: true },
  backlog: { ...backlogIn(root, folder), rules: 'backlog', require_read: true },
}));

const oneOf = fc.constantFrom;
const callOf = (upstream: string, tool: string, args: Record<string, fc.Arbitrary<unknown>>) =>
  fc.record({ name: oneOf('a', 'b'), args: fc.record(args) }).map((call) => ({ ...call, upstream, tool }));

async function run(calls: ReturnType<typeof callOf>[], numRuns: number) {
  const agents = new Map<string, Awaited<ReturnType<typeof agent>>>();
  let cleared = 0;
  for (const { name, upstream, tool, args } of fc.sample(fc.oneof(...calls), { seed: 1, numRuns })) {
    const caller = agents.get(name + upstream) ?? (await agent(name, upstream));
    agents.set(name + upstream, caller);
    let answer = await caller.call(tool, args);
    const refusals: string[] = [];
    // The ledger may refuse first, and then the recheck of each of a move's two files.
    while (answer.verdict?.reason === 'stale' && refusals.push(answer.text) <= 3) {
      await follow(caller, answer);
      answer = await caller.call(tool, args);
    }
    const story = [`${upstream} ${tool} ${JSON.stringify(args).slice(0, 200)}`, ...refusals, answer.text].join('\n');
    expect(answer.verdict?.reason, story).toBeUndefined();
    cleared += Number(refusals.length > 0);
  }
  return cleared;
}

test('Desktop Commander and the filesystem server', { timeout: 200_000 }, async () => {
  mkdirSync(join(root, 'd'));
  const path = oneOf('f', 'g', 'd/f', 'e/f');
  const folder = oneOf('d', 'e');
  const content = oneOf('', 'one\n', 'two', 'a\r\nb\r\n', 'line\n'.repeat(1200));
  const calls = [
    callOf('desk', 'read_file', { path, length: oneOf(1, undefined) }),
    callOf('desk', 'read_multiple_files', { paths: fc.array(path, { minLength: 1, maxLength: 3 }) }),
    callOf('desk', 'write_file', { path, content, mode: oneOf('rewrite', 'rewrite', 'append') }),
    callOf('desk', 'edit_block', { file_path: path, old_string: oneOf('one', 'two'), new_string: oneOf('one', 'two') }),
    callOf('desk', 'move_file', { source: path, destination: path }),
    callOf('desk', 'move_file', { source: folder, destination: folder }),
    callOf('desk', 'start_process', {
      command: fc.tuple(oneOf('echo more >>', 'rm -f'), path).map((words) => words.join(' ')),
      timeout_ms: oneOf(5000),
      shell: oneOf('/bin/sh'),
    }),
    callOf('files', 'read_text_file', { path }),
    callOf('files', 'write_file', { path, content }),
  ];
  expect(await run(calls, 400)).toBeGreaterThan(40);
});

test('Backlog.md', { timeout: 200_000 }, async () => {
  const spelt = (...prefixes: string[]) => fc.tuple(oneOf(...prefixes), oneOf(1, 2, 3)).map((parts) => parts.join(''));
  // A write by a bare number that both a draft and a task have is left out: only its prefix gets it through.
  const id = spelt('0', 'task-', 'TASK-0', 'DRAFT-');
  const [text, status] = [oneOf('one', 'two'), oneOf('To Do', 'Done', 'Draft')];
  const calls = [
    callOf('backlog', 'task_create', { title: text, status }),
    callOf('backlog', 'task_view', { id: fc.oneof(id, spelt('')) }),
    callOf('backlog', 'task_edit', { id, description: text }),
    callOf('backlog', 'task_edit', { id, status }),
    callOf('backlog', 'task_edit', { id, notesAppend: fc.tuple(text) }),
    callOf('backlog', 'task_archive', { id }),
    callOf('backlog', 'task_complete', { id }),
    callOf('backlog', 'document_create', { title: text, content: text }),
    callOf('backlog', 'document_update', { id: oneOf('1', 'doc-1', 'DOC-02'), content: text }),
  ];
  expect(await run(calls, 300)).toBeGreaterThan(30);
});
