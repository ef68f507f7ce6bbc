import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { coder, commandHook, httpHook } from '../hooks/coder.js';
import { httpPuppet } from '../relay/servers/http.js';
import { puppet, rawClient } from '../relay/support.js';
import { outputOf, ringlockIn } from '../support/cli.js';
import { officialServer, scratchFolder } from '../support/paths.js';
import { adminToken, files, serve, shop, tokenOf, writeConfig } from '../support/serve.js';
import { callerSpan, namesOf } from './caller.js';
import { startCollector } from './collector.js';

const folder = scratchFolder();
const work = join(folder.path, 'work');
let collector: Awaited<ReturnType<typeof startCollector>>;
let remote: Awaited<ReturnType<typeof httpPuppet>>;
let gateway: Awaited<ReturnType<typeof serve>>;

const policy = `
version: 1
risk_tier_defaults: { read_only: allow, write: allow, destructive: allow, unknown: allow }
rules:
  - { tool: pay, agents: [h], action: deny }
`;

beforeAll(async () => {
  mkdirSync(work);
  writeFileSync(join(folder.path, 'policy.yaml'), policy);
  [collector, remote] = await Promise.all([startCollector(), httpPuppet({})]);
  const upstreams = {
    shop: shop(),
    files: files(work),
    puppet: puppet(),
    remote: { url: `${remote.url}?key=hunter2-in-url`, headers: { 'x-key': 'hunter2-in-header' } },
    everything: { command: process.execPath, args: [officialServer('everything')] },
  };
  const config = { upstreams, policy: 'policy.yaml', agent_tools: true };
  gateway = await serve(writeConfig(folder.path, config), { env: collector.env });
});
afterAll(async () => {
  await gateway.stop();
  await remote.stop();
  collector.stop();
  folder.remove();
});

/** A client each of whose calls is in a new trace. */
async function traced(agent: string, upstream: string, options = {}) {
  const client = await rawClient(gateway, agent, upstream, options);
  async function request(method: string, params: object) {
    const caller = callerSpan();
    const { result } = await client.request(method, { ...params, _meta: { traceparent: caller.traceparent } });
    const verdict = result?._meta?.['ringlock/verdict'];
    return { caller, result, verdict, spans: await collector.trace(caller.traceId) };
  }
  return { client, request, call: (name: string, args = {}) => request('tools/call', { name, arguments: args }) };
}

const metaEchoed = (result) => JSON.parse(result.content[0].text).params._meta;

describe.each([
  ['a session', false, '2025-11-25'],
  ['the stateless era', true, '2026-07-28'],
])('in %s', (_, modern, version) => {
  test("a write continues its caller's trace, with one step after another", async () => {
    const path = join(work, `${version}.txt`);
    const { call } = await traced('a', 'files', { modern });
    const { caller, verdict, spans } = await call('write_file', { path, content: 'one' });
    const [request, ...steps] = spans;

    expect(request).toMatchObject({ name: 'tools/call write_file', kind: 'server', parentSpanId: caller.spanId });
    expect(request.failed).toBe(false);
    expect(request.resource).toMatchObject({ 'service.name': 'ringlock', 'telemetry.sdk.name': 'opentelemetry' });
    expect(request.attributes).toMatchObject({
      'mcp.method.name': 'tools/call',
      'mcp.protocol.version': version,
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.tool.name': 'write_file',
      'jsonrpc.request.id': '1',
      'network.transport': 'tcp',
      'network.protocol.name': 'http',
      'client.address': '127.0.0.1',
      'ringlock.agent': 'a',
      'ringlock.upstream': 'files',
      'ringlock.decision': 'allow',
      'ringlock.outcome': 'success',
      'ringlock.certificate': verdict.certificate,
    });
    expect(namesOf(steps)).toEqual(['policy', 'rules', 'wait', 'recheck', 'tools/call write_file', 'settle']);
    expect(steps[4]).toMatchObject({ kind: 'client', attributes: { 'network.transport': 'pipe' } });
    for (const [at, step] of steps.entries()) {
      expect(step.parentSpanId).toBe(request.spanId);
      expect(step.start).toBeGreaterThanOrEqual(steps[at - 1]?.end ?? request.start);
      expect(step.end).toBeLessThanOrEqual(request.end);
    }

    expect(await gateway.api(`/certificates/${verdict.certificate}`)).toMatchObject({ trace_id: caller.traceId });
    const { entries } = await gateway.api(`/certificates?call=${verdict.certificate}&kind=outcome`);
    expect(entries).toMatchObject([{ entry: { trace_id: caller.traceId } }]);
  });

  test('the header is the parent for want of one in _meta, and is otherwise a link', async () => {
    const client = await rawClient(gateway, 'a', 'puppet', { modern });
    const [header, meta] = [callerSpan(), callerSpan()];
    const headers = { traceparent: header.traceparent, tracestate: 'from=header' };
    const { result } = await client.call('echo', {}, headers);
    expect((await collector.trace(header.traceId))[0]).toMatchObject({ parentSpanId: header.spanId, links: [] });
    expect(metaEchoed(result)).toMatchObject({ tracestate: 'from=header' });

    await client.request('tools/call', { name: 'echo', _meta: { traceparent: meta.traceparent } }, headers);
    const [request] = await collector.trace(meta.traceId);
    expect(request).toMatchObject({ parentSpanId: meta.spanId, links: [{ spanId: header.spanId }] });
  });
});

test('each request of a batch has its span', async () => {
  const client = await rawClient(gateway, 'a', 'shop', { version: '2025-03-26' });
  const { traceId, traceparent } = callerSpan();
  const batch = ['ping', 'tools/list'].map((method, id) => ({ jsonrpc: '2.0', id, method }));
  await client.post(JSON.stringify(batch), { traceparent }).done;
  expect(namesOf(await collector.trace(traceId, 2)).sort()).toEqual(['ping', 'tools/list']);
});

test("the upstream gets the gateway's span as its parent, and the rest of _meta as it came", async () => {
  const client = await rawClient(gateway, 'a', 'remote');
  const { traceId, traceparent } = callerSpan();
  const rest = { tracestate: 'vendor=1', baggage: 'user=alice', 'example/key': [1] };
  const { result } = await client.request('tools/call', { name: 'echo', _meta: { traceparent, ...rest } });
  const upstream = (await collector.trace(traceId)).find(({ kind }) => kind === 'client');
  expect(metaEchoed(result)).toMatchObject({ ...rest, traceparent: `00-${traceId}-${upstream.spanId}-01` });
  expect(upstream.attributes).toMatchObject({
    'network.transport': 'tcp',
    'server.address': '127.0.0.1',
    'server.port': Number(new URL(remote.url).port),
  });
});

test.each([['not a traceparent'], [`00-${'0'.repeat(32)}-${'1'.repeat(16)}-01`], [{ toString: 1 }], [[1]], [null]])(
  'the traceparent %j starts a new trace, without its tracestate',
  async (traceparent) => {
    const client = await rawClient(gateway, 'a', 'puppet');
    const { result } = await client.request('tools/call', { name: 'echo', _meta: { traceparent, tracestate: 'a=1' } });
    const meta = metaEchoed(result);
    expect(Object.keys(meta)).toEqual(['traceparent']);
    expect((await collector.trace(meta.traceparent.split('-')[1]))[0].parentSpanId).toBeUndefined();
  },
);

test("an agent's odd text is spelt out, and its long tracestate is not kept", async () => {
  const client = await rawClient(gateway, 'a', 'puppet');
  const { traceId, traceparent } = callerSpan();
  const _meta = { traceparent, tracestate: `a=1,b=${'2'.repeat(250)},c=${'3'.repeat(255)}` };
  await client.request('tools/call', { name: 'a\ud800\n', _meta }, { id: '\udc00' });
  const [request] = await collector.trace(traceId);
  expect(request).toMatchObject({
    name: 'tools/call a\\ud800\\u000a',
    attributes: { 'jsonrpc.request.id': '\\udc00' },
  });
  expect(request).not.toHaveProperty('traceState');
});

test('a trace that its caller leaves out is passed on as such, and reaches neither collector nor log', async () => {
  const { traceId, traceparent } = callerSpan('00');
  const echo = await rawClient(gateway, 'a', 'puppet');
  const { result } = await echo.request('tools/call', { name: 'echo', _meta: { traceparent } });
  expect(metaEchoed(result).traceparent).toMatch(RegExp(`^00-${traceId}-\\w{16}-00$`));

  const { client, call } = await traced('a', 'shop');
  const paid = await client.call('pay', { order: 'unsampled' }, { traceparent });
  const entry = await gateway.api(`/certificates/${paid.result._meta['ringlock/verdict'].certificate}`);
  expect(entry).not.toHaveProperty('trace_id');
  await call('get_cart', { id: 'later' });
  expect(collector.spans.filter((span) => span.traceId === traceId)).toEqual([]);
});

test("a write's wait lasts until the write ahead of it has ended", async () => {
  const [first, second, keeper] = await Promise.all(['a', 'b', 'c'].map((agent) => traced(agent, 'shop')));
  const ahead = first.call('add_item', { id: 'queue', item: 1, gate: 'queue' });
  await expect.poll(() => keeper.client.report('gate_reached', { name: 'queue' })).toBe(true);
  const behind = second.call('add_item', { id: 'queue', item: 2 });
  await expect
    .poll(async () => (await gateway.api('/holds')).holds.some(({ state }) => state === 'waiting'))
    .toBe(true);
  await keeper.client.call('open_gate', { name: 'queue' });

  const upstream = (await ahead).spans.find(({ kind }) => kind === 'client');
  const wait = (await behind).spans.find(({ name }) => name === 'wait');
  // Two traces agree only to the millisecond.
  expect(wait.start).toBeLessThan(upstream.end + 1_000_000n);
  expect(wait.end).toBeGreaterThan(upstream.end - 1_000_000n);
});

test('a refusal shows its reason, and how far the call came', async () => {
  const denied = await (await traced('h', 'shop')).call('pay', { order: 1 });
  expect(namesOf(denied.spans)).toEqual(['tools/call pay', 'policy']);
  expect(denied.spans[0]).toMatchObject({
    failed: true,
    attributes: { 'error.type': 'tool_error', 'ringlock.decision': 'deny', 'ringlock.reason': 'policy' },
  });
  expect((await gateway.api(`/certificates/${denied.verdict.certificate}`)).trace_id).toBe(denied.caller.traceId);

  const [a, b] = await Promise.all(['a', 'b'].map((agent) => traced(agent, 'shop')));
  const read = await a.call('get_cart', { id: 'stale' });
  expect(namesOf(read.spans)).toEqual(['tools/call get_cart', 'policy', 'rules', 'tools/call get_cart']);
  await b.call('add_item', { id: 'stale', item: 1 });
  const stale = await a.call('set_cart', { id: 'stale', items: [] });
  expect(namesOf(stale.spans)).toEqual(['tools/call set_cart', 'policy', 'rules', 'wait']);
  expect(stale.spans[0].attributes).toMatchObject({ 'ringlock.reason': 'stale', 'ringlock.holder': 'b' });
});

test("a tool's failure, an error and a lost answer each have their type", async () => {
  const { call, request } = await traced('a', 'shop');
  const errors = ({ spans }) => spans.filter(({ failed }) => failed).map(({ attributes }) => attributes['error.type']);
  expect(errors(await call('get_cart', { id: 1, fail: 'no' }))).toEqual(['tool_error', 'tool_error']);
  const [unknown] = (await request('no/such', {})).spans;
  expect(unknown.attributes).toMatchObject({ 'error.type': '-32601', 'rpc.response.status_code': '-32601' });
  const lost = await call('pay', { order: 'lost', crash: true });
  expect(errors(lost)).toEqual(['tool_error', 'no_answer']);
  expect(lost.spans[0].attributes['ringlock.outcome']).toBe('unknown');
});

test('a cancelled call says so', async () => {
  const client = await rawClient(gateway, 'a', 'puppet');
  const { traceId, traceparent } = callerSpan();
  await client.hold('cancelled', { id: 7, traceparent });
  await client.tell({ method: 'notifications/cancelled', params: { requestId: 7 } });
  expect((await collector.trace(traceId))[0].attributes['ringlock.cancelled']).toBe(true);
});

test("a prompt, a prefixed tool and the gateway's own tool are named as the conventions say", async () => {
  const { request, call } = await traced('a', '');
  const prompt = await request('prompts/get', { name: 'everything__simple-prompt' });
  expect(prompt.spans).toMatchObject([
    { name: 'prompts/get everything__simple-prompt', attributes: { 'ringlock.upstream': 'everything' } },
    { name: 'prompts/get simple-prompt', kind: 'client', attributes: { 'gen_ai.prompt.name': 'simple-prompt' } },
  ]);
  expect(prompt.spans[0].attributes).not.toHaveProperty(['gen_ai.operation.name']);
  const echo = await call('puppet__echo');
  expect(namesOf(echo.spans)).toEqual(['tools/call puppet__echo', 'policy', 'rules', 'tools/call echo']);
  expect(namesOf((await call('ringlock_release')).spans)).toEqual(['tools/call ringlock_release', 'policy', 'tool']);
});

test("a hooked write's events are one trace, beneath the span in its client's environment", async () => {
  const { traceId, spanId, traceparent } = callerSpan();
  const hook = commandHook('claude-code', gateway.url, { RINGLOCK_TOKEN: tokenOf('a'), TRACEPARENT: traceparent });
  expect(await coder('claude-code', hook).write(join(work, 'hooked.txt'), 'one').go()).toBeUndefined();
  const spans = await collector.trace(traceId, 3);
  const requests = spans.filter(({ kind }) => kind === 'server');
  expect(namesOf(spans)).toEqual([
    'hook before Write',
    'policy',
    'wait',
    'hook recheck Write',
    'recheck',
    'hook done Write',
    'settle',
  ]);
  expect(requests.map(({ parentSpanId }) => parentSpanId)).toEqual([spanId, requests[0].spanId, requests[0].spanId]);
  expect(requests[2].attributes).toMatchObject({ 'ringlock.outcome': 'success', 'ringlock.client': 'claude-code' });
  const entry = await gateway.api(`/certificates/${requests[0].attributes['ringlock.certificate']}`);
  expect(entry.trace_id).toBe(traceId);
});

test('a hook without a trace of its own starts one, which shows its refusal', async () => {
  const path = join(work, 'outside.txt');
  writeFileSync(path, 'one');
  const client = coder('claude-code', httpHook(gateway.url, 'b', '?scope=files'));
  await client.read(path).go();
  writeFileSync(path, 'changed');
  expect(await client.write(path, 'two').go()).toContain('stale');
  const { entries } = await gateway.api('/certificates?resource=outside.txt&decision=deny');
  const spans = await collector.trace(entries[0].entry.trace_id, 2);
  expect(spans.at(-2)).toMatchObject({ name: 'hook recheck Write', attributes: { 'ringlock.reason': 'stale' } });
});

test('a TRACEPARENT that no header can hold does not refuse a write', async () => {
  const hook = commandHook('claude-code', gateway.url, { RINGLOCK_TOKEN: tokenOf('a'), TRACEPARENT: 'a\nb' });
  expect(await coder('claude-code', hook).write(join(work, 'odd.txt'), 'one').go()).toBeUndefined();
});

test('no argument, result, path, token or session id reaches the collector', async () => {
  const path = join(work, 'hunter2-in-path.txt');
  const [onFiles, onShop, onRemote] = await Promise.all(['files', 'shop', 'remote'].map((name) => traced('d', name)));
  await onFiles.call('write_file', { path, content: 'hunter2-in-content' });
  await onFiles.call('read_text_file', { path: '/hunter2-in-error' });
  await onShop.call('add_item', { id: 'hunter2-in-resource', fail: 'hunter2-in-result' });
  await onRemote.request('resources/read', { uri: 'db://user:hunter2-in-uri@host/' });
  await coder('claude-code', httpHook(gateway.url, 'e', '?scope=files'))
    .write(path, 'hunter2-in-hook')
    .go();
  await onRemote.call('echo', { key: 'hunter2-in-argument' });

  const sent = Buffer.concat(collector.posts.map(({ body }) => body)).toString();
  expect(sent).toContain('resources/read');
  for (const secret of ['hunter2', 'token-of', work, onFiles.client.headers['mcp-session-id']])
    expect(sent).not.toContain(secret);
});

test('a log with trace ids is exported and verified as any other', async () => {
  const { caller } = await (await traced('a', 'shop')).call('add_item', { id: 'export', item: 1 });
  const run = ringlockIn(folder.path, { RINGLOCK_URL: gateway.url, RINGLOCK_ADMIN_TOKEN: adminToken });
  writeFileSync(join(folder.path, 'key'), await gateway.api('/key'));
  await outputOf(run('audit', 'export', '-o', 'log.jsonl'));
  await outputOf(run('audit', 'verify', 'log.jsonl', '--key', 'key'));
  expect(await gateway.api('/export.csv?resource=cart/export')).toContain(`,${caller.traceId}`);
});
