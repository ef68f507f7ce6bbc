import { expect, test } from 'vitest';
import { puppet, rawClient } from '../relay/support.js';
import { shop, startGateway } from '../support/gateway.js';
import { alarmsOf, callerSpan, pay } from './caller.js';
import { collect } from './collector.js';

test('spans go by gRPC if that is asked for', async () => {
  const { url, posts } = await collect({ grpc: true });
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: new URL(url).host,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
    OTEL_EXPORTER_OTLP_INSECURE: 'true',
    no_grpc_proxy: '127.0.0.1',
  };
  const gateway = await startGateway({ upstreams: { shop: shop() } }, { env });
  const traceId = await pay(gateway);
  await gateway.stop();
  expect(posts[0].url).toBe('/opentelemetry.proto.collector.trace.v1.TraceService/Export');
  expect(posts.some(({ body }) => body.includes(traceId, 0, 'hex'))).toBe(true);
  expect(gateway.log.join()).not.toContain('tracing');
});

test('the variables for traces, the resource, the sampler and the propagators are heeded', async () => {
  const collector = await collect();
  const env = {
    ...collector.env,
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${collector.url}/own`,
    OTEL_SERVICE_NAME: 'gateway',
    OTEL_RESOURCE_ATTRIBUTES: 'deployment.environment.name=test,service.name=overruled',
    OTEL_TRACES_SAMPLER: 'always_on',
    OTEL_PROPAGATORS: 'none',
  };
  const gateway = await startGateway({ upstreams: { puppet: puppet() } }, { env });
  const { traceId, traceparent } = callerSpan('00');
  const client = await rawClient(gateway, 'a', 'puppet');
  const { text } = await client.request('tools/call', { name: 'echo', _meta: { traceparent } });
  expect(JSON.parse(text).params._meta).toEqual({ traceparent });
  await gateway.stop();
  expect(collector.posts[0].url).toBe('/own');
  const span = collector.spans.find(({ name }) => name === 'tools/call echo');
  expect(span.traceId).not.toBe(traceId);
  expect(span.resource).toMatchObject({ 'service.name': 'gateway', 'deployment.environment.name': 'test' });
});

test('a sampler decides which traces the gateway starts', async () => {
  const collector = await collect();
  const env = { ...collector.env, OTEL_TRACES_SAMPLER: 'parentbased_traceidratio', OTEL_TRACES_SAMPLER_ARG: '0' };
  const gateway = await startGateway({ upstreams: { shop: shop() } }, { env });
  const traceId = await pay(gateway);
  await gateway.stop();
  // Its `initialize` had no parent.
  expect(new Set(collector.spans.map((span) => span.traceId))).toEqual(new Set([traceId]));
});

test.each([
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: 'user:hunter2@127.0.0.1:1' }, 'OTEL_EXPORTER_OTLP_ENDPOINT must be an http or https'],
  [{ OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'http' }, 'OTEL_EXPORTER_OTLP_TRACES_PROTOCOL must be one of'],
  [{ OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc', OTEL_EXPORTER_OTLP_HEADERS: 'key=hunter2%0A' }, 'the exporter cannot use'],
])('%j is an alarm, and calls go on', async (variables, cause) => {
  const env = { ...(await collect()).env, ...variables };
  const gateway = await startGateway({ upstreams: { shop: shop() } }, { env });
  await pay(gateway);
  expect(await alarmsOf(gateway)).toContain(cause);
  expect(gateway.log.join()).not.toContain('hunter2');
});
