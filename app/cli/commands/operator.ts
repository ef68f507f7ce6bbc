import { type Command, Option } from 'commander';
import { isMap } from 'yaml';
import * as z from 'zod';
import type { Me } from '../../api/schemas.js';
import { visible } from '../../audit/visible.js';
import { readChecked } from '../../base/document.js';
import { UserError } from '../../base/error.js';
import { operatorEntry, operatorName } from '../../config/operators.js';
import { newToken } from '../../config/tokens.js';
import { type Role, roles } from '../../signin/operators.js';
import { AdminClient, type ClientOptions, withClient } from '../admin-client.js';
import { editConfig } from '../config-edit.js';
import { configOption } from '../options.js';
import { printAnswer, printTable } from '../terminal.js';

interface AddOptions {
  readonly config: string;
  readonly role: Role;
  readonly signIn?: string;
  readonly group?: string;
  readonly replace?: boolean;
}

const listed = z.object({
  operators: z.record(z.string(), operatorEntry).nullish(),
  operator_sign_in: z.unknown().optional(),
});

/** Removing one must work whatever else is wrong with the configuration. */
const names = z.object({ operators: z.record(z.string(), z.unknown()).nullish() });

const reloadHint = 'A running gateway takes the change with "ringlock reload".';

async function add(name: string, { config, role, signIn, group, replace }: AddOptions): Promise<void> {
  const fault = operatorName.safeParse(name).error?.issues[0];
  if (fault) throw new UserError(`${JSON.stringify(name)}: ${fault.message}`);
  const made = (signIn ?? group) === undefined ? newToken() : undefined;
  await editConfig(config, listed, (document, { operators, operator_sign_in }) => {
    if (Object.hasOwn(operators ?? {}, name) && !replace)
      throw new UserError(`${config}: there is already an operator ${name}; --replace takes that one's place`);
    if (!made && !operator_sign_in)
      throw new UserError(`${config}: a company sign-in needs operator_sign_in; see docs/sign-in.md`);
    const twin = Object.entries(operators ?? {}).find(
      ([other, entry]) => other !== name && signIn && entry.sign_in === signIn,
    );
    if (twin) throw new UserError(`${config}: that is already the sign-in of ${twin[0]}`);
    if (!isMap(document.get('operators'))) document.set('operators', document.createNode({}));
    const table = document.get('operators');
    if (isMap(table)) table.flow = false;
    const entry = { role, token_sha256: made?.sha256, sign_in: signIn, group };
    document.setIn(['operators', name], document.createNode(entry, { flow: true }));
  });
  if (made) console.log(`The token of ${name}. It is shown only now; ${config} keeps its hash.\n\n  ${made.token}\n`);
  console.log(`${name} has the role ${role}. ${reloadHint}`);
}

async function remove(name: string, { config }: { config: string }): Promise<void> {
  await editConfig(config, names, (document, { operators }) => {
    if (!Object.hasOwn(operators ?? {}, name)) throw new UserError(`${config}: there is no operator ${name}`);
    if (!document.deleteIn(['operators', name]))
      throw new UserError(`${config}: ${name} is not written out under operators, so take it out by hand`);
  });
  console.log(`Removed ${name}. ${reloadHint}`);
}

function list({ config }: { config: string }): void {
  const rows = Object.entries(readChecked(config, listed).operators ?? {}).map(([name, entry]) => {
    const ways = [entry.token_sha256 && 'token', entry.sign_in, entry.group && `group ${entry.group}`];
    return [name, entry.role, ways.filter(Boolean).join(', ')];
  });
  printTable(['OPERATOR', 'ROLE', 'SIGNS IN BY'], rows, 'There are no named operators.');
}

export function register(program: Command): void {
  const operator = program
    .command('operator')
    .description('manage the people who may use the console and the admin API');
  operator
    .command('add <name>')
    .description('give a person a token, which is printed once, or a company sign-in')
    .addOption(configOption())
    .addOption(new Option('--role <role>', 'what they may do').choices(roles).default('viewer'))
    .option('--sign-in <value>', "in place of a token: the person's name at the provider, such as an email address")
    .addOption(
      new Option('--group <group>', "in place of a token: everyone in this group of the provider's").conflicts(
        'signIn',
      ),
    )
    .option('--replace', 'take the place of an existing operator, whose token ends')
    .action(add);
  operator
    .command('remove <name>')
    .description("take an operator's access away")
    .addOption(configOption())
    .action(remove);
  operator.command('list').description('list the operators and their roles').addOption(configOption()).action(list);
  withClient(operator.command('whoami'))
    .description('ask a running gateway whose token this is')
    .action(async (options: ClientOptions) => {
      const me = await new AdminClient(options).get<Me>('/me');
      printAnswer(options, me, ({ name, role }) => console.log(visible(`${name}, with the role ${role}`)));
    });
}
