import { dirname, resolve } from 'node:path';
import type { Command } from 'commander';
import * as z from 'zod';
import { systemClock } from '../../base/clock.js';
import { UserError } from '../../base/error.js';
import { readConfigPart } from '../../config/load.js';
import { configSchema } from '../../config/schema.js';
import { storeFile } from '../../store/location.js';
import { migrateStore } from '../../store/postgres/migrate.js';
import { existingStore } from '../offline.js';

async function migrate({ config }: { config: string }): Promise<void> {
  // The upstreams' secrets are not needed for this.
  const { data_dir, store } = configSchema(dirname(resolve(config))).shape;
  const settings = readConfigPart(config, z.object({ data_dir, store }));
  if (!settings.store) throw new UserError(`${config}: first add "store: postgres://..." to say where the ledger goes`);
  const file = existingStore({ ledger: storeFile(settings.data_dir) });

  const { moved, retired } = await migrateStore(file, settings.store, systemClock);
  if (moved) {
    const { holds, onces, facts, records, kept, entries } = moved;
    console.log(
      `Moved: holds ${holds}, onces ${onces}, history ${facts}, pins and approvals ${records}, audit entries ${entries}.`,
    );
    if (kept > 0) console.log(`Pins and approvals that the database already had, and keeps: ${kept}.`);
  } else console.log('The database already has this ledger.');
  console.log(`The SQLite file is now ${retired}. Start the gateway.`);
}

export function register(program: Command): void {
  program
    .command('store')
    .description("work on a gateway's store")
    .command('migrate')
    .description("move a stopped gateway's SQLite ledger and audit log to the PostgreSQL that its configuration names")
    .option('--config <file>', "the gateway's configuration", 'ringlock.yaml')
    .action(migrate);
}
