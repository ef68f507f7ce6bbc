// The one file of this folder that is always loaded. It imports nothing of OpenTelemetry's.
import type { Logger } from 'pino';
import type { Alarms } from '../base/alarms.js';
import { UserError } from '../base/error.js';
import type { Tracer } from './tracer.js';

export const otlpProtocols = ['http/protobuf', 'http/json', 'grpc'] as const;

/** What the SDK leaves to its user. It reads the other `OTEL_` variables itself. */
export interface TracingSettings {
  readonly protocol: (typeof otlpProtocols)[number];
  /** Whether W3C Trace Context is taken from callers and given to upstreams. */
  readonly propagates: boolean;
}

export interface TracingOptions {
  readonly log: Logger;
  readonly alarms: Alarms;
  /** An upstream's address, if it is on HTTP. */
  readonly urlOf: (upstream: string) => string | undefined;
}

/** The first of these that is set. An empty variable counts as unset. */
function variable(...names: string[]): { name: string; value: string } | undefined {
  return names.map((name) => ({ name, value: process.env[name]?.trim() ?? '' })).find(({ value }) => value !== '');
}

const exporterVariable = (key: string) => variable(`OTEL_EXPORTER_OTLP_TRACES_${key}`, `OTEL_EXPORTER_OTLP_${key}`);

function wordsOf(name: string, otherwise: string): string[] {
  return (variable(name)?.value ?? otherwise).toLowerCase().split(/\s*,\s*/);
}

function settingsOf(log: Logger): TracingSettings | undefined {
  const endpoint = exporterVariable('ENDPOINT');
  const exporters = wordsOf('OTEL_TRACES_EXPORTER', 'otlp');
  if (!endpoint || wordsOf('OTEL_SDK_DISABLED', 'false').includes('true') || exporters.includes('none'))
    return undefined;
  if (!exporters.includes('otlp')) throw new UserError('OTEL_TRACES_EXPORTER must be otlp or none');

  const given = exporterVariable('PROTOCOL');
  const protocol = otlpProtocols.find((known) => known === (given?.value.toLowerCase() ?? 'http/protobuf'));
  if (!protocol) throw new UserError(`${given?.name} must be one of ${otlpProtocols.join(', ')}`);

  // The SDK would send to localhost instead. The value is not shown, since it may hold a password.
  const url = protocol === 'grpc' && !endpoint.value.includes('://') ? `https://${endpoint.value}` : endpoint.value;
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url))
    throw new UserError(`${endpoint.name} must be an http or https URL`);

  const propagators = wordsOf('OTEL_PROPAGATORS', 'tracecontext');
  const unknown = propagators.filter((name) => !['tracecontext', 'baggage', 'none'].includes(name));
  if (unknown.length > 0)
    log.warn(`OTEL_PROPAGATORS: ${unknown.join(', ')} is ignored, since MCP carries tracecontext`);
  return { protocol, propagates: propagators.includes('tracecontext') };
}

/**
 * Loads the SDK if the environment names a collector. A bad variable raises an alarm and does not stop the gateway,
 * since in local mode the variables may be meant for the client that started it.
 */
export async function startTracing(options: TracingOptions): Promise<Tracer | undefined> {
  try {
    const settings = settingsOf(options.log);
    return settings && (await (await import('./tracer.js')).Tracer.start(settings, options));
  } catch (error) {
    // The exporters quote what they cannot use, which may be a header's secret.
    const cause =
      error instanceof UserError ? error.message : 'the exporter cannot use the OTEL_EXPORTER_OTLP_ variables';
    options.alarms.raise('tracing', `no traces are sent: ${cause}`);
    return undefined;
  }
}
