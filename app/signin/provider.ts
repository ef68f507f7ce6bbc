import { createRemoteJWKSet, errors, type JWTVerifyGetKey } from 'jose';
import * as z from 'zod';
import { messageOf } from '../base/error.js';
import { isSecure } from './settings.js';

/** A key that is not known yet is looked for at most every `cooldownDuration`. A withdrawn one goes by `cacheMaxAge`. */
const keyTimes = { timeoutDuration: 5000, cooldownDuration: 2000, cacheMaxAge: 600_000 };

const discovery = z.object({
  issuer: z.string(),
  jwks_uri: z.url(),
  authorization_endpoint: z.url().optional().catch(undefined),
  token_endpoint: z.url().optional().catch(undefined),
});

/** No token can be judged at present. That says nothing about the token. */
export class ProviderUnavailable extends Error {
  readonly statusCode = 503;
}

export async function discover(issuer: string): Promise<z.output<typeof discovery>> {
  const url = `${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
  const response = await fetch(url, { redirect: 'error', signal: AbortSignal.timeout(keyTimes.timeoutDuration) });
  if (!response.ok) throw new Error(`${url} answers ${response.status}`);
  const { data } = discovery.safeParse(await response.json());
  if (!data) throw new Error(`${url} does not give an issuer and a jwks_uri`);
  if (data.issuer !== issuer) throw new Error(`it calls itself ${data.issuer}, and issuer must be exactly that`);
  return data;
}

async function discoverKeys(issuer: string): Promise<JWTVerifyGetKey> {
  const { jwks_uri } = await discover(issuer);
  if (!isSecure(jwks_uri)) throw new Error('its jwks_uri is not https');
  return createRemoteJWKSet(new URL(jwks_uri), keyTimes);
}

/** The provider's signing keys. It is first asked when a token arrives, so a gateway starts without it. */
export function providerKeys(issuer: string): JWTVerifyGetKey {
  let keys: Promise<JWTVerifyGetKey> | undefined;
  return async (header, token) => {
    try {
      keys ??= discoverKeys(issuer).catch((error: unknown) => {
        keys = undefined;
        throw error;
      });
      return await (await keys)(header, token);
    } catch (error) {
      if (error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWKSMultipleMatchingKeys) throw error;
      const cause = messageOf((error as Error).cause ?? error);
      throw new ProviderUnavailable(`cannot get the keys of the sign-in provider ${issuer}: ${cause}`);
    }
  };
}
