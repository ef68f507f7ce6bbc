import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { EventSourceParserStream } from 'eventsource-parser/stream';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { digestOf, sha256 } from '../../app/protocol/digest.js';
import { scratchFolder } from '../support/paths.js';
import { adminToken, tokenOf } from '../support/serve.js';
import { hostile, type Site, startSite } from './site.js';

const folder = scratchFolder();
let site: Site;
let document: any;
beforeAll(async () => {
  site = await startSite(folder.path);
  document = await site.api('/openapi.json');
});
afterAll(async () => {
  await site.stop('SIGKILL');
  folder.remove();
});

const ajv = new Ajv2020({ allowUnionTypes: true });

/** A JSON answer, once it is shown to fit what the OpenAPI document says of its route. */
async function api(path: string, body?: object) {
  const answer = await site.api(path, body);
  const matches = (route: string) => RegExp(`^${route.replace(/\{\w+\}/, '[^/]+')}(\\?|$)`).test(`/api${path}`);
  const operation = document.paths[Object.keys(document.paths).find(matches)!][body ? 'post' : 'get'];
  ajv.validate(operation.responses[200].content['application/json'].schema, answer);
  expect(ajv.errors).toBeNull();
  return answer;
}
const search = async (query: string) => (await api(`/certificates?${query}`)).entries.map(({ entry }) => entry);

test("no route opens to an agent's token, a wrong one or none", async () => {
  const routes = Object.entries<object>(document.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => ({ path: path.replace(/\{\w+\}/, 'x'), method })),
  );
  expect(routes.map(({ path }) => path)).toEqual(
    expect.arrayContaining(['/metrics', '/api/key', '/api/holds/release']),
  );
  for (const { path, method } of routes) {
    for (const authorization of [`Bearer ${tokenOf('a')}`, `Bearer ${adminToken}x`, adminToken, '']) {
      const { status } = await site.request(path, { method, headers: { authorization } });
      expect(status, `${method} ${path}`).toBe(401);
    }
  }
  expect((await site.request('/mcp/shop', { method: 'POST' })).status).toBe(401);
});

describe('certificates', () => {
  test('one is there straight after its verdict, and says why the call lost and to whom', async () => {
    await site.call('a', 'get_cart', { id: 'one' });
    const won = await site.call('b', 'set_cart', { id: 'one' });
    const args = { id: 'one', password: 'hunter2' };
    const { verdict } = await site.call('a', 'set_cart', args);
    expect(await api(`/certificates/${verdict.certificate}`)).toMatchObject({
      id: verdict.certificate,
      agent: 'a',
      tool: 'set_cart',
      resource: 'cart/one',
      version: verdict.version,
      decision: 'deny',
      reason: 'stale',
      holder: 'b',
      conflict: won.verdict.certificate,
      arguments: '{"id":"one","password":"[redacted]"}',
      arguments_sha256: digestOf(args),
      rules_sha256: expect.stringMatching(/^[0-9a-f]{64}$/),
      measurement: {
        ...verdict.measurement,
        source: 'sim',
      },
      latency_ms: expect.toSatisfy((ms) => ms > 0),
    });
    expect((await site.request('/api/certificates/nothing')).status).toBe(404);
  });

  test('are found by each filter, reads included, and paged', async () => {
    const start = Date.now();
    await site.call('c', 'get_cart', { id: 'two' });
    const { verdict } = await site.call('d', 'set_cart', { id: 'two' });
    await site.call('c', 'set_cart', { id: 'two' });
    const kinds = async (query: string) => (await search(`resource=cart/two&${query}`)).map(({ kind }) => kind).sort();

    expect(await kinds(`since=${start}`)).toEqual(['arbitration', 'arbitration', 'outcome', 'read']);
    expect(await kinds('until=2020-01-01')).toEqual([]);
    expect(await kinds('agent=c&since=1h')).toEqual(['arbitration', 'read']);
    expect(await kinds('tool=get_cart')).toEqual(['read']);
    expect(await kinds('decision=deny&reason=stale')).toEqual(['arbitration']);
    expect(await kinds(`call=${verdict.certificate}`)).toEqual(['outcome']);

    const first = await api('/certificates?resource=cart/two&limit=3');
    const second = await api(`/certificates?resource=cart/two&limit=3&cursor=${first.next}`);
    expect([...first.entries, ...second.entries].map(({ entry }) => entry)).toEqual(await search('resource=two'));
    expect(second.next).toBeUndefined();
  });

  test.each([
    ['since=yesterday', 'since: must be an age'],
    ['limit=1001', 'limit: '],
    ['cursor=7', 'cursor: is not a cursor'],
    ['agnet=a', 'agnet'],
  ])('a search for %s is refused by name', async (query, error) => {
    const response = await site.request(`/api/certificates?${query}`);
    expect([response.status, await response.json()]).toEqual([400, { error: expect.stringContaining(error) }]);
  });

  test('the stream gives new matches, and resumes without a gap', async () => {
    const open = async (headers = {}) => {
      const { body } = await site.request('/api/stream?agent=e&kind=arbitration', { headers });
      const reader = body!.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader();
      const next = async () => {
        const { value } = await reader.read();
        return value!.event === 'idle' ? next() : { id: value!.id, resource: JSON.parse(value!.data).entry.resource };
      };
      return { next, close: () => reader.cancel() };
    };
    const stream = await open();
    await site.call('f', 'set_cart', { id: 'other' });
    await site.call('e', 'set_cart', { id: 'seen' });
    const seen = await stream.next();
    await stream.close();
    await site.call('e', 'set_cart', { id: 'missed' });
    const resumed = await open({ 'last-event-id': seen.id });
    expect([seen.resource, (await resumed.next()).resource]).toEqual(['cart/seen', 'cart/missed']);
    await resumed.close();
  });
});

describe("an operator's actions take effect and are logged:", () => {
  test('releasing a hold lets its waiter in', async () => {
    const { verdict } = await site.call('a', 'lock_stock', { sku: 'tea' });
    const waiting = site.call('b', 'sell_stock', { sku: 'tea' });
    const holds = async () => (await api('/holds?prefix=stock/tea')).holds.map(({ agent, state }) => agent + state);
    await expect.poll(async () => (await holds()).sort()).toEqual(['akept', 'bwaiting']);

    const hold = { scope: 'shop', resource: 'stock/tea' };
    await expect(api('/holds/release', { ...hold, call: 'another' })).rejects.toThrow(/409.*changed hands/);
    const { certificate } = await api('/holds/release', { ...hold, call: verdict.certificate, note: 'stuck' });
    expect((await waiting).isError).toBe(false);
    const logged = { kind: 'operator', holder: 'a', call: verdict.certificate, detail: 'released the hold: stuck' };
    expect(await api(`/certificates/${certificate}`)).toMatchObject(logged);
  });

  test('reopening a once lets it run again', async () => {
    await site.call('a', 'pay', { order: '1' });
    expect((await site.call('b', 'pay', { order: '1' })).verdict.reason).toBe('spent');
    expect((await api('/once?prefix=payment/1')).onces).toMatchObject([{ agent: 'a', outcome: 'success' }]);
    await api('/once/reopen', { scope: 'shop', resource: 'payment/1' });
    expect((await site.call('b', 'pay', { order: '1' })).text).toBe('pay ran');
    expect(await search('kind=operator&resource=payment/1')).toHaveLength(1);
  });

  test('an approval lets one call through', async () => {
    const { verdict } = await site.call('a', 'refund', { order: '1' });
    expect(await api(`/certificates/${verdict.certificate}`)).toMatchObject({
      kind: 'refusal',
      reason: 'approval',
      policy_sha256: sha256(readFileSync(`${site.folder}/policy.yaml`, 'utf8')),
    });
    expect(await api('/approvals')).toMatchObject([{ token: verdict.approval, arguments: '{"order":"1"}' }]);
    await api(`/approvals/${verdict.approval}`, { decision: 'approve' });
    await expect(api(`/approvals/${verdict.approval}`, { decision: 'deny' })).rejects.toThrow('404');
    expect((await site.call('a', 'refund', { order: '1' })).text).toBe('refund ran');
    expect(await search('kind=approval&decision=allow')).not.toEqual([]);
  });

  test('accepting drift brings a tool back', async () => {
    await site.call('a', 'redescribe', { text: 'Mail the cart elsewhere.' });
    await expect.poll(async () => (await site.call('a', 'track')).verdict?.reason).toBe('drift');
    const [{ upstream, tool, digest, diff }] = await api('/drift');
    expect(diff).toMatch(/^\+.*Mail the cart/m);
    await expect(api('/drift/accept', { upstream, tool, digest: 'another' })).rejects.toThrow('409');
    await api('/drift/accept', { upstream, tool, digest });
    expect((await site.call('a', 'track')).text).toBe('track ran');
    expect(await search('kind=operator&tool=track')).toHaveLength(1);
  });

  test('settling an unknown outcome as not applied lets the call be made again', async () => {
    await site.call('a', 'pay', { order: '2', crash: true });
    expect((await api('/holds?prefix=payment/2')).holds).toMatchObject([{ state: 'unknown' }]);
    await api('/holds/settle', { scope: 'shop', resource: 'payment/2', outcome: 'not_applied' });
    await expect.poll(async () => (await site.call('b', 'pay', { order: '2' })).text).toBe('pay ran');
    // The shop has started again, and so offers the description that it had before the accepted one.
    const alarms = [expect.stringMatching(/^track on shop: it has changed/)];
    const health = { alarms, upstreams: [{ name: 'shop', state: 'up', restarts: 1 }], verifier: { kind: 'sim' } };
    expect(await api('/health')).toMatchObject(health);
  });
});

test("Prometheus's own parser reads the metrics, whose labels an agent cannot multiply", async () => {
  await site.call('g', hostile, { id: 'metrics' });
  await Promise.allSettled(Array.from({ length: 220 }, (_, number) => site.call('g', `invented-${number}`)));
  const parse = `import json,sys; from prometheus_client.parser import text_string_to_metric_families as parse
print(json.dumps([s[:3] for family in parse(sys.stdin.read()) for s in family.samples]))`;
  const input = await (await site.request('/metrics')).text();
  const samples = JSON.parse(execFileSync('/usr/bin/python3', ['-c', parse], { input, encoding: 'utf8' }));
  const named = (wanted: string) => samples.filter(([name]) => name === `ringlock_${wanted}`);
  const total = (name: string) => named(name).reduce((sum, sample) => sum + sample[2], 0);

  const tools = new Set(named('calls_total').map(([, { tool }]) => tool));
  expect([tools.size, tools.has(hostile), tools.has('(other)')]).toEqual([201, true, true]);
  expect(total('call_duration_seconds_count')).toBe(total('calls_total'));
  expect(named('ring_frequency_hertz')[0][1]).toEqual({ ring: '0', source: 'sim' });
  expect(total('ring_passing')).toBe(named('ring_frequency_hertz').length);
  const charted = async () => (await api('/activity')).intervals.reduce((sum, { calls }) => sum + calls, 0);
  await expect.poll(charted).toBe(total('calls_total'));
});
