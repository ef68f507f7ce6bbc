// What becomes of a stale write under `on_stale`: it is merged with the change that it missed, or is told of it.
import type { Basis, Ledger } from '../ledger/ledger.js';
import type { ResourceName, Want } from '../ledger/resource.js';
import { absent, type Seen, type Telling } from '../ledger/views.js';
import type { Differ } from '../merge/differ.js';
import type { Guard } from '../policy/guard.js';
import type { ToolCall } from '../protocol/call.js';
import { digestOf } from '../protocol/digest.js';
import type { JsonObject } from '../protocol/json.js';
import type { Plan } from '../rules/rulebook.js';
import { contentOf } from '../rules/snapshots.js';
import type { ScopedRules } from './call-path.js';
import type { ContentCache } from './content-cache.js';
import { lookUpstream } from './recheck.js';

/** Some clients cut a result short at about 10 kB. */
const longestShown = 8000;
/** A write is merged again if the resource has changed since its last merge, up to this many times in all. */
const mostMerges = 4;

/** A change as an agent is shown it. */
export interface Shown {
  readonly kind: 'diff' | 'content';
  readonly text: string;
}

/** A view that an actor gets by being told of a change. */
export interface ToldView {
  readonly digest: string;
  readonly told: Telling | undefined;
}

export interface Merged extends ToldView {
  readonly arguments: JsonObject;
  readonly argumentsDigest: string;
  /** From what the actor sent to what is forwarded. Absent if it is too long to show. */
  readonly change: Shown | undefined;
}

export interface Explained extends ToldView {
  readonly change: Shown;
  /** The scope's newest change when the present content was asked for. */
  readonly number: number;
}

export interface ConflictParts {
  readonly ledger: Ledger;
  readonly differ: Differ;
  readonly contents: ContentCache;
  readonly guard: Guard;
}

/** A view as it was, whatever later writes do to the snapshot that it shares. */
function frozen(number: number, digest: string): Seen {
  return { number, answered: 0, snapshot: { digest, read: undefined }, text: digest };
}

/** One write's conflicts. It decides which view the write is judged by, and so what a merge starts from. */
export class Conflict {
  merged: Merged | undefined;
  /** The change that the actor was told of, if this write takes it in. */
  #heeded: Telling | undefined;
  /** The content that `merged` was made from, as a view. */
  #present: Seen | undefined;
  /** The view that the actor's own text was made from. */
  #base: Seen | undefined;
  /** That view is from before a merge, whose note the write has not kept to. */
  #followsMerge = false;
  #merges = 0;

  constructor(
    private readonly parts: ConflictParts,
    private readonly upstream: ScopedRules,
    private readonly call: ToolCall,
    /** A call that needed approval must go as it was approved, and a hooked tool writes for itself. */
    private readonly isMergeable: boolean,
  ) {}

  /** For an actor whose view came from being told of a change: finds whether this write takes that change in. */
  async compare(plan: Plan, { told, text }: Seen): Promise<void> {
    const { contents, differ } = this.parts;
    const write = contentOf(plan, this.call.arguments);
    const base = told?.earlier.text === absent ? '' : contents.get(told?.earlier.text);
    const refused = contents.get(told?.refused);
    if (write === undefined || base === undefined) return;
    if ((told?.refused !== undefined && refused === undefined) || contents.get(contents.keep(write)) === undefined)
      return;
    // The actor may have edited it since, beside the change or within it.
    for (const digest of new Set([told?.present, text])) {
      const present = contents.get(digest);
      if (present === undefined || this.#heeded === told) continue;
      if (await differ.heeds({ base, present, refused }, write)) this.#heeded = told;
    }
  }

  /** Having been told of a change is a view only for a write that takes it in. Any other is judged as before. */
  judge(wants: readonly Want[], basis: Basis): Basis {
    const seen = basis.seen.map((view, at) => {
      if (at === 0 && this.#present) return this.#present;
      const isUnheeded = view?.told && view.told !== this.#heeded && wants[at]?.check !== 'none';
      return isUnheeded ? view.told?.earlier : view;
    });
    if (!this.#present) {
      const [view] = basis.seen;
      const unheeded = seen[0] === view ? undefined : view?.told;
      // The earlier view lacks what the actor has changed since it was told.
      this.#base = unheeded && unheeded.present !== view?.text ? undefined : seen[0];
      this.#followsMerge = unheeded !== undefined && unheeded.refused === undefined;
    }
    if (seen.every((view, at) => view === basis.seen[at])) return basis;
    const isSame = (at: number): boolean => seen[at] === basis.seen[at];
    return {
      ...basis,
      seen,
      observed: basis.observed.map((number, at) => (isSame(at) ? number : (seen[at]?.number ?? 0))),
      former: basis.former?.map((former, at) => (isSame(at) ? former : undefined)),
    };
  }

  /** The call's path leads elsewhere now, so a merge was with another resource's content. */
  forgetMerge(): void {
    this.merged = this.#present = undefined;
  }

  mayMerge(plan: Plan): boolean {
    const isOn = this.isMergeable && this.upstream.onStale === 'merge' && this.#merges < mostMerges;
    return isOn && plan.wants[0]?.check === 'observed' && contentOf(plan, this.call.arguments) !== undefined;
  }

  /** Gives `'merged'` if the call is to claim again, with `merged`; or the change to refuse it with; or nothing. */
  async resolve(plan: Plan, resource: ResourceName): Promise<'merged' | Explained | undefined> {
    const { ledger, contents, differ, guard } = this.parts;
    const { rules, scope } = this.upstream;
    const seen = this.#base;
    const write = contentOf(plan, this.call.arguments);
    const base = seen?.text === absent ? '' : contents.get(seen?.text);
    const known = seen?.text;
    const mayMerge = this.mayMerge(plan) && seen?.text !== absent;
    this.merged = undefined;
    this.#merges++;
    if (!seen || !known || write === undefined || base === undefined || resource !== plan.wants[0]?.name)
      return undefined;
    const sent = contents.keep(write);
    if (contents.get(sent) === undefined) return undefined;

    const number = ledger.newest(scope);
    const look = lookUpstream(this.call, plan, rules, guard, contents.keep);
    const found = await look(resource, { digest: known, read: undefined });
    const digest = found && 'digest' in found ? found.digest : undefined;
    const present = contents.get(digest);
    // Another write of this actor may have landed meanwhile.
    if (digest === undefined || present === undefined || seen.text !== known) return undefined;

    const text = mayMerge ? await differ.merge(base, present, write) : undefined;
    const args = text === undefined ? undefined : await this.#argumentsWith(plan, text);
    if (text !== undefined && args) {
      const change = await this.#change(write, text);
      const made = contents.keep(text);
      const told = text === write ? undefined : { earlier: frozen(seen.number, sent), present: made };
      this.#present = frozen(number, digest);
      this.merged = { arguments: args, argumentsDigest: digestOf(args), change, digest: made, told };
      return 'merged';
    }
    // It may have built on that note. Its redone write would then be this one again, which only a read can clear.
    if (this.#followsMerge) return undefined;
    const change = await this.#change(base, present);
    const told = { earlier: frozen(seen.number, known), present: digest, refused: sent };
    return change && { change, number, digest, told };
  }

  /** The merged call, if it claims what the agent's own did and the policy lets it pass. */
  async #argumentsWith(plan: Plan, text: string): Promise<JsonObject | undefined> {
    const args = plan.claimedBy[0]?.content?.with(this.call.arguments, text);
    if (!args) return undefined;
    const call = { ...this.call, arguments: args };
    const again = await this.upstream.rules.plan(call);
    const isSame = JSON.stringify(again.wants) === JSON.stringify(plan.wants) && contentOf(again, args) === text;
    return isSame && (await this.parts.guard.allows(call).catch(() => false)) ? args : undefined;
  }

  async #change(from: string, to: string): Promise<Shown | undefined> {
    const diff = await this.parts.differ.diff(from, to);
    const isWhole = diff === undefined || (to.length < diff.length && to !== '');
    const change = isWhole ? ({ kind: 'content', text: to } as const) : ({ kind: 'diff', text: diff } as const);
    return change.text.length <= longestShown ? change : undefined;
  }
}
