import { messageOf } from '../base/error.js';
import type { Connection, Host } from './connection.js';
import { Handshake, type Running, Unauthorised } from './handshake.js';
import type { UpstreamContext } from './transport.js';

export interface ConnectionHealth {
  /** `idle` is an upstream that starts with its first use. */
  readonly state: 'idle' | 'starting' | 'up' | 'down';
  readonly restarts: number;
  /** The revision of the protocol that it speaks. */
  readonly protocol?: string;
  /** Why it last went down. */
  readonly cause?: string;
  /** Set while it is up, and does not read its input. */
  readonly stalled?: string;
}

const firstDelayMs = 100;
const longestDelayMs = 30_000;
/** Trying again will hardly cure a 401 or 403, and some servers ban an address that keeps on. */
const longestUnauthorisedDelayMs = 86_400_000;
/** How often an upstream that refuses the gateway looks for a new sign-in. */
const signInPollMs = 1000;
/** A connection that lasts this long has recovered. */
const stableMs = 10_000;
/** A request waits for a restart that is this near. A remote server is tried for every request, unless it refuses us. */
const nearMs = 1000;

/** Keeps one connection to an upstream open, starting it again with backoff. */
export class Supervisor {
  running: Running | undefined;
  #handshake: Handshake | undefined;
  /** Forgotten connections on which requests were still under way. */
  #draining: Connection[] = [];
  #starting: Promise<Running> | undefined;
  #cancelRestart: (() => void) | undefined;
  #startedAt = 0;
  #dueAt = 0;
  #failures = 0;
  #restarts = 0;
  #cause: string | undefined;
  #isUnauthorised = false;
  /** The sign-in that the last start was made with. */
  #signInId: string | undefined;
  #closed = false;

  constructor(
    private readonly context: UpstreamContext,
    private readonly host: Host,
    private readonly onStarted: (running: Running) => void,
  ) {}

  get health(): ConnectionHealth {
    const waiting = this.#cause !== undefined ? 'down' : this.#starting ? 'starting' : 'idle';
    const protocol = this.running?.connection.version;
    const stalled = this.running?.connection.isStalled
      ? 'it has stopped reading its input, so calls to it wait'
      : undefined;
    return { state: this.running ? 'up' : waiting, restarts: this.#restarts, protocol, cause: this.#cause, stalled };
  }

  /** Rejects, with the cause, while the upstream is down. */
  async ready(): Promise<Running> {
    if (this.running) return this.running;
    if (this.#closed) throw new Error('it has been stopped');
    if (this.#starting) return this.#starting;
    const wait = this.#dueAt - this.context.clock.now();
    if (wait > 0 && this.#isUnauthorised && !this.#hasNewSignIn()) throw new Error(this.#cause);
    if (wait > 0 && this.context.settings.command !== undefined) {
      if (wait > nearMs) throw new Error(this.#cause);
      await new Promise<void>((resolve) => this.context.clock.after(wait, resolve));
      return this.ready();
    }
    this.#starting = this.#start().finally(() => {
      this.#starting = undefined;
    });
    return this.#starting;
  }

  start(): void {
    // A failure is logged and tried again where it happens.
    this.ready().catch(() => {});
  }

  /** Sends no more requests to this connection. */
  forget(connection: Connection, cause: string): void {
    if (this.running?.connection !== connection) return;
    this.running = undefined;
    this.#draining = [...this.#draining.filter(({ ended }) => ended === undefined), connection];
    if (this.context.clock.now() - this.#startedAt > stableMs) this.#failures = 0;
    this.#failed(cause);
    // It did start, so the backoff is capped: one client's crashing calls must not keep it down for everyone.
    this.#dueAt = Math.min(this.#dueAt, this.context.clock.now() + nearMs);
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.running = undefined;
    this.#cancelRestart?.();
    const cause = 'it has been stopped';
    await Promise.all([this.#handshake?.stop(cause), ...this.#draining.map((connection) => connection.close(cause))]);
    await this.context.signIn?.idle();
  }

  async #start(): Promise<Running> {
    this.#cancelRestart?.();
    if (this.#handshake) this.#restarts++;
    if (this.#isUnauthorised && this.#hasNewSignIn()) this.#failures = 0;
    this.#isUnauthorised = false;
    this.#signInId = this.context.signIn?.id();
    this.#handshake = new Handshake(this.context, this.host, this.#handshake?.foundModern);
    try {
      const running = await this.#handshake.run();
      if (running.connection.ended !== undefined) throw new Error(running.connection.ended);
      this.running = running;
      this.#startedAt = this.context.clock.now();
      this.context.log.info({ protocol: running.connection.version }, 'upstream is up');
      this.onStarted(running);
      return running;
    } catch (error) {
      this.#isUnauthorised = error instanceof Unauthorised;
      this.#failed(messageOf(error));
      throw error;
    }
  }

  #failed(cause: string): void {
    if (this.#closed) return;
    const { clock, log, signIn } = this.context;
    const longestMs = this.#isUnauthorised ? longestUnauthorisedDelayMs : longestDelayMs;
    const delayMs = Math.min(firstDelayMs * 2 ** this.#failures++, longestMs);
    this.#cause = cause;
    this.#dueAt = clock.now() + Math.min(delayMs, longestDelayMs);
    log.warn({ retry_ms: delayMs }, 'upstream is down: %s', cause);
    const wait = (leftMs: number): void => {
      const ms = this.#isUnauthorised && signIn ? Math.min(leftMs, signInPollMs) : leftMs;
      const wake = (): void => {
        if (ms < leftMs && !this.#hasNewSignIn()) return wait(leftMs - ms);
        this.#dueAt = 0;
        this.start();
      };
      this.#cancelRestart = clock.after(ms, wake, { ref: false });
    };
    wait(delayMs);
  }

  #hasNewSignIn(): boolean {
    return this.context.signIn?.id() !== this.#signInId;
  }
}
