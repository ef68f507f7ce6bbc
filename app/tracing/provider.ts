import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { DiagLogLevel, diag } from '@opentelemetry/api';
import { ExportResultCode, setGlobalErrorHandler } from '@opentelemetry/core';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from '@opentelemetry/sdk-trace-base';
import type { Alarms } from '../base/alarms.js';
import { version } from '../base/package.js';
import type { TracingOptions, TracingSettings } from './start.js';

const exporters = {
  'http/protobuf': () => import('@opentelemetry/exporter-trace-otlp-proto'),
  'http/json': () => import('@opentelemetry/exporter-trace-otlp-http'),
  grpc: () => import('@opentelemetry/exporter-trace-otlp-grpc'),
};

/** Keeps the alarm `tracing` standing for as long as exports fail. */
function watched(exporter: SpanExporter, alarms: Alarms): SpanExporter {
  return {
    export(spans, done) {
      exporter.export(spans, (result) => {
        // An error that stands for several addresses has only a code, and so may a status of HTTP.
        const { message, code } = (result.error ?? {}) as NodeJS.ErrnoException;
        if (result.code === ExportResultCode.SUCCESS) alarms.clear('tracing');
        else alarms.failed('tracing', 'spans are lost, since the collector does not take them', message || code);
        done(result);
      });
    },
    shutdown: () => exporter.shutdown(),
  };
}

/** The SDK, as the `OTEL_` variables set it up. It is not registered globally, and patches no module. */
export async function openProvider(
  { protocol }: TracingSettings,
  { log, alarms }: TracingOptions,
): Promise<BasicTracerProvider> {
  // Only the SDK's own words are logged, and not the data that it passes after them.
  const warn = (message: string): void => log.warn(`tracing: ${message}`);
  diag.setLogger({ error: warn, warn, info: warn, debug: warn, verbose: warn }, DiagLogLevel.WARN);
  // All that comes here is a failed export, which has its alarm.
  setGlobalErrorHandler(() => {});

  const own = resourceFromAttributes({
    'service.name': 'ringlock',
    'service.version': version,
    'service.instance.id': randomUUID(),
    'host.name': hostname(),
    'process.pid': process.pid,
  });
  const { OTLPTraceExporter } = await exporters[protocol]();
  return new BasicTracerProvider({
    resource: defaultResource()
      .merge(own)
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(watched(new OTLPTraceExporter(), alarms))],
  });
}
