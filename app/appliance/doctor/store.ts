import { accessSync, constants, existsSync, readdirSync, statfsSync } from 'node:fs';
import { basename } from 'node:path';
import Sqlite from 'better-sqlite3';
import { keyFile, readKey } from '../../audit/key.js';
import { Sealer } from '../../audit/sealer.js';
import { messageOf } from '../../base/error.js';
import type { Config } from '../../config/schema.js';
import { storeFile } from '../../store/location.js';
import { inspectPostgres } from '../../store/postgres/inspect.js';
import { SqliteAuditLog } from '../../store/sqlite/audit-log.js';
import { openDatabase } from '../../store/sqlite/database.js';
import { attempt, type Finding, fault, ok, warning } from './finding.js';

const lowSpaceMegabytes = 256;

function checkBinding(): Finding[] {
  new Sqlite(':memory:').close();
  return [];
}

function checkFolder(dataDir: string): Finding[] {
  accessSync(dataDir, constants.R_OK | constants.W_OK | constants.X_OK);
  const { bavail, bsize } = statfsSync(dataDir);
  const megabytes = Math.floor((bavail * bsize) / 1e6);
  if (megabytes >= lowSpaceMegabytes) return [];
  const fix = 'Free some space, or lower audit.retention.megabytes. On a full disk, writes are refused.';
  return [(megabytes === 0 ? fault : warning)(`${dataDir} has ${megabytes} MB free`, fix)];
}

async function checkLedger(dataDir: string): Promise<Finding[]> {
  const file = storeFile(dataDir);
  const db = openDatabase(file);
  try {
    const verdict = db.pragma('quick_check(1)', { simple: true });
    if (verdict !== 'ok') throw new Error(`is damaged: ${String(verdict)}`);
    const log = new SqliteAuditLog(db);
    const key = await attempt('The key belongs to this ledger: keep, move and restore the two together.', async () => {
      if (log.head()) await Sealer.open(log, keyFile(dataDir));
      return [];
    });
    return [ok(`${file} is sound, with ${log.size()} audit entries`), ...key];
  } catch (error) {
    throw new Error(`${file}: ${messageOf(error)}`);
  } finally {
    db.close();
  }
}

async function checkSqlite(dataDir: string): Promise<Finding[]> {
  const rebuild = 'Run "npm rebuild better-sqlite3" in the folder that Ringlock is installed in.';
  const unusable = await attempt(rebuild, checkBinding);
  if (unusable.length > 0) return unusable;
  const file = storeFile(dataDir);
  // A side file without the ledger means that it was lost.
  const used = existsSync(dataDir) && readdirSync(dataDir).some((name) => name.startsWith(basename(file)));
  if (!used) return [ok(`${file} will be made by the first start`)];
  return attempt('Stop the gateway and restore data_dir from a backup.', () => checkLedger(dataDir));
}

async function checkPostgres(url: string, dataDir: string): Promise<Finding[]> {
  const key = await attempt('Restore the key, or remove it to begin a new audit log for this gateway.', () => {
    if (existsSync(keyFile(dataDir))) readKey(keyFile(dataDir));
    return [];
  });
  return [...(await inspectPostgres(url, dataDir)), ...key];
}

export function checkStore({ data_dir: dataDir, store }: Config): Promise<Finding[]> {
  return attempt("Make data_dir a folder that the gateway's user can write, and run doctor as that user.", async () => [
    ...(existsSync(dataDir) ? checkFolder(dataDir) : []),
    ...(await (store ? checkPostgres(store, dataDir) : checkSqlite(dataDir))),
  ]);
}
