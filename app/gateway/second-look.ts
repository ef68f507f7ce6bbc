// A change that could not be named exactly outdates far more views than it touches. Before such a view costs an agent
// a retry, its query is sent again: if the result is the same, the agent has missed nothing.
import type { Denial } from '../ledger/commands.js';
import type { Basis, Ledger } from '../ledger/ledger.js';
import type { PartViews } from '../ledger/parts.js';
import type { ResourceName } from '../ledger/resource.js';
import type { QueryResult } from '../ledger/views.js';
import type { Guard } from '../policy/guard.js';
import type { Answer, ToolCall } from '../protocol/call.js';
import { sha256 } from '../protocol/digest.js';
import type { Plan, View } from '../rules/rulebook.js';
import { repeatable } from '../rules/snapshots.js';
import type { ScopedRules } from './call-path.js';
import { callOf } from './recheck.js';

/** How often one write's views are looked at again, if changes keep coming, and how many queries that may take. */
const mostLooks = 3;
const mostQueries = 32;
const overheadBytes = 200;
/** No name has an empty segment, so this is no resource's view. */
const lastWrite = '//last write';

export function queryResultOf(call: ToolCall, answer: Answer, views: readonly View[]): QueryResult | undefined {
  const read = repeatable(call.tool, call.arguments);
  if (!read || answer.kind !== 'result' || views.length === 0) return undefined;
  const sharers = views.reduce((count, { keys }) => count + (keys?.length ?? 1), 0);
  return {
    digest: sha256(answer.bytes),
    read,
    bytes: Math.ceil((read.arguments.length + overheadBytes) / sharers),
    confirmed: 0,
  };
}

/**
 * An agent that has read 5 and written 6 builds on 6, and has missed something if the row says 5 again. So a result is
 * only good until its actor's next write. `number` is no later than that write's change.
 */
export function noteWrite(ledger: Ledger, call: ToolCall, scope: string, number: number): void {
  ledger.views.note(call, scope, lastWrite, number);
}

export class SecondLook {
  /** For each want whose parts were all shown by queries that can be sent again. */
  #parts = new Map<ResourceName, PartViews>();
  #looks = 0;

  constructor(
    private readonly ledger: Ledger,
    private readonly guard: Guard,
    private readonly upstream: ScopedRules,
    private readonly call: ToolCall,
  ) {}

  get isPossible(): boolean {
    return this.#parts.size > 0;
  }

  /** For a claim that is about to be made. */
  note({ wants, readSets }: Plan, { parts }: Basis): void {
    this.#parts = new Map();
    if (this.#looks === mostLooks) return;
    for (const [at, { name }] of wants.entries()) {
      const shown = parts?.[at];
      if (shown?.views.every((view) => view?.result) && !readSets?.get(name)?.isVague) this.#parts.set(name, shown);
    }
  }

  /** Whether every view that the denial found out of date is still true. They then count as of now. */
  async clears({ reason, resource, also = [] }: Denial): Promise<boolean> {
    if (reason !== 'stale') return false;
    const results = new Set<QueryResult>();
    for (const name of [resource, ...also]) {
      const { who = '', views = [undefined] } = this.#parts.get(name) ?? {};
      const wrote = this.ledger.views.asOf(Infinity, who, this.upstream.scope, lastWrite)?.number ?? 0;
      for (const view of views) {
        if (!view?.result || view.number < wrote || results.add(view.result).size > mostQueries) return false;
      }
    }
    this.#looks++;
    for (const result of results) if (!(await this.#confirm(result).catch(() => false))) return false;
    return true;
  }

  async #confirm(result: QueryResult): Promise<boolean> {
    const { rules, scope } = this.upstream;
    const again = { ...this.call, ...callOf(result.read) };
    const plan = await rules.plan(again);
    if (plan.wants.length > 0 || !plan.isRepeatable || !(await this.guard.allows(again))) return false;
    const sent = this.ledger.newest(scope);
    const answer = await again.server.callTool(again.tool, again.arguments);
    if (answer.kind !== 'result' || sha256(answer.bytes) !== result.digest) return false;
    result.confirmed = Math.max(result.confirmed, sent);
    return true;
  }
}
