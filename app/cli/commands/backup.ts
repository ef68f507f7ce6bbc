import { resolve } from 'node:path';
import type { Command } from 'commander';
import { storeFile } from '../../store/location.js';
import { copyStore } from '../../store/sqlite/backup.js';
import { existingStore, type StoreOptions, withStore } from '../offline.js';

export function register(program: Command): void {
  withStore(program.command('backup <folder>'))
    .description('copy a store and its audit key into a new folder, while the gateway runs')
    .action((folder: string, options: StoreOptions) => {
      copyStore(existingStore(options), storeFile(folder));
      // An installed command may run in another folder than its user's.
      console.log(
        `Backed up to ${resolve(folder)}. It holds the private audit key, so keep it as safe as the gateway.`,
      );
    });
}
