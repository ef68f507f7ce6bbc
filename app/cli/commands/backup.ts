import type { Command } from 'commander';
import { storeFile } from '../../store/location.js';
import { copyStore } from '../../store/sqlite/backup.js';
import { existingStore, type StoreOptions, withStore } from '../offline.js';

export function register(program: Command): void {
  withStore(program.command('backup <folder>'))
    .description('copy a store and its audit key into a new folder, while the gateway runs')
    .action((folder: string, options: StoreOptions) => {
      copyStore(existingStore(options), storeFile(folder));
      console.log(`Backed up to ${folder}. It holds the private audit key, so keep it as safe as the gateway.`);
    });
}
