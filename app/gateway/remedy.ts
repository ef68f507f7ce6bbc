// The exact calls that a refused agent can make to get the views that its write needs.
import { type Clock, within } from '../base/clock.js';
import type { Denial } from '../ledger/commands.js';
import type { ResourceName } from '../ledger/resource.js';
import type { Seen } from '../ledger/views.js';
import type { Guard } from '../policy/guard.js';
import type { ToolCall } from '../protocol/call.js';
import { stringify } from '../protocol/json.js';
import { type ExactCall, ResourceCalls } from '../rules/calls.js';
import type { Plan, Rulebook } from '../rules/rulebook.js';
import { readFor } from '../rules/snapshots.js';
import { onOneLine } from './answers.js';
import { callOf, type RecheckSettings } from './recheck.js';

/** A refusal waits no longer than this for its upstream. It then names tools as the rules have them. */
const limitMs = 2000;
/** One refusal gives at most this many queries, and the next one the rest. */
const mostScripts = 100;

export interface Remedy extends RecheckSettings {
  readonly clock: Clock;
  readonly guard: Guard;
  readonly rules: Rulebook;
  readonly call: ToolCall;
  readonly plan: Plan;
  /** For each want, the view that it was judged by. */
  readonly seen: readonly (Seen | undefined)[];
}

async function* candidates({ rules, call, plan }: Remedy, name: ResourceName): AsyncGenerator<ExactCall> {
  const [rule] = plan.claimedBy;
  const tools = await call.server.tools();
  const has = (wanted: string): boolean => tools.some((tool) => tool.name === wanted);
  const own = rule && name === plan.wants[0]?.name ? readFor(rule, call.arguments, has) : undefined;
  if (own) yield callOf(own);
  yield* new ResourceCalls(rules, call).reads(name);
}

/** What is moved may be a file or a folder, and only the server can say which read shows it. */
async function shows({ guard, rules, call }: Remedy, read: ExactCall, name: ResourceName): Promise<boolean> {
  const plan = await rules.plan({ ...call, ...read });
  if (plan.wants.length > 0 || !(await guard.allows({ ...call, ...read }))) return false;
  return (
    plan.views?.(await call.server.callTool(read.tool, read.arguments)).some((view) => view.name === name) ?? false
  );
}

async function first(
  reads: AsyncGenerator<ExactCall>,
  suits?: (read: ExactCall) => Promise<boolean>,
): Promise<string | undefined> {
  for await (const read of reads) {
    if (!suits || (await suits(read))) return `${read.tool} ${onOneLine(stringify(read.arguments))}`;
  }
  return undefined;
}

/** What a recheck may yet find out of date. It is read too, or the retry could be refused in its turn. */
function unchecked({ plan: { wants, readSets, claimedBy }, seen, recheck, requireRead }: Remedy): ResourceName[] {
  const mayBeUnread = requireRead && claimedBy.some(({ read }) => read);
  const isLeft = (view: Seen | undefined): boolean => Boolean(view ? recheck && view.snapshot : mayBeUnread);
  const left = wants.filter(({ name, check }, at) => check === 'observed' && !readSets?.has(name) && isLeft(seen[at]));
  return left.map(({ name }) => name);
}

async function find(remedy: Remedy, names: readonly ResourceName[]): Promise<string[] | undefined> {
  const { rules, call, plan } = remedy;
  const found: (string | undefined)[] = [];
  const writers = new Set(names.flatMap((name) => plan.readSets?.get(name)?.scripts ?? []));
  for (const script of [...new Set([...writers].map((write) => write()))].slice(0, mostScripts)) {
    found.push(await first(new ResourceCalls(rules, call).queries(script, call)));
  }
  const isMove = plan.claimedBy.some(({ moves }) => moves);
  for (const name of names.filter((each) => !plan.readSets?.has(each))) {
    found.push(await first(candidates(remedy, name), isMove ? (read) => shows(remedy, read, name) : undefined));
  }
  const calls = [...new Set(found)].filter((text) => text !== undefined);
  return calls.length > 0 ? calls : undefined;
}

/** Each is written as an agent would: the tool, and then its arguments. Never rejects. */
export function readingCalls(
  remedy: Remedy,
  { reason, hold, resource, outside, also = [] }: Denial,
): Promise<string[] | undefined> | undefined {
  if (reason === 'unavailable' || hold === 'once' || hold === 'turn' || hold === 'reserved') return undefined;
  const names = new Set([resource, ...also, ...(reason === 'stale' && !outside ? unchecked(remedy) : [])]);
  return within(remedy.clock, limitMs, find(remedy, [...names])).catch(() => undefined);
}
