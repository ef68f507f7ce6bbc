// The keys that let a rule look beyond a call's arguments, each on a small file of its own.
import { expect, test } from 'vitest';
import { claims, failure, plan, rulesFrom, sees, success } from './support.js';

test.each([
  [{ consume: [{ resource: 'a', locks: true, hold: 'once' }] }, /locks.*takes none of hold/],
  [{ consume: [{ resource: 'a', lookup: { resource: 'b/{ids[]}', fields: {} } }] }, /lookup.*must name one resource/],
  [{ observe: [{ resource: 'file:/{file:path}', response: '(?P<file>.+)' }] }, /response.*cannot name a file/],
])('%j does not load', async (file, message) => {
  await expect(rulesFrom(file)).rejects.toThrow(message);
});

test("a file's patterns are for its own rules that have none", async () => {
  const rules = await rulesFrom({
    extends: 'memory',
    not_applied: '^busy',
    not_found: '^gone',
    observe: [{ tool: 'get', resource: 'a' }],
    consume: [
      { tool: 'plain', resource: 'a' },
      { tool: 'own', resource: 'a', not_applied: '^full' },
    ],
  });
  const outcomes = [];
  for (const tool of ['plain', 'own', 'create_entities'])
    outcomes.push((await plan(rules, tool, { entities: [{ name: 'x' }] })).outcome(failure('busy')));
  expect(outcomes).toEqual(['not_applied', 'failure', 'failure']);
  expect(await sees(rules, 'get', {}, failure('gone'))).toEqual(['a']);
});

test('an echo of an argument counts only where the pattern expects one', async () => {
  const rules = await rulesFrom({ consume: [{ resource: 'a', not_applied: '^(busy|(?P<echo>/.*))$' }] });
  const put = await plan(rules, 'put', { path: '/srv', text: 'busy' });
  expect([put.outcome(failure('/srv')), put.outcome(failure('busy'))]).toEqual(['not_applied', 'failure']);
});

test('a lookup fills its fields from the server alone, and widens the claim if it cannot', async () => {
  const lookup = { resource: 'pulls/{number}', fields: { base: 'json.base.ref' } };
  const rules = await rulesFrom({
    observe: [{ tool: 'get', resource: 'pulls/{number}' }],
    consume: [{ tool: 'merge', resource: 'branches/{base?}', hold: 'call', lookup }],
  });
  const claimed = (callTool) =>
    claims(rules, 'merge', { number: 1, base: 'mine' }, { tools: () => [{ name: 'get' }], callTool });
  expect(await claimed(async () => success('{"base":{"ref":"main"}}'))).toEqual(['branches/main']);
  for (const answer of [failure('{"base":{"ref":"main"}}'), success('{}'), success('prose'), { kind: 'lost' }])
    expect(await claimed(async () => answer)).toEqual(['branches']);
  expect(await claimed(() => Promise.reject(new Error('down')))).toEqual(['branches']);
});

test('a read that takes a lock is not described as a write, and passes if it cannot be named', async () => {
  const rules = await rulesFrom({ consume: [{ resource: 'lock/{id}', locks: true }] });
  expect(await plan(rules, 'status', { id: 1 })).toMatchObject({ writes: false, wants: [{ changes: false }] });
  expect(await claims(rules, 'status', {})).toEqual([]);
  expect(rules.describe({ name: 'status' } as any).description).toBeUndefined();
});
