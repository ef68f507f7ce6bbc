import type { Command } from '../commands.js';
import type { ResourceName } from '../resource.js';
import { ancestorsOf } from '../resource.js';
import type { Hold, Presence, ScopeQuery } from '../store.js';
import { resourceKey, spentKey } from './history.js';
import { isDue, isLasting } from './holds.js';
import { lapsedName } from './turns.js';

/** The holds that one sweep takes on, so that a mass expiry cannot stall a round. */
const sweepRows = 500;

/** Collects the keys of the rows that a round can read or write. A row that is not asked for reads as absent. */
class Query implements ScopeQuery {
  readonly holdsOn = new Set<string>();
  readonly holdsBeneath = new Set<string>();
  readonly holdsOf = new Set<string>();
  holdsDue = 0;
  /** The agents whose kept holds this round may end. */
  readonly #releasing = new Set<string>();
  readonly #facts = new Set<string>();
  readonly #onces = new Set<string>();

  constructor(readonly scope: string) {}

  add(command: Command): void {
    switch (command.type) {
      case 'claim':
      case 'settle':
      case 'finish':
        for (const { name, tree, version, hold, from } of command.wants) {
          this.holdsOn.add(name);
          this.#addHistory(name, version, hold === 'once');
          if (from !== undefined) this.#addHistory(from, undefined, false);
          if (command.type === 'settle') continue;
          for (const ancestor of ancestorsOf(name)) this.holdsOn.add(ancestor);
          if (tree) this.holdsBeneath.add(name);
        }
        if (command.turnMs !== undefined) this.holdsOn.add(lapsedName(command.agent));
        if (command.type === 'claim' ? command.loadsOwn : command.isStale) this.holdsOf.add(command.agent);
        if (command.type !== 'claim') break;
        for (const former of command.former ?? []) if (former) this.#addHistory(former.name, undefined, false);
        break;
      case 'complete':
      case 'move-on':
        this.#releasing.add(command.agent);
        this.holdsOf.add(command.agent);
        break;
      case 'stream':
      case 'end-turns':
      case 'unreserve':
        this.holdsOf.add(command.agent);
        break;
      case 'delivery':
        for (const { name } of command.wants) this.holdsOn.add(name);
        break;
      case 'outdated':
        for (const { name } of command.views) this.#addHistory(name, undefined, false);
        break;
      case 'revive':
        this.#addHistory(command.name, command.version, false);
        break;
      case 'latest':
      case 'outdate':
        for (const name of command.names) this.#addHistory(name, undefined, false);
        break;
      case 'operate':
      case 'adopt':
        this.holdsOn.add(command.name);
        this.#addHistory(command.name, undefined, true);
        if (command.type === 'adopt')
          for (const { version } of command.spent) this.#addHistory(command.name, version, false);
        break;
      case 'prune':
        for (const key of command.keys) this.#facts.add(key);
        break;
      case 'sweep':
        this.holdsDue = sweepRows;
    }
  }

  rest(holds: readonly Hold[], presence: Presence): ReturnType<ScopeQuery['rest']> {
    for (const hold of holds) {
      const mayEnd =
        hold.state === 'unknown' || (isLasting(hold) && this.#releasing.has(hold.agent)) || isDue(hold, presence);
      if (mayEnd) this.#addHistory(hold.name, hold.version, hold.kind === 'once');
      if (mayEnd && hold.from !== undefined) this.#addHistory(hold.from, undefined, false);
    }
    return { facts: this.#facts, onces: this.#onces };
  }

  #addHistory(name: ResourceName, version: string | undefined, once: boolean): void {
    for (const each of [name, ...ancestorsOf(name)]) this.#facts.add(resourceKey(each));
    if (version !== undefined) this.#facts.add(spentKey(name, version));
    if (once) this.#onces.add(name);
  }
}

export function queryFor(scope: string, commands: readonly Command[]): ScopeQuery {
  const query = new Query(scope);
  for (const command of commands) query.add(command);
  return query;
}
