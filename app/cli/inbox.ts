// What `ringlock approvals` and `ringlock drift` share.
import { existsSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { storeFile } from '../store/location.js';
import { type AdminClient, type ClientOptions, withClient } from './admin-client.js';
import { dataDirOf } from './local-files.js';
import { type StoreOptions, usingApi, withStore } from './offline.js';

export interface InboxOptions extends ClientOptions, StoreOptions {
  readonly stateFile?: string;
}

/** The flags are the parent's, so that they may come before or after its subcommand. */
export function withInbox(command: Command): Command {
  const stateFile = new Option('--state-file <file>', 'work on the store of stdio gateways that have this flag');
  command.enablePositionalOptions(false).configureHelp({ showGlobalOptions: true });
  return withStore(withClient(command)).addOption(stateFile.conflicts(['config', 'ledger']));
}

/** With no sign of a network gateway, not even an admin token, it is the store of this user's stdio gateways. */
export function usingInbox(
  command: Command,
  work: (api: AdminClient, options: InboxOptions) => Promise<void>,
): Promise<void> {
  const options = command.optsWithGlobals<InboxOptions>();
  const { stateFile, tokenFile, config, ledger } = options;
  const local = storeFile(dataDirOf(stateFile));
  const isRemote =
    command.getOptionValueSourceWithGlobals('url') !== 'default' || tokenFile || process.env.RINGLOCK_ADMIN_TOKEN;
  const isAssumed = stateFile === undefined && !isRemote && !config && !ledger && existsSync(local);
  if (isAssumed) console.error('ringlock: no admin token is set, so this is for your stdio gateways');
  const isLocal = stateFile !== undefined || isAssumed;
  return usingApi(isLocal ? { ...options, ledger: local } : options, 'ledger', (api) => work(api, options));
}
