import type { Logger } from 'pino';
import type { Agent } from '../protocol/call.js';
import { sha256 } from '../protocol/digest.js';
import type { OperatorSignIn } from '../signin/operator-sign-in.js';
import { type Operator, theAdmin } from '../signin/operators.js';
import type { SignIn } from '../signin/sign-in.js';
import type { Admission } from './revocation.js';

/** Who a bearer token stands for, under one configuration. Only hashes are compared, so timing tells nothing. */
export class Credentials {
  readonly #agentsByHash = new Map<string, { agent: Agent; untilMs: number }>();
  readonly #operatorsByHash = new Map<string, Operator>();

  static async of(config: Admission, log: Logger, earlier?: Credentials): Promise<Credentials> {
    const { operator_sign_in: settings, operators } = config;
    const operatorSignIn =
      settings &&
      new (await import('../signin/operator-sign-in.js')).OperatorSignIn(settings, operators, earlier?.operatorSignIn);
    if (!config.oidc) return new Credentials(config, undefined, operatorSignIn);
    const { SignIn } = await import('../signin/sign-in.js');
    const signIn = new SignIn(config.oidc, {
      agents: Object.keys(config.agents),
      upstreams: Object.keys(config.upstreams),
      warn: (message) => log.warn(message),
      earlier: earlier?.signIn,
    });
    return new Credentials(config, signIn, operatorSignIn);
  }

  private constructor(
    readonly config: Admission,
    readonly signIn: SignIn | undefined,
    readonly operatorSignIn: OperatorSignIn | undefined,
  ) {
    if (config.admin) this.#operatorsByHash.set(config.admin.token_sha256, theAdmin);
    for (const [name, { token_sha256, role }] of Object.entries(config.operators)) {
      if (token_sha256) this.#operatorsByHash.set(token_sha256, { name, role });
    }
    for (const [name, { token_sha256, groups, previous }] of Object.entries(config.agents)) {
      const agent = { name, groups };
      this.#agentsByHash.set(token_sha256, { agent, untilMs: Infinity });
      if (previous) this.#agentsByHash.set(previous.token_sha256, { agent, untilMs: Date.parse(previous.until) });
    }
  }

  /** With fewer tokens. A removed agent's name stays closed to sign-in, since the old policy may still favour it. */
  narrowed(config: Admission): Credentials {
    const operatorSignIn = config.operator_sign_in && this.operatorSignIn?.narrowed(config.operators);
    return new Credentials(config, config.oidc && this.signIn, operatorSignIn);
  }

  agentOf(token: string): Agent | undefined | Promise<Agent | undefined> {
    return this.#listedFor(token) ?? this.signIn?.verifyToken(token);
  }

  /** For a token that earlier credentials accepted, and that a session or stream was last used with. */
  agentOfAccepted(token: string): Agent | undefined {
    return this.#listedFor(token) ?? this.signIn?.reconsider(token);
  }

  /** How long until the next rotated token stops working, or `Infinity`. */
  overlapLeftMs(): number {
    const now = Date.now();
    const ends = [...this.#agentsByHash.values()].map(({ untilMs }) => untilMs - now);
    return ends.reduce((least, leftMs) => (leftMs >= 0 ? Math.min(least, leftMs + 1) : least), Infinity);
  }

  operatorOf(token: string): Operator | undefined | Promise<Operator | undefined> {
    return this.#operatorsByHash.get(sha256(token)) ?? this.operatorSignIn?.operatorOf(token);
  }

  /** For a token that earlier credentials accepted, and that opened a stream. */
  isStillOperator(token: string): boolean {
    return this.#operatorsByHash.has(sha256(token)) || (this.operatorSignIn?.stillAdmits(token) ?? false);
  }

  /** Whether an agent that `earlier` admitted may still come. One that signs in is in no list. */
  stillAdmits(name: string, earlier: Credentials): boolean {
    return this.#lists(name) || (this.signIn !== undefined && !earlier.#lists(name));
  }

  #listedFor(token: string): Agent | undefined {
    const listed = this.#agentsByHash.get(sha256(token));
    return listed && Date.now() < listed.untilMs ? listed.agent : undefined;
  }

  #lists(name: string): boolean {
    return Object.hasOwn(this.config.agents, name);
  }
}
