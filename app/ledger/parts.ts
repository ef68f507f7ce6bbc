// A resource that reads show in parts, as queries show a row's columns, is known as of its oldest part.
import type { ResourceName } from './resource.js';
import { actorKey, agentKey, type Seen, type Viewer, type Views } from './views.js';

export interface NeededPart {
  /** A view under any of these shows it. */
  readonly keys: readonly string[];
  /** If it has never been shown, it counts as seen when the parts with these keys were. */
  readonly otherwise?: readonly (readonly string[])[] | undefined;
}

/** What a want builds on. */
export interface Needs {
  readonly parts: readonly NeededPart[];
  /** Another want, whose value the call compares before it changes this one. */
  readonly guard?: ResourceName | undefined;
}

export interface PartViews {
  /** Whose views they are, and whether that is a session's agent in its place. */
  readonly who: string;
  readonly isAsAgent: boolean;
  readonly views: readonly (Seen | undefined)[];
  /** The change up to which all the parts are known. */
  readonly number: number;
}

const trueUpTo = (seen: Seen | undefined): number => Math.max(seen?.number ?? 0, seen?.result?.confirmed ?? 0);

/** Only reads answered before `mark` count. */
export function viewsOfParts(
  all: Views,
  mark: number,
  viewer: Viewer,
  scope: string,
  parts: readonly NeededPart[],
): PartViews {
  const isUnread = (keys: readonly string[]): boolean => keys.every((key) => all.fallsBack(viewer, scope, key));
  const isAsAgent = parts.every(({ keys, otherwise = [] }) => isUnread(keys) && otherwise.every(isUnread));
  const who = isAsAgent ? agentKey(viewer) : actorKey(viewer);
  const latest = (keys: readonly string[]): Seen | undefined =>
    keys
      .map((key) => all.asOf(mark, who, scope, key))
      .reduce((one, other) => (one && trueUpTo(one) >= trueUpTo(other) ? one : other), undefined);
  const views = parts.map(({ keys }) => latest(keys));
  // That a query still gives the same says nothing of the parts that it stands in for.
  const numbers = parts.flatMap(({ otherwise }, at) =>
    views[at] || !otherwise ? trueUpTo(views[at]) : otherwise.map((keys) => latest(keys)?.number ?? 0),
  );
  return { who, isAsAgent, views, number: numbers.reduce((one, other) => Math.min(one, other), Infinity) };
}

/** A version that was read before the value that it guards, or never, says nothing of that value. Both lists go by want. */
export function guardsThatCount(
  guards: readonly (number | undefined)[],
  parts: readonly (PartViews | undefined)[],
): (number | undefined)[] {
  return guards.map((guard, at) => {
    const [version, value] = [parts[guard ?? -1], parts[at]];
    if (!version || !value?.views.every(Boolean)) return guard;
    return version.views.every(Boolean) && version.number >= value.number ? guard : undefined;
  });
}
