import { type Glob, GlobIndex } from '../base/pattern.js';
import { type Risk, type Tier, tiers } from '../inventory/risk.js';
import type { Access, Agent } from '../protocol/call.js';
import { decodings } from './constraints.js';
import { type Action, actions, type Policy, type PolicyRule, type Subject } from './policy.js';
import type { Rate } from './rates.js';

/** Who wants to use what. */
export interface PolicyQuery {
  readonly agent: Agent;
  readonly upstream: string;
  readonly subject: Subject;
  readonly name: string;
}

/** What the policy says before it has seen any arguments. */
export interface Permission {
  readonly action: Action;
  /** The part of the policy that decided, in words. */
  readonly why: string;
  readonly rule?: PolicyRule;
  /** The tier of the call's SQL, once a rule has judged it. */
  readonly statement?: Risk;
  readonly rates: readonly Rate[];
}

/** Whoever is denied every tool is not meant to read the same things as resources. */
export function deniesEverything(rule: PolicyRule): boolean {
  return rule.subject === 'tool' && rule.name.source === '*' && rule.action === 'deny' && !rule.sql;
}

/** Every action that a call may get. There are several only where its SQL decides. */
export function possibleActions({ action, rule }: Permission): Action[] {
  const sql = rule?.sql;
  return sql ? tiers.map((tier) => sql[tier] ?? action) : [action];
}

/** Whether the rule is about this thing, whoever asks. */
export function concerns(rule: PolicyRule, { subject, name }: PolicyQuery): boolean {
  return rule.subject === subject ? rule.name.matches(name) : deniesEverything(rule);
}

/** Whether the rule is for this agent on this upstream. With both `agents` and `groups`, either will do. */
export function appliesTo({ upstream, agents, groups }: PolicyRule, question: PolicyQuery): boolean {
  if (upstream && !upstream.matches(question.upstream)) return false;
  if (!agents && !groups) return true;
  const lists = (globs: readonly Glob[] | undefined, name: string): boolean =>
    globs?.some((entry) => entry.matches(name)) === true;
  return lists(agents, question.agent.name) || question.agent.groups.some((group) => lists(groups, group));
}

function ratesFor(
  policy: Policy,
  rule: PolicyRule | undefined,
  { agent, upstream, subject, name }: PolicyQuery,
): Rate[] {
  const rate = (perMinute: number | undefined, scope: Policy['rate_limit_scope'], ...what: string[]): Rate[] =>
    perMinute === undefined
      ? []
      : [{ key: JSON.stringify([scope === 'agent' ? agent.name : null, ...what]), perMinute }];
  // An agent can make up any number of URIs, so those count by their rule.
  const counted = subject === 'tool' ? name : (rule?.name.source ?? '');
  return [
    ...rate(rule?.rate_limit_per_minute, rule?.rate_limit_scope ?? policy.rate_limit_scope, upstream, subject, counted),
    ...rate(policy.global_rate_limit_per_minute, policy.rate_limit_scope),
  ];
}

const indexes = new WeakMap<Policy, GlobIndex>();

/** The rules that could match a name, in order. */
function candidates(policy: Policy, name: string): PolicyRule[] {
  const index = indexes.get(policy) ?? new GlobIndex(policy.rules.map((rule) => [rule.name]));
  indexes.set(policy, index);
  const positions = index.find(name).flat();
  return positions.sort((a, b) => a - b).map((at) => policy.rules[at] as PolicyRule);
}

/** The first rule that fits decides; then the tier's default; then `default_action`. */
export function decide(policy: Policy, question: PolicyQuery, { tier, reason }: Risk): Permission {
  const rule = candidates(policy, question.name).find(
    (candidate) => concerns(candidate, question) && appliesTo(candidate, question),
  );
  const rates = ratesFor(policy, rule, question);
  if (rule)
    return { action: rule.action, why: rule.reason ? `${rule.label}: ${rule.reason}` : rule.label, rule, rates };
  const byTier = policy.risk_tier_defaults[tier];
  if (byTier) return { action: byTier, why: `its risk tier is ${tier}, as ${reason}`, rates };
  return { action: policy.default_action, why: 'no rule or tier default covers it', rates };
}

/** For a tool that is also held to the tiers of its earlier definitions. A policy may treat any tier as the graver. */
export function decideByStrictest(
  policy: Policy,
  question: PolicyQuery,
  own: Risk,
  kept: readonly Tier[] = [],
): { permission: Permission; risk: Risk } {
  const strictness = ({ permission }: { permission: Permission }): number => actions.indexOf(permission.action);
  return [own, ...kept.map((tier) => ({ tier, reason: 'it was before its definition changed' }))]
    .map((risk) => ({ permission: decide(policy, question, risk), risk }))
    .reduce((strictest, next) => (strictness(next) > strictness(strictest) ? next : strictest));
}

/** The spellings that a server may take a URI for: decoded, composed, and with `..` and the scheme's case resolved. */
function readingsOf(uri: string): string[] | undefined {
  const forms = decodings(uri);
  const resolved = forms?.filter((form) => URL.canParse(form)).map((form) => new URL(form).href);
  const decoded = resolved && [uri, ...resolved].map((form) => decodings(form)?.at(-1) ?? form);
  return decoded && [...new Set([...decoded.map((form) => form.normalize()), ...decoded])];
}

export function accessRisk(kind: Access['kind']): Risk {
  return { tier: 'read_only', reason: `it is a ${kind}` };
}

/** A URI gets the strictest decision of all its readings. */
export function decideAccess(policy: Policy, agent: Agent, upstream: string, { kind, name }: Access): Permission {
  const readings = kind === 'resource' ? readingsOf(name) : [name];
  if (!readings) return { action: 'deny', why: 'its URI is URL-encoded too many times over', rates: [] };
  return readings
    .map((reading) => decide(policy, { agent, upstream, subject: kind, name: reading }, accessRisk(kind)))
    .reduce((strictest, next) =>
      actions.indexOf(next.action) >= actions.indexOf(strictest.action) ? next : strictest,
    );
}
