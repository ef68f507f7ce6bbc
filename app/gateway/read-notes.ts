// What the gateway adds to a read's result: whose changes it shows, or how to go on if it could not show them.
import type { Results } from '../ledger/commands.js';
import type { Ledger } from '../ledger/ledger.js';
import { claimLimits, type ResourceName } from '../ledger/resource.js';
import type { Answer, ToolCall } from '../protocol/call.js';
import { stringify } from '../protocol/json.js';
import { answerText, failed, readsShown } from '../rules/answers.js';
import { ResourceCalls } from '../rules/calls.js';
import { displayName } from '../rules/names.js';
import type { Plan } from '../rules/rulebook.js';
import { authorOf, withText } from './answers.js';
import type { ScopedRules } from './call-path.js';

const namedParts = 20;

export interface Reading {
  readonly ledger: Ledger;
  readonly upstream: ScopedRules;
  readonly call: ToolCall;
  readonly plan: Plan;
}

/** Those of the resource and its parts that another actor has changed since the reader's last view of the resource. */
function unseen(
  { ledger, upstream: { scope }, call, plan }: Reading,
  name: ResourceName,
  parts: readonly ResourceName[] = [],
): Promise<Results['outdated']> {
  const want = { name, hold: 'call', tree: true, check: 'observed', changes: false } as const;
  const [number = 0] = ledger.basisOf(ledger.views.mark(), call, scope, [want], plan.exactNames).observed;
  const views = [name, ...parts].slice(0, claimLimits.resources).map((each) => ({ name: each, tree: true, number }));
  return ledger.run({ type: 'outdated', scope, agent: call.agent.name, actor: call.actor?.name, views });
}

async function authorsNote(
  reading: Reading,
  name: ResourceName,
  labels: ReadonlyMap<ResourceName, string>,
): Promise<string | undefined> {
  const [whole, ...parts] = await unseen(reading, name, [...labels.keys()]);
  if (!whole || labels.size === 0) return undefined;
  const named = parts.slice(0, namedParts);
  const lines = named.map((part) => `${JSON.stringify(labels.get(part.name))} by ${authorOf(part)}`);
  if (parts.length > named.length) lines.push(`${parts.length - named.length} more`);
  if (!named.some((part) => authorOf(part) === authorOf(whole))) lines.push(`perhaps a part by ${authorOf(whole)}`);
  return `Note from Ringlock: not all of this is your work: ${lines.join(', ')}. Leave it alone unless you mean to take it over.`;
}

async function fallbackNote(reading: Reading, name: ResourceName): Promise<string | undefined> {
  const { upstream, call } = reading;
  const { value: read } = await new ResourceCalls(upstream.rules, call).reads(name, { fallback: true }).next();
  const [change] = read ? await unseen(reading, name) : [];
  if (!read || !change) return undefined;
  return (
    `Note from Ringlock: ${JSON.stringify(displayName(name))} was changed by ${authorOf(change)}, and this result does ` +
    `not show it, so it does not count as reading it. To write it even so, first call ${read.tool} ${stringify(read.arguments)}`
  );
}

async function notesOn(reading: Reading, answer: Extract<Answer, { kind: 'result' }>): Promise<string> {
  const { plan, call } = reading;
  const shown = readsShown(answer, plan.reads, call.arguments);
  const notes = plan.reads.map(async (read) => {
    const [name] = read.names;
    if (name === undefined) return undefined;
    if (!shown.includes(read)) return fallbackNote(reading, name);
    return (
      read.rule.authors && authorsNote(reading, name, (await plan.partsIn?.(answerText(answer), read)) ?? new Map())
    );
  });
  return (await Promise.all(notes)).filter(Boolean).join('\n');
}

/** The answer with its notes. Nothing, at no cost, if the rules ask for none; and nothing if the store fails. */
export function withNotes(reading: Reading, answer: Answer): Promise<Answer | undefined> | undefined {
  const { plan, upstream } = reading;
  const mayFallBack = upstream.rules.hasFallback;
  const isAsked = plan.reads.some(({ rule }) => rule.authors ?? (mayFallBack && rule.unless_response));
  if (!isAsked || answer.kind !== 'result' || failed(answer)) return undefined;
  return notesOn(reading, answer).then(
    (text) => (text === '' ? undefined : withText(answer, () => text)),
    () => undefined,
  );
}
