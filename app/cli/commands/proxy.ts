import { type Command, InvalidArgumentError, Option } from 'commander';
import { withHome } from '../../base/home.js';
import { spawnEarly } from '../../worker/spawn.js';
import { defaultLogFile, defaultStateFile } from '../local-files.js';
import { databaseHelp, seconds } from '../options.js';
import type { ProxyFlags } from '../proxy.js';

function agentId(text: string): string {
  if (text.length > 0 && text.length <= 256) return text;
  throw new InvalidArgumentError('It must have 1 to 256 characters.');
}

function positiveSeconds(text: string): number {
  if (seconds(text) > 0) return seconds(text);
  throw new InvalidArgumentError('It must be more than 0.');
}

function endpoint(text: string): string {
  if (/^[^\s/@?#]+:\d+$/.test(text) && URL.canParse(`http://${text}`)) return `http://${text}`;
  throw new InvalidArgumentError('It must be host:port, with no scheme or path.');
}

async function proxy(command: [string, ...string[]], flags: ProxyFlags, self: Command): Promise<void> {
  if (flags.verifier === 'fam' && flags.famEndpoint === undefined) {
    self.error('error: --verifier fam needs --fam-endpoint host:port');
  }
  spawnEarly();
  await (await import('../proxy.js')).runProxy(command, flags);
  process.exit(0);
}

export function register(program: Command): void {
  program
    .command('proxy')
    .description('local mode: one agent on stdio, sharing a ledger with the other gateways on this machine')
    .usage('--agent-id <id> [options] -- <server command> [args...]')
    .argument('<command...>', 'the command that starts the MCP server')
    .passThroughOptions()
    .requiredOption(
      '--agent-id <id>',
      "the agent's name; two gateways with one name are two sessions of one agent",
      agentId,
    )
    .option('--rules <rules>', 'a rules file, or the name of bundled rules', 'vivado-ross')
    .addOption(
      new Option('--verifier <kind>', 'stub is the software verifier; fam also asks a POST /verdict service')
        .choices(['stub', 'fam', 'software', 'sim', 'rtl', 'hardware'])
        .default('stub'),
    )
    .option('--fam-endpoint <host:port>', "that service's address", endpoint)
    .option('--verifier-timeout <seconds>', 'how long to wait for it', positiveSeconds, 8)
    .option('--grace <seconds>', 'how long a completed resource waits for its holder', seconds, 600)
    .addOption(
      new Option('--state-file <file>', 'the ledger is in <file>.ringlock/; a Pranaxis file here is imported')
        .argParser(withHome)
        .default(defaultStateFile, '~/.pranaxis_mcp_versions.json'),
    )
    .addOption(
      new Option('--log-file <file>', 'where to append a line of JSON for each call')
        .argParser(withHome)
        .default(defaultLogFile(), 'ross_demo_YYYYMMDD.jsonl'),
    )
    .option('--lease <seconds>', 'how long a hold lasts without being renewed (default: 3600)', positiveSeconds)
    .option('--unknown-hold <seconds>', 'how long an unknown outcome blocks its resource (default: 30)', seconds)
    .option('--call-limit <seconds>', "when a running call's outcome becomes unknown (default: 3600)", positiveSeconds)
    .option('--scope <name>', "whose names this gateway shares (default: the rules' server)")
    .option('--root <folder>', 'where relative file paths start (default: the server says)')
    .option('--database <url>', databaseHelp)
    .option('--policy <file>', 'a policy; without one every tool is allowed')
    .option('--require-read', 'refuse to replace what the agent has never read')
    .addOption(
      new Option('--on-stale <mode>', 'what becomes of a stale write (default: refuse)').choices([
        'refuse',
        'explain',
        'merge',
      ]),
    )
    .option(
      '--turn <seconds>',
      'how long a resource is kept for the retry of a stale write (default: 60)',
      positiveSeconds,
    )
    .option('--agent-tools', 'list ringlock_reserve, ringlock_release and ringlock_status too')
    .action(proxy);
}
