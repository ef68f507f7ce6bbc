import { LRUCache } from 'lru-cache';
import type { Recorder } from '../audit/entry.js';
import type { Alarms } from '../base/alarms.js';
import { messageOf } from '../base/error.js';
import { CheckBudget, OverBudget } from '../base/pattern.js';
import { Pins } from '../inventory/pins.js';
import type { Access, Route, Server, Tool, ToolCall } from '../protocol/call.js';
import { type JsonObject, member, stringify } from '../protocol/json.js';
import type { Records } from '../store/records.js';
import { type ApprovalRequest, Approvals, confirmTool } from './approvals.js';
import { type Authorisation, answer, type CallFacts, pass, type Refusal, refuse } from './authorisation.js';
import { type CheckedTool, type CheckedTools, checkTool, ToolCatalogue } from './catalogue.js';
import { requiringNothing, ruleViolation } from './constraints.js';
import { decideAccess, decideByStrictest, type Permission, possibleActions } from './decide.js';
import { CallHistories } from './history.js';
import { misfitWarnings } from './misfits.js';
import type { Policy } from './policy.js';
import { MemoryRateLimiter, type RateLimiter } from './rates.js';
import { rank, search, searchTool } from './relevance.js';
import type { UpstreamPolicy } from './settings.js';
import { shadowWarnings } from './shadows.js';
import { byStatement } from './sql.js';
import { twinKeys } from './twins.js';

/** What outlives a guard when the configuration is reloaded. */
export interface PolicyState {
  readonly approvals: Approvals;
  readonly pins: Pins;
  readonly rates: RateLimiter;
  readonly histories: CallHistories;
}

export function createPolicyState(records: Records, record: Recorder, alarms?: Alarms): PolicyState {
  return {
    approvals: new Approvals(records, record),
    pins: new Pins(records, record, alarms),
    rates: new MemoryRateLimiter(),
    histories: new CallHistories(),
  };
}

export interface GuardOptions extends PolicyState {
  readonly policy: Policy | undefined;
  readonly upstreams: Readonly<Record<string, UpstreamPolicy>>;
  /** The tools that the gateway answers itself. They are allowed unless a rule says otherwise. */
  readonly ownTools?: readonly Tool[];
  readonly record: Recorder;
  readonly log: { warn(message: string): void };
  /** What `listTools` gives has changed, for one agent or for all. */
  readonly onListChanged: (upstream: string, agent?: string) => void;
}

type Eventually<Value> = Value | Promise<Value>;

const maxFound = 10;
const maxPermissions = 100_000;

const driftRefusal = refuse(
  'drift',
  'The tool is new or its definition has changed, and no operator has accepted that yet ("ringlock drift"). ' +
    'Use another tool, or tell the user.',
);

/** Applies the pins and the policy. An internal error refuses the call: only `listTools` and `inspect` reject. */
export class Guard {
  /** Only for the upstreams where there is something to check. */
  readonly #catalogues = new Map<string, ToolCatalogue>();
  readonly #ownTools: ReadonlyMap<string, CheckedTool>;
  /** Remembered, so that a call does not walk the rules. */
  readonly #permissions = new LRUCache<
    string,
    { tool: CheckedTool; groups: readonly string[]; permission: Permission }
  >({ maxSize: maxPermissions, sizeCalculation: () => 1 });
  readonly #monitors: boolean;

  /** Reads the inventories, so it may throw a `UserError`. */
  constructor(private readonly options: GuardOptions) {
    const { policy, upstreams, ownTools = [], pins, log, onListChanged } = options;
    const warn = (message: string): void => log.warn(message);
    for (const [name, settings] of Object.entries(upstreams)) {
      const isPinned = settings.pin ?? (policy !== undefined || settings.inventory !== undefined);
      if (!policy && !isPinned && !settings.inventory && !settings.max_visible_tools) continue;
      const catalogue = new ToolCatalogue(name, settings, isPinned ? pins : undefined, warn, (tools) => {
        if (policy) misfitWarnings(policy, name, tools, Object.keys(upstreams).length === 1).forEach(warn);
      });
      this.#catalogues.set(name, catalogue);
    }
    this.#ownTools = new Map(ownTools.map((tool) => [tool.name, checkTool(tool, undefined, true, warn)]));
    this.#monitors = policy?.mode === 'monitor';
    if (policy) shadowWarnings(policy).forEach(warn);
    if (policy?.mode === 'monitor') log.warn(`${policy.file}: in monitor mode, the policy refuses nothing`);
    pins.onAccepted = (upstream) => {
      this.#catalogues.get(upstream)?.forget();
      onListChanged(upstream);
    };
  }

  /** Needs no promise for a tool that is known and needs no approval, which is nearly every call. */
  authorise(call: ToolCall, facts?: CallFacts): Eventually<Authorisation> {
    try {
      const reached = andThen(this.#authorise(call, facts), (found) => this.#unlessMonitoring(call, call.tool, found));
      return reached instanceof Promise ? reached.catch((error: unknown) => this.#failed(error)) : reached;
    } catch (error) {
      return this.#failed(error);
    }
  }

  async listTools(route: Route): Promise<readonly Tool[]> {
    const catalogue = this.#catalogueOf(route);
    const tools = await route.server.tools();
    const own = [...this.#ownTools.values()].filter(({ tool }) => this.offers(route, tool.name));
    if (!catalogue) return own.length === 0 ? tools : [...tools, ...own.map(({ tool }) => tool)];
    const known = await catalogue.check(tools, route.agent.name);
    const checked = known.drifted.size > 0 ? await catalogue.review(tools, route.agent.name) : known;
    const usable = this.#usable(route, catalogue, checked);
    const cap = catalogue.settings.max_visible_tools ?? Infinity;
    const isCapped = usable.length > cap;
    const shown = isCapped ? rank(usable, this.options.histories.of(route), catalogue).slice(0, cap) : usable;
    return [
      ...[...shown, ...own].map(({ tool }) => tool),
      ...(this.#mayNeedApproval(route, [...usable, ...own], catalogue) ? [confirmTool] : []),
      ...(isCapped ? [searchTool] : []),
    ];
  }

  /** Whether a call would pass with no approval. It counts against no rate, and is no part of any sequence. */
  async allows(call: ToolCall): Promise<boolean> {
    const { policy } = this.options;
    const checked = await this.#catalogueOf(call)?.check(await call.server.tools(), call.agent.name);
    if (!checked || this.#monitors) return true;
    const tool = checked.byName.get(call.tool);
    if (!tool || checked.drifted.has(call.tool)) return false;
    if (!policy) return true;
    const permission = await byStatement(this.#permission(policy, call, tool), call.arguments);
    return permission.action === 'allow' && !refusalOf(policy, permission, tool, call.arguments);
  }

  get isEnforcing(): boolean {
    return this.options.policy !== undefined && !this.#monitors;
  }

  /** Whether the agent may know of this tool of the gateway's own, on this upstream. */
  offers(route: Route, name: string): boolean {
    const tool = this.#ownTools.get(name);
    return tool !== undefined && (this.#monitors || !this.#says('deny', route, tool));
  }

  /**
   * The refusal that a call would get for the arguments that it has, whatever the rest were. Nothing is counted. With
   * `unlessAllowed`, a need for approval counts as one.
   */
  async denies(call: ToolCall, { unlessAllowed = false } = {}): Promise<Refusal | undefined> {
    const { policy } = this.options;
    if (!policy || this.#monitors) return undefined;
    const checked = await this.#catalogueOf(call)?.check(await call.server.tools(), call.agent.name);
    const tool = checked?.byName.get(call.tool);
    if (!tool) return deniedByPolicy(`the upstream has no ${call.tool} to judge it as`);
    const { rule, ...permission } = await byStatement(this.#permission(policy, call, tool), call.arguments);
    if (unlessAllowed && permission.action === 'confirm') return refuse('approval', 'It needs approval.');
    const partial = { ...permission, rule: rule && requiringNothing(rule) };
    return refusalOf(policy, partial, { ...tool, checkSchema: () => undefined }, call.arguments);
  }

  /** Compares a server's tools with the pins before anyone asks for them. `agent` is its owner, if it has one. */
  async inspect(upstream: string, server: Server, agent?: string): Promise<void> {
    await this.#catalogues.get(upstream)?.check(await server.tools(), agent);
  }

  shows({ agent, upstream }: Route, access: Access): boolean {
    const { policy } = this.options;
    try {
      return this.#monitors || !policy || decideAccess(policy, agent, upstream, access).action !== 'deny';
    } catch (error) {
      this.#failed(error);
      return false;
    }
  }

  async authoriseAccess(route: Route, access: Access): Promise<Authorisation> {
    try {
      return this.#unlessMonitoring(route, access, await this.#enforceOnAccess(route, access));
    } catch (error) {
      return this.#failed(error);
    }
  }

  #catalogueOf({ upstream }: Route): ToolCatalogue | undefined {
    const catalogue = this.#catalogues.get(upstream);
    if (!catalogue && this.options.policy) throw new Error(`the upstream ${upstream} is not configured`);
    return catalogue;
  }

  #authorise(call: ToolCall, facts?: CallFacts): Eventually<Authorisation> {
    const own = this.#ownTools.get(call.tool);
    if (own) return this.#enforce(call, own);
    const catalogue = this.#catalogueOf(call);
    if (!catalogue) return pass;
    return andThen(call.server.tools(), (tools) =>
      andThen(catalogue.check(tools, call.agent.name), (checked) =>
        checked.drifted.has(call.tool)
          ? catalogue
              .review(tools, call.agent.name)
              .then((fresh) => this.#authoriseAmong(call, catalogue, fresh, facts))
          : this.#authoriseAmong(call, catalogue, checked, facts),
      ),
    );
  }

  #authoriseAmong(
    call: ToolCall,
    catalogue: ToolCatalogue,
    checked: CheckedTools,
    facts?: CallFacts,
  ): Eventually<Authorisation> {
    const { policy, approvals, histories, record } = this.options;
    const { tool: name, upstream } = call;
    if (this.#isPolicyTool(name, catalogue)) {
      if (name === confirmTool.name && policy) return approvals.collect(call, policy.approval);
      return this.#search(call, catalogue, checked);
    }
    if (checked.drifted.has(name)) return driftRefusal;
    const tool = checked.byName.get(name);
    if (!tool) {
      // An unlisted tool would slip past the pins and the schema.
      const isChecked = policy !== undefined || catalogue.isPinned;
      return isChecked ? refuse('policy', 'The server lists no such tool. Use one that tools/list gives.') : pass;
    }

    const needsHistory = catalogue.hasTraces || catalogue.settings.max_visible_tools !== undefined;
    if (!needsHistory) return this.#enforce(call, tool, facts);
    const history = histories.of(call);
    const { last } = history;
    const isUnseen = catalogue.hasTraces && catalogue.timesTraced(name, last) === 0;
    const anomaly = isUnseen ? `no trace has ${name}${last === undefined ? '' : ` after ${last}`}` : undefined;
    return andThen(this.#enforce(call, tool, facts, anomaly), (authorisation) => {
      if (authorisation.kind !== 'pass' && !this.#monitors) return authorisation;
      history.called(name);
      if (anomaly) record({ kind: 'anomaly', agent: call.agent.name, upstream, tool: name, detail: anomaly });
      return authorisation;
    });
  }

  /** The policy's rules, then approval if it is needed, then its rates. `anomaly` says why a call is out of sequence. */
  #enforce(call: ToolCall, tool: CheckedTool, facts?: CallFacts, anomaly?: string): Eventually<Authorisation> {
    const { policy } = this.options;
    if (!policy) return pass;
    return andThen(byStatement(this.#permission(policy, call, tool), call.arguments), (permission) =>
      this.#enforceAs(policy, permission, call, tool, facts, anomaly),
    );
  }

  #enforceAs(
    policy: Policy,
    permission: Permission,
    call: ToolCall,
    tool: CheckedTool,
    facts?: CallFacts,
    anomaly?: string,
  ): Eventually<Authorisation> {
    const doubt = policy.unseen_sequences === 'confirm' ? anomaly : undefined;
    const refusal = refusalOf(
      policy,
      doubt && permission.action === 'allow' ? { ...permission, action: 'confirm' } : permission,
      tool,
      call.arguments,
    );
    if (refusal) return refusal;
    const why = doubt ?? (permission.action === 'confirm' ? permission.why : undefined);
    if (why === undefined) return this.#count(permission);
    const request = { agent: call.agent.name, upstream: call.upstream, tool: call.tool, arguments: call.arguments };
    if (this.#monitors || !facts) return this.#requireApproval(policy, permission, request, why, call);
    return facts.findReplay().then(async (reply) => {
      if (reply) return { kind: 'replay', reply };
      return this.#requireApproval(policy, permission, { ...request, touched: await facts.touched() }, why, call);
    });
  }

  #enforceOnAccess({ agent, upstream }: Route, access: Access): Eventually<Authorisation> {
    const { policy } = this.options;
    if (!policy) return pass;
    const permission = decideAccess(policy, agent, upstream, access);
    if (permission.action === 'deny') return deniedByPolicy(permission.why);
    if (permission.action === 'allow') return this.#count(permission);
    const [tool, key] = access.kind === 'resource' ? ['resources/read', 'uri'] : ['prompts/get', 'name'];
    const request = { agent: agent.name, upstream, tool, arguments: { [key]: access.name } };
    return this.#requireApproval(policy, permission, request, permission.why);
  }

  #requireApproval(
    policy: Policy,
    permission: Permission,
    request: ApprovalRequest,
    why: string,
    call?: ToolCall,
  ): Eventually<Authorisation> {
    // In monitor mode nobody is asked.
    if (this.#monitors) return refuse('approval', `It needs approval (${why}).`);
    return this.options.approvals.require(request, why, policy.approval, () => this.#count(permission), call);
  }

  /** Counts the call against its rates. */
  #count({ rates }: Permission): Eventually<Authorisation> {
    if (rates.length === 0) return pass;
    return andThen(this.options.rates.take(rates), (exceeded) => {
      if (!exceeded) return pass;
      const retry = `Retry in ${Math.ceil(exceeded.retryMs / 1000)} s.`;
      return refuse('rate', `The limit of ${exceeded.rate.perMinute} calls a minute is reached. ${retry}`);
    });
  }

  #permission(policy: Policy, { agent, upstream }: Route, tool: CheckedTool): Permission {
    const { name } = tool.tool;
    const key = `${upstream}/${name.length}/${name}${agent.name}`;
    const known = this.#permissions.get(key);
    // An agent that signs in may have other groups in its next token.
    const { groups } = agent;
    if (known?.tool === tool && known.groups.length === groups.length) {
      if (known.groups.every((group, at) => group === groups[at])) return known.permission;
    }
    let { permission } = decideByStrictest(
      policy,
      { agent, upstream, subject: 'tool', name },
      tool.risk,
      tool.keptTiers,
    );
    if (!permission.rule && this.#ownTools.has(name)) permission = { ...permission, action: 'allow' };
    this.#permissions.set(key, { tool, groups, permission });
    return permission;
  }

  /** Whether the policy denies every call of the tool, or wants approval for some. */
  #says(action: 'deny' | 'confirm', route: Route, tool: CheckedTool): boolean {
    const { policy } = this.options;
    if (!policy) return false;
    const possible = possibleActions(this.#permission(policy, route, tool));
    return action === 'deny' ? possible.every((each) => each === action) : possible.includes(action);
  }

  #mayNeedApproval(route: Route, tools: readonly CheckedTool[], catalogue: ToolCatalogue): boolean {
    const { policy } = this.options;
    if (!policy || this.#monitors) return false;
    return (
      (policy.unseen_sequences === 'confirm' && catalogue.hasTraces) ||
      (policy.risk_tier_defaults.read_only ?? policy.default_action) === 'confirm' ||
      policy.rules.some(({ subject, action }) => subject !== 'tool' && action === 'confirm') ||
      tools.some((tool) => this.#says('confirm', route, tool))
    );
  }

  /** Whether it is one of the two tools that policy answers itself: for approvals, and for searching. */
  #isPolicyTool(name: string, catalogue: ToolCatalogue): boolean {
    if (name === confirmTool.name) return this.options.policy !== undefined && !this.#monitors;
    return name === searchTool.name && catalogue.settings.max_visible_tools !== undefined;
  }

  /** The server's tools that this agent may know of. */
  #usable(route: Route, catalogue: ToolCatalogue, { byName, drifted }: CheckedTools): CheckedTool[] {
    return [...byName].flatMap(([name, tool]) => {
      if (this.#isPolicyTool(name, catalogue) || this.#ownTools.has(name)) return [];
      return this.#monitors || (!drifted.has(name) && !this.#says('deny', route, tool)) ? [tool] : [];
    });
  }

  #search(call: ToolCall, catalogue: ToolCatalogue, checked: CheckedTools): Authorisation {
    const query = member(call.arguments, 'query');
    if (typeof query !== 'string') return refuse('policy', 'Give a few keywords as the argument "query".');
    const found = search(this.#usable(call, catalogue, checked), query.slice(0, 1000)).slice(0, maxFound);
    const tools = found.map(({ tool }) => tool);
    const history = this.options.histories.of(call);
    for (const { name } of tools.toReversed()) history.touch(name);
    if (tools.length > 0) this.options.onListChanged(call.upstream, call.agent.name);
    return answer(stringify({ tools }), { tools });
  }

  /** In monitor mode, logs a refusal and lets the call through. */
  #unlessMonitoring({ agent, upstream }: Route, what: string | Access, authorisation: Authorisation): Authorisation {
    if (!this.#monitors || authorisation.kind !== 'refuse') return authorisation;
    const subject = typeof what === 'string' ? { tool: what.slice(0, 256) } : { resource: what.name.slice(0, 2048) };
    const { reason, advice } = authorisation;
    const detail = `monitor: ${advice}`;
    this.options.record({ kind: 'anomaly', agent: agent.name, upstream, ...subject, reason, detail });
    return pass;
  }

  #failed(error: unknown): Authorisation {
    this.options.log.warn(`a call could not be checked, and was refused: ${messageOf(error)}`);
    return refuse('unavailable', 'The gateway could not check the call against its policy. Retry in a moment.');
  }
}

/** Why a call is refused whatever anyone approves: by the permission, the pinned schema or the rule's constraints. */
export function refusalOf(
  policy: Policy,
  permission: Permission,
  tool: CheckedTool,
  args: JsonObject,
): Refusal | undefined {
  const { action, why, rule } = permission;
  if (action === 'deny') return deniedByPolicy(why);
  const budget = new CheckBudget(policy.max_check_steps);
  try {
    const misfit = tool.checkSchema(args, budget, rule);
    if (misfit)
      return refuse('policy', `The call does not fit the tool's schema: ${misfit}. Correct it and call again.`);
    const broken = rule && ruleViolation(rule, args, budget);
    if (broken) return refuse('policy', `Under the policy's ${why}, ${broken}. Do not try to get around that.`);
  } catch (error) {
    if (!(error instanceof OverBudget)) throw error;
    return refuse(
      'policy',
      `The call is refused, as ${error.message} (the policy's max_check_steps). Send less at once.`,
    );
  }
  const twins = action === 'confirm' && twinKeys(tool.tool, args);
  return twins ? ambiguous(twins) : undefined;
}

function ambiguous(twins: string): Refusal {
  return refuse(
    'policy',
    `Nobody can approve this call, since a server may take ${twins} for one argument. Give only one.`,
  );
}

function deniedByPolicy(why: string): Refusal {
  return refuse('policy', `The policy denies it (${why}). Do not retry it; if the task needs it, tell the user.`);
}

/** `then` that stays synchronous where the value is at hand. */
function andThen<Value, Next>(value: Eventually<Value>, next: (value: Value) => Eventually<Next>): Eventually<Next> {
  return value instanceof Promise ? value.then(next) : next(value);
}
