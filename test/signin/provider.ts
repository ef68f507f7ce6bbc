import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { exportJWK, generateKeyPair, type JWTPayload, SignJWT } from 'jose';
import Provider from 'oidc-provider';
import { onTestFinished } from 'vitest';

export const groupsOf: Record<string, string[]> = { ada: ['payers'], robot: ['payers'] };
export const robot = { client_id: 'robot', client_secret: 'the secret of the robot' };

export async function newKey(kid: string) {
  const { privateKey } = await generateKeyPair('RS256', { extractable: true });
  return { kid, privateKey, jwk: { ...(await exportJWK(privateKey)), kid } };
}

type Key = Awaited<ReturnType<typeof newKey>>;

/** Making one costs more than most tests do. */
const firstKey = newKey('first');

/** The real `oidc-provider` on loopback. Its own test pages let anybody sign in under any name, with the claims in `people`. */
export async function startProvider({ clients = [] as object[], people = {} as Record<string, object> } = {}) {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const issuer = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  let signer: Key;
  const grants: string[] = [];

  /** It signs with the first, and publishes them all. */
  function useKeys(keys: Key[]) {
    signer = keys[0];
    const provider = new Provider(issuer, {
      jwks: { keys: keys.map(({ jwk }) => jwk) },
      cookies: { keys: ['for the test'] },
      clients: [{ ...robot, grant_types: ['client_credentials'], redirect_uris: [], response_types: [] }, ...clients],
      scopes: ['openid', 'offline_access', 'tools', 'more'],
      ttl: Object.fromEntries(
        ['AccessToken', 'ClientCredentials', 'RefreshToken', 'Grant', 'Session', 'Interaction'].map((of) => [of, 600]),
      ),
      features: {
        registration: { enabled: true },
        clientCredentials: { enabled: true },
        resourceIndicators: { getResourceServerInfo: () => ({ scope: 'tools more', accessTokenFormat: 'jwt' }) },
      },
      findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...people[sub] }) }),
      claims: { email: ['email', 'email_verified'], profile: ['groups'] },
      conformIdTokenClaims: false,
      issueRefreshToken: () => true,
      extraTokenClaims: (_, token) => ({ groups: groupsOf[token.accountId ?? token.clientId] }),
    });
    provider.on('grant.success', ({ oidc }) => grants.push(oidc.params.grant_type));
    server.removeAllListeners('request').on('request', provider.callback());
  }
  useKeys([await firstKey]);

  function stop() {
    server.close();
    server.closeAllConnections();
  }
  onTestFinished(stop);

  return {
    issuer,
    /** The kind of each grant that it has made. */
    grants,
    server,
    useKeys,
    stop,
    /** A token that it would not issue, under its key. */
    sign: (claims: JWTPayload, { kid, privateKey } = signer) =>
      new SignJWT(claims).setProtectedHeader({ alg: 'RS256', kid }).sign(privateKey),
  };
}

/** Does what a person would in a browser: signs in, consents, and is sent back to the address that it gives. */
export async function browse(login: string, authorization: URL) {
  const cookies = new Map<string, string>();
  let [url, form]: [URL, Record<string, string>?] = [authorization];
  while (url.origin === authorization.origin) {
    const response = await fetch(url, {
      redirect: 'manual',
      headers: { cookie: [...cookies.values()].join('; ') },
      ...(form && { method: 'POST', body: new URLSearchParams(form) }),
    });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split('=')[0], cookie.split(';')[0]);
    const [location, page] = [response.headers.get('location'), await response.text()];
    const prompt = /name="prompt" value="(\w+)"/.exec(page)?.[1];
    if (!location && !prompt) throw new Error(page);
    [url, form] = location ? [new URL(location, url)] : [url, { prompt: prompt!, login, password: 'any' }];
  }
  return url;
}

export async function signInAs(login: string, authorization: URL) {
  const url = await browse(login, authorization);
  const code = url.searchParams.get('code');
  if (!code) throw new Error(url.search);
  return code;
}
