import type { Command } from 'commander';
import type { ApprovalChange, ApprovalList } from '../../api/schemas.js';
import { visible } from '../../audit/visible.js';
import { UserError } from '../../base/error.js';
import { unifiedDiff } from '../../inventory/definition.js';
import { type AdminClient, TurnedDown } from '../admin-client.js';
import { type InboxOptions, usingInbox, withInbox } from '../inbox.js';
import { printAnswer, printDifference } from '../terminal.js';

function describe(approval: ApprovalList[number]): string {
  const { token, agent, upstream, tool, arguments: args, why, expires_in, earlier_denial: denial } = approval;
  const denied = denial?.same_arguments ? 'this very call' : 'another of its calls to this tool';
  const lines = [
    `${token}  ${agent} wants to call ${tool} on ${upstream} (${expires_in} s left)`,
    `  why: ${why}`,
    ...(denial ? [`  note: ${denial.by} denied ${denied} at ${new Date(denial.time).toISOString()}`] : []),
    `  arguments: ${args}`,
  ];
  return lines.map(visible).join('\n');
}

function print(approvals: ApprovalList): void {
  console.log(approvals.map(describe).join('\n\n') || 'No call waits for approval.');
}

async function show(token: string, api: AdminClient, options: InboxOptions): Promise<void> {
  const approval = (await api.get<ApprovalList>('/approvals')).find((each) => each.token === token);
  if (!approval) throw new UserError(visible(`no call waits under the token ${token}`));
  const change = await api.get<ApprovalChange>(`/approvals/${token}/change`).catch((error: unknown) => {
    // A viewer may read the call, and not the file that it would replace.
    if (!(error instanceof TurnedDown && error.status === 403)) throw error;
  });
  if (!change) return printAnswer(options, approval, () => print([approval]));
  printAnswer(options, { ...approval, ...change }, () => {
    const { resource, before = '', after, is_new, problem, seen } = change;
    console.log(describe(approval));
    if (problem) console.log(visible(`  There is no diff of ${resource}, since ${problem}.`));
    else if (after !== undefined)
      printDifference(`${resource} ${is_new ? 'is new' : 'would change'}`, unifiedDiff(['now', 'then'], before, after));
    console.log(`\nTo approve it as shown: ringlock approvals approve ${token} --seen ${seen}`);
  });
}

export function register(program: Command): void {
  const approvals = withInbox(program.command('approvals')).description(
    'see the calls that wait for a person, and answer them',
  );
  approvals
    .command('list', { isDefault: true })
    .description('list them, with their exact arguments')
    .action((_, command: Command) =>
      usingInbox(command, async (api, options) =>
        printAnswer(options, await api.get<ApprovalList>('/approvals'), print),
      ),
    );
  approvals
    .command('show <token>')
    .description('show one, with a diff if it writes a whole file')
    .action((token: string, _, command: Command) => usingInbox(command, (api, options) => show(token, api, options)));
  const answers = [
    { decision: 'approve', description: 'let the agent make that call once', done: 'Approved' },
    { decision: 'deny', description: 'refuse that call', done: 'Denied' },
  ];
  for (const { decision, description, done } of answers) {
    approvals
      .command(`${decision} <token>`)
      .description(description)
      .option('--seen <value>', 'act only if it is still as "show" showed it')
      .action((token: string, { seen }: { seen?: string }, command: Command) =>
        usingInbox(command, async (api, options) => {
          const answer = await api.post(`/approvals/${encodeURIComponent(token)}`, { decision, seen });
          printAnswer(options, answer, () => console.log(`${done} ${token}.`));
        }),
      );
  }
}
