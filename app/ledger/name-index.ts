import { ancestorsOf, type Extent, type ResourceName } from './resource.js';

type ByName<Item> = Map<ResourceName, Set<Item>>;

function file<Item>(sets: ByName<Item>, name: ResourceName, item: Item): void {
  if (!sets.get(name)?.add(item)) sets.set(name, new Set<Item>().add(item));
}

function unfile<Item>(sets: ByName<Item>, name: ResourceName, item: Item): void {
  const items = sets.get(name);
  if (items?.delete(item) && items.size === 0) sets.delete(name);
}

/** Items, found by the names that they concern. */
export class NameIndex<Item extends Extent> {
  readonly #on: ByName<Item> = new Map();
  readonly #beneath: ByName<Item> = new Map();

  add(item: Item): void {
    file(this.#on, item.name, item);
    for (const ancestor of ancestorsOf(item.name)) file(this.#beneath, ancestor, item);
  }

  delete(item: Item): void {
    unfile(this.#on, item.name, item);
    for (const ancestor of ancestorsOf(item.name)) unfile(this.#beneath, ancestor, item);
  }

  all(): Item[] {
    return [...this.#on.values()].flatMap((items) => [...items]);
  }

  on(name: ResourceName): Item[] {
    const items = this.#on.get(name);
    return items ? [...items] : [];
  }

  overlapping({ name, tree }: Extent): Item[] {
    if (this.#on.size === 0) return [];
    const found = this.on(name);
    for (const ancestor of ancestorsOf(name)) {
      for (const item of this.#on.get(ancestor) ?? []) if (item.tree) found.push(item);
    }
    if (tree) for (const item of this.#beneath.get(name) ?? []) found.push(item);
    return found;
  }
}
