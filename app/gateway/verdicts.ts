import { type NewEntry, resourceFields } from '../audit/entry.js';
import { keptArguments } from '../audit/settings.js';
import type { CallInfo, Claim, Decided, Denial } from '../ledger/commands.js';
import type { Answer, Reply, ToolCall } from '../protocol/call.js';
import { digestOf } from '../protocol/digest.js';
import { unavailableAdvice } from '../protocol/refusal.js';
import type { Measurement, Reason, Verdict } from '../protocol/verdict.js';
import { displayName } from '../rules/names.js';
import type { Plan } from '../rules/rulebook.js';
import { denialAdvice, explanation, refusal } from './answers.js';
import type { CallConfig, CallPathOptions, ScopedRules } from './call-path.js';
import type { Shown } from './conflict.js';
import type { ResourceDecision } from './events.js';

const unmeasured: Measurement = { source: 'none' };

/** Tells what is decided about one call: to its agent, to the audit log and to the events' listeners. */
export class Verdicts {
  info: CallInfo;
  approval: Claim['approval'];

  constructor(
    private readonly options: CallPathOptions,
    private readonly config: CallConfig,
    private readonly upstream: ScopedRules,
    private readonly call: ToolCall,
    private readonly names: () => Promise<readonly string[]>,
    /** For a hooked tool: its client's own way to read a file. */
    private readonly reader?: string,
  ) {
    this.info = {
      call: options.clock.newId(),
      scope: upstream.scope,
      agent: call.agent.name,
      actor: call.actor?.name,
      upstream: call.upstream,
      tool: call.tool,
      arrived: options.clock.now(),
      argumentsDigest: digestOf(call.arguments),
      traceId: call.trace?.id,
    };
  }

  /** Each claim of a call has a certificate of its own. */
  renewId(): void {
    this.info = { ...this.info, call: this.options.clock.newId() };
  }

  get elapsedMs(): number {
    return Math.round((this.options.clock.now() - this.info.arrived) * 1000) / 1000;
  }

  logRead(names: readonly string[], more?: Partial<NewEntry>): void {
    this.options.ledger.auditWriter.note(this.#entry('read', { decision: 'allow', ...resourceFields(names), ...more }));
  }

  /** Logs a read that gave its agent no view of the `names` that it asked for, and says why. */
  logFruitlessRead(names: readonly string[], answer: Answer): void {
    if (answer.kind === 'lost')
      this.logRead(names, { outcome: answer.sent ? 'unknown' : 'withdrawn', detail: answer.cause });
    else this.logRead(names, names.length > 0 ? { outcome: 'failure' } : undefined);
  }

  /** Refuses a call for a reason that is not the ledger's. */
  async refuse(reason: Reason, advice: string, approval?: string, names?: readonly string[]): Promise<Reply> {
    const named = resourceFields(names ?? (await this.names()));
    const fields = { decision: 'deny', reason, detail: advice.split('\n')[0], measurement: unmeasured } as const;
    const certificate = await this.#certify('refusal', {
      ...fields,
      ...named,
      approval: approval ?? this.approval?.token,
    });
    const verdict: Verdict = {
      decision: 'deny',
      reason,
      actor: this.info.actor,
      approval,
      certificate,
      measurement: unmeasured,
    };
    return { answer: refusal(verdict, advice), verdict };
  }

  unavailable(cause: string): Promise<Reply> {
    return this.refuse('unavailable', unavailableAdvice(cause));
  }

  /** Certifies a decision that the ledger has not. One that came after the ledger's grant names that grant. */
  certifyOpinion(
    { resource, version, measurement }: Decided,
    denial: Denial | undefined,
    wasGranted = true,
  ): Promise<string | undefined> {
    const { reason, holder, holderActor: holder_actor, conflict, detail, outside, turnMs } = denial ?? {};
    const fields = { resource, version, measurement, reason, holder, holder_actor, conflict, detail };
    const entry = { ...fields, outside: outside && true, turn: turnMs === undefined ? undefined : true } as const;
    const { call } = this.info;
    if (wasGranted) return this.#certify('arbitration', { decision: denial ? 'deny' : 'allow', ...entry, call });
    return this.#certify('arbitration', { decision: 'deny', ...entry }, call);
  }

  decisionOn({ givenVersion }: Plan, { resource, version, measurement }: Decided): ResourceDecision {
    return { call: this.info.call, agent: this.info.agent, resource, version, givenVersion, measurement };
  }

  report(decisions: readonly ResourceDecision[]): void {
    this.options.events.emit('decided', this.call, decisions, this.elapsedMs);
  }

  allowed({ resource, version, measurement }: Decided, certificate = this.info.call): Verdict {
    return {
      decision: 'allow',
      actor: this.info.actor,
      resource: displayName(resource),
      version,
      certificate,
      measurement,
    };
  }

  denied(denial: Denial, certificate: string | undefined, calls?: readonly string[], change?: Shown): Reply {
    const { reason, version, holder, holderActor: holder_actor, measurement } = denial;
    const { agent, actor } = this.info;
    const outside = denial.outside && true;
    const resource = displayName(denial.resource);
    const verdict: Verdict = {
      decision: 'deny',
      reason,
      actor,
      resource,
      version,
      holder,
      holder_actor,
      outside,
      turn: denial.turnMs === undefined ? undefined : Math.ceil(denial.turnMs / 1000),
      certificate,
      measurement,
    };
    const tools = this.reader === undefined ? this.upstream.rules.readers(denial.resource) : [this.reader];
    // Another gateway of the ledger may have the tool where this one has not.
    const { agentTools, guard } = this.config;
    const mayReserve = denial.hold === 'reserved' && agentTools && guard.offers(this.call, 'ringlock_reserve');
    const ifStale = this.upstream.rules.ifStale(this.call.tool, denial.resource);
    const advice = change
      ? explanation(denial, agent, resource, change, calls?.[0])
      : denialAdvice(denial, agent, resource, { tools, calls, ifStale }, mayReserve);
    return { answer: refusal(verdict, advice), verdict };
  }

  #certify(kind: NewEntry['kind'], fields: Partial<NewEntry>, id?: string): Promise<string | undefined> {
    const entry = this.#entry(kind, {
      rules_sha256: this.upstream.rules.digest,
      policy_sha256: this.config.policyDigest,
      ...fields,
    });
    return this.options.ledger.auditWriter.record(entry, id);
  }

  #entry(kind: NewEntry['kind'], fields: Partial<NewEntry>): NewEntry {
    const { agent, actor, upstream, tool, scope, argumentsDigest, traceId } = this.info;
    return {
      kind,
      agent,
      actor,
      upstream,
      tool,
      scope,
      arguments_sha256: argumentsDigest,
      arguments: keptArguments(this.config.audit, this.call.arguments),
      latency_ms: this.elapsedMs,
      approval: this.approval?.token,
      operator: this.approval?.by,
      trace_id: traceId,
      ...fields,
    };
  }
}
