import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Cursor } from '../../app/audit/audit.js';
import type { Entry } from '../../app/audit/entry.js';
import type { Search } from '../../app/audit/search.js';
import { visible } from '../../app/audit/visible.js';
import { displayName, escapeSegment, joinEscaped } from '../../app/rules/names.js';
import { openLog } from './open-log.js';
import { epoch, sampleEntries, sampleId } from './sample.js';

/** Two gateways' logs, in which times repeat, reads come late, and a clock has stepped back. */
async function untidyLogs() {
  const [here, there] = [await openLog(), await openLog()];
  Object.assign(here.storage, { others: () => [there.storage] });
  const entries = sampleEntries(0, 2000).map((entry, at) => {
    const late = (entry.kind === 'read' ? (at * 37) % 400 : 0) + (at > 1500 ? 700 : 0);
    return { ...entry, time: epoch + Math.floor((at - late) / 7) };
  });
  here.append(entries.filter((_, at) => at % 3 === 0));
  there.append(entries.filter((_, at) => at % 3 !== 0));
  await Promise.all([here.checkpoint(), there.checkpoint()]);
  return { audit: here.audit, entries };
}

test('pages are in order of time, either way, and miss nothing, however the entries were logged', async () => {
  const { audit, entries } = await untidyLogs();
  const orders = fc.constantFrom('newest', 'oldest');
  const agents = fc.constantFrom(undefined, 'agent-1');
  const property = fc.asyncProperty(orders, agents, fc.integer({ min: 1, max: 20 }), async (order, agent, size) => {
    const found: Entry[] = [];
    let cursor: Cursor | undefined;
    do {
      const page = await audit.search({ agent }, agent ? size : size * 40, cursor, order);
      found.push(...page.entries.map(({ entry }) => entry));
      cursor = page.next;
    } while (cursor);
    const wanted = entries.filter((entry) => !agent || entry.agent === agent);
    const times = wanted.map(({ time }) => time).sort((a, b) => (order === 'newest' ? b - a : a - b));
    expect(found.map(({ time }) => time)).toEqual(times);
    expect(found.map(({ id }) => id).sort()).toEqual(wanted.map(({ id }) => id));
  });
  await fc.assert(property, { seed: 3, numRuns: 20 });
});

test('a count is the number of rows that the same search gives', async () => {
  const { audit, entries } = await untidyLogs();
  const time = fc.integer({ min: epoch - 60, max: epoch + 300 });
  const property = fc.asyncProperty(fc.constantFrom('allow', 'deny'), time, time, async (decision, since, until) => {
    const rows = entries.filter((entry) => entry.decision === decision && entry.time >= since && entry.time <= until);
    expect(await audit.count({ decision, since, until })).toBe(rows.length);
  });
  await fc.assert(property, { seed: 3, numRuns: 40, examples: [['allow', 0, 2 * epoch]] });
});

/** A log of these entries, once in a tile and once after it. Gives what a search finds, which must be found twice. */
async function logOf(some: Partial<Entry>[]) {
  const log = await openLog();
  const entries = some.map((entry, at): Entry => ({ id: sampleId(at), time: 1, kind: 'arbitration', ...entry }));
  log.append([...entries, ...sampleEntries(0, 256), ...entries]);
  await log.checkpoint();
  return async (search: Search) => {
    const found = (await log.audit.search(search, 1000, {}, 'oldest')).entries.map(({ entry }) => entry.resource);
    const half = found.slice(0, found.length / 2);
    expect(found).toEqual([...half, ...half]);
    return half;
  };
}

test('a name finds its own row and no other, when it is pasted as it is shown', async () => {
  const values = [
    'a/b',
    'two  spaces',
    ' padded ',
    '%',
    '100%',
    '%41',
    '❤️',
    '👩‍💻',
    'cafe\u0301',
    'nul\0',
    'C:\\u0041',
  ];
  const names = values.map((value) => joinEscaped(['cart', escapeSegment(value)]));
  const find = await logOf([...names, 'cart/%/x', 'file:/thé'].map((resource) => ({ resource, agent: resource })));
  for (const name of names) {
    expect(await find({ resource: visible(displayName(name)) })).toEqual([name]);
    expect(await find({ resource: name })).toEqual([name]);
    expect(await find({ agent: visible(name) })).toEqual([name]);
  }
  expect(await find({ resource: '%' })).toEqual(['cart/%25']);
  expect(await find({ resource: 'cart//x' })).toEqual(['cart/%/x']);
  expect(await find({ resource: 'the\u0301 ' })).toEqual(['file:/thé']);
  expect(await find({ resource: '/' })).toEqual([]);
});

test('what overlaps a resource is itself, what is beneath it, and changes above it, in its scope', async () => {
  const names = ['file:/a', 'file:/a/b', 'file:/a/b/c', 'file:/a/bc', 'file:/x/a/b'];
  const find = await logOf([
    ...names.map((resource) => ({ resource, scope: 'one' })),
    { resource: 'file:/a', scope: 'one', kind: 'read' },
    { resource: 'file:/a/b', scope: 'two' },
    { resource: 'file:/from', resources: ['file:/from', 'file:/a'], scope: 'one' },
  ]);
  expect(await find({ overlaps: 'file:/a/b', scope: 'one' })).toEqual([...names.slice(0, 3), 'file:/from']);
});
