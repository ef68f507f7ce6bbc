import { Argument, type Command } from 'commander';
import type { HoldList } from '../../api/schemas.js';
import { duration, whoIs } from '../../audit/describe.js';
import { displayName } from '../../rules/names.js';
import { act, actionCommand, type ClaimOptions, listingCommand, printPaging } from '../claims.js';
import { usingApi } from '../offline.js';
import { printAnswer, printTable } from '../terminal.js';

function printHolds(list: HoldList, options: ClaimOptions): void {
  const { holds } = list;
  const hasNotes = holds.some(({ note }) => note !== undefined);
  const rows = holds.map(({ scope, resource, state, agent, actor, tool, age_ms, remaining_ms, call, seen, note }) => {
    const left = remaining_ms === undefined ? undefined : duration(remaining_ms);
    return [
      scope,
      displayName(resource),
      state,
      whoIs({ agent, actor }),
      tool,
      duration(age_ms),
      left,
      call,
      seen,
      ...(hasNotes ? [note] : []),
    ];
  });
  const headings = ['SCOPE', 'RESOURCE', 'STATE', 'AGENT', 'TOOL', 'FOR', 'LEFT', 'CALL', 'SEEN'];
  printTable(hasNotes ? [...headings, 'NOTE'] : headings, rows, 'Nothing is held.');
  printPaging(list, rows.length, options);
}

export function register(program: Command): void {
  const holds = program
    .command('holds')
    .description('see who holds what, release a hold, or settle an unknown outcome');
  listingCommand(holds)
    .description('list holds, reservations, turns and waiters: the urgent first, and then the newest')
    .action((prefix: string | undefined, options: ClaimOptions) =>
      usingApi(options, 'ledger', async (api) => {
        const { scope, agent, limit, offset } = options;
        const list = await api.get<HoldList>('/holds', { prefix, scope, agent, limit, offset });
        printAnswer(options, list, () => printHolds(list, options));
      }),
    );
  actionCommand(holds, 'release')
    .description('end a hold that has outlived its call, a reservation or a turn')
    .option('--whole', 'end its reservation or turn on every resource, not only on this one')
    .action((resource: string, options: ClaimOptions) =>
      act(resource, options, {
        path: '/holds/release',
        done: 'Released',
        states: ['reserved', 'turn', ...(options.whole ? [] : ['kept', 'complete'])],
      }),
    );
  actionCommand(holds, 'settle')
    .description('say whether a call with an unknown outcome took effect')
    .addArgument(new Argument('<outcome>', 'what the tool itself shows').choices(['applied', 'not_applied']))
    .action((resource: string, outcome: string, options: ClaimOptions) =>
      act(resource, options, { path: '/holds/settle', done: 'Settled', outcome, states: ['unknown'] }),
    );
}
