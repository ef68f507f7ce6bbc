import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { inRepo, ringlock, scratchFolder } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { tokenOf } from '../support/serve.js';
import { hostile, hostileShown, type Site, startSite } from './site.js';

const passes = (stdout: RegExp) => ({ code: 0, stdout: expect.stringMatching(stdout) });
const fails = (stderr: string) => ({ code: 1, stderr: expect.stringContaining(stderr) });

describe('against a running gateway,', () => {
  const folder = scratchFolder();
  let site: Site;
  beforeAll(async () => void (site = await startSite(folder.path)));
  afterAll(async () => {
    await site.stop('SIGKILL');
    folder.remove();
  });

  test("every command in the certificates' manual works as it is written", async () => {
    const { verdict } = await site.call('a', 'set_cart', { id: 'manual' });
    const manual = readFileSync(inRepo('docs/certificates.md'), 'utf8');
    const script = [...manual.matchAll(/```sh\n([^`]+)```/g)].map(([, lines]) => lines).join('');
    const { code, stdout, stderr } = await site.shell(script.replace(/\bID\b/, verdict.certificate));
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    expect(stdout).toMatch(/OK: this is entry.*Signature Verified Successfully.*OK: all.*only been extended/s);
  });

  test('a certificate and the key, as the API gives them, verify until a field is changed', async () => {
    await site.call('a', 'lock_stock', { sku: 'jam' });
    const { verdict } = await site.call('b', 'lock_stock', { sku: 'jam' });
    const certificate = await site.api(`/certificates/${verdict.certificate}`);
    const KEY = await site.api('/key');
    const verify = (value: object) => {
      writeFileSync(join(site.folder, 'held.json'), JSON.stringify(value));
      return site.shell('ringlock audit verify held.json --key "$KEY"', { KEY });
    };
    expect(await verify(certificate)).toMatchObject(passes(/^OK.*verdict +held.*a held it/s));
    expect(await verify({ ...certificate, decision: 'allow' })).toMatchObject(
      fails('a field or its proof was changed'),
    );
  });

  test('holds and onces are listed and acted on by the name that a refusal gives', async () => {
    await site.call('c', 'lock_stock', { sku: '50%/off' });
    const { resource } = (await site.call('d', 'lock_stock', { sku: '50%/off' })).verdict;
    await site.call('c', 'pay', { order: '1' });
    const script = `ringlock holds --agent c; ringlock holds release '${resource}' --note stuck
      ringlock once; ringlock once reopen payment/1 --json`;
    expect(await site.shell(script)).toMatchObject(passes(/50%\/off +kept +c.*Released.*success.*"certificate": /s));
    expect((await site.call('d', 'lock_stock', { sku: '50%/off' })).isError).toBe(false);
    expect((await site.call('d', 'pay', { order: '1' })).isError).toBe(false);
    expect(await site.shell('ringlock holds release stock/none')).toMatchObject(fails('stock/none has no hold'));
  });

  test('hostile names and arguments reach the terminal and the CSV as text', async () => {
    await site.call('e', hostile, { id: hostile });
    const { stdout } = await site.shell(`ringlock audit search --agent e; ringlock audit search --agent e --json
      ringlock audit export --format csv --agent e`);
    expect(stdout).toContain(` ${hostileShown} `);
    expect(stdout).toContain(`,"'${hostileShown.replaceAll('"', '""')}",`);
    expect(['\u202e', '\u001b'].filter((character) => stdout.includes(character))).toEqual([]);
  });

  test('tail follows', async () => {
    const args = [ringlock, 'audit', 'tail', '--agent', 'f', '--json'];
    const tail = spawn(process.execPath, args, { env: { ...process.env, ...site.env } });
    onTestFinished(() => void tail.kill());
    await once(tail.stderr, 'data');
    await site.call('f', 'get_cart', { id: 'tail' });
    const [line] = await once(tail.stdout, 'data');
    expect(JSON.parse(line)).toMatchObject({ entry: { kind: 'read', resource: 'cart/tail' } });
  });

  test("status marks a simulation, and needs the admin's token", async () => {
    expect(await site.shell('ringlock status')).toMatchObject(passes(/sim \(simulated\).*shop .*up.*No alarms/s));
    const asAgent = { RINGLOCK_ADMIN_TOKEN: tokenOf('a') };
    expect(await site.shell('ringlock status', asAgent)).toMatchObject(fails('needs the admin token'));
  });
});

test('a backup taken under load restores holds, onces and the log, and a lost key is replaced', {
  tags: 'heavy',
}, async () => {
  const folder = scratch();
  const start = async () => {
    const site = await startSite(folder);
    onTestFinished(async () => {
      await site.stop('SIGKILL');
    });
    return site;
  };
  const first = await start();
  await first.call('a', 'lock_stock', { sku: 'tea' });
  await first.call('a', 'lock_stock', { sku: 'jam' });
  const paid = await first.call('a', 'pay', { order: '1' });
  writeFileSync(join(folder, 'before.txt'), await first.api('/checkpoint'));
  writeFileSync(join(folder, 'old.key'), await first.api('/key'));
  let backedUp;
  const backingUp = first.shell('ringlock backup copy --config ringlock.yaml').then((result) => (backedUp = result));
  while (!backedUp) await first.call('b', 'set_cart', { id: 'busy' });
  expect(await backingUp).toMatchObject(passes(/^Backed up to \//));
  expect(statSync(join(folder, 'copy/audit.key')).mode & 0o777).toBe(0o600);
  const stream = await first.request('/api/stream');
  expect(await first.stop()).toBe(0);
  expect(await stream.text()).toContain('event: idle');

  const restore = 'ringlock restore copy --config ringlock.yaml';
  expect(await first.shell(restore)).toMatchObject(fails('is never overwritten'));
  rmSync(join(folder, 'data'), { recursive: true });
  const offline = `${restore}; ringlock audit export --config ringlock.yaml -o log.jsonl
    ringlock audit verify log.jsonl --key old.key --since before.txt
    ringlock holds release stock/jam --config ringlock.yaml
    rm data/audit.key; ringlock audit rekey --config ringlock.yaml > new.key`;
  expect(await first.shell(offline)).toMatchObject(passes(/Restored.*only been extended.*Released/s));

  const second = await start();
  expect((await second.call('b', 'lock_stock', { sku: 'tea' })).verdict).toMatchObject({ reason: 'held', holder: 'a' });
  expect((await second.call('b', 'pay', { order: '1' })).verdict.reason).toBe('spent');
  writeFileSync(
    join(folder, 'paid.json'),
    JSON.stringify(await second.api(`/certificates/${paid.verdict.certificate}`)),
  );
  expect(await second.shell('ringlock audit verify paid.json --key new.key')).toMatchObject(passes(/^OK/));
});
