// The shapes of the admin API. Requests are checked against them, and the OpenAPI document is made from them.
import { z } from 'zod';
import type { Cursor } from '../audit/audit.js';
import { type Entry, kinds } from '../audit/entry.js';
import type { Filter } from '../audit/search.js';
import { reasons } from '../protocol/verdict.js';

const text = z.string();
const wallClock = z.number().describe('Milliseconds since 1970');
const list = <Item extends z.ZodType>(item: Item) => z.array(item).readonly();

export const name = z.string().min(1).max(4096);

export function pageSize(usual: number) {
  return z.coerce.number().int().min(1).max(1000).default(usual);
}

const unitMs: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const isoTime = z.union([
  z.iso.datetime({ offset: true }),
  z.iso.datetime({ offset: true, precision: -1 }),
  z.iso.date(),
]);
const momentForms =
  'an age such as 15m, 2h or 7d, a UTC date, a time with its zone such as 2026-01-31T09:00:00Z, or milliseconds since 1970';

const moment = z
  .string()
  .transform((written, context) => {
    const [, amount, unit = ''] = /^(\d{1,6})([smhd])$/.exec(written) ?? [];
    if (amount) return Date.now() - Number(amount) * (unitMs[unit] as number);
    if (/^\d{12,15}$/.test(written)) return Number(written);
    if (isoTime.safeParse(written).success) return Date.parse(written);
    context.addIssue(`must be ${momentForms}`);
    return z.NEVER;
  })
  .describe(momentForms);

export function formatCursor(cursor: Cursor): string {
  return Object.entries(cursor)
    .map(([origin, index]) => `${origin}:${index}`)
    .join(',');
}

export const cursor = z
  .string()
  .max(4096)
  .regex(/^[\w/]+:\d{1,15}(,[\w/]+:\d{1,15})*$/, 'is not a cursor that this API gave')
  .transform((written): Cursor => {
    const pairs = written.split(',').map((pair) => pair.split(':'));
    return Object.fromEntries(pairs.map(([origin = '', index]) => [origin, Number(index)]));
  });

const kind = z.enum(kinds);
const decision = z.enum(['allow', 'deny']);
const reason = z.enum(reasons);

export const filter = z
  .strictObject({
    agent: name.describe("the agent's name"),
    actor: name.describe("one of an agent's lines of work"),
    resource: name.describe('a resource, or any run of whole segments of one'),
    upstream: name.describe("the upstream's name"),
    tool: name.describe("the upstream's own name for the tool"),
    decision: decision.describe('allow or deny'),
    reason: reason.describe('the reason for a refusal'),
    kind: kind.describe('the kind of entry'),
    call: name.describe('what followed from the call with this id'),
    since: moment,
    until: moment,
  } satisfies Record<keyof Filter, z.ZodType>)
  .partial();

const measurement = z.object({
  source: z.enum(['hardware', 'rtl', 'sim', 'remote', 'none']).describe('Only a real block says `hardware`'),
  frequencies_mhz: list(z.number()).optional(),
  sieve: list(z.boolean()).optional(),
  tolerance: text.optional(),
  contenders: z.number().optional(),
  cycles: z.number().optional(),
  fault: text.optional(),
});

export const entry = z
  .object({
    id: text,
    time: wallClock,
    kind,
    agent: text,
    actor: text,
    upstream: text,
    tool: text,
    scope: text,
    resource: text,
    resources: list(text),
    version: z.union([text, z.number()]),
    decision,
    reason,
    holder: text,
    holder_actor: text,
    outside: z.literal(true),
    turn: z.literal(true).describe('The refused write was given the turn'),
    conflict: text,
    call: text,
    outcome: z.enum(['success', 'failure', 'not_applied', 'withdrawn', 'unknown']),
    detail: text,
    arguments_sha256: text,
    forwarded_sha256: text.describe('Of the arguments that were forwarded, if the write was merged'),
    rules_sha256: text,
    policy_sha256: text,
    arguments: text,
    measurement,
    latency_ms: z.number(),
    trace_id: text,
    pruned_before: z.int(),
  } satisfies Record<keyof Entry, z.ZodType>)
  .partial()
  .required({ id: true, time: true, kind: true });

export const page = z.object({
  entries: list(z.object({ log: text, index: z.int(), entry })),
  next: text.optional().describe('The cursor of the next page, if there is one'),
});

const claimed = { scope: text, resource: text, agent: text, tool: text, call: text, since: wallClock };
const more = z.boolean().describe('Whether `limit` cut the list short');

export const holds = z.object({
  holds: list(
    z.object({
      ...claimed,
      actor: text.optional(),
      state: z
        .enum(['waiting', 'running', 'unknown', 'kept', 'complete', 'turn', 'reserved'])
        .describe('One reservation, or one turn, is all the holds of one `call`'),
      kind: z.enum(['call', 'release', 'once']),
      remaining_ms: z.number().optional().describe('Until it ends by itself'),
      note: text.optional().describe("A reservation's note, as its agent wrote it"),
    }),
  ),
  more,
});

export const onces = z.object({
  onces: list(z.object({ ...claimed, outcome: z.enum(['success', 'failure', 'unknown']) })),
  more,
});

export const approvals = list(
  z.object({
    token: text,
    agent: text,
    upstream: text,
    tool: text,
    arguments: text.describe('The exact arguments, as JSON text'),
    why: text,
    asked: wallClock,
    expires_in: z.number().describe('Seconds'),
  }),
);

export const drift = list(
  z.object({
    upstream: text,
    tool: text,
    before: z.unknown().optional().describe('The pinned definition. A new tool has none'),
    after: z.unknown().describe('The definition on offer'),
    digest: text.describe('Of `after`; accepting needs it'),
    diff: text.describe('A unified diff'),
  }),
);

export const concernKinds = ['alarm', 'upstream', 'unknown', 'approval', 'drift'] as const;

const concern = z.object({
  key: text.describe('The same for as long as it stands, at every gateway and after a restart'),
  kind: z.enum(concernKinds),
  name: text.describe('The thing: an alarm, an upstream, a resource or a tool'),
  message: text.describe('What is the matter with it'),
  link: text.describe("Its remedy, as a fragment of the console's address"),
  command: text.describe('Its remedy in a terminal'),
  since: wallClock.optional(),
  gateway: text.optional().describe("On a site, for one gateway's fault: that gateway"),
  agent: text.optional(),
  upstream: text.optional(),
  tool: text.optional(),
});

export const attention = z.object({
  entries: list(concern).describe('Faults, then unknown outcomes, approvals and drift'),
  more: z.boolean().describe('Whether more than 1,000 outcomes are unknown'),
});

export const health = z.object({
  version: text,
  alarms: list(text).describe('A line for each entry of `attention` but approvals. Empty when all is well'),
  upstreams: list(
    z.object({
      name: text,
      agent: text.optional().describe("Set for one agent's own process or connection"),
      actors: z.int().optional().describe("How many more that agent's actors have. Their faults count as its own"),
      state: z.enum(['idle', 'starting', 'up', 'down']),
      restarts: z.int(),
      protocol: text.optional(),
      cause: text.optional().describe('Why it last went down'),
      stalled: text.optional().describe('Set while it is up, and does not read its input'),
    }),
  ),
  verifier: z.object({ kind: text, alarm: text.optional(), measurement }),
  logs: list(z.object({ origin: text, size: z.int(), first: z.int(), bytes: z.int() })),
  gateways: list(
    z.object({
      name: text.describe('Its host name and port'),
      self: z.boolean(),
      version: text,
      silent_ms: z.int().describe('Since it last reported'),
      alarms: list(text),
    }),
  )
    .optional()
    .describe('With a PostgreSQL store: every gateway of the site, this one first'),
});

export const activity = z.object({
  interval_ms: z.int(),
  intervals: list(
    z.object({
      time: wallClock,
      calls: z.int(),
      refusals: z.int(),
      p50_ms: z.number().optional(),
      p99_ms: z.number().optional(),
    }),
  ),
});

export type Page = z.infer<typeof page>;
export type HoldList = z.infer<typeof holds>;
export type OnceList = z.infer<typeof onces>;
export type ApprovalList = z.infer<typeof approvals>;
export type DriftList = z.infer<typeof drift>;
export type Concern = Readonly<z.infer<typeof concern>>;
export type AttentionList = z.infer<typeof attention>;
export type Health = z.infer<typeof health>;
export type RecentActivity = z.infer<typeof activity>;
