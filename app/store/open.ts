import { existsSync } from 'node:fs';
import type { Clock } from '../base/clock.js';
import { UserError } from '../base/error.js';
import { isPostgres, siteFile } from './location.js';
import type { PostgresOptions } from './postgres/open.js';
import type { Store } from './store.js';

/** Opens a SQLite file or a `postgres://` URL, and loads only the driver that it needs. */
export async function openStore(location: string, clock: Clock, options: PostgresOptions): Promise<Store> {
  if (isPostgres(location)) return (await import('./postgres/open.js')).openPostgresStore(location, clock, options);
  const site = siteFile(options.dataDir);
  if (existsSync(site)) {
    throw new UserError(
      `${options.dataDir}: this gateway's ledger is in PostgreSQL. Put "store" back in the configuration, or remove ` +
        `${site} to go on without its holds and onces`,
    );
  }
  return (await import('./sqlite/open.js')).openSqliteStore(location, clock);
}
