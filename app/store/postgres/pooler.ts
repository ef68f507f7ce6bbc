import type { Alarms } from '../../base/alarms.js';
import type { Connections, Sql } from './connections.js';

export const poolerFault = 'is behind a pooler in transaction mode, which loses the settings that keep a commit safe';
export const poolerFix = 'Connect directly, or set the pooler to session mode.';

const probeEveryMs = 10_000;

async function backendOf(sql: Sql): Promise<number | undefined> {
  return (await sql.query<{ pid: number }>('SELECT pg_backend_pid() AS pid'))[0]?.pid;
}

/**
 * Whether sessions are being shared. A pooler that takes the newest free server gives two clients the same one, and a
 * pooler that takes turns gives one client two. A direct connection, or a pooler in session mode, does neither.
 */
export function isPooled(connections: Connections): Promise<boolean> {
  return connections.use((one) =>
    connections.use(async (other) => {
      const seen = [await backendOf(one), await backendOf(one)];
      const elsewhere = await backendOf(other);
      seen.push(await backendOf(one));
      return new Set(seen).size > 1 || seen.includes(elsewhere);
    }),
  );
}

/**
 * Looks now, and again every so often, since a pooler's mode can change under a running gateway. Gives the way to stop.
 * A busy pooler can pass one probe by chance, so the alarm ends only once several in a row have passed.
 */
export async function watchForPooler(connections: Connections, alarms: Alarms): Promise<() => void> {
  let passed = 0;
  async function probe(): Promise<void> {
    // A database that does not answer has an alarm of its own.
    const pooled = await isPooled(connections).catch(() => undefined);
    if (pooled) {
      passed = 0;
      alarms.raise('pooler', `the store ${poolerFault}. ${poolerFix}`);
    } else if (pooled === false && ++passed >= 3) alarms.clear('pooler');
  }
  await probe();
  const timer = setInterval(() => void probe(), probeEveryMs).unref();
  return () => clearInterval(timer);
}
