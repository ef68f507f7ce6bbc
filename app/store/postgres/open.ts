import { Alarms } from '../../base/alarms.js';
import type { Clock } from '../../base/clock.js';
import { messageOf, UserError } from '../../base/error.js';
import type { StoreSettings } from '../settings.js';
import type { Store } from '../store.js';
import { PostgresAuditLog } from './audit-log.js';
import { Connections, describeUrl } from './connections.js';
import { PostgresCounts } from './counts.js';
import { Heartbeat } from './heartbeat.js';
import { PostgresLedger } from './ledger.js';
import { assertNoLedgerFile, joinSite, logKey, prepareSite } from './membership.js';
import { watchForPooler } from './pooler.js';
import { postgresRecords } from './records.js';
import { Signal } from './signal.js';

export interface PostgresOptions extends Omit<StoreSettings, 'store'> {
  /** Holds the key of this gateway's audit log. */
  readonly dataDir: string;
  readonly alarms?: Alarms;
}

export async function openPostgresStore(url: string, clock: Clock, options: PostgresOptions): Promise<Store> {
  const { dataDir, alarms = new Alarms() } = options;
  assertNoLedgerFile(dataDir);
  const publicKey = logKey(dataDir);
  const application = `ringlock ${clock.newId()}`;
  const isPooled = (): boolean => alarms.stands('pooler');
  const pulse = new Connections({ url, application, size: 1, isPooled });
  const heartbeat = new Heartbeat(pulse, clock, application, options.heartbeat_lapse * 1000);
  // Each kind of work has connections of its own, so that none can starve another.
  const pool = (size: number): Connections =>
    new Connections({ url, application, size, isPooled, outage: () => heartbeat.outage });
  const [rounds, sql, counts, signals] = [pool(options.store_connections), pool(3), pool(2), pool(2)];
  const stopWatching = await watchForPooler(sql, alarms);
  const disconnect = async (): Promise<void> => {
    stopWatching();
    await heartbeat.stop();
    await Promise.all([pulse, rounds, sql, counts, signals].map((connections) => connections.close()));
  };

  try {
    joinSite(await sql.use((transaction) => prepareSite(transaction, dataDir)), dataDir);
    const log = await PostgresAuditLog.open(sql, publicKey);
    await heartbeat.beat();
    const signal = new Signal(signals, application, alarms);
    return {
      ledger: new PostgresLedger({ rounds, sql, heartbeat, signal, log, clock }),
      records: postgresRecords(sql, heartbeat),
      counts: new PostgresCounts(counts, heartbeat, clock, alarms),
      audit: log,
      close: () => signal.close().then(disconnect),
    };
  } catch (error) {
    await disconnect();
    const causes = [messageOf(error), ...alarms.list().map(({ cause }) => cause)];
    throw new UserError(`${describeUrl(url)}: cannot open the store: ${causes.join('; ')}`);
  }
}
