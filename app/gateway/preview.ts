import { fitsIn } from '../base/text.js';
import { atMost } from '../base/time.js';
import { absent } from '../ledger/views.js';
import type { Approval } from '../policy/approvals.js';
import type { Server } from '../protocol/call.js';
import { sha256 } from '../protocol/digest.js';
import type { JsonObject } from '../protocol/json.js';
import { parseExact } from '../protocol/parse.js';
import { displayName } from '../rules/names.js';
import { contentOf } from '../rules/snapshots.js';
import type { CallConfig } from './call-path.js';
import { largestContentBytes } from './content-cache.js';
import { callOn } from './hook-files.js';
import { lookUpstream } from './recheck.js';

/** What a whole write would do. It has `before`, `is_new` or `problem`. */
export interface Preview {
  readonly resource: string;
  readonly after: string;
  readonly before?: string;
  readonly is_new?: true;
  readonly problem?: string;
}

const readWithinMs = 10_000;

/** Reads what a call that waits for approval would replace, as its agent and only if the policy lets that agent. */
export async function preview(
  { agent, groups, upstream, tool, arguments: text }: Approval,
  { upstreams, guard }: CallConfig,
  serverOf: () => Server,
): Promise<Preview | undefined> {
  const rules = upstreams.get(upstream)?.rules;
  if (!rules) return undefined;
  const args = parseExact(Buffer.from(text), Infinity) as JsonObject;
  const call = callOn({ agent: { name: agent, groups }, upstream, server: serverOf() }, tool, args);
  const plan = await rules.plan(call);
  const [want, after] = [plan.wants[0], contentOf(plan, args)];
  if (!want || after === undefined) return undefined;

  const texts = new Map<string, string>();
  const keep = (shown: string): string => {
    const digest = sha256(shown);
    texts.set(digest, shown);
    return digest;
  };
  const look = lookUpstream(call, plan, rules, guard, keep);
  const found = await atMost(readWithinMs, look(want.name, { digest: undefined, read: undefined }));
  const write = { resource: displayName(want.name), after };
  if (!found) return { ...write, problem: `the rules give no read of it that ${agent} may make, or none came in time` };
  if ('failure' in found) return { ...write, problem: `it could not be read: ${found.failure}` };
  if (found.digest === absent) return { ...write, is_new: true };
  const before = texts.get(found.digest);
  if (before !== undefined && fitsIn(before, largestContentBytes)) return { ...write, before };
  return { ...write, problem: 'it is not text, or is over 1 MiB' };
}
