import type { Command } from 'commander';
import type { OnceList } from '../../api/schemas.js';
import { displayName } from '../../rules/names.js';
import { act, actionCommand, type ClaimOptions, listingCommand, printPaging } from '../claims.js';
import { usingApi } from '../offline.js';
import { printAnswer, printTable } from '../terminal.js';

function printOnces(list: OnceList, options: ClaimOptions): void {
  const rows = list.onces.map(({ scope, resource, outcome, agent, tool, since, call, seen }) => {
    return [scope, displayName(resource), outcome, agent, tool, new Date(since).toISOString(), call, seen];
  });
  printTable(['SCOPE', 'RESOURCE', 'OUTCOME', 'AGENT', 'TOOL', 'TIME', 'CALL', 'SEEN'], rows, 'No once matches.');
  printPaging(list, rows.length, options);
}

export function register(program: Command): void {
  const once = program.command('once').description('see which run-once resources are spent, or reopen one');
  listingCommand(once)
    .description('list those that are spent: unknown outcomes first, and then the newest')
    .option('--unknown', 'only those that wait for `ringlock holds settle`')
    .action((prefix: string | undefined, options: ClaimOptions & { unknown?: boolean }) =>
      usingApi(options, 'ledger', async (api) => {
        const { scope, agent, limit, offset } = options;
        const outcome = options.unknown ? 'unknown' : undefined;
        const list = await api.get<OnceList>('/once', { prefix, scope, agent, limit, offset, outcome });
        printAnswer(options, list, () => printOnces(list, options));
      }),
    );
  actionCommand(once, 'reopen')
    .description('let it run again')
    .action((resource: string, options: ClaimOptions) =>
      act(resource, options, { path: '/once/reopen', done: 'Reopened' }),
    );
}
