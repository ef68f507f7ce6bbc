import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { newId } from '../../base/clock.js';
import { UserError } from '../../base/error.js';
import { storeFile } from '../../store/location.js';
import { SqliteAuditLog } from '../../store/sqlite/audit-log.js';
import { copyStore } from '../../store/sqlite/backup.js';
import { openDatabase } from '../../store/sqlite/database.js';
import { type StoreOptions, storePath, withStore } from '../offline.js';

function restore(folder: string, options: StoreOptions): void {
  const [backup, file] = [storeFile(folder), storePath(options)];
  if (!existsSync(backup)) throw new UserError(`${folder} is not a backup: there is no ${backup}`);
  copyStore(backup, file);

  const db = openDatabase(file);
  const log = new SqliteAuditLog(db);
  const size = log.size();
  log.append([
    { id: newId(), time: Date.now(), kind: 'operator', detail: `restored from a backup of ${size} entries` },
  ]);
  db.close();
  console.log(`Restored ${file}, with ${size} audit entries.`);
  console.log('What happened after the backup is forgotten: a once that ran since then can run again.');
}

export function register(program: Command): void {
  withStore(program.command('restore <folder>'))
    .description("put a backup in the place of a stopped gateway's lost store")
    .action(restore);
}
