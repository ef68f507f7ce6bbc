import type { Command } from 'commander';
import { isAlarm, lineOf } from '../../api/concerns.js';
import type { AttentionList, Health } from '../../api/schemas.js';
import { duration } from '../../audit/describe.js';
import { visible } from '../../audit/visible.js';
import { AdminClient, type ClientOptions, withClient } from '../admin-client.js';
import { printAnswer, printTable } from '../terminal.js';

/** A gateway of release 0.1.0 gives only `alarms`. */
type Status = Health & { readonly attention?: AttentionList };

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
  printAttention(status);
}

export function register(program: Command): void {
  withClient(program.command('status'))
    .description("show the health of a running gateway's upstreams, block and logs; exits 1 on an alarm")
    .action(async (options: ClientOptions) => {
      const health = await new AdminClient(options).get<Status>('/health');
      printAnswer(options, health, printHealth);
      if (health.alarms.length > 0) process.exitCode = 1;
    });
}
