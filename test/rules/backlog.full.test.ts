import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { bundledRulesFor, draftFor, subjectOf } from '../../app/cli/import/fit.js';
import { uncoveredWriters } from '../../app/gateway/cautions.js';
import { backlogIn } from '../support/offline.js';
import { gatewayFor } from './real.js';
import { bundled, claims, rulesFrom, sees } from './support.js';

const { agent } = await gatewayFor((root, folder) => ({ backlog: { ...backlogIn(root, folder), rules: 'backlog' } }));
const [a, b] = await Promise.all([agent('a', 'backlog'), agent('b', 'backlog')]);

const idIn = ({ text }: { text: string }) => /^(?:Task|Document) (\w+-[\d.]+)/m.exec(text)![1];
const create = async (more = {}) => idIn(await a.call('task_create', { title: 'A task', ...more }));
const numberOf = (id: string) => id.split('-')[1];
const describing = (id: string, description = 'mine') => ['task_edit', { id, description }] as const;
const view = async (id: string) => (await a.call('task_view', { id })).text;

test('the rules cover every tool', async () => {
  const [rules, { tools }] = [await bundled('backlog'), await a.client.listTools()];
  expect([uncoveredWriters(rules.file, tools as any), rules.warnings(tools as any)]).toEqual([[], []]);
});

test('import knows the server, and a draft for it gives a task one name', async () => {
  const tools: any = (await a.client.listTools()).tools;
  expect(await bundledRulesFor(tools, '.')).toBe('backlog');
  const draft = await rulesFrom(draftFor('up', tools, true));
  expect([
    await sees(draft, 'task_view', { id: 'TASK-1' }),
    await claims(draft, 'task_edit', { id: '1' }),
    await claims(draft, 'task_archive', { id: 'task-01' }),
  ]).toEqual(Array(3).fill(['up/task/1']));
});

test('import gives two projects two scopes', async () => {
  const [rules, launch] = [await bundled('backlog'), { command: 'backlog', args: ['mcp'], env: {}, headers: {} }];
  expect(subjectOf(rules, { ...launch, cwd: '/one' })).not.toBe(subjectOf(rules, { ...launch, cwd: '/two' }));
});

test('an edit only queues if all that it does is add', async () => {
  const [rules, { tools }] = [await bundled('backlog'), await a.client.listTools()];
  const fields = Object.keys(tools.find(({ name }) => name === 'task_edit')!.inputSchema.properties!);
  const queues = async (field: string) => {
    const { wants } = await rules.plan({ tool: 'task_edit', arguments: { [field]: 'x', id: 'task-1' } } as any);
    return wants[0].check === 'none';
  };
  for (const field of fields) {
    expect([field, await queues(field)]).toEqual([
      field,
      /^(id|commentAuthor|add.*|remove.*|.*Append|.*Add)$/.test(field),
    ]);
  }
  expect(await claims(rules, 'task_edit', { id: 'BACK-010.02', title: 'x' })).toEqual(['tasks/10.2']);
});

test('a draft is not the task of its number, though a bare number means the draft', async () => {
  const [task, draft] = [await create(), await create({ status: 'Draft' })];
  expect([task, draft]).toEqual(['TASK-1', 'DRAFT-1']);
  for (const id of [task, draft]) expect(await b.outcome(...describing(id, 'theirs'))).toBe('done');
  expect(await view('1')).toContain('DRAFT-1');
  expect(await a.outcome(...describing(task))).toBe('stale');
  expect(await a.outcome(...describing('draft-1'))).toBe('done');
  await b.call('task_view', { id: task });
  expect(await b.followRefusal(...describing('1', 'theirs'))).toBe('done');
  expect((await a.call(...describing(draft))).verdict).toMatchObject({ reason: 'stale', holder: 'b' });
  expect(await a.followRefusal(...describing('1'))).toBe('done');
  // Though A has not read B's change to the task, and B has not read A's to the draft.
  expect([await a.outcome(...describing('1')), await b.outcome(...describing(task))]).toEqual(['done', 'done']);
  const appends = ['1', draft].map(async (id) => (await a.call('task_edit', { id, notesAppend: ['x'] })).verdict);
  expect(await Promise.all(appends)).toMatchObject(Array(2).fill({ decision: 'allow', resource: 'drafts/draft-1' }));
});

test.each(['task-N', 'TASK-N', 'N', '00N', ' Task-0N '])('%j is the same task as any other spelling', async (form) => {
  const id = await create();
  const spelt = form.replace('N', numberOf(id));
  await view(id);
  expect(await b.outcome(...describing(spelt, 'theirs'))).toBe('done');
  expect((await a.call(...describing(id))).text).toMatch(/changed by agent "b"/);
  expect(await view(spelt)).toContain('theirs');
  expect(await a.outcome(...describing(id))).toBe('done');
  expect(await b.followRefusal(...describing(spelt))).toBe('done');
});

test('a list, or "not found" for a wrong prefix, is no view', async () => {
  const id = await create();
  await b.call(...describing(id, 'theirs'));
  await a.call('task_list');
  expect(await a.outcome(...describing(id))).toBe('stale');
  expect(await view(`bug-${numberOf(id)}`)).toMatch(/^Task not found/);
  expect(await a.outcome(...describing(id))).toBe('stale');
});

test('of two agents that take a task, the second is told', async () => {
  const id = await create();
  await Promise.all([a, b].map((each) => each.call('task_view', { id })));
  const outcomes = [a, b].map((each, index) => each.outcome('task_edit', { id, assignee: [`agent${index}`] }));
  expect(new Set(await Promise.all(outcomes))).toEqual(new Set(['done', 'stale']));
});

test('no note, task, document or milestone is lost when they are added at once', async () => {
  const id = await create();
  const together = (tool: string, args: (name: string) => object) =>
    Promise.all(['p', 'q', 'r', 's', 't', 'u'].map((name, index) => [a, b][index % 2].call(tool, args(`<${name}>`))));
  await together('task_edit', (name) => ({ id, notesAppend: [name] }));
  expect((await view(id)).match(/<\w>/g)).toHaveLength(6);
  expect(new Set((await together('task_create', (title) => ({ title }))).map(idIn)).size).toBe(6);
  expect(new Set((await together('document_create', (title) => ({ title, content: '' }))).map(idIn)).size).toBe(6);
  await together('milestone_add', (name) => ({ name }));
  expect(new Set((await a.call('milestone_list')).text.match(/m-\d+/g)).size).toBe(6);
});

test('what the server rejects makes nobody stale', async () => {
  const id = await create();
  await view(id);
  for (const args of [{ status: 'Lost' }, { acceptanceCriteriaCheck: [4] }, { dependencies: ['task-999'] }]) {
    expect(await b.outcome('task_edit', { id, ...args })).toBe('failed');
  }
  expect(await b.outcome('task_complete', { id })).toBe('failed');
  expect(await a.outcome(...describing(id))).toBe('done');
});

test('a subtask has a name of its own, and making one does not refuse its maker', async () => {
  const parentTaskId = await create();
  await view(parentTaskId);
  const subtask = await create({ parentTaskId });
  expect(await b.outcome(...describing(subtask))).toBe('done');
  expect(await a.outcome(...describing(parentTaskId))).toBe('done');
});

test("an archive or a milestone's removal refuses only those whose task it changed", async () => {
  await a.call('milestone_add', { name: 'May' });
  const archived = await create();
  const ids = [await create({ dependencies: [archived] }), await create({ milestone: 'May' }), await create()];
  for (const id of [archived, ...ids]) await view(id);
  expect(await b.outcome('task_archive', { id: archived })).toBe('done');
  expect(await b.outcome('milestone_remove', { name: 'May' })).toBe('done');
  expect(await Promise.all(ids.map((id) => a.outcome(...describing(id))))).toEqual(['stale', 'stale', 'done']);
  expect(await a.followRefusal(...describing(archived))).toBe('failed');
});

test("a change to a task's file is found", async () => {
  const id = await create({ description: 'as made' });
  const path = /^File: (.*)/.exec(await view(id))![1];
  writeFileSync(path, readFileSync(path, 'utf8').replace('as made', 'by hand'));
  expect(await a.followRefusal(...describing(id))).toBe('done');
});

test('a document and the definition of done are replaced only by an agent that has seen them', async () => {
  const id = idIn(await a.call('document_create', { title: 'Plan', content: 'one' }));
  await a.call('document_view', { id });
  expect(await b.outcome('document_update', { id: `0${numberOf(id)}`, content: 'two' })).toBe('done');
  expect(await a.followRefusal('document_update', { id: id.toUpperCase(), content: 'three' })).toBe('done');
  expect(await b.outcome('definition_of_done_defaults_upsert', { items: ['Tested'] })).toBe('done');
  expect(await a.followRefusal('definition_of_done_defaults_upsert', { items: ['Read'] })).toBe('done');
});
