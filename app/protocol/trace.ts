import type { Answer, Reply } from './call.js';
import type { JsonObject } from './json.js';
import type { Verdict } from './verdict.js';

/** A part of a call's time in the gateway. With `tool`, the gateway is answering a tool of its own. */
export type TraceStep = 'policy' | 'rules' | 'wait' | 'recheck' | 'settle' | 'tool';

/** The spans of one request. A request has none unless traces are exported. Once it has ended, all of this does nothing. */
export interface Trace {
  /** The trace's id, unless the sampler has left it out. */
  readonly id: string | undefined;
  /** Begins a step, and ends the one before it. */
  step(step: TraceStep): void;
  /** Begins the upstream's step. Gives `params` with that span's context in their `_meta`. */
  forwarding(upstream: string, params: JsonObject): JsonObject;
  /** Ends the upstream's step. */
  answered(answer: Answer): void;
  decided(verdict: Verdict | undefined): void;
  settled(outcome: string): void;
  end(reply?: Reply): void;
}
