// What accepting a tool's new definition does to its calls.
import type { Drift } from '../inventory/pins.js';
import { type Tier, tiers } from '../inventory/risk.js';
import { concerns, decideByStrictest, type PolicyQuery } from './decide.js';
import type { Action, Policy } from './policy.js';

/** How a tool is judged. `action` is absent where the policy is not known, and `deny` keeps the tool hidden. */
export type Standing = { readonly tier: Tier; readonly action?: Action };

export type DriftEffect = {
  /** A new tool has none. */
  readonly before?: Standing;
  readonly after: Standing;
  /** What its new tier alone would give, where that is looser. */
  readonly loosened?: Standing;
  /** The rules that may judge it otherwise, for some agents or by its SQL. */
  readonly exceptions: readonly string[];
};

/** For an agent that no rule singles out. `inForce` gives the gateway's policy, if this is a gateway. */
export function effectOf({ upstream, tool, tiers: judged }: Drift, inForce?: () => Policy | undefined): DriftEffect {
  const policy = inForce?.();
  const question: PolicyQuery = { agent: { name: '', groups: [] }, upstream, subject: 'tool', name: tool };

  function standing(tier: Tier, kept: readonly Tier[]): Standing {
    if (policy) {
      const { permission, risk } = decideByStrictest(policy, question, { tier, reason: '' }, kept);
      return { tier: risk.tier, action: permission.action };
    }
    if (inForce) return { tier, action: 'allow' };
    return { tier: tiers.findLast((each) => each === tier || kept.includes(each)) as Tier };
  }

  const before = judged.before && standing(judged.before, judged.kept);
  const after = standing(judged.after, judged.before ? [judged.before, ...judged.kept] : []);
  const alone = standing(judged.after, []);
  const exceptions = policy?.rules.filter(
    (rule) =>
      concerns(rule, question) &&
      (rule.upstream?.matches(upstream) ?? true) &&
      (rule.agents ?? rule.groups ?? rule.sql),
  );
  const loosened = alone.tier === after.tier ? undefined : alone;
  return { before, after, loosened, exceptions: exceptions?.map(({ label }) => label) ?? [] };
}
