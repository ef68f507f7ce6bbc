import { type ChildProcess, type ChildProcessByStdio, spawn } from 'node:child_process';
import type { Readable, Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { limit } from '../protocol/limits.js';
import { LineReader, Truncated } from '../protocol/lines.js';
import { LineQueue } from './line-queue.js';
import { type Outgoing, type Receiver, type Transport, type UpstreamContext, unwritten } from './transport.js';

/** The variables that a program needs in order to run, and that hold no secret. */
const harmless = /^(PATH|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|TZ|LANG|LC_\w+|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS)$/;

/** Waits on a pipe that only the gateway holds, so it ends the group even when the gateway is killed outright. */
const watchdogScript = 'read -r _; kill -TERM "-$1" && sleep 1 && kill -KILL "-$1"';

const patienceMs = 1000;
const logLineBytes = 8192;
const logLinesPerSecond = 200;

function environmentOf({ settings, inheritEnvironment }: UpstreamContext): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => inheritEnvironment || harmless.test(name));
  return { ...Object.fromEntries(inherited), ...settings.env };
}

/** A server on stdio. It leads a process group, so that what a launcher or a shell started ends with it. */
export class ProcessTransport implements Transport {
  readonly #child: ChildProcessByStdio<Writable, Readable, Readable | null>;
  readonly #input: LineQueue;
  readonly #watchdog: ChildProcess | undefined;
  readonly #ended: Promise<void>;
  #closing: Promise<void> | undefined;

  constructor(
    private readonly context: UpstreamContext,
    private readonly receiver: Receiver,
  ) {
    const { settings, limits, launcher = [] } = context;
    const [command = '', ...args] = [...launcher, settings.command ?? '', ...settings.args];
    const child = spawn(command, args, {
      cwd: settings.cwd,
      env: environmentOf(context),
      detached: true,
      stdio: ['pipe', 'pipe', context.inheritEnvironment ? 'inherit' : 'pipe'],
    }) as ChildProcessByStdio<Writable, Readable, Readable | null>;
    this.#child = child;
    this.#input = new LineQueue(child.stdin);
    this.#ended = new Promise<string>((resolve) => {
      child.on('error', (error) => resolve(`it could not be started in ${settings.cwd ?? '.'}: ${error.message}`));
      child.on('close', (code, signal) => resolve(`its process ended with ${signal ?? `status ${code}`}`));
    }).then((cause) => {
      receiver.broken(cause);
    });
    if (child.pid === undefined) {
      child.stdin?.on('error', () => {});
      return;
    }

    this.#watchdog = spawn('/bin/sh', ['-c', watchdogScript, 'ringlock-watchdog', String(child.pid)], {
      env: { PATH: process.env.PATH },
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    }).on('error', (error) => context.log.warn(`the process has no watchdog: ${error.message}`));

    const lines = new LineReader(limits.message_bytes, (line) => receiver.receive(line));
    child.stdout.on('data', (chunk: Buffer) => lines.push(chunk));
    child.stdout.on('end', () => lines.end());
    child.stdout.on('close', () => void this.close());
    child.stdin.on('error', () => void this.close());
    child.on('exit', () => this.#sweep());
    if (child.stderr) this.#logLines(child.stderr);
  }

  get blockedMs(): number {
    return this.#input.blockedMs;
  }

  send(message: Outgoing): void {
    const { stdin, pid } = this.#child;
    const { limits } = this.context;
    // The failure to start is on its way, and says why.
    if (pid === undefined) return;
    if (stdin.writable && this.#input.unread <= limits.unread_bytes) return this.#input.add(message);
    const cause = stdin.writable
      ? `it has left more than ${limit(limits, 'unread_bytes')} unread`
      : 'its process ended';
    if (message.id !== undefined) this.receiver.lose(message.id, unwritten(cause));
  }

  close(): Promise<void> {
    this.#closing ??= this.#stop();
    return this.#closing;
  }

  async #stop(): Promise<void> {
    if (this.#child.stdin) this.#input.end();
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      const overdue = await Promise.race([this.#ended, sleep(patienceMs, true, { ref: false })]);
      if (overdue && this.#child.exitCode === null && this.#child.signalCode === null) this.#signal(signal);
    }
    await this.#ended;
  }

  /** Ends what the process left behind. One that left the group must not keep the pipes, and so its calls, open. */
  #sweep(): void {
    this.#signal('SIGKILL');
    this.#watchdog?.kill('SIGKILL');
    setTimeout(() => {
      this.#child.stdout.destroy();
      this.#child.stderr?.destroy();
    }, patienceMs).unref();
  }

  #signal(signal: NodeJS.Signals): void {
    try {
      if (this.#child.pid !== undefined) process.kill(-this.#child.pid, signal);
    } catch {
      // The group is empty already.
    }
  }

  #logLines(stderr: Readable): void {
    const { log, settings } = this.context;
    const secrets = [...(settings.secretArguments ?? []), ...Object.values(settings.env)].filter(
      ({ length }) => length >= 8,
    );
    let second = 0;
    let logged = 0;
    const lines = new LineReader(logLineBytes, (line) => {
      const now = Math.floor(performance.now() / 1000);
      logged = now === second ? logged + 1 : 1;
      second = now;
      if (logged === logLinesPerSecond + 1) log.warn(`stderr is cut to ${logLinesPerSecond} lines a second`);
      if (logged > logLinesPerSecond) return;
      const text = line instanceof Truncated ? `${line.head}…` : line.toString().trimEnd();
      log.info(
        { stream: 'stderr' },
        '%s',
        secrets.reduce((shown, secret) => shown.replaceAll(secret, '[redacted]'), text),
      );
    });
    stderr.on('data', (chunk: Buffer) => lines.push(chunk));
    stderr.on('end', () => lines.end());
  }
}
