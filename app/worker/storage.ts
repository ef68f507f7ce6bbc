import { createBirpc } from 'birpc';
import type { AuditReader } from '../audit/audit.js';
import { systemClock } from '../base/clock.js';
import { UserError } from '../base/error.js';
import type { LedgerConfig } from '../ledger/core/scope.js';
import { Ledger } from '../ledger/ledger.js';
import { isPostgres } from '../store/location.js';
import type { Records } from '../store/records.js';
import type { CallCounts } from '../store/store.js';
import { unpack } from './reports.js';
import { takeThread } from './spawn.js';
import type { MainFunctions, StorageSettings, ThreadFunctions } from './thread.js';

/** What lives on the storage thread, as the main thread uses it. */
export interface Storage {
  readonly ledger: Ledger;
  readonly records: Records;
  readonly audit: AuditReader;
  readonly counts: CallCounts | undefined;
  configure(config: LedgerConfig): Promise<void>;
  health(): Promise<ReturnType<ThreadFunctions['health']>>;
  close(): Promise<void>;
}

export interface StorageOptions extends StorageSettings {
  readonly log: Record<'info' | 'error', (message: string) => void>;
  /** Other processes write to the store all the time, as in local mode. */
  readonly shared?: boolean;
}

/** Starts the thread that owns the store, the verifier and the audit log, so that no read waits for a disk. */
export async function openStorage({ log, shared, ...settings }: StorageOptions): Promise<Storage> {
  const worker = takeThread();
  const thread = createBirpc<ThreadFunctions, MainFunctions>(
    { report: (report) => ledger.receive(unpack(report)), log: (level, message) => log[level](message) },
    {
      post: (message) => worker.postMessage(message),
      on: (listener) => worker.on('message', listener),
      eventNames: ['submit'],
      timeout: -1,
    },
  );
  const ledger: Ledger = new Ledger({
    clock: systemClock,
    post: (submissions) => void thread.submit(submissions),
    listings: thread,
    peek: shared ? (scope) => peek?.newest(scope) ?? 0 : undefined,
  });

  // Redaction happens on this thread, and its compiled patterns cannot be sent to another.
  const [fault, sqlite] = await Promise.all([
    thread.open({ ...settings, audit: { ...settings.audit, redact: { keys: [], patterns: [] } } }),
    shared ? import('../store/sqlite/database.js') : undefined,
  ]);
  if (fault !== undefined) {
    await worker.terminate();
    throw new UserError(fault);
  }
  const peek = sqlite?.openPeek(settings.store);

  const { getRecord, listRecords, swapRecord, now, elapsed } = thread;
  const { auditStatus, search, count, follow, certificate, consistency, exportHeaders, exportPage } = thread;
  return {
    ledger,
    records: { get: getRecord, list: listRecords, swap: swapRecord, now, elapsed },
    audit: { status: auditStatus, search, count, follow, certificate, consistency, exportHeaders, exportPage },
    counts: isPostgres(settings.store) ? { count: thread.countCall } : undefined,
    configure: thread.configure,
    health: thread.health,
    async close() {
      await ledger.auditWriter.close();
      peek?.close();
      await thread.close();
      await worker.terminate();
    },
  };
}
