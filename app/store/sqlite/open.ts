import type { Clock } from '../../base/clock.js';
import { UserError } from '../../base/error.js';
import type { Store } from '../store.js';
import { SqliteAuditLog } from './audit-log.js';
import { causeOf, openDatabase } from './database.js';
import { SqliteLedger } from './ledger.js';
import { FileLocks, locksOf } from './liveness.js';
import { HighWater } from './marker.js';
import { sqliteRecords } from './records.js';

export function openSqliteStore(file: string, clock: Clock): Store {
  const db = openDatabase(file);
  try {
    const audit = new SqliteAuditLog(db);
    const highWater = new HighWater(file, () => audit.size());
    const liveness = new FileLocks(locksOf(file), clock.newId());
    return {
      ledger: new SqliteLedger(db, audit, liveness, clock, highWater.note.bind(highWater)),
      records: sqliteRecords(db, clock, liveness.boot),
      audit,
      close() {
        db.close();
        liveness.close();
        highWater.close();
      },
    };
  } catch (error) {
    db.close();
    throw new UserError(`${file}: cannot open the store: ${causeOf(error)}`);
  }
}
