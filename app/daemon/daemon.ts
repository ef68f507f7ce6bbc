import { EventEmitter } from 'node:events';
import type { ServerOptions } from 'node:https';
import type { FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import { adminApi } from '../api/api.js';
import { Attention } from '../api/attention.js';
import { Metrics } from '../api/metrics.js';
import type { Reload } from '../api/reload-route.js';
import type { Services } from '../api/services.js';
import { signInApi } from '../api/sign-in-routes.js';
import type { Site } from '../api/site.js';
import { originOf, ownNames } from '../appliance/names.js';
import { httpsOptions } from '../appliance/tls.js';
import type { Alarms } from '../base/alarms.js';
import { systemClock } from '../base/clock.js';
import { atMost } from '../base/time.js';
import { buildVerdictService } from '../compat/pranaxis/verdict-service.js';
import type { Config } from '../config/schema.js';
import { consolePage } from '../console/plugin.js';
import { buildHttpEndpoint, type HttpEndpoint } from '../downstream/http.js';
import type { Events } from '../gateway/events.js';
import { Gateway } from '../gateway/gateway.js';
import { preview } from '../gateway/preview.js';
import type { Setup } from '../gateway/setup.js';
import { Notifier } from '../notify/notifier.js';
import { metadataPlugin } from '../signin/plugin.js';
import { awaitingRestart, cautionsFor } from './cautions.js';
import { Credentials } from './credentials.js';
import { type HookRoutes, hookRoutes } from './hook-routes.js';
import { type Listener, listenOn } from './listen.js';
import { stillListed } from './revocation.js';
import { enterSite } from './site.js';

/** How long the start waits for upstreams, so that the first client's list is whole. */
const upstreamsWaitMs = 10_000;
/** How long a stop waits for clients to take their last answers. */
const lastAnswersMs = 5000;
/** An overlap ends by the wall clock, which may be set meanwhile. */
const overlapCheckMs = 60_000;

/** The configuration's `listen`, with the gateway's own names and its address behind a proxy allowed too. */
function withOwnNames({ listen, oidc, operator_sign_in }: Config): Config['listen'] {
  const outside = [oidc, operator_sign_in].flatMap((signIn) => (signIn ? [new URL(signIn.gateway_url)] : []));
  return {
    ...listen,
    allowed_hosts: [...listen.allowed_hosts, ...ownNames(listen), ...outside.map(({ hostname }) => hostname)],
    allowed_origins: [...listen.allowed_origins, ...outside.map(({ origin }) => origin)],
  };
}

/** The gateway on the network: MCP over HTTP, the admin API, the console and `POST /verdict`. */
export class Daemon {
  url = '';
  readonly alarms: Alarms;
  readonly attention: Attention;
  readonly #atStart: Config;
  readonly #mcp: HttpEndpoint;
  readonly #hooks: HookRoutes;
  readonly #notifier: Notifier;
  readonly #verdicts: FastifyInstance | undefined;
  readonly #services: Services;
  #site: Site | undefined;
  readonly #listeners: Listener[] = [];
  #overlapTimer: NodeJS.Timeout | undefined;
  #stopping = false;

  /** `reload` is what the admin API's route of that name does. */
  static async start(setup: Setup, log: Logger, reload: Reload): Promise<Daemon> {
    const { listen, data_dir, verifier } = setup.config;
    const https = await httpsOptions(listen, data_dir);
    const credentials = await Credentials.of(setup.config, log);
    const beforeForward =
      verifier.kind === 'fam' && verifier.endpoint
        ? (await import('../compat/pranaxis/fam-client.js')).famClient(verifier.endpoint, verifier.timeout)
        : undefined;
    const events: Events = new EventEmitter();
    const metrics = new Metrics();
    events.on('answered', metrics.onAnswered);
    const gateway = await Gateway.open(setup, { log, local: false, events, beforeForward });
    const daemon = new Daemon(gateway, credentials, log, { https, metrics, reload });
    events.on('listChanged', (upstream, agent) => daemon.#mcp.toolsChanged({ upstream, agent }));
    try {
      await daemon.#listen();
    } catch (error) {
      await daemon.stop();
      throw error;
    }
    return daemon;
  }

  private constructor(
    private readonly gateway: Gateway,
    private credentials: Credentials,
    private readonly log: Logger,
    { https, metrics, reload }: { https: ServerOptions | undefined; metrics: Metrics; reload: Reload },
  ) {
    const { calls, upstreams, storage, policyState, setup } = gateway;
    const { limits, verdict_service } = setup.config;
    this.#atStart = setup.config;
    this.alarms = gateway.alarms;
    this.#verdicts = verdict_service && buildVerdictService(verdict_service, storage.ledger);
    this.#mcp = buildHttpEndpoint({
      listen: withOwnNames(setup.config),
      https,
      limits,
      upstreams,
      handler: calls,
      records: storage.records,
      isSite: setup.config.store !== undefined,
      actors: gateway.actors,
      tracer: gateway.tracer,
      nameLength: () => gateway.setup.config.name_length,
      log,
      authenticate: (token) => this.credentials.agentOf(token),
      challenge: (upstream) => this.credentials.signIn?.challenge(upstream),
      unprefixed: (url) => this.credentials.signIn?.unprefixed(url),
    });

    this.#services = {
      operatorOf: (token) => this.credentials.operatorOf(token),
      stillOperator: (token) => this.credentials.isStillOperator(token),
      audit: storage.audit,
      ledger: storage.ledger,
      approvals: policyState.approvals,
      preview: (approval) =>
        preview(approval, calls.config, () => upstreams.server(approval.upstream, { name: approval.agent })),
      policy: () => gateway.setup.policy,
      pins: policyState.pins,
      records: storage.records,
      health: async () => ({ upstreams: upstreams.health(), ...(await storage.health()) }),
      alarms: this.alarms,
      metrics,
      reload,
      site: () => this.#site,
    };
    this.attention = new Attention(this.#services, setup.config.data_dir);
    const { attention, alarms } = this;
    this.#notifier = new Notifier({ attention, approvals: policyState.approvals, alarms, log, clock: systemClock });
    const { app } = this.#mcp;
    void app.register(adminApi(this.#services, this.attention)).register(consolePage);
    this.#hooks = hookRoutes({
      hooks: gateway.hooks,
      limits,
      authenticate: (token) => this.credentials.agentOf(token),
    });
    void app.register(this.#hooks.plugin);
    void app.register(signInApi(() => this.credentials.operatorSignIn));
    void app.register(metadataPlugin(() => this.credentials.signIn));
    // A failed store or upstream leaves other calls to serve, so it is still 200. On a site, another gateway may be
    // able to write when this one cannot, and the text lets a balancer prefer it.
    app.get('/healthz', async (_, reply) => {
      if (this.#stopping) return reply.code(503).send({ status: 'stopping' });
      return { status: this.#site && (await storage.health()).fault ? 'reads only' : 'ok' };
    });
  }

  /** Hangs if the storage thread does. */
  async isAlive(): Promise<boolean> {
    await this.gateway.storage.health();
    return true;
  }

  /** Open calls finish under the setup that they began with. If this throws, that one is still in force. Gives its warnings. */
  async reload(setup: Setup): Promise<string[]> {
    const { gateway, log } = this;
    const credentials = await Credentials.of(setup.config, log, this.credentials);
    const applied = gateway.reload(setup);
    log.level = setup.config.log_level;
    this.#notifier.configure(setup.config, this.url);
    await Promise.all([applied, this.#admitOnly(credentials)]);
    const restarts = awaitingRestart(this.#atStart, setup.config).map(
      (key) => `${key} has changed, and needs a restart`,
    );
    const warnings = [...cautionsFor(setup.config), ...restarts];
    for (const warning of warnings) log.warn(warning);
    return warnings;
  }

  /** After a reload that failed: ends the credentials that `file` no longer has, and says whose they were. */
  async revoke(file: string): Promise<string[]> {
    const before = this.credentials.config;
    const after = stillListed(before, file);
    await this.#admitOnly(this.credentials.narrowed(after));
    return [
      ...Object.keys(before.agents).filter((name) => !Object.hasOwn(after.agents, name)),
      ...Object.keys(before.operators).filter((name) => !Object.hasOwn(after.operators, name)),
      ...(before.admin && before.admin.token_sha256 !== after.admin?.token_sha256 ? ['the admin'] : []),
      ...(before.oidc && !after.oidc ? ['all who sign in'] : []),
    ];
  }

  #admitOnly(credentials: Credentials): Promise<void> {
    const earlier = this.credentials;
    this.credentials = credentials;
    this.#watchOverlaps();
    this.gateway.upstreams.keepAgents((name) => credentials.stillAdmits(name, earlier));
    return this.#mcp.reauthenticate((token) => credentials.agentOfAccepted(token));
  }

  /** A rotated token's sessions and streams end with its overlap. */
  #watchOverlaps(): void {
    clearTimeout(this.#overlapTimer);
    const leftMs = this.credentials.overlapLeftMs();
    if (leftMs === Infinity) return;
    const admit = (): void => void this.#admitOnly(this.credentials);
    this.#overlapTimer = setTimeout(admit, Math.min(leftMs, overlapCheckMs)).unref();
  }

  /** Takes no new call, lets running ones settle, and delivers their answers. */
  async stop(): Promise<void> {
    this.#stopping = true;
    clearTimeout(this.#overlapTimer);
    const unwatched = this.attention.close().then(() => this.#notifier.close());
    const drained = this.#mcp.drain();
    await this.gateway.settle();
    await atMost(
      lastAnswersMs,
      Promise.all([drained, this.#hooks.answered()]).then(() =>
        Promise.all(this.#listeners.map((listener) => listener.close())),
      ),
    );
    await Promise.all([unwatched, this.#site?.close()]);
    await this.gateway.close();
  }

  async #listen(): Promise<void> {
    const { listen, store, verdict_service } = this.#atStart;
    for (const caution of cautionsFor(this.#atStart)) this.log.warn(caution);
    this.#watchOverlaps();
    await atMost(upstreamsWaitMs, this.gateway.upstreams.started());
    if (this.#verdicts && verdict_service) {
      const verdicts = await listenOn(this.#verdicts, 'verdict_service', verdict_service);
      this.#listeners.push(verdicts);
      this.log.info({ host: verdict_service.host, port: verdicts.port }, 'serving POST /verdict');
    }
    const main = await listenOn(this.#mcp.app, 'listen', listen);
    this.#listeners.push(main);
    const { port } = main;
    this.url = originOf({ ...listen, port });
    if (store) this.#site = await enterSite(this.gateway, this.#services, this.attention, port);
    this.attention.start();
    this.#notifier.configure(this.#atStart, this.url);
  }
}
