import type { Logger } from 'pino';
import type { Recorder } from '../audit/entry.js';
import { Alarms } from '../base/alarms.js';
import { systemClock } from '../base/clock.js';
import { Actors } from '../downstream/actors.js';
import { watchTools } from '../inventory/watch.js';
import { ledgerConfigOf } from '../ledger/settings.js';
import { threadDiffer } from '../merge/thread-differ.js';
import { createPolicyState, Guard, type PolicyState } from '../policy/guard.js';
import { SiteRateLimiter } from '../policy/rates.js';
import type { Tool } from '../protocol/call.js';
import type { Rulebook } from '../rules/rulebook.js';
import { storeFile } from '../store/location.js';
import { startTracing } from '../tracing/start.js';
import type { Tracer } from '../tracing/tracer.js';
import { Upstreams } from '../upstream/upstreams.js';
import { openStorage, type Storage } from '../worker/storage.js';
import { AgentTools } from './agent-tools.js';
import { type CallConfig, CallPath, type OwnTool, type ScopedRules } from './call-path.js';
import { Catalogues } from './catalogues.js';
import { cautionsOn, cautionText } from './cautions.js';
import { ContentCache } from './content-cache.js';
import type { BeforeForward, Events } from './events.js';
import { Hooks } from './hooks.js';
import type { Setup } from './setup.js';
import { splitScopes } from './split-scopes.js';

export interface GatewayOptions {
  readonly log: Logger;
  /** One agent on stdio, whose upstream inherits the environment and whose store other gateways share. */
  readonly local: boolean;
  readonly events: Events;
  readonly beforeForward?: BeforeForward | undefined;
  readonly ownTools?: readonly OwnTool[];
}

const listedHolds = 10_000;

/** The call path with all that it needs: storage, policy, rules and upstreams. It listens on nothing. */
export class Gateway {
  readonly calls: CallPath;
  readonly upstreams: Upstreams;
  readonly hooks: Hooks;
  readonly actors = new Actors();
  readonly policyState: PolicyState;
  readonly #record: Recorder;
  readonly #differ = threadDiffer();
  readonly #agentTools: AgentTools;
  readonly #catalogues: Catalogues;
  #contents: ContentCache | undefined;
  readonly #inspect = watchTools((link) => this.calls.config.guard.inspect(link.name, link, link.agent));
  /** The warnings that have been given of each upstream, and the tools that they took in. */
  readonly #warned = new WeakMap<ScopedRules, { warnings: Set<string>; tools: Set<string> }>();

  static async open(setup: Setup, options: GatewayOptions): Promise<Gateway> {
    const { config } = setup;
    const { log, local } = options;
    const storage = await openStorage({
      store: config.store ?? storeFile(config.data_dir),
      postgres: { store_connections: config.store_connections, heartbeat_lapse: config.heartbeat_lapse },
      dataDir: config.data_dir,
      verifier: config.verifier,
      ledger: ledgerConfigOf(config),
      audit: config.audit,
      shared: local,
      log: { info: (message) => log.info(message), error: (message) => log.error(message) },
    });
    try {
      const alarms = new Alarms(log);
      const urlOf = (upstream: string): string | undefined => gateway.setup.config.upstreams[upstream]?.url;
      const gateway: Gateway = new Gateway(setup, options, storage, alarms, await startTracing({ log, alarms, urlOf }));
      return gateway;
    } catch (error) {
      await storage.close();
      throw error;
    }
  }

  private constructor(
    public setup: Setup,
    private readonly options: GatewayOptions,
    readonly storage: Storage,
    readonly alarms: Alarms,
    readonly tracer: Tracer | undefined,
  ) {
    const { log, local, events, beforeForward } = options;
    const { limits, launcher, upstreams } = setup.config;
    const { ledger, records, counts } = storage;
    this.#catalogues = new Catalogues(this.alarms, ledger);
    this.#catalogues.watch(setup.upstreams);
    this.#record = (entry) => {
      events.emit('logged', entry);
      return ledger.auditWriter.note(entry);
    };
    this.policyState = {
      ...createPolicyState(records, this.#record, this.alarms),
      ...(counts && { rates: new SiteRateLimiter(counts, this.alarms) }),
    };
    events.on('listed', (upstream, rules, tools) => this.#warnOfMisfits(upstream, rules, tools));
    this.#agentTools = new AgentTools({
      calls: () => this.calls,
      ledger,
      upstreams: () => this.upstreams,
      audit: storage.audit,
      longestReservationMs: () => this.setup.config.max_reservation * 1000,
    });
    this.calls = new CallPath(
      { ledger, clock: systemClock, events, differ: this.#differ, beforeForward },
      this.#callConfig(setup),
    );
    this.actors.enabled = setup.config.actors;
    this.upstreams = new Upstreams({
      limits,
      log,
      launcher,
      dataDir: setup.config.data_dir,
      inheritEnvironment: local,
    });
    const leaseMs = (): number => this.setup.config.hook_lease * 1000;
    this.hooks = new Hooks({
      calls: this.calls,
      ledger,
      upstreams: this.upstreams,
      actors: this.actors,
      events,
      leaseMs,
      tracer,
    });
    this.upstreams.onToolsChanged = this.#inspect;
    this.upstreams.holders = (upstream, agent) => this.#holders(upstream, agent);
    this.upstreams.configure(upstreams);
    this.#checkSchemas();
  }

  /** Calls that are open finish under the old setup. If this throws, nothing has changed. */
  reload(setup: Setup): Promise<void> {
    this.calls.config = this.#callConfig(setup);
    this.setup = setup;
    this.#catalogues.watch(setup.upstreams);
    this.actors.enabled = setup.config.actors;
    this.upstreams.configure(setup.config.upstreams);
    for (const upstream of setup.upstreams.keys()) this.options.events.emit('listChanged', upstream);
    this.#checkSchemas();
    return this.storage.configure(ledgerConfigOf(setup.config));
  }

  /** Lets running calls settle for up to `stop_wait`. Those still running then are recorded as unknown. */
  async settle(): Promise<void> {
    const idle = this.calls.stop();
    await new Promise<void>((resolve) => {
      const cancel = systemClock.after(this.setup.config.stop_wait * 1000, resolve);
      void idle.then(cancel).then(resolve);
    });
    await this.upstreams.close();
    await idle;
  }

  async close(): Promise<void> {
    await this.settle();
    this.#catalogues.watch(new Map());
    await Promise.all([this.storage.close(), this.#differ.close(), this.tracer?.close()]);
  }

  /** If the store cannot list all of the agent's holds, any of its actors may have one. */
  async #holders(upstream: string, agent: string): Promise<(actor: string) => boolean> {
    const scope = this.setup.upstreams.get(upstream)?.scope;
    const holds = await this.storage.ledger.holds({ scope, agent, limit: listedHolds }).catch(() => undefined);
    if (!holds || holds.length === listedHolds) return () => true;
    const actors = new Set(holds.filter(({ state }) => state !== 'complete').map(({ actor }) => actor));
    return (actor) => actors.has(actor);
  }

  /** An upstream that each agent starts for itself is checked when its tools are first listed. */
  #checkSchemas(): void {
    const { config, upstreams } = this.setup;
    const foldersOf = async (name: string): Promise<readonly string[]> =>
      (await upstreams.get(name)?.rules.servedRoots(this.upstreams.server(name, { name: '' }))) ?? [];
    void splitScopes(this.setup, foldersOf).then((cautions) => {
      for (const caution of cautions) this.options.log.warn(cautionText(caution));
    });
    for (const [name, { rules }] of upstreams) {
      this.#warnOfMisfits(name, rules, []);
      if (this.options.local || config.upstreams[name]?.isolation !== 'shared') continue;
      const server = this.upstreams.server(name, { name: '' });
      this.#inspect(server);
      Promise.resolve(server.tools()).then(
        (tools) => this.#warnOfMisfits(name, rules, tools),
        // The supervisor logs why it is down.
        () => {},
      );
    }
  }

  /** Warns of each template field that a tool's schema lacks, and of each caution, once for each setup. */
  #warnOfMisfits(upstream: string, rules: Rulebook, tools: readonly Tool[]): void {
    const scoped = this.setup.upstreams.get(upstream);
    if (scoped?.rules !== rules) return;
    const given = this.#warned.get(scoped) ?? { warnings: new Set(), tools: new Set() };
    this.#warned.set(scoped, given);
    // Each agent may be shown other tools, and judging one takes time.
    const unjudged = tools.filter(({ name }) => !given.tools.has(name));
    for (const { name } of unjudged) given.tools.add(name);
    const cautions = cautionsOn(this.setup, upstream, unjudged, this.options.local).map(cautionText);
    for (const warning of [...rules.warnings(tools), ...cautions]) {
      if (!given.warnings.has(warning)) this.options.log.warn({ upstream }, warning);
      given.warnings.add(warning);
    }
  }

  #callConfig({ config, policy, upstreams }: Setup): CallConfig {
    const { log } = this.options;
    const ownTools = [...(this.options.ownTools ?? []), ...(config.agent_tools ? this.#agentTools.all : [])];
    if (this.#contents?.maxBytes !== config.content_bytes) this.#contents = new ContentCache(config.content_bytes);
    for (const [upstream, { rules, requireRead, onStale }] of upstreams) {
      const { observe, consume } = rules.file;
      if (requireRead && !consume.some(({ read }) => read)) {
        log.warn({ upstream }, 'require_read has no effect, since no consume rule has "read"');
      }
      if (onStale === 'merge' && !consume.some(({ content, read }) => content && read)) {
        log.warn({ upstream }, 'on_stale: merge works as explain, since no consume rule has "content" and "read"');
      }
      if (config.upstreams[upstream]?.recheck && !observe.some(({ stable }) => stable) && !rules.database?.hasUrl) {
        log.warn({ upstream }, 'recheck has no effect, since no observe rule is "stable"');
      }
    }
    const guard = new Guard({
      ...this.policyState,
      policy,
      upstreams: config.upstreams,
      ownTools: ownTools.map(({ definition }) => definition),
      record: this.#record,
      log,
      onListChanged: (upstream, agent) => this.options.events.emit('listChanged', upstream, agent),
    });
    return {
      guard,
      upstreams,
      ownTools: new Map(ownTools.map((tool) => [tool.definition.name, tool])),
      agentTools: config.agent_tools,
      contents: this.#contents,
      policyDigest: policy?.digest,
      callLimitMs: config.call_limit * 1000,
      audit: config.audit,
    };
  }
}
