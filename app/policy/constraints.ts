import type { RE2JS } from 're2js';
import * as z from 'zod';
import { CheckBudget, pattern } from '../base/pattern.js';
import { ArgumentPath } from '../protocol/argument-path.js';
import { sha256 } from '../protocol/digest.js';
import { canonical, ExactNumber, isArray, isObject, type Json, type JsonObject, member } from '../protocol/json.js';
import { looksLikeJson, Spellings } from '../protocol/spelling.js';

const maxLayers = 16;

function decodeOnce(text: string, budget?: CheckBudget): string {
  return text.replace(/(?:%[0-9a-f]{2})+/gi, (escapes) => {
    budget?.spend(escapes.length + 8);
    return Buffer.from(escapes.replaceAll('%', ''), 'hex').toString();
  });
}

/**
 * The text as it is, then after each round of URL-decoding until nothing changes. A malformed escape stays, and does
 * not shield the others. `undefined` if it is encoded more deeply than any honest value is.
 */
export function decodings(text: string, budget?: CheckBudget): string[] | undefined {
  const forms = [text];
  for (let form = text; form.includes('%'); ) {
    budget?.spend(form.length / 8);
    const decoded = decodeOnce(form, budget);
    if (decoded === form) break;
    if (forms.push(decoded) > maxLayers + 1) return undefined;
    form = decoded;
  }
  return forms;
}

/** A list, or its one item alone. */
export function listOf<Item extends z.ZodType>(item: Item) {
  return z.preprocess((value) => (Array.isArray(value) || value === undefined ? value : [value]), z.array(item));
}

/** Whether YAML holds the value to the digit. */
export function isExactInYaml(value: Json | undefined): boolean {
  if (isArray(value) || isObject(value)) return Object.values(value).every(isExactInYaml);
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  return !(value instanceof ExactNumber);
}

const allowedValue = z
  .custom<Json>()
  .refine(isExactInYaml, 'is too large a number to read exactly: list it under allowed_sha256')
  .transform(canonical);

const digest = z
  .string()
  .toLowerCase()
  .regex(/^[0-9a-f]{64}$/, 'must be 64 hex digits');

const count = z.int().min(0).optional();
const setOf = (texts: string[]): ReadonlySet<string> => new Set(texts);

export const constraintSchema = z
  .strictObject({
    param: z.union([z.string().min(1), z.array(z.string()).min(1)], { error: 'must be a path, or a list of keys' }),
    required: z.boolean().optional(),
    forbidden: z.boolean().optional(),
    deny_patterns: listOf(pattern).optional(),
    allow_patterns: listOf(pattern).optional(),
    allowed_values: listOf(allowedValue).transform(setOf).optional(),
    allowed_sha256: listOf(digest).transform(setOf).optional(),
    min: z.number().optional(),
    max: z.number().optional(),
    max_length: count,
    min_items: count,
    max_items: count,
  })
  .refine((constraint) => Object.keys(constraint).length > 1, 'names a parameter but does not constrain it')
  .refine(({ min = -Infinity, max = Infinity }) => min <= max, 'min is above max')
  .refine(({ min_items = 0, max_items = Infinity }) => min_items <= max_items, 'min_items is above max_items')
  .transform((constraint) => ({ ...constraint, path: new ArgumentPath(String(constraint.param)) }));

export type Constraint = z.output<typeof constraintSchema>;

/** Every key and scalar inside a value, as text. */
function textsIn(value: Json | undefined, texts: string[] = []): string[] {
  if (isArray(value)) for (const item of value) textsIn(item, texts);
  else if (isObject(value)) for (const key of Object.keys(value)) textsIn([key, value[key] ?? null], texts);
  else texts.push(String(value));
  return texts;
}

function itemsOf(value: Json): readonly Json[] {
  return isArray(value) ? ((value as unknown[]).flat(Infinity) as Json[]) : [value];
}

/** What a server finds in a string if it parses it as JSON. */
function embeddedTexts(text: string, budget: CheckBudget): string[] {
  if (!looksLikeJson(text)) return [];
  budget.spend(2 * text.length);
  try {
    return textsIn(JSON.parse(text) as Json);
  } catch (error) {
    if (error instanceof SyntaxError) return [];
    throw error;
  }
}

/** Unicode's own limit for text that is safe to normalise. Longer runs take quadratic time. */
const tooManyMarks = /[\p{M}\uFF9E\uFF9F]{31}/u;
const normalForms = ['NFC', 'NFD', 'NFKC'];

function deniedFault(patterns: readonly RE2JS[], forms: readonly string[], budget: CheckBudget): string | undefined {
  const last = forms.at(-1) ?? '';
  const isAscii = Buffer.byteLength(last) === last.length;
  if (!isAscii) budget.spend(normalForms.length * last.length);
  if (!isAscii && tooManyMarks.test(last)) return 'has more than 30 combining marks in a row';
  const all = isAscii ? forms : [...new Set([...forms, ...normalForms.map((form) => last.normalize(form))])];
  const denied = patterns.find((expression) => all.some((form) => expression.test(budget.scan(form))));
  return denied && `matches the denied pattern ${denied.pattern()}`;
}

function patternFault(constraint: Constraint, value: Json, budget: CheckBudget): string | undefined {
  const { deny_patterns, allow_patterns } = constraint;
  if (!deny_patterns && !allow_patterns) return undefined;
  if (allow_patterns && itemsOf(value).some(isObject)) return 'must be text';
  const check = (text: string, allowed?: readonly RE2JS[]): string | undefined => {
    budget.spend(8);
    const forms = decodings(text, budget);
    if (!forms) return 'is URL-encoded too many times over';
    const denied = deny_patterns && deniedFault(deny_patterns, forms, budget);
    if (denied || !allowed) return denied;
    const fits = forms.every((form) => allowed.some((expression) => expression.test(budget.scan(form))));
    return fits ? undefined : `must match ${allowed.map((expression) => expression.pattern()).join(' or ')}`;
  };
  return firstFault(
    textsIn(value),
    (text) => check(text, allow_patterns) ?? firstFault(deny_patterns ? embeddedTexts(text, budget) : [], check),
  );
}

/** The value as JSON, paid for afterwards: one such text is never longer than the message. */
function textOf(value: Json, budget: CheckBudget): string {
  const text = canonical(value);
  budget.spend(typeof value === 'object' ? text.length : text.length / 8);
  return text;
}

function valueFault(
  { allowed_values, allowed_sha256 }: Constraint,
  value: Json,
  budget: CheckBudget,
): string | undefined {
  if (!allowed_values && !allowed_sha256) return undefined;
  const isListed = (candidate: Json): boolean => {
    const text = textOf(candidate, budget);
    return allowed_values?.has(text) === true || allowed_sha256?.has(sha256(text)) === true;
  };
  const isAllowed = isListed(value) || (isArray(value) && value.length > 0 && value.every(isListed));
  return isAllowed ? undefined : 'is not one of the allowed values';
}

function rangeFault({ min = -Infinity, max = Infinity }: Constraint, item: Json): string | undefined {
  if (min === -Infinity && max === Infinity) return undefined;
  if (typeof item !== 'number' && !(item instanceof ExactNumber)) return 'must be a number';
  const number = Number(item);
  // A number that only rounds to the bound may lie on either side of it.
  const isRounded = item instanceof ExactNumber;
  if (number < min || (isRounded && number === min && min > -Infinity)) return `must be at least ${min}`;
  if (number > max || (isRounded && number === max && max < Infinity)) return `must be at most ${max}`;
  return undefined;
}

function lengthFault({ max_length }: Constraint, item: Json, budget: CheckBudget): string | undefined {
  if (max_length === undefined) return undefined;
  const text = typeof item === 'string' ? item : textOf(item, budget);
  const isLonger = text.length > max_length && (text.length > 2 * max_length || Array.from(text).length > max_length);
  return isLonger ? `must be at most ${max_length} characters long` : undefined;
}

function countFault({ min_items, max_items }: Constraint, value: Json): string | undefined {
  if (min_items === undefined && max_items === undefined) return undefined;
  if (!isArray(value)) return 'must be a list';
  if (value.length < (min_items ?? 0)) return `must have at least ${min_items} items`;
  return value.length > (max_items ?? Infinity) ? `must have at most ${max_items} items` : undefined;
}

export function firstFault<Item>(items: Iterable<Item>, check: (item: Item) => string | undefined): string | undefined {
  for (const item of items) {
    const fault = check(item);
    if (fault !== undefined) return fault;
  }
  return undefined;
}

/** Servers take `null` for an absent argument, so it is a value only to a constraint that lists its values. */
function isMissing({ allowed_values, allowed_sha256 }: Constraint, value: Json | undefined): boolean {
  return value === undefined || (value === null && !allowed_values && !allowed_sha256);
}

/** Why the arguments break one of the constraints. It never quotes a value, since it goes into logs. */
function violation(constraints: readonly Constraint[], args: JsonObject, budget: CheckBudget): string | undefined {
  return firstFault(constraints, (constraint) => {
    const { param, path } = constraint;
    const values = typeof param === 'string' ? path.select(args) : [param.reduce(member, args)];
    budget.spend(4 * values.length);
    const fault = firstFault(values, (value) => {
      if (constraint.required && isMissing(constraint, value)) return 'is required';
      if (value === undefined) return undefined;
      if (constraint.forbidden) return 'must not be given';
      const items = itemsOf(value);
      budget.spend(items.length);
      return (
        countFault(constraint, value) ??
        firstFault(items, (item) => rangeFault(constraint, item) ?? lengthFault(constraint, item, budget)) ??
        valueFault(constraint, value, budget) ??
        patternFault(constraint, value, budget)
      );
    });
    return fault && `${JSON.stringify(param)} ${fault}`;
  });
}

export interface ArgumentRules {
  readonly allowed_params?: readonly string[] | undefined;
  readonly param_constraints?: readonly Constraint[] | undefined;
  readonly any_of?: readonly (readonly Constraint[])[] | undefined;
}

const spellingsByRule = new WeakMap<ArgumentRules, Spellings>();

function spellingsOf(rule: ArgumentRules): Spellings {
  const { param_constraints = [], any_of = [] } = rule;
  const keysOf = ({ param, path }: Constraint) => (typeof param === 'string' ? path.keys : [param]);
  const spellings = spellingsByRule.get(rule) ?? Spellings.of([...param_constraints, ...any_of.flat()].flatMap(keysOf));
  spellingsByRule.set(rule, spellings);
  return spellings;
}

/** The arguments that the rule's constraints look at or into, if there are any. Servers take `null` for absent. */
export function constrainedArguments(rule: ArgumentRules, args: JsonObject): JsonObject | undefined {
  const { param_constraints = [], any_of = [] } = rule;
  const names = [...param_constraints, ...any_of.flat()].flatMap(({ param, path }) =>
    typeof param === 'string' ? path.keys.map(([head]) => head) : [param[0]],
  );
  const [named, isEvery] = [new Set(names), names.includes(undefined)];
  const entries = Object.entries(args).filter(([name, value]) => value !== null && (isEvery || named.has(name)));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** The same rule, for a call of which only some arguments are known. */
export function requiringNothing<Rule extends ArgumentRules>(rule: Rule): Rule {
  const optional = (constraints: readonly Constraint[]) => constraints.map((each) => ({ ...each, required: false }));
  return { ...rule, param_constraints: optional(rule.param_constraints ?? []), any_of: rule.any_of?.map(optional) };
}

/** Why the rule does not take these arguments. Throws `OverBudget`. */
export function ruleViolation(rule: ArgumentRules, args: JsonObject, budget = new CheckBudget()): string | undefined {
  const { allowed_params: allowed, param_constraints: constraints, any_of: alternatives } = rule;
  if (allowed && Object.keys(args).some((key) => !allowed.includes(key))) {
    return allowed.length > 0 ? `the only arguments allowed are ${allowed.join(', ')}` : 'no argument is allowed';
  }
  const fault = spellingsOf(rule).fault(args) ?? (constraints && violation(constraints, args, budget));
  if (fault || !alternatives) return fault;
  const fits = alternatives.some((alternative) => violation(alternative, args, budget) === undefined);
  return fits ? undefined : 'the arguments fit none of the allowed combinations';
}
