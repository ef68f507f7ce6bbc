import { type AuditSettings } from '../audit/settings.js';
import type { Clock } from '../base/clock.js';
import { Semaphores } from '../base/semaphores.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Want } from '../ledger/resource.js';
import type { Viewer } from '../ledger/views.js';
import type { Differ } from '../merge/differ.js';
import type { Guard } from '../policy/guard.js';
import type { Access, Actor, Agent, Handler, Reply, Route, Tool, ToolCall } from '../protocol/call.js';
import { unresolvedAdvice } from '../protocol/refusal.js';
import { noRules } from '../rules/load.js';
import type { Rulebook } from '../rules/rulebook.js';
import { lostStateAdvice, outdatedNotice } from './answers.js';
import type { ContentCache } from './content-cache.js';
import type { BeforeForward, Events } from './events.js';
import { type Hooked, OpenCall } from './open-call.js';
import { type RecheckSettings } from './recheck.js';
import { AnswerBudget, EqualCalls } from './repeats.js';
import { GivenTurns } from './turns.js';
import { Warnings } from './warnings.js';
import { WorkingSets } from './working-sets.js';

/** One upstream's rules, and the scope that their names belong to. */
export interface ScopedRules extends RecheckSettings {
  readonly rules: Rulebook;
  readonly scope: string;
  readonly onStale?: 'refuse' | 'explain' | 'merge' | undefined;
  /** Set unless a stale write is plainly refused. */
  readonly turnMs?: number | undefined;
}

/** A tool that the gateway answers itself. It is listed with each upstream's tools, and is under policy as they are. */
export interface OwnTool {
  readonly definition: Tool;
  answer(call: ToolCall, open: OpenCall, ledger: Ledger): Promise<Reply>;
}

/** All that a reload replaces. A call keeps the one that it arrived under. */
export interface CallConfig {
  readonly guard: Guard;
  readonly policyDigest?: string | undefined;
  readonly upstreams: ReadonlyMap<string, ScopedRules>;
  readonly ownTools?: ReadonlyMap<string, OwnTool>;
  /** Whether agents can reserve, and are told what else has changed. */
  readonly agentTools?: boolean | undefined;
  readonly contents: ContentCache;
  readonly callLimitMs: number;
  readonly audit: AuditSettings;
}

/** What lasts for as long as the process does. */
export interface CallPathOptions {
  readonly ledger: Ledger;
  readonly clock: Clock;
  readonly events: Events;
  readonly differ: Differ;
  readonly beforeForward?: BeforeForward | undefined;
}

/** What the open calls of a process share, in its memory. */
export interface SharedState {
  readonly diskTurns: Semaphores;
  readonly givenTurns: GivenTurns;
  readonly answerBudget: AnswerBudget;
  readonly equalCalls: EqualCalls;
  readonly workingSets: WorkingSets;
}

const loggedNameLength = 1024;
/** How often a call is claimed, if it is merged, or its paths lead elsewhere each time that it is granted. */
const mostClaims = 12;

function ignore(): void {}

/** The one path that every call takes, whatever its transport or protocol era. */
export class CallPath implements Handler {
  readonly warnings = new Warnings();
  #open = 0;
  readonly #onIdle: (() => void)[] = [];
  #stopping = false;
  readonly workingSets: WorkingSets;
  readonly #shared: SharedState;
  /** The scopes in which each session has claimed a `release` hold. */
  readonly #heldIn = new WeakMap<Actor, Set<string>>();

  constructor(
    private readonly options: CallPathOptions,
    public config: CallConfig,
  ) {
    this.workingSets = new WorkingSets(options.ledger);
    this.#shared = {
      diskTurns: new Semaphores(1),
      givenTurns: new GivenTurns(options.ledger),
      answerBudget: new AnswerBudget(),
      equalCalls: new EqualCalls(),
      workingSets: this.workingSets,
    };
  }

  /** Authorise, name the resources, claim, recheck, forward, settle. */
  async #run(open: OpenCall): Promise<Reply> {
    const { call, config, upstream } = open;
    const loss = call.server.takeLoss?.();
    if (loss !== undefined) return open.verdicts.refuse('unavailable', lostStateAdvice(call.upstream, loss));

    call.trace?.step('policy');
    const authorisation = await config.guard.authorise(call, open);
    this.options.events.emit('authorised', call, authorisation);
    if (authorisation.kind === 'answer') return { answer: authorisation.answer };
    if (authorisation.kind === 'replay') return authorisation.reply;
    if (authorisation.kind === 'refuse') {
      return open.verdicts.refuse(authorisation.reason, authorisation.advice, authorisation.approval);
    }

    open.verdicts.approval = authorisation.approval;
    const ownTool = config.ownTools?.get(call.tool);
    call.trace?.step(ownTool ? 'tool' : 'rules');
    if (ownTool) return ownTool.answer(call, open, this.options.ledger);

    let plan = await open.naming.plan();
    for (let claims = 0; ; claims++) {
      if (plan.unresolved !== undefined) return open.verdicts.refuse('unresolved', unresolvedAdvice(plan.unresolved));
      if (plan.wants.length === 0) return open.read(plan);
      if (this.#stopping) return open.verdicts.unavailable('it is stopping');
      if (claims === mostClaims) return open.verdicts.unavailable('its path keeps moving');

      const claimed = await open.claim(plan);
      const checked = 'grant' in claimed ? ((await open.recheck(plan, claimed.grant)) ?? claimed) : claimed;
      if ('reply' in checked) return checked.reply;
      if ('again' in checked) {
        plan = checked.again;
        continue;
      }

      const answer = await open.forward(plan, checked.grant);
      const noticing = this.noticeOutdated(call, upstream.scope, plan.wants);
      const reply = await open.settle(plan, answer, checked.verdict);
      if (noticing) await noticing;
      if (call.actor?.session && plan.wants.some(({ hold }) => hold === 'release')) {
        await this.tieToStream(call.agent, call.actor, upstream.scope);
      }
      return reply;
    }
  }

  streamChanged(agent: Agent, actor: Actor): void {
    for (const scope of this.#heldIn.get(actor) ?? []) void this.tieToStream(agent, actor, scope);
  }

  /** Has a writer told, with its result, which of the other things that it has read have changed. */
  noticeOutdated(writer: Viewer, scope: string, wants: readonly Want[]): Promise<void> | undefined {
    if (!this.config.agentTools) return undefined;
    return this.workingSets.notice(writer, scope, wants).then((views) => {
      if (views.length > 0)
        this.warnings.add({ agent: writer.agent.name, actor: writer.actor?.name }, outdatedNotice(views));
    });
  }

  /** A session's kept holds and reservations keep its siblings out only while it has a stream open. */
  tieToStream(agent: Agent, actor: Actor, scope: string): Promise<unknown> {
    this.#heldIn.set(actor, (this.#heldIn.get(actor) ?? new Set<string>()).add(scope));
    const open = actor.session?.isStreaming === true;
    return this.options.ledger.run({ type: 'stream', scope, agent: agent.name, actor: actor.name, open }).catch(ignore);
  }

  mark(): number {
    return this.options.ledger.views.mark();
  }

  async call(call: ToolCall): Promise<Reply> {
    const { config, options } = this;
    const upstream = config.upstreams.get(call.upstream);
    const open = this.open(call, upstream ?? { rules: noRules, scope: call.upstream });
    this.#open++;
    try {
      // Any call at all, even one that is about to be refused, ends the holds that its agent had completed.
      const releasing = this.#releaseCompleted(call.agent.name);
      const reply = await (upstream ? this.#run(open) : open.verdicts.unavailable('its upstream has been removed'));
      if (releasing) await releasing;
      const { verdict } = reply;
      const isWrite = verdict !== undefined && (verdict.resource !== undefined || (await open.naming.isWrite()));
      open.replying();
      options.events.emit('answered', call, reply, open.verdicts.elapsedMs, isWrite);
      const answer = this.warnings.addedTo(reply.answer, call.agent.name, call.actor?.name);
      return answer === reply.answer ? reply : { ...reply, answer };
    } catch (error) {
      await open.abort();
      throw error;
    } finally {
      if (--this.#open === 0) while (this.#onIdle.length > 0) this.#onIdle.pop()?.();
    }
  }

  /** For a hook or a reservation, whose hold is in the store alone, so that a stop need not wait for it. */
  open(call: ToolCall, upstream: ScopedRules, hooked?: Hooked): OpenCall {
    return new OpenCall(this.options, this.config, upstream, call, this.#shared, hooked);
  }

  get isStopping(): boolean {
    return this.#stopping;
  }

  async listTools(route: Route): Promise<readonly Tool[]> {
    const { guard, upstreams } = this.config;
    const rules = upstreams.get(route.upstream)?.rules ?? noRules;
    const tools = await guard.listTools(route);
    this.options.events.emit('listed', route.upstream, rules, tools);
    return tools.map((tool) => rules.describe(tool));
  }

  offers(route: Route, tool: string): boolean {
    return this.config.guard.offers(route, tool);
  }

  shows(route: Route, access: Access): boolean {
    return this.config.guard.shows(route, access);
  }

  async refuses(route: Route, access: Access): Promise<string | undefined> {
    const authorisation = await this.config.guard.authoriseAccess(route, access);
    this.options.events.emit('accessAuthorised', route, access, authorisation);
    const refused = authorisation.kind === 'refuse' ? authorisation : undefined;
    this.options.ledger.auditWriter.note({
      kind: refused ? 'refusal' : 'read',
      agent: route.agent.name,
      upstream: route.upstream,
      decision: refused ? 'deny' : 'allow',
      reason: refused?.reason,
      detail: `${access.kind} ${access.name.slice(0, loggedNameLength)}`,
    });
    return refused && `DENIED by Ringlock (${refused.reason}). ${refused.advice}`;
  }

  /** Refuses new writes and empties the queues. Resolves when no call is open, counting those whose agent has left. */
  async stop(): Promise<void> {
    this.#stopping = true;
    this.options.ledger.abandonAll();
    if (this.#open > 0) await new Promise<void>((resolve) => this.#onIdle.push(resolve));
  }

  /** If the store fails, the holds stay complete, and the next call or their grace ends them. */
  #releaseCompleted(agent: string): Promise<unknown> | undefined {
    const { ledger, events } = this.options;
    return ledger.moveOn(agent)?.then((released) => events.emit('released', agent, released), ignore);
  }
}
