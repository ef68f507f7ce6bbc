// Coding clients' own file tools, in the ledger. The client runs the tool, between two events that its hook reports.
import assert from 'node:assert';
import type { IncomingMessage } from 'node:http';
import { LRUCache } from 'lru-cache';
import { systemClock } from '../base/clock.js';
import { messageOf } from '../base/error.js';
import { type Actors, actorWithId } from '../downstream/actors.js';
import { hookClients } from '../hooks/clients.js';
import type { FileReport, FileText } from '../hooks/files.js';
import { isRefusable, isWrite } from '../hooks/read.js';
import type { HookReply, HookReport } from '../hooks/report.js';
import type { Finished, Grant, Outcome } from '../ledger/commands.js';
import type { Ledger } from '../ledger/ledger.js';
import type { ResourceName } from '../ledger/resource.js';
import { absent, actorKey, type Viewer } from '../ledger/views.js';
import type { Refusal } from '../policy/authorisation.js';
import type { Agent, Answer, Reply } from '../protocol/call.js';
import { sha256 } from '../protocol/digest.js';
import { unresolvedAdvice } from '../protocol/refusal.js';
import type { Trace } from '../protocol/trace.js';
import type { Verdict } from '../protocol/verdict.js';
import { answerText } from '../rules/answers.js';
import { displayName, Unnameable } from '../rules/names.js';
import type { Plan } from '../rules/rulebook.js';
import type { Tracer } from '../tracing/tracer.js';
import type { Upstreams } from '../upstream/upstreams.js';
import { lateWriteWarning, overwrittenWarning } from './answers.js';
import type { CallPath } from './call-path.js';
import type { Events } from './events.js';
import {
  callOn,
  type FileGroup,
  FileGroups,
  isOnUpstream,
  machineGroup,
  NotShown,
  type PlacedFile,
  textOnUpstream,
} from './hook-files.js';
import { namesIn } from './naming.js';
import type { OpenCall } from './open-call.js';
import type { Found } from './recheck.js';

/** Tools whose second event has yet to come. One that is forgotten is settled as if by another gateway. */
const maxReads = 10_000;
const maxWrittenFiles = 10_000;
/** The share of a hook's time that a write may spend in the queue. The rest is for its recheck. */
const queueShare = 0.8;
/** Behind its own agent a write waits whatever `wait` says. It must be refused before a hook that fails open gives up. */
const ownQueueShare = 0.9;
/** Time for the client to find for itself that a patch does not fit, while nobody else can make it fit. */
const failingHoldMs = 2000;

/** Stands for a hooked tool's result, which never comes here. */
const noAnswer: Answer = { kind: 'result', bytes: Buffer.from('{}') };

/** One report, with who sent it. */
interface HookRequest extends Viewer {
  readonly agent: Agent;
  readonly report: HookReport;
  /** Names the client's tool call. */
  readonly key: string;
  /** Only the reads answered before this mark can have informed it. */
  readonly mark: number;
  readonly onCancel: (listener: () => void) => void;
  readonly trace: Trace | undefined;
}

/** What a write claims in one scope. */
interface ScopeClaim {
  readonly group: FileGroup;
  readonly plan: Plan;
  readonly open: OpenCall;
  /** What each file holds, for its recheck. */
  readonly found: Map<ResourceName, Found | undefined>;
  granted?: { readonly grant: Grant; readonly verdict: Verdict };
}

interface OpenWrite {
  /** With its files as they were under the hold, once they have been rechecked. */
  request: HookRequest;
  readonly claims: readonly ScopeClaim[];
  readonly lapses: number;
  /** Its holds have been given up without the event after its tool, which may yet come. */
  isClosed?: boolean;
}

export interface HooksOptions {
  readonly calls: CallPath;
  readonly ledger: Ledger;
  readonly upstreams: Upstreams;
  readonly actors: Actors;
  readonly events: Events;
  readonly leaseMs: () => number;
  readonly tracer: Tracer | undefined;
}

/** The digest for an actor's view. It is the file's only if the file holds what the tool showed or should have left. */
function viewDigest({ digest, fault, found }: FileReport, expected: string | undefined): string | undefined {
  if (digest === undefined && fault === undefined) return undefined;
  return expected === undefined || expected === found ? digest : expected;
}

/** A patch may name a file twice. The last mention says what it is left with, unless that builds on the first. */
function filesOf({ files }: FileGroup, report: HookReport): (PlacedFile & FileReport)[] {
  const byName = new Map<ResourceName, PlacedFile & FileReport>();
  for (const placed of files) {
    const file = { ...placed, ...(report.files[placed.at] as FileReport) };
    const earlier = byName.get(file.name);
    byName.set(file.name, earlier && file.use === 'edit' ? { ...file, use: earlier.use, expected: undefined } : file);
  }
  return [...byName.values()];
}

const pathsOf = ({ files }: HookReport): string => JSON.stringify(files.map(({ path }) => path));

export class Hooks {
  readonly #groups: FileGroups;
  /** For each read: the newest change, and the file's digest, from before the tool ran. */
  readonly #reads = new LRUCache<string, { number: number; digest: string | undefined; at: number }>({ max: maxReads });
  readonly #writes = new LRUCache<string, OpenWrite>({
    maxSize: maxWrittenFiles,
    sizeCalculation: ({ request }) => request.report.files.length,
  });

  constructor(private readonly options: HooksOptions) {
    this.#groups = new FileGroups(options.upstreams);
  }

  /** Never rejects. What goes wrong refuses a write, and is only a notice for any other event. */
  async take(
    agent: Agent,
    report: HookReport,
    onCancel: HookRequest['onCancel'],
    http?: IncomingMessage,
  ): Promise<HookReply> {
    const { actors, calls, tracer } = this.options;
    const actor = actors.enabled ? actorWithId(report.actor) : undefined;
    const key = sha256(JSON.stringify([agent.name, report.actor, report.call]));
    const trace = report.files.length > 0 ? tracer?.hook(report, key, agent, actor, http) : undefined;
    const request = { agent, actor, report, key, mark: calls.mark(), onCancel, trace };
    try {
      return await this.#take(request);
    } catch (error) {
      const cause = messageOf(error);
      if (!isRefusable(report)) return { notice: `Ringlock could not record this event: ${cause}` };
      const { open } = this.#claimIn(request, machineGroup(agent, report.machine));
      const refusing =
        error instanceof Unnameable ? open.verdicts.refuse('unresolved', unresolvedAdvice(cause)) : undefined;
      return this.#refused(request, open, await (refusing ?? open.verdicts.unavailable(cause)));
    } finally {
      trace?.end();
    }
  }

  /** For a hook that has no disk beside it: each file's text as its upstream gives it, where there is one. */
  async texts(agent: Agent, report: HookReport): Promise<(FileText | undefined)[]> {
    const { config } = this.options.calls;
    const texts: (FileText | undefined)[] = [];
    // `take` meets the same fault, and reports it.
    const groups = await this.#groups.of(agent, report, config).catch(() => []);
    for (const { route, upstream, files } of groups.filter(isOnUpstream)) {
      for (const { at } of upstream.recheck || upstream.requireRead ? files : []) {
        const { path } = report.files[at] as FileReport;
        const text = await textOnUpstream(route, upstream.rules, config.guard, path).catch((error: Error) => error);
        // A view must not keep a digest that no recheck could ever confirm.
        texts[at] = text instanceof NotShown && report.step === 'event' ? undefined : text;
      }
    }
    return texts;
  }

  async #take(request: HookRequest): Promise<HookReply> {
    const { agent, actor, report } = request;
    const { phase, files } = report;
    if (phase === 'stop' || phase === 'end') {
      const isOver = ({ actor: id, session }: HookReport): boolean =>
        phase === 'stop' ? id === report.actor : session === report.session;
      await this.#close(request, isOver, 'its line of work ended');
    } else if (files.length === 0) {
      if (actor && phase === 'before') this.options.actors.expect(agent, report.call, actor);
    } else if (!isWrite(report)) await this.#read(request);
    else if (phase !== 'before') await this.#finish(request);
    else return report.step === 'event' ? this.#claim(request) : this.#recheck(request);

    if (phase !== 'done') return {};
    return { warning: this.options.calls.warnings.take({ agent: agent.name, actor: actor?.name }) };
  }

  async #read(request: HookRequest): Promise<void> {
    const { calls, ledger, events } = this.options;
    const { agent, report, key } = request;
    const [group] = (await this.#groups.of(agent, report, calls.config)) as [FileGroup];
    const [file] = filesOf(group, report) as [PlacedFile & FileReport];
    const { scope, recheck } = group.upstream;
    if (report.phase === 'before') {
      this.#reads.set(key, { number: ledger.newest(scope), digest: file.digest, at: systemClock.now() });
      return;
    }

    const before = this.#reads.get(key);
    this.#reads.delete(key);
    // A file that is the same on both sides of the read is what was read, however the client has decoded it.
    const isSteady = file.digest !== undefined && file.digest === before?.digest && file.expected !== absent;
    const digest = isSteady ? file.digest : viewDigest(file, file.expected ?? before?.digest);
    // Without the first event, only the text that it showed can tell that a read is not from before some change.
    const isPresent = file.found !== undefined && file.expected === file.found;
    const earlier = ledger.views.asOf(Infinity, actorKey(request), scope, file.exact)?.number ?? 0;
    const number = before?.number ?? (isPresent ? ledger.newest(scope) : earlier);
    if (before || (file.expected !== undefined && digest !== undefined)) {
      ledger.views.note(request, scope, file.exact, number, recheck ? { digest, read: undefined } : undefined);
    }
    const { open } = this.#claimIn(request, group);
    if (calls.config.agentTools) calls.workingSets.note(request, scope, [file.name], false, number);
    open.verdicts.logRead([file.name], before && { latency_ms: Math.round(systemClock.now() - before.at) });
    events.emit('answered', open.call, { answer: noAnswer }, open.verdicts.elapsedMs);
  }

  async #claim(request: HookRequest): Promise<HookReply> {
    const { calls, leaseMs } = this.options;
    const { agent, report } = request;
    if (calls.isStopping) throw new Error('it is stopping');
    const claims = (await this.#groups.of(agent, report, calls.config)).map((group) => this.#claimIn(request, group));
    request.trace?.step('policy');
    for (const { group, open, plan } of claims) {
      const denied = await this.#denial(request, group);
      if (denied)
        return this.#refused(
          request,
          open,
          await open.verdicts.refuse(denied.reason, denied.advice, undefined, namesIn(plan)),
        );
    }
    // A person has said no, or a patch has failed, and nothing told us. The retry must not wait for its own lease.
    if (hookClients[report.client].serial) {
      const isRetried = ({ actor, files }: HookReport): boolean =>
        actor === report.actor && files.some(({ path }) => report.files.some((file) => file.path === path));
      await this.#close(request, isRetried, 'its actor began another write');
    }

    let lapses = Infinity;
    for (const claim of claims) {
      const claimed = await claim.open.claim(claim.plan);
      if ('reply' in claimed) return this.#giveUp(request, claims, claim, claimed.reply);
      assert('grant' in claimed, 'a plan without a route is never named again');
      claim.granted = claimed;
      request.trace?.decided(claimed.verdict);
      lapses = Math.min(lapses, systemClock.now() + leaseMs());
    }
    const write = { request, claims, lapses };
    this.#writes.set(request.key, write);
    let hasLeft = false;
    request.onCancel(() => (hasLeft = true));
    if (hasLeft) await this.#end(write, 'withdrawn', 'its hook stopped waiting');
    return { recheck: true };
  }

  async #recheck(request: HookRequest): Promise<HookReply> {
    const write = this.#writes.get(request.key);
    if (!write || write.isClosed || pathsOf(write.request.report) !== pathsOf(request.report)) {
      throw new Error('this gateway does not have its hold');
    }
    write.request = request;
    request.trace?.step('recheck');
    for (const claim of write.claims) {
      const { group, plan, open, found, granted } = claim;
      for (const { name, digest, fault } of filesOf(group, request.report)) {
        found.set(name, fault === undefined ? (digest === undefined ? undefined : { digest }) : { failure: fault });
      }
      const rechecked = granted && (await open.recheck(plan, granted.grant));
      assert(!rechecked || 'reply' in rechecked, 'a hooked tool is never merged');
      const outdated = rechecked?.reply;
      const hasLapsed = !outdated && systemClock.now() >= write.lapses;
      const reply = hasLapsed
        ? await open.verdicts.unavailable('hook_lease passed before its recheck had ended')
        : outdated;
      if (!reply) continue;
      this.#writes.delete(request.key);
      return this.#giveUp(request, write.claims, claim, reply);
    }
    if (request.report.files.some(({ willFail }) => willFail)) this.#endSoon(write);
    const [{ open, granted }] = write.claims as [ScopeClaim];
    this.options.events.emit(
      'answered',
      open.call,
      { answer: noAnswer, verdict: granted?.verdict },
      open.verdicts.elapsedMs,
    );
    return {};
  }

  /** The event after a write. Its hold may be another gateway's grant, or have lapsed. */
  async #finish(request: HookRequest): Promise<void> {
    const { ledger, calls } = this.options;
    const { agent, actor, report, key } = request;
    const begun = this.#writes.get(key);
    this.#writes.delete(key);
    const write = begun && pathsOf(begun.request.report) === pathsOf(report) ? begun : undefined;
    if (begun && !write) await this.#end(begun, 'failure', 'its path now leads elsewhere');

    const earlier = write?.request.report.files ?? [];
    const isUnchanged = report.files.every(({ digest }, at) => digest !== undefined && digest === earlier[at]?.digest);
    const failure = report.phase === 'denied' || isUnchanged ? 'not_applied' : 'failure';
    const outcome = report.phase === 'done' ? 'success' : failure;
    request.trace?.step('settle');
    request.trace?.settled(outcome);
    // An edit's result was worked out from the file as it was under the hold.
    const files = report.files.map((file, at) => ({ ...file, expected: file.expected ?? earlier[at]?.expected }));

    for (const { group, plan, open, found } of write?.claims ?? (await this.#permittedClaims(request))) {
      const written = outcome === 'success' ? filesOf(group, { ...report, files }) : [];
      for (const file of written) {
        const digest = viewDigest(file, file.expected);
        found.set(file.name, digest === undefined ? undefined : { digest });
      }
      const { scope, recheck } = group.upstream;
      const noticing = outcome === 'success' ? calls.noticeOutdated(request, scope, plan.wants) : undefined;
      const [{ number, overtaken }] = await Promise.all([open.finish(plan, outcome), noticing]);
      for (const file of written) {
        const isWhole = file.use === 'write' && file.expected !== undefined;
        if (!isWhole || overtaken.some(({ name }) => name === file.name)) continue;
        const snapshot = recheck ? { digest: viewDigest(file, file.expected), read: undefined } : undefined;
        ledger.views.note(request, scope, file.exact, number, snapshot);
        if (calls.config.agentTools) calls.workingSets.note(request, scope, [file.name], false, number);
      }
      const writer = { agent: agent.name, actor: actor?.name };
      for (const other of overtaken) {
        calls.warnings.add(writer, lateWriteWarning(displayName(other.name), other));
        calls.warnings.add(other, overwrittenWarning(displayName(other.name), writer));
      }
    }
  }

  /** An agent must not be able to make others stale on files that it may not write. */
  async #permittedClaims(request: HookRequest): Promise<ScopeClaim[]> {
    const claims = [];
    for (const group of await this.#groups.of(request.agent, request.report, this.options.calls.config)) {
      if (!(await this.#denial(request, group))) claims.push(this.#claimIn(request, group));
    }
    return claims;
  }

  /** The policy's refusal of the filesystem server's tool that does the same to one of these files. */
  async #denial({ report }: HookRequest, group: FileGroup): Promise<Refusal | undefined> {
    for (const { at } of isOnUpstream(group) ? group.files : []) {
      const { path, use } = report.files[at] as FileReport;
      const call = callOn(group.route, use === 'edit' ? 'edit_file' : 'write_file', { path });
      const refusal = await this.options.calls.config.guard.denies(call);
      if (refusal) return refusal;
    }
    return undefined;
  }

  #claimIn({ actor, report, key, mark, onCancel, trace }: HookRequest, group: FileGroup): ScopeClaim {
    const files = filesOf(group, report);
    const plan: Plan = {
      wants: files.map(({ name, use }) => {
        return { name, hold: 'call', tree: true, check: use === 'write' ? 'observed' : 'none', changes: true };
      }),
      waitSeconds: (queueShare * report.timeoutMs) / 1000,
      writes: true,
      claimedBy: [],
      reads: [],
      releases: [],
      exactNames: (name) => group.files.flatMap((file) => (file.name === name ? file.exact : [])),
      outcome: () => 'success',
    };
    const paths = files.map(({ path }) => path);
    const deadline = systemClock.now() + ownQueueShare * report.timeoutMs;
    const onOverdue = (abandon: () => void): void => {
      onCancel(systemClock.after(Math.max(0, deadline - systemClock.now()), abandon));
      onCancel(abandon);
    };
    const call = { ...callOn(group.route, report.tool, { paths }), actor, mark, onCancel: onOverdue, trace };
    const found: ScopeClaim['found'] = new Map();
    const open = this.options.calls.open(call, group.upstream, {
      lease: { key, ms: this.options.leaseMs() },
      reader: hookClients[report.client].reader,
      anySession: hookClients[report.client].namesMcpCalls ? undefined : true,
      look: (name) => Promise.resolve(found.get(name)),
    });
    return { group, plan, open, found };
  }

  /** Ends the agent's writes that no event will end now. Whether they ran is not known, so each is a change. */
  async #close({ agent }: HookRequest, matches: (report: HookReport) => boolean, why: string): Promise<void> {
    const open = [...this.#writes.values()].filter(
      ({ request, isClosed }) => !isClosed && request.agent.name === agent.name && matches(request.report),
    );
    await Promise.all(open.map((write) => this.#end(write, 'failure', why)));
  }

  /** Should the tool run after all, its event is a late answer. If the store fails, the lease ends the hold. */
  #endSoon(write: OpenWrite): void {
    const end = (): void => {
      if (write.isClosed || this.#writes.peek(write.request.key) !== write || this.options.calls.isStopping) return;
      this.#end(write, 'not_applied', 'its patch did not fit').catch(() => {});
    };
    systemClock.after(failingHoldMs, end, { ref: false });
  }

  #end(write: OpenWrite, outcome: Outcome, why: string): Promise<Finished[]> {
    write.isClosed = true;
    return Promise.all(write.claims.map(({ open, plan }) => open.finish(plan, outcome, why)));
  }

  /** A write goes ahead in all of its scopes or in none. */
  async #giveUp(
    request: HookRequest,
    claims: readonly ScopeClaim[],
    refused: ScopeClaim,
    reply: Reply,
  ): Promise<HookReply> {
    for (const { open, plan, granted } of claims) {
      if (granted && open !== refused.open) await open.finish(plan, 'withdrawn', 'another of its files was refused');
    }
    const { refusal } = this.#refused(request, refused.open, reply);
    if (reply.verdict?.reason !== 'stale') return { refusal };
    // Clients cut a long file short, so reading it again would never clear the refusal.
    const { editor } = hookClients[request.report.client];
    return {
      refusal: `${refusal}\nOnly a whole read counts. If the file is too long for one, change it with ${editor}.`,
    };
  }

  #refused({ trace }: HookRequest, open: OpenCall, reply: Reply): HookReply {
    trace?.decided(reply.verdict);
    this.options.events.emit('answered', open.call, reply, open.verdicts.elapsedMs);
    return { refusal: reply.answer.kind === 'lost' ? reply.answer.cause : answerText(reply.answer) };
  }
}
