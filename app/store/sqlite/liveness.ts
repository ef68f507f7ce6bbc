import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite, { type Database } from 'better-sqlite3';

/** Tells which of the processes on one machine are alive. */
export interface Liveness {
  readonly process: string;
  /** Names the monotonic clock, which a reboot restarts. */
  readonly boot: string;
  isGone(process: string): boolean;
  forget(process: string): void;
  close(): void;
}

export const bootId = (): string => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();

/** The folder of the locks of a store's processes. */
export const locksOf = (store: string): string => `${store}-processes`;

export function isUnlocked(file: string): boolean {
  if (!existsSync(file)) return true;
  let probe: Database | undefined;
  try {
    probe = new Sqlite(file, { readonly: true, timeout: 0 });
    probe.pragma('schema_version');
    return true;
  } catch {
    // Locked, or this process cannot tell. Either way its grants must stand.
    return false;
  } finally {
    probe?.close();
  }
}

/**
 * Each process locks a file of its own for as long as it lives. The kernel frees the lock on any death, a paused
 * process keeps it, and unlike a process id it means the same in every container. Node has no `flock`; SQLite has.
 */
export class FileLocks implements Liveness {
  readonly boot = bootId();
  readonly #own: Database;

  constructor(
    private readonly folder: string,
    readonly process: string,
  ) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    this.#own = new Sqlite(join(folder, process));
    this.#own.exec('PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE');
  }

  isGone(process: string): boolean {
    return isUnlocked(join(this.folder, process));
  }

  forget(process: string): void {
    rmSync(join(this.folder, process), { force: true });
  }

  close(): void {
    this.#own.close();
    this.forget(this.process);
  }
}
