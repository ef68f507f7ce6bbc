import { readFileSync, writeFileSync } from 'node:fs';
import { decodeJwt } from 'jose';
import { expect, test } from 'vitest';
import { loadConfig } from '../../app/config/load.js';
import { outputOf, ringlockIn } from '../support/cli.js';
import { hashOf, startGateway, tokenOf, writeConfig } from '../support/gateway.js';
import { scratch } from '../support/scratch.js';
import { browse, newKey, startProvider } from './provider.js';

const gateway_url = 'https://ringlock.example';
const client = { client_id: 'console', client_secret: 'a secret: 100% +&' };
const operators = {
  ada: { role: 'admin', sign_in: 'ada@example.com' },
  cy: { role: 'viewer', sign_in: 'cy@example.com' },
  lookers: { role: 'viewer', group: 'staff' },
  desk: { role: 'approver', group: 'desk' },
};
const people = {
  ada: { email: 'ada@example.com' },
  bo: { email: 'bo@example.com', groups: ['staff', 'desk'] },
  cy: { email: 'cy@example.com', groups: ['desk'] },
  eve: { email: 'eve@example.com', groups: ['others'] },
  mallory: { email: 'ada@example.com', email_verified: false },
};

async function ask(
  { url }: { url: string },
  path: string,
  { token = '', body = undefined as object | undefined } = {},
) {
  const headers = { authorization: `Bearer ${token}`, ...(body && { 'content-type': 'application/json' }) };
  const response = await fetch(url + path, { headers, ...(body && { method: 'POST', body: JSON.stringify(body) }) });
  return { status: response.status, ...(await response.json()) };
}

test('a person signs in at one gateway, is known at another, and has the role of their entry or group', async () => {
  const provider = await startProvider({ clients: [{ ...client, redirect_uris: [`${gateway_url}/`] }], people });
  const config = { operators, operator_sign_in: { issuer: provider.issuer, gateway_url, ...client, session: 3600 } };
  const [one, two] = await Promise.all([startGateway(config), startGateway(config)]);
  expect(await ask(one, '/sign-in')).toEqual({ status: 200, company: true, address: `${gateway_url}/` });

  async function signIn(login: string, otherVerifier?: string) {
    const { url, state, verifier } = await ask(one, '/sign-in/start', { body: {} });
    const { searchParams } = await browse(login, new URL(url));
    expect(searchParams.get('state')).toBe(state);
    return ask(two, '/sign-in/finish', {
      body: { code: searchParams.get('code'), verifier: otherVerifier ?? verifier },
    });
  }
  const me = (token: string) => ask(one, '/api/me', { token });
  const { token, expires } = await signIn('ada');
  expect(await me(token)).toEqual({ status: 200, name: 'ada', role: 'admin', expires });
  expect(await signIn('bo')).toMatchObject({ name: 'desk/bo@example.com', role: 'approver' });
  expect(await signIn('cy')).toMatchObject({ name: 'cy', role: 'viewer' });
  const refused = (text: string) => ({ status: 403, error: expect.stringContaining(text) });
  expect(await signIn('eve')).toEqual(refused('eve@example.com is not among the operators'));
  expect(await signIn('mallory')).toEqual(refused('not verified'));
  expect(await signIn('ada', 'x'.repeat(43))).toEqual(refused('invalid_grant'));

  const [idToken, verifier] = token.split('~');
  const claims = decodeJwt(idToken);
  const now = claims.iat!;
  const statusWith = async (changes: object, key?) =>
    (await me(`${await provider.sign({ ...claims, ...changes }, key)}~${verifier}`)).status;
  expect(await statusWith({ iat: now - 3000, exp: now - 2700 })).toBe(200);
  const wrong = [
    { iat: now - 3600 },
    { iat: now + 600 },
    { aud: ['console', 'another'] },
    { aud: 'another' },
    { azp: 'an agent' },
    { nonce: undefined },
    { iss: 'https://elsewhere.example' },
  ];
  for (const changes of wrong) expect(await statusWith(changes), JSON.stringify(changes)).toBe(401);
  expect(await statusWith({}, await newKey('first'))).toBe(401);
  for (const part of [idToken, `${idToken}~`, `${idToken}~${'x'.repeat(43)}`])
    expect((await me(part)).status).toBe(401);
  expect((await ask(one, '/mcp', { token, body: {} })).status).toBe(401);

  provider.stop();
  expect((await me(token)).status).toBe(200);
  const stream = await fetch(`${one.url}/api/stream`, { headers: { authorization: `Bearer ${token}` } });
  await one.reload({ ...config, operators: { ...operators, ada: undefined } });
  expect((await me(token)).status).toBe(401);
  expect(await stream.text()).toContain('event: idle');
  expect([...one.log, ...two.log].join()).not.toContain(verifier);
});

test('the command adds an operator and takes one away, even by a reload that fails', async () => {
  const gateway = await startGateway({});
  const ringlock = (token: string) =>
    ringlockIn(gateway.folder, { RINGLOCK_URL: gateway.url, RINGLOCK_ADMIN_TOKEN: token });
  const run = ringlock(tokenOf('the-admin'));
  const add = async (...args: string[]) => /rl_\S+/.exec(await outputOf(run('operator', 'add', ...args)))![0];
  const [olga, seven] = [await add('olga', '--role', 'approver'), await add('7')];
  expect(readFileSync(gateway.configFile, 'utf8')).not.toContain(olga);
  await gateway.api('/reload', {});
  expect(await outputOf(ringlock(olga)('operator', 'whoami'))).toBe('olga, with the role approver\n');
  expect(await outputOf(run('operator', 'list'))).toMatch(/7 +viewer +token\nolga +approver +token/);
  expect((await run('operator', 'add', 'olga')).stderr).toContain('already an operator olga');
  expect((await run('operator', 'add', 'ada', '--sign-in', 'ada@example.com')).stderr).toContain(
    'needs operator_sign_in',
  );
  expect(await ask(gateway, '/sign-in')).toEqual({ status: 200, company: false });

  await outputOf(run('operator', 'remove', '7'));
  writeFileSync(gateway.configFile, `${readFileSync(gateway.configFile, 'utf8')}\n: [`);
  await expect(gateway.api('/reload', {})).rejects.toThrow('without the old tokens of 7:');
  const statuses = [olga, seven].map(async (token) => (await ask(gateway, '/api/me', { token })).status);
  expect(await Promise.all(statuses)).toEqual([200, 401]);
});

test.for([
  [{ x: { role: 'admin', token_sha256: hashOf(tokenOf('a')) } }, 'operators.x.token_sha256: is also the token of a'],
  [{ x: { role: 'root', token_sha256: hashOf('x') } }, 'must be viewer, approver or admin'],
  [{ x: { role: 'admin' } }, 'needs token_sha256 or sign_in'],
  [{ x: { role: 'admin', group: 'g', token_sha256: hashOf('x') } }, 'or group alone'],
  [{ x: { role: 'admin', group: 'g' } }, 'needs operator_sign_in'],
  [{ Admin: { role: 'viewer', token_sha256: hashOf('x') } }, "the log's name for the admin token"],
] as const)('the operators %j are refused', ([listed, message]) => {
  expect(() => loadConfig(writeConfig(scratch(), { operators: listed }))).toThrow(message);
});
