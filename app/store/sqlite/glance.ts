import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '../../base/clock.js';
import type { Glance } from '../glance.js';
import { fromRow } from '../hold-row.js';
import { openDatabase } from './database.js';
import { prepare } from './ledger-sql.js';
import { bootId, isUnlocked, locksOf } from './liveness.js';
import { sqliteRecords } from './records.js';

/** Nothing, if no gateway has made the file yet. */
export function glanceAtSqlite(file: string): Glance | undefined {
  if (!existsSync(file)) return undefined;
  const db = openDatabase(file);
  const sql = prepare(db);
  const all = { scope: null, agent: null, prefix: '' };
  return {
    records: { ...sqliteRecords(db, systemClock, bootId()), swap: async () => false },
    async unknownHolds({ limit }) {
      const gone = JSON.stringify(sql.processes.all().filter((id) => isUnlocked(join(locksOf(file), id))));
      const rows = sql.listUnknownHolds.all({ ...all, limit, gone });
      return rows.map((row) => ({ scope: row.scope, ...fromRow(row), state: 'unknown' }));
    },
    unknownOnces: async ({ limit }) => sql.listUnknownOnces.all({ ...all, limit }),
    close: async () => void db.close(),
  };
}
