// The storage thread: it owns the store, the verifier and the audit log. `storage.ts` is the other end of its channel.
import { type MessagePort, parentPort } from 'node:worker_threads';
import { createBirpc } from 'birpc';
import { type Audit, openAudit } from '../audit/audit.js';
import type { AuditSettings } from '../audit/settings.js';
import { Alarms } from '../base/alarms.js';
import { systemClock as clock } from '../base/clock.js';
import { messageOf, UserError } from '../base/error.js';
import type { Submission } from '../ledger/commands.js';
import type { LedgerConfig } from '../ledger/core/scope.js';
import { Rounds } from '../ledger/rounds.js';
import { openStore } from '../store/open.js';
import type { StoreSettings } from '../store/settings.js';
import type { Store } from '../store/store.js';
import type { VerifierSettings } from '../verifier/settings.js';
import { softwareVerifier } from '../verifier/software.js';
import type { Verifier } from '../verifier/verifier.js';
import { type PackedReport, pack } from './reports.js';

export interface StorageSettings {
  /** A SQLite file or a `postgres://` URL. */
  readonly store: string;
  readonly postgres: Omit<StoreSettings, 'store'>;
  /** Holds the signing key and the block's calibration. */
  readonly dataDir: string;
  readonly verifier: VerifierSettings;
  readonly ledger: LedgerConfig;
  readonly audit: AuditSettings;
}

/** What this thread may call on the main one. Neither waits for an answer. */
export interface MainFunctions {
  report(report: PackedReport): void;
  log(level: 'info' | 'error', message: string): void;
}

/** What the main thread may call on this one, starting with `open`. */
export type ThreadFunctions = { open: typeof open } & ReturnType<typeof functionsOf>;

function functionsOf(store: Store, verifier: Verifier, audit: Audit, rounds: Rounds) {
  const { ledger, records, counts } = store;
  return {
    submit: (submissions: readonly Submission[]) => rounds.submit(submissions),
    configure: (config: LedgerConfig) => void (rounds.config = config),
    /** `fault` says why writes are being refused, if they are. */
    health: () => ({ fault: rounds.fault, verifier: verifier.health(), alarms: alarms.list() }),
    listHolds: ledger.listHolds.bind(ledger),
    listOnces: ledger.listOnces.bind(ledger),
    pageOfHolds: ledger.pageOfHolds.bind(ledger),
    pageOfOnces: ledger.pageOfOnces.bind(ledger),
    countCall: async (...call: Parameters<NonNullable<typeof counts>['count']>) => counts?.count(...call),

    getRecord: records.get.bind(records),
    listRecords: records.list.bind(records),
    swapRecord: records.swap.bind(records),
    now: records.now.bind(records),
    elapsed: records.elapsed.bind(records),

    auditStatus: audit.status.bind(audit),
    search: audit.search.bind(audit),
    count: audit.count.bind(audit),
    follow: audit.follow.bind(audit),
    certificate: audit.certificate.bind(audit),
    consistency: audit.consistency.bind(audit),
    exportHeaders: audit.exportHeaders.bind(audit),
    exportPage: audit.exportPage.bind(audit),

    async close() {
      await rounds.stop();
      await audit.close();
      verifier.close();
      await store.close();
    },
  };
}

// Most stores are SQLite, and this thread has time to spare until it is told which. `open` reports any failure.
import('../store/sqlite/open.js').catch(() => {});

const port = parentPort as MessagePort;
const functions = { open };
const main = createBirpc<MainFunctions, typeof functions>(functions, {
  // A database driver's own error class would lose its message on the way to the other thread.
  post: (message) => port.postMessage(message.e ? { ...message, e: new Error(messageOf(message.e)) } : message),
  on: (listener) => port.on('message', listener),
  eventNames: ['report', 'log'],
});

const log = (level: 'info' | 'error', message: string): void => void main.log(level, message);
const alarms = new Alarms({ info: (message) => log('info', message), error: (message) => log('error', message) });

/** The block's faults reach each certificate; the log gets one line when they begin and one when they end. */
function withAlarm(verifier: Verifier): Pick<Verifier, 'arbitrate'> {
  let failing = false;
  return {
    arbitrate(contest) {
      try {
        const arbitration = verifier.arbitrate(contest);
        if (failing) log('info', 'the arbitration block works again');
        failing = false;
        return arbitration;
      } catch (error) {
        if (!failing) log('error', `the arbitration block has failed: ${messageOf(error)}`);
        failing = true;
        throw error;
      }
    },
  };
}

function onFault(cause: string | undefined): void {
  if (cause === undefined) log('info', 'the store answers again');
  else log('error', `the store has failed, so writes are refused: ${cause}`);
}

/** The block's files bring the readers of YAML and of schemas, which this thread has no other use for. */
async function loadVerifier({ verifier, dataDir }: StorageSettings): Promise<Verifier> {
  if (verifier.kind === 'software') return softwareVerifier;
  return (await import('../verifier/open.js')).openVerifier(verifier, dataDir);
}

/** Gives the fault, if there is one. */
async function open(settings: StorageSettings): Promise<string | undefined> {
  const { dataDir } = settings;
  try {
    const store = await openStore(settings.store, clock, { ...settings.postgres, dataDir, alarms });
    const verifier = await loadVerifier(settings);
    const audit = await openAudit({
      storage: store.audit,
      dataDir,
      settings: settings.audit,
      log: { error: (message) => log('error', message) },
    });
    const rounds = new Rounds({
      store: store.ledger,
      verifier: withAlarm(verifier),
      clock,
      config: settings.ledger,
      report: (report) => void main.report(pack(report)),
      alarms,
      onFault,
    });
    Object.assign(functions, functionsOf(store, verifier, audit, rounds));
    await rounds.start();
    return undefined;
  } catch (error) {
    // The stack would not survive the way to the other thread.
    return error instanceof UserError ? error.message : `${dataDir}: cannot start: ${messageOf(error)}`;
  }
}
