import { isDeepStrictEqual } from 'node:util';
import { systemClock } from '../base/clock.js';
import type { Actor, Agent, Client } from '../protocol/call.js';
import type { JsonObject } from '../protocol/json.js';
import type { Limits } from '../protocol/limits.js';
import { codes, listChanges, RpcError } from '../protocol/rpc.js';
import { ActorServers, type Borrowed, type Caller, type OwnServer } from './actor-servers.js';
import { UpstreamSignIn } from './oauth/sign-in.js';
import { UpstreamServer } from './server.js';
import { type UpstreamSettings, upstreamShape } from './settings.js';
import { Subscriptions } from './subscriptions.js';
import type { ConnectionHealth } from './supervisor.js';
import type { UpstreamOptions } from './transport.js';

/** A notification that belongs to no request. */
export interface Announcement {
  readonly upstream: string;
  /** Set if it concerns only this agent. */
  readonly agent: string | undefined;
  /** Set if it concerns only some of that agent's clients. */
  readonly isFor?: ((caller: Caller) => boolean) | undefined;
  readonly method: string;
  readonly params: JsonObject;
}

/** The clients, as the upstreams need them outside any call. */
export interface Audience {
  announce(announcement: Announcement): void;
  /** A session in which the agent can be asked this by a process of its own. */
  owner(upstream: string, agent: string, method: string, isFor?: Announcement['isFor']): Client | undefined;
}

export interface UpstreamHealth extends ConnectionHealth {
  readonly name: string;
  /** Set for one agent's own process or connection. */
  readonly agent?: string;
  /** How many more its actors have. Their faults and restarts count as its own. */
  readonly actors?: number;
}

interface Upstream {
  readonly settings: UpstreamSettings;
  /** By agent. The shared one stands under `undefined`. */
  readonly servers: Map<string | undefined, UpstreamServer>;
  /** By agent, with `isolation: actor`. */
  readonly actors: Map<string, ActorServers>;
}

/** The settings that one process or connection runs on, and no others. */
export function effective(settings: UpstreamSettings, agent: string | undefined): UpstreamSettings {
  const own = agent !== undefined && Object.hasOwn(settings.agents, agent) ? settings.agents[agent] : undefined;
  const headers = Object.entries({ ...settings.headers }).concat(Object.entries(own?.headers ?? {}));
  const known = Object.entries(settings).filter(
    ([key]) => key in upstreamShape || ['ca', 'secretArguments'].includes(key),
  );
  return {
    ...(Object.fromEntries(known) as UpstreamSettings),
    agents: {},
    // These two change without a restart.
    max_actors: 0,
    actor_idle: 0,
    args: own?.args ?? settings.args,
    cwd: own?.cwd ?? settings.cwd,
    oauth: own?.oauth ?? settings.oauth,
    env: { ...settings.env, ...own?.env },
    headers: Object.fromEntries(headers.map(([name, value]) => [name.toLowerCase(), value])),
  };
}

function healthWith({ health }: UpstreamServer, actors: ActorServers | undefined): Omit<UpstreamHealth, 'name'> {
  if (!actors) return health;
  const { all, restarts } = actors;
  const down = all.find(({ server }) => server.health.state === 'down');
  const shown = health.state === 'idle' ? (all[0]?.server.health ?? health) : health;
  const fault = down && ({ state: 'down', cause: `actor ${down.actor}: ${down.server.health.cause}` } as const);
  const stuck = all.find(({ server }) => server.health.stalled);
  const stalled = stuck ? `actor ${stuck.actor}: ${stuck.server.health.stalled}` : health.stalled;
  return { ...shown, ...fault, stalled, restarts: health.restarts + restarts, actors: all.length };
}

/** All the servers behind the gateway. */
export class Upstreams {
  #upstreams = new Map<string, Upstream>();
  readonly #retiring = new Set<UpstreamServer>();
  audience: Audience | undefined;
  /** A server has said that its tools changed, or has been restarted. */
  onToolsChanged: (server: UpstreamServer) => void = () => {};
  /** Tells which of an agent's actors have a hold on an upstream's resources. Never rejects. */
  holders: (upstream: string, agent: string) => Promise<(actor: string) => boolean> = async () => () => false;

  constructor(private readonly options: UpstreamOptions) {}

  get limits(): Limits {
    return this.options.limits;
  }

  get names(): string[] {
    return [...this.#upstreams.keys()];
  }

  has(name: string): boolean {
    return this.#upstreams.has(name);
  }

  /** Starts or reloads, without waiting. What is unchanged keeps running; what is replaced finishes its calls. */
  configure(settingsByName: Readonly<Record<string, UpstreamSettings>>): void {
    const earlier = this.#upstreams;
    this.#upstreams = new Map(
      Object.entries(settingsByName).map(([name, settings]) => [
        name,
        { settings, servers: new Map(), actors: new Map() },
      ]),
    );
    for (const [name, { settings, servers, actors }] of earlier) {
      const next = this.#upstreams.get(name);
      const isSame = (agent: string | undefined): boolean =>
        next !== undefined && isDeepStrictEqual(effective(settings, agent), effective(next.settings, agent));
      for (const [agent, server] of servers) {
        if (next && isSame(agent)) {
          next.servers.set(agent, server);
          continue;
        }
        this.#retire(server);
        if (next?.settings.isolation === settings.isolation)
          this.#create(name, next, agent, server.subscriptions).start();
        this.#listsChanged(name, agent);
      }
      for (const [agent, ofAgent] of actors) {
        if (next?.settings.isolation === 'actor') next.actors.set(agent, ofAgent);
        else ofAgent.close();
        if (!isSame(agent)) for (const own of ofAgent.all) own.replace();
      }
    }
    for (const [name, upstream] of this.#upstreams) {
      if (!earlier.has(name)) this.#listsChanged(name, undefined);
      if (this.#isShared(upstream) && upstream.servers.size === 0) this.#create(name, upstream, undefined).start();
    }
  }

  /** Stops the processes and connections of agents that are gone. */
  keepAgents(exists: (agent: string) => boolean): void {
    for (const { servers, actors } of this.#upstreams.values()) {
      for (const [agent, server] of servers) {
        if (agent === undefined || exists(agent)) continue;
        servers.delete(agent);
        actors.get(agent)?.close();
        actors.delete(agent);
        this.#retire(server);
      }
    }
  }

  /** The upstream as this agent meets it. One of its own starts with its first request. */
  server(name: string, agent: Pick<Agent, 'name'>): UpstreamServer {
    const upstream = this.#upstreams.get(name);
    if (!upstream) throw new RpcError(codes.invalidParams, `There is no upstream named ${name}`);
    const owner = this.#isShared(upstream) ? undefined : agent.name;
    return upstream.servers.get(owner) ?? this.#create(name, upstream, owner);
  }

  /** Who says what the upstream offers: the caller's own server if it has one, so that asking starts no other. */
  lister(name: string, agent: Agent, caller: Caller): UpstreamServer {
    return this.#upstreams.get(name)?.actors.get(agent.name)?.find(caller)?.server ?? this.server(name, agent);
  }

  /** The agent's server, and each of its actors' that the caller has used. */
  serving(name: string, agent: Agent, caller: Caller): UpstreamServer[] {
    const actors = this.#upstreams.get(name)?.actors.get(agent.name);
    const found = actors?.find(caller);
    const used = actors?.all.filter((own) => own === found || own.serves(caller)) ?? [];
    return [this.server(name, agent), ...used.map(({ server }) => server)];
  }

  /** With `isolation: actor`, the caller's own server. Otherwise nothing: its agent's is to be used. */
  borrow(name: string, agent: Agent, caller: Caller, isToolCall: boolean): Promise<Borrowed> | undefined {
    const upstream = this.#upstreams.get(name);
    if (!caller.actor || upstream?.settings.isolation !== 'actor') return undefined;
    const actors = upstream.actors.get(agent.name) ?? this.#createActors(name, upstream, agent);
    const found = isToolCall ? undefined : actors.find(caller);
    return actors.borrow(found?.actor ?? caller.actor.name, caller.session);
  }

  /** The actor's last calls went to a server of another process, so its next is told that their state is gone. */
  actorMoved(name: string, agent: Agent, actor: string, cause: string): void {
    const upstream = this.#upstreams.get(name);
    if (upstream?.settings.isolation !== 'actor') return;
    (upstream.actors.get(agent.name) ?? this.#createActors(name, upstream, agent)).lose(actor, cause);
  }

  sessionEnded(agent: Agent, session: Actor): void {
    for (const { actors } of this.#upstreams.values()) actors.get(agent.name)?.sessionEnded(session);
  }

  /** Resolves when every upstream that is starting has come up or failed. */
  async started(): Promise<void> {
    const starting = this.#servers().filter(({ health }) => health.state === 'starting');
    await Promise.allSettled(starting.map((server) => server.ready()));
  }

  health(): UpstreamHealth[] {
    return [...this.#upstreams].flatMap(([name, { servers, actors }]): UpstreamHealth[] => {
      if (servers.size === 0) return [{ name, state: 'idle', restarts: 0 }];
      return [...servers].map(([agent, server]) => ({
        name,
        agent,
        ...healthWith(server, agent === undefined ? undefined : actors.get(agent)),
      }));
    });
  }

  /** Ends every process and connection. Calls that are still open are lost. */
  async close(): Promise<void> {
    for (const { actors } of this.#upstreams.values()) for (const ofAgent of actors.values()) ofAgent.close();
    const servers = [...this.#servers(), ...this.#retiring];
    this.#upstreams = new Map();
    await Promise.all(servers.map((server) => server.close()));
  }

  #isShared({ settings }: Upstream): boolean {
    return settings.isolation === 'shared' && !this.options.inheritEnvironment;
  }

  #servers(): UpstreamServer[] {
    return [...this.#upstreams.values()].flatMap(({ servers }) => [...servers.values()]);
  }

  #create(
    name: string,
    upstream: Upstream,
    agent: string | undefined,
    subscriptions = new Subscriptions(),
  ): UpstreamServer {
    const server = this.#build(name, upstream.settings, agent, subscriptions);
    upstream.servers.set(agent, server);
    return server;
  }

  #createActors(name: string, upstream: Upstream, agent: Agent): ActorServers {
    const settings = (): UpstreamSettings => (this.#upstreams.get(name) ?? upstream).settings;
    const actors = new ActorServers({
      name,
      settings,
      create: (own, subscriptions) => {
        const server = this.#build(name, settings(), agent.name, subscriptions, own);
        // A client sets its log level before it has a server of its own.
        server.wantLogs(this.server(name, agent).logLevel);
        return server;
      },
      retire: (server) => this.#retire(server),
      holders: () => this.holders(name, agent.name),
    });
    upstream.actors.set(agent.name, actors);
    return actors;
  }

  #build(
    name: string,
    settings: UpstreamSettings,
    agent: string | undefined,
    subscriptions: Subscriptions,
    own?: OwnServer,
  ): UpstreamServer {
    const log = this.options.log.child({ upstream: name, agent, actor: own?.actor });
    const { dataDir } = this.options;
    const inForce = effective(settings, agent);
    // In local mode a shared upstream has an agent too.
    const owner = settings.isolation === 'shared' ? undefined : agent;
    const signIn =
      dataDir !== undefined && settings.url !== undefined
        ? new UpstreamSignIn({ dataDir, upstream: name, agent: owner, settings: inForce, log })
        : undefined;
    const server: UpstreamServer = new UpstreamServer({
      name,
      agent,
      actor: own?.actor,
      subscriptions,
      context: { ...this.options, log, clock: systemClock, settings: inForce, signIn },
      owner: (method) => {
        const client = agent === undefined ? undefined : this.audience?.owner(name, agent, method, own?.serves);
        return client && own ? own.asking(client, method) : client;
      },
      notified: (method, params) => {
        this.audience?.announce({ upstream: name, agent, isFor: own?.serves, method, params });
        if (method === 'notifications/tools/list_changed') this.onToolsChanged(server);
      },
    });
    return server;
  }

  #retire(server: UpstreamServer): void {
    this.#retiring.add(server);
    void server.retire().then(() => this.#retiring.delete(server));
  }

  #listsChanged(upstream: string, agent: string | undefined): void {
    for (const { method } of listChanges) this.audience?.announce({ upstream, agent, method, params: {} });
  }
}
