// The shapes of the admin API. Requests are checked against them, and the OpenAPI document is made from them.
import * as z from 'zod';
import type { Cursor } from '../audit/audit.js';
import { type Entry, kinds } from '../audit/entry.js';
import type { Filter } from '../audit/search.js';
import { tiers } from '../inventory/risk.js';
import { reasons } from '../protocol/verdict.js';
import { roles } from '../signin/operators.js';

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
    approval: text.describe('The token of the approval that the call waits for, or that let it through'),
    operator: text.describe('Who acted, or who answered that approval'),
    queued: z.literal(true).describe('The claim waited in a queue, for about `latency_ms`'),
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

export const seen = name.optional().describe('act only if it is still as it was listed with this `seen`');
const asShown = text.describe('Names what is shown here. An action that carries it is refused if that has changed');
const age = z.number().describe("By the gateway's clock");

const claimed = {
  scope: text,
  resource: text,
  agent: text,
  tool: text,
  call: text,
  since: wallClock,
  age_ms: age,
  seen: asShown,
};
export const holdState = z.enum(['waiting', 'running', 'unknown', 'kept', 'complete', 'turn', 'reserved']);
const more = z.boolean().describe('Whether `limit` cut the list short');

export const holds = z.object({
  holds: list(
    z.object({
      ...claimed,
      actor: text.optional(),
      state: holdState.describe('One reservation, or one turn, is all the holds of one `call`'),
      kind: z.enum(['call', 'release', 'once']),
      remaining_ms: z.number().optional().describe('Until it ends by itself, which an unknown `once` never does'),
      note: text.optional().describe("A reservation's note, as its agent wrote it"),
    }),
  ),
  more,
  total: z.int().describe('On all pages'),
  totals: z.partialRecord(holdState, z.int()).describe('Of each state, whatever `state` was asked for'),
});

export const onces = z.object({
  onces: list(z.object({ ...claimed, outcome: z.enum(['success', 'failure', 'unknown']) })),
  more,
  total: z.int().describe('On all pages, up to 250,000'),
  unknown: z.int().describe('How many of those wait to be settled'),
});

export const approvals = list(
  z.object({
    token: text,
    agent: text,
    upstream: text,
    tool: text,
    arguments: text.describe('As JSON text, with sorted keys and each number as it was written'),
    why: text,
    asked: wallClock,
    age_ms: age,
    expires_in: z.number().describe('Seconds'),
    groups: list(text).describe("The agent's"),
    earlier_denial: z
      .object({ time: wallClock, by: text, same_arguments: z.boolean() })
      .optional()
      .describe("The past week's latest denial of this call, or else of any call by this agent to this tool"),
    seen: asShown,
  }),
);

export const approvalChange = z.object({
  resource: text.optional().describe('Absent, as all but `seen` are, unless the call writes one resource whole'),
  after: text.optional().describe('What it would write'),
  before: text.optional().describe('What is there now'),
  is_new: z.literal(true).optional().describe('Nothing is there now'),
  problem: text.optional().describe('Why neither can be said'),
  seen: asShown,
});

const standing = z.object({
  tier: z.enum(tiers),
  action: z.enum(['allow', 'confirm', 'deny']).optional().describe('`deny` keeps it hidden. Absent without a gateway'),
});

export const drift = list(
  z.object({
    upstream: text,
    tool: text,
    before: z.unknown().optional().describe('The pinned definition. A new tool has none'),
    after: z.unknown().describe('The definition on offer'),
    digest: text.describe('Of `after`; accepting needs it'),
    diff: text.describe('A unified diff'),
    effect: z
      .object({
        before: standing.optional(),
        after: standing.describe('Once it is accepted. Never looser than `before`'),
        loosened: standing.optional().describe('If it is accepted with `loosen`, where that differs'),
        exceptions: list(text).describe('The rules that may judge it otherwise, for some agents or by its SQL'),
      })
      .describe('For an agent that no rule singles out'),
    seen: asShown,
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

export const me = z.object({
  name: text.describe('As the audit log has it. The admin token is `admin`'),
  role: z.enum(roles).describe('A viewer looks. An approver also answers approvals. An admin does everything'),
  expires: wallClock.optional().describe('For a company sign-in: when it ends'),
});

export const signInOffer = z.object({
  company: z.boolean(),
  address: text.optional().describe("The console's, at which a company sign-in has to begin and end"),
});
export const signInStart = z.object({ url: text, state: text, verifier: text });
export const signedIn = me.extend({
  token: text.describe('A bearer token for the admin API, at any gateway of the site'),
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

const waits = {
  waits: z.int().describe('Entries that are `queued`'),
  waited_ms: z.int().describe('The sum of their `latency_ms`'),
};

const figures = {
  calls: z.int().describe('Entries of the kinds `read`, `refusal` and `arbitration`, but for a second look at a grant'),
  refusals: z.int().describe('Entries of those kinds that deny'),
  denials: z.int().describe('Approvals that a person denied. With `refusals`, all entries that deny'),
  ...waits,
};

export const usage = z.object({
  since: wallClock,
  until: wallClock,
  partial: z.boolean().describe('Whether `since` is later than was asked, because there are too many entries'),
  total: z.object(figures),
  agents: list(z.object({ agent: text, ...figures })).describe('Most calls first'),
  tools: list(z.object({ agent: text, upstream: text.optional(), tool: text.optional(), ...figures })).describe(
    "Each agent's use of each tool, most calls first. Resources and prompts have no `tool`",
  ),
  resources: list(
    z.object({ scope: text, resource: text, refusals: z.int().describe('As held, stale, spent or unknown'), ...waits }),
  ).describe('Most refusals and waits first'),
  more: z.boolean().describe('Whether `limit` cut any of the three lists short'),
});

export type UsageReport = z.infer<typeof usage>;
export type Page = z.infer<typeof page>;
export type HoldList = z.infer<typeof holds>;
export type OnceList = z.infer<typeof onces>;
export type ApprovalList = z.infer<typeof approvals>;
export type ApprovalChange = z.infer<typeof approvalChange>;
export type DriftList = z.infer<typeof drift>;
export type Concern = Readonly<z.infer<typeof concern>>;
export type AttentionList = z.infer<typeof attention>;
export type Me = z.infer<typeof me>;
export type SignInOffer = z.infer<typeof signInOffer>;
export type SignInStart = z.infer<typeof signInStart>;
export type SignedIn = z.infer<typeof signedIn>;
export type Health = z.infer<typeof health>;
export type RecentActivity = z.infer<typeof activity>;
