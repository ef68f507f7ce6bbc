import type { Command } from 'commander';
import * as z from 'zod';
import { readChecked } from '../../base/document.js';
import { registerChanges } from '../import/upstream-commands.js';
import { configOption } from '../options.js';
import { printTable } from '../terminal.js';
import { registerLogin } from '../upstream-login.js';

const text = z.coerce.string().optional();

/** Read as it is written, so that no variable has to be set and no secret is shown. */
const outline = z.object({
  upstreams: z
    .record(z.string(), z.object({ command: text, url: text, rules: text, isolation: text, scope: text }))
    .nullish(),
});

/** An address may have a variable for its port, and so not parse. A password, path or query may be a secret. */
const originIn = (url: string): string => url.replace(/^([^/]*\/\/)(?:[^/]*@)?([^/?#]*).*$/s, '$1$2');

function list({ config }: { config: string }): void {
  const rows = Object.entries(readChecked(config, outline).upstreams ?? {}).map(
    ([name, { command, url = '', rules, isolation = 'shared', scope = name }]) => [
      name,
      command ?? originIn(url),
      rules,
      isolation,
      scope,
    ],
  );
  printTable(['UPSTREAM', 'SERVER', 'RULES', 'ISOLATION', 'SCOPE'], rows, 'There are no upstreams.');
}

export function register(program: Command): void {
  const upstream = program.command('upstream').description("manage the gateway's MCP servers");
  registerChanges(upstream);
  upstream.command('list').description('list the upstreams and their rules').addOption(configOption()).action(list);
  registerLogin(upstream);
}
