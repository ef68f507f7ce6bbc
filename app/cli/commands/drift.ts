import type { Command } from 'commander';
import type { DriftList } from '../../api/schemas.js';
import { visible } from '../../audit/visible.js';
import { UserError } from '../../base/error.js';
import type { AdminClient } from '../admin-client.js';
import { type InboxOptions, usingInbox, withInbox } from '../inbox.js';
import { printAnswer, printDifference } from '../terminal.js';

/** Short enough to copy, and too long for a server to prepare two definitions that share it. */
const shownDigits = 40;

type Effect = DriftList[number]['effect'];

const meanings = { allow: 'allowed', confirm: 'needs approval', deny: 'denied, and hidden' };
const standing = ({ tier, action }: Effect['after']): string => (action ? `${tier}, ${meanings[action]}` : tier);

function printEffect({ before, after, loosened, exceptions }: Effect): void {
  if (before) console.log(`Before:        ${standing(before)}`);
  console.log(`Once accepted: ${standing(after)}`);
  if (loosened) console.log(`With --loosen: ${standing(loosened)}`);
  if (exceptions.length > 0) console.log(visible(`Except under:  ${exceptions.join(', ')}`));
}

function print(drift: DriftList): void {
  if (drift.length === 0) return console.log('No tool has drifted.');
  for (const { upstream, tool, before, digest, diff, effect } of drift) {
    printDifference(
      `${digest.slice(0, shownDigits)}  ${tool} on ${upstream} ${before ? 'has changed' : 'is new'}`,
      diff,
    );
    printEffect(effect);
  }
  console.log('\nTo let agents use a tool as shown: ringlock drift accept DIGEST...');
}

async function accept(
  digests: readonly string[],
  api: AdminClient,
  options: InboxOptions & { loosen?: true },
): Promise<void> {
  const waiting = await api.get<DriftList>('/drift');
  const chosen = [...new Set(digests)].flatMap((given) => {
    const found = waiting.filter(({ digest }) => given.length >= shownDigits && digest.startsWith(given));
    if (found.length > 0) return found;
    throw new UserError(visible(`no difference waits under the digest ${given}; "ringlock drift" lists those that do`));
  });
  const accepted = chosen.map(({ upstream, tool, digest }) => ({ upstream, tool, digest }));
  const { loosen } = options;
  for (const { upstream, tool, digest, seen } of chosen)
    await api.post('/drift/accept', { upstream, tool, digest, seen, loosen });
  printAnswer(options, accepted, () => {
    for (const { upstream, tool, effect } of chosen)
      console.log(
        visible(
          `Accepted ${tool} on ${upstream}. It is now: ${standing((loosen && effect.loosened) ?? effect.after)}.`,
        ),
      );
  });
}

export function register(program: Command): void {
  const drift = withInbox(program.command('drift')).description(
    'see the tools that are hidden because they changed, and accept them',
  );
  drift
    .command('list', { isDefault: true })
    .description('show each difference, under its digest')
    .action((_, command: Command) =>
      usingInbox(command, async (api, options) => printAnswer(options, await api.get<DriftList>('/drift'), print)),
    );
  drift
    .command('accept <digests...>')
    .description('pin the definitions that were shown under these digests')
    .option('--loosen', 'judge each by its new tier alone, even where that asks for less')
    .action((digests: string[], _, command: Command) =>
      usingInbox(command, (api, options) => accept(digests, api, options)),
    );
}
