import { randomUUID } from 'node:crypto';
import { appendFileSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { machineId } from '../../app/hooks/machine.js';
import { scratchFolder } from '../support/paths.js';
import { adminToken, files, serve, tokenOf, writeConfig } from '../support/serve.js';
import { type ClientName, coder, commandHook, httpHook } from './coder.js';

const folder = scratchFolder();
const work = join(folder.path, 'work');
let gateway: Awaited<ReturnType<typeof serve>>;

const policy = `
version: 1
risk_tier_defaults: { read_only: allow, write: allow, destructive: allow, unknown: allow }
rules:
  - { tool: edit_file, agents: [h], action: deny }
  - tool: write_file
    agents: [h]
    action: confirm
    param_constraints:
      - { param: path, deny_patterns: [secret] }
      - { param: content, required: true }
`;

beforeAll(async () => {
  mkdirSync(work);
  writeFileSync(join(folder.path, 'policy.yaml'), policy);
  const upstreams = { files: files(work), strict: { ...files(work), require_read: true } };
  // No lease ends within a test, so whatever frees a hold here is an event.
  gateway = await serve(writeConfig(folder.path, { upstreams, policy: 'policy.yaml', hook_lease: 600 }));
});
afterAll(async () => {
  await gateway.stop();
  folder.remove();
});

function newFile(text = 'one\ntwo\n', within = work) {
  const path = join(within, `${randomUUID()}.txt`);
  writeFileSync(path, text);
  return path;
}

const byCommand = (client: ClientName, agent = 'a', ...flags: string[]) =>
  coder(client, commandHook(client, gateway.url, agent, '--scope', 'files', ...flags));
const byHttp = (agent = 'a', query = '?scope=files', who = {}) =>
  coder('claude-code', httpHook(gateway.url, agent, query), who);
const holdsOn = async (path: string) =>
  (await gateway.api('/holds')).holds.filter(({ resource }) => resource === `file:${path}`);
const outside = /^DENIED by Ringlock \(stale\).*has changed since you read it/s;

test.each([
  ['claude-code', 'Read'],
  ['codex', 'the shell command `cat FILE`'],
  ['gemini', 'read_file'],
  ['cursor', 'Read'],
  ['http', 'Read'],
] as const)('%s, an MCP agent and a person lose no line of one file', async (client, reader) => {
  const path = newFile('one\r\ntwo\r\n');
  const alice = client === 'http' ? byHttp() : byCommand(client);
  const bob = await gateway.agent('b', 'files');
  await alice.read(path).go();
  await bob.call('read_text_file', { path });

  // Her own edit leaves her view good, and his not.
  expect(await alice.edit(path, 'one', 'alice').go()).toBeUndefined();
  expect(await alice.write(path, 'alice\ntwo\n').go()).toBeUndefined();
  const refused = await bob.call('write_file', { path, content: 'bob\n' });
  expect(refused.verdict).toMatchObject({ reason: 'stale', holder: 'a', holder_actor: alice.session });

  await bob.call('edit_file', { path, edits: [{ oldText: 'two', newText: 'bob' }] });
  const stale = await alice.write(path, 'lost\n').go();
  expect(stale).toMatch(/^DENIED by Ringlock \(stale\).*changed by agent "b".*Certificate: /s);
  expect(stale).toContain(`(with ${reader}`);
  expect(stale).toMatch(/too long for one, change it with \w/);

  // Nor does her edit hide what a person did before it.
  await alice.read(path).go();
  appendFileSync(path, 'person\n');
  expect(await alice.edit(path, 'alice', 'Alice').go()).toBeUndefined();
  expect(await alice.write(path, 'lost\n').go()).toMatch(outside);
  expect(readFileSync(path, 'utf8')).toBe('Alice\nbob\nperson\n');
  expect(await holdsOn(path)).toEqual([]);
});

test.each(['claude-code', 'cursor', 'codex'] as const)(
  "a change between %s's read and its hook does not count as seen",
  async (client) => {
    const path = newFile();
    const alice = byCommand(client);
    const read = alice.read(path);
    await read.before();
    read.run();
    appendFileSync(path, 'person\n');
    await read.after();
    expect(await alice.write(path, 'lost\n').go()).toMatch(outside);
  },
);

test('a change while an edit waits at a prompt, or just after a write, does not count as seen', async () => {
  const alice = byHttp();
  for (const when of ['prompt', 'after']) {
    const path = newFile();
    await alice.read(path).go();
    const call = when === 'prompt' ? alice.edit(path, 'one', '1') : alice.write(path, '1\n');
    await call.before();
    if (when === 'after') call.run();
    appendFileSync(path, 'person\n');
    if (when === 'prompt') call.run();
    await call.after();
    expect(await alice.write(path, 'lost\n').go()).toMatch(outside);
  }
});

test('a write that has waited in the queue is rechecked when its turn comes', async () => {
  const path = newFile();
  const alice = byCommand('claude-code');
  await alice.read(path).go();
  const bobs = byHttp('b').edit(path, 'one', '1');
  await bobs.before();
  const waiting = alice.write(path, 'lost\n').go();
  await expect.poll(() => holdsOn(path)).toHaveLength(2);
  appendFileSync(path, 'person\n');
  await bobs.after('PermissionDenied');
  expect(await waiting).toMatch(outside);
});

test("a hook's hold keeps other writers out, and a hook that gives up leaves the queue", async () => {
  const path = newFile();
  const alices = byHttp().edit(path, 'one', 'alice');
  await alices.before();
  const impatient = await byCommand('gemini', 'c', '--timeout', '0.3').edit(path, 'one', 'carol').go();
  expect(impatient).toMatch(/being written by agent "a"|gave no answer/);
  await expect.poll(() => holdsOn(path)).toMatchObject([{ agent: 'a', tool: 'Edit', state: 'running' }]);

  const bob = await gateway.agent('b', 'files');
  const bobs = bob.call('edit_file', { path, edits: [{ oldText: 'two', newText: 'bob' }] });
  await expect.poll(() => holdsOn(path)).toHaveLength(2);
  alices.run();
  await alices.after();
  expect((await bobs).isError).toBe(false);
  expect(readFileSync(path, 'utf8')).toBe('alice\nbob\n');
});

test("a write behind its own agent's is refused while its hook still waits, so that it cannot fail open", async () => {
  const path = newFile();
  await byHttp().edit(path, 'one', '1').before();
  const who = { client: 'gemini', scope: 'files', machine: 'm', session: 's', actor: 's', tool: 'replace', call: 'c' };
  const report = { format: 1, step: 'event', phase: 'before', timeoutMs: 100, files: [{ path, use: 'edit' }], ...who };
  const request = {
    method: 'POST',
    headers: { authorization: `Bearer ${tokenOf('a')}` },
    body: JSON.stringify(report),
  };
  const reply: any = await (await fetch(`${gateway.url}/hooks/report`, request)).json();
  expect(reply.refusal).toContain('its wait in the queue was cut short');
});

test('sub-agents, an editing agent and an MCP agent that race on one file lose no line', async () => {
  const path = newFile('end\n');
  const bob = await gateway.agent('b', 'files');
  const rewriting = (who: ReturnType<typeof byHttp>) => async (line: string) => {
    const read = who.read(path);
    await read.before();
    const text = readFileSync(path, 'utf8');
    read.run();
    await read.after();
    return (await who.write(path, `${line}\n${text}`).go()) === undefined;
  };
  const carol = byHttp('c');
  const adders = [
    ...['one', 'other'].map((agent_id) => rewriting(byHttp('a', '?scope=files', { session_id: 'race', agent_id }))),
    async (line: string) => (await carol.edit(path, 'end', `${line}\nend`).go()) === undefined,
    async (line: string) => {
      const { text } = await bob.call('read_text_file', { path });
      return !(await bob.call('write_file', { path, content: `${line}\n${text}` })).isError;
    },
  ];
  const linesOf = (at: number) => [1, 2, 3, 4, 5].map((line) => `${at}.${line}`);
  await Promise.all(
    adders.map(async (add, at) => {
      for (const line of linesOf(at)) while (!(await add(line)));
    }),
  );
  expect(readFileSync(path, 'utf8').split('\n').sort()).toEqual(['', ...[0, 1, 2, 3].flatMap(linesOf), 'end']);
});

test.each([
  ['PostToolUseFailure', false],
  ['PermissionDenied', false],
  ['SubagentStop', true],
  ['SessionEnd', true],
])('%s frees the hold, and is a change: %s', async (name, isChange) => {
  const path = newFile();
  const [helper, bob] = [byHttp('a', '?scope=files', { agent_id: 'helper' }), byHttp('b')];
  await bob.read(path).go();
  const write = helper.write(path, 'never\n');
  await write.before();
  await helper.send('SubagentStop', { agent_id: 'another' });
  await byHttp('b').send('SessionEnd', { session_id: helper.session });
  expect(await holdsOn(path)).toHaveLength(1);

  await write.after(name, name === 'SessionEnd' ? { agent_id: undefined } : {});
  expect(await holdsOn(path)).toEqual([]);
  expect((await bob.write(path, 'bob\n').go()) !== undefined).toBe(isChange);
});

test('a patch that fails sends no second event, and its retry does not wait for it', async () => {
  const path = newFile();
  const alice = byCommand('codex');
  await alice.edit(path, 'no such line', '1').before();
  expect(await alice.edit(path, 'one', '1').go()).toBeUndefined();
  expect(await holdsOn(path)).toEqual([]);
});

test('a patch that cannot fit soon frees its files unchanged, and one that fits loosely keeps them', async () => {
  const [path, loose, late] = [newFile(), newFile('  it’s one\r\n'), newFile()];
  const bob = await gateway.agent('b', 'files');
  for (const each of [path, late]) await bob.call('read_text_file', { path: each });
  await byCommand('codex').edit(loose, "it's one", '1').before();
  const surprise = byCommand('codex').edit(late, 'six', '6');
  await surprise.before();
  expect((await byCommand('codex').edit(path, 'six', '6').before()).text).toBe('');
  expect((await bob.call('write_file', { path, content: 'bob\n' })).isError).toBe(false);
  expect([(await holdsOn(loose)).length, (await holdsOn(late)).length]).toEqual([1, 0]);

  await surprise.after();
  const { verdict } = await bob.call('write_file', { path: late, content: 'bob\n' });
  expect(verdict).toMatchObject({ reason: 'stale', holder: 'a' });
});

test("Codex's hook and its MCP calls are one actor, and a patch takes all its files or none", async () => {
  const [path, other, moved] = [newFile(), newFile(), join(work, randomUUID())];
  const alice = byCommand('codex');
  const { client } = await gateway.agent('a', 'files');
  const mcp = (name: string, args: any) =>
    client.callTool({ name, arguments: args, _meta: { threadId: alice.session } });
  await byHttp('b').edit(path, 'one', 'bob').go();
  const patch = () =>
    alice.patch([`*** Delete File: ${other}`, `*** Update File: ${path}`, `*** Move to: ${moved}`], () => {
      rmSync(other);
      renameSync(path, moved);
    });
  expect(await patch().go()).toContain('changed by agent "b"');
  expect(await holdsOn(other)).toEqual([]);

  await mcp('read_text_file', { path });
  expect(await patch().go()).toBeUndefined();
  for (const each of [path, moved]) expect((await mcp('write_file', { path: each, content: 'x' })).isError).toBeFalsy();
  const rewrite = [`*** Delete File: ${path}`, `*** Add File: ${path}`, '+y'];
  expect(await alice.patch(rewrite, () => writeFileSync(path, 'y\n')).go()).toBeUndefined();
  expect((await mcp('write_file', { path, content: 'z' })).isError).toBeFalsy();
});

test("Claude Code's sub-agents are told apart on one MCP session", async () => {
  const path = newFile();
  const { client } = await gateway.agent('a', 'files');
  const [one, other] = ['one', 'other'].map((agent_id) => byHttp('a', '?scope=files', { session_id: 's', agent_id }));
  async function mcp(who: typeof one, name: string, args: any) {
    const call = who.call(`mcp__files__${name}`, args, () => {});
    expect((await call.before()).text).toBe('{}');
    return (await client.callTool({ name, arguments: args, _meta: { 'claudecode/toolUseId': call.id } }))._meta;
  }
  await one.read(path).go();
  await mcp(other, 'read_text_file', { path });
  expect(await mcp(one, 'write_file', { path, content: '1' })).toMatchObject({
    'ringlock/verdict': { decision: 'allow' },
  });
  expect(await mcp(other, 'write_file', { path, content: '2' })).toMatchObject({
    'ringlock/verdict': { reason: 'stale', actor: 'other@s', holder_actor: 'one@s' },
  });
  expect(await one.write(path, '3').go()).toBeUndefined();
});

test('require_read refuses to replace what was not read whole, and lets a file be created', async () => {
  const path = newFile();
  for (const alice of [byHttp('a', '?scope=strict'), byCommand('claude-code', 'a', '--scope', 'strict')]) {
    const part = { type: 'text', file: { content: 'one', startLine: 1, numLines: 1, totalLines: 3 } };
    await alice.call('Read', { file_path: path, limit: 1 }, () => part).go();
    expect(await alice.write(path, 'lost\n').go()).toContain('you have not read it');
    expect(await alice.write(join(work, randomUUID()), 'new\n').go()).toBeUndefined();
  }
});

test('being told that a file does not exist is a view', async () => {
  const path = newFile();
  const alice = byHttp();
  await alice.read(path).go();
  rmSync(path);
  expect(await alice.write(path, 'again\n').go()).toMatch(outside);
  const read = alice.read(path);
  await read.before();
  await read.after('PostToolUseFailure', { error: 'File does not exist.' });
  expect(await alice.write(path, 'again\n').go()).toBeUndefined();
});

test('a path that policy denies takes no hold, and makes nobody stale', async () => {
  const secret = join(work, 'secret.txt');
  writeFileSync(secret, 'one\n');
  const [bob, helen] = [byHttp('b'), byHttp('h')];
  await bob.read(secret).go();
  for (const call of [helen.write(secret, 'x'), helen.edit(newFile(), 'one', '1')]) {
    expect((await call.before()).refusal).toMatch(/^DENIED by Ringlock \(policy\)/);
    expect((await gateway.api('/holds?agent=h')).holds).toEqual([]);
    await call.after();
  }
  expect((await gateway.api('/certificates?reason=policy&resource=secret.txt')).entries).toHaveLength(1);
  expect(await bob.write(secret, 'bob\n').go()).toBeUndefined();
  expect(await helen.write(newFile(), 'x').go()).toBeUndefined();
});

test('links and --map lead to the name that MCP agents use', async () => {
  const [mount, link] = ['mount', 'link'].map((name) => join(folder.path, name));
  mkdirSync(mount);
  symlinkSync(mount, link);
  const bob = await gateway.agent('b', 'files');
  await bob.call('write_file', { path: join(work, 'mapped.txt'), content: 'bob' });
  const map = `${link}=${work}`;
  for (const [alice, within] of [
    [byCommand('claude-code', 'a', '--map', map), mount],
    [byHttp('a', `?scope=files&map=/other=/other&map=${encodeURIComponent(map)}`), link],
  ] as const) {
    expect(await alice.write(join(within, 'mapped.txt'), 'lost').go()).toContain(
      `"file:${work}/mapped.txt" was changed`,
    );
  }
});

test("without a scope, or outside its folders, files are their machine's", async () => {
  const path = newFile('one\n', folder.path);
  await coder('gemini', commandHook('gemini', gateway.url, 'b'))
    .write(path, 'bob\n')
    .go();
  for (const query of ['', `?machine=${machineId()}`, '?scope=files']) {
    expect(await byHttp('a', query).write(path, 'lost\n').go()).toContain('changed by agent "b"');
  }
  expect(await byHttp('a', '?machine=another').write(path, 'bob\n').go()).toBeUndefined();

  // With no digest to go by, a read counts from its first event.
  const alice = byHttp('a', '');
  const read = alice.read(path);
  await read.before();
  read.run();
  await byHttp('b', '').edit(path, 'bob', 'Bob').go();
  await read.after();
  expect(await alice.write(path, 'lost\n').go()).toContain('changed by agent "b"');
  await alice.read(path).go();
  expect(await alice.write(path, 'alice\n').go()).toBeUndefined();
});

test('Gemini CLI is asked for an absolute path where it would search for the file', async () => {
  const refusal = await byCommand('gemini').edit(randomUUID(), 'one', '1').go();
  expect(refusal).toMatch(/\(unresolved\).*Give an absolute path/s);
});

test('hooked tools are in the log and the metrics, and their text is not', async () => {
  const path = newFile();
  const alice = byHttp('d');
  await alice.read(path).go();
  await alice.write(path, 'private words').go();
  const logged = async () => (await gateway.api('/certificates?agent=d')).entries.map(({ entry }) => entry);
  await expect.poll(logged).toHaveLength(3);
  const entries = await logged();
  const common = { actor: alice.session, upstream: 'files', resource: `file:${path}` };
  const ofKind = (kind: string) => entries.find((entry) => entry.kind === kind);
  expect(ofKind('read')).toMatchObject({ ...common, tool: 'Read' });
  expect(ofKind('arbitration')).toMatchObject({ ...common, tool: 'Write', decision: 'allow' });
  expect(ofKind('outcome')).toMatchObject({ ...common, outcome: 'success', call: ofKind('arbitration').id });
  expect(JSON.stringify(entries)).not.toContain('private');
  const metrics = await fetch(`${gateway.url}/metrics`, { headers: { authorization: `Bearer ${adminToken}` } });
  expect(await metrics.text()).toMatch(/upstream="files",tool="Write".*"allow"/);
});

test('the HTTP hook answers every fault with 200, refusing writes and passing reads', async () => {
  const path = newFile();
  for (const [faulty, cause] of [
    [byHttp('nobody'), 'token is missing or not valid'],
    [byHttp('a', '?scope=nowhere'), 'no upstream named "nowhere"'],
    [byHttp('a', '?scop=files'), 'scop'],
    [byHttp('a', '?map=work'), 'two absolute paths'],
    [byHttp('a', '?machine=a/b'), 'machine: must be'],
  ] as const) {
    expect((await faulty.write(path, '').before()).refusal).toContain(cause);
    expect(await faulty.read(path).before()).toMatchObject({
      refusal: undefined,
      notice: expect.stringContaining(cause),
    });
  }
  expect((await httpHook(gateway.url, 'a')('{')).refusal).toContain('it is not JSON');
  expect(
    (
      await byHttp('nobody')
        .write(path, 'x'.repeat(2 ** 20))
        .before()
    ).refusal,
  ).toContain('message_bytes');
  expect(await byHttp().write('/a'.repeat(70), '').go()).toContain('too deep');
});

test('a report is checked, and an agent can name only so many machines', async () => {
  const headers = { authorization: `Bearer ${tokenOf('g')}` };
  const body = JSON.stringify({ format: 2 });
  const response = await fetch(`${gateway.url}/hooks/report`, { method: 'POST', headers, body });
  expect([response.status, await response.text()]).toEqual([400, expect.stringContaining('reads format 1')]);

  const readOn = (machine: number) => byHttp('g', `?machine=${machine}`).read('/f').before();
  for (let machine = 0; machine < 256; machine++) expect((await readOn(machine)).text).toBe('{}');
  expect((await readOn(256)).notice).toContain('256 other machines');
  expect((await readOn(0)).text).toBe('{}');
});
