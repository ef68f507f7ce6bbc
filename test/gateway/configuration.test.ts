import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { configSchema } from '../../app/config/schema.js';
import { loadSetup } from '../../app/gateway/setup.js';
import { ringlockIn } from '../support/cli.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { hashOf } from '../support/serve.js';

const hash = hashOf('a token');
const clean = `agents:\n  a: { token_sha256: "${hash}" }\n\nupstreams:\n  files: { command: node, rules: filesystem }\n`;

function saved(content: string | Buffer, others: Record<string, string> = {}) {
  const folder = scratch();
  for (const [name, text] of Object.entries({ 'ringlock.yaml': content, ...others })) {
    writeFileSync(join(folder, name), text);
  }
  return { folder, file: join(folder, 'ringlock.yaml') };
}

test.each([
  [
    'a misspelt key that would leave writes unprotected',
    clean.replace('rules', 'rule'),
    /:5:27: upstreams\.files\.rule: unknown key/,
  ],
  ['a key in the wrong case', clean.replace('upstreams', 'Upstreams'), /:4:1: Upstreams: unknown key; .* upstreams/],
  ['a secret that YAML takes for a tag', clean.replace('node', '!hunter'), /:5:21: a value that starts with ! has/],
  ['one that it takes for an alias', clean.replace('node', '*hunter'), /:5:21: a value that starts with \* has/],
  ['a key given twice', `${clean}agents: {}\n`, /:6:1: Map keys must be unique/],
  ['a token in place of its hash', clean.replace(hash, 'hunter'), /:2:8: agents\.a\.token_sha256: must be the SHA-256/],
  [
    'one token for two users',
    `${clean}admin: { token_sha256: "${hash}" }`,
    /agents\.a\.token_sha256: is also the token of the admin/,
  ],
  ['a time with a unit', `${clean}unknown_hold: 30s`, /:6:1: unknown_hold: must be a number of seconds/],
  ['an unknown verifier', `${clean}verifier: { kind: fpga }`, /verifier\.kind: .*"hardware"/],
  ['an upstream with neither command nor url', 'upstreams: { files: {} }', /upstreams\.files.*command.*url/],
  [
    'a variable that is not set',
    'upstreams: { a: { command: node, env: { A: "${NEVER_SET}" } } }',
    /env\.A: .*NEVER_SET/,
  ],
  ['a tab for indentation', 'listen:\n\tport: 1', /:2:1: Tabs/],
  ['a Markdown fence', `\`\`\`yaml\n${clean}\`\`\`\n`, /remove the lines of ```/],
  ['a no-break space', `grace:\u00a05\n${clean}`, /no-break space/],
  ['a later format', 'format: 2', /format: this Ringlock reads format 1/],
  ['nothing but comments', '# soon\n', /the file is empty/],
  ['UTF-16', Buffer.from(`\ufeff${clean}`, 'utf16le'), /cannot be read as UTF-8/],
])('%s is refused by file, place and cause', async (_, content, cause) => {
  const { file } = saved(content);
  const { message } = await loadSetup(file).catch((error) => error);
  expect(message).toMatch(cause);
  expect(message).toContain(file);
  expect(message).not.toContain('hunter');
});

test('a BOM, CRLF, blank lines and a hash in capitals read like a clean file', async () => {
  const { file } = saved(clean);
  const { config } = await loadSetup(file);
  writeFileSync(file, `\ufeff\n${clean.replace(hash, hash.toUpperCase())}\n\n`.replaceAll('\n', '\r\n'));
  expect((await loadSetup(file)).config).toEqual(config);
});

test('relative paths start at the file, and the gateway listens on loopback', async () => {
  const rules = readFileSync(inRepo('test/fixtures/shop.json'), 'utf8');
  const { file, folder } = saved('upstreams: { shop: { command: node, rules: ./shop.json } }', { 'shop.json': rules });
  const { config, upstreams } = await loadSetup(file);
  expect(config).toMatchObject({ data_dir: join(folder, 'data'), upstreams: { shop: { cwd: folder } } });
  expect(config.listen).toMatchObject({ host: '127.0.0.1', port: 8750 });
  expect(upstreams.get('shop')?.rules.server).toBe('shop');
});

test('a misspelt key in a rules file stops the start', async () => {
  const rules = JSON.stringify({ server: 'shop', consumes: [{ tool: 'pay', resource: 'order/{id}' }] });
  const { folder } = saved('upstreams: { shop: { command: node, rules: ./shop.json } }', { 'shop.json': rules });
  const { status, stderr } = await ringlockIn(folder)('serve');
  expect(status).toBe(1);
  expect(stderr).toMatch(/^ringlock: .*shop\.json:1:\d+: consumes: unknown key/);
});

test('the manual names every key', () => {
  const manual = readFileSync(inRepo('docs/configuration.md'), 'utf8');
  const missing = Object.keys(configSchema('.').shape).filter((key) => !RegExp(`\`${key}[\`.]`).test(manual));
  expect(missing).toEqual([]);
});

test('entries that were written by hand are removed or named, and listed without their secrets', async () => {
  const folder = scratch();
  const entry = (token: string) => `{ token_sha256: ${hashOf(token)} }`;
  const file = join(folder, 'ringlock.yaml');
  writeFileSync(
    file,
    `agents: { 1234: ${entry('a')}, <<: { merged: ${entry('b')} } }\n` +
      `upstreams: { a: { url: 'http://me:hunter2@127.0.0.1:\${PORT}/mcp?key=hunter2' } }\n`,
  );
  const run = ringlockIn(folder);
  const [removed, merged, listed] = await Promise.all([
    run('agent', 'remove', '1234'),
    run('agent', 'remove', 'merged'),
    run('upstream', 'list'),
  ]);
  expect([removed.status, readFileSync(file, 'utf8').includes(hashOf('a'))]).toEqual([0, false]);
  expect(merged).toMatchObject({ status: 1, stderr: expect.stringContaining('take it out by hand') });
  expect(listed.stdout).toMatch(/^a +http:\/\/127\.0\.0\.1:\$\{PORT\} /m);
});
