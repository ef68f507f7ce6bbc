import type { Recorder } from '../audit/entry.js';
import { Alarms } from '../base/alarms.js';
import type { Tool } from '../protocol/call.js';
import { stringify } from '../protocol/json.js';
import type { Records } from '../store/records.js';
import { type Kept, RecordTable } from '../store/records.js';
import { byName, difference, fingerprint, sameDefinition } from './definition.js';
import { acceptedDefinition, type ListedTool } from './inventory.js';
import { classify, type Tier } from './risk.js';

/** A tool that is hidden until an operator accepts it. A new tool has no `before`. */
export interface Drift {
  readonly upstream: string;
  readonly tool: string;
  readonly before?: Tool;
  readonly after: Tool;
  /** Names `after`, so that what is accepted is what was shown. */
  readonly digest: string;
  readonly diff: string;
  /** Of each definition, and those that `before` is also held to. */
  readonly tiers: Tiers & { readonly kept: readonly Tier[] };
}

type Tiers = { readonly before?: Tier; readonly after: Tier };

export interface Acceptance {
  /** Judge the tool by its new tier alone. Otherwise it is also held to those that it had. */
  readonly loosen?: boolean | undefined;
  readonly isAsSeen?: (drift: Drift) => boolean;
}

/** What has happened to one tool since its `base`, which is the inventory's definition or the first one seen. */
type Change = {
  readonly upstream: string;
  readonly tool: string;
  readonly base?: Tool;
  readonly accepted?: Tool;
  /** The tiers of earlier definitions, which `accepted` is held to as well. */
  readonly kept?: readonly Tier[];
  readonly offered?: Tool;
  /** As the gateway that met `offered` judges them. Release 0.1.0 stores none. */
  readonly tiers?: Tiers;
};

/** A server's tools, and the inventory that they are held to, if there is one. */
export interface ListedTools {
  readonly upstream: string;
  /** The agent, where each has a process or connection of its own, and so its own list. */
  readonly owner?: string;
  readonly tools: ReadonlyMap<string, Tool>;
  readonly inventory?: ReadonlyMap<string, ListedTool>;
  readonly tierOf: (tool: Tool) => Tier;
}

/** This process's copy of an upstream's records, which serves while the store is down. */
interface Copy {
  firstSight?: ReadonlyMap<string, Tool>;
  changes: ReadonlyMap<string, Kept<Change>>;
  /** What was last offered for each tool, so that two gateways do not overwrite each other for ever. */
  readonly offered: Map<string, string>;
  /** Each owner's latest list, for as long as it has drift. */
  readonly drifting: Map<string | undefined, ListedTools>;
  timer?: NodeJS.Timeout;
}

/** Past this, a drifted tool is still hidden, and is listed once there is room. */
const maxWaiting = 1000;
const pollMs = 1000;

const keyOf = (upstream: string, tool: string): string => JSON.stringify([upstream, tool]);
const printOf = (tool: Tool | undefined): string => (tool ? fingerprint(tool) : '');

/** The tool definitions that operators have accepted, shared by every gateway on a store. */
export class Pins {
  /** Hears that a difference was accepted, here or elsewhere. */
  onAccepted: (upstream: string) => void = () => {};
  readonly #firstSights: RecordTable<{ readonly tools: readonly Tool[] }>;
  readonly #changes: RecordTable<Change>;
  readonly #copies = new Map<string, Copy>();

  constructor(
    records: Records,
    private readonly record: Recorder,
    private readonly alarms = new Alarms(),
  ) {
    this.#firstSights = new RecordTable(records, 'pins');
    this.#changes = new RecordTable(records, 'drift');
  }

  async list(): Promise<Drift[]> {
    return (await this.#changes.list()).flatMap(({ value }) => driftOf(value) ?? []);
  }

  /** Pins the definition that `digest` names. False if another one waits by now, or none. */
  async accept(
    upstream: string,
    tool: string,
    digest: string,
    by: string,
    { loosen, isAsSeen }: Acceptance = {},
  ): Promise<boolean> {
    const stored = await this.#changes.get(keyOf(upstream, tool));
    const drift = stored && driftOf(stored.value);
    if (!stored || drift?.digest !== digest || isAsSeen?.(drift) === false) return false;
    const { before, after, kept: earlier } = drift.tiers;
    const kept = loosen ? [] : [...new Set([...earlier, before ?? after])].filter((tier) => tier !== after);
    const change = { upstream, tool, base: stored.value.base, accepted: drift.after, kept };
    if (!(await this.#changes.swap(stored.key, stored.revision, change))) return false;
    const terms = kept.length > 0 ? `${after}, and still held to ${kept.join(' and ')}` : after;
    const detail = `${by} accepted the definition ${digest}, as ${terms}`;
    this.record({ kind: 'operator', operator: by, upstream, tool, detail });
    return true;
  }

  /** The tiers that a tool of this list had before a change was accepted, and is still held to. */
  keptTiers(listed: ListedTools, name: string): readonly Tier[] | undefined {
    const copy = this.#copies.get(listed.upstream);
    return copy && pinOf(listed, copy, name).kept;
  }

  /** The names of the tools that differ from their pins. Rejects only if the pins were never read and cannot be. */
  async review(listed: ListedTools): Promise<ReadonlySet<string>> {
    const { upstream, owner, inventory, tools } = listed;
    const known = this.#copies.get(upstream);
    const copy: Copy = known ?? { changes: new Map(), offered: new Map(), drifting: new Map() };
    this.#copies.set(upstream, copy);
    const hasInventory = inventory && [...inventory.values()].every((listed) => listed.definition);
    if (!hasInventory && tools.size > 0)
      copy.firstSight ??= await this.#firstSight(listed).catch((error: unknown) => {
        this.#failed(upstream, error);
        throw error;
      });

    copy.drifting.set(owner, listed);
    const refreshed = this.#refresh(upstream, copy);
    // A list that matches the copy does not wait for the store.
    if (!known || drifted(listed, copy).size > 0) await refreshed;
    return drifted(listed, copy);
  }

  /** Syncs now, and then every so often while anything waits for an operator, or the store fails. */
  async #refresh(upstream: string, copy: Copy): Promise<void> {
    let failed = false;
    try {
      await this.#sync(upstream, copy);
      this.alarms.clear(`pins of ${upstream}`);
    } catch (error) {
      failed = true;
      this.#failed(upstream, error);
    }
    for (const [owner, listed] of copy.drifting) if (drifted(listed, copy).size === 0) copy.drifting.delete(owner);
    clearTimeout(copy.timer);
    if (failed || copy.drifting.size > 0)
      copy.timer = setTimeout(() => void this.#refresh(upstream, copy), pollMs).unref();
  }

  #failed(upstream: string, error: unknown): void {
    this.alarms.failed(`pins of ${upstream}`, 'drift cannot be shown to operators, nor accepted', error);
  }

  async #firstSight({ upstream, tools }: Pick<ListedTools, 'upstream' | 'tools'>): Promise<ReadonlyMap<string, Tool>> {
    const kept = await this.#firstSights.get(upstream);
    if (kept) return byName(kept.value.tools);
    const won = await this.#firstSights.swap(upstream, undefined, { tools: [...tools.values()] });
    return won ? tools : this.#firstSight({ upstream, tools });
  }

  /** Learns what was accepted, offers each new difference to the operators, and withdraws those that are over. */
  async #sync(upstream: string, copy: Copy): Promise<void> {
    const all = await this.#changes.list();
    const before = acceptances(copy);
    copy.changes = new Map(
      all.filter(({ value }) => value.upstream === upstream).map((kept) => [kept.value.tool, kept]),
    );
    if (acceptances(copy) !== before) this.onAccepted(upstream);

    const seenIn = new Map<string, ListedTools>();
    for (const listed of copy.drifting.values()) for (const name of drifted(listed, copy)) seenIn.set(name, listed);
    let room = maxWaiting - all.filter(({ value }) => value.offered).length;
    for (const [name, kept] of copy.changes) {
      if (!kept.value.offered || seenIn.has(name)) continue;
      const { offered: _, tiers: __, ...change } = kept.value;
      await this.#changes.swap(kept.key, kept.revision, change.accepted && change);
    }
    for (const [name, listed] of seenIn) {
      const tool = listed.tools.get(name) as Tool;
      const kept = copy.changes.get(name);
      const waiting = kept?.value.offered;
      const pin = pinOf(listed, copy, name);
      const before = pin.accepted ?? pin.base;
      const tiers = { before: before && listed.tierOf(before), after: listed.tierOf(tool) };
      const offer = fingerprint(tool) + stringify(tiers);
      const isKnown = sameDefinition(waiting, tool);
      const isOffered = isKnown && stringify(kept?.value.tiers ?? null) === stringify(tiers);
      if (waiting ? isOffered || copy.offered.get(name) === offer : room-- <= 0) continue;
      const change = { upstream, tool: name, ...pin, offered: tool, tiers };
      if (!(await this.#changes.swap(keyOf(upstream, name), kept?.revision, change))) continue;
      copy.offered.set(name, offer);
      if (isKnown) continue;
      const what = before ? 'its definition changed' : 'it is new';
      this.record({ kind: 'anomaly', upstream, tool: name, reason: 'drift', detail: `${what}: ${fingerprint(tool)}` });
    }
  }
}

function driftOf({ upstream, tool, base, accepted, kept = [], offered: after, tiers }: Change): Drift | undefined {
  if (!after) return undefined;
  const before = accepted ?? base;
  const judged = tiers ?? { before: before && classify(before).tier, after: classify(after).tier };
  return {
    upstream,
    tool,
    before,
    after,
    digest: fingerprint(after),
    tiers: { ...judged, kept },
    // The list is read every second for its names alone.
    get diff() {
      return difference(before, after);
    },
  };
}

function acceptances({ changes }: Copy): string {
  return [...changes.values()]
    .map(({ value }) => printOf(value.accepted) + (value.kept ?? []).join())
    .sort()
    .join('');
}

function pinOf({ inventory }: ListedTools, copy: Copy, name: string): Pick<Change, 'base' | 'accepted' | 'kept'> {
  const listed = inventory?.get(name);
  const firstSeen = !inventory || listed ? copy.firstSight?.get(name) : undefined;
  const base = listed?.definition ? acceptedDefinition(listed) : firstSeen;
  const change = copy.changes.get(name)?.value;
  // A newer inventory overrules what was accepted on top of the old one.
  const isOnBase = base ? sameDefinition(change?.base, base) : !change?.base;
  return isOnBase ? { base, accepted: change?.accepted, kept: change?.kept } : { base };
}

function drifted(listed: ListedTools, copy: Copy): Set<string> {
  const names = new Set<string>();
  for (const [name, tool] of listed.tools) {
    const { base, accepted } = pinOf(listed, copy, name);
    if (!sameDefinition(accepted ?? base, tool)) names.add(name);
  }
  return names;
}
