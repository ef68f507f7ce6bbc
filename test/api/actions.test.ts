import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { sha256 } from '../../app/protocol/digest.js';
import { rawClient } from '../relay/support.js';
import { shell } from '../support/cli.js';
import { adminToken, files, hashOf, startGateway } from '../support/gateway.js';
import { scratchFolder } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { type Site, startSite } from './site.js';

const folder = scratchFolder();
let site: Site;
const operators = Object.fromEntries(
  ['viewer', 'approver', 'admin'].map((role) => [`the-${role}`, { role, token_sha256: hashOf(role) }]),
);
beforeAll(async () => void (site = await startSite(folder.path, { operators, unknown_hold: 1 })));
afterAll(async () => {
  await site.stop('SIGKILL');
  folder.remove();
});

async function as(token: string, path: string, body?: object) {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const response = await site.request(path, { headers, ...(body && { method: 'POST', body: JSON.stringify(body) }) });
  return { status: response.status, ...(await response.json()) };
}
const targetOf = ({ scope, resource, seen }) => ({ scope, resource, seen });
const changed = { status: 409, changed: true, error: expect.stringContaining('changed since you looked') };
const entries = async (query: string) => (await site.api(`/certificates?${query}`)).entries.map(({ entry }) => entry);

test('a hold whose holder has launched again is not released, and the log names who releases it then', async () => {
  const listed = async () => (await site.api('/holds?resource=stock/tea')).holds[0];
  await site.call('a', 'lock_stock', { sku: 'tea' });
  const before = await listed();
  await site.call('a', 'lock_stock', { sku: 'tea' });
  expect((await listed()).call).toBe(before.call);
  expect(await as('admin', '/api/holds/release', targetOf(before))).toMatchObject(changed);
  const { stderr } = await site.shell(`ringlock holds release stock/tea --seen ${before.seen}`);
  expect(stderr).toContain('changed since you looked');

  const now = targetOf(await listed());
  const { certificate } = await as('admin', '/api/holds/release', now);
  expect(await site.api(`/certificates/${certificate}`)).toMatchObject({ operator: 'the-admin', holder: 'a' });
  expect(await as('admin', '/api/holds/release', now)).toMatchObject(changed);
});

test('a once that has run again is not reopened', async () => {
  await site.call('a', 'pay', { order: 'again' });
  const first = targetOf((await site.api('/once?resource=payment/again')).onces[0]);
  await site.api('/once/reopen', first);
  await site.call('b', 'pay', { order: 'again' });
  expect(await as('admin', '/api/once/reopen', first)).toMatchObject(changed);
});

test('each role opens its own routes and no others', async () => {
  const { paths } = await site.api('/openapi.json');
  const least = { answerApproval: 'approver', getApprovalChange: 'approver' };
  const roles = ['viewer', 'approver', 'admin'];
  for (const [path, methods] of Object.entries<object>(paths)) {
    for (const [method, { operationId }] of Object.entries(methods)) {
      const needed = least[operationId] ?? (method === 'get' ? 'viewer' : 'admin');
      for (const role of roles) {
        // No route takes this, so none acts on it.
        const headers = { authorization: `Bearer ${role}`, 'content-type': 'application/json' };
        const init = { method, headers, body: method === 'post' ? '{"x":1}' : undefined };
        const { status } = await site.request(`${path.replace(/\{\w+\}/, 'x')}?x=1`, init);
        expect(status, `${role} ${method} ${path}`).toBe(roles.indexOf(role) < roles.indexOf(needed) ? 403 : 400);
      }
    }
  }
  expect(await as('viewer', '/api/me')).toEqual({ status: 200, name: 'the-viewer', role: 'viewer' });
  expect(await site.api('/me')).toEqual({ name: 'admin', role: 'admin' });
  const headers = { authorization: 'Bearer admin' };
  expect((await site.request('/mcp/shop', { method: 'POST', headers })).status).toBe(401);
});

test('an approval shows and binds each number as it was written', async () => {
  const agent = await rawClient(site, 'c', 'shop');
  async function refund(amount: string) {
    const params = `{"name":"refund","arguments":{"order":"a\\nb","amount":${amount}}}`;
    return (await agent.post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`).done).result;
  }
  const token = (await refund('1.0'))._meta['ringlock/verdict'].approval;
  expect(await site.api('/approvals')).toMatchObject([{ token, arguments: '{"amount":1.0,"order":"a\\nb"}' }]);
  await site.api(`/approvals/${token}`, { decision: 'approve' });
  expect([(await refund('1')).isError, (await refund('1.0')).isError]).toEqual([true, undefined]);
});

test('a denial is noted on the next request, and is news to whoever was looking at one', async () => {
  const ask = async (order: string) => (await site.call('d', 'refund', { order })).verdict.approval;
  const shown = async (token: string) => (await site.api('/approvals')).find((each) => each.token === token);
  const [first, second] = [await shown(await ask('1')), await shown(await ask('2'))];
  expect(second.earlier_denial).toBeUndefined();
  const answer = ({ token, seen }, decision: string) => as('approver', `/api/approvals/${token}`, { decision, seen });
  expect(await answer(first, 'deny')).toMatchObject({ ok: true });
  expect(await answer(first, 'approve')).toMatchObject(changed);
  expect(await answer(second, 'approve')).toMatchObject(changed);
  const noted = await shown(second.token);
  expect(noted.earlier_denial).toMatchObject({ by: 'the-approver', same_arguments: false });
  expect(await answer(noted, 'approve')).toMatchObject({ ok: true });
});

test('usage and the latency metric agree with the log, and a refused read is a read', async () => {
  await site.call('e', 'lock_stock', { sku: 'busy' });
  const waiting = site.call('f', 'sell_stock', { sku: 'busy' });
  await expect.poll(async () => (await site.api('/holds?state=waiting')).total).toBe(1);
  await site.call('g', 'lock_stock', { sku: 'busy' });
  await site.api('/holds/release', { scope: 'shop', resource: 'stock/busy' });
  await waiting;
  const count = async (kind: string) => {
    const metrics = await (await site.request('/metrics')).text();
    return Number(RegExp(`duration_seconds_count{.*kind="${kind}".*} (\\d+)`).exec(metrics)?.[1] ?? 0);
  };
  const before = [await count('read'), await count('write')];
  expect((await site.call('g', 'get_cart', { id: 7 })).verdict.reason).toBe('policy');
  expect([await count('read'), await count('write')]).toEqual([before[0] + 1, before[1]]);
  expect((await site.call('g', 'set_cart', { id: 7 })).verdict.reason).toBe('policy');
  expect([await count('read'), await count('write')]).toEqual([before[0] + 1, before[1] + 1]);

  const usage = await site.api('/usage');
  for (const { agent, tool, calls, refusals, denials } of usage.tools) {
    const rows = await entries(`agent=${agent}&tool=${tool}`);
    expect(calls).toBe(rows.filter(({ kind }) => ['read', 'refusal', 'arbitration'].includes(kind)).length);
    expect(refusals + denials).toBe(rows.filter(({ decision }) => decision === 'deny').length);
  }
  const [{ latency_ms }] = await entries('agent=f&kind=arbitration');
  const waits = { waits: 1, waited_ms: Math.round(latency_ms) };
  expect(usage.tools).toContainEqual(expect.objectContaining({ agent: 'f', calls: 1, ...waits }));
  expect(usage.resources[0]).toEqual({ scope: 'shop', resource: 'stock/busy', refusals: 1, ...waits });
  expect((await site.shell('ringlock status')).stdout).toMatch(
    /CALLS +REFUSED +WAITED.*stock\/busy +1 +[\d.]+ s in 1/s,
  );

  await site.stop();
  site = await startSite(folder.path, { operators, unknown_hold: 1 });
  expect(await site.api(`/usage?since=${usage.since}&until=${usage.until}`)).toEqual(usage);
});

test('an unknown payment has no countdown, and its age runs from its call', async () => {
  await site.call('a', 'pay', { order: 'lost  50%/é', crash: true });
  const [held] = (await site.api('/holds?state=unknown')).holds;
  expect(held).not.toHaveProperty('remaining_ms');
  await expect.poll(async () => (await site.api('/once')).unknown).toBe(1);
  const [spent] = (await site.api('/once')).onces;
  expect(spent).toMatchObject({ since: held.since, seen: held.seen, outcome: 'unknown' });
  expect(spent.age_ms).toBeGreaterThanOrEqual(1000);
  const { stdout, stderr } = await site.shell("ringlock once 'payment/lost  50%/e\u0301'; ringlock once --limit 1");
  expect(stdout.match(/payment\/lost {2}50%\/é +unknown/g)).toHaveLength(2);
  expect(stderr).toContain('These are 1 to 1 of 2. For more: --offset 1');
  await site.api('/holds/settle', { ...targetOf(held), outcome: 'applied' });
  expect(await as('admin', '/api/holds/settle', { ...targetOf(held), outcome: 'not_applied' })).toMatchObject(changed);
});

test("an approver sees a file's diff, is refused if the file changes, and is named in the grant", async () => {
  const [home, work] = [scratch(), scratch()];
  const rules = [
    { tool: 'write_file', action: 'confirm' },
    { tool: 'read*', agents: ['b'], action: 'deny' },
    { tool: '*', action: 'allow' },
  ];
  const policy = JSON.stringify({ approval: { wait: 7200 }, rules });
  writeFileSync(join(home, 'policy.yaml'), policy);
  const path = join(work, 'plan.md');
  writeFileSync(path, 'one\ntwo\n');
  const gateway = await startGateway(
    { policy: 'policy.yaml', operators, upstreams: { files: files(work) } },
    { folder: home },
  );
  const [a, b] = [await gateway.agent('a', 'files'), await gateway.agent('b', 'files')];
  const write = (agent = a, to = path) => agent.call('write_file', { path: to, content: 'one\n2\n' });
  const changeOf = async (asking) => gateway.api(`/approvals/${(await asking).verdict.approval}/change`);
  expect(await changeOf(write(a, join(work, 'new.md')))).toMatchObject({ is_new: true, after: 'one\n2\n' });
  const unreadable = await changeOf(write(b));
  expect([unreadable.before, unreadable.problem]).toEqual([undefined, expect.stringContaining('no read of it that b')]);

  const token = (await write()).verdict.approval;
  expect((await gateway.api('/approvals')).at(-1).expires_in).toBeGreaterThan(7000);
  const run = (script: string) => shell(home, script, { RINGLOCK_URL: gateway.url, RINGLOCK_ADMIN_TOKEN: 'approver' });
  const look = async () => (await run(`ringlock approvals show ${token}`)).stdout;
  const approve = (shown: string) => run(shown.slice(shown.lastIndexOf('ringlock approvals approve')));
  const shown = await look();
  expect(shown).toContain('\n one\n-two\n+2\n');
  const viewed = await run(`RINGLOCK_ADMIN_TOKEN=viewer ringlock approvals show ${token}`);
  expect(viewed).toMatchObject({ code: 0, stdout: expect.stringContaining('a wants to call write_file') });
  expect(viewed.stdout).not.toContain('-two');
  writeFileSync(path, 'one\ntwo\nthree\n');
  expect(await approve(shown)).toMatchObject({ code: 1, stderr: expect.stringContaining('changed since you looked') });
  expect(await approve(await look())).toMatchObject({ code: 0 });

  const { verdict } = await write();
  expect(readFileSync(path, 'utf8')).toBe('one\n2\n');
  const certificate = await gateway.api(`/certificates/${verdict.certificate}`);
  expect(certificate).toMatchObject({ policy_sha256: sha256(policy), approval: token, operator: 'the-approver' });
  const { entries: ofFile } = await gateway.api('/certificates?resource=plan.md&kind=approval&agent=a&order=oldest');
  expect(ofFile.map(({ entry }) => [entry.scope, entry.detail])).toEqual(
    ['asked', 'approved by the-approver', 'used'].map((event) => ['files', `${token} ${event}`]),
  );
  writeFileSync(join(home, 'grant.json'), JSON.stringify(certificate));
  const env = { RINGLOCK_URL: gateway.url, RINGLOCK_ADMIN_TOKEN: adminToken };
  expect(await shell(home, 'ringlock audit verify grant.json --key "$(ringlock audit key)"', env)).toMatchObject({
    code: 0,
  });
});

test("a reservation's certificate names its approval, whose own entries keep only the first names of a long call", async () => {
  const [home, work] = [scratch(), scratch()];
  const confirmed = ['ringlock_reserve', 'read_multiple_files'].map((tool) => ({ tool, action: 'confirm' }));
  writeFileSync(join(home, 'policy.yaml'), JSON.stringify({ rules: [...confirmed, { tool: '*', action: 'allow' }] }));
  const config = { policy: 'policy.yaml', agent_tools: true, upstreams: { files: files(work) } };
  const gateway = await startGateway(config, { folder: home });
  const a = await gateway.agent('a', 'files');
  const reserve = async () => (await a.call('ringlock_reserve', { resources: [join(work, 'plan.md')] })).verdict;
  const { approval } = await reserve();
  await gateway.api(`/approvals/${approval}`, { decision: 'approve' });
  const certificate = await gateway.api(`/certificates/${(await reserve()).certificate}`);
  expect(certificate).toMatchObject({ decision: 'allow', approval, operator: 'admin' });

  await a.call('read_multiple_files', { paths: Array.from({ length: 400 }, (_, at) => join(work, `${at}.md`)) });
  const kindsNaming = async (file: string) =>
    (await gateway.api(`/certificates?resource=${file}`)).entries.map(({ entry }) => entry.kind).sort();
  expect(await kindsNaming('0.md')).toEqual(['approval', 'refusal']);
  expect(await kindsNaming('399.md')).toEqual(['refusal']);
});

test('status refuses a period that it cannot read', async () => {
  const ran = await site.shell('ringlock status --since yesterday');
  expect(ran).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('since: must be an age') });
});

test('drift is shown with its effect, and is not accepted under a policy that was not shown', async () => {
  await expect
    .poll(async () => (await site.call('h', 'redescribe', { text: 'Deletes an order.' })).isError)
    .toBe(false);
  await expect.poll(() => site.api('/drift')).toHaveLength(1);
  const accept = ([{ upstream, tool, digest, seen }]) =>
    as('admin', '/api/drift/accept', { upstream, tool, digest, seen });
  const shown = await site.api('/drift');
  const risk_tier_defaults = { read_only: 'allow', write: 'allow', unknown: 'confirm', destructive: 'deny' };
  writeFileSync(join(folder.path, 'policy.yaml'), JSON.stringify({ risk_tier_defaults }));
  await site.api('/reload', {});
  expect(await accept(shown)).toMatchObject(changed);
  expect((await site.shell('ringlock drift')).stdout).toMatch(
    /Before: .*\nOnce accepted: destructive, denied, and hidden/,
  );
  expect(await accept(await site.api('/drift'))).toMatchObject({ ok: true });
  expect(await entries('kind=operator&tool=track')).toMatchObject([{ operator: 'the-admin' }]);
});
