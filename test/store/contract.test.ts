import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { openAudit } from '../../app/audit/audit.js';
import { leafText } from '../../app/audit/entry.js';
import { auditSettings } from '../../app/audit/settings.js';
import type { LogHead, Tile } from '../../app/audit/storage.js';
import { emptyHead } from '../../app/ledger/store.js';
import { sampleEntries, sampleId } from '../audit/sample.js';
import {
  everyHold,
  hold,
  load,
  names,
  newFile,
  nothing,
  once,
  open,
  queryOf,
  timer,
  usePostgres,
  write,
} from './stores.js';

const postgres = usePostgres();
const awkward = `"'\\ {a,b} NULL $1 %_ é 🔒`;
/** Nearly the longest name, in characters that neither compress nor fit one byte. */
const long = Array.from(randomBytes(4000), (byte, index) =>
  String.fromCharCode(0x4e00 + byte * 64 + (index % 64)),
).join('');

describe.each([
  ['SQLite', async () => newFile()],
  ['PostgreSQL', () => postgres.newDatabase()],
])('%s', (_, newLocation) => {
  const newStore = async () => open(await newLocation());

  test('rows come back as they were written, after a restart, and only in their scope', async () => {
    const location = await newLocation();
    const first = await open(location);
    expect((await load(first)).head).toEqual(emptyHead);
    const rows = {
      holds: [hold(awkward, { tool: 'a\0b', version: awkward, state: 'kept', written: { call: 'c0', number: 7 } })],
      facts: [{ key: awkward, number: 2 ** 40, value: JSON.stringify(['\0', '\ud800', awkward]) }],
      onces: [once(awkward, { tool: 'a\0b', answer: `\0${awkward}` }), once('empty', { answer: '' }), once('unseen')],
    };
    await write(first, rows);
    await first.close();

    const store = await open(location);
    const asked = { on: [awkward], facts: [awkward, 'absent'], onces: [awkward, 'empty', 'unseen', 'absent'] };
    expect(await load(store, asked)).toMatchObject({ head: { revision: 1 }, ...rows });
    expect((await load(store, asked)).onces[2]?.answer).toBeUndefined();
    expect(await load(store, { ...asked, scope: 'S' })).toMatchObject({ holds: [], facts: [], onces: [] });
  });

  test('a row is replaced or removed by its key alone', async () => {
    const store = await newStore();
    const fact = (key: string, number = 1) => ({ key, number, value: `${number}` });
    const holds = [hold('x'), hold('x', { call: 'c2' }), hold('y'), hold('y', { call: 'c2' })];
    await write(store, { holds, facts: [fact('x'), fact('y')], onces: [once('x', { answer: 'first' }), once('y')] });
    const next = { holds: [hold('y', { state: 'unknown' })], facts: [fact('x', 2)], onces: [once('x')] };
    await write(store, { ...next, removed: { holds: [holds[0]!, holds[3]!], facts: [fact('y')], onces: [once('y')] } });
    const found = await load(store, { on: ['x', 'y'], facts: ['x', 'y'], onces: ['x', 'y'] });
    expect(found).toEqual({ ...found, ...next, holds: [holds[1], ...next.holds] });
  });

  test('descendants are found bytewise, whatever the length of a name', async () => {
    const store = await newStore();
    for (const parent of [
      'a',
      long.slice(0, 398),
      long.slice(0, 399),
      long.slice(0, 400),
      `${long.slice(0, 399)}🔒`,
      long,
    ]) {
      const beneath = [`${parent}/b`, `${parent}/B/c`, `${parent}/🔒`, `${parent}/ `];
      const beside = [parent, `${parent}0`, `${parent}.b`, `${parent} /b`, `${parent}b/c`, 'A/b'];
      await write(store, { holds: [...beneath, ...beside].map((name) => hold(name)) });
      expect(names((await load(store, { beneath: [parent], on: [beneath[0]!] })).holds)).toEqual(beneath.sort());
    }
  });

  test('long names that differ only at their end are different rows', async () => {
    const store = await newStore();
    const [one, other] = [`${long}1`, `${long}2`];
    await write(store, { facts: [{ key: one, number: 1, value: '' }], onces: [once(one)], holds: [hold(one)] });
    const both = [one, other];
    const { holds, facts, onces } = await load(store, { on: both, facts: both, onces: both });
    expect([names(holds), facts.map(({ key }) => key), names(onces)]).toEqual([[one], [one], [one]]);
    expect(await store.records.swap('pins', one, undefined, 'x')).toBe(true);
    expect(await store.records.get('pins', other)).toBeUndefined();
  });

  test("an agent's lasting holds bring the others on their names, and the rows that those call for", async () => {
    const store = await newStore();
    const holds = [
      hold('kept', { state: 'kept' }),
      hold('kept', { call: 'c2', agent: 'b', state: 'waiting' }),
      hold('complete', { state: 'complete' }),
      hold('running'),
      hold('theirs', { state: 'kept', agent: 'b' }),
    ];
    await write(store, { holds, onces: holds.slice(1).map(({ name }) => once(name)) });
    const rest = (found) => ({ facts: new Set<string>(), onces: new Set(names(found)) });
    await store.ledger.round([{ ...queryOf({ of: ['a'] }), rest }], ([rows]) => {
      expect(names(everyHold(rows!))).toEqual(['complete', 'kept', 'kept']);
      expect(names(rows!.onces)).toEqual(['complete', 'kept']);
      return nothing;
    });
    expect((await store.ledger.poll()).completed).toEqual([['a', 's']]);
  });

  test("a hold is due when its timer has ended, by any process's reckoning", async () => {
    const location = await newLocation();
    const [one, other] = [await open(location), await open(location)];
    const timed = async (name: string, ms: number) => hold(name, { state: 'kept', timer: await timer(one, ms) });
    await write(one, { scope: 'later', holds: [await timed('z', 3_600_000)] });
    await write(one, { holds: [await timed('x', 0), await timed('y', 0), await timed('z', 3_600_000)] });
    await expect.poll(async () => (await other.ledger.poll()).due).toEqual(['s']);
    expect(names((await load(other, { due: 10 })).holds)).toEqual(['x', 'y']);
    expect((await load(other, { due: 1 })).holds).toHaveLength(1);
    expect((await load(other)).holds).toEqual([]);
    const [listed] = await other.ledger.listHolds({ scope: 'later', limit: 1 });
    expect(listed!.remaining_ms).toSatisfy((ms) => ms > 3_400_000 && ms <= 3_600_000);
  });

  test('a running hold is due when its process is gone, and not before', async () => {
    const location = await newLocation();
    const [one, other] = [await open(location), await open(location)];
    const { process } = (await load(one)).presence;
    await write(one, { holds: [hold('x', { process })] });
    expect((await other.ledger.poll()).due).toEqual([]);
    await one.close();
    await expect.poll(async () => (await other.ledger.poll()).due).toEqual(['s']);
    const { holds, presence } = await load(other, { due: 10 });
    expect(names(holds)).toEqual(['x']);
    expect(presence.gone).toContain(process);
  });

  test('processes that start together and write together lose no round', async () => {
    const location = await newLocation();
    const stores = await Promise.all([1, 2, 3, 4].map(() => open(location)));
    await Promise.all(stores.flatMap((store) => Array.from({ length: 15 }, async () => write(store))));
    await expect.poll(async () => (await stores[0]!.ledger.poll()).heads.get('s')?.revision).toBe(60);
  });

  test('a round that fails leaves nothing, in the ledger or the log', async () => {
    const store = await newStore();
    const broken = { holds: [hold('x')], facts: [{ key: 'x', number: 1, value: null as never }] };
    await expect(async () => write(store, { ...broken, entries: sampleEntries(0, 1) })).rejects.toThrow(/null/i);
    expect(await load(store, { on: ['x'] })).toMatchObject({ head: emptyHead, holds: [] });
    expect(await store.audit.size()).toBe(0);
  });

  test('listings are filtered, ordered bytewise and limited', async () => {
    const store = await newStore();
    const all = ['%x', 'B', 'a', 'a/b', 'ab'];
    await write(store, {
      holds: all.map((name) => hold(name)),
      onces: all.map((name) => once(name, { answer: 'secret' })),
    });
    await write(store, {
      scope: 'Z',
      holds: [hold('z', { agent: 'b' })],
      onces: [once('z', { agent: 'b', outcome: 'unknown' })],
    });
    for (const method of ['listHolds', 'listOnces'] as const) {
      const list = async (listing = {}) =>
        (await store.ledger[method]({ limit: 99, ...listing })).map(({ name }) => name);
      expect(await list()).toEqual(['z', ...all]);
      expect(await list({ scope: 's', limit: 2 })).toEqual(['%x', 'B']);
      expect(await list({ prefix: '%' })).toEqual(['%x']);
      expect(await list({ agent: 'b' })).toEqual(['z']);
    }
    expect(await store.ledger.listOnces({ unknown: true, limit: 9 })).toEqual([
      { scope: 'Z', ...once('z', { agent: 'b', outcome: 'unknown' }) },
    ]);
  });

  test('old facts are paged through, each once', async () => {
    const store = await newStore();
    const keys = ['B', 'a', `${long}1`, `${long}2`, `${long}3`];
    await write(store, { facts: [...keys, 'new'].map((key, index) => ({ key, number: index + 1, value: '' })) });
    const seen: string[] = [];
    for (let page = 0; page < 6; page++) seen.push(...(await store.ledger.oldFacts('s', 5, seen.at(-1) ?? '', 1)));
    expect(seen.sort()).toEqual(keys);
  });

  test('a record is swapped by one of all who try, and never has a revision twice', async () => {
    const location = await newLocation();
    const [{ records }, other] = [await open(location), await open(location)];
    const race = async (revision?: number, value?: string) => {
      const won = await Promise.all([records, other.records].map((each) => each.swap('k', awkward, revision, value)));
      expect(won.filter(Boolean)).toHaveLength(1);
      return (await other.records.get('k', awkward))?.revision;
    };
    const first = await race(undefined, 'one');
    const second = await race(first, JSON.stringify('\0'));
    expect(await records.list('k')).toEqual([{ key: awkward, value: '"\\u0000"', revision: second }]);
    expect(await records.swap('k', awkward, undefined, undefined)).toBe(false);
    expect(await race(second, undefined)).toBeUndefined();
    expect(await records.swap('k', awkward, undefined, undefined)).toBe(true);
    expect(new Set([first, second, await race(undefined, 'again')]).size).toBe(3);
    expect(await records.list('other')).toEqual([]);
  });

  test("the time since a new process's stamp grows, and is never overstated", async () => {
    const location = await newLocation();
    const { records } = await open(location);
    const newcomer = await open(location);
    const start = performance.now();
    const stamp = await newcomer.records.now();
    expect(await records.elapsed(stamp)).toBeGreaterThanOrEqual(0);
    await newcomer.close();
    await expect.poll(() => records.elapsed(stamp)).toBeGreaterThan(100);
    expect(await records.elapsed(stamp)).toBeLessThanOrEqual(performance.now() - start);
    expect(await records.elapsed({ clock: 'lost', ms: 0 })).toBeUndefined();
  });

  test('the log numbers entries without gaps, and one head follows another', async () => {
    const store = await newStore();
    const { audit } = store;
    const entries = sampleEntries(0, 600).map((entry) => ({ ...entry, detail: `\0\ud800${awkward}` }));
    await write(store, { entries: entries.slice(0, 300) });
    await audit.append(entries.slice(300));
    expect(await Promise.all([audit.size(), audit.size()])).toEqual([600, 600]);
    expect(await audit.entries(0, 999)).toEqual(entries.map(leafText));

    const head = (revision: number, first = 0): LogHead => {
      return { revision, key: 'k', checkpoint: '— c\n', size: 600, frontier: [], first, base: [], bytes: 1 };
    };
    const tile = (number: number, minId: string, maxId: string): Tile => {
      const times = { minTime: number * 10 + 0.5, maxTime: number * 10 + 9 };
      return { number, minId, maxId, ...times, roots: 'r', bytes: 9, postings: Buffer.of(0, 92, 255) };
    };
    expect(await audit.commit(head(2), [tile(0, 'x', 'x')])).toBe(false);
    expect(await audit.head()).toBeUndefined();
    expect(await audit.commit(head(1), [tile(0, 'B', 'a'), tile(1, 'a', 'c')])).toBe(true);
    expect(await audit.tile(1)).toEqual(tile(1, 'a', 'c'));
    expect([await audit.tilesSpanning('Z'), await audit.tilesSpanning('a')]).toEqual([[0], [0, 1]]);
    const all = { after: -1, before: 2, since: 0, until: 99, limit: 9, order: 'newest' } as const;
    const { minTime, maxTime } = tile(1, 'a', 'c');
    expect(await audit.postings(all)).toMatchObject([{ number: 1, minTime, maxTime }, { number: 0 }]);
    expect(await audit.postings({ ...all, order: 'oldest' })).toMatchObject([{ number: 0 }, { number: 1 }]);
    expect(await audit.postings({ ...all, after: 0 })).toMatchObject([{ number: 1 }]);
    expect(await audit.postings({ ...all, until: 10 })).toMatchObject([{ number: 0 }]);

    expect(await audit.commit(head(1, 512), [])).toBe(false);
    expect(await audit.commit(head(2, 256), [])).toBe(true);
    expect([await audit.head(), await audit.tile(0), await audit.size()]).toEqual([head(2, 256), undefined, 600]);
    expect(await audit.entries(0, 257)).toEqual([leafText(entries[256]!)]);
  });

  test('the log is sealed, searched and proved', async () => {
    const store = await newStore();
    const audit = await openAudit({
      storage: store.audit,
      dataDir: store.dataDir,
      settings: auditSettings.parse({}),
      log: console,
    });
    await store.audit.append(sampleEntries(0, 700));
    expect(await audit.certificate(sampleId(300))).toMatchObject({ proof: { index: 300 } });
    const { entries } = await audit.search({ agent: 'agent-3' }, 99);
    expect(entries.map(({ index }) => index % 31)).toEqual(Array(23).fill(3));
    await audit.close();
  });
});
