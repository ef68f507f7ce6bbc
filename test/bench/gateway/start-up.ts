import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { ringlock, scratchFolder } from '../../support/paths.js';
import { serve } from '../../support/serve.js';
import { quantile } from './measure.js';
import { fixture, serverCommand, writeBenchConfig } from './subjects.js';

/** Node parses an extra CA file as it starts, which would be counted against every start alike. */
const env = { ...process.env, NODE_EXTRA_CA_CERTS: undefined };

/** Milliseconds from the start of a command to its answer to `initialize` on stdio. */
async function untilInitialized([command = '', ...args]: string[]) {
  const start = performance.now();
  const child = spawn(command, args, { env, stdio: ['pipe', 'pipe', 'inherit'] });
  const params = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'bench', version: '1' } };
  child.stdin
    .on('error', () => {})
    .write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params })}\n`);
  await once(child.stdout, 'data');
  const ms = performance.now() - start;
  child.stdin.end();
  await once(child, 'exit');
  return ms;
}

async function untilListening(config: string) {
  const start = performance.now();
  const gateway = await serve(config, { env });
  const ms = performance.now() - start;
  await gateway.stop();
  return ms;
}

export async function startUpTimes() {
  const { path, remove } = scratchFolder();
  const config = writeBenchConfig(path);
  const files = ['--state-file', join(path, 'state.json'), '--log-file', join(path, 'log.jsonl')];
  const local = [process.execPath, ringlock, '--agent-id', 'a', '--rules', fixture('rules.json'), ...files];
  const starts = {
    'Node itself': () => untilInitialized([process.execPath, '--eval', 'console.log()']),
    'the server alone': () => untilInitialized(serverCommand),
    'local mode, with its server': () => untilInitialized([...local, '--', ...serverCommand]),
    'ringlock serve, with its server': () => untilListening(config),
  };
  const times = Object.keys(starts).map((): number[] => []);
  for (let count = 0; count < 15; count++) {
    for (const [index, start] of Object.values(starts).entries()) times[index].push(await start());
  }
  remove();
  const medians = times.map((own) => quantile(own, 0.5));
  const [node, server, withServer] = medians;
  console.log('\nStart-up');
  console.table(Object.fromEntries(Object.keys(starts).map((name, at) => [name, { ms: Math.round(medians[at]) }])));
  console.log(`Local mode's start, beyond its server's, is ${((withServer - server) / node).toFixed(1)} times Node's.`);
}
