import type { Answer, Reply } from '../protocol/call.js';
import type { JsonObject } from '../protocol/json.js';
import { resultOf } from '../protocol/rpc.js';
import type { Reason } from '../protocol/verdict.js';

/** `advice` says why and what to do next. The call path adds the `DENIED` opening and logs the refusal. */
export interface Refusal {
  readonly kind: 'refuse';
  readonly reason: Extract<Reason, 'policy' | 'approval' | 'rate' | 'drift' | 'unavailable'>;
  readonly advice: string;
  readonly approval?: string;
}

/** What the guard says of a call. */
export type Authorisation =
  | { readonly kind: 'pass'; readonly approval?: { readonly token: string; readonly by?: string | undefined } }
  | Refusal
  /** The call was for a tool that policy answers itself. */
  | { readonly kind: 'answer'; readonly answer: Answer }
  /** The call would need approval, but it repeats a `once` that has run. It may have this reply, and may not run. */
  | { readonly kind: 'replay'; readonly reply: Reply };

/** What a call would write or read, by the ledger's names. */
export type Touched = { readonly scope: string; readonly names: readonly string[] };

/** What the call path knows of a call. It is asked only about one that needs approval. */
export interface CallFacts {
  /** The first reply to this very call, if it is a `once` that has run. It never runs the tool. */
  findReplay(): Promise<Reply | undefined>;
  touched(): Promise<Touched>;
}

export const pass: Authorisation = { kind: 'pass' };

export function refuse(reason: Refusal['reason'], advice: string): Refusal {
  return { kind: 'refuse', reason, advice };
}

export function answer(text: string, structuredContent: JsonObject): Authorisation {
  return { kind: 'answer', answer: resultOf({ content: [{ type: 'text', text }], structuredContent }) };
}
