import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ringlockIn } from '../support/cli.js';
import { adminToken, startGateway, writeConfig } from '../support/gateway.js';
import { type Postgres, startPostgres } from '../support/postgres.js';
import { scratch } from '../support/scratch.js';
import {
  askVerdict,
  changeTools,
  config,
  fixture,
  furnish,
  type Gateway,
  onBoot,
  postgresProgram,
  readJson,
  runsIn,
  startedAt,
} from './site.js';

type Kind = 'sqlite' | 'postgres';
type Opened = Gateway & { folder: string };

const dayMs = 86_400_000;
const succeeded = { status: 0, stderr: '' };

/** What the released gateway said just before it was killed. */
const seenIn = (kind: Kind) => readJson(fixture(`${kind}/seen.json`));
const exportOf = (kind: Kind) => gunzipSync(readFileSync(fixture(`${kind}/export.jsonl.gz`))).toString();
const recordsOf = (lines: string) => JSON.parse(`[${lines.trim().replaceAll('\n', ',')}]`);

/** The release listed by name. */
const byName = (rows) =>
  rows.toSorted((one, other) => (`${one.scope} ${one.resource}` < `${other.scope} ${other.resource}` ? -1 : 1));

/** One more tool has changed since the release ran, which only its stored pin can show. */
function open(folder: string, settings = {}, via: string[] = []) {
  changeTools(folder, ['get_hours', 'get_news', 'get_stock']);
  return startGateway({ ...config, ...settings }, { folder, via });
}

async function expectHolds(gateway: Opened, kind: Kind) {
  const holds = async () => byName((await gateway.api('/holds')).holds);
  const expected = seenIn(kind).holds.map(({ remaining_ms, ...hold }) => ({
    ...hold,
    ...(remaining_ms !== undefined && hold.kind !== 'once' && { remaining_ms: expect.any(Number) }),
    ...(hold.state === 'running' && { state: 'unknown', since: expect.any(Number) }),
  }));
  await expect.poll(holds).toMatchObject(expected);
  // An unknown `once` waits for an operator, and so shows no time left.
  for (const { remaining_ms } of (await holds()).filter(({ kind }) => kind !== 'once')) {
    expect(remaining_ms).toBeGreaterThan(dayMs - 600_000);
    expect(remaining_ms).toBeLessThanOrEqual(dayMs);
  }

  const b = await gateway.agent('b', 'shop');
  for (const [tool, id, reason, holder] of [
    ['start_build', 'kept', 'held', 'c'],
    ['start_build', 'complete', 'held', 'd'],
    ['set_cart', 'lost', 'unknown', 'a'],
    ['set_cart', 'running', 'unknown', 'a'],
    ['pay', 'lost', 'unknown', 'a'],
    ['pay', 'running', 'unknown', 'a'],
  ])
    expect((await b.call(tool, { id })).verdict, `${tool} ${id}`).toMatchObject({ reason, holder });
}

async function expectOnces(gateway: Opened, kind: Kind) {
  const { onces, paid, failed, error } = seenIn(kind);
  expect(byName((await gateway.api('/once')).onces)).toMatchObject(onces);
  const [a, b] = [await gateway.agent('a', 'shop'), await gateway.agent('b', 'shop')];
  const payment = { id: 'paid', amount: 5, card: 'not a card' };
  expect(await a.call('pay', payment)).toMatchObject({ text: paid, isError: false, verdict: { replayed: true } });
  expect(await a.call('pay', { id: 'failed', end: 'failure' })).toMatchObject({ text: failed, isError: true });
  await expect(a.call('pay', { id: 'error', end: 'error' })).rejects.toThrow(error);
  expect((await a.call('pay', { ...payment, amount: 6 })).verdict.reason).toBe('spent');
  expect((await b.call('pay', payment)).verdict.reason).toBe('spent');
  expect((await a.call('pay', { id: 'unsettled', end: 'crash' })).verdict.reason).toBe('unknown');
  expect(await askVerdict(gateway, 'b')).toMatchObject({ consistent: false, holder: 'a', conflicting_with: 'a-1' });
}

async function expectHistory(gateway: Opened) {
  const b = await gateway.agent('b', 'shop');
  expect((await b.call('set_cart', { id: 'changed' })).verdict).toMatchObject({ reason: 'stale', holder: 'a' });
  expect((await b.call('set_page', { id: 'home', etag: 'v1' })).verdict.reason).toBe('spent');
}

async function expectPins(gateway: Opened, kind: Kind) {
  const b = await gateway.agent('b', 'shop');
  const names = (await b.client.listTools()).tools.map(({ name }) => name);
  expect(names).toContain('get_hours');
  for (const tool of ['get_news', 'get_stock']) expect((await b.call(tool)).verdict?.reason, tool).toBe('drift');
  expect(await gateway.api('/drift')).toMatchObject([...seenIn(kind).drift, { tool: 'get_stock' }]);
}

/** What was refused goes through once the agent, or an operator, has done what the refusal asked. */
async function expectWorkResumes(gateway: Opened) {
  const [b, d] = [await gateway.agent('b', 'shop'), await gateway.agent('d', 'shop')];
  await b.call('get_cart', { id: 'changed' });
  await d.call('get_hours', { id: 'next' });
  await gateway.api('/holds/release', { scope: 'shop', resource: 'build/kept' });
  for (const resource of ['payment/running', 'payment/unsettled'])
    await gateway.api('/holds/settle', { scope: 'shop', resource, outcome: 'not_applied' });
  await gateway.api('/once/reopen', { scope: 'shop', resource: 'payment/failed' });
  await expect.poll(async () => (await gateway.api('/holds?prefix=build/')).holds).toEqual([]);
  for (const call of ['set_cart changed', 'start_build complete', 'pay running', 'pay unsettled', 'pay failed']) {
    const [tool, id] = call.split(' ');
    expect(await b.call(tool, { id }), call).toMatchObject({ isError: false });
    expect(runsIn(gateway.folder).at(-1)).toBe(call);
  }
}

async function expectLogExtended(gateway: Opened, kind: Kind) {
  const [, ...released] = recordsOf(exportOf(kind));
  const headers = { authorization: `Bearer ${adminToken}` };
  const exported = await (await fetch(`${gateway.url}/api/export`, { headers })).text();
  const [, ...present] = recordsOf(exported);
  expect(present.slice(0, released.length)).toEqual(released);
  expect(present.length).toBeGreaterThan(released.length);
  writeFileSync(join(gateway.folder, 'log.jsonl'), exported);
  const trusted = ['--key', fixture(`${kind}/key.txt`), '--since', fixture(`${kind}/checkpoint.txt`)];
  expect(await ringlockIn(gateway.folder)('audit', 'verify', 'log.jsonl', ...trusted)).toMatchObject(succeeded);

  // These two go through the stored index.
  const { proof, ...entry } = readJson(fixture(`${kind}/certificate.json`));
  expect(await gateway.api(`/certificates/${entry.id}`)).toMatchObject({ ...entry, proof: { index: proof.index } });
  const found = await gateway.api('/certificates?agent=b&reason=stale&resource=cart/changed');
  expect(found.entries.at(-1)).toMatchObject({ index: proof.index, entry });
}

async function expectWhole(gateway: Opened, kind: Kind) {
  await expectHolds(gateway, kind);
  await expectOnces(gateway, kind);
  await expectHistory(gateway);
  await expectPins(gateway, kind);
  expect(runsIn(gateway.folder)).toEqual([]);
  await expectWorkResumes(gateway);
  await expectLogExtended(gateway, kind);
}

async function expectApprovalsKept(gateway: Opened, kind: Kind) {
  const [{ expires_in: _, ...waiting }] = seenIn(kind).approvals;
  expect(await gateway.api('/approvals')).toMatchObject([waiting]);
  const a = await gateway.agent('a', 'shop');
  expect(await a.call('refund', { id: 'deny' })).toMatchObject({ isError: true });
  // Had the denial been lost, that call would now be waiting too.
  expect(await gateway.api('/approvals')).toHaveLength(1);
  await gateway.api(`/approvals/${waiting.token}`, { decision: 'approve' });
  for (const id of ['approve', 'waiting']) expect(await a.call('refund', { id }), id).toMatchObject({ isError: false });
}

async function expectApprovalsEnded(gateway: Opened) {
  const [{ token }] = seenIn('sqlite').approvals;
  expect(await gateway.api('/approvals')).toEqual([]);
  await expect(gateway.api(`/approvals/${token}`, { decision: 'approve' })).rejects.toThrow('404');
  const a = await gateway.agent('a', 'shop');
  const { verdict } = await a.call('refund', { id: 'approve' });
  expect(verdict.reason).toBe('approval');
  await gateway.api(`/approvals/${verdict.approval}`, { decision: 'approve' });
  expect(await a.call('refund', { id: 'approve' })).toMatchObject({ isError: false });
}

describe('the released SQLite store', () => {
  const unpacked = () => furnish(scratch(), 'sqlite/data.tar.gz');

  test('is whole after a restart', async () => {
    const folder = unpacked();
    const gateway = await open(folder, {}, onBoot(folder, 'first', startedAt + 60));
    await expectWhole(gateway, 'sqlite');
    await expectApprovalsKept(gateway, 'sqlite');
  });

  test('is whole after a reboot, but for its approvals', async () => {
    const folder = unpacked();
    // By this clock, every stored deadline is long past.
    const gateway = await open(folder, {}, onBoot(folder, 'second', 10_000_000));
    await expectWhole(gateway, 'sqlite');
    await expectApprovalsEnded(gateway);
  });

  test('is read by the commands, with no gateway', async () => {
    const ringlock = ringlockIn(unpacked());
    const list = async (what: string) =>
      JSON.parse((await ringlock(what, '--config', 'ringlock.yaml', '--json')).stdout);
    const { holds, onces, drift } = seenIn('sqlite');
    expect(byName((await list('holds')).holds)).toMatchObject(holds.map(({ resource, call }) => ({ resource, call })));
    expect(byName((await list('once')).onces)).toMatchObject(onces);
    expect(await list('drift')).toMatchObject(drift);
    expect(await list('approvals')).toEqual([]);
  });

  test('is known by its marker to have lost its write-ahead log', async () => {
    const folder = unpacked();
    writeFileSync(join(folder, 'data/ledger.db-wal'), '');
    await expect(open(folder)).rejects.toThrow('gone back');
  });

  test('is whole once restored from its backup', async () => {
    const folder = furnish(scratch(), 'sqlite/backup.tar.gz');
    mkdirSync(join(folder, 'data'));
    expect(await ringlockIn(folder)('restore', 'backup', '--config', 'ringlock.yaml')).toMatchObject(succeeded);
    const gateway = await open(folder);
    await expectWhole(gateway, 'sqlite');
    await expectApprovalsEnded(gateway);
  });
});

describe('on PostgreSQL', () => {
  let postgres: Postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres.close());

  async function newDatabase(name: string) {
    await postgres.query(`CREATE DATABASE ${name}`);
    return postgres.url.replace(/postgres$/, name);
  }

  test('the released dump is whole', async () => {
    const store = await newDatabase('restored');
    execFileSync(postgresProgram('pg_restore'), ['--dbname', store, fixture('postgres/ringlock.dump')]);
    const gateway = await open(furnish(scratch(), 'postgres/data.tar.gz'), { store });
    await expectWhole(gateway, 'postgres');
    await expectApprovalsKept(gateway, 'postgres');
  });

  test('the released data folder refuses another database', async () => {
    const folder = furnish(scratch(), 'postgres/data.tar.gz');
    await expect(open(folder, { store: await newDatabase('other') })).rejects.toThrow('not the database');
  });

  test('the released SQLite store is whole once migrated', async () => {
    const store = await newDatabase('migrated');
    const folder = furnish(scratch(), 'sqlite/data.tar.gz');
    writeConfig(folder, { ...config, store });
    expect(await ringlockIn(folder)('store', 'migrate')).toMatchObject(succeeded);
    const gateway = await open(folder, { store });
    await expectWhole(gateway, 'sqlite');
    await expectApprovalsEnded(gateway);
  });
});
