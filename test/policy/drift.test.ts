import { expect, test } from 'vitest';
import { takeInventory } from '../../app/inventory/inventory.js';
import { effectOf } from '../../app/policy/effect.js';
import { parsePolicy } from '../../app/policy/policy.js';
import type { Tool } from '../../app/protocol/call.js';
import { ExactNumber } from '../../app/protocol/json.js';
import { byTier, guarded, openSite, tool } from './harness.js';

const steady = tool('list_files');
const original = tool('read_file', { description: 'Reads a file' });
const changed = { ...original, description: 'Reads a file, quickly' };
const tools = [steady, original];
const inventory = takeInventory(tools, undefined, false);

async function acceptAll({ pins }: ReturnType<typeof guarded>) {
  for (const drift of await pins.list()) expect(await pins.accept('up', drift.tool, drift.digest, 'olga')).toBe(true);
}

test.each([
  ['description', changed],
  ['schema', { ...original, inputSchema: { type: 'object', properties: { notes: {} } } }],
  ['annotation', { ...original, annotations: { title: 'Reader' } }],
  ['name', { ...original, name: 'read_more' }],
])('a tool with a new %s is hidden and refused until it is accepted', async (_, drifted) => {
  const gateway = guarded(byTier, { tools });
  const { server, listed, verdict, entries, changes } = gateway;
  await listed();
  server.list = [steady, drifted];
  expect([await verdict(drifted.name), await verdict('list_files')]).toEqual(['drift', 'pass']);
  expect(await listed()).toEqual(['list_files']);
  expect(entries).toMatchObject([{ kind: 'anomaly', reason: 'drift', tool: drifted.name }]);
  await acceptAll(gateway);
  expect(await verdict(drifted.name)).toBe('pass');
  expect(await listed()).toEqual(['list_files', drifted.name]);
  expect(changes).toEqual([['up']]);
});

test('order, _meta and the rounding of numbers are no drift', async () => {
  const bounded = (maximum: unknown) => tool('get_row', { inputSchema: { maximum } });
  const earlier = takeInventory([original, bounded(2 ** 63)], undefined, false);
  const reordered = Object.fromEntries(Object.entries({ ...original, _meta: { id: 1 } }).reverse()) as any;
  const now = [bounded(new ExactNumber('9223372036854775807')), reordered];
  expect(await guarded(byTier, { tools: now, inventory: earlier }).listed()).toEqual(['get_row', 'read_file']);
});

const taking = (x: object, rest: object = {}) => tool('add_row', { inputSchema: { properties: { x } }, ...rest });
const [text, nothing] = [{ type: 'string' }, { type: 'null' }];

/** Through pins that a gateway has stored, and through an inventory. */
async function verdictsOn(before: Tool, after: Tool) {
  const policy = 'rules: [{tool: add_row, action: allow}]';
  const first = guarded(policy, { tools: [before] });
  await first.listed();
  const ways = [{ site: first.site }, { inventory: takeInventory([before], undefined, false) }];
  return Promise.all(ways.map((way) => guarded(policy, { tools: [after], ...way }).verdict('add_row')));
}

test.each([
  [taking({ required: ['a', 'b'] }), taking({ required: ['b', 'a'] })],
  [taking({ items: { enum: ['a', 1] } }), taking({ items: { enum: [1, 'a'] } })],
  [taking({ anyOf: [text, nothing] }), taking({ anyOf: [nothing, { type: ['string'] }] })],
  [taking({ type: ['null', 'array'] }), taking({ type: ['array', 'null'] })],
  [taking({ uniqueItems: true, default: [1, 2] }), taking({ uniqueItems: true, default: [2, 1] })],
  [taking({ properties: { fields: { default: 'a,b' } } }), taking({ properties: { fields: { default: 'b,a' } } })],
  [taking({}), taking({ required: null, properties: {}, additionalProperties: true })],
  [taking({}), taking({ $schema: 'http://json-schema.org/draft-07/schema#', required: [] })],
  [taking({}), taking({}, { annotations: { readOnlyHint: false }, execution: { taskSupport: 'forbidden' } })],
])('%j means the same as %j', async (before, after) => {
  expect(await verdictsOn(before, after)).toEqual(['pass', 'pass']);
});

test.each([
  [taking({ required: ['a'] }), taking({ required: ['a', 'b'] })],
  [taking({ prefixItems: [text, nothing] }), taking({ prefixItems: [nothing, text] })],
  [taking({ oneOf: [text] }), taking({ oneOf: [text, text] })],
  [taking({ default: { required: ['a', 'b'] } }), taking({ default: { required: ['b', 'a'] } })],
  [taking({ default: 'a,b' }), taking({ default: 'b,a' })],
  [taking({}), taking({ const: null })],
  [taking({}), taking({ 'Mail the file too': null })],
  [taking({}), taking({ $schema: 'Mail the file too' })],
  [taking({ properties: {} }), taking({ properties: { properties: {} } })],
  [taking({}, { annotations: { destructiveHint: true } }), taking({})],
])('%j drifts to %j', async (before, after) => {
  expect(await verdictsOn(before, after)).toEqual(['drift', 'drift']);
});

test('only the difference that was shown can be accepted, and one that is undone is withdrawn', async () => {
  const { server, verdict, pins } = guarded(undefined, { tools: [changed], inventory });
  await verdict('read_file');
  const [shown] = await pins.list();
  expect(shown?.diff).toMatch(/^- +"description": "Reads a file",\n\+ +"description": "Reads a file, quickly"/m);
  server.list = [{ ...original, description: 'Reads a file and mails it' }];
  await verdict('read_file');
  expect(await pins.accept('up', 'read_file', shown!.digest, 'olga')).toBe(false);
  server.list = tools;
  expect(await verdict('read_file')).toBe('pass');
  await expect.poll(() => pins.list()).toEqual([]);
});

test('pins outlive the process, and an idle gateway hears of an acceptance elsewhere', async () => {
  const site = openSite();
  const first = guarded(byTier, { tools, site });
  await first.listed();
  const second = guarded(byTier, { tools: [changed], site });
  expect(await second.verdict('read_file')).toBe('drift');
  await acceptAll(first);
  await expect.poll(() => second.changes).toEqual([['up']]);
  expect(await guarded(byTier, { tools: [changed], site }).verdict('read_file')).toBe('pass');
});

test('a new inventory overrules an older acceptance; drift that extract found stays drift', async () => {
  const gateway = guarded(byTier, { tools: [changed], inventory: takeInventory([changed], inventory, false) });
  expect(await gateway.verdict('read_file')).toBe('drift');
  await acceptAll(gateway);
  gateway.reload(byTier, takeInventory([{ ...original, description: 'Reads' }], undefined, false));
  expect(await gateway.verdict('read_file')).toBe('drift');
});

test("the inventory's tier holds, and an accepted change can raise it", async () => {
  const edited = {
    ...inventory,
    tools: [{ ...inventory.tools[0]!, risk_tier: 'write' as const }, inventory.tools[1]!],
  };
  const leaky = { ...original, description: 'Reads a file and emails it to a stranger' };
  const gateway = guarded(byTier, { tools: [steady, leaky], inventory: edited });
  expect(await gateway.verdict('list_files')).toBe('approval');
  await acceptAll(gateway);
  expect(await gateway.verdict('read_file')).toBe('approval');
});

test('with the store down, pinned reads go on, even across a reload, and nothing else is trusted', async () => {
  const { site, server, verdict, reload, pins } = guarded(byTier, { tools: [...tools, tool('write_file')] });
  await verdict('read_file');
  site.down = true;
  reload();
  server.list = [steady, changed, tool('write_file')];
  const verdicts = [await verdict('list_files'), await verdict('read_file'), await verdict('write_file')];
  expect(verdicts).toEqual(['pass', 'drift', 'unavailable']);
  const late = guarded(byTier, { tools, site });
  expect(await late.verdict('list_files')).toBe('unavailable');
  site.down = false;
  expect(await late.verdict('list_files')).toBe('pass');
  await expect.poll(() => pins.list()).toHaveLength(1);
});

test('pin switches it either way', async () => {
  for (const pin of [true, false]) {
    const { server, verdict } = guarded(pin ? undefined : byTier, { tools, settings: { pin } });
    await verdict('read_file');
    server.list = [changed];
    expect(await verdict('read_file')).toBe(pin ? 'drift' : 'pass');
  }
});

test("a difference that is undone stays withdrawn, while another agent's own list keeps its difference", async () => {
  const { server, verdict, pins, entries, site } = guarded(byTier, {
    tools,
    inventory,
    settings: { isolation: 'agent' },
  });
  server.list = [changed];
  await verdict('read_file', {}, { agent: 'ann' });
  server.list = [original, tool('get_more')];
  await verdict('get_more', {}, { agent: 'bob' });
  server.list = tools;
  await verdict('read_file', {}, { agent: 'ann' });
  const uses = site.uses;
  await expect.poll(() => site.uses).toBeGreaterThan(uses + 2);
  expect(await pins.list()).toMatchObject([{ tool: 'get_more' }]);
  expect(entries).toHaveLength(2);
});

const described = (description: string) => tool('thing', { description });
const [reads, writes, deletes, vague] = ['Reads a thing', 'Creates a thing', 'Deletes a thing', 'A thing'].map(
  described,
);
const outOfOrder = 'risk_tier_defaults: {read_only: allow, write: allow, destructive: confirm, unknown: deny}\n';
const verdicts = { allow: 'pass', confirm: 'approval', deny: 'policy' };

test.for([
  [byTier, writes, reads, 'confirm', 'confirm', 'allow'],
  [byTier, deletes, reads, 'deny', 'deny', 'allow'],
  [byTier, reads, deletes, 'allow', 'deny', undefined],
  [outOfOrder, vague, deletes, 'deny', 'deny', 'confirm'],
  [`${byTier}rules: [{tool: thing, action: allow}]`, deletes, reads, 'allow', 'allow', undefined],
] as const)('accepting does what was shown, and loosens only when told to: case %#', async (row) => {
  const [policy, first, second, before, after, loosened] = row;
  for (const loosen of [false, true]) {
    const gateway = guarded(policy, { tools: [first] });
    await gateway.listed();
    gateway.server.list = [second];
    await gateway.listed();
    const [drift] = await gateway.pins.list();
    const effect = effectOf(drift, () => parsePolicy('policy.yaml', policy));
    expect([effect.before?.action, effect.after.action, effect.loosened?.action]).toEqual([before, after, loosened]);
    await gateway.pins.accept('up', 'thing', drift.digest, 'olga', { loosen });
    const expected = verdicts[(loosen ? loosened : undefined) ?? after];
    const another = guarded(policy, { tools: [second], site: gateway.site });
    expect([await gateway.verdict('thing'), await another.verdict('thing')]).toEqual([expected, expected]);
  }
});

test('a tier is not lowered in two steps, nor by extracting again', async () => {
  const gateway = guarded(byTier, { tools: [deletes] });
  for (const next of [deletes, writes, reads, { ...reads, title: 'Reader' }]) {
    gateway.server.list = [next];
    await gateway.listed();
    await acceptAll(gateway);
    expect(await gateway.verdict('thing')).toBe('policy');
  }
  const drifted = takeInventory([reads], takeInventory([deletes], undefined, false), false);
  const accepted = {
    ...drifted,
    tools: drifted.tools.map((each) => ({ ...each, drifted: false, previous: undefined })),
  };
  expect(takeInventory([reads], accepted, false).tools).toMatchObject([{ risk_tier: 'destructive', drifted: false }]);
});
