import type { Logger } from 'pino';
import type { Clock } from '../base/clock.js';
import type { Answer, Answered } from '../protocol/call.js';
import type { JsonObject } from '../protocol/json.js';
import type { Limits } from '../protocol/limits.js';
import type { Truncated } from '../protocol/lines.js';
import type { UpstreamSignIn } from './oauth/sign-in.js';
import type { UpstreamSettings } from './settings.js';

export interface UpstreamOptions {
  readonly limits: Limits;
  readonly log: Logger;
  /** Local mode: a process gets the whole environment and our stderr, and waits for its one client. */
  readonly inheritEnvironment?: boolean;
  /** A command and its arguments, put before every upstream's own. */
  readonly launcher?: readonly string[];
  /** Where sign-ins are kept. Without it no upstream gets an OAuth token. */
  readonly dataDir?: string | undefined;
  /** The `_meta` of each `initialize`. */
  readonly initializeMeta?: () => JsonObject | undefined;
}

export interface UpstreamContext extends UpstreamOptions {
  readonly settings: UpstreamSettings;
  readonly clock: Clock;
  readonly signIn?: UpstreamSignIn | undefined;
  /** Opens a transport, in place of the one that the settings name. */
  readonly open?: (receiver: Receiver) => Transport;
}

/** The most that is handed to a stream with a write's last byte. A stream gives nothing back, however long it stalls. */
export const burstLength = 16_384;

export interface Outgoing {
  readonly text: string;
  /** Only a request has one. */
  readonly id?: number;
  readonly method?: string;
  readonly params?: JsonObject;
  /** The revision that it is written in, once that is known. */
  readonly version?: string;
  readonly headers?: Readonly<Record<string, string>>;
  /** To be called just before the message's last byte leaves. If it says no, that byte must never leave. */
  readonly leave?: (() => boolean) | undefined;
}

/** An HTTP response that came in place of an answer. */
export interface HttpReply {
  readonly status: number;
  /** The request named a session. */
  readonly inSession: boolean;
  /** It has a `WWW-Authenticate` header. */
  readonly challenges: boolean;
  /** Its body has the request's id, or cannot be searched for it. Whatever wrote it has read the request. */
  readonly mayCarryId: boolean;
}

/** What happened to a request in place of an answer. `wasSent` says what that means. */
export interface Loss {
  readonly kind: 'lost';
  /** Whether the whole request may have left this process. */
  readonly written: boolean;
  readonly cause: string;
  /** The server has forgotten the session, or refuses its credentials. That alone does not show that the request never ran. */
  readonly expired?: boolean;
  readonly reply?: HttpReply;
}

export function unwritten(cause: string): Loss {
  return { kind: 'lost', written: false, cause };
}

/**
 * Whether a request may have run. Every transport's losses are judged here, and nowhere else. It may have, unless it
 * never left or one of these replies turned it away. docs/mcp.md has the list, and the reasons for it.
 */
export function wasSent({ written, reply }: Loss): boolean {
  if (!written) return false;
  if (!reply || reply.mayCarryId) return true;
  if (reply.status === 403) return !reply.challenges;
  if (reply.status === 404) return !reply.inSession;
  return ![307, 308, 401, 413, 429].includes(reply.status);
}

export function answerOf(result: Answered | Loss): Answer {
  return result.kind === 'lost' ? { kind: 'lost', sent: wasSent(result), cause: result.cause } : result;
}

export interface Receiver {
  /** `during` is the request whose stream carried the message, if the transport has such streams. */
  receive(message: Buffer | Truncated, during?: number): void;
  /** No answer to this request will come. */
  lose(id: number, loss: Loss): void;
  /** Whether this request still waits for its answer. */
  awaits(id: number): boolean;
  /** New requests need a new connection. Those under way may yet be answered. */
  spent(cause: string): void;
  /** Nothing more can be sent or received. `reply` is given if it kept the connection from opening at all. */
  broken(cause: string, reply?: HttpReply): void;
}

/** Carries messages to one process or one HTTP session. It never sends one twice. */
export interface Transport {
  /** For a process: for how long its input has been full. */
  readonly blockedMs?: number;
  /** Resolves, if order has to be waited for, when the server has taken the message. Never rejects. */
  send(message: Outgoing): void | Promise<void>;
  /** Stops waiting for an answer. Says whether that alone cancels the request. */
  abandon?(id: number): boolean;
  /** Opens the stream on which a session gets the messages that belong to no request. */
  listen?(): void;
  close(): Promise<void>;
}
