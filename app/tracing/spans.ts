import {
  type Attributes,
  type Context,
  type HrTime,
  type Link,
  type Tracer as SdkTracer,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from '@opentelemetry/api';
import { millisToHrTime } from '@opentelemetry/core';
import type { Answer, Reply } from '../protocol/call.js';
import type { JsonObject } from '../protocol/json.js';
import type { Trace, TraceStep } from '../protocol/trace.js';
import type { Verdict } from '../protocol/verdict.js';
import { errorAttributes, type SpanTitle, upstreamTitle, verdictAttributes } from './attributes.js';
import type { TracingOptions } from './start.js';

export interface SpansOptions extends Pick<TracingOptions, 'urlOf'> {
  readonly tracer: SdkTracer;
  readonly withContext: (params: JsonObject, context: Context) => JsonObject;
}

const mostDriftMs = 10;
let epoch = performance.timeOrigin;

/**
 * The wall clock's time when `performance.now()` was 0. The SDK would start each span on a whole millisecond, which
 * most steps are shorter than. This follows a wall clock that has been set, and never moves within a request.
 */
function currentEpoch(): number {
  const byWall = Date.now() - performance.now();
  if (Math.abs(byWall - epoch) > mostDriftMs) epoch = byWall;
  return epoch;
}

function markError(span: Span | undefined, attributes: Attributes | undefined): void {
  if (attributes) span?.setAttributes(attributes).setStatus({ code: SpanStatusCode.ERROR });
}

/** A request's span, and beneath it one step after another. */
export class Spans implements Trace {
  readonly id: string | undefined;
  readonly context: Context;
  readonly #request: Span;
  #step: Span | undefined;
  readonly #epoch = currentEpoch();

  /** `method` is absent for a hook. */
  constructor(
    private readonly options: SpansOptions,
    { name, attributes }: SpanTitle,
    parent: Context,
    links: Link[],
    private readonly method = '',
  ) {
    const span = { kind: SpanKind.SERVER, attributes, links, startTime: this.#now() };
    this.#request = options.tracer.startSpan(name, span, parent);
    this.context = trace.setSpan(parent, this.#request);
    this.id = this.#request.isRecording() ? this.#request.spanContext().traceId : undefined;
  }

  step(step: TraceStep): void {
    this.#begin({ name: step, attributes: {} }, SpanKind.INTERNAL);
  }

  forwarding(upstream: string, params: JsonObject): JsonObject {
    this.#note({ 'ringlock.upstream': upstream });
    this.#begin(upstreamTitle(this.method, params, upstream, this.options.urlOf(upstream)), SpanKind.CLIENT);
    // An upstream is told of a trace that is left out too, so that it can leave out its part.
    return this.options.withContext(params, this.#step ? trace.setSpan(this.context, this.#step) : this.context);
  }

  answered(answer: Answer): void {
    if (this.#step) markError(this.#step, errorAttributes(answer, 'gateway'));
    this.#endStep(this.#now());
  }

  decided(verdict: Verdict | undefined): void {
    if (!verdict || !this.#request.isRecording()) return;
    this.#note(verdictAttributes(verdict));
    if (verdict.decision === 'deny') markError(this.#request, { 'error.type': 'tool_error' });
  }

  settled(outcome: string): void {
    this.#note({ 'ringlock.outcome': outcome });
  }

  /** The agent will not hear the reply, though a write runs on to its end. */
  cancelled(): void {
    this.#note({ 'ringlock.cancelled': true });
  }

  end(reply?: Reply): void {
    if (!this.#request.isRecording()) return;
    this.decided(reply?.verdict);
    if (reply) markError(this.#request, errorAttributes(reply.answer, 'agent'));
    const now = this.#now();
    this.#endStep(now);
    this.#request.end(now);
  }

  #note(attributes: Attributes): void {
    if (this.#request.isRecording()) this.#request.setAttributes(attributes);
  }

  #begin({ name, attributes }: SpanTitle, kind: SpanKind): void {
    if (!this.#request.isRecording()) return;
    const startTime = this.#now();
    this.#endStep(startTime);
    this.#step = this.options.tracer.startSpan(name, { kind, attributes, startTime }, this.context);
  }

  #endStep(time: HrTime): void {
    this.#step?.end(time);
    this.#step = undefined;
  }

  #now(): HrTime {
    return millisToHrTime(this.#epoch + performance.now());
  }
}
