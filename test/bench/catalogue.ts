// CPU for naming a SQL call by a catalogue of 5,000 tables, and what it takes to read and check that catalogue.
// Usage: scripts/bench catalogue
import { loadRules } from '../../app/rules/load.js';
import { startPostgres } from '../support/postgres.js';

const tables = 5000;
const postgres = await startPostgres();
await postgres.query(
  `CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.at := now(); RETURN NEW; END'`,
);
// Every table has a dozen columns and a foreign key. One in five has a second key, one a trigger, and one a view.
const definitionOf = (n: number) => `
  CREATE TABLE t${n} (id bigserial PRIMARY KEY, slug text ${n % 5 === 1 ? 'UNIQUE' : ''}, at timestamptz,
    up bigint REFERENCES t${n - (n % 2)} ${n % 10 === 5 ? 'ON DELETE CASCADE' : ''}, ${'abcdefgh'.replace(/./g, '$& int, ')} n int);
  ${n % 5 === 2 ? `CREATE TRIGGER stamp BEFORE UPDATE ON t${n} FOR EACH ROW EXECUTE FUNCTION stamp();` : ''}
  ${n % 5 === 3 ? `CREATE VIEW v${n} AS SELECT id, n FROM t${n};` : ''}`;
for (let from = 0; from < tables; from += 100) {
  await postgres.query(Array.from({ length: 100 }, (_, at) => definitionOf(from + at)).join(''));
}
await postgres.query('VACUUM ANALYZE');

const rules = await loadRules('postgres-generic', { baseDir: '.', database: postgres.url });
const database = rules.database!;
const cpuSince = (start: NodeJS.CpuUsage) => Object.values(process.cpuUsage(start)).reduce((sum, part) => sum + part);
for (const label of ['read the catalogue', 'check that it is the same']) {
  const [start, cpu] = [performance.now(), process.cpuUsage()];
  database.doubt();
  await database.check();
  if (database.failure) throw new Error(database.failure);
  const [ms, cpuMs] = [performance.now() - start, cpuSince(cpu) / 1000];
  console.log(`${label.padEnd(34)}${ms.toFixed(0).padStart(6)} ms, with ${cpuMs.toFixed(0)} ms of the gateway's CPU`);
}

const answer = { kind: 'result' as const, bytes: Buffer.from('{"content":[{"type":"text","text":"[{}]"}]}') };
const cases: [label: string, sql: (table: number, id: number) => string][] = [
  ['select a row', (n, id) => `SELECT n, a FROM t${n} WHERE id = ${id}`],
  ['update a row', (n, id) => `UPDATE t${n} SET n = 1 WHERE id = ${id}`],
  ['update a row through a view', (n, id) => `UPDATE v${n - (n % 5) + 3} SET n = 1 WHERE id = ${id}`],
  ['update by a condition', (n, id) => `UPDATE t${n} SET n = 1 WHERE a = ${id}`],
  ['insert a row', (n, id) => `INSERT INTO t${n} (a, b) VALUES (${id}, 2)`],
  ['delete a row', (n, id) => `DELETE FROM t${n - (n % 10)} WHERE id = ${id}`],
  ['delete a row, with a cascade', (n, id) => `DELETE FROM t${n - (n % 10) + 4} WHERE id = ${id}`],
];
const calls = 30_000;
for (const [label, sql] of cases) {
  const round = async (isAnswered: boolean) => {
    const start = process.cpuUsage();
    for (let call = 0; call < calls; call++) {
      const args = { sql: sql((call * 7) % tables, call) };
      const plan = await rules.plan({ server: {} as any, tool: 'execute_sql', arguments: args });
      if (plan.unresolved || plan.wants[0]?.name === '*') throw new Error(plan.unresolved ?? args.sql);
      if (!isAnswered) continue;
      if (plan.wants.length > 0) plan.outcome(answer);
      plan.views?.(answer);
    }
    return cpuSince(start) / calls;
  };
  await round(true);
  const [naming, all] = [await round(false), await round(true)].map((micros) => micros.toFixed(0).padStart(6));
  console.log(`${label.padEnd(34)}${naming} µs to name,${all} with its answer`);
}
await postgres.close();
