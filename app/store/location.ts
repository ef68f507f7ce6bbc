import { join } from 'node:path';

/** The SQLite store of a data folder. */
export function storeFile(dataDir: string): string {
  return join(dataDir, 'ledger.db');
}

/** Names the database that a data folder uses, so that an emptied one, or another, is not taken for a first start. */
export function siteFile(dataDir: string): string {
  return join(dataDir, 'site');
}

export function isPostgres(location: string): boolean {
  return /^postgres(ql)?:\/\//i.test(location);
}
