import { LRUCache } from 'lru-cache';
import { byName, sameDefinition } from '../inventory/definition.js';
import { type Inventory, type ListedTool, listedByName, readInventory } from '../inventory/inventory.js';
import type { Pins } from '../inventory/pins.js';
import { classify, type Risk, type Tier, tiers } from '../inventory/risk.js';
import type { Tool } from '../protocol/call.js';
import { type SchemaCheck, schemaCheck } from './schema-check.js';
import type { UpstreamPolicy } from './settings.js';

const maxWarnings = 1000;

/** One tool of a server's current list, with what policy needs to know of it. */
export interface CheckedTool {
  readonly tool: Tool;
  readonly risk: Risk;
  /** Those of its earlier definitions. The strictest action of them all holds. */
  readonly keptTiers?: readonly Tier[];
  readonly checkSchema: SchemaCheck;
}

/** One list of a server's tools, compared with the pins. */
export interface CheckedTools {
  readonly byName: ReadonlyMap<string, CheckedTool>;
  readonly drifted: ReadonlySet<string>;
}

/** The inventory's tier is for the definition that it lists. A change can raise it, and never lowers it. */
function riskOf(tool: Tool, listed: ListedTool | undefined, trustAnnotations: boolean): Risk {
  const classified = classify(tool, { trustAnnotations });
  if (!listed || listed.risk_tier === classified.tier) return classified;
  const isListed = !listed.definition || sameDefinition(listed.definition, tool);
  const holds = isListed || tiers.indexOf(listed.risk_tier) > tiers.indexOf(classified.tier);
  return holds ? { tier: listed.risk_tier, reason: 'the inventory says so' } : classified;
}

export function checkTool(
  tool: Tool,
  listed: ListedTool | undefined,
  trusted: boolean,
  warn: (message: string) => void,
  checksWholeSchema = true,
): CheckedTool {
  return { tool, risk: riskOf(tool, listed, trusted), checkSchema: schemaCheck(tool, warn, checksWholeSchema) };
}

/** What is known of one upstream's tools: its inventory, its traces, and each list that it has given. */
export class ToolCatalogue {
  readonly #inventory: Inventory | undefined;
  readonly #listed: ReadonlyMap<string, ListedTool>;
  readonly #followers = new Map<string, Map<string, number>>();
  readonly #items = new WeakMap<Tool, CheckedTool>();
  /** Each list brings the same tools anew. */
  readonly #warned = new LRUCache<string, true>({ maxSize: maxWarnings, sizeCalculation: () => 1 });
  #checked = new WeakMap<readonly Tool[], CheckedTools | Promise<CheckedTools>>();

  constructor(
    private readonly upstream: string,
    readonly settings: UpstreamPolicy,
    private readonly pins: Pins | undefined,
    private readonly warn: (message: string) => void,
    /** Told of the first list that has any tools. */
    private onFirstList?: (tools: ReadonlyMap<string, Tool>) => void,
  ) {
    this.#inventory = settings.inventory === undefined ? undefined : readInventory(settings.inventory);
    this.#listed = listedByName(this.#inventory);
    for (const { from, to, count } of this.#inventory?.sequences ?? []) {
      this.#followers.set(from, (this.#followers.get(from) ?? new Map<string, number>()).set(to, count));
    }
    if (this.#inventory?.tools.some(({ definition }) => !definition)) {
      warn(`${settings.inventory}: tools without a definition are pinned on first sight; ringlock extract adds them`);
    }
  }

  get isPinned(): boolean {
    return this.pins !== undefined;
  }

  get hasTraces(): boolean {
    return this.#inventory?.sequences !== undefined;
  }

  /** How often the traces call `tool`: straight after `previous`, or at all if there is none. */
  timesTraced(tool: string, previous?: string): number {
    return (previous === undefined ? this.#listed.get(tool)?.calls : this.#followers.get(previous)?.get(tool)) ?? 0;
  }

  /** Immediate for a list that it has met before. */
  check(tools: readonly Tool[], agent: string | undefined): CheckedTools | Promise<CheckedTools> {
    return this.#checked.get(tools) ?? this.review(tools, agent);
  }

  /** Asks the pins anew, since an operator may just have accepted something. */
  review(tools: readonly Tool[], agent: string | undefined): Promise<CheckedTools> {
    const checked = this.#checked;
    // An actor names itself, so pins of its own would let a new name accept any change.
    const { isolation = 'shared' } = this.settings;
    const pending = this.#read(tools, isolation === 'shared' ? undefined : agent);
    if (!checked.has(tools)) checked.set(tools, pending);
    pending.then(
      (result) => checked.set(tools, result),
      () => checked.delete(tools),
    );
    return pending;
  }

  forget(): void {
    this.#checked = new WeakMap();
  }

  async #read(list: readonly Tool[], owner: string | undefined): Promise<CheckedTools> {
    const tools = byName(list);
    if (tools.size > 0) {
      this.onFirstList?.(tools);
      this.onFirstList = undefined;
    }
    const inventory = this.#inventory && this.#listed;
    const { upstream, pins, settings } = this;
    const tierOf = (tool: Tool): Tier =>
      riskOf(tool, this.#listed.get(tool.name), settings.trust_annotations ?? false).tier;
    const listed = { upstream, owner, tools, inventory, tierOf };
    const drifted = (await pins?.review(listed)) ?? new Set<string>();
    const checked = [...tools].map(([name, tool]): [string, CheckedTool] => {
      const keptTiers = pins?.keptTiers(listed, name);
      return [name, keptTiers?.length ? { ...this.#item(tool), keptTiers } : this.#item(tool)];
    });
    return { byName: new Map(checked), drifted };
  }

  #item(tool: Tool): CheckedTool {
    const warn = (message: string): void => {
      const warning = `${this.upstream}: ${tool.name}: ${message}`;
      if (!this.#warned.has(warning)) this.warn(warning);
      this.#warned.set(warning, true);
    };
    const { trust_annotations: trusted = false, check_schema } = this.settings;
    const item = this.#items.get(tool) ?? checkTool(tool, this.#listed.get(tool.name), trusted, warn, check_schema);
    this.#items.set(tool, item);
    return item;
  }
}
