import { createPublicKey, type KeyObject } from 'node:crypto';
import { existsSync } from 'node:fs';
import { keyFile, makeKeyIfMissing, readKey } from '../../audit/key.js';
import { readText } from '../../base/document.js';
import { createOnce } from '../../base/durable.js';
import { UserError } from '../../base/error.js';
import { siteFile, storeFile } from '../location.js';
import type { Sql } from './connections.js';
import { findSchema, prepareSchema } from './schema.js';

export function assertNoLedgerFile(dataDir: string): void {
  const file = storeFile(dataDir);
  if (!existsSync(file)) return;
  throw new UserError(
    `${file}: this ledger would be left behind, with its holds and onces; run "ringlock store migrate"`,
  );
}

/** Throws if the data folder is tied to any database but the one whose id is `site`. */
export function assertSameSite(site: string | undefined, dataDir: string): void {
  const file = siteFile(dataDir);
  if (!existsSync(file) || readText(file).trim() === site) return;
  throw new UserError(
    `it is not the database that this gateway has been using. Correct the URL or restore a backup, or remove ${file} ` +
      'to go on without the holds and onces of the other',
  );
}

/** Prepares the database and gives its site's id. One that this data folder must not use is left as it is. */
export async function prepareSite(sql: Sql, dataDir: string): Promise<string> {
  if (existsSync(siteFile(dataDir))) assertSameSite((await findSchema(sql)).site, dataDir);
  return prepareSchema(sql);
}

export function joinSite(site: string, dataDir: string): void {
  createOnce(siteFile(dataDir), `${site}\n`);
}

/** A gateway's log is the one that the key in its data folder signs. */
export function logKey(dataDir: string): KeyObject {
  const file = keyFile(dataDir);
  if (!existsSync(file)) makeKeyIfMissing(file);
  return createPublicKey(readKey(file));
}
