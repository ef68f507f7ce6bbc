import * as z from 'zod';
import { parseChecked, readText } from '../base/document.js';
import { packaged } from '../base/package.js';
import { defaultCheckSteps, Glob, glob } from '../base/pattern.js';
import { sha256 } from '../protocol/digest.js';
import { constraintSchema, decodings, listOf } from './constraints.js';

/** From the most permissive to the least. */
export const actions = ['allow', 'confirm', 'deny'] as const;

export type Action = (typeof actions)[number];

export const subjects = ['tool', 'resource', 'prompt'] as const;

export type Subject = (typeof subjects)[number];

function oneOf<const Words extends readonly string[]>(words: Words, error = `must be ${words.join(' or ')}`) {
  return z.string({ error }).trim().toLowerCase().pipe(z.enum(words, { error }));
}

/** A key that is left empty, as when all its lines are commented out, is absent. */
function blankable<Schema extends z.ZodType>(schema: Schema) {
  return z.preprocess((value) => value ?? undefined, schema);
}

const action = oneOf(actions);
const perMinute = blankable(z.int().min(1).max(10_000_000).optional());
const approvalSeconds = z.number('must be a number of seconds').positive().max(604_800).default(300);
const rateScope = oneOf(['agent', 'shared']);
const someGlobs = listOf(glob).refine((globs) => globs.length > 0, 'is empty, so the rule would apply to nobody');
const constraints = z.array(constraintSchema);
const byTier = {
  read_only: action.optional(),
  write: action.optional(),
  destructive: action.optional(),
  unknown: action.optional(),
};
const sqlSchema = z.strictObject({
  param: listOf(z.string().min(1)).refine((names) => names.length > 0, 'must name the argument that holds the SQL'),
  functions: listOf(z.string()).default([]),
  ...byTier,
});
const toolKeys = ['param_constraints', 'any_of', 'allowed_params', 'sql'] as const;

const ruleSchema = z
  .strictObject({
    tool: glob.optional(),
    resource: glob.optional(),
    prompt: glob.optional(),
    upstream: glob.optional(),
    agents: someGlobs.optional(),
    groups: someGlobs.optional(),
    action,
    reason: blankable(z.string().optional()),
    param_constraints: blankable(constraints.optional()),
    any_of: z.array(constraints).min(1).optional(),
    allowed_params: listOf(z.string()).optional(),
    sql: sqlSchema.optional(),
    rate_limit_per_minute: perMinute,
    rate_limit_scope: rateScope.optional(),
  })
  .transform(({ tool, resource, prompt, ...rule }, context) => {
    const given = { tool, resource, prompt };
    const [subject, other] = subjects.filter((key) => given[key]);
    const name = subject && given[subject];
    if (!subject || !name || other) {
      context.addIssue('a rule needs exactly one of tool, resource and prompt');
      return z.NEVER;
    }
    for (const key of toolKeys.filter((candidate) => rule[candidate])) {
      const fault = (message: string): void => context.addIssue({ code: 'custom', path: [key], message });
      if (subject !== 'tool') fault('applies only to a tool');
      if (rule.action === 'deny' && !rule.sql) fault('has no effect beside "action: deny", which refuses every call');
    }
    // URIs are compared decoded.
    const source = subject === 'resource' ? decodings(name.source)?.at(-1) : undefined;
    return { ...rule, subject, name: source ? new Glob(source) : name };
  });

const policySchema = z.strictObject({
  version: z.literal([1, '1'], 'this Ringlock reads policies of version 1').default(1),
  mode: oneOf(['enforce', 'monitor']).default('enforce'),
  default_action: oneOf(['deny', 'confirm'], 'must be deny or confirm; it can never be allow').default('deny'),
  risk_tier_defaults: blankable(z.strictObject(byTier).default({})),
  rules: blankable(z.array(ruleSchema).default([])).transform((rules) =>
    rules.map((rule, index) => ({ ...rule, label: `rules[${index}] (${rule.subject} "${rule.name.source}")` })),
  ),
  global_rate_limit_per_minute: perMinute,
  rate_limit_scope: rateScope.default('agent'),
  max_check_steps: z.int().positive().default(defaultCheckSteps),
  unseen_sequences: oneOf(['log', 'confirm']).default('log'),
  approval: blankable(
    z
      .strictObject({
        elicitation: z.boolean().default(false),
        self: z.boolean().default(false),
        wait: approvalSeconds,
        lasts: approvalSeconds,
      })
      .prefault({}),
  ),
});

export type Policy = z.output<typeof policySchema> & {
  readonly file: string;
  /** The SHA-256 of its text. */
  readonly digest: string;
};
export type PolicyRule = Policy['rules'][number];

export function parsePolicy(file: string, text: string): Policy {
  return { ...parseChecked(file, text, policySchema), file, digest: sha256(text) };
}

export function loadPolicy(file: string): Policy {
  return parsePolicy(file, readText(file));
}

export function defaultPolicyText(): string {
  return readText(packaged('rules/default-policy.yaml'));
}
