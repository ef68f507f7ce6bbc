import { dirname, resolve } from 'node:path';
import type { Command } from 'commander';
import * as z from 'zod';
import { originOf } from '../../appliance/names.js';
import { UserError } from '../../base/error.js';
import { readConfigPart } from '../../config/load.js';
import { configSchema } from '../../config/schema.js';
import { consoleUrlOf, testNotice } from '../../notify/notice.js';
import { post } from '../../notify/post.js';
import { configOption } from '../options.js';
import { printTable } from '../terminal.js';

async function sendTest({ config: file }: { config: string }): Promise<void> {
  const { notify, listen, oidc, operator_sign_in } = configSchema(dirname(resolve(file))).shape;
  const config = readConfigPart(file, z.object({ notify, listen, oidc, operator_sign_in }));
  if (config.notify.length === 0) throw new UserError(`${file}: there is no receiver under notify`);

  const consoleUrl = consoleUrlOf(config, originOf(config.listen));
  const failures = await Promise.all(config.notify.map((settings) => post(settings, testNotice(), consoleUrl)));
  const rows = config.notify.map(({ format, events, secret }, at) => [
    `notify[${at}]`,
    format,
    events.join(', '),
    secret ? 'yes' : 'no',
    failures[at]?.cause ?? 'delivered',
  ]);
  printTable(['RECEIVER', 'FORMAT', 'EVENTS', 'SIGNED', 'RESULT'], rows, '');
  if (failures.some(Boolean)) process.exitCode = 1;
}

export function register(program: Command): void {
  program
    .command('notify')
    .description('try the receivers of notifications')
    .command('test')
    .description('post a test message to each receiver in the configuration; exits 1 if one does not take it')
    .addOption(configOption())
    .action(sendTest);
}
