import type { Alarms } from '../base/alarms.js';
import type { Ledger } from '../ledger/ledger.js';
import { claimLimits } from '../ledger/resource.js';
import type { ScopedRules } from './call-path.js';

/** Keeps each upstream's catalogue read, and tells the operator and the ledger what they need to know of it. */
export class Catalogues {
  #watched: ReadonlyMap<string, ScopedRules> = new Map();
  readonly #failures = new Map<string, string>();

  constructor(
    private readonly alarms: Alarms,
    private readonly ledger: Ledger,
  ) {}

  /** In place of the upstreams that were watched until now. */
  watch(upstreams: ReadonlyMap<string, ScopedRules>): void {
    for (const [name, { rules }] of this.#watched) {
      rules.database?.watch(undefined);
      if (!upstreams.get(name)?.rules.database?.hasUrl) this.#checked(name, undefined);
    }
    const earlier = this.#watched;
    this.#watched = upstreams;
    for (const [name, { rules, scope }] of upstreams) {
      rules.database?.follow(earlier.get(name)?.rules.database);
      rules.database?.watch({
        checked: (failure) => this.#checked(name, failure),
        renamed: (paths) => {
          const all = rules.namesInDatabase(paths);
          const names = all.length > claimLimits.resources ? rules.namesInDatabase([[]]) : all;
          // If the store has failed, writes are refused, and the operator is told of that.
          this.ledger.run({ type: 'outdate', scope, names }).catch(() => {});
        },
      });
    }
  }

  #checked(upstream: string, failure: string | undefined): void {
    if (failure === undefined) this.#failures.delete(upstream);
    else
      this.#failures.set(
        upstream,
        `that of ${upstream} cannot be read, so each of its writes claims the whole database: ${failure}`,
      );
    if (this.#failures.size === 0) this.alarms.clear('catalogue');
    else this.alarms.raise('catalogue', [...this.#failures.values()].join('; '));
  }
}
