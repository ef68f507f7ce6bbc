import { accessSync, appendFileSync, closeSync, constants, existsSync, mkdirSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import Sqlite, { type Database } from 'better-sqlite3';
import { messageOf, UserError } from '../../base/error.js';
import { markerOf } from './marker.js';
import { applicationId, migrations } from './schema.js';

/** How long a round waits for another process's. */
const lockWaitMs = 10_000;

function formatOf(db: Database, file: string): number {
  const format = db.pragma('user_version', { simple: true }) as number;
  const tables = db.prepare('SELECT count(*) FROM sqlite_schema').pluck().get() as number;
  if (tables > 0 && db.pragma('application_id', { simple: true }) !== applicationId) {
    throw new UserError(`${file}: this SQLite database is not a Ringlock store`);
  }
  if (format > migrations.length) {
    throw new UserError(
      `${file}: the store has format ${format}, and this Ringlock knows ${migrations.length}; upgrade it`,
    );
  }
  return format;
}

/** Brings a database, which may be empty, to the present format. Safe when several processes start together. */
export function migrate(db: Database, file: string): void {
  const upgrade = db.transaction(() => {
    for (const script of migrations.slice(formatOf(db, file))) db.exec(script);
    db.pragma(`application_id = ${applicationId}`);
    db.pragma(`user_version = ${migrations.length}`);
  });
  if (db.transaction(() => formatOf(db, file))() < migrations.length) upgrade.immediate();
}

/** SQLite does not wait for the lock that this change needs, and gateways may be starting together. */
function enableWal(db: Database): void {
  for (let waitedMs = 0; ; waitedMs += 10) {
    try {
      db.pragma('journal_mode = WAL');
      return;
    } catch (error) {
      if (!isBusy(error) || waitedMs > lockWaitMs) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    }
  }
}

/** SQLite's words for a failure, with its code: "disk I/O error" alone stands for thirty causes. */
export function causeOf(error: unknown): string {
  return error instanceof Sqlite.SqliteError ? `${error.message}, ${error.code}` : messageOf(error);
}

export function isDamage(error: unknown): boolean {
  return error instanceof Sqlite.SqliteError && /^SQLITE_(CORRUPT|NOTADB)/.test(error.code);
}

function isBusy(error: unknown): boolean {
  return error instanceof Sqlite.SqliteError && error.code.startsWith('SQLITE_BUSY');
}

/** Opens the store, making it on first use. It never takes a lost or emptied file for a new one. */
export function openDatabase(file: string): Database {
  let db: Database | undefined;
  try {
    const existed = existsSync(markerOf(file));
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    // SQLite would say only that it is unable to open the file.
    accessSync(dirname(file), constants.W_OK);
    // It holds the results of `once` calls. SQLite gives its side files the same mode.
    if (!existed && !existsSync(file)) closeSync(openSync(file, 'a', 0o600));
    if (existsSync(file)) db = new Sqlite(file, { timeout: lockWaitMs });
    if (!db || (existed && db.pragma('user_version', { simple: true }) === 0)) {
      throw new UserError(
        `${file}: the ledger is missing or empty, though it was in use. Restore a backup, or remove ` +
          `${markerOf(file)} to start afresh and forget every hold and once.`,
      );
    }
    db.pragma('cache_size = -4096');
    // Each write dirties a page of its own. Small pages and rare checkpoints keep down the wear on an SD card.
    db.pragma('page_size = 2048');
    db.pragma('wal_autocheckpoint = 4000');
    db.pragma('synchronous = FULL');
    migrate(db, file);
    enableWal(db);
    db.pragma('synchronous = FULL');
    if (!existed) appendFileSync(markerOf(file), '');
    return db;
  } catch (error) {
    db?.close();
    throw error instanceof UserError ? error : new UserError(`${file}: cannot open the store: ${causeOf(error)}`);
  }
}

/** A second connection that only reads a scope's newest change. In WAL mode it never waits for a round. */
export function openPeek(file: string): { newest: (scope: string) => number; close: () => void } {
  const db = new Sqlite(file, { readonly: true, timeout: 0 });
  const newest = db.prepare<[string], number>("SELECT head ->> 'newest' FROM scopes WHERE scope = ?").pluck();
  return {
    newest(scope) {
      try {
        return newest.get(scope) ?? 0;
      } catch {
        // Reads go on while the store fails. Too low a number is safe.
        return 0;
      }
    },
    close: () => db.close(),
  };
}
