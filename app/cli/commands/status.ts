import type { Command } from 'commander';
import { isAlarm, lineOf } from '../../api/concerns.js';
import type { AttentionList, Health, UsageReport } from '../../api/schemas.js';
import { duration } from '../../audit/describe.js';
import { visible } from '../../audit/visible.js';
import { messageOf } from '../../base/error.js';
import { displayName } from '../../rules/names.js';
import { AdminClient, type ClientOptions, TurnedDown, withClient } from '../admin-client.js';
import { printAnswer, printTable } from '../terminal.js';

/** A gateway of release 0.1.0 gives only `alarms`. */
type Status = Health & {
  readonly attention?: AttentionList;
  readonly usage?: UsageReport | { readonly error: string };
};

const usageRows = 10;

const waited = ({ waits, waited_ms }: UsageReport['resources' | 'tools'][number]): string | undefined =>
  waits === 0 ? undefined : `${(waited_ms / 1000).toFixed(1)} s in ${waits}`;

function printUsage(usage: NonNullable<Status['usage']>): void {
  if ('error' in usage) return console.log(`Usage cannot be shown: ${usage.error}`);
  const { since, partial, total, tools, resources, more } = usage;
  const period = `Since ${new Date(since).toISOString()}${partial ? ', as far back as is counted' : ''}`;
  console.log(`${period}: ${total.calls} calls, ${total.refusals} refused${more ? `. The ${usageRows} busiest:` : ''}`);
  const toolRows = tools.map((use) => [use.agent, use.upstream, use.tool, use.calls, use.refusals, waited(use)]);
  if (tools.length > 0) printTable(['AGENT', 'UPSTREAM', 'TOOL', 'CALLS', 'REFUSED', 'WAITED'], toolRows, '');
  if (resources.length === 0) return;
  console.log();
  const rows = resources.map((use) => [use.scope, displayName(use.resource), use.refusals, waited(use)]);
  printTable(['SCOPE', 'CONTENDED', 'REFUSED', 'WAITED'], rows, '');
}

function printAttention({ alarms, attention, gateways }: Status): void {
  const lines = attention?.entries.flatMap((concern) => [
    `${isAlarm(concern) ? 'ALARM' : 'WAITS'}: ${lineOf(concern, gateways?.[0]?.name)}`,
    `       ${concern.command}`,
  ]);
  for (const line of lines ?? alarms.map((alarm) => `ALARM: ${alarm}`)) console.log(visible(line));
  if (attention?.more) console.log('More outcomes are unknown: ringlock once --unknown');
  if (alarms.length === 0) console.log('No alarms.');
}

function printHealth(status: Status): void {
  const { version, upstreams, verifier, logs, gateways } = status;
  const { source, frequencies_mhz } = verifier.measurement;
  const simulated = source === 'sim' || source === 'rtl' ? ' (simulated)' : '';
  const rings = frequencies_mhz ? `, rings at ${frequencies_mhz.map((mhz) => mhz.toFixed(1)).join(' ')} MHz` : '';
  console.log(`Ringlock ${version}, verifier ${verifier.kind}${simulated}${rings}\n`);

  const upstreamRows = upstreams.map(({ name, agent, actors, state, restarts, protocol }) => [
    name,
    actors ? `${agent} (actors: ${actors})` : agent,
    state,
    restarts,
    protocol,
  ]);
  printTable(['UPSTREAM', 'AGENT', 'STATE', 'RESTARTS', 'PROTOCOL'], upstreamRows, 'No upstreams.');
  console.log();
  if (gateways) {
    const rows = gateways.map((one) => [
      one.name,
      one.version,
      one.self ? 'this one' : `${duration(one.silent_ms)} ago`,
    ]);
    printTable(['GATEWAY', 'VERSION', 'REPORTED'], rows, 'No gateway has reported.');
    console.log();
  }
  const logRows = logs.map(({ origin, size, first, bytes }) => [origin, size, size - first, (bytes / 1e6).toFixed(1)]);
  printTable(['LOG', 'SIGNED', 'KEPT', 'MB'], logRows, 'No audit log can be read.');
  console.log();
  if (status.usage) printUsage(status.usage);
  console.log();
  printAttention(status);
}

export function register(program: Command): void {
  withClient(program.command('status'))
    .description("show a running gateway's health and usage, and what needs a person; exits 1 on an alarm")
    .option('--since <time>', 'count usage from an age such as 15m or 7d, or from a UTC date or time', '24h')
    .action(async (options: ClientOptions & { since: string }) => {
      const api = new AdminClient(options);
      const health = await api.get<Status>('/health');
      // The alarms matter most when the log cannot be read.
      const usage = await api
        .get<UsageReport>('/usage', { since: options.since, limit: usageRows })
        .catch((error: unknown) => {
          if (error instanceof TurnedDown && error.status === 400) throw error;
          return { error: messageOf(error) };
        });
      printAnswer(options, { ...health, usage }, printHealth);
      if (health.alarms.length > 0) process.exitCode = 1;
    });
}
