import { createWriteStream } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { type Command, Option } from 'commander';
import { EventSourceParserStream } from 'eventsource-parser/stream';
import { filter, type Page } from '../../api/schemas.js';
import { parseKey } from '../../audit/checkpoint.js';
import { explanationOf, verdictOf } from '../../audit/describe.js';
import type { Entry } from '../../audit/entry.js';
import { keyFile } from '../../audit/key.js';
import type { Logged } from '../../audit/log.js';
import { reportOn } from '../../audit/report.js';
import { rekey } from '../../audit/sealer.js';
import { checkpointsIn, readKeys, verifyFile } from '../../audit/verify.js';
import { visible } from '../../audit/visible.js';
import { messageOf, UserError } from '../../base/error.js';
import { SqliteAuditLog } from '../../store/sqlite/audit-log.js';
import { openDatabase } from '../../store/sqlite/database.js';
import { type AdminClient, type ClientOptions, withClient, withConnection } from '../admin-client.js';
import { existingStore, type StoreOptions, usingApi, withStore } from '../offline.js';
import { printAnswer, printJson, printTable } from '../terminal.js';

type Options = ClientOptions & StoreOptions & Readonly<Record<string, string | undefined>>;

const filterFields = Object.entries(filter.shape);

function withFilter(command: Command): Command {
  for (const [field, schema] of filterFields) command.option(`--${field} <value>`, schema.unwrap().description);
  return command;
}

function filterOf(options: Options): Record<string, string | undefined> {
  return Object.fromEntries(filterFields.map(([field]) => [field, options[field]]));
}

function cellsOf(entry: Entry): (string | undefined)[] {
  const { time, id, agent, tool, resource } = entry;
  return [new Date(time).toISOString(), id, verdictOf(entry), agent, tool, resource, explanationOf(entry) ?? ''];
}

async function search(api: AdminClient, options: Options): Promise<void> {
  const page = await api.get<Page>('/certificates', {
    ...filterOf(options),
    limit: options.limit,
    cursor: options.cursor,
  });
  printAnswer(options, page, ({ entries, next }) => {
    const headings = ['TIME', 'CERTIFICATE', 'VERDICT', 'AGENT', 'TOOL', 'RESOURCE', 'WHY'];
    printTable(
      headings,
      entries.map(({ entry }) => cellsOf(entry)),
      'No entry matches.',
    );
    if (next) console.error(`Older entries: --cursor ${next}`);
  });
}

async function tail(api: AdminClient, options: Options): Promise<void> {
  const stream = await api.stream('/stream', { ...filterOf(options), cursor: options.cursor });
  const events = stream.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  let { cursor } = options;
  async function* lines() {
    console.error('Following the audit log; Ctrl-C stops.');
    for await (const { id, event, data } of events) {
      cursor = id;
      if (event === 'idle') continue;
      const cells = options.json ? [data] : cellsOf((JSON.parse(data) as Logged).entry);
      yield `${visible(
        cells
          .map((cell) => cell ?? '-')
          .join('  ')
          .trimEnd(),
      )}\n`;
    }
  }
  const cause = await print(lines()).then((isWanted) => isWanted && 'the gateway closed it', messageOf);
  if (cause) throw new UserError(`the stream ended: ${cause}; go on with --cursor ${cursor}`);
}

/** False if the reader left early, as `head` does. */
function print(source: AsyncIterable<string | Uint8Array>): Promise<boolean> {
  return pipeline(source, process.stdout, { end: false }).then(
    () => true,
    (error: NodeJS.ErrnoException) => (error.code === 'EPIPE' ? false : Promise.reject(error)),
  );
}

/** An export that fails half way must not replace a good one. */
async function save(source: AsyncIterable<Uint8Array>, file: string): Promise<void> {
  const draft = `${file}.partial`;
  try {
    await pipeline(source, createWriteStream(draft, { mode: 0o600, flush: true }));
    await rename(draft, file);
  } finally {
    await rm(draft, { force: true });
  }
}

async function exportLog(api: AdminClient, options: Options): Promise<void> {
  const { output, format = /\.csv$/i.test(output ?? '') ? 'csv' : 'jsonl' } = options;
  const wanted = filterOf(options);
  if (format === 'jsonl' && Object.values(wanted).some(Boolean)) {
    throw new UserError('only a whole log can be verified; to pick entries, use --format csv or `audit search`');
  }
  const stream = await api.stream(format === 'csv' ? '/export.csv' : '/export', wanted);
  try {
    await (output ? save(stream, output) : print(stream));
  } catch (error) {
    throw new UserError(`the export is incomplete: ${messageOf(error)}`);
  }
}

async function key(api: AdminClient, { pem }: Options): Promise<void> {
  for (const line of (await api.text('/key')).trim().split('\n')) {
    process.stdout.write(pem ? parseKey(line).publicKey.export({ type: 'spki', format: 'pem' }) : `${line}\n`);
  }
}

async function checkpoint(api: AdminClient, { since }: Options): Promise<void> {
  if (!since) return void process.stdout.write(await api.text('/checkpoint'));
  for (const { origin, size } of checkpointsIn(since)) {
    console.log(JSON.stringify(await api.get('/consistency', { log: origin, size })));
  }
}

async function verify(file: string, options: { key: string; since?: string; json?: boolean }): Promise<void> {
  const keys = readKeys(options.key);
  const earlier = options.since ? await verifyFile(options.since, keys) : [];
  const proved = await verifyFile(file, keys, earlier);
  const lines = reportOn(file, proved, keys, earlier);
  printAnswer(options, proved, () => console.log(lines.map(visible).join('\n')));
}

async function replaceKey(options: StoreOptions): Promise<void> {
  const file = existingStore(options);
  const db = openDatabase(file);
  console.log(await rekey(new SqliteAuditLog(db), keyFile(dirname(file))));
  db.close();
}

export function register(program: Command): void {
  const audit = program.command('audit').description('search, follow, export and verify the audit log');
  const reading = (name: string, description: string, work: (api: AdminClient, options: Options) => Promise<void>) =>
    withStore(audit.command(name).description(description)).action((options: Options) =>
      usingApi(options, 'log', (api) => work(api, options)),
    );

  withFilter(withClient(reading('search', 'list matching entries, newest first', search)))
    .option('--limit <count>', 'entries on a page, up to 1000', '50')
    .option('--cursor <cursor>', 'go on from an earlier page');
  withFilter(withClient(reading('tail', 'print new entries as they are logged', tail))).option(
    '--cursor <cursor>',
    'go on from where a stream ended',
  );
  withStore(withClient(audit.command('show <id>')))
    .description('print a certificate, which is always JSON')
    .action((id: string, options: Options) =>
      usingApi(options, 'log', async (api) => printJson(await api.get(`/certificates/${encodeURIComponent(id)}`))),
    );
  withFilter(
    withConnection(reading('export', 'write out the whole log as JSON Lines, or matching entries as CSV', exportLog)),
  )
    .addOption(
      new Option('--format <format>', "by default jsonl, unless the file's name ends in .csv").choices([
        'jsonl',
        'csv',
      ]),
    )
    .option('-o, --output <file>', 'write here in place of standard output');
  withConnection(reading('key', 'print the public key of each log', key)).option(
    '--pem',
    'in the form that OpenSSL reads',
  );
  withConnection(reading('checkpoint', 'print the newest signed checkpoint of each log', checkpoint)).option(
    '--since <file>',
    'print the proof that it extends the checkpoint in this file',
  );
  audit
    .command('verify <file>')
    .description('check a certificate, an export, a checkpoint or a consistency proof, offline')
    .requiredOption('--key <key>', 'the public key, or a file of them')
    .option('--since <file>', 'an earlier checkpoint, certificate or export, which the log must extend')
    .option('--json', 'print what was proved as JSON')
    .action(verify);
  withStore(audit.command('rekey'))
    .description('carry a stopped log on under a new key, once audit.key is lost or has been removed')
    .action(replaceKey);
}
