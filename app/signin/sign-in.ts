import { decodeJwt, errors, type JWTPayload, type JWTVerifyGetKey, type JWTVerifyOptions, jwtVerify } from 'jose';
import { LRUCache } from 'lru-cache';
import { messageOf } from '../base/error.js';
import { shortened } from '../base/text.js';
import { InsufficientScope } from '../downstream/streamable.js';
import type { Agent } from '../protocol/call.js';
import { sha256 } from '../protocol/digest.js';
import { agentOf, lackOf } from './claims.js';
import { ProviderUnavailable, providerKeys } from './provider.js';
import type { OidcSettings } from './settings.js';

export const metadataPath = '/.well-known/oauth-protected-resource';

export const algorithms = [
  'RS256',
  'RS384',
  'RS512',
  'PS256',
  'PS384',
  'PS512',
  'ES256',
  'ES384',
  'ES512',
  'EdDSA',
  'Ed25519',
];
/** Seconds by which the provider's clock may differ from this one. */
export const clockTolerance = 30;
/** A signature costs more than the rest of a read, so each token is checked once a minute. */
const remembered = { max: 10_000, maxSize: 16 * 2 ** 20, ttl: 60_000 };

export interface SignInOptions {
  /** The agents that have tokens of their own. No sign-in may take the place of one. */
  readonly agents: readonly string[];
  readonly upstreams: readonly string[];
  /** Told why tokens are refused, each cause once a minute at most. It is never given the token. */
  readonly warn: (message: string) => void;
  /** The one that a reload replaces. Its keys carry over, so that a reload does not depend on the provider. */
  readonly earlier?: SignIn | undefined;
}

/** `/mcp`, or one upstream's route. */
export function routeOf(upstream: string | undefined): string {
  return upstream ? `/mcp/${encodeURIComponent(upstream)}` : '/mcp';
}

const notSigned =
  "it is no agent's token, and not a signed JWT. If it is the provider's opaque or encrypted token, have the " +
  'provider issue JWTs for this audience';

function causeOf(error: unknown): string {
  if (error instanceof InsufficientScope) return error.lack;
  // The signature has been verified by now, so these are the provider's words. They are what the operator must match.
  const isMismatch = error instanceof errors.JWTClaimValidationFailed && error.reason === 'check_failed';
  if (!isMismatch || !['iss', 'aud'].includes(error.claim)) return messageOf(error);
  return `${error.message}: ${JSON.stringify(error.payload[error.claim])}`;
}

/** Admits the agents that the site's OpenID Connect provider vouches for. */
export class SignIn {
  readonly #keys: JWTVerifyGetKey;
  readonly #checks: JWTVerifyOptions & { audience: string[] };
  readonly #prefix: string;
  readonly #reserved: readonly string[];
  readonly #log: SignInOptions['warn'];
  readonly #verified = new LRUCache<string, { agent: Agent; expires: number }>(remembered);
  readonly #warned = new LRUCache<string, true>({ max: 100, ttl: 60_000 });

  constructor(
    private readonly settings: OidcSettings,
    { agents, upstreams, warn, earlier }: SignInOptions,
  ) {
    const { issuer, gateway_url } = settings;
    const routes = ['', '/', '/mcp', ...upstreams.map(routeOf)];
    const audience = settings.audience ?? routes.map((route) => gateway_url + route);
    this.#checks = { issuer, audience, algorithms, clockTolerance, requiredClaims: ['exp'] };
    this.#keys = earlier?.settings.issuer === issuer ? earlier.#keys : providerKeys(issuer);
    this.#prefix = gateway_url.slice(new URL(gateway_url).origin.length);
    this.#reserved = agents;
    this.#log = warn;
  }

  /** Rejects only with `ProviderUnavailable` or `InsufficientScope`. */
  async verifyToken(token: string): Promise<Agent | undefined> {
    try {
      return await this.#verify(token);
    } catch (error) {
      const unavailable = error instanceof ProviderUnavailable;
      this.#warn(unavailable ? error.message : `a sign-in token was refused: ${shortened(causeOf(error), 500)}`);
      if (unavailable || error instanceof InsufficientScope) throw error;
      return undefined;
    }
  }

  /**
   * Judges by these settings a token whose signature was verified before a reload. It admits no request. The token's
   * age does not count, since its client will refresh it and go on with the same session.
   */
  reconsider(token: string): Agent | undefined {
    try {
      const payload = decodeJwt(token);
      const meant = [payload.aud].flat().some((audience) => this.#checks.audience.includes(audience as string));
      return meant && payload.iss === this.settings.issuer ? this.#agentOf(payload) : undefined;
    } catch {
      return undefined;
    }
  }

  /** The `WWW-Authenticate` header of a 401, from which an MCP client finds the provider. */
  challenge(upstream: string | undefined): string {
    const { gateway_url, scopes } = this.settings;
    const metadata = `Bearer resource_metadata="${gateway_url}${metadataPath}${routeOf(upstream)}"`;
    return scopes.length > 0 ? `${metadata}, scope="${scopes.join(' ')}"` : metadata;
  }

  /** A path without the prefix of `gateway_url`, if it has that. RFC 9728 puts the prefix after the metadata's path. */
  unprefixed(url: string): string | undefined {
    const head = url.startsWith(metadataPath) ? metadataPath : '';
    if (this.#prefix === '' || !url.startsWith(this.#prefix, head.length)) return undefined;
    const rest = url.slice(head.length + this.#prefix.length);
    return rest.startsWith('/') || (head && rest === '') ? head + rest : undefined;
  }

  /** RFC 9728, for a route, or with `''` for the whole gateway. */
  metadata(route: string): object {
    const { gateway_url, issuer, scopes } = this.settings;
    return {
      resource: gateway_url + route,
      resource_name: 'Ringlock',
      authorization_servers: [issuer],
      bearer_methods_supported: ['header'],
      scopes_supported: scopes.length > 0 ? scopes : undefined,
    };
  }

  async #verify(token: string): Promise<Agent> {
    if (token.split('.').length !== 3) throw new Error(notSigned);
    const key = sha256(token);
    const known = this.#verified.get(key);
    if (known && Date.now() < known.expires) return known.agent;

    const { payload } = await jwtVerify(token, this.#keys, this.#checks);
    const agent = this.#agentOf(payload);
    this.#verified.set(key, { agent, expires: (payload.exp ?? 0) * 1000 }, { size: token.length });
    return agent;
  }

  #agentOf(payload: JWTPayload): Agent {
    const agent = agentOf(payload, this.settings);
    if (this.#reserved.includes(agent.name)) throw new Error(`${agent.name} is the name of a configured agent`);
    const lack = lackOf(payload, this.settings);
    if (lack !== undefined) throw new InsufficientScope(lack);
    return agent;
  }

  #warn(message: string): void {
    if (this.#warned.has(message) || this.#warned.size >= this.#warned.max) return void this.#warned.purgeStale();
    this.#warned.set(message, true);
    this.#log(message);
  }
}
