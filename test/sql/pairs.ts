// A reads, B writes, and A writes from its old read, through a real gateway and dbhub. The rows say who was right.
import pg from 'pg';
import { follow, outcome } from '../rules/follow.js';
import { Random } from '../simulation/random.js';
import type { Postgres } from '../support/postgres.js';
import { dbhub, sqlAgents } from './dbhub.js';
import { randomSchema, randomStatement, rowCount, type Schema, type Statement } from './schemas.js';

type Rows = Map<string, any>;

async function rowsOf(client: pg.Client, { name, tables }: Schema): Promise<Rows> {
  const sql = tables
    .map((table) => `SELECT '${table}' AS of, to_jsonb(r) AS row FROM ${name}.${table} r`)
    .join(' UNION ALL ');
  return new Map((await client.query(sql)).rows.map(({ of, row }) => [`${of}.${row.uid}`, row]));
}

/** Each cell that differs, as its row's id and `table.column`. */
function changesBetween(before: Rows, after: Rows) {
  return [...new Set([...before.keys(), ...after.keys()])].flatMap((id) => {
    const [was, now] = [before.get(id), after.get(id)];
    const columns = Object.keys(was ?? now).filter((column) => !was || !now || was[column] !== now[column]);
    return columns.map((column) => ({ id, column: `${id.split('.')[0]}.${column}`, isRemoved: !now }));
  });
}

/** The rows as the statement would leave them. */
async function tried(client: pg.Client, schema: Schema, sql: string, otherwise: Rows) {
  try {
    await client.query(`BEGIN; ${sql.replace(/^BEGIN; (.*); COMMIT$/, '$1')}`);
    return await rowsOf(client, schema);
  } catch {
    return otherwise;
  } finally {
    await client.query('ROLLBACK');
  }
}

export interface Pair {
  first: Statement;
  second: Statement;
  /** A's statement replaces or removes something that B wrote. */
  isHarmful: boolean;
  isRefused: boolean;
  /** What went wrong, if anything. */
  fault?: string;
}

const isRefusal = (result: any) => result.verdict?.decision === 'deny';

/** Each pair has a schema of its own, all in one new database. `isAimed`: both statements go for the same cell. */
export async function runPairs(
  postgres: Postgres,
  seed: number,
  count: number,
  { isAimed = false, hasCatalogue = true } = {},
): Promise<Pair[]> {
  const random = new Random(seed);
  const database = `pairs_${seed}_${count}`;
  await postgres.query(`DROP DATABASE IF EXISTS ${database} WITH (FORCE)`);
  await postgres.query(`CREATE DATABASE ${database}`);
  await postgres.query(`ALTER DATABASE ${database} SET synchronous_commit = off`);
  const url = postgres.url.replace(/\w+$/, database);
  const client = new pg.Client(url);
  await client.connect();
  const schemas = Array.from({ length: count }, (_, at) => randomSchema(random, `s${at}`));
  for (const { sql } of schemas) await client.query(sql);
  const { gateway, a, b } = await sqlAgents({ ...dbhub(url), database: hasCatalogue ? url : undefined });

  const pairs: Pair[] = [];
  for (const schema of schemas) {
    const row = isAimed ? random.integer(1, rowCount + 1) : undefined;
    const [first, second] = [100, 200].map((value) => randomStatement(random, schema, value, row));
    const decoy = random.chance(0.5) ? random.pick([...second.decoys, '']) : '';
    const faults: string[] = [];
    async function retried(agent: typeof a, sql: string, refusal: any) {
      await follow(agent, refusal);
      const again = await agent(sql);
      if (isRefusal(again)) faults.push(`following the refusal did not clear it:\n${refusal.text}\n${again.text}`);
    }

    await a(second.read);
    const start = await rowsOf(client, schema);
    await b(first.read);
    const firstResult = await b(first.sql);
    if (isRefusal(firstResult)) await retried(b, first.sql, firstResult);
    const middle = await rowsOf(client, schema);
    if (decoy) await a(decoy);
    const result = await a(second.sql);
    const isRefused = isRefusal(result);
    const end = isRefused ? await tried(client, schema, second.sql, middle) : await rowsOf(client, schema);
    if (isRefused) await retried(a, second.sql, result);

    const written = changesBetween(start, middle);
    const isHarmful = changesBetween(middle, end).some(
      ({ id, column, isRemoved }) =>
        second.replaces.includes(isRemoved ? '*' : column) &&
        written.some((cell) => cell.id === id && cell.column === column),
    );
    if (isHarmful && !isRefused) faults.push(`an update was lost (${outcome(result)})`);
    const story = [schema.sql, `A: ${second.read}`, `B: ${first.sql}`, `A: ${decoy}`, `A: ${second.sql}`];
    pairs.push({
      first,
      second,
      isHarmful,
      isRefused,
      fault: faults.length > 0 ? [...faults, ...story].join('\n') : undefined,
    });
  }
  await client.end();
  await gateway.stop();
  return pairs;
}

export function figuresOf(pairs: Pair[]) {
  const refused = (some: Pair[]) => ({ of: some.length, refused: some.filter(({ isRefused }) => isRefused).length });
  const harmless = pairs.filter(({ isHarmful }) => !isHarmful);
  return {
    harmful: refused(pairs.filter(({ isHarmful }) => isHarmful)),
    harmless: refused(harmless),
    harmlessByKey: refused(harmless.filter(({ first, second }) => first.isByKey && second.isByKey)),
  };
}
