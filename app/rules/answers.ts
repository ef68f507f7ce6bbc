// What an answer means under the rules: its outcome, what it let the agent see, and what it shows complete.
import type { ResourceName } from '../ledger/resource.js';
import type { Answer, Answered, ErrorAnswer } from '../protocol/call.js';
import { isArray, isObject, type Json, type JsonObject, member } from '../protocol/json.js';
import { type Bindings, type CallMatcher, merged, versionText } from './matching.js';
import { orNothing, withinLimits } from './names.js';
import { keysShown, type NamedTarget } from './read-sets.js';
import type { Regex } from './regex.js';
import type { Plan, View } from './rulebook.js';
import type { ConsumeRule, ObserveRule, ReleaseRule } from './schema.js';

const parsed = new WeakMap<Buffer, Json>();

/** Parsed once, however many rules look at it. */
export function resultOf(bytes: Buffer): Json {
  const result = parsed.get(bytes) ?? (JSON.parse(bytes.toString()) as Json);
  parsed.set(bytes, result);
  return result;
}

// The end of the key `"isError"`: a search is fastest from a rare byte. Text that mentions the key escapes its quotes.
const errorKeyEnd = Buffer.from('Error"');

function mayBeError(bytes: Buffer): boolean {
  for (let at = bytes.indexOf(errorKeyEnd); at >= 0; at = bytes.indexOf(errorKeyEnd, at + 1)) {
    const around = bytes.toString('latin1', at - '"is'.length, at + 16);
    if (/^"isError"(?!\s*:\s*false)/.test(around)) return true;
  }
  return false;
}

/** Whether the answer is an error or an `isError` result. A success is recognised without parsing it. */
export function failed(answer: Answered): boolean {
  return answer.kind === 'error' || (mayBeError(answer.bytes) && member(resultOf(answer.bytes), 'isError') === true);
}

/** An error's message, or the text of a result's content items with nothing between them. */
export function answerText(answer: Answered): string {
  if (answer.kind === 'error') return answer.message;
  const content = member(resultOf(answer.bytes), 'content');
  const texts = isArray(content) ? content.map((item) => member(item, 'text')) : [];
  return texts.filter((text) => typeof text === 'string').join('');
}

/** Enough of an answer's text to tell what kind it is. Patterns are slow over megabytes. */
function startOf(answer: Answered): string {
  return answerText(answer).slice(0, 1024);
}

/** For a server that reports a failure as a success. */
export function asFailure<Given extends Answer>(answer: Given, pattern: Regex | undefined): Given | ErrorAnswer {
  if (!pattern || answer.kind !== 'result' || !pattern.test(startOf(answer))) return answer;
  return { kind: 'error', code: 0, message: answerText(answer) };
}

/** Whether a failure's text matches in the server's own words, and not in an echo that the pattern did not expect. */
export function failureSays(pattern: Regex | undefined, answer: Answered, args: JsonObject): boolean {
  const match = pattern?.first(answerText(answer));
  return match !== undefined && (match.groups.has('echo') || !suppliedIn(args, match.text));
}

/**
 * A failure is taken for "not applied" only if every rule that claimed for the call sees it so. No error code or SDK's
 * wording shows that by itself: a tool that has acted can throw any of them, or pass on one from a call of its own.
 */
export function outcomeOf(
  answer: Answered,
  call: CallMatcher,
  rules: readonly ConsumeRule[],
): ReturnType<Plan['outcome']> {
  try {
    if (!failed(answer)) return 'success';
    const shown = rules.length > 0 && rules.every((rule) => failureSays(rule.not_applied, answer, call.args));
    return shown ? 'not_applied' : 'failure';
  } catch {
    // The call may have half applied, whatever the answer that cannot be read was meant to say.
    return 'failure';
  }
}

/** An observe or release rule that matched a call, and waits for its answer. */
export interface Awaiting<Rule> {
  readonly rule: Rule;
  readonly bound: Bindings;
  /** Named when the call was sent, since a path may lead elsewhere by the time it is answered. */
  readonly names: readonly ResourceName[];
  /** Set where SQL names them, since a query may show only a part of each. */
  readonly targets?: readonly NamedTarget[] | undefined;
}

function namedByResponse(rule: ObserveRule | ReleaseRule): boolean {
  return 'response' in rule && rule.response !== undefined && !rule.each;
}

export function awaiting<Rule extends ObserveRule | ReleaseRule>(
  rules: readonly Rule[],
  call: CallMatcher,
): Awaiting<Rule>[] {
  const matched: Awaiting<Rule>[] = [];
  for (const rule of rules) {
    const named = (bound: Bindings): Omit<Awaiting<Rule>, 'rule' | 'bound'> => {
      const targets = rule.each?.syntax === 'sql' ? call.targets(rule, bound) : undefined;
      const all = targets?.map(({ name }) => name) ?? call.names(rule, bound);
      return { names: (all.length > 1 ? [...new Set(all)] : all).filter(withinLimits), targets };
    };
    const [found] = orNothing(() => {
      const bound = call.conditions(rule);
      return bound ? [{ rule, bound, ...(namedByResponse(rule) ? { names: [] } : named(bound)) }] : [];
    });
    if (found && (found.names.length > 0 || namedByResponse(rule))) matched.push(found);
  }
  return matched;
}

function ruledOut(rule: ObserveRule | ReleaseRule, answer: Answered): boolean {
  return rule.unless_response?.test(answerText(answer)) ?? false;
}

/** The observe rules whose answer shows their resources whole, or shows that the one resource does not exist. */
export function readsShown(
  answer: Answer,
  reads: readonly Awaiting<ObserveRule>[],
  args: JsonObject,
): Awaiting<ObserveRule>[] {
  if (answer.kind === 'lost') return [];
  if (!failed(answer)) return reads.filter(({ rule }) => !ruledOut(rule, answer));
  // Of several resources, a failure does not say which one is missing.
  return reads.filter(
    ({ rule, names, targets }) => (targets ?? names.length === 1) && failureSays(rule.not_found, answer, args),
  );
}

export function viewsIn(answer: Answer, reads: readonly Awaiting<ObserveRule>[], call: CallMatcher): View[] {
  return readsShown(answer, reads, call.args).flatMap(({ rule, bound, names, targets }) => {
    if (targets && answer.kind !== 'lost')
      return keysShown(targets, { text: startOf(answer), isNotFound: failed(answer) });
    if (namedByResponse(rule)) return namesIn(answer as Answered, rule, bound, call).map((name) => ({ name }));
    const shown = rule.version && answer.kind === 'result' && !failed(answer) ? answerText(answer) : undefined;
    const version = shown && rule.version?.response.first(shown)?.value;
    return names.map((name) => (version ? { name, version: versionText(version) } : { name }));
  });
}

export function completionsIn(
  answer: Answer,
  releases: readonly Awaiting<ReleaseRule>[],
  call: CallMatcher,
): ResourceName[] {
  if (answer.kind !== 'result') return [];
  const complete = releases.flatMap(({ rule, bound, names }) => {
    if (ruledOut(rule, answer)) return [];
    if (!namedByResponse(rule)) return failed(answer) ? [] : names;
    return namesIn(answer, rule, bound, call);
  });
  return [...new Set(complete)];
}

function namesIn(
  answer: Answered,
  rule: ObserveRule | ReleaseRule,
  bound: Bindings,
  call: CallMatcher,
): ResourceName[] {
  const matches = [...(rule.response?.all(answerText(answer)) ?? [])];
  return matches.flatMap(({ groups }) => orNothing(() => call.fill(rule, merged(bound, groups)))).filter(withinLimits);
}

/** The parts of a resource that a read with `authors` shows, each with the result's own word for it. */
export function partsIn(
  text: string,
  { rule, bound }: Awaiting<ObserveRule>,
  call: CallMatcher,
): Map<ResourceName, string> {
  const { authors } = rule;
  if (!authors) return new Map();
  const parts = [...authors.response.all(text)].flatMap(({ groups, value }) =>
    orNothing(() => call.fill({ resource: [authors.resource] }, merged(bound, groups)))
      .filter(withinLimits)
      .map((name) => [name, value] as const),
  );
  return new Map(parts);
}

/** Whether the agent supplied this text itself, so that finding it in an answer proves nothing. */
function suppliedIn(args: Json | undefined, text: string): boolean {
  const wanted = text.toLowerCase();
  const holds = (value: Json | undefined): boolean => {
    if (typeof value === 'string') return value.toLowerCase().includes(wanted);
    if (isArray(value)) return value.some(holds);
    return isObject(value) && Object.entries(value).some(([key, item]) => holds(key) || holds(item));
  };
  return holds(args);
}
