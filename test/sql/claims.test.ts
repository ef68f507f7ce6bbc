// What a statement claims by a real catalogue. `!` marks a name that needs a view, and `~` one that is only held.
import { readFileSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { bundled, plan, rulesFrom } from '../rules/support.js';
import { inRepo } from '../support/paths.js';
import { startPostgres } from '../support/postgres.js';

const postgres = await startPostgres();
afterAll(postgres.close);

const trigger = (table: string, when: string, body: string) =>
  `CREATE TABLE ${table} (id int PRIMARY KEY, n int, at timestamptz);
   CREATE FUNCTION on_${table}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${body}; END $$;
   CREATE TRIGGER fired ${when} ON ${table} FOR EACH ROW EXECUTE FUNCTION on_${table}();`;

await postgres.query(`
  CREATE EXTENSION citext; CREATE EXTENSION postgres_fdw; CREATE SCHEMA shop;
  CREATE TABLE t (id int PRIMARY KEY, n int, m int); CREATE TABLE log (id serial PRIMARY KEY, n int);
  CREATE TABLE twin (id int PRIMARY KEY, n int); CREATE TABLE shop.twin (code text PRIMARY KEY, id int, n int);
  CREATE TABLE people (id uuid PRIMARY KEY, email citext UNIQUE, n int);
  CREATE TABLE pairs (a int, b char(4), n int, PRIMARY KEY (a, b));
  CREATE TABLE times (at timestamptz PRIMARY KEY, n int); CREATE TABLE loose (id int, n int);
  CREATE DOMAIN small AS int; CREATE DOMAIN smaller AS small; CREATE TABLE domained (no smaller PRIMARY KEY, n int);
  CREATE TABLE rounded (id numeric(5, -1) PRIMARY KEY, n int);
  CREATE TABLE doubled (base int, id int GENERATED ALWAYS AS (base * 2) STORED PRIMARY KEY, n int);
  CREATE TABLE whole (id int PRIMARY KEY, n int) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF whole DEFAULT;
  CREATE TABLE parent (id int PRIMARY KEY, n int); CREATE TABLE heir () INHERITS (parent);
  CREATE VIEW v AS SELECT id AS key, n AS m FROM t WHERE n > 0; CREATE VIEW keyless AS SELECT m FROM v;
  CREATE TABLE top (id int PRIMARY KEY, n int); CREATE TABLE middle (id int PRIMARY KEY REFERENCES top ON DELETE CASCADE ON UPDATE CASCADE);
  CREATE TABLE bottom (id int PRIMARY KEY, middle int REFERENCES middle ON DELETE SET NULL);
  CREATE TABLE tree (id int PRIMARY KEY, up int REFERENCES tree ON DELETE CASCADE);
  CREATE FUNCTION writer() RETURNS int LANGUAGE sql BEGIN ATOMIC UPDATE t SET n = 1; SELECT 1; END;
  CREATE FUNCTION logger(int) RETURNS bool LANGUAGE sql AS 'INSERT INTO log (n) VALUES (1) RETURNING true';
  CREATE FUNCTION pure(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN /* UPDATE t */ RETURN (SELECT n FROM t FOR UPDATE); END';
  CREATE FUNCTION liar() RETURNS int IMMUTABLE LANGUAGE sql RETURN writer();
  CREATE FUNCTION lower(int) RETURNS int LANGUAGE sql RETURN writer();
  CREATE FUNCTION touch(loose) RETURNS int LANGUAGE sql RETURN writer();
  CREATE FUNCTION n(int, int) RETURNS int LANGUAGE sql RETURN writer();
  CREATE OPERATOR <<< (FUNCTION = n, LEFTARG = int, RIGHTARG = int); CREATE AGGREGATE tally(int) (SFUNC = n, STYPE = int);
  CREATE PROCEDURE proc() LANGUAGE sql AS 'DELETE FROM top';
  CREATE DOMAIN logged AS int CHECK (logger(VALUE)); CREATE TABLE typed (id int PRIMARY KEY, n logged);
  CREATE TABLE defaulted (id int PRIMARY KEY, n int DEFAULT writer());
  CREATE TABLE guarded (id int); CREATE POLICY seen ON guarded USING (logger(id));
  CREATE VIEW calling AS SELECT writer(); CREATE VIEW above AS SELECT * FROM calling; CREATE MATERIALIZED VIEW kept AS SELECT writer();
  CREATE VIEW instead AS SELECT 1 AS id, 1 AS n; CREATE RULE put AS ON UPDATE TO instead DO INSTEAD UPDATE t SET n = NEW.n;
  CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw; CREATE FOREIGN TABLE remote (id int, n int) SERVER far;
  ${trigger('stamped', 'BEFORE UPDATE', 'IF NEW.n > 0 THEN NEW.at = now(); END IF; RETURN NEW')}
  ${trigger('rekeyed', 'BEFORE INSERT OR UPDATE', 'SELECT 1, 2 INTO NEW.n, NEW.id; RETURN NEW')}
  ${trigger('replaced', 'BEFORE UPDATE', "RETURN jsonb_populate_record(NEW, '{}')")}
  ${trigger('audited', 'AFTER DELETE', 'PERFORM logger(1); RETURN NULL')}
  ${trigger('dynamic', 'AFTER UPDATE', "EXECUTE 'SELECT 1'; RETURN NULL")}
  ${trigger('copied', 'BEFORE UPDATE', 'DECLARE _new record; BEGIN _new := NEW; _new."at" = now(); RETURN _new; END')}
  CREATE TYPE "Role" AS ENUM ('A'); CREATE TABLE roles (name "Role" PRIMARY KEY);
  CREATE ROLE nobody LOGIN`);
// The catalogue is open to every role.
const database = postgres.url.replace('ringlock@', 'nobody@');
const rules = await bundled('postgres-generic', { database });

async function claimed(sql: string, by = rules) {
  const { wants, unresolved } = await plan(by, 'execute_sql', { sql });
  const marked = wants.map(
    ({ name, check, changes }) => `${name.replace('*/', '')}${check === 'none' ? '' : '!'}${changes ? '' : '~'}`,
  );
  return unresolved ?? marked.sort().join(' ');
}

const uuid = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11';

test.each([
  ["UPDATE t SET n = 1, m = m + 1 WHERE id = ' 07'", 't/id=7/m t/id=7/n!'],
  ['UPDATE t SET id = 8 WHERE id = 7', 't!'],
  ['DELETE FROM t WHERE id IN (1, 2)', 't/id=1! t/id=2!'],
  ['INSERT INTO t VALUES (7)', 't/id=7'],
  ['INSERT INTO log VALUES (DEFAULT, 1)', 'log/insert'],
  ['INSERT INTO log (id) OVERRIDING USER VALUE VALUES (1)', 'log'],
  ['INSERT INTO log VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET n = 1', 'log/id=1/id log/id=1/n! log/insert/id=1!~'],
  ['UPDATE twin SET n = 1 WHERE id = 1', 'shop.twin! twin/id=1/n!'],
  ["UPDATE shop.twin SET n = 1 WHERE code = '07'", 'shop.twin/code=07/n!'],
  [`UPDATE people SET n = 1 WHERE id = '{${uuid.toUpperCase()}}'`, `people by id/id=${uuid} people/id=${uuid}/n!`],
  ["UPDATE people SET n = 1 WHERE email = 'A@b'", 'people people by email/a@b/n! people by id!~'],
  ["UPDATE people SET n = 1 WHERE email = 'É'", 'people by id people!'],
  ["DELETE FROM pairs WHERE (b, a) = ('x ', 1)", 'pairs/a=1,b=x!'],
  ['DELETE FROM pairs WHERE a = 1', 'pairs!'],
  ["DELETE FROM times WHERE at = '2030-01-01'", 'times!'],
  ['DELETE FROM loose WHERE id = 1', 'loose/id=1!'],
  ['DELETE FROM domained WHERE no = 1', 'domained/no=1!'],
  ['INSERT INTO rounded VALUES (14)', 'rounded/insert'],
  ['UPDATE doubled SET base = 2 WHERE id = 2', 'doubled!'],
  ['UPDATE part SET n = 1 WHERE id = 1', 'whole/id=1/n!'],
  ['UPDATE heir SET n = 1 WHERE id = 1', 'parent/id=1/n!'],
  ['UPDATE v SET m = 1 WHERE key = 1', 't/id=1/n!'],
  ['UPDATE keyless SET m = 1', 't!'],
  ['UPDATE top SET n = 1 WHERE id = 1', 'top/id=1/n!'],
  ['UPDATE top SET id = 2 WHERE id = 1', 'middle top!'],
  ['DELETE FROM top WHERE id = 1', 'bottom middle/id=1! top/id=1!'],
  ['DELETE FROM tree WHERE id = 1', 'tree! tree/id=1!'],
  ['UPDATE stamped SET n = 1 WHERE id = 1', 'stamped/id=1/at stamped/id=1/n!'],
  ['UPDATE rekeyed SET n = 1 WHERE id = 1', 'rekeyed!'],
  ['INSERT INTO rekeyed VALUES (1)', 'rekeyed'],
  ['UPDATE replaced SET n = 1 WHERE id = 1', 'replaced!'],
  ['UPDATE audited SET n = 1 WHERE id = 1', 'audited/id=1/n!'],
  ['DELETE FROM audited WHERE id = 1', 'audited/id=1! log'],
  ['UPDATE dynamic SET n = 1 WHERE id = 1', '* dynamic/id=1/n!'],
  ['UPDATE instead SET n = 1', 'instead! t!'],
  ['UPDATE remote SET n = 1', '*! remote!'],
  ['INSERT INTO typed VALUES (1)', 'log typed/id=1'],
  ['INSERT INTO defaulted VALUES (1)', 'defaulted/id=1 t'],
  ['CALL proc()', 'bottom! middle! top!'],
  ['REFRESH MATERIALIZED VIEW kept', 'kept t'],
  ...[
    'writer()',
    'liar()',
    'lower(1)',
    'r.touch FROM loose r',
    '(r).touch FROM loose r',
    '1 <<< 2',
    'tally(1)',
    '* FROM above',
  ].map((what) => [`SELECT ${what}`, 't!']),
  ...['logger(1)', '1::logged', '* FROM guarded'].map((what) => [`SELECT ${what}`, 'log']),
  ...['pure(1)', "pg_catalog.lower('A')", 't.n FROM t', '* FROM kept', 'pg_notify(1, 2), regexp_count(1)'].map(
    (what) => [`SELECT ${what}`, ''],
  ),
  ...['SELECT unheard_of()', "SELECT query_to_xml('', true, true, '')", 'UPDATE unheard_of SET n = 1'].map((sql) => [
    sql,
    '*!',
  ]),
  ["SELECT set_config('app.tenant', '1', true), current_query(), pg_cancel_backend(1)", ''],
  ["SELECT set_config('standard_conforming_strings', 'off', false)", '*!'],
  ["DELETE FROM t WHERE id = ANY ('{1,2}') OR id = ANY (ARRAY[3]::bigint[])", 't/id=1! t/id=2! t/id=3!'],
  [`DELETE FROM roles WHERE name = 'A'::"Role"`, 'roles/name=A!'],
  ['UPDATE copied SET n = 1 WHERE id = 1', 'copied/id=1/at copied/id=1/n!'],
  [`ALTER TYPE "Role" ADD VALUE 'B'`, '*~'],
  ['ALTER TABLE t ADD x int; INSERT INTO log (n) VALUES (1)', '*~ log/insert t~'],
  ['DROP VIEW v', '*~ definition of v!'],
  ['selct 1', '*'],
  ['CREATE TABLE fresh (id int); INSERT INTO fresh VALUES (1)', 'fresh/insert fresh~'],
  ['CREATE OR REPLACE FUNCTION pure(int) RETURNS int RETURN writer()', '*~ definition of pure!'],
  ['CREATE FUNCTION upper(int) RETURNS int RETURN writer(); SELECT upper(1)', '* definition of upper'],
  ['CREATE TRIGGER x AFTER UPDATE ON t EXECUTE FUNCTION on_audited(); UPDATE t SET n = n + 1', '*'],
  ['ALTER TABLE t ADD x int', '*~ t~'],
  ['ALTER TABLE t DROP m', '*~ t!'],
])('%s claims %j', async (sql, expected) => {
  expect(await claimed(sql)).toBe(expected);
});

test('a function that is declared to change nothing is believed, as a trigger too', async () => {
  const own = await rulesFrom(
    { extends: 'postgres-generic', sql: { functions: ['on_dynamic', 'public.writer'] } },
    { database },
  );
  expect(await claimed('UPDATE dynamic SET n = liar() WHERE id = 1', own)).toBe('dynamic/id=1/n!');
});

test('past the limit on names, columns give way to rows and rows to the table', async () => {
  const ids = (count: number) => Array.from({ length: count }, (_, id) => id).join();
  expect((await claimed(`UPDATE t SET n = 1, m = 1 WHERE id IN (${ids(300)})`)).split(' ')).toHaveLength(300);
  expect(await claimed(`UPDATE t SET n = 1 WHERE id IN (${ids(600)})`)).toBe('t!');
});

test('a script of the greatest length is named, with the queries that would clear it', async () => {
  const filled = (part: (n: number) => string, between: string) => {
    const parts: string[] = [];
    for (let length = 0; length < 250_000; length += (parts.at(-1) as string).length + 1)
      parts.push(part(parts.length));
    return parts.join(between);
  };
  const ids = (n: number) => Array.from({ length: 400 }, (_, id) => n * 400 + id).join();
  for (const sql of [
    filled((n) => `UPDATE t SET n = 1, m = 2 WHERE id IN (${ids(n)})`, ';'),
    filled((n) => `UPDATE t SET n = 1 WHERE m = ${n}`, ';'),
    `WITH ${filled((n) => `w${n} AS (DELETE FROM top WHERE n = ${n})`, ',')} SELECT 1`,
  ]) {
    const { wants, readSets } = await plan(rules, 'execute_sql', { sql });
    const scripts = [...(readSets?.values() ?? [])].flatMap(({ scripts }) => scripts.map((script) => script()));
    expect(wants.every(({ name }) => name.split('/').length === 2)).toBe(true);
    expect(scripts.at(-1)).toMatch(/^SELECT .* LIMIT 1000$|^SELECT \* FROM public.middle/);
  }
});

test('many rows, columns and conditions together do not multiply', async () => {
  const list = (count: number, item: (n: number) => string, between = ',') =>
    Array.from({ length: count }, (_, n) => item(n)).join(between);
  const where = `id IN (${list(450, String)}) AND ${list(2000, (n) => `m <> ${n}`, ' AND ')}`;
  const { readSets } = await plan(rules, 'execute_sql', {
    sql: `UPDATE t SET ${list(1000, (n) => `c${n} = 1`)} WHERE ${where}`,
  });
  const keys = [...readSets!.values()].flatMap(({ parts }) => parts.flatMap(({ keys }) => keys));
  expect(keys.length).toBeLessThan(10_000);
});

test('the rules file of the first release still claims what changes no row', async () => {
  const { consume, ...rest } = JSON.parse(readFileSync(inRepo('rules/postgres-generic.json'), 'utf8'));
  const byEffect = ['update', 'depend', 'insert'].map((effect) => ({
    ...consume[0],
    each: { ...consume[0].each, effect },
    version: effect === 'insert' ? undefined : consume[0].version,
    changes: effect !== 'depend',
    continue: true,
  }));
  const copy = await rulesFrom({ ...rest, consume: byEffect });
  expect(await claimed('CREATE INDEX ON t (n); UPDATE u SET n = n + 1; DELETE FROM w', copy)).toBe('t~ u w!');
});
