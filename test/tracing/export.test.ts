import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { shopRules, shopServer, startRinglock } from '../local/machine.js';
import { puppet, rawClient } from '../relay/support.js';
import { shop, startGateway } from '../support/gateway.js';
import { scratch } from '../support/scratch.js';
import { callerSpan, namesOf } from './caller.js';
import { startCollector } from './collector.js';

async function collect(options?: { grpc: boolean }) {
  const collector = await startCollector(options);
  onTestFinished(collector.stop);
  return collector;
}

/** Nothing leaves before the stop. */
const onlyAtStop = { OTEL_BSP_SCHEDULE_DELAY: '600000' };
const alarmsOf = async (gateway): Promise<string> => JSON.stringify((await gateway.api('/health')).alarms);

async function pay(gateway, order = 1) {
  const { traceId, traceparent } = callerSpan();
  const { result } = await (await rawClient(gateway, 'a', 'shop')).call('pay', { order }, { traceparent });
  expect(result.isError).toBeUndefined();
  return traceId;
}

/** Which of the SDK's packages a gateway has loaded by its end. The metrics' library loads `api` in any case. */
async function loadedWith(env: object) {
  const file = join(scratch(), 'loaded');
  const probe = `import { writeFileSync } from 'node:fs'; import Module from 'node:module';
    import { isMainThread } from 'node:worker_threads';
    if (isMainThread) process.on('exit', () => writeFileSync(${JSON.stringify(file)}, Object.keys(Module._cache).join()));`;
  const nodeOptions = ['--import', `data:text/javascript,${encodeURIComponent(probe)}`];
  const gateway = await startGateway({ upstreams: { shop: shop() } }, { env, nodeOptions });
  await pay(gateway);
  await gateway.stop();
  return new Set(readFileSync(file, 'utf8').match(/@(opentelemetry(?!\/api\/)|grpc)\/[\w-]+/g));
}

test('the SDK is loaded only if a collector is named, and then only the exporter in use', async () => {
  const { env, url } = await collect();
  const [on, ...off] = await Promise.all(
    [
      env,
      { OTEL_EXPORTER_OTLP_ENDPOINT: '', OTEL_SERVICE_NAME: 'x', OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: url },
      { ...env, OTEL_SDK_DISABLED: 'TRUE' },
      { ...env, OTEL_TRACES_EXPORTER: 'none' },
    ].map(loadedWith),
  );
  expect(on).toContain('@opentelemetry/sdk-trace-base');
  expect(on).not.toContain('@grpc/grpc-js');
  expect(off).toEqual([new Set(), new Set(), new Set()]);
});

test('by default spans go as protobuf to /v1/traces, and are flushed at a stop', async () => {
  const { url, posts } = await collect();
  const env = {
    ...onlyAtStop,
    OTEL_EXPORTER_OTLP_ENDPOINT: `${url}/prefix`,
    OTEL_EXPORTER_OTLP_HEADERS: 'authorization=Bearer%20hunter2',
    OTEL_EXPORTER_OTLP_COMPRESSION: 'gzip',
  };
  const gateway = await startGateway({ upstreams: { shop: shop() } }, { env });
  const traceId = await pay(gateway);
  expect(posts).toEqual([]);
  expect(await gateway.stop()).toBe(0);
  const headers = { 'content-type': 'application/x-protobuf', 'content-encoding': 'gzip' };
  expect(posts).toMatchObject([{ url: '/prefix/v1/traces', headers: { ...headers, authorization: 'Bearer hunter2' } }]);
  expect(posts[0].body.includes(traceId, 0, 'hex')).toBe(true);
  expect(gateway.log.join()).not.toMatch(/hunter2|tracing/);
});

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

test('a collector that never answers holds up neither a call nor the stop', async () => {
  const collector = await collect();
  collector.status = 'silent';
  // Were anything to wait for these, the test would run out of time.
  const env = { ...collector.env, OTEL_EXPORTER_OTLP_TIMEOUT: '600000', OTEL_BSP_EXPORT_TIMEOUT: '600000' };
  const gateway = await startGateway({ upstreams: { shop: shop() } }, { env });
  await pay(gateway, 1);
  await expect.poll(() => collector.posts.length).toBeGreaterThan(0);
  await pay(gateway, 2);
  expect(await gateway.stop()).toBe(0);
  expect(gateway.log.join()).toContain('the collector did not take the last spans');
});

test('a collector that turns spans away is an alarm, until it takes some', async () => {
  const collector = await collect();
  collector.status = 401;
  const gateway = await startGateway({ upstreams: { shop: shop() } }, { env: collector.env });
  let order = 0;
  const alarmsAfterCall = () => pay(gateway, order++).then(() => alarmsOf(gateway));
  await expect.poll(alarmsAfterCall).toContain('the collector does not take them: Unauthorized');
  collector.status = 200;
  await expect.poll(alarmsAfterCall).toBe('[]');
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

test('local mode traces its calls, and flushes when its client leaves', async () => {
  const collector = await collect();
  const folder = scratch();
  const args = ['--agent-id', 'a', ...shopRules, '--', ...shopServer(folder)];
  const local = startRinglock(args, folder, { ...collector.env, ...onlyAtStop });
  await local.request('initialize');
  const { traceId, traceparent } = callerSpan();
  await local.request('tools/call', { name: 'pay', arguments: { order: 1 }, _meta: { traceparent } });
  expect(await local.end()).toBe(0);
  const spans = await collector.trace(traceId);
  expect(namesOf(spans)).toEqual(expect.arrayContaining(['policy', 'wait', 'tools/call pay', 'settle']));
  expect(spans[0].attributes).toMatchObject({ 'network.transport': 'pipe', 'ringlock.agent': 'a' });
});
