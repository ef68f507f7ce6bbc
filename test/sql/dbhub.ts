import { startGateway } from '../support/gateway.js';
import { inRepo } from '../support/paths.js';

/** The real dbhub on this database. */
export const dbhub = (url: string) => ({
  command: process.execPath,
  args: [inRepo('test/node_modules/@bytebase/dbhub/dist/index.js'), '--transport', 'stdio', '--dsn', url],
  rules: 'postgres-generic',
});

/** Agents a, b and c of a real gateway. Each is a function that sends SQL. */
export async function sqlAgents(upstream: object, config: object = {}) {
  const gateway = await startGateway({ upstreams: { db: upstream }, ...config });
  const agents = await Promise.all(['a', 'b', 'c'].map((name) => gateway.agent(name, 'db')));
  const [a, b, c] = agents.map(({ call }) => Object.assign((sql: string) => call('execute_sql', { sql }), { call }));
  return { gateway, a, b, c };
}
