import type { IncomingMessage } from 'node:http';
import {
  type Context,
  defaultTextMapGetter,
  defaultTextMapSetter,
  type Link,
  ROOT_CONTEXT,
  type SpanContext,
  trace,
} from '@opentelemetry/api';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import type { BasicTracerProvider } from '@opentelemetry/sdk-trace-base';
import { LRUCache } from 'lru-cache';
import { version } from '../base/package.js';
import { atMost } from '../base/time.js';
import type { Exchange } from '../downstream/exchange.js';
import type { HookReport } from '../hooks/report.js';
import type { Actor, Agent } from '../protocol/call.js';
import { isObject, type JsonObject, member } from '../protocol/json.js';
import type { Trace } from '../protocol/trace.js';
import { hookTitle, requestTitle } from './attributes.js';
import { openProvider } from './provider.js';
import { Spans, type SpansOptions } from './spans.js';
import type { TracingOptions, TracingSettings } from './start.js';

/** How long a stop waits for the collector. A client on stdio waits about twice that before it kills its server. */
const flushMs = 2000;
/** Hooked tools whose later events have yet to come. One that is forgotten goes on in a trace of its own. */
const maxHookedCalls = 10_000;

/** What W3C Trace Context asks to be carried. Each span in the queue keeps its own. */
const maxTracestateLength = 512;

const propagator = new W3CTraceContextPropagator();

/** The span that a request's `_meta` or headers name. Any other JSON than text is as good as nothing. */
function contextIn(traceparent: unknown, tracestate: unknown): SpanContext | undefined {
  if (typeof traceparent !== 'string') return undefined;
  const fits = typeof tracestate === 'string' && tracestate.length <= maxTracestateLength;
  const carrier = { traceparent, tracestate: fits ? tracestate : undefined };
  return trace.getSpanContext(propagator.extract(ROOT_CONTEXT, carrier, defaultTextMapGetter));
}

/** The rest of `_meta` goes on as it came, `baggage` too. */
function withContext(params: JsonObject, context: Context): JsonObject {
  const _meta = { ...(isObject(params._meta) && params._meta), tracestate: undefined };
  propagator.inject(context, _meta, defaultTextMapSetter);
  return { ...params, _meta };
}

/** Gives each request its spans, in the trace of its caller. */
export class Tracer {
  readonly #spans: SpansOptions;
  /** The span of each hooked tool's first event. */
  readonly #hooked = new LRUCache<string, SpanContext>({ max: maxHookedCalls });

  static async start(settings: TracingSettings, options: TracingOptions): Promise<Tracer> {
    return new Tracer(await openProvider(settings, options), settings.propagates, options);
  }

  private constructor(
    private readonly provider: BasicTracerProvider,
    private readonly propagates: boolean,
    private readonly options: TracingOptions,
  ) {
    this.#spans = {
      tracer: provider.getTracer('ringlock', version),
      urlOf: options.urlOf,
      withContext: propagates ? withContext : (params) => params,
    };
  }

  request(exchange: Exchange): Trace {
    const { request, http } = exchange.first;
    const meta = request.params._meta;
    const caller = this.propagates ? contextIn(member(meta, 'traceparent'), member(meta, 'tracestate')) : undefined;
    const spans = new Spans(this.#spans, requestTitle(exchange), ...this.#parentOf(caller, http), request.method);
    exchange.onCancel(() => spans.cancelled());
    return spans;
  }

  /** The events of one tool, which `key` names, come as requests of their own. The later ones go beneath the first. */
  hook(report: HookReport, key: string, agent: Agent, actor?: Actor, http?: IncomingMessage): Trace {
    const isFirst = report.phase === 'before' && report.step === 'event';
    const first = isFirst ? undefined : this.#hooked.get(key);
    const spans = new Spans(this.#spans, hookTitle(report, agent, actor, http), ...this.#parentOf(first, http));
    if (isFirst) this.#hooked.set(key, trace.getSpanContext(spans.context));
    else if (report.phase !== 'before') this.#hooked.delete(key);
    return spans;
  }

  /** Sends the spans that are left. Never rejects. */
  async close(): Promise<void> {
    const flushed = this.provider.shutdown().then(
      () => true,
      () => false,
    );
    if (!(await atMost(flushMs, flushed))) this.options.log.warn('tracing: the collector did not take the last spans');
  }

  /** One HTTP request may carry several messages, so its context is the parent only for want of another, or else a link. */
  #parentOf(own: SpanContext | undefined, http: IncomingMessage | undefined): [parent: Context, links: Link[]] {
    const carried = this.propagates ? contextIn(http?.headers.traceparent, http?.headers.tracestate) : undefined;
    const parent = own ?? carried;
    const links = carried && carried.spanId !== parent?.spanId ? [{ context: carried }] : [];
    return [parent ? trace.setSpanContext(ROOT_CONTEXT, parent) : ROOT_CONTEXT, links];
  }
}
