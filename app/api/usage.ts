import type { AuditReader, Cursor } from '../audit/audit.js';
import { type Entry, replayDetail } from '../audit/entry.js';
import { Semaphores } from '../base/semaphores.js';
import type { UsageReport } from './schemas.js';

/** The most entries that are read to catch up, over all logs, and roughly the most memory that their rows take. */
const limits = { entries: 200_000, bytes: 48 * 2 ** 20 };
const rowBytes = 200;

const conflicts = new Set<Entry['reason']>(['held', 'stale', 'spent', 'unknown']);

/** What one entry adds to the figures. */
interface Row {
  readonly time: number;
  readonly agent: string;
  readonly upstream: string | undefined;
  readonly tool: string | undefined;
  readonly counts: 'call' | 'refused call' | 'refusal' | 'denial';
  readonly waitedMs: number | undefined;
  /** Set if it waited for a resource, or lost it to someone. */
  readonly contended: { readonly scope: string; readonly resource: string; readonly lost: boolean } | undefined;
}

function countsAs({ kind, decision, call, detail }: Entry): Row['counts'] | undefined {
  const isDenied = decision === 'deny';
  if (kind === 'approval') return isDenied ? 'denial' : undefined;
  if (kind !== 'read' && kind !== 'refusal' && kind !== 'arbitration') return undefined;
  // A recheck, or a remote verifier, judges a grant that has been counted already.
  if (call !== undefined && detail !== replayDetail) return isDenied ? 'refusal' : undefined;
  return isDenied ? 'refused call' : 'call';
}

function rowOf(entry: Entry): Row | undefined {
  const { time, agent, upstream, tool, scope = '', resource, reason, queued } = entry;
  const counts = countsAs(entry);
  if (!counts || agent === undefined) return undefined;
  const lost = conflicts.has(reason);
  const contended = resource !== undefined && (lost || queued) ? { scope, resource, lost } : undefined;
  return { time, agent, upstream, tool, counts, waitedMs: queued && entry.latency_ms, contended };
}

const bytesOf = ({ agent, tool = '', contended }: Row): number =>
  rowBytes + agent.length + tool.length + (contended?.resource.length ?? 0);

const noWaits = () => ({ waits: 0, waited_ms: 0 });
const noCalls = () => ({ calls: 0, refusals: 0, denials: 0, ...noWaits() });

function addWait(figures: ReturnType<typeof noWaits>, { waitedMs }: Row): void {
  if (waitedMs === undefined) return;
  figures.waits++;
  figures.waited_ms += Math.round(waitedMs);
}

function addCall(figures: ReturnType<typeof noCalls>, row: Row): void {
  const { counts } = row;
  if (counts === 'call' || counts === 'refused call') figures.calls++;
  if (counts === 'refusal' || counts === 'refused call') figures.refusals++;
  if (counts === 'denial') figures.denials++;
  addWait(figures, row);
}

function group<Figures>(groups: Map<string, Figures>, key: string, create: () => Figures): Figures {
  const figures = groups.get(key) ?? create();
  groups.set(key, figures);
  return figures;
}

function summarise(rows: readonly Row[], limit: number): Omit<UsageReport, 'since' | 'until' | 'partial'> {
  const total = noCalls();
  const agents = new Map<string, UsageReport['agents'][number]>();
  const tools = new Map<string, UsageReport['tools'][number]>();
  const resources = new Map<string, UsageReport['resources'][number]>();
  for (const row of rows) {
    const { agent, upstream, tool, contended } = row;
    addCall(total, row);
    addCall(
      group(agents, agent, () => ({ agent, ...noCalls() })),
      row,
    );
    addCall(
      group(tools, JSON.stringify([agent, upstream, tool]), () => ({ agent, upstream, tool, ...noCalls() })),
      row,
    );
    if (!contended) continue;
    const { scope, resource, lost } = contended;
    const figures = group(resources, JSON.stringify([scope, resource]), () => ({
      scope,
      resource,
      refusals: 0,
      ...noWaits(),
    }));
    if (lost) figures.refusals++;
    addWait(figures, row);
  }
  const most = <Figures>(groups: Map<string, Figures>, weight: (figures: Figures) => number): Figures[] =>
    [...groups.values()].sort((one, other) => weight(other) - weight(one)).slice(0, limit);
  return {
    total,
    agents: most(agents, ({ calls }) => calls),
    tools: most(tools, ({ calls }) => calls),
    resources: most(resources, ({ refusals, waits }) => refusals + waits),
    more: [agents, tools, resources].some(({ size }) => size > limit),
  };
}

/**
 * Figures from the newest entries of the site's audit logs, so that they agree with a search and outlast a restart.
 * The logs are read only when someone asks, and each entry once.
 */
export class Usage {
  #rows: Row[] = [];
  #bytes = 0;
  #cursor: Cursor = {};
  /** Every entry from this time on is among the rows. */
  #completeFrom = -Infinity;
  readonly #reading = new Semaphores(1);

  constructor(
    private readonly audit: Pick<AuditReader, 'follow'>,
    private readonly most = limits,
  ) {}

  async report(asked: number, until: number, limit: number): Promise<UsageReport> {
    await this.#reading.run('', () => this.#catchUp());
    const since = Math.max(asked, this.#completeFrom);
    const rows = this.#rows.filter(({ time }) => time >= since && time <= until);
    return { since, until, partial: since > asked, ...summarise(rows, limit) };
  }

  async #catchUp(): Promise<void> {
    const ends = Object.entries((await this.audit.follow()).cursor);
    const share = Math.floor(this.most.entries / ends.length);
    const cut = ends.filter(([log, end]) => (this.#cursor[log] ?? 0) < end - share);
    const skipping = new Set(cut.map(([log]) => log));
    let cursor = { ...this.#cursor, ...Object.fromEntries(cut.map(([log, end]) => [log, end - share])) };
    while (ends.some(([log, end]) => (cursor[log] ?? 0) < end)) {
      const page = await this.audit.follow(cursor);
      for (const { log, entry } of page.entries) {
        // The log's order is nearly that of time, so nothing that was skipped is later than all of the first page.
        if (skipping.has(log)) this.#completeFrom = Math.max(this.#completeFrom, entry.time + 1);
        this.#add(rowOf(entry));
      }
      skipping.clear();
      this.#cursor = cursor = page.cursor;
      if (page.entries.length === 0) return;
    }
  }

  #add(row: Row | undefined): void {
    if (!row) return;
    this.#rows.push(row);
    this.#bytes += bytesOf(row);
    if (this.#bytes <= this.most.bytes) return;
    this.#rows.sort((one, other) => one.time - other.time);
    for (const old of this.#rows.splice(0, Math.ceil(this.#rows.length / 8))) {
      this.#bytes -= bytesOf(old);
      this.#completeFrom = Math.max(this.#completeFrom, old.time + 1);
    }
  }
}
