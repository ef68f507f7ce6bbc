import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { stillListed } from '../../app/daemon/revocation.js';
import { adminToken, agentsNamed, hashOf, shop, startGateway, tokenOf } from '../support/gateway.js';
import { scratch } from '../support/scratch.js';

test('a removed token stops working whatever else is wrong, and an alarm stands until a good reload', async () => {
  const folder = scratch();
  const policy = join(folder, 'policy.yaml');
  writeFileSync(policy, 'default_action: deny');
  const config = { upstreams: { shop: shop() }, policy };
  const gateway = await startGateway(config, { folder });
  const status = async (path: string, token: string) =>
    (await fetch(gateway.url + path, { headers: { authorization: `Bearer ${token}` } })).status;
  const admitted = async () => {
    const names = ['a', 'b', 'c', 'd', 'new'];
    const statuses = await Promise.all(names.map((name) => status('/mcp', tokenOf(name))));
    return names.filter((_, at) => statuses[at] !== 401);
  };

  writeFileSync(policy, 'default_acton: deny');
  expect(await gateway.reload({ ...config, agents: agentsNamed(['b', 'c', 'd', 'new']) })).toContain('tokens of a, e');
  expect(await admitted()).toEqual(['b', 'c', 'd']);
  expect((await gateway.api('/health')).alarms).toEqual([expect.stringMatching(/^reload: .*default_acton/)]);

  const admin = { token_sha256: hashOf('next') };
  await gateway.reload({ upstreams: 7, admin, agents: agentsNamed(['a', 'c', 'd']), former: agentsNamed(['b']) });
  expect(await admitted()).toEqual(['c', 'd']);
  expect([await status('/api/health', adminToken), await status('/api/health', 'next')]).toEqual([401, 200]);

  const commented = readFileSync(gateway.configFile, 'utf8').replace(`"${hashOf(tokenOf('c'))}"`, '# $&');
  writeFileSync(gateway.configFile, `${commented}\n: [`);
  gateway.child.kill('SIGHUP');
  await expect.poll(admitted).toEqual(['d']);
  expect(await status('/api/health', 'next')).toBe(200);
  await expect.poll(() => gateway.log.join()).toContain('tokens of c:');

  writeFileSync(policy, 'default_action: deny');
  await gateway.reload(config);
  expect(await admitted()).toEqual(['a', 'b', 'c', 'd']);
  expect((await gateway.api('/health')).alarms).toEqual([]);
});

test.for([
  [true, 'oidc: {issuer: "https://id.example/a"}\npolicy: 7'],
  [true, 'oidc:\n  issuer: https://id.example/a\n: ['],
  [false, 'oidc: {issuer: "https://id.example/a2"}'],
  [false, 'oidc:\n  issuer: https://id.example/a/b\n: ['],
  [false, 'oidc: {issuer: "https://other.example", audience: "https://id.example/a"}'],
  [false, 'upstreams: {id: {url: "https://id.example/a/mcp"}}\n: ['],
] as const)('after a failed reload, sign-in stays (%s) with %j', ([stays, text]) => {
  const file = join(scratch(), 'ringlock.yaml');
  writeFileSync(file, text);
  const inForce: any = { agents: {}, operators: {}, oidc: { issuer: 'https://id.example/a' } };
  expect(stillListed(inForce, file).oidc !== undefined).toBe(stays);
});
