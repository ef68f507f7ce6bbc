// How the gateway keeps up with a database, and what it does when it cannot.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { homeWith } from '../import/home.js';
import { follow, outcome } from '../rules/follow.js';
import { outputOf, ringlockIn } from '../support/cli.js';
import { startPostgres } from '../support/postgres.js';
import { dbhub, sqlAgents } from './dbhub.js';

const postgres = await startPostgres();
afterAll(postgres.close);

const tables = `DROP SCHEMA public CASCADE; CREATE SCHEMA public;
  CREATE TABLE t (id serial PRIMARY KEY, slug text, n int DEFAULT 0, m int DEFAULT 0);
  INSERT INTO t (slug) VALUES ('a'), ('b'); CREATE TABLE totals AS SELECT id, 0 AS n FROM generate_series(1, 2) id;
  CREATE FUNCTION counted() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN UPDATE totals SET n = n + 1 WHERE id = 1; RETURN NULL; END $$`;
const trigger = 'CREATE TRIGGER counted AFTER UPDATE ON t EXECUTE FUNCTION counted()';
const add = 'UPDATE t SET n = n + 1 WHERE id = 1';
const total = (id: number) => [`SELECT n FROM totals WHERE id = ${id}`, `UPDATE totals SET n = 0 WHERE id = ${id}`];

async function agents(settings: object = {}) {
  await postgres.query(tables);
  return sqlAgents({ ...dbhub(postgres.url), database: postgres.url, ...settings });
}

test('a write that waited behind DDL is claimed by what that DDL made', async () => {
  const { gateway, a, b, c } = await agents();
  const blocker = new pg.Client(postgres.url);
  await blocker.connect();
  onTestFinished(() => blocker.end());
  const [read, write] = total(1);
  await a(read);
  await blocker.query('BEGIN; LOCK t');
  const holds = async () => (await gateway.api('/holds')).holds.map(({ state }) => state).sort();
  const made = c(trigger);
  await expect.poll(holds).toEqual(['running']);
  const added = b(add);
  await expect.poll(holds).toEqual(['running', 'waiting']);
  await blocker.query('COMMIT');
  expect([outcome(await made), outcome(await added), outcome(await a(write))]).toEqual(['done', 'done', 'stale']);
});

test('a change around the gateway is followed, and history survives a new key or name', async () => {
  const { a, b } = await agents();
  const claims = async (sql: string) => (await b(sql)).verdict.resource;
  await a("SELECT n FROM t WHERE slug = 'a'");
  expect(await claims(add)).toBe('t/id=1/n');
  for (const [change, table] of [
    ['ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (slug)', 't'],
    ['ALTER TABLE t RENAME TO u', 'u'],
  ]) {
    await postgres.query(change);
    await expect.poll(() => claims(`UPDATE ${table} SET m = m + 1 WHERE slug = 'b'`)).toBe(`${table}/slug=b/m`);
    const write = `UPDATE ${table} SET n = 0 WHERE slug = 'a'`;
    const refusal = await a(write);
    expect(outcome(refusal), change).toBe('stale');
    await follow(a, refusal);
    await b(`UPDATE ${table} SET n = n + 1 WHERE slug = 'a'`);
  }
});

test('a view that a wide change has not touched costs no retry, unless its actor has written since', async () => {
  const { gateway, a, b } = await agents();
  await b(trigger);
  const tries = async ([read, write]: string[], between = '') => {
    await a(read);
    if (between) await a(between);
    await b(add);
    return outcome(await a(write));
  };
  expect([await tries(total(2)), await tries(total(1))]).toEqual(['done', 'stale']);
  // The row ends as A read it, but A builds on its own change, which B has undone.
  expect(await tries(total(1), 'UPDATE totals SET n = n - 1 WHERE id = 1')).toBe('stale');
  const { entries } = await gateway.api('/certificates?decision=deny');
  expect(entries.map(({ entry }) => entry.reason)).toEqual(['stale', 'stale']);
});

test('with recheck off, no query is sent again', async () => {
  const { a, b } = await agents({ recheck: false });
  const [read, write] = total(2);
  await b(trigger);
  await a(read);
  await b(add);
  expect(outcome(await a(write))).toBe('stale');
});

test('a row that was missing may have been inserted since, and a guard counts only if it was changed', async () => {
  const { a, b } = await agents({ recheck: false });
  for (const where of ['id = 1', 'id = 3', 'id = 4 AND n >= 0']) await a(`SELECT * FROM t WHERE ${where}`);
  await b("INSERT INTO t (slug, n) VALUES ('c', 5), ('d', 5)");
  expect(outcome(await a('UPDATE t SET n = 1 WHERE id = 1'))).toBe('done');
  expect(outcome(await a('UPDATE t SET n = 1 WHERE id = 3'))).toBe('stale');
  expect(outcome(await a('UPDATE t SET n = 1 WHERE id = 4 AND n >= 0'))).toBe('stale');

  const take = (n: number) => `UPDATE t SET slug = 'taken', n = ${n} WHERE id = 2 AND slug = 'b'`;
  await b('UPDATE t SET n = 5 WHERE id = 2');
  expect(outcome(await a(take(1)))).toBe('stale');
  expect([outcome(await b(take(6))), outcome(await a(take(1)))]).toEqual(['done', 'done']);
  expect(await postgres.query('SELECT n FROM t WHERE id = 2')).toEqual([{ n: 6 }]);
  await b("UPDATE t SET slug = 'b' WHERE id = 2 AND slug = 'taken'");
  expect(outcome(await a(take(1)))).toBe('stale');

  // A has the version from somewhere, but has never read it here.
  await b('UPDATE t SET m = m + 1 WHERE id = 2');
  await a('SELECT n FROM t WHERE id = 2');
  await b('UPDATE t SET n = n + 1 WHERE id = 2');
  expect(outcome(await a('UPDATE t SET n = 7, m = 2 WHERE id = 2 AND m = 1'))).toBe('stale');
});

test('a refusal can be cleared under another search path, without the right to read, and after DDL in its call', async () => {
  await postgres.query(`${tables}; CREATE ROLE clerk LOGIN; CREATE SCHEMA IF NOT EXISTS shop; GRANT ALL ON SCHEMA public, shop TO clerk;
    CREATE TABLE shop.totals AS TABLE totals; CREATE TABLE shop.own AS TABLE totals; ALTER TABLE totals OWNER TO clerk;
    GRANT ALL ON shop.totals, shop.own TO clerk; GRANT SELECT (id), UPDATE ON t TO clerk`);
  onTestFinished(() => postgres.query('DROP SCHEMA shop CASCADE').then(() => {}));
  const url = postgres.url.replace('ringlock@', 'clerk@');
  const { a, b } = await sqlAgents({ ...dbhub(url), database: url });
  const inShop = (table: string) =>
    `BEGIN; SET LOCAL search_path = shop; UPDATE ${table} SET n = 0 WHERE id = 1; COMMIT`;
  const adding = (table: string) => `UPDATE ${table} SET n = n + 1 WHERE id = 1`;
  for (const [change, decoy, write] of [
    [adding('shop.own'), 'SELECT n FROM own WHERE id = 1', inShop('own')],
    [adding('shop.totals'), 'SELECT n FROM totals WHERE id = 1', inShop('totals')],
    ['UPDATE t SET n = 1 WHERE id = 1', 'SELECT n, m FROM t WHERE id = 1', 'UPDATE t SET n = 2 WHERE id = 1'],
    [
      adding('public.totals'),
      'SELECT 1',
      'CREATE TEMP TABLE x AS SELECT 1 AS id; UPDATE public.totals t SET n = 5 FROM x WHERE x.id = t.id',
    ],
    [
      adding('public.totals'),
      'SELECT 1',
      'ALTER TABLE public.totals ADD z int; UPDATE public.totals SET z = 1, n = 1 WHERE z IS NULL',
    ],
  ]) {
    expect(outcome(await b(change)), change).toBe('done');
    await a(decoy);
    const refusal = await a(write);
    expect(outcome(refusal), write).toBe('stale');
    await follow(a, refusal);
    expect(outcome(await a(write)), write).toBe('done');
  }
});

test('while the catalogue cannot be read, writes claim the database and an alarm says why', async () => {
  const database = postgres.url.replace('ringlock@', 'reader:s3cret@');
  const { gateway, a, b } = await agents({ database, recheck: false });
  const alarms = async () => (await gateway.api('/health')).alarms.join();
  const doctor = () => ringlockIn(gateway.folder)('doctor', '--config', gateway.configFile);
  await expect.poll(alarms).toMatch(/catalogue.*db cannot be read.*role "reader" does not exist/);
  const { stdout } = await doctor();
  expect(stdout).toMatch(/the catalogue of db cannot be read.*"reader"/);
  expect(stdout + gateway.log.join()).not.toContain('s3cret');

  const [read, write] = total(2);
  expect((await a(read)).verdict).toBeUndefined();
  expect((await b(add)).verdict.resource).toBe('*');
  const refusal = await a(write);
  await follow(a, refusal);
  expect([outcome(refusal), outcome(await a(write))]).toEqual(['stale', 'done']);

  await postgres.query('CREATE ROLE reader LOGIN');
  await expect.poll(alarms).toBe('');
  expect((await b(add)).verdict.resource).toBe('t/id=1/n');
});

test("import takes the database from each server's own settings, if it can be read", async () => {
  await postgres.query(tables);
  const { command, args } = dbhub(postgres.url);
  const [script, secret] = [args[0], postgres.url.replace('ringlock@', 'ringlock:s3cret@')];
  const parts = { DB_TYPE: 'postgres', DB_HOST: '127.0.0.1', DB_PORT: `${postgres.port}`, DB_NAME: 'postgres' };
  const { project, text, ringlock } = homeWith({
    argument: { command, args: [script, '--dsn', secret] },
    joined: { command, args: [script, `--dsn=${secret}`] },
    variable: { command, args: [script], env: { DSN: secret } },
    parts: { command, args: [script], env: { ...parts, DB_USER: 'ringlock', DB_PASSWORD: 's3cret' } },
    file: { command, args: [script, '--config', 'one.toml'] },
    several: { command, args: [script, '--config', 'two.toml'] },
    far: {
      command,
      args: [script.replace(/node_modules.*/, 'sql/others.mjs'), 'mcp', postgres.url.replace(/\w+$/, 'none')],
    },
  });
  const source = (id: string) => `[[sources]]\nid = "${id}"\ndsn = "${secret}"\n`;
  writeFileSync(join(project, 'one.toml'), source('a'));
  writeFileSync(join(project, 'two.toml'), source('a') + source('b'));
  const output = await outputOf(ringlock('import', 'project/.mcp.json', '--wait', '100'));
  const { variables } = parse(text('private/secrets.yaml'));
  const urls = Object.values<any>(parse(text('ringlock.yaml')).upstreams).map(
    ({ database }) => variables[database?.slice(2, -1)],
  );
  expect(urls).toEqual([...Array(5).fill(secret), undefined, undefined]);
  expect(output).toMatch(/it has several databases[^]*its catalogue cannot be read \(database "none" does not exist\)/);
  expect(output + text('ringlock.yaml')).not.toContain('s3cret');

  const explained = ringlock(
    'rules',
    'explain',
    'postgres-generic',
    'execute_sql',
    JSON.stringify({ sql: total(1)[1] }),
    '--database',
    secret,
  );
  expect(await outputOf(explained)).toMatch(/totals\/id=1\/n\n[^]*SELECT id, n FROM totals WHERE id = 1/);
});
