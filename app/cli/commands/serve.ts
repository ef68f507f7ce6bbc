import { type Command, InvalidArgumentError } from 'commander';
import { spawnEarly } from '../../worker/spawn.js';
import { configOption } from '../options.js';
import { stopSignal } from '../signals.js';
import type { StdioFlags } from '../stdio-serve.js';

function count(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number, 1 or more.');
}

function addStdioOptions(command: Command): Command {
  return command
    .optionsGroup('One agent on stdio, with no configuration file:')
    .option('--upstream-command <command>', 'the command that starts the server')
    .option('--upstream-args <args>', "that command's arguments, separated by spaces")
    .option('--policy-path <file>', 'the policy')
    .option('--inventory-path <file>', 'an inventory from ringlock extract (default: pin on first sight)')
    .option('--max-visible-tools <count>', "list only this many of the server's tools, and a search tool", count)
    .option('--audit-log-path <file>', 'where to append audit lines (default: standard error)')
    .option('--agent-id <id>', "the agent's name, for per-agent rules (default: one for this process)")
    .option('--rules <rules>', 'also arbitrate writes with the other local gateways, by these rules')
    .option('--state-file <file>', 'the store is in <file>.ringlock/, as for ringlock proxy');
}

/** Whether any flag of the stdio form was given. */
function isStdioForm(options: StdioFlags): boolean {
  const { upstreamCommand, upstreamArgs, policyPath, inventoryPath, maxVisibleTools, auditLogPath } = options;
  const flags = [upstreamCommand, upstreamArgs, policyPath, inventoryPath, maxVisibleTools, auditLogPath];
  return [...flags, options.agentId, options.rules, options.stateFile].some((flag) => flag !== undefined);
}

async function serve(options: StdioFlags & { readonly config: string }, self: Command): Promise<void> {
  spawnEarly();
  if (isStdioForm(options)) {
    if (self.getOptionValueSource('config') === 'cli') self.error('error: --config does not go with the stdio flags');
    await (await import('../stdio-serve.js')).serveOverStdio(options);
  } else {
    const stopped = stopSignal();
    const { runDaemon } = await import('../../daemon/run.js');
    await runDaemon(options.config, stopped);
  }
  process.exit(0);
}

export function register(program: Command): void {
  const command = program
    .command('serve')
    .description('run the gateway; SIGHUP reloads it, and SIGTERM stops it once running calls have settled')
    .addOption(configOption());
  addStdioOptions(command).action(serve);
}
