import type { Entry } from '../../audit/entry.js';
import type { Claim, Command, Result } from '../commands.js';
import type { Hold, ScopeChanges, ScopeHead, ScopeRows } from '../store.js';
import { decideClaims, type Progress } from './claims.js';
import { isDue } from './holds.js';
import { finish } from './leases.js';
import { adopt, operate } from './operator.js';
import { revive, settle } from './outcomes.js';
import { complete, expire, moveOn, stream } from './releases.js';
import { deliver } from './repeats.js';
import { unreserve } from './reservations.js';
import { type Context, Scope } from './scope.js';
import { endTurns } from './turns.js';

export interface Step {
  /** One for each command. */
  readonly results: ReadonlyMap<Command, Result | Progress>;
  readonly head: ScopeHead;
  readonly changes: ScopeChanges | undefined;
  readonly entries: readonly Entry[];
}

/** So that what follows from several timers does not depend on the order in which a store gives its rows. */
function inOrderOfEnding(one: Hold, other: Hold): number {
  const first = one.name === other.name ? one.call < other.call : one.name < other.name;
  return (one.timer?.deadline ?? 0) - (other.timer?.deadline ?? 0) || (first ? -1 : 1);
}

function apply(scope: Scope, command: Exclude<Command, Claim>): Result {
  switch (command.type) {
    case 'settle':
      return settle(scope, command);
    case 'finish':
      return finish(scope, command);
    case 'delivery':
      return deliver(scope, command);
    case 'end-turns':
      endTurns(scope, command);
      return null;
    case 'unreserve':
      return unreserve(scope, command);
    case 'outdated':
      return command.views.flatMap((view) => {
        const [number = 0, agent, , actor] = scope.history.latest(view, command) ?? [];
        return agent && number > view.number ? [{ name: view.name, agent, actor }] : [];
      });
    case 'complete':
      return complete(scope, command);
    case 'move-on':
      return moveOn(scope, command);
    case 'stream':
      return stream(scope, command);
    case 'revive':
      return revive(scope, command);
    case 'latest': {
      const numbers = command.names.map((name) => scope.history.latest({ name, tree: false })?.[0] ?? 0);
      return { number: Math.max(0, ...numbers) };
    }
    case 'outdate':
      for (const name of command.names) scope.history.record({ name, tree: true }, [++scope.head.newest, '', '']);
      return null;
    case 'operate':
      return operate(scope, command);
    case 'adopt':
      return adopt(scope, command);
    case 'prune':
      scope.history.prune(command.keys, command.upTo);
      return null;
    case 'sweep':
      return null;
  }
}

/**
 * The ledger's core: one scope's part of one round. `rows` must be those that `queryFor` asked for.
 * Whatever frees a resource is applied before any claim is judged, so a hand-over costs one commit.
 */
export function step(name: string, rows: ScopeRows, commands: readonly Command[], context: Context): Step {
  const scope = new Scope(name, rows, context);
  for (const loaded of rows.holds.filter((hold) => isDue(hold, context)).sort(inOrderOfEnding)) {
    const hold = scope.holds.get(loaded.call, loaded.name);
    if (hold && isDue(hold, context)) expire(scope, hold);
  }

  const results = new Map<Command, Result | Progress>();
  const claims: Claim[] = [];
  for (const command of commands) {
    if (command.type === 'claim') claims.push(command);
    else results.set(command, apply(scope, command));
  }
  for (const [claim, progress] of decideClaims(scope, claims)) results.set(claim, progress);

  const changes = scope.changes();
  return { results, head: changes?.head ?? rows.head, changes, entries: scope.entries };
}
