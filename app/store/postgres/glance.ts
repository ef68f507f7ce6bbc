import type { Scoped } from '../../ledger/store.js';
import type { Glance } from '../glance.js';
import { fromRow, type HoldRow } from '../hold-row.js';
import { Connections } from './connections.js';
import { listings } from './ledger.js';
import { recordReader } from './records.js';
import { findSchema } from './schema.js';
import { fromOnceRow, type OnceRow } from './tables.js';

/** Nothing, if no gateway has made the tables yet. Each gateway's clock reads what it last published. */
export async function glanceAtPostgres(url: string): Promise<Glance | undefined> {
  const sql = new Connections({ url, application: 'ringlock doctor', size: 1 });
  let clocks: { id: string; reading: number }[] | undefined;
  try {
    if ((await findSchema(sql)).site) clocks = await sql.query('SELECT id, reading FROM gateways');
  } finally {
    if (!clocks) await sql.close();
  }
  if (!clocks) return undefined;
  const readings = new Map(clocks.map(({ id, reading }) => [id, reading]));
  return {
    records: {
      ...recordReader(sql),
      swap: async () => false,
      now: () => Promise.reject(new Error('a glance has no clock')),
      elapsed: async ({ clock, ms }) =>
        readings.has(clock) ? Math.max(0, (readings.get(clock) ?? ms) - ms) : undefined,
    },
    async unknownHolds({ limit }) {
      const rows = await sql.query<Scoped<HoldRow>>(listings.unknownHolds, [null, null, '', limit]);
      return rows.map((row) => ({ scope: row.scope, ...fromRow(row) }));
    },
    async unknownOnces({ limit }) {
      const rows = await sql.query<Scoped<OnceRow>>(listings.unknownOnces, [null, null, '', limit]);
      return rows.map((row) => ({ scope: row.scope, ...fromOnceRow(row) }));
    },
    close: () => sql.close(),
  };
}
