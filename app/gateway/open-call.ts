import { keptArguments } from '../audit/settings.js';
import { messageOf } from '../base/error.js';
import {
  type CallInfo,
  type Claim,
  type Claimant,
  type Decision,
  type Denial,
  type Finished,
  type Grant,
  type Lease,
  type Outcome,
  type Question,
  type Replay,
  type ReservationTerms,
  type Results,
  type Settle,
  settlement,
} from '../ledger/commands.js';
import type { Basis } from '../ledger/ledger.js';
import type { ResourceName, Want } from '../ledger/resource.js';
import type { Seen, Snapshot } from '../ledger/views.js';
import type { Touched } from '../policy/authorisation.js';
import type { Answer, Answered, CallSource, Permit, Reply, ToolCall } from '../protocol/call.js';
import { resultOf } from '../protocol/rpc.js';
import type { Verdict } from '../protocol/verdict.js';
import { displayName } from '../rules/names.js';
import { type Plan, planOf, type View } from '../rules/rulebook.js';
import { contentOf, type Keep, snapshotsOf, writtenDigest } from '../rules/snapshots.js';
import { beyondHolder } from './access.js';
import { decodeAnswer, encodeAnswer, mergeNote, unknownOutcome, withText } from './answers.js';
import type { CallConfig, CallPathOptions, ScopedRules, SharedState } from './call-path.js';
import { Conflict } from './conflict.js';
import type { ResourceDecision } from './events.js';
import { Naming, namesIn } from './naming.js';
import { PendingViews } from './pending-views.js';
import { withNotes } from './read-notes.js';
import { type Look, lookUpstream, Recheck } from './recheck.js';
import { wasRejected } from './rejection.js';
import { readingCalls } from './remedy.js';
import { Repeat } from './repeats.js';
import { noteWrite, queryResultOf, SecondLook } from './second-look.js';
import { Verdicts } from './verdicts.js';

/** What differs for a tool that its client runs, and that a hook reports. */
export interface Hooked {
  readonly lease: Lease;
  /** The client's own way to read a file. */
  readonly reader: string;
  readonly look: Look;
  readonly anySession: Claimant['anySession'];
}

const lapsed = "this gateway's heartbeat has lapsed";

/** A call that may not be forwarded ends with the agent's reply, or claims again: its path has moved, or it was merged. */
type Stopped = { readonly reply: Reply } | { readonly again: Plan };
type Claimed = { readonly grant: Grant; readonly verdict: Verdict } | Stopped;

type Asking = Pick<Claim, 'mayMerge' | 'reserve' | 'replayOnly'>;

/** How often a claim asks the policy about reservations that keep appearing. After that they all keep it out. */
const mostQuestions = 4;

/** One call from its arrival to its reply. `CallPath` puts these steps in order. */
export class OpenCall {
  readonly naming: Naming;
  readonly verdicts: Verdicts;
  readonly #repeat: Repeat;
  /** Only the reads answered before this mark can have informed the call. */
  readonly #mark: number;
  readonly #pending: PendingViews;
  /** For each want, the view that its claim was judged by. */
  #seen: readonly (Seen | undefined)[] = [];
  #secondLook: SecondLook | undefined;
  #asAgentAfter: Claimant['asAgentAfter'];
  #recheck: Recheck | undefined;
  #conflictState: Conflict | undefined;
  /** What to record if a step throws while the call has a grant. */
  #unsettled: { readonly wants: readonly Want[]; readonly outcome: Outcome } | undefined;

  constructor(
    private readonly options: CallPathOptions,
    readonly config: CallConfig,
    readonly upstream: ScopedRules,
    readonly call: ToolCall,
    private readonly shared: SharedState,
    private readonly hooked?: Hooked,
  ) {
    this.naming = new Naming(options, upstream, call, shared.diskTurns);
    this.#mark = call.mark ?? options.ledger.views.mark();
    this.verdicts = new Verdicts(options, config, upstream, call, this.naming.ofRefused, hooked?.reader);
    this.#repeat = new Repeat(options.ledger, shared.answerBudget, shared.equalCalls, call);
    this.#pending = new PendingViews(options.ledger, upstream, call);
  }

  get #info(): CallInfo {
    return this.verdicts.info;
  }

  /** A read claims nothing, waits for no disk, and ends if its agent cancels. */
  async read(plan: Plan): Promise<Reply> {
    const { server, tool, arguments: args, onCancel, trace } = this.call;
    this.options.events.emit('reading', this.call);
    const source = this.#aboutToSend(plan);
    const answer = await server.callTool(tool, args, { source, onCancel });
    trace?.answered(answer);
    if (plan.completions) await this.#complete(await plan.completions(answer));
    const views = plan.views?.(answer) ?? [];
    const trusted = views.length === 0 || !plan.detours || (await this.naming.linksStayed(plan, this.#pending.sent));
    if (trusted) this.#pending.see(plan, views);
    if (plan.isRepeatable && this.upstream.recheck) this.#pending.result = queryResultOf(this.call, answer, views);
    if (views.length > 0) this.verdicts.logRead(views.map(({ name }) => name));
    else this.verdicts.logFruitlessRead(namesIn(plan), answer);
    const noted = this.#afterRead(plan, answer, views);
    return { answer: (noted && (await noted)) ?? answer };
  }

  /** Keeps what a read showed. Gives its answer with the gateway's notes, if there are any. */
  #afterRead(plan: Plan, answer: Answer, views: readonly View[]): ReturnType<typeof withNotes> {
    const { call, upstream } = this;
    const keep = this.#keep;
    if ((upstream.recheck || keep) && views.length > 0) this.#pending.snapshots = snapshotsOf(plan, answer, call, keep);
    return withNotes({ ledger: this.options.ledger, upstream, call, plan }, answer);
  }

  async claim(plan: Plan): Promise<Claimed> {
    let decision: Exclude<Decision, Question>;
    let mayMerge = false;
    this.call.trace?.step('wait');
    try {
      let basis = this.#basisOf(plan);
      if (basis.seen[0]?.told && plan.wants[0]?.check !== 'none' && !this.#conflict.merged) {
        await this.#conflict.compare(plan, basis.seen[0]);
        basis = this.#basisOf(plan);
      }
      if (basis.parts)
        (this.#secondLook ??= new SecondLook(this.options.ledger, this.config.guard, this.upstream, this.call)).note(
          plan,
          basis,
        );
      mayMerge = this.#secondLook?.isPossible || (this.upstream.onStale === 'merge' && this.#conflict.mayMerge(plan));
      decision = await this.#askLedger(plan, this.#judged(plan, basis), { mayMerge });
    } catch (error) {
      return { reply: await this.verdicts.unavailable(`its store has failed (${messageOf(error)})`) };
    }

    switch (decision.kind) {
      case 'abandoned':
        return { reply: await this.verdicts.unavailable('its wait in the queue was cut short') };
      case 'deny': {
        const denial = decision;
        if (await this.#secondLook?.clears(denial)) return this.#again(plan);
        return this.#refuseOrMerge(plan, denial, () => {
          this.verdicts.report([{ ...this.verdicts.decisionOn(plan, denial), denial }]);
          return mayMerge && denial.reason === 'stale'
            ? this.verdicts.certifyOpinion(denial, denial, false)
            : this.#info.call;
        });
      }
      case 'replay':
        return { reply: this.#replayed(plan, decision) };
      case 'grant':
        this.#unsettled = { wants: plan.wants, outcome: 'withdrawn' };
        return (plan.route !== undefined && (await this.#nameAgain(plan))) || this.#granted(plan, decision);
    }
  }

  /** Claims these resources for the actor's later writes. The reply's answer is of use only if it is a refusal. */
  async reserve(names: readonly ResourceName[], waitSeconds: number, reserve: ReservationTerms): Promise<Reply> {
    const plan = planOf(
      names.map((name) => ({ name, hold: 'call', tree: true, check: 'none', changes: true })),
      waitSeconds,
    );
    const decision = await this.#askLedger(plan, this.#basisOf(plan), { reserve });
    if (decision.kind === 'deny') return this.verdicts.denied(decision, this.#info.call);
    if (decision.kind !== 'grant') return this.verdicts.unavailable('its wait in the queue was cut short');
    return { answer: resultOf({}), verdict: this.verdicts.allowed(decision) };
  }

  /** For a call that has no approval: the ledger may give it the answer to an earlier call, and never a grant. */
  async findReplay(): Promise<Reply | undefined> {
    const plan = await this.naming.plan();
    if (plan.wants.length === 0) return undefined;
    const decision = await this.#askLedger(plan, this.#basisOf(plan), { replayOnly: true });
    if (decision.kind === 'deny') return this.verdicts.denied(decision, this.#info.call);
    return decision.kind === 'replay' ? this.#replayed(plan, decision) : undefined;
  }

  async touched(): Promise<Touched> {
    return { scope: this.upstream.scope, names: await this.naming.ofRefused() };
  }

  /** Stops the write if what it would replace has changed around the gateway. It then gives the grant back. */
  async recheck(plan: Plan, grant: Grant): Promise<Stopped | undefined> {
    const { call, upstream, config } = this;
    const { recheck, requireRead, scope, rules } = upstream;
    if (!recheck && !requireRead) return undefined;
    call.trace?.step('recheck');
    if (!requireRead && !this.#concernsSnapshots(plan)) return undefined;
    const { wants } = plan;
    // A move by this actor may have ended while the call waited, and brought a view along.
    const { seen } = this.#judged(plan, this.#basisOf(plan));
    this.#seen = seen.map((now, at) => (now && now.number > (this.#seen[at]?.number ?? -1) ? now : this.#seen[at]));
    this.#recheck = new Recheck({
      recheck,
      requireRead,
      wants,
      seen: this.#seen,
      // Even after a merge, what the actor knows is what it sent.
      written: writtenDigest(plan, call.arguments, this.#keep),
      snapshots: (name) =>
        plan.exactNames(name).flatMap((exact) => this.options.ledger.views.snapshots(call, scope, exact)),
      look: this.hooked?.look ?? this.#whileGranted(grant, lookUpstream(call, plan, rules, config.guard, this.#keep)),
    });
    const denial = await this.#recheck.before(grant);
    if (!denial) return undefined;
    const isStale = denial.reason === 'stale' && upstream.turnMs !== undefined;
    const settled = await this.#record(wants, 'withdrawn', undefined, 'it did not pass its recheck', { isStale });
    const refused = settled && 'turnMs' in settled ? { ...denial, turnMs: settled.turnMs } : denial;
    return this.#refuseOrMerge(plan, refused, () => this.verdicts.certifyOpinion(refused, refused));
  }

  /**
   * Runs a granted call to its end, whatever its agent does meanwhile. Past `call_limit` its outcome is unknown, unless
   * it has not left yet, and then it never will.
   */
  forward(plan: Plan, grant: Grant): Promise<Answer> {
    const { server, tool } = this.call;
    const args = this.#conflictState?.merged?.arguments ?? this.call.arguments;
    const { clock, ledger } = this.options;
    const { callLimitMs } = this.config;
    const deadline = clock.now() + callLimitMs;
    const overdue = `call_limit, ${callLimitMs / 1000} s, has passed`;
    let ended: string | undefined;
    const permit: Permit = {
      sent: 0,
      refusal() {
        const now = clock.now();
        if (now >= ledger.forwardBy(grant)) return lapsed;
        return now >= deadline ? overdue : ended;
      },
    };

    this.#unsettled = { wants: plan.wants, outcome: 'unknown' };
    this.#noteWrite(1);
    const source = this.#aboutToSend(plan);
    return new Promise((resolve) => {
      const cancel = clock.after(callLimitMs, () => {
        ended = overdue;
        resolve({ kind: 'lost', sent: permit.sent > 0, cause: overdue });
      });
      void server.callTool(tool, args, { source, permit }).then((answer) => {
        cancel();
        if (ended === undefined) resolve(answer);
        else if (answer.kind !== 'lost') void this.#record(plan.wants, plan.outcome(answer), answer, 'a late answer');
        ended ??= 'its call has ended';
      });
    });
  }

  /** Stores the outcome before the agent is answered, so that the ledger knows of any change that an agent knows of. */
  async settle(plan: Plan, answer: Answer, verdict: Verdict): Promise<Reply> {
    this.call.trace?.answered(answer);
    this.call.trace?.step('settle');
    if (answer.kind === 'lost') {
      // A read has no outcome to be in doubt of.
      if (!plan.writes) return this.#record(plan.wants, 'withdrawn', undefined, answer.cause).then(() => ({ answer }));
      if (answer.sent) await this.#afterWrite(plan, 'unknown');
      await this.#record(plan.wants, answer.sent ? 'unknown' : 'withdrawn', undefined, answer.cause);
      if (!answer.sent) return this.verdicts.unavailable(answer.cause);
      return { answer: unknownOutcome(verdict, answer.cause), verdict: { ...verdict, outcome: 'unknown' } };
    }
    let outcome = plan.outcome(answer);
    if (outcome === 'failure' && (await wasRejected(this.call, answer))) outcome = 'not_applied';
    // What the actor knew of a move's source goes with it, before the recheck finds the source gone.
    const carried = plan.move && this.#seen[0]?.snapshot && { ...this.#seen[0].snapshot };
    const written = await this.#afterWrite(plan, outcome);
    const merged = outcome === 'success' ? this.#conflictState?.merged : undefined;
    const note = merged?.told && (() => mergeNote(displayName((plan.wants[0] as Want).name), merged.change));
    const given = (note && withText(answer, note)) ?? answer;
    const unheard = outcome === 'not_applied' || !plan.writes ? undefined : this.#repeat.keep(this.#info, plan, given);
    const moved = await this.#record(plan.wants, outcome, answer, undefined, { unheard });
    this.#noteWrite(0);
    if (moved && 'number' in moved && plan.move) {
      const move = { ...plan.move, ...moved, mark: this.#mark, snapshot: carried };
      this.options.ledger.moves.note(this.call, this.upstream.scope, move);
    }
    if (plan.completions) await this.#complete(await plan.completions(answer));
    const views = [...(plan.views?.(answer) ?? [])];
    // An actor knows what it has written whole.
    if (outcome === 'success' && contentOf(plan, this.call.arguments) !== undefined) {
      const { name } = plan.wants[0] as Want;
      views.push({ name });
      this.#pending.snapshots = written && new Map([[name, written]]);
      if (merged) this.#pending.tell(name, merged);
    }
    this.#pending.see(plan, views);
    if (!plan.writes) return { answer: (await this.#afterRead(plan, answer, views)) ?? answer, verdict };
    return { answer: given, verdict: this.#conflictState?.merged ? { ...verdict, merged: true } : verdict };
  }

  /** Settles a hooked tool, whichever gateway granted it. If the store fails, this rejects and the lease ends it. */
  async finish(plan: Plan, outcome: Outcome, detail?: string): Promise<Finished> {
    const { ledger } = this.options;
    const { wants, exactNames } = plan;
    await this.#afterWrite(plan, outcome);
    const { observed } = ledger.basisOf(this.#mark, this.call, this.upstream.scope, wants, exactNames);
    const { key } = (this.hooked as Hooked).lease;
    const { turnMs } = this.upstream;
    return ledger.run({ ...this.#info, type: 'finish', key, wants, observed, outcome, turnMs, detail });
  }

  /** The reply is about to go out. */
  replying(): void {
    this.#repeat.end();
    this.#pending.give(this.config.agentTools ? this.shared.workingSets : undefined);
  }

  /** A step has thrown. A grant that stayed running would block its resources for as long as this process lives. */
  async abort(): Promise<void> {
    this.#repeat.end();
    const unsettled = this.#unsettled;
    if (unsettled) await this.#record(unsettled.wants, unsettled.outcome, undefined, 'an error in the gateway');
  }

  /** Something may have moved while the call waited. If not, its holds now keep all that its names depend on. */
  async #nameAgain(plan: Plan): Promise<Claimed | undefined> {
    const renamed = await this.naming.planAgain(this.config.callLimitMs);
    if (renamed?.route === plan.route) return undefined;
    const cause = renamed ? 'its path now leads elsewhere' : 'its path could not be looked up in time';
    await this.#record(plan.wants, 'withdrawn', undefined, cause);
    if (!renamed) return { reply: await this.verdicts.unavailable(cause) };
    this.#conflictState?.forgetMerge();
    return this.#again(renamed);
  }

  #again(plan: Plan): Stopped {
    this.verdicts.renewId();
    return { again: plan };
  }

  get #conflict(): Conflict {
    const { ledger, differ } = this.options;
    const { contents, guard } = this.config;
    const isMergeable = !this.verdicts.approval && !this.hooked;
    return (this.#conflictState ??= new Conflict(
      { ledger, differ, contents, guard },
      this.upstream,
      this.call,
      isMergeable,
    ));
  }

  /** Set where a stale write needs the text of its view. */
  get #keep(): Keep | undefined {
    return this.upstream.turnMs === undefined ? undefined : this.config.contents.keep;
  }

  #basisOf({ wants, exactNames, readSets }: Plan): Basis {
    return this.options.ledger.basisOf(this.#mark, this.call, this.upstream.scope, wants, exactNames, readSets);
  }

  /** Another upstream of the scope may have told the actor of a change, whatever this one's `on_stale` is. */
  #judged({ wants }: Plan, basis: Basis): Basis {
    const isPlain = this.upstream.turnMs === undefined && !basis.seen.some((seen) => seen?.told);
    return isPlain ? basis : this.#conflict.judge(wants, basis);
  }

  /** Under `on_stale`, a stale write is merged or is shown its change. `certify` is called only if it is refused. */
  async #refuseOrMerge(
    plan: Plan,
    denial: Denial,
    certify: () => string | Promise<string | undefined>,
  ): Promise<Stopped> {
    if (denial.turnMs !== undefined) this.shared.givenTurns.note({ ...this.#info, asAgentAfter: this.#asAgentAfter });
    const mayResolve = denial.reason === 'stale' && this.upstream.turnMs !== undefined && !this.hooked;
    const resolved = mayResolve ? await this.#conflict.resolve(plan, denial.resource) : undefined;
    if (resolved === 'merged') return this.#again(plan);
    const { clock } = this.options;
    const { upstream, call } = this;
    const remedy = { ...upstream, clock, guard: this.config.guard, call, plan, seen: this.#seen };
    const [certificate, readers] = await Promise.all([
      certify(),
      this.hooked ? undefined : readingCalls(remedy, denial),
    ]);
    if (resolved) {
      this.#pending.sent = resolved.number;
      this.#pending.see(plan, [{ name: denial.resource }]);
      this.#pending.tell(denial.resource, resolved);
    }
    return { reply: this.verdicts.denied(denial, certificate, readers, resolved?.change) };
  }

  /** Whether the write could outdate a snapshot, or give one. */
  #concernsSnapshots({ claimedBy }: Plan): boolean {
    return claimedBy[0]?.content !== undefined || this.options.ledger.views.hasSnapshots(this.upstream.scope);
  }

  /** Brings the actor's views up to date with its own write. For a whole write, gives the snapshot of the view that it is. */
  async #afterWrite(plan: Plan, outcome: Outcome): Promise<Snapshot | undefined> {
    if (outcome === 'not_applied' || outcome === 'withdrawn' || !this.#concernsSnapshots(plan)) return undefined;
    const content = contentOf(plan, this.call.arguments);
    const views = plan.wants
      .flatMap(({ name, changes }) => (changes ? plan.exactNames(name) : []))
      .flatMap((exact) => this.options.ledger.views.own(this.call, this.upstream.scope, exact));
    const isEdit = content === undefined && !plan.move;
    const current = isEdit ? views.filter(({ text, snapshot }) => text === snapshot?.digest) : [];
    // Whatever a failed merge has left, the actor has not seen it.
    const isUnseen = this.#conflictState?.merged && outcome !== 'success';
    const written = isUnseen ? undefined : await this.#recheck?.after(outcome);
    // An edit becomes part of the text that a later merge starts from, if that text was the present one. Any other
    // text lacks this write, which a refusal would then show as someone else's, to be made a second time.
    for (const view of views) {
      const digest = view.snapshot?.digest;
      view.text = current.includes(view) && digest !== view.text ? digest : undefined;
    }
    const keep = this.#keep;
    return written ?? (keep && content !== undefined ? { digest: keep(content), read: undefined } : undefined);
  }

  /** Once the gateway's heartbeat has lapsed, others may be writing, and what is found is not this call's own work. */
  #whileGranted(grant: Grant, look: Look): Look {
    const { clock, ledger } = this.options;
    return async (name, snapshot) => {
      const found = await look(name, snapshot);
      return clock.now() < ledger.forwardBy(grant) ? found : { failure: lapsed };
    };
  }

  async #askLedger(plan: Plan, basis: Basis, asking: Asking): Promise<Exclude<Decision, Question>> {
    const { agentTools, guard } = this.config;
    const beyond = agentTools && guard.isEnforcing ? new Map<string, Set<ResourceName>>() : undefined;
    for (let questions = 0; ; questions++) {
      const claim = this.#claimOf(plan, basis, asking, questions < mostQuestions ? beyond : undefined);
      if (!asking.replayOnly && plan.writes) this.shared.givenTurns.endElsewhere(claim);
      const decision = await this.options.ledger.claim(claim, this.call.onCancel).catch((error: unknown) => {
        this.#repeat.storeFailed();
        throw error;
      });
      if (decision.kind !== 'question') return decision;
      for (const held of decision.reservations)
        beyond?.set(held.call, await beyondHolder(guard, this.upstream.rules, this.call, held, plan.wants));
    }
  }

  #claimOf({ wants, writes, waitSeconds }: Plan, basis: Basis, asking: Asking, beyond: Claim['beyond']): Claim {
    const { turnMs } = this.upstream;
    // The fields are spelt out because every write comes here, and a spread is several times slower.
    const { call, scope, agent, actor, upstream, tool, arrived, argumentsDigest, traceId } = this.#info;
    const { seen, observed, former, asAgentAfter, guards } = basis;
    this.#seen = seen;
    this.#asAgentAfter = asAgentAfter;
    return {
      type: 'claim',
      call,
      scope,
      agent,
      actor,
      session: this.call.actor?.session && true,
      upstream,
      tool,
      arrived,
      argumentsDigest,
      traceId,
      wants,
      observed,
      former,
      asAgentAfter,
      guards,
      waitMs: waitSeconds * 1000,
      lease: this.hooked?.lease,
      anySession: this.hooked?.anySession,
      turnMs: asking.reserve ? undefined : turnMs,
      loadsOwn: turnMs !== undefined || this.config.agentTools,
      onlyReads: writes ? undefined : true,
      mayMerge: asking.mayMerge,
      forwardedDigest: this.#conflictState?.merged?.argumentsDigest,
      reserve: asking.reserve,
      beyond,
      replayOnly: asking.replayOnly,
      followsLost: this.hooked || asking.reserve ? undefined : this.#repeat.followsLost(this.#info),
      rulesDigest: this.upstream.rules.digest,
      policyDigest: this.config.policyDigest,
      approval: this.verdicts.approval,
      keptArguments: keptArguments(this.config.audit, this.call.arguments),
    };
  }

  /** Reports a grant, once `beforeForward` has had the last word on it. */
  async #granted(plan: Plan, grant: Grant): Promise<Claimed> {
    const { beforeForward, events } = this.options;
    if (!beforeForward && events.listenerCount('decided') === 0)
      return { grant, verdict: this.verdicts.allowed(grant) };
    const { wants } = plan;
    const granted = wants.map(({ name, changes }, at) => ({
      ...this.verdicts.decisionOn(plan, grant),
      resource: name,
      isAside: at > 0 && !changes,
      ...grant.parts[at],
    }));
    const decisions = beforeForward ? await beforeForward(granted) : granted;
    this.verdicts.report(decisions);
    if (!beforeForward) return { grant, verdict: this.verdicts.allowed(grant) };

    const last = decisions.at(-1) as ResourceDecision;
    const { denial } = last;
    const certificate = await this.verdicts.certifyOpinion(last, denial);
    if (!denial) return { grant, verdict: this.verdicts.allowed(last, certificate) };

    // A remote verifier cannot undo an approval. So raise the version of each resource that it approved, which
    // `not_applied` does, and leave the versions of the rest.
    const approved = decisions.length - 1;
    const why = 'the remote verifier did not agree';
    if (approved > 0) await this.#record(wants.slice(0, approved), 'not_applied', undefined, why);
    await this.#record(wants.slice(approved), 'withdrawn', undefined, why);
    return { reply: this.verdicts.denied(denial, certificate) };
  }

  /** `ahead`: how far its change is, at least, beyond the newest. */
  #noteWrite(ahead: number): void {
    const { ledger } = this.options;
    const { rules, scope } = this.upstream;
    if (rules.database?.hasUrl) noteWrite(ledger, this.call, scope, ledger.newest(scope) + ahead);
  }

  /** Gives the agent's request as the upstream is to get it. */
  #aboutToSend(plan: Plan): CallSource | undefined {
    if (plan.views ?? plan.completions ?? plan.claimedBy[0]?.content) {
      // A read of files counts from when their paths were looked up, since its names do.
      this.#pending.sent = this.naming.lookedUpAt ?? this.options.ledger.newest(this.upstream.scope);
    }
    // A call that waits for a build may take long, so it renews its agent's leases now as well as when it ends.
    if (plan.completions) void this.#complete([]);
    const { source, trace, upstream } = this.call;
    return source && trace ? { ...source, params: trace.forwarding(upstream, source.params) } : source;
  }

  /** If the store fails, the hold stands and the ledger goes on trying. The tool has run, so the agent is answered. */
  #record(
    wants: readonly Want[],
    outcome: Outcome,
    answer?: Answered,
    detail?: string,
    more?: Pick<Settle, 'unheard' | 'isStale'>,
  ): Promise<Results['settle']> {
    const kept = answer && wants.some(({ hold }) => hold === 'once') ? encodeAnswer(answer) : undefined;
    this.#unsettled = undefined;
    this.call.trace?.settled(outcome);
    let command = settlement(this.#info, wants, outcome, kept, detail);
    const { turnMs } = this.upstream;
    if (turnMs !== undefined || more?.unheard) {
      command = {
        ...command,
        ...more,
        turnMs,
        session: this.call.actor?.session && true,
        asAgentAfter: this.#asAgentAfter,
      };
    }
    return this.options.ledger.run(command).catch(() => null);
  }

  /** If the store fails, the holds stay as they were, and the agent's next such call completes them. */
  async #complete(names: readonly string[]): Promise<void> {
    const { agent, scope, call } = this.#info;
    const command = { type: 'complete', scope, agent, call, names, sent: this.#pending.sent } as const;
    this.options.events.emit('completed', agent, await this.options.ledger.run(command).catch(() => []));
  }

  #replayed(plan: Plan, replay: Replay): Reply {
    this.verdicts.report([this.verdicts.decisionOn(plan, replay)]);
    const answer = decodeAnswer(replay.answer);
    if (replay.of !== undefined) this.#repeat.replay({ ...this.#info, call: replay.of }, plan, answer);
    return { answer, verdict: { ...this.verdicts.allowed(replay), replayed: true } };
  }
}
