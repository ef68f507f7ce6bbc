import type { Ledger } from '../ledger/ledger.js';
import type { ResourceName } from '../ledger/resource.js';
import type { QueryResult, Snapshot, Telling } from '../ledger/views.js';
import type { ToolCall } from '../protocol/call.js';
import type { Plan, View } from '../rules/rulebook.js';
import type { ScopedRules } from './call-path.js';
import type { ToldView } from './conflict.js';
import { hasLeft } from './repeats.js';
import type { WorkingSets } from './working-sets.js';

function ignore(): void {}

/** What one call's reply will show its actor. None of it counts until that reply leaves. */
export class PendingViews {
  /** The number of the scope's newest change when the call was forwarded. */
  sent = 0;
  snapshots: ReadonlyMap<string, Snapshot> | undefined;
  result: QueryResult | undefined;
  #views: readonly (View & { readonly exact: readonly string[] })[] = [];
  #told: Telling | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly upstream: ScopedRules,
    private readonly call: ToolCall,
  ) {}

  see(plan: Plan, views: readonly View[]): void {
    this.#views = views.map((view) => ({ ...view, exact: view.keys ?? plan.exactNames(view.name) }));
  }

  /** For a view that comes with a refusal or a merge. */
  tell(name: ResourceName, { digest, told }: ToldView): void {
    this.snapshots = new Map([[name, { digest, read: undefined }]]);
    this.#told = told;
  }

  /** They count as read from now, unless the agent is not there to see them. */
  give(workingSets: WorkingSets | undefined): void {
    if (this.#views.length === 0 || hasLeft(this.call)) return;
    const { ledger, call, sent } = this;
    const { scope, rules } = this.upstream;
    // Neither a change beneath a folder that was listed, nor one anywhere in a database, is one that its reader builds on.
    const watched = this.#views.map(({ name }) => name).filter((name) => name !== '*');
    workingSets?.note(call, scope, watched, !rules.hasPaths, sent);
    for (const { name, version, exact } of this.#views) {
      for (const each of exact)
        ledger.views.note(call, scope, each, sent, this.snapshots?.get(name), this.#told, this.result);
      if (version !== undefined) ledger.run({ type: 'revive', scope, name, version, sent }).catch(ignore);
    }
  }
}
