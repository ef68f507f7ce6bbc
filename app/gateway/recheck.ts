// Finds changes that were made around the gateway: by a person, a shell command, or an agent with its own way in.
import { messageOf } from '../base/error.js';
import type { Denial, DenialCause, Grant, GrantPart, Outcome } from '../ledger/commands.js';
import type { ResourceName, Want } from '../ledger/resource.js';
import { absent, type RepeatableRead, type Seen, type Snapshot } from '../ledger/views.js';
import type { Guard } from '../policy/guard.js';
import type { ToolCall } from '../protocol/call.js';
import type { JsonObject } from '../protocol/json.js';
import { parseExact } from '../protocol/parse.js';
import { answerText, failed } from '../rules/answers.js';
import type { Plan, Rulebook } from '../rules/rulebook.js';
import { isOfText, type Keep, readFor, snapshotsOf } from '../rules/snapshots.js';

/** What a resource holds at present, or why that could not be learned. `answered`: the server itself said why. */
export type Found =
  | { readonly digest: string; readonly read?: RepeatableRead | undefined }
  | { readonly failure: string; readonly answered?: boolean };

/**
 * Looks at a resource, by repeating the read of `snapshot` if it has one. With no snapshot it need only tell whether
 * the resource exists. It gives nothing if there is no way to look, and never rejects.
 */
export type Look = (name: ResourceName, snapshot: Snapshot | undefined) => Promise<Found | undefined>;

export interface RecheckSettings {
  readonly recheck?: boolean | undefined;
  readonly requireRead?: boolean | undefined;
}

export interface RecheckOptions extends RecheckSettings {
  readonly wants: readonly Want[];
  /** For each want, the view that the ledger judged it by. */
  readonly seen: readonly (Seen | undefined)[];
  /** The snapshots that this write must not make stale. */
  readonly snapshots: (name: ResourceName) => readonly Snapshot[];
  /** For a whole write, the digest of its content. */
  readonly written: string | undefined;
  readonly look: Look;
}

/** One granted write, from before it is forwarded until it is settled. Its hold keeps the gateway's other writers out. */
export class Recheck {
  /** The snapshots that were still true before the write, which the write will outdate. */
  readonly #current: { readonly name: ResourceName; readonly snapshots: readonly Snapshot[] }[] = [];

  constructor(private readonly options: RecheckOptions) {}

  /** Gives a denial if the write must not go on. */
  async before({ parts, measurement }: Grant): Promise<Denial | undefined> {
    let denial: Denial | undefined;
    for (const [at, want] of this.options.wants.entries()) {
      // Past the first, a want that neither changes nor needs anything only keeps others out.
      if (at > 0 && !want.changes && want.check === 'none') continue;
      const { version, changedAbove } = parts[at] as GrantPart;
      const cause = await this.#check(want, this.options.seen[at], changedAbove);
      if (!denial && cause) denial = { kind: 'deny', resource: want.name, version, measurement, ...cause };
      else if (denial && cause?.reason === 'stale') denial = { ...denial, also: [...(denial.also ?? []), want.name] };
      if (cause?.reason === 'unavailable') break;
    }
    return denial;
  }

  /**
   * Brings those snapshots up to date. One that an outside change had outdated stays so, and is caught later.
   * For a whole write, gives the snapshot of the view that it is.
   */
  async after(outcome: Outcome): Promise<Snapshot | undefined> {
    if (outcome !== 'success' && outcome !== 'failure') return undefined;
    const { recheck, written, look } = this.options;
    const isWhole = outcome === 'success' && written !== undefined;
    for (const { name, snapshots } of this.#current) {
      const found = isWhole ? undefined : await look(name, snapshots[0]);
      for (const snapshot of snapshots) {
        if (isWhole)
          Object.assign(snapshot, { digest: written, read: isOfText(snapshot.digest) ? snapshot.read : undefined });
        else if (found && 'digest' in found) Object.assign(snapshot, { digest: found.digest, read: found.read });
        // It has become something that this read cannot show, such as a folder.
        else if (!found || (found.answered && snapshot.digest === absent)) snapshot.digest = undefined;
      }
    }
    return recheck && isWhole ? (this.#current[0]?.snapshots[0] ?? { digest: written, read: undefined }) : undefined;
  }

  async #check(
    { name, check, changes }: Want,
    seen: Seen | undefined,
    changedAbove: number,
  ): Promise<DenialCause | undefined> {
    const { recheck, requireRead, written, look } = this.options;
    const isBasedOnView = check === 'observed';
    if (requireRead && isBasedOnView && changes && !seen) {
      const found = await look(name, undefined);
      if (found && 'failure' in found) return unavailable(found.failure);
      if (found && found.digest !== absent)
        return { reason: 'stale', outside: 'unread', detail: 'it exists, and had never been read' };
    }
    if (!recheck) return undefined;

    const basis = seen?.snapshot?.digest === undefined ? undefined : seen.snapshot;
    const known = [...new Set([...(basis ? [basis] : []), ...this.options.snapshots(name)])];
    const snapshots = known.filter(({ digest }) => digest !== undefined);
    if (snapshots.length === 0) return undefined;
    const isJudged = isBasedOnView && basis !== undefined;
    const found = isJudged || written === undefined ? await look(name, snapshots[0]) : undefined;
    if (found && 'failure' in found) return isJudged ? unavailable(found.failure) : undefined;

    if (found && isJudged && found.digest !== basis.digest) {
      // The ledger has granted the write, so a later change to a folder above was the actor's own: it moved it away.
      const wasMovedAway = found.digest === absent && changedAbove > (seen?.number ?? 0);
      // Its snapshot is then the moved resource's, which this write must leave alone.
      if (wasMovedAway) return undefined;
      return { reason: 'stale', outside: 'changed', detail: 'it had changed around the gateway' };
    }
    const current =
      found && written === undefined ? snapshots.filter(({ digest }) => digest === found.digest) : snapshots;
    if (current.length > 0) this.#current.push({ name, snapshots: current });
    return undefined;
  }
}

function unavailable(failure: string): DenialCause {
  return { reason: 'unavailable', detail: `what it would replace could not be read (${failure})` };
}

const quotedLength = 200;
const anyNesting = 1000;

/** Looks by asking the upstream, as the agent, so that it works for a server on another machine too. */
export function lookUpstream(call: ToolCall, plan: Plan, rules: Rulebook, guard: Guard, keep?: Keep): Look {
  const { server } = call;

  /** Whether a resource exists is no secret from an agent that may replace it. Its content is. */
  async function readOfRule(needsContent: boolean): Promise<RepeatableRead | undefined> {
    const [rule] = plan.claimedBy;
    if (!rule?.read) return undefined;
    const tools = await server.tools();
    const read = readFor(rule, call.arguments, (name) => tools.some((tool) => tool.name === name));
    return read && needsContent && !(await guard.allows({ ...call, ...callOf(read) })) ? undefined : read;
  }

  async function look(name: ResourceName, snapshot: Snapshot | undefined): Promise<Found | undefined> {
    const read = snapshot?.read ?? (await readOfRule(snapshot !== undefined));
    if (!read) return undefined;
    const again = { ...call, ...callOf(read) };
    const readPlan = await rules.plan(again);
    if (readPlan.writes || readPlan.unresolved !== undefined) return undefined;
    // The read's path may lead elsewhere by now, through a link that has changed.
    if (!readPlan.reads.some(({ names }) => names.includes(name))) {
      return snapshot?.read ? look(name, { ...snapshot, read: undefined }) : undefined;
    }
    const answer = await server.callTool(again.tool, again.arguments);
    if (answer.kind === 'lost') return { failure: answer.cause };
    if (!readPlan.views?.(answer).some((view) => view.name === name)) {
      // A read that once showed it whole may now show a part, as when a file has grown past a server's limit.
      const found = snapshot?.read && !failed(answer) ? await look(name, { ...snapshot, read: undefined }) : undefined;
      return found ?? { failure: JSON.stringify(answerText(answer).slice(0, quotedLength)), answered: true };
    }
    const digest = snapshotsOf(readPlan, answer, again, keep).get(name)?.digest;
    if (digest !== undefined) return { digest, read };
    return snapshot ? undefined : { digest: 'present' };
  }

  return (name, snapshot) => look(name, snapshot).catch((error: unknown) => ({ failure: messageOf(error) }));
}

export function callOf({ tool, arguments: text }: RepeatableRead): Pick<ToolCall, 'tool' | 'arguments'> {
  return { tool, arguments: parseExact(Buffer.from(text), anyNesting) as JsonObject };
}
