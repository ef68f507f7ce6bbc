// The console's company sign-in: OpenID Connect's code flow with PKCE. The page keeps what the flow has to remember,
// and the provider's ID token is the session, so any gateway of a site can take any step, even while the store is down.
import { createHash, randomBytes } from 'node:crypto';
import { decodeJwt, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from 'jose';
import * as z from 'zod';
import { messageOf } from '../base/error.js';
import { shortened } from '../base/text.js';
import { agentOf } from './claims.js';
import { type Operator, signedInAs } from './operators.js';
import { discover, ProviderUnavailable, providerKeys } from './provider.js';
import { isSecure, type OperatorSignInSettings } from './settings.js';
import { algorithms, clockTolerance } from './sign-in.js';

const providerWaitMs = 10_000;
/** Anyone may ask for a code to be exchanged, so the provider is given only this many at once. */
const mostExchanges = 16;

const tokenAnswer = z.object({ id_token: z.string(), error: z.string(), error_description: z.string() }).partial();

/** The person is turned away. The message is for them. */
export class SignInRefused extends Error {
  readonly statusCode = 403;
}

const secret = (): string => randomBytes(32).toString('base64url');
const hashOf = (text: string): string => createHash('sha256').update(text).digest('base64url');

/** Only the page that began a sign-in knows its verifier, so an ID token that leaks opens nothing by itself. */
const nonceOf = (verifier: string): string => hashOf(`ringlock nonce ${verifier}`);

type Endpoints = Record<'authorization' | 'token', string>;

async function endpointsOf(issuer: string): Promise<Endpoints> {
  const { authorization_endpoint: authorization, token_endpoint: token } = await discover(issuer);
  if (authorization && token && isSecure(authorization) && isSecure(token)) return { authorization, token };
  throw new Error('it gives no https authorization_endpoint and token_endpoint');
}

export class OperatorSignIn {
  readonly #keys: JWTVerifyGetKey;
  #endpoints: Promise<Endpoints> | undefined;
  #exchanges = 0;

  /** The keys of `earlier`, which a reload replaces, carry over. */
  constructor(
    private readonly settings: OperatorSignInSettings,
    private readonly operators: Parameters<typeof signedInAs>[1],
    earlier?: OperatorSignIn,
  ) {
    this.#keys = earlier?.settings.issuer === settings.issuer ? earlier.#keys : providerKeys(settings.issuer);
  }

  /** The console's own, to which the provider sends the browser back. */
  get address(): string {
    return `${this.settings.gateway_url}/`;
  }

  /** The same, for fewer operators. */
  narrowed(operators: Parameters<typeof signedInAs>[1]): OperatorSignIn {
    return new OperatorSignIn(this.settings, operators, this);
  }

  /** Where to send the browser, and what the page keeps meanwhile. */
  async start(): Promise<Record<'url' | 'state' | 'verifier', string>> {
    const { client_id, scopes } = this.settings;
    const [state, verifier] = [secret(), secret()];
    const url = new URL((await this.#discovered()).authorization);
    const query = {
      response_type: 'code',
      client_id,
      redirect_uri: this.address,
      scope: [...new Set(['openid', ...scopes])].join(' '),
      state,
      nonce: nonceOf(verifier),
      code_challenge: hashOf(verifier),
      code_challenge_method: 'S256',
    };
    for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
    return { url: url.href, state, verifier };
  }

  /** Gives the bearer token for the admin API. Rejects with `SignInRefused` or `ProviderUnavailable`. */
  async finish(code: string, verifier: string): Promise<Operator & { token: string }> {
    if (this.#exchanges >= mostExchanges) throw new ProviderUnavailable('too many people are signing in; try again');
    this.#exchanges++;
    const token = `${await this.#exchange(code, verifier).finally(() => this.#exchanges--)}~${verifier}`;
    return { ...(await this.#verify(token)), token };
  }

  /** Rejects only with `ProviderUnavailable`. */
  async operatorOf(token: string): Promise<Operator | undefined> {
    if (!token.includes('~')) return undefined;
    return this.#verify(token).catch((error: unknown) => {
      if (error instanceof ProviderUnavailable) throw error;
      return undefined;
    });
  }

  /** Whether these settings still admit a token whose signature has been verified. */
  stillAdmits(token: string): boolean {
    try {
      const [idToken = '', verifier = ''] = token.split('~');
      this.#judge(decodeJwt(idToken), verifier);
      return true;
    } catch {
      return false;
    }
  }

  #discovered(): Promise<Endpoints> {
    return (this.#endpoints ??= endpointsOf(this.settings.issuer).catch((error: unknown) => {
      this.#endpoints = undefined;
      throw this.#unavailable(error);
    }));
  }

  #unavailable(error: unknown): ProviderUnavailable {
    const cause = messageOf((error as Error).cause ?? error);
    return new ProviderUnavailable(`cannot use the sign-in provider ${this.settings.issuer}: ${cause}`);
  }

  async #exchange(code: string, code_verifier: string): Promise<string> {
    const { client_id, client_secret } = this.settings;
    const form = { grant_type: 'authorization_code', code, code_verifier, client_id, redirect_uri: this.address };
    const basic = client_secret && btoa([client_id, client_secret].map(encodeURIComponent).join(':'));
    const answer = await fetch((await this.#discovered()).token, {
      method: 'POST',
      headers: basic ? { authorization: `Basic ${basic}` } : {},
      body: new URLSearchParams(form),
      redirect: 'error',
      signal: AbortSignal.timeout(providerWaitMs),
    })
      .then(async (response) => tokenAnswer.parse(await response.json()))
      .catch((error: unknown) => Promise.reject(this.#unavailable(error)));
    if (answer.id_token) return answer.id_token;
    const cause = [answer.error, answer.error_description].filter(Boolean).join(': ') || 'it gave no ID token';
    throw new SignInRefused(`the provider did not sign you in: ${shortened(cause, 500)}`);
  }

  async #verify(token: string): Promise<Operator> {
    const [idToken = '', verifier = ''] = token.split('~');
    try {
      // An ID token may last only minutes. `session` says how long the sign-in does, and `#judge` holds it to that.
      const checks = {
        algorithms,
        clockTolerance: this.settings.session + clockTolerance,
        requiredClaims: ['exp', 'iat'],
      };
      return this.#judge((await jwtVerify(idToken, this.#keys, checks)).payload, verifier);
    } catch (error) {
      throw error instanceof ProviderUnavailable
        ? error
        : new SignInRefused(`you are not signed in: ${messageOf(error)}`);
    }
  }

  #judge(payload: JWTPayload, verifier: string): Operator {
    const { issuer, client_id, session, name_claim, groups_claim } = this.settings;
    const { iss, aud, azp = client_id, nonce, iat = 0 } = payload;
    // Some providers list a user's other clients in an agent's access token, so it is not enough to be among them.
    const isOurs = iss === issuer && [aud].flat().join(' ') === client_id && azp === client_id;
    if (!isOurs || nonce !== nonceOf(verifier)) throw new Error('the ID token is not for this sign-in');
    const expires = (iat + session) * 1000;
    if (Date.now() >= expires || iat - clockTolerance > Date.now() / 1000)
      throw new Error("the session is over, or this gateway's clock is wrong");
    const person = agentOf(payload, { agent_claim: [name_claim], groups_claim });
    const operator = signedInAs(person, this.operators);
    if (!operator) throw new Error(`${person.name} is not among the operators of this gateway`);
    return { ...operator, expires };
  }
}
