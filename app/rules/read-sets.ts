// From what a script says that it shows and builds on, to the keys that the gateway keeps views under.
import type { NeededPart, Needs } from '../ledger/parts.js';
import { ancestorsOf, type ResourceName, type Want } from '../ledger/resource.js';
import { withinLimits } from './names.js';
import type { View } from './rulebook.js';
import type { AnswerStart, Target, ViewKey } from './syntax.js';

export interface NamedTarget {
  readonly name: ResourceName;
  readonly target: Target;
  /** False if the rule gives all its targets one name, which any of them then shows. */
  readonly isNamed: boolean;
  readonly keyOf: (key: ViewKey) => string;
}

export interface WantReadSet extends Needs {
  /** The scripts that show every part. */
  readonly scripts: readonly (() => string)[];
  readonly isVague: boolean;
}

export type ReadSets = ReadonlyMap<ResourceName, WantReadSet>;

export function keysShown(targets: readonly NamedTarget[], reply: AnswerStart): View[] {
  const views = new Map<ResourceName, Set<string>>();
  for (const { name, target, isNamed, keyOf } of targets) {
    const keys = target.shows?.(reply).map(keyOf) ?? [name];
    if (keys.length === 0 || !withinLimits(name) || (!isNamed && reply.isNotFound)) continue;
    const known = views.get(name) ?? new Set();
    for (const key of isNamed ? keys : [name]) known.add(key);
    views.set(name, known);
  }
  return [...views].map(([name, keys]) => ({ name, keys: [...keys] }));
}

/** A want that stands for several targets, as one past the limits does, builds on all that they do. */
export function readSetsOf(claimed: readonly NamedTarget[], wants: readonly Want[]): ReadSets | undefined {
  const names = new Set(wants.map(({ name }) => name));
  const readSets = new Map<ResourceName, WantReadSet & { parts: NeededPart[]; scripts: (() => string)[] }>();
  for (const { name, target, isNamed, keyOf } of claimed) {
    const { readSet } = target;
    const wanted = names.has(name) ? name : ancestorsOf(name).findLast((ancestor) => names.has(ancestor));
    if (!readSet || wanted === undefined) continue;
    const earlier = readSets.get(wanted);
    const { parts = [], scripts = [] } = earlier ?? {};
    const otherwise = readSet.otherwise?.map((keys) => keys.map(keyOf));
    for (const keys of isNamed ? readSet.parts : [[target.path]]) parts.push({ keys: keys.map(keyOf), otherwise });
    scripts.push(readSet.script);
    const guard = !earlier && wanted === name && readSet.guard ? keyOf(readSet.guard) : undefined;
    readSets.set(wanted, { parts, scripts, guard, isVague: earlier?.isVague || readSet.isVague === true });
  }
  return readSets.size > 0 ? readSets : undefined;
}
