import { type Entry, replayDetail } from './entry.js';

const fruitlessReads: Partial<Record<string, string>> = {
  withdrawn: 'read not sent',
  unknown: 'read unanswered',
  failure: 'read failed',
};

/** What happened, in a word or two. */
export function verdictOf({ kind, tool, decision, reason, outcome, detail, forwarded_sha256 }: Entry): string {
  if (kind === 'approval') return decision ? { allow: 'approved', deny: 'denied' }[decision] : kind;
  if (decision === 'deny') return reason ?? 'refused';
  if (kind === 'arbitration') {
    if (detail === replayDetail) return 'replayed';
    if (tool === 'ringlock_reserve') return 'reserved';
    return forwarded_sha256 === undefined ? 'granted' : 'merged';
  }
  if (kind === 'read' && outcome) return fruitlessReads[outcome] ?? kind;
  if (kind === 'outcome' && outcome) return outcome === 'unknown' ? 'no answer' : outcome.replace('_', ' ');
  return kind;
}

/** Whether it lets a write go to the tool. */
export const grantsWrite = (entry: Entry): boolean => ['granted', 'merged'].includes(verdictOf(entry));

/** An agent, with its actor if it has one. */
export function whoIs({ agent, actor }: Pick<Entry, 'agent' | 'actor'>): string | undefined {
  return actor === undefined ? agent : `${agent} (${actor})`;
}

/** Why it happened, or what else there is to say. */
export function explanationOf(entry: Entry): string | undefined {
  const { kind, operator, detail } = entry;
  if (operator && kind === 'operator' && !detail?.startsWith(`${operator} `)) return `${operator} ${detail}`;
  if (operator && kind !== 'approval' && entry.decision === 'allow' && !detail) return `approved by ${operator}`;
  if (verdictOf(entry) === 'merged') return entry.detail ?? 'with a change that it had missed';
  return entry.turn ? [causeOf(entry), 'given the turn'].filter(Boolean).join('; ') : causeOf(entry);
}

function causeOf(entry: Entry): string | undefined {
  const { kind, decision, reason, detail } = entry;
  // Only its actor tells a sibling from the caller.
  const holder =
    entry.holder === entry.agent ? whoIs({ agent: entry.holder, actor: entry.holder_actor }) : entry.holder;
  if (kind === 'read' && entry.outcome === 'failure') return detail ?? 'its answer did not show the whole resource';
  // The rest is advice to the agent.
  if (kind === 'refusal') return detail?.split(/\. (?=[A-Z][a-z])/)[0];
  if (decision !== 'deny' || !holder) return detail;
  const causes: Partial<Record<string, string>> = {
    held: `${holder} held it`,
    stale: `${holder} had changed it since the last read`,
    spent: `${holder} had already used it`,
    unknown: `the outcome of a call by ${holder} was unknown`,
  };
  return [causes[reason ?? ''], detail].filter(Boolean).join('; ') || undefined;
}

/** In its two largest units. */
export function duration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const [minutes, hours, days] = [60, 3600, 86_400].map((unit) => Math.floor(seconds / unit)) as [
    number,
    number,
    number,
  ];
  if (days > 0) return `${days}d ${hours % 24}h`;
  if (hours > 0) return `${hours}h ${minutes % 60}m`;
  return minutes > 0 ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
}
