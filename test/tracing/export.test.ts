import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { shopRules, shopServer, startRinglock } from '../local/machine.js';
import { shop, startGateway } from '../support/gateway.js';
import { scratch } from '../support/scratch.js';
import { alarmsOf, callerSpan, namesOf, pay } from './caller.js';
import { collect } from './collector.js';

/** Nothing leaves before the stop. */
const onlyAtStop = { OTEL_BSP_SCHEDULE_DELAY: '600000' };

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
