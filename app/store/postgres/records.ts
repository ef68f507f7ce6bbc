import type { Records, Stamp, StoredRecord } from '../records.js';
import type { Sql } from './connections.js';
import type { Heartbeat } from './heartbeat.js';
import { keyOf } from './keys.js';

const select = 'SELECT name AS key, value, revision FROM records WHERE kind = $1';
const current = 'kind = $1 AND key = $2 AND revision = $3';

const statements = {
  get: `${select} AND key = $2`,
  list: `${select} ORDER BY records.key`,
  add: 'INSERT INTO records (kind, key, name, value) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING revision',
  replace: `UPDATE records SET value = $4, revision = DEFAULT WHERE ${current} RETURNING revision`,
  remove: `DELETE FROM records WHERE ${current} RETURNING revision`,
};

/** Says whether it did: a record that exists is left as it is. */
export async function addRecord(sql: Sql, kind: string, key: string, value: string): Promise<boolean> {
  return (await sql.query(statements.add, [kind, keyOf(key), key, value])).length > 0;
}

export function recordReader(sql: Sql): Pick<Records, 'get' | 'list'> {
  return {
    get: async (kind, key) => (await sql.query<StoredRecord>(statements.get, [kind, keyOf(key)]))[0],
    list: (kind) => sql.query<StoredRecord>(statements.list, [kind]),
  };
}

export function postgresRecords(sql: Sql, heartbeat: Heartbeat): Records {
  const reader = recordReader(sql);
  const readingOf = ({ clock }: Stamp): number | undefined => heartbeat.presence().readings.get(clock);
  return {
    ...reader,
    async swap(kind, key, revision, value) {
      if (revision === undefined)
        return value === undefined ? !(await reader.get(kind, key)) : addRecord(sql, kind, key, value);
      const found = [kind, keyOf(key), revision];
      const swapped = await (value === undefined
        ? sql.query(statements.remove, found)
        : sql.query(statements.replace, [...found, value]));
      return swapped.length > 0;
    },
    async now() {
      const { clock, readings } = heartbeat.presence();
      return { clock, ms: readings.get(clock) as number };
    },
    async elapsed(stamp) {
      // Its gateway may have started since the last beat, or since the one that is under way was sent.
      for (let beats = 0; beats < 2 && readingOf(stamp) === undefined; beats++) await heartbeat.beat();
      const reading = readingOf(stamp);
      return reading === undefined ? undefined : Math.max(0, reading - stamp.ms);
    },
  };
}
