// What makes a view and what needs one, through real dbhub, with the catalogue and without it.
import { afterAll, describe, expect, test } from 'vitest';
import { callsIn, follow, outcome } from '../rules/follow.js';
import { inRepo } from '../support/paths.js';
import { startPostgres } from '../support/postgres.js';
import { dbhub, sqlAgents } from './dbhub.js';

const postgres = await startPostgres();
afterAll(postgres.close);

const accounts = `DROP TABLE IF EXISTS accounts, jobs CASCADE;
  CREATE TABLE accounts (id int PRIMARY KEY, slug text, email text, balance int, version int DEFAULT 0, data jsonb);
  INSERT INTO accounts SELECT id, 's' || id, 'e' || id, 100, 0, '{}' FROM generate_series(1, 3) id;
  CREATE TABLE jobs (id int PRIMARY KEY, state text, worker text);
  INSERT INTO jobs SELECT generate_series(1, 9), 'free'`;

describe.each([
  ['with the catalogue', { database: postgres.url }],
  ['without it', {}],
])('%s', (_, settings) => {
  test('only what was shown is a view, and each refusal gives the statement that clears it', async () => {
    await postgres.query(accounts);
    const { a, b } = await sqlAgents({ ...dbhub(postgres.url), ...settings });
    const byId = 'SELECT id, balance FROM accounts WHERE id = 1';
    const bySlug = "SELECT balance FROM accounts WHERE slug = 's1' LIMIT 1000";
    for (const [read, where, exact] of [
      ['SELECT email FROM accounts WHERE id = 1', 'id = 1', byId],
      ['SELECT balance + 1, length(balance::text) FROM accounts WHERE id = 1', 'id = 1', byId],
      ["SELECT balance FROM accounts WHERE id = 1 AND slug = 'other'", 'id = 1', byId],
      ['SELECT x.balance FROM accounts x JOIN jobs j ON j.id < 0 WHERE x.id = 1', 'id = 1', byId],
      ['SELECT * FROM accounts x, (SELECT 1 AS balance) y WHERE x.id = 1', 'id = 1', byId],
      ['SELECT *, 1 AS balance FROM accounts WHERE id = 1', 'id = 1', byId],
      ['SELECT balance FROM nowhere.accounts WHERE id = 1', 'id = 1', byId],
      ['SELECT balance, nothing FROM accounts WHERE id = 1', 'id = 1', byId],
      ['SELECT balance FROM accounts WHERE id = 1 AND id IN (SELECT id FROM nowhere)', 'id = 1', byId],
      ["SELECT * FROM accounts WHERE slug = 's1'", 'id = 1', byId],
      ['SELECT * FROM accounts WHERE id BETWEEN 1 AND 2', 'id = 1', byId],
      ['SELECT * FROM accounts', 'id = 1', byId],
      ["SELECT * FROM accounts WHERE slug = 's2'", "slug = 's1'", bySlug],
      ["SELECT email FROM accounts WHERE slug = 's1'", "slug /* ; */ = 's1' RETURNING id", bySlug],
      ['SELECT * FROM accounts ORDER BY id DESC LIMIT 1', "slug = 's1'", bySlug],
    ]) {
      const write = `UPDATE accounts SET balance = 7 WHERE ${where}`;
      await a(exact);
      expect(outcome(await b('UPDATE accounts SET balance = balance + 1 WHERE id = 1'))).toBe('done');
      await a(read);
      const refusal = await a(write);
      expect([read, outcome(refusal), callsIn(refusal.text)]).toEqual([
        read,
        'stale',
        [['execute_sql', { sql: exact }]],
      ]);
      await follow(a, refusal);
      expect(outcome(await a(write)), read).toBe('done');
    }

    for (const read of [
      "SELECT balance FROM accounts WHERE id = '1' AND slug = 's1'",
      'WITH one AS (SELECT * FROM accounts WHERE id IN (1, 2)) SELECT balance FROM one',
      'SELECT to_jsonb(x) FROM accounts x WHERE x.id = 1; SELECT 1',
      'UPDATE accounts SET balance = balance + 0 WHERE id = 1 RETURNING balance',
    ]) {
      await b('UPDATE accounts SET balance = balance + 1 WHERE id = 1');
      await a(read);
      expect(outcome(await a('UPDATE accounts SET balance = 7 WHERE id = 1')), read).toBe('done');
    }

    await b('UPDATE accounts SET balance = balance + 1; DELETE FROM jobs WHERE id = 9');
    const batch = 'UPDATE accounts SET balance = 1 WHERE id IN (2, 3); DELETE FROM jobs WHERE id = 9';
    const refusal = await a(batch);
    expect(await follow(a, refusal)).toHaveLength(2);
    expect(refusal.text).toMatch(/^Also out of date: .*"accounts\/id=3.*"jobs\/id=9"\.$/m);
    expect(outcome(await a(batch))).toBe('done');
  });

  test('statements that check or derive their values only queue, and those that change no row make nobody stale', async () => {
    await postgres.query(accounts);
    // No second look, which would hide a change that was recorded in error.
    const { a, b, c } = await sqlAgents({ ...dbhub(postgres.url), ...settings, recheck: false });
    const claim = "SELECT id FROM jobs WHERE state = 'free' LIMIT 1 FOR UPDATE SKIP LOCKED";
    for (const sql of [
      'UPDATE accounts SET balance = balance + 1 WHERE id = 1',
      "UPDATE accounts SET balance = greatest(balance - 1, 0), email = email || '!' WHERE slug = 's1'",
      'UPDATE accounts SET balance = 5 WHERE id = 1 AND balance = 100',
      'UPDATE accounts SET balance = 5, version = version + 1 WHERE id = 1 AND version = 0',
      'INSERT INTO accounts AS x (id, balance) VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET balance = x.balance + excluded.balance',
      `UPDATE jobs SET state = 'taken', worker = 'w' WHERE id = (${claim})`,
      `WITH next AS (${claim}) DELETE FROM jobs USING next WHERE jobs.id = next.id`,
    ]) {
      await a('SELECT * FROM accounts WHERE id = 1');
      await b('SELECT * FROM accounts WHERE id = 1');
      expect([outcome(await b(sql)), outcome(await a(sql))], sql).toEqual(['done', 'done']);
    }
    for (const sql of [
      'UPDATE accounts SET balance = CASE id WHEN 1 THEN 5 ELSE balance END WHERE id = 1',
      'UPDATE accounts SET balance = coalesce(5, balance) WHERE id = 1',
      `UPDATE accounts SET data = data || '{"a": 1}' WHERE id = 1`,
      "UPDATE accounts SET balance = 5 WHERE id = 1 AND slug = 's1'",
      "UPDATE accounts SET balance = 5, slug = 'paid' WHERE id = 1 AND slug = 's1'",
      'UPDATE accounts SET balance = 5, slug = now() WHERE id = 1 AND slug IS NULL',
      `INSERT INTO accounts AS x (id, data) VALUES (1, '{"a": 1}') ON CONFLICT (id) DO UPDATE SET data = x.data || excluded.data`,
      'DROP INDEX IF EXISTS nothing; UPDATE accounts SET balance = 5 WHERE id = 1',
    ]) {
      await a('SELECT * FROM accounts WHERE id = 1');
      await b('SELECT * FROM accounts WHERE id = 1');
      await b(`UPDATE accounts SET balance = balance + 1, data = '{"a": 2}', slug = 's1' WHERE id = 1`);
      await a('SELECT * FROM accounts WHERE id = 2');
      expect(outcome(await a(sql)), sql).toBe('stale');
    }

    await a('SELECT * FROM accounts WHERE id = 2');
    for (const [sql, runs] of [
      ['selct 1', false],
      ['ANALYZE', true],
      ['VACUUM accounts', true],
      ['CREATE VIEW rich AS SELECT * FROM accounts WHERE balance > 5; SELECT * FROM rich', true],
      ['DROP VIEW rich', true],
      ['CREATE INDEX ON accounts (email)', true],
      ["COMMENT ON TABLE accounts IS 'x'", true],
      ['ALTER TABLE accounts ADD note text', true],
      ['UPDATE accounts SET balance = balance / 0', false],
      ['INSERT INTO accounts (id) VALUES (2)', false],
      ['UPDATE accounts SET balance = balance + 1 WHERE id = 2; SELECT no_such_function()', false],
    ] as const) {
      await c('SELECT * FROM accounts WHERE id = 2');
      expect(outcome(await c(sql)), sql).toMatch(runs ? 'done' : /^failed/);
      expect(outcome(await a('DELETE FROM accounts WHERE id = 2 AND false')), sql).toBe('done');
    }

    // dbhub sends statements one by one, so these fail after their change has been committed.
    for (const fault of ['SELECT 1 / 0', 'selct']) {
      await a('SELECT * FROM accounts WHERE id = 2');
      await c('SELECT * FROM accounts WHERE id = 2');
      expect(outcome(await c(`UPDATE accounts SET balance = balance + 1 WHERE id = 2; COMMIT; ${fault}`))).toMatch(
        /^failed/,
      );
      expect(outcome(await a('UPDATE accounts SET balance = 0 WHERE id = 2')), fault).toBe('stale');
    }
  });
});

const other = (kind: string) => ({
  command: process.execPath,
  args: [inRepo('test/sql/others.mjs'), kind, postgres.url],
  rules: 'postgres-generic',
});
const read = 'SELECT balance FROM accounts WHERE id = 1';
const [add, write] = ['balance + 1', '7'].map((value) => `UPDATE accounts SET balance = ${value} WHERE id = 1`);

test("postgres-mcp's errors and hidden results are no views, and what its explain runs is claimed", async () => {
  await postgres.query(accounts);
  const { a, b } = await sqlAgents(other('postgres-mcp'));
  for (const sql of [read.replace('balance', 'balance, nothing'), `${read}; SELECT 1`, `BEGIN; ${read}; COMMIT`]) {
    await b(add);
    expect(outcome(await a(sql))).toBe('done');
    expect(outcome(await a(write)), sql).toBe('stale');
  }
  await a(`SELECT 1; ${read}`);
  expect((await b(add.replace('+ 1', '/ 0'))).text).toBe('Error: division by zero');
  await b.call('explain_query', { sql: add });
  expect(outcome(await a(write))).toBe('done');

  for (const args of [{ sql: `SELECT 1; ${add}` }, { sql: add, analyze: true }]) {
    await b.call('explain_query', args);
    expect(await postgres.query(read)).toEqual([{ balance: 8 }]);
    const refusal = await a.call('explain_query', { sql: write, analyze: true });
    expect(callsIn(refusal.text)).toEqual([['execute_sql', { sql: read.replace('balance', 'id, balance') }]]);
    await follow(a, refusal);
    expect(outcome(await a(write))).toBe('done');
  }
});

test("all of Neon's ways to write are claimed, and a refusal's call goes to the same branch", async () => {
  await postgres.query(accounts);
  const { a, b } = await sqlAgents(other('neon'));
  const place = { projectId: 'p', branchId: 'br' };
  for (const [tool, args, writes] of [
    ['explain_sql_statement', { sql: add }, true],
    ['explain_sql_statement', { sql: add, analyze: false }, false],
    ['complete_database_migration', { migrationSql: add }, true],
    ['complete_database_migration', { migrationSql: add, applyChanges: false }, false],
    ['reset_from_parent', { branchIdOrName: 'br' }, true],
  ] as const) {
    expect(outcome(await b.call(tool, args))).toBe('done');
    const send = () => a.call('run_sql_transaction', { ...place, sqlStatements: [write] });
    const result = await send();
    expect(outcome(result), tool).toBe(writes ? 'stale' : 'done');
    if (!writes) continue;
    expect(callsIn(result.text)[0][1]).toMatchObject(place);
    await follow(a, result);
    expect(outcome(await send())).toBe('done');
  }
});
