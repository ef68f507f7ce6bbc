import type { ResourceName } from '../resource.js';
import { ancestorsOf, type Extent } from '../resource.js';
import type { Fact, ScopeHead } from '../store.js';
import { Table } from './table.js';

/** A pruning is a change by nobody: its agent and call are empty. */
export type Change = readonly [number: number, agent: string, call: string, actor?: string];

/** Who made a change or a claim. */
export interface Author {
  readonly agent: string;
  readonly actor?: string | undefined;
}

export function changeBy({ agent, actor }: Author, call: string, number: number): Change {
  return actor === undefined ? [number, agent, call] : [number, agent, call, actor];
}

export function isBy(change: Change, { agent, actor }: Author): boolean {
  return change[1] === agent && change[3] === actor;
}

/**
 * The last change; the last by a different agent; and the last by a sibling of its actor, if that is later. For any
 * agent or actor, one of the three is the last by someone else.
 */
type Marks = readonly [last: Change, other?: Change | null, sibling?: Change];

interface Resource {
  /** Starts at 1 and rises whenever a hold on this name ends. */
  counter: number;
  /** The latest pruning before this record was made. It may have taken an earlier record of this name. */
  floor?: number;
  /** Changes to this name alone, to it and all beneath it, and to something beneath it. */
  exact?: Marks;
  tree?: Marks;
  beneath?: Marks;
}

export const resourceKey = (name: ResourceName): string => name;

/** No name has an empty segment, so these keys are never a resource's. */
export const spentKey = (name: ResourceName, version: string): string => `${name}//${JSON.stringify(version)}`;

function marked(marks: Marks | undefined, change: Change): Marks {
  const [last, earlierOther, earlierSibling] = marks ?? [];
  const isSameAgent = last?.[1] === change[1];
  const other = isSameAgent ? earlierOther : last;
  const sibling = isSameAgent && (last[3] === change[3] ? earlierSibling : last);
  if (sibling) return [change, other ?? null, sibling];
  return other ? [change, other] : [change];
}

/** The last of the changes that is not by `except`: an agent's name, or one of its actors. */
function lastExcept([last, other, sibling]: Marks, except: string | Author | undefined): Change | null | undefined {
  if (typeof except === 'string') return last[1] === except ? other : last;
  return except && isBy(last, except) ? (sibling ?? other) : last;
}

/** Who changed each resource and when, and which versions they spent. */
export class History {
  readonly table: Table<Fact>;
  readonly #resources = new Map<ResourceName, Resource>();
  readonly #edited = new Set<ResourceName>();

  constructor(
    rows: readonly Fact[],
    private readonly head: ScopeHead,
  ) {
    this.table = new Table(rows, (fact) => fact.key);
  }

  counter(name: ResourceName): number {
    return this.#read(name).counter;
  }

  knows(name: ResourceName): boolean {
    return this.#edited.has(name) || this.table.get(resourceKey(name)) !== undefined;
  }

  setCounter(name: ResourceName, counter: number): void {
    this.#edit(name).counter = counter;
  }

  /** The latest change to anything that `extent` overlaps, leaving out those by the agent or the actor `except`. */
  latest({ name, tree }: Extent, except?: string | Author): Change | undefined {
    const own = this.#read(name);
    const ancestors = ancestorsOf(name).map((ancestor) => this.#read(ancestor));
    const floor = Math.max(own.floor ?? 0, ...ancestors.map((ancestor) => ancestor.floor ?? 0));
    let latest: Change | undefined = floor > 0 ? [floor, '', ''] : undefined;
    for (const marks of [own.exact, own.tree, tree ? own.beneath : undefined, ...ancestors.map((each) => each.tree)]) {
      const change = marks && lastExcept(marks, except);
      if (change && change[0] > (latest?.[0] ?? 0)) latest = change;
    }
    return latest;
  }

  /** The same for the changes that named this very resource. */
  latestOn(name: ResourceName, except: Author): Change | undefined {
    const { tree } = this.#read(name);
    return (tree && lastExcept(tree, except)) ?? undefined;
  }

  /** The number of the last change to the whole of any ancestor, or 0. */
  changedAbove(name: ResourceName): number {
    return Math.max(0, ...ancestorsOf(name).map((ancestor) => this.#read(ancestor).tree?.[0][0] ?? 0));
  }

  record({ name, tree }: Extent, change: Change): void {
    const own = this.#edit(name);
    if (tree) own.tree = marked(own.tree, change);
    else own.exact = marked(own.exact, change);
    for (const ancestor of ancestorsOf(name)) {
      const above = this.#edit(ancestor);
      above.beneath = marked(above.beneath, change);
    }
  }

  /** The change that spent this version, if one did. */
  spender(name: ResourceName, version: string): Change | undefined {
    const fact = this.table.get(spentKey(name, version));
    return fact && (JSON.parse(fact.value) as Change);
  }

  spend(name: ResourceName, version: string, change: Change): void {
    this.table.put({ key: spentKey(name, version), number: change[0], value: JSON.stringify(change) });
  }

  revive(name: ResourceName, version: string): void {
    this.table.remove(spentKey(name, version));
  }

  /** Forgets the facts among `keys` that last changed by `upTo`. What is forgotten counts as changed now. */
  prune(keys: readonly string[], upTo: number): void {
    this.flush();
    const old = keys.filter((key) => (this.table.get(key)?.number ?? Infinity) <= upTo);
    if (old.length === 0) return;
    for (const key of old) this.table.remove(key);
    this.head.pruned = ++this.head.newest;
    this.#resources.clear();
  }

  /** Encodes the edited resources into the table. Done once a round, since its writes share their ancestors. */
  flush(): void {
    for (const name of this.#edited) {
      this.table.put({ key: resourceKey(name), number: this.head.newest, value: JSON.stringify(this.#read(name)) });
    }
    this.#edited.clear();
  }

  #read(name: ResourceName): Resource {
    let resource = this.#resources.get(name);
    if (!resource) {
      const fact = this.table.get(resourceKey(name));
      const { pruned } = this.head;
      if (fact) resource = JSON.parse(fact.value) as Resource;
      else resource = pruned > 0 ? { counter: pruned + 1, floor: pruned } : { counter: 1 };
      this.#resources.set(name, resource);
    }
    return resource;
  }

  #edit(name: ResourceName): Resource {
    this.#edited.add(name);
    return this.#read(name);
  }
}
