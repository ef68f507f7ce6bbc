// The gateways that are measured, each in front of its own copy of the same server.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { inRepo, scratchFolder } from '../../support/paths.js';
import { freePort } from '../../support/postgres.js';
import { agentsNamed, serve, writeConfig } from '../../support/serve.js';

export interface Subject {
  readonly name: string;
  readonly url: string;
  readonly pid: number;
  stop(): Promise<unknown>;
  /** Only Ringlock has an admin API. */
  readonly api?: (path: string) => Promise<any>;
}

export const fixture = (file: string) => inRepo(`test/bench/gateway/${file}`);
export const serverCommand = [process.execPath, fixture('server.mjs')];
export const agentName = (index: number) => `agent-${index}`;

async function startPeer(name: string, argsFor: (port: string) => string[]): Promise<Subject> {
  const port = await freePort();
  // Some peers end when their input does, so it is a pipe that stays open.
  const child = spawn(process.execPath, argsFor(String(port)), { stdio: ['pipe', 'ignore', 'inherit'] });
  const exited = once(child, 'exit');
  for (;;) {
    if (child.exitCode !== null) throw new Error(`${name} exited with ${child.exitCode}`);
    const socket = connect(port, '127.0.0.1');
    const listening = await once(socket, 'connect').catch(() => false);
    socket.destroy();
    if (listening) break;
    await sleep(50);
  }
  const stop = () => child.kill('SIGKILL') && exited;
  return { name, url: `http://127.0.0.1:${port}/mcp`, pid: child.pid as number, stop: async () => stop() };
}

const peer = (script: string) => inRepo(`test/node_modules/${script}`);

export const startBareRelay = () =>
  startPeer('bare relay', (port) => [fixture('bare-relay.mjs'), port, ...serverCommand]);

/** `place` gives what it keeps its records in, from a folder of its own. */
async function startKeeping(kind: string, place: (folder: string) => string): Promise<Subject> {
  const folder = scratchFolder();
  const args = [place(folder.path), ...serverCommand];
  const relay = await startPeer(`${kind} relay`, (port) => [fixture(`${kind}-relay.mjs`), port, ...args]);
  return { ...relay, stop: () => relay.stop().finally(folder.remove) };
}

export const startDurableRelay = () => startKeeping('durable', (folder) => join(folder, 'records'));
export const startStoringRelay = () => startKeeping('storing', (folder) => folder);

export function startMcpProxy() {
  const flags = ['--host', '127.0.0.1', '--server', 'stream', '--no-eventStore', '--', ...serverCommand];
  return startPeer('mcp-proxy', (port) => [peer('mcp-proxy/dist/bin/mcp-proxy.mjs'), '--port', port, ...flags]);
}

export function startSupergateway() {
  const program = ['--import', fixture('loopback-only.mjs'), peer('supergateway/dist/index.js')];
  const flags = ['--outputTransport', 'streamableHttp', '--stateful', '--logLevel', 'none'];
  return startPeer('supergateway', (port) => [
    ...program,
    ...flags,
    '--stdio',
    serverCommand.join(' '),
    '--port',
    port,
  ]);
}

export interface Variant {
  readonly name?: string;
  readonly agents?: number;
  readonly config?: object;
  readonly env?: object;
  readonly via?: string[];
  readonly nodeOptions?: string[];
  /** Runs before the start, with the folder that holds the configuration. */
  readonly prepare?: (folder: string) => Promise<void>;
}

export function writeBenchConfig(folder: string, { agents = 32, config }: Variant = {}) {
  const [command, ...args] = serverCommand;
  return writeConfig(folder, {
    verifier: { kind: 'sim' },
    agents: agentsNamed(Array.from({ length: agents }, (_, index) => agentName(index))),
    upstreams: { items: { command, args, rules: fixture('rules.json') } },
    ...config,
  });
}

/** With the audit log on, as it always is, and the `sim` verifier. */
export async function startRinglock(variant: Variant = {}): Promise<Subject> {
  const { name = 'Ringlock', env = {}, via, nodeOptions, prepare } = variant;
  const folder = scratchFolder();
  const file = writeBenchConfig(folder.path, variant);
  await prepare?.(folder.path);
  const gateway = await serve(file, { env, via, nodeOptions });
  const stop = () => gateway.stop().finally(folder.remove);
  return {
    name,
    url: `${gateway.url}/mcp/items`,
    pid: gateway.child.pid as number,
    stop,
    api: (path) => gateway.api(path),
  };
}
