import { LRUCache } from 'lru-cache';
import type { Actor } from '../protocol/call.js';
import type { ResourceName } from './resource.js';

/** About 50,000 views of ordinary files, and twice as many without a digest. */
const capacityBytes = 64 * 2 ** 20;
const overheadBytes = 240;

/** The digest of a resource that does not exist. */
export const absent = 'absent';

/** A read that can be made again. Its arguments are JSON text, which takes less memory. */
export interface RepeatableRead {
  readonly tool: string;
  readonly arguments: string;
}

/** What a view showed. The actor's own changes update it in place, so a write that is already queued sees them too. */
export interface Snapshot {
  /** SHA-256 of the content, `absent`, or nothing once it is no longer known. */
  digest: string | undefined;
  read: RepeatableRead | undefined;
}

/** A query's whole result, which all the views that it gave share. */
export interface QueryResult {
  readonly digest: string;
  readonly read: RepeatableRead;
  /** Each view's share of its size. */
  readonly bytes: number;
  /** The number of the newest change after which the query was found to give the same. */
  confirmed: number;
}

/** One view, as it is kept. */
export interface Seen {
  /** The number of the scope's newest change when the read was sent. */
  readonly number: number;
  /** Counts the reads answered in this process, up to this one. */
  readonly answered: number;
  readonly snapshot: Snapshot | undefined;
  /**
   * The digest of the text that the actor has, which a merge starts from. A sibling's write may update `snapshot`, but
   * never this. It is dropped once the actor may have made a change that it lacks.
   */
  text?: string | undefined;
  readonly told?: Telling | undefined;
  readonly result?: QueryResult | undefined;
}

/** For a view that came with a refusal or a merge, and that its actor may have ignored. */
export interface Telling {
  /** What it knew before. */
  readonly earlier: Seen;
  /** The digest of the text that it was told of. */
  readonly present: string;
  /** The digest of the write that was refused. */
  readonly refused?: string | undefined;
}

export interface Viewer {
  readonly agent: { readonly name: string };
  readonly actor?: Actor | undefined;
}

interface Kept {
  readonly latest: Seen;
  /** For a write that arrived while the latest read was out. */
  readonly earlier: Seen | undefined;
  readonly session: Actor | undefined;
}

/** What an actor's views are kept under. */
export const actorKey = ({ agent, actor }: Viewer): string =>
  `${agent.name.length} ${agent.name}${actor ? `:${actor.name}` : ''}`;

/** What the views of all an agent's actors are kept under together, for sessions that are judged as their agent. */
export const agentKey = ({ agent }: Viewer): string => `*${agent.name}`;

export const keyOf = (who: string, scope: string, name: ResourceName): string =>
  `${who.length} ${scope.length} ${who}${scope}${name}`;

const sizeOf = (seen: Seen | undefined): number =>
  seen?.snapshot
    ? overheadBytes * (seen.told ? 3 : 1) + (seen.snapshot.read?.arguments.length ?? 0)
    : (seen?.result?.bytes ?? 0);

/**
 * What each actor has read, in this process's memory. It is the only record of an actor that the process keeps, so it
 * bounds their number too. One that is forgotten has to read again.
 */
export class Views {
  readonly #forgetful = new WeakSet<Actor>();
  readonly #kept = new LRUCache<string, Kept>({
    maxSize: capacityBytes,
    sizeCalculation: ({ latest, earlier }, key) =>
      key.length + overheadBytes + Math.max(sizeOf(latest), sizeOf(earlier)),
    dispose: ({ session }, _key, why) => {
      if (session && why === 'evict') this.#forgetful.add(session);
    },
  });
  readonly #scopesWithSnapshots = new Set<string>();
  #answered = 0;

  /** Marks the present, for a call that has just arrived. */
  mark(): number {
    return this.#answered;
  }

  note(
    viewer: Viewer,
    scope: string,
    name: ResourceName,
    number: number,
    snapshot?: Snapshot,
    told?: Telling,
    result?: QueryResult,
  ): void {
    const answered = ++this.#answered;
    if (snapshot) this.#scopesWithSnapshots.add(scope);
    for (const asAgent of [true, false]) {
      const latest = { number, answered, snapshot, text: snapshot?.digest, told, result };
      const key = keyOf(asAgent ? agentKey(viewer) : actorKey(viewer), scope, name);
      const session = !asAgent && viewer.actor?.session ? viewer.actor : undefined;
      this.#kept.set(key, { latest, earlier: this.#kept.get(key)?.latest, session });
    }
  }

  /** Whether the viewer is a session that has never had a view of this resource, and so is judged as its agent. */
  fallsBack(viewer: Viewer, scope: string, name: ResourceName): boolean {
    const { actor } = viewer;
    if (!actor?.session || actor.session.mayHaveLostViews || this.#forgetful.has(actor)) return false;
    return !this.#kept.has(keyOf(actorKey(viewer), scope, name));
  }

  /** The last view from before `mark`. A write cannot be based on a later one. */
  asOf(mark: number, who: string, scope: string, name: ResourceName): Seen | undefined {
    const kept = this.#kept.get(keyOf(who, scope, name));
    const seen = kept && kept.latest.answered > mark ? kept.earlier : kept?.latest;
    return seen && seen.answered <= mark ? seen : undefined;
  }

  /** Whether any actor of the viewer's agent has a view under this key. */
  has(viewer: Viewer, scope: string, key: string): boolean {
    return this.#kept.has(keyOf(agentKey(viewer), scope, key));
  }

  /** Every snapshot that a change by this viewer must not make stale: its own, and its agent's. */
  snapshots(viewer: Viewer, scope: string, name: ResourceName): Snapshot[] {
    return this.own(viewer, scope, name).flatMap(({ snapshot }) => snapshot ?? []);
  }

  /** False for a server whose reads cannot be made again, which then pays nothing for rechecks. */
  hasSnapshots(scope: string): boolean {
    return this.#scopesWithSnapshots.has(scope);
  }

  /** The views that those snapshots belong to. */
  own(viewer: Viewer, scope: string, name: ResourceName): Seen[] {
    const views: Seen[] = [];
    for (const who of [actorKey(viewer), agentKey(viewer)]) {
      const kept = this.#kept.peek(keyOf(who, scope, name));
      if (kept) views.push(kept.latest);
      if (kept?.earlier) views.push(kept.earlier);
    }
    return views;
  }
}
