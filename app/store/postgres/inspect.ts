import { messageOf } from '../../base/error.js';
import { Connections, describeUrl, type Sql } from './connections.js';
import { assertNoLedgerFile, assertSameSite } from './membership.js';
import { isPooled, poolerFault, poolerFix } from './pooler.js';
import { findSchema } from './schema.js';

export type Remark =
  | { readonly level: 'ok'; readonly message: string }
  | { readonly level: 'warning' | 'fault'; readonly message: string; readonly fix: string };

/** What must not be true of the server, each as a SQL condition. */
const hazards = [
  {
    when: "current_setting('transaction_read_only')::boolean",
    level: 'fault',
    message: 'is read-only, as a standby is',
    fix: 'Point store at the primary.',
  },
  {
    when: "NOT current_setting('fsync')::boolean",
    level: 'fault',
    message: 'has fsync off, so a power cut can lose grants and onces',
    fix: 'Set fsync = on.',
  },
  {
    when: "to_regnamespace('ringlock') IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')",
    level: 'fault',
    message: 'does not let this user create the schema "ringlock"',
    fix: 'Make the user the owner of the database, or of an empty schema of that name.',
  },
  {
    when: "EXISTS (SELECT FROM pg_stat_replication) AND current_setting('synchronous_standby_names') = ''",
    level: 'warning',
    message: 'has only asynchronous standbys, and promoting one can lose grants and onces',
    fix: 'Set synchronous_standby_names; see docs/sites.md.',
  },
] as const;

async function examine(sql: Sql, place: string, dataDir: string): Promise<Remark[]> {
  const { site, format } = await findSchema(sql);
  assertSameSite(site, dataDir);
  const conditions = hazards.map(({ when }) => when).join();
  const [row] = await sql.query<{ found: boolean[] }>(`SELECT ARRAY[${conditions}] AS found`);
  const remarks = hazards
    .filter((_, index) => row?.found[index])
    .map(({ level, message, fix }): Remark => ({ level, message: `${place} ${message}`, fix }));
  if (remarks.some(({ level }) => level === 'fault')) return remarks;
  const state = site ? `has a ledger of format ${format}` : 'will get its tables at the first start';
  return [{ level: 'ok', message: `${place} answers, and ${state}` }, ...remarks];
}

/** Whether a gateway with this data folder could rely on the database. It writes nothing, and never rejects. */
export async function inspectPostgres(url: string, dataDir: string): Promise<Remark[]> {
  try {
    assertNoLedgerFile(dataDir);
  } catch (error) {
    return [{ level: 'fault', message: messageOf(error), fix: 'Move the ledger, or take store out again.' }];
  }
  const place = describeUrl(url);
  const connections = new Connections({ url, application: 'ringlock doctor', size: 2 });
  try {
    if (await isPooled(connections)) return [{ level: 'fault', message: `${place} ${poolerFault}`, fix: poolerFix }];
    return await connections.use((sql) => examine(sql, place, dataDir));
  } catch (error) {
    const fix = 'Check the URL in store, that the server runs, and that its pg_hba.conf admits this machine.';
    return [{ level: 'fault', message: `${place}: ${messageOf(error)}`, fix }];
  } finally {
    await connections.close();
  }
}
