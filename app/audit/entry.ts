import type { Measurement, Reason } from '../protocol/verdict.js';

/** A `refusal` came before arbitration. A `release` is the end of a hold that outlived its call. */
export const kinds = [
  'arbitration',
  'outcome',
  'release',
  'read',
  'refusal',
  'approval',
  'anomaly',
  'operator',
] as const;

/** One leaf of the audit log. A certificate is an entry with its inclusion proof. */
export interface Entry {
  /** Unique across gateways, and ascending within a process. A call's id is that of its first entry. */
  readonly id: string;
  /** Wall-clock milliseconds. For people only: nothing is decided by it. */
  readonly time: number;
  readonly kind: (typeof kinds)[number];
  readonly agent?: string;
  /** Absent if the agent itself is the actor. */
  readonly actor?: string;
  readonly upstream?: string;
  readonly tool?: string;
  readonly scope?: string;
  /** The resource that decided a refusal, or else the first. */
  readonly resource?: string;
  /** All of them, where there are several. */
  readonly resources?: readonly string[];
  readonly version?: string | number;
  readonly decision?: 'allow' | 'deny';
  readonly reason?: Reason;
  readonly holder?: string;
  readonly holder_actor?: string;
  /** The write was stale because of a change that was made around the gateway. */
  readonly outside?: true;
  /** The refused write was given the turn. */
  readonly turn?: true;
  /** The id of the call that this one lost to. */
  readonly conflict?: string;
  /** The id of the call that an outcome, release or operator's action concerns. */
  readonly call?: string;
  readonly outcome?: 'success' | 'failure' | 'not_applied' | 'withdrawn' | 'unknown';
  /** What happened, where the other fields do not say. */
  readonly detail?: string;
  readonly arguments_sha256?: string;
  /** Of the arguments that were forwarded in their place, if the write was merged. */
  readonly forwarded_sha256?: string;
  readonly rules_sha256?: string;
  readonly policy_sha256?: string;
  /** The token of the approval that the call waits for, or that let it through. */
  readonly approval?: string;
  /** Who acted, or who answered that approval. */
  readonly operator?: string;
  /** The claim waited in a queue, for about `latency_ms`. */
  readonly queued?: true;
  /** The redacted arguments as JSON text, if the operator asked to keep them. */
  readonly arguments?: string;
  readonly measurement?: Measurement;
  /** From the call's arrival to this entry. */
  readonly latency_ms?: number;
  /** The OpenTelemetry trace that has the call's spans. The caller may have chosen it. */
  readonly trace_id?: string;
  /** Retention's notice that it removes the entries before this index. An export may start no later. */
  readonly pruned_before?: number;
}

/** The `detail` of a repeated call that was allowed, and not forwarded. */
export const replayDetail = 'answered with the first result; not run again';

/** An entry that has yet to be given its id and time. */
export type NewEntry = Omit<Entry, 'id' | 'time'>;

export function resourceFields(names: readonly string[]): Pick<Entry, 'resource' | 'resources'> {
  return { resource: names[0], resources: names.length > 1 ? names : undefined };
}

/** Logs an entry in the background, and gives its id. */
export type Recorder = (entry: NewEntry) => string;

/** An entry, or its leaf text, which crosses to another thread some thirty times faster. */
export type Loggable = Entry | string;

type EveryField<T> = Record<keyof T, unknown>;

function sorted(measurement: Measurement): EveryField<Measurement> {
  return {
    contenders: measurement.contenders,
    cycles: measurement.cycles,
    fault: measurement.fault,
    frequencies_mhz: measurement.frequencies_mhz,
    sieve: measurement.sieve,
    source: measurement.source,
    tolerance: measurement.tolerance,
  };
}

/** The text that is stored and hashed for an entry. It equals `canonical(entry)`. */
export function leafText(entry: Loggable): string {
  return typeof entry === 'string' ? entry : stampedLeaf(entry, entry.id, entry.time);
}

/** Every call runs this, so the keys are written in order and not sorted. A new field goes in its alphabetical place. */
export function stampedLeaf(entry: Omit<Entry, 'id' | 'time'>, id: string, time: number): string {
  return JSON.stringify({
    actor: entry.actor,
    agent: entry.agent,
    approval: entry.approval,
    arguments: entry.arguments,
    arguments_sha256: entry.arguments_sha256,
    call: entry.call,
    conflict: entry.conflict,
    decision: entry.decision,
    detail: entry.detail,
    forwarded_sha256: entry.forwarded_sha256,
    holder: entry.holder,
    holder_actor: entry.holder_actor,
    id,
    kind: entry.kind,
    latency_ms: entry.latency_ms,
    measurement: entry.measurement && sorted(entry.measurement),
    operator: entry.operator,
    outcome: entry.outcome,
    outside: entry.outside,
    policy_sha256: entry.policy_sha256,
    pruned_before: entry.pruned_before,
    queued: entry.queued,
    reason: entry.reason,
    resource: entry.resource,
    resources: entry.resources,
    rules_sha256: entry.rules_sha256,
    scope: entry.scope,
    time,
    tool: entry.tool,
    trace_id: entry.trace_id,
    turn: entry.turn,
    upstream: entry.upstream,
    version: entry.version,
  } satisfies EveryField<Entry>);
}

export function parseLeaf(text: string): Entry {
  return JSON.parse(text) as Entry;
}

/** The fields that a tile's index covers. */
export type Indexed = Pick<
  Entry,
  | 'actor'
  | 'agent'
  | 'call'
  | 'decision'
  | 'id'
  | 'kind'
  | 'reason'
  | 'resource'
  | 'resources'
  | 'time'
  | 'tool'
  | 'upstream'
>;

const usualLeaf = RegExp(
  String.raw`^\{
    (?:"actor":"([^"]*)",)?
    (?:"agent":"([^"]*)",)?     (?:"arguments_sha256":"\w*",)?  (?:"call":"(\w*)",)?       (?:"conflict":"\w*",)?
    (?:"decision":"(\w*)",)?    (?:"holder":"[^"]*",)?          (?:"holder_actor":"[^"]*",)?
    "id":"(\w*)",              "kind":"(\w*)",
    (?:"latency_ms":[\d.]+,)?   (?:"measurement":\{[^}]*\},)?   (?:"outcome":"\w*",)?
    (?:"policy_sha256":"\w*",)? (?:"queued":true,)?             (?:"reason":"(\w*)",)?
    (?:"resource":"([^"]*)",)?  (?:"rules_sha256":"\w*",)?      (?:"scope":"[^"]*",)?      "time":(\d+)
    (?:,"tool":"([^"]*)")?      (?:,"trace_id":"\w*")?          (?:,"upstream":"([^"]*)")?
    (?:,"version":|\}$)`.replace(/\s/g, ''),
);

/** A leaf without escapes or rare fields is read in under half the time that parsing takes. */
export function skimLeaf(text: string): Indexed {
  const found = text.includes('\\') ? null : usualLeaf.exec(text);
  if (!found) return parseLeaf(text);
  const [, actor, agent, call, decision, id, kind, reason, resource, time, tool, upstream] = found;
  return { actor, agent, call, decision, id, kind, reason, resource, time: Number(time), tool, upstream } as Indexed;
}
