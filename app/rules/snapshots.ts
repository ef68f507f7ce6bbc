// What a view keeps, so that a change made around the gateway can be found later.
import type { ResourceName } from '../ledger/resource.js';
import { absent, type RepeatableRead, type Snapshot } from '../ledger/views.js';
import type { ArgumentPath } from '../protocol/argument-path.js';
import type { Answer, ToolCall } from '../protocol/call.js';
import { digestOf, sha256 } from '../protocol/digest.js';
import { isArray, isObject, type Json, type JsonObject, member, stringify } from '../protocol/json.js';
import { answerText, failed, readsShown, resultOf } from './answers.js';
import { asLines, textsUnder } from './lines.js';
import type { Regex } from './regex.js';
import type { Plan } from './rulebook.js';
import type { ConsumeRule, ObserveRule } from './schema.js';

type Call = Pick<ToolCall, 'tool' | 'arguments'>;
/** Gives a text's digest, and may keep the text under it. */
export type Keep = (text: string) => string;
type Layout = Extract<ObserveRule['stable'], { before: string }>;

/** Every view keeps its read's arguments. Longer ones are not kept, and the write's own `read` stands in. */
const maxArgumentsLength = 8192;

export function repeatable(tool: string, args: JsonObject): RepeatableRead | undefined {
  const text = stringify(args);
  return text.length <= maxArgumentsLength ? { tool, arguments: text } : undefined;
}

/** A path that starts with `json` leads into the result's text, read as JSON. */
export function textAt(path: ArgumentPath, answer: Extract<Answer, { kind: 'result' }>): string | undefined {
  try {
    const result = path.head === 'json' ? { json: JSON.parse(answerText(answer)) as Json } : resultOf(answer.bytes);
    const text = isObject(result) ? path.get(result) : undefined;
    return typeof text === 'string' ? text : undefined;
  } catch {
    return undefined;
  }
}

/** Text has the digest that it would have in a whole write or on a disk, so the three can be compared. */
function contentDigest(answer: Extract<Answer, { kind: 'result' }>, rule: ObserveRule, keep: Keep): string {
  const text = rule.heading ? textsUnder(rule.heading, answer).get('') : rule.content && textAt(rule.content, answer);
  if (text !== undefined) return keep(text);
  const content = member(resultOf(answer.bytes), 'content') ?? null;
  const isText = isArray(content) && content.length > 0 && content.every((item) => member(item, 'type') === 'text');
  if (isText && !rule.content && !rule.heading) return keep(answerText(answer));
  return `json:${digestOf([content, member(resultOf(answer.bytes), 'structuredContent') ?? null])}`;
}

/** One for each distinct item of a result that shows several. Content that imitates the layout makes a write stale. */
function itemSnapshots(
  text: string,
  { tool, arguments: args }: Call,
  { list, before, after, between }: Layout,
  keep: Keep,
): Snapshot[] {
  const given = member(args, list);
  const items = isArray(given) ? given.filter((item) => typeof item === 'string') : [];
  const snapshots = new Map<string, Snapshot>();
  let start = 0;
  for (const [at, item] of items.entries()) {
    const end = at + 1 < items.length ? text.indexOf(between + items[at + 1], start) : -1;
    const section = text.slice(start, end < 0 ? undefined : end);
    start = end < 0 ? text.length : end + between.length;
    const isShown = section.startsWith(item + before) && section.endsWith(after);
    const digest = isShown ? keep(section.slice(item.length + before.length, section.length - after.length)) : absent;
    snapshots.set(item, { digest, read: repeatable(tool, { ...args, [list]: [item] }) });
  }
  return [...snapshots.values()];
}

/** The same, where each item's lines are under a heading that names it. */
function headedSnapshots(
  texts: ReadonlyMap<string, string>,
  { tool, arguments: args }: Call,
  list: string,
  keep: Keep,
): Snapshot[] {
  const given = member(args, list);
  return [...new Set(isArray(given) ? given : [])].map((item) => {
    const text = typeof item === 'string' ? texts.get(item) : undefined;
    return { digest: text === undefined ? absent : keep(text), read: repeatable(tool, { ...args, [list]: [item] }) };
  });
}

/** What a read showed of each resource. A resource is left out unless its rule is `stable`, or it was not found. */
export function snapshotsOf(
  { reads, writes }: Plan,
  answer: Answer,
  call: Call,
  keep: Keep = sha256,
): Map<ResourceName, Snapshot> {
  const snapshots = new Map<ResourceName, Snapshot>();
  // A call that also writes can never be made again.
  if (writes || answer.kind === 'lost') return snapshots;
  for (const { rule, names } of readsShown(answer, reads, call.arguments)) {
    const { stable } = rule;
    if (answer.kind === 'error' || failed(answer)) {
      const read = stable === true ? repeatable(call.tool, call.arguments) : undefined;
      for (const name of names) snapshots.set(name, { digest: absent, read });
    } else if (stable === true) {
      const [digest, read] = [contentDigest(answer, rule, keep), repeatable(call.tool, call.arguments)];
      for (const name of names) snapshots.set(name, { digest, read });
    } else if (stable) {
      const items =
        'before' in stable
          ? itemSnapshots(answerText(answer), call, stable, keep)
          : headedSnapshots(textsUnder(rule.heading as Regex, answer), call, stable.list, keep);
      // Two spellings of one resource give one name, so names and items do not pair up. No later read matches this.
      const unpaired = items.length === names.length ? undefined : { digest: 'unpaired', read: undefined };
      for (const [at, name] of names.entries()) snapshots.set(name, { ...(unpaired ?? (items[at] as Snapshot)) });
    }
  }
  return snapshots;
}

export function isOfText(digest: string | undefined): boolean {
  return /^[\da-f]{64}$/.test(digest ?? '');
}

/** What a whole write puts in place of its one resource. */
export function contentOf({ claimedBy, wants }: Plan, args: JsonObject): string | undefined {
  const text = wants.filter(({ changes }) => changes).length === 1 ? claimedBy[0]?.content?.get(args) : undefined;
  return typeof text === 'string' ? text : undefined;
}

export function writtenDigest(plan: Plan, args: JsonObject, keep: Keep = sha256): string | undefined {
  const text = contentOf(plan, args);
  return text === undefined ? undefined : keep(plan.claimedBy[0]?.lines ? asLines(text) : text);
}

/** The call that reads what a write would replace, with the first of the rule's tools that the server has. */
export function readFor(
  { read }: ConsumeRule,
  args: JsonObject,
  has: (tool: string) => boolean,
): RepeatableRead | undefined {
  const tool = read?.tool.find(has);
  if (!read || tool === undefined) return undefined;
  const copied = Object.entries(read.arguments).map(([key, path]) => [key, path.get(args)] as const);
  return repeatable(tool, { ...Object.fromEntries(copied), ...read.with });
}
