import { describe, expect, test } from 'vitest';
import { closest, searchFor } from '../../app/api/shown-name.js';
import { visible } from '../../app/audit/visible.js';
import { displayName, escapeSegment, joinEscaped } from '../../app/rules/names.js';
import { hold, newFile, once, open, timer, usePostgres, write } from './stores.js';

const postgres = usePostgres();
const all = { limit: 1000, offset: 0 };
const namesOf = ({ rows }) => rows.map(({ name }) => name);

const awkward = [
  'a/b',
  'two  spaces',
  '%',
  '50%',
  '%2F',
  '😀',
  '👩‍👩‍👧',
  '❤️',
  'cafe\u0301',
  'na\u00efve',
  'a\u202eb',
  'a\0b',
  '',
  'a_b',
  '\\u0041',
  'x\ny',
];

describe.each([
  ['SQLite', async () => newFile()],
  ['PostgreSQL', () => postgres.newDatabase()],
])('%s', (_, location) => {
  test('holds are listed urgent first and newest next, in pages that leave none out', async () => {
    const store = await open(await location());
    const kept = { state: 'kept', timer: await timer(store, 1e6) } as const;
    const holds = [
      ...Array.from({ length: 205 }, (_, n) => hold(`a/${n}`, { ...kept, since: 100 + n })),
      hold('z/awaited', { ...kept, since: 2 }),
      hold('z/awaited', { state: 'waiting', call: 'c2', since: 3 }),
      hold('z/lost', { state: 'unknown', since: 1, tool: 'a\0"since":9999' }),
      hold('z/reserved', { ...kept, state: 'reserved', since: 999 }),
      hold('z/aside', { ...kept, state: 'away' }),
    ];
    await write(store, { holds });
    const pages = [0, 100, 200].map(async (offset) => store.ledger.pageOfHolds({ limit: 100, offset }));
    const rows = (await Promise.all(pages)).flatMap((page) => page.rows);
    expect(rows.map(({ state, name }) => `${state} ${name}`)).toEqual([
      'unknown z/lost',
      'kept z/awaited',
      'waiting z/awaited',
      'reserved z/reserved',
      ...Array.from({ length: 205 }, (_, n) => `kept a/${204 - n}`),
    ]);
    const reserved = await store.ledger.pageOfHolds({ ...all, state: 'reserved' });
    expect([namesOf(reserved), reserved.totals]).toEqual([
      ['z/reserved'],
      { unknown: 1, kept: 206, waiting: 1, reserved: 1 },
    ]);
  });

  test('so are onces, whatever the size of a page', async () => {
    const store = await open(await location());
    const outcomeOf = (n: number) => (n % 5 === 0 ? 'unknown' : 'success');
    await write(store, {
      onces: Array.from({ length: 12 }, (_, n) => once(`${n}`, { since: n, outcome: outcomeOf(n) })),
    });
    for (const limit of [1, 2, 3, 5]) {
      const listed = [];
      for (let offset = 0; offset < 12; offset += limit) {
        const page = await store.ledger.pageOfOnces({ limit, offset });
        expect(page).toMatchObject({ total: 12, unknown: 3 });
        listed.push(...namesOf(page));
      }
      expect(listed.join(' ')).toBe('10 5 0 11 9 8 7 6 4 3 2 1');
    }
    expect(await store.ledger.pageOfOnces({ ...all, unknown: true })).toMatchObject({ total: 3, rows: { length: 3 } });
  });

  test('a name that is pasted as it is shown finds its row and no other', async () => {
    const store = await open(await location());
    const names = awkward.flatMap((text) =>
      [
        ['pay', text],
        ['*', 'file', text, 'end'],
      ].map((segments) => joinEscaped(segments.map((each) => (each === '*' ? each : escapeSegment(each))))),
    );
    await write(store, { holds: names.map((name) => hold(name)), onces: names.map((name) => once(name)) });
    for (const method of ['pageOfHolds', 'pageOfOnces'] as const) {
      const find = async (text: string, whole: boolean) =>
        namesOf(await store.ledger[method]({ ...all, names: searchFor(text, whole) }));
      for (const name of names) {
        const shown = visible(displayName(name));
        for (const pasted of [shown, shown.normalize('NFC'), shown.normalize('NFD'), displayName(name)]) {
          const found = (await find(pasted, true)).map((resource) => ({ resource }));
          // A name that is shown as another's is stored has to give way to that one.
          const meant = names.includes(pasted) ? pasted : name;
          expect(found, pasted).toContainEqual({ resource: name });
          expect(closest(pasted, found), pasted).toEqual([{ resource: meant }]);
          expect(await find(pasted, false), pasted).toContain(name);
        }
      }
      expect(await find('%', false)).toEqual([]);
      expect(await find('pay/two ', false)).toEqual(['pay/two  spaces']);
      expect(await find('pay/😀', false)).toEqual(['pay/😀']);
    }
  });
});
