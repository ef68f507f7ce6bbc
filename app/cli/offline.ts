// The operator's commands, on a store's own file: for local mode, which has no API, and for a gateway that is down.

import { existsSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { type Command, Option } from 'commander';
import * as z from 'zod';
import { auditRoutes } from '../api/audit-routes.js';
import { ledgerRoutes } from '../api/ledger-routes.js';
import { policyRoutes } from '../api/policy-routes.js';
import { type ApiRoute, serveRoutes } from '../api/route.js';
import { openAudit } from '../audit/audit.js';
import { auditSettings } from '../audit/settings.js';
import { UserError } from '../base/error.js';
import { locateStore } from '../config/load.js';
import { ledgerConfigOf, ledgerShape } from '../ledger/settings.js';
import { createPolicyState } from '../policy/guard.js';
import { storeShape } from '../store/settings.js';
import { SqliteAuditLog } from '../store/sqlite/audit-log.js';
import { openDatabase } from '../store/sqlite/database.js';
import { verifierSettings } from '../verifier/settings.js';
import { openStorage } from '../worker/storage.js';
import { AdminClient, type ClientOptions, type Send } from './admin-client.js';

export interface StoreOptions {
  readonly config?: string;
  readonly ledger?: string;
}

export function withStore(command: Command): Command {
  return command
    .option('--config <file>', "work on the store of this gateway's configuration")
    .addOption(
      new Option('--ledger <file>', 'work on this ledger file, such as that of local mode').conflicts('config'),
    );
}

/** The SQLite file that the options name, which need not exist. Its key is beside it. */
export function storePath({ config, ledger }: StoreOptions): string {
  if (ledger) return resolve(ledger);
  if (!config) throw new UserError('name the store with --config FILE or --ledger FILE');
  const { store } = locateStore(config);
  if (store !== undefined) return store;
  throw new UserError(
    `${config}: its store is PostgreSQL, so ask a running gateway with --url. ` +
      'To back up, restore or replace a key, see docs/sites.md',
  );
}

export function existingStore(options: StoreOptions): string {
  const file = storePath(options);
  if (!existsSync(file)) throw new UserError(`${file}: there is no store here`);
  // Side files made by another user, even root, could lock the gateway out.
  const { uid } = statSync(file);
  if (uid !== process.getuid?.()) throw new UserError(`${file}: run this as the store's owner: sudo -u '#${uid}' ...`);
  return file;
}

interface OpenRoutes {
  readonly routes: readonly ApiRoute[];
  close(): Promise<void>;
}

/** Retention is the gateway's business. */
const keepEverything = { ...auditSettings.parse({}), retention: { megabytes: Infinity } };

/** Opens a store for one command, beside any gateways that use it. */
async function openLedger(file: string): Promise<OpenRoutes> {
  const verifier = verifierSettings.parse({});
  const storage = await openStorage({
    store: file,
    postgres: z.object(storeShape).parse({}),
    dataDir: dirname(file),
    verifier,
    ledger: { ...ledgerConfigOf({ ...z.object(ledgerShape).parse({}), verifier }), passive: true },
    audit: keepEverything,
    log: { info: () => {}, error: console.error },
  });
  const { ledger, records } = storage;
  const policyState = createPolicyState(records, ledger.auditWriter.note);
  return { routes: [...ledgerRoutes(ledger), ...policyRoutes(policyState)], close: () => storage.close() };
}

/** Appends nothing, so it is safe on a backup: its checkpoints stay consistent with the original's. */
async function openLog(file: string): Promise<OpenRoutes> {
  const db = openDatabase(file);
  const storage = new SqliteAuditLog(db);
  const audit = await openAudit({ storage, dataDir: dirname(file), settings: keepEverything, log: console });
  return {
    routes: auditRoutes({ audit, flush: async () => {}, admits: () => true }),
    close: () => audit.close().then(() => void db.close()),
  };
}

/** Runs `work` against the store that the options name, or else against the gateway at `--url`. */
export async function usingApi(
  options: ClientOptions & StoreOptions,
  part: 'ledger' | 'log',
  work: (api: AdminClient) => Promise<void>,
): Promise<void> {
  if (!options.config && !options.ledger) return work(new AdminClient(options));
  const opened = await (part === 'ledger' ? openLedger : openLog)(existingStore(options));
  const app = (await import('fastify')).fastify();
  serveRoutes(app, opened.routes, () => ({ name: "the store's owner", role: 'admin' }));
  const send: Send = async (path, query, body) => {
    const method = body ? 'POST' : 'GET';
    const answer = await app.inject({ method, url: `/api${path}`, query, body, payloadAsStream: true });
    return new Response(answer.stream(), { status: answer.statusCode });
  };
  try {
    await work(new AdminClient(options, send));
  } finally {
    await app.close();
    await opened.close();
  }
}
