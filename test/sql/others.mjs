// postgres-mcp and Neon's server, which cannot run here. Each tool answers as its source does, over a real database.
import pg from 'pg';
import { serveStdio, text } from '../support/peer.mjs';

const [kind, url] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString: url });
const lastOf = async (sql) => [await pool.query(sql)].flat().at(-1);
const asPython = (rows) => JSON.stringify(rows).replaceAll('"', "'").replaceAll(':', ': ');

/** It sends a script whole, shows only the last result, and reports an error as a success. */
const postgresMcp = {
  failure: (error) => text(`Error: ${error.message}`),
  tools: {
    execute_sql: [
      ['sql'],
      ({ sql }) => lastOf(sql).then(({ fields, rows }) => (fields.length === 0 ? 'No results' : asPython(rows))),
    ],
    explain_query: [
      ['sql', 'analyze'],
      async ({ sql, analyze = false }) => {
        const { rows } = await lastOf(`EXPLAIN (FORMAT JSON${analyze ? ', ANALYZE' : ''}) ${sql}`);
        return rows[0]?.['QUERY PLAN'] ? 'Planning Time: 0.1 ms' : 'Error: No results returned from EXPLAIN';
      },
    ],
  },
};

/** Each statement is prepared, so a script of several is an error. */
const extended = { queryMode: 'extended' };
const one = async (sql, on = pool) => (await on.query({ text: sql, values: [], ...extended })).rows;
async function transaction(statements) {
  const client = await pool.connect();
  try {
    const results = [];
    for (const sql of ['BEGIN', ...statements, 'COMMIT']) results.push(await one(sql, client));
    return results.slice(1, -1);
  } finally {
    client.release(true);
  }
}
const json = (value) => JSON.stringify(value, null, 2);
const place = ['projectId', 'branchId', 'databaseName'];
const neon = {
  failure: (error) => ({ ...text(`NeonDbError: ${error.message}`), isError: true }),
  tools: {
    run_sql: [['sql', ...place], ({ sql }) => one(sql).then(json)],
    run_sql_transaction: [['sqlStatements', ...place], ({ sqlStatements }) => transaction(sqlStatements).then(json)],
    explain_sql_statement: [
      ['sql', 'analyze', ...place],
      ({ sql, analyze = true }) => one(`EXPLAIN (${analyze ? 'ANALYZE, ' : ''}FORMAT JSON) ${sql}`).then(json),
    ],
    complete_database_migration: [
      [
        'migrationId',
        'migrationSql',
        'databaseName',
        'projectId',
        'temporaryBranchId',
        'parentBranchId',
        'applyChanges',
      ],
      ({ migrationSql, applyChanges = true }) => transaction(applyChanges ? migrationSql.split(';') : []).then(json),
    ],
    reset_from_parent: [['projectId', 'branchIdOrName'], async () => 'Branch reset from parent.'],
  },
};

const { tools, failure } = kind === 'neon' ? neon : postgresMcp;
const schemaOf = (names) => ({ type: 'object', properties: Object.fromEntries(names.map((name) => [name, {}])) });
serveStdio({
  handlers: {
    'tools/list': () => ({
      tools: Object.entries(tools).map(([name, [names]]) => ({ name, inputSchema: schemaOf(names) })),
    }),
    'tools/call': ({ name, arguments: args }) => tools[name][1](args).then(text, failure),
  },
}).on('close', () => void pool.end());
