import { copyFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { openAudit } from '../../app/audit/audit.js';
import { auditSettings } from '../../app/audit/settings.js';
import { systemClock } from '../../app/base/clock.js';
import { inspectPostgres } from '../../app/store/postgres/inspect.js';
import { migrateStore } from '../../app/store/postgres/migrate.js';
import { Peers } from '../../app/store/postgres/peers.js';
import { storeShape } from '../../app/store/settings.js';
import { sampleEntries, sampleId } from '../audit/sample.js';
import { scratch } from '../support/scratch.js';
import { hold, load, once, open, usePostgres, write } from './stores.js';

const postgres = usePostgres();

/** A connection of the test's own. */
async function session(url: string) {
  const client = new pg.Client(url);
  await client.connect();
  onTestFinished(() => client.end());
  return async (text: string) => (await client.query(text)).rows;
}

test('a round waits for its own scope, and for no other', async () => {
  const url = await postgres.newDatabase();
  const [store, sql] = [await open(url), await session(url)];
  await sql("BEGIN; SELECT pg_advisory_xact_lock(hashtextextended('busy', 0))");
  let finished = false;
  const blocked = Promise.resolve(write(store, { scope: 'busy' })).then(() => (finished = true));
  await expect.poll(() => sql('SELECT FROM pg_locks WHERE NOT granted')).toHaveLength(1);
  await write(store, { scope: 'free', entries: sampleEntries(0, 1) });
  expect([finished, store.ledger.partition('busy') === store.ledger.partition('free')]).toEqual([false, false]);
  await sql('COMMIT');
  await blocked;
});

test('a round is announced to the other gateways, and not to its own', async () => {
  const url = await postgres.newDatabase();
  const [one, other] = [await open(url), await open(url)];
  const heard = new Set<string>();
  one.ledger.watch(() => heard.add('one'));
  other.ledger.watch(() => heard.add('other'));
  await expect.poll(() => Promise.resolve(write(one)).then(() => [...heard])).toEqual(['other']);
});

test('a database that has lost committed rounds is not written to again', async () => {
  const url = await postgres.newDatabase();
  const [store, sql] = [await open(url), await session(url)];
  await write(store);
  await sql('DELETE FROM ringlock.scopes');
  await expect(write(store)).rejects.toThrow('lost committed rounds');
  await expect(write(store, { scope: 'another' })).rejects.toThrow('restart every gateway');
});

test('a call is counted against all of its quotas or none, until its window ends', async () => {
  const url = await postgres.newDatabase();
  const [one, other] = [(await open(url)).counts!, (await open(url)).counts!];
  const [wide, narrow] = [
    { key: 'wide', calls: 2 },
    { key: 'narrow', calls: 1 },
  ];
  expect(await one.count([wide, narrow], 60_000)).toBeUndefined();
  expect(await other.count([wide, narrow], 60_000)).toMatchObject({ full: 1 });
  expect(await other.count([wide], 60_000)).toBeUndefined();
  expect(await one.count([wide], 60_000)).toMatchObject({ full: 0 });
  await one.count([{ key: 'brief', calls: 1 }], 50);
  await expect.poll(() => other.count([{ key: 'brief', calls: 1 }], 50)).toBeUndefined();
});

test('a heartbeat lapses only by time for which it was watched', () => {
  const peers = new Peers(200);
  const lapsed = (now: number, reading = 7) =>
    peers.see([{ id: 'g', lapse_ms: 500, reading, gone: false }], now).length;
  expect([lapsed(0), lapsed(60_000), lapsed(60_200)]).toEqual([0, 0, 0]);
  peers.loseSight();
  expect([lapsed(70_000), lapsed(70_200), lapsed(70_400), lapsed(70_500)]).toEqual([0, 0, 0, 1]);
  expect(lapsed(70_600, 8)).toBe(0);
});

describe('opening', () => {
  test('needs no more than a user who owns the schema', async () => {
    const owner = await postgres.newDatabase();
    const [sql, url] = [await session(owner), owner.replace('//ringlock@', '//humble@')];
    await sql('CREATE ROLE humble LOGIN');
    expect(await inspectPostgres(url, scratch())).toMatchObject([{ level: 'fault', message: /create the schema/ }]);
    await sql('CREATE SCHEMA ringlock AUTHORIZATION humble');
    const store = await open(url);
    await write(store, { holds: [hold('x')] });
    expect(await inspectPostgres(url, store.dataDir)).toMatchObject([{ level: 'ok' }]);
  });

  test('refuses another database, a newer format and another encoding, and changes none of them', async () => {
    const [url, other] = [await postgres.newDatabase(), await postgres.newDatabase()];
    const { dataDir, close } = await open(url);
    await close();
    await expect(open(other, { dataDir })).rejects.toThrow('not the database that this gateway has been using');
    expect(await (await session(other))("SELECT FROM pg_namespace WHERE nspname = 'ringlock'")).toEqual([]);
    await (await session(url))('UPDATE ringlock.site SET format = 99');
    await expect(open(url, { dataDir })).rejects.toThrow('it has format 99');
    await expect(open(await postgres.newDatabase("ENCODING 'LATIN1'"))).rejects.toThrow('must be UTF8');
  });

  test('takes any password from a variable, and never repeats it', async () => {
    vi.stubEnv('PASSWORD', 'p@ss/w#rd');
    onTestFinished(() => void vi.unstubAllEnvs());
    const given = postgres
      .server()
      .url.replace('@', ':${PASSWORD}@')
      .replace(/postgres$/, 'absent');
    const store = storeShape.store.parse(given);
    expect(new pg.Client(store).password).toBe('p@ss/w#rd');
    const message = await open(store!).catch(String);
    expect(message).toContain('database "absent" does not exist');
    expect(JSON.stringify([message, await inspectPostgres(store!, scratch())])).not.toMatch(/p(@|%40)ss/);
  });
});

describe('moving a SQLite store', () => {
  const auditOf = ({ audit, dataDir }: Awaited<ReturnType<typeof open>>) =>
    openAudit({ storage: audit, dataDir, settings: auditSettings.parse({}), log: console });

  async function filled(rows: number) {
    const dataDir = scratch();
    const file = join(dataDir, 'ledger.db');
    const store = await open(file, { dataDir });
    const audit = await auditOf(store);
    const onces = Array.from({ length: rows }, (_, index) => once(`o${index}`, { answer: `${index}` }));
    await write(store, { onces, entries: sampleEntries(0, rows) });
    const certificate = await audit.certificate(sampleId(0));
    await audit.close();
    await store.close();
    return { file, dataDir, certificate };
  }

  test('keeps every row and proof, and can be run again if it was stopped after its commit', async () => {
    const [url, { file, dataDir, certificate }] = [await postgres.newDatabase(), await filled(1300)];
    const { retired } = await migrateStore(file, url, systemClock);
    copyFileSync(retired, file);
    expect(await migrateStore(file, url, systemClock)).toEqual({ retired });

    const store = await open(url, { dataDir });
    expect(await store.ledger.listOnces({ limit: 2000 })).toHaveLength(1300);
    expect((await load(store, { onces: ['o1299'] })).onces).toEqual([once('o1299', { answer: '1299' })]);
    const audit = await auditOf(store);
    expect(await audit.certificate(sampleId(0))).toEqual(certificate);
    expect((await audit.search({ agent: 'agent-3' }, 99)).entries).toHaveLength(42);
    await audit.close();
  });

  test('changes nothing if the database already has a history of the scope', async () => {
    const [url, { file, dataDir }] = [await postgres.newDatabase(), await filled(3)];
    const store = await open(url);
    await write(store);
    await expect(migrateStore(file, url, systemClock)).rejects.toThrow('cannot be merged');
    expect([await store.audit.others(), readdirSync(dataDir).includes('site')]).toEqual([[], false]);
    expect((await load(await open(file, { dataDir }), { onces: ['o2'] })).onces).toHaveLength(1);
  });
});

test("a dead gateway's clock is kept past its hour while an approval waits on it", async () => {
  const url = await postgres.newDatabase();
  const { records } = await open(url, { lapse: 1 });
  const sql = await session(url);
  await records.swap('approval', 'key', undefined, JSON.stringify({ since: { clock: 'asker', ms: 0 } }));
  await sql("INSERT INTO ringlock.gateways SELECT unnest('{asker,idler}'::text[]), '', 1000, 7200000, 0");
  await expect.poll(() => sql('SELECT id FROM ringlock.gateways WHERE gone_at IS NOT NULL')).toEqual([{ id: 'asker' }]);
  expect(await records.elapsed({ clock: 'asker', ms: 0 })).toBeGreaterThanOrEqual(7_200_000);
});
