/** What one entry of the tab's history showed, so that Back shows it again: the same rows, at the same height. */
export interface Visit {
  scroll: number;
  /** The API's last answers, by path. */
  readonly answers: Map<string, unknown>;
}

const kept = { visits: 20, answers: 40 };
const visits = new Map<number, Visit>();

function keep<Key, Value>(map: Map<Key, Value>, key: Key, value: Value, most: number): Value {
  map.delete(key);
  map.set(key, value);
  if (map.size > most) map.delete(map.keys().next().value as Key);
  return value;
}

export function currentVisit(): Visit {
  if (typeof history.state !== 'number') history.replaceState(Math.random(), '');
  const id = history.state as number;
  return keep(visits, id, visits.get(id) ?? { scroll: 0, answers: new Map() }, kept.visits);
}

export function remember(path: string, answer: unknown): void {
  keep(currentVisit().answers, path, answer, kept.answers);
}

export function forgetVisits(): void {
  visits.clear();
}
