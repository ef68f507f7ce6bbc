// Which waiters a round has to look at. One that is left out has its place in the store, and would only wait for too
// long, so each rule here is about what could let a waiter go. `wakeBefore` is for the claims that pass such a place.
import type { Claim } from './commands.js';
import type { Waiting } from './core/claims.js';
import { NameIndex } from './name-index.js';
import type { Extent } from './resource.js';
import type { Hold, RowChanges } from './store.js';

/** A hand-over grants the first waiter, and the second then shows that the rest must go on waiting. */
const stride = { first: 2, growth: 4 };

interface Waiter {
  readonly body: Claim;
}

/** Waiters for the same thing, by place. A hold that keeps one of them out keeps out all who are not its own agent's. */
interface Line<Job> extends Extent {
  readonly key: string;
  /** Their time is up, and they wait only for their own agent's running call. */
  readonly isOverdue: boolean;
  readonly jobs: Job[];
}

/** A walk along a line, over several rounds, up to the first waiter that a hold keeps out. */
interface Walk {
  after: number;
  stride: number;
}

const placeOf = (job: Waiter | undefined): number => job?.body.place ?? Infinity;

function keyOf({ call, agent }: Claim, { want, isOverdue, isApart }: Waiting): string {
  return isApart ? call : JSON.stringify([want.name, want.tree, want.changes, isOverdue && agent]);
}

/** Taking a hold or a place lets nobody go, unless that place is now one that a holder may pass. */
function mayLetGo({ state, behind }: Hold): boolean {
  return (state !== 'running' && state !== 'waiting') || behind !== undefined;
}

/** The claims that this process has waiting in one scope. One that is taken for a round is added again if it still waits. */
export class Waiters<Job extends Waiter> {
  readonly #lineOf = new Map<Job, Line<Job>>();
  readonly #lines = new Map<string, Line<Job>>();
  readonly #byName = new NameIndex<Line<Job>>();
  readonly #walks = new Map<Line<Job>, Walk>();
  readonly #due = new Set<Job>();
  #allAreDue = false;
  /** No waiter's time is up before this. */
  #nextDeadline = Infinity;

  get size(): number {
    return this.#lineOf.size;
  }

  get areDue(): boolean {
    return this.size > 0 && (this.#allAreDue || this.#due.size > 0 || this.#walks.size > 0);
  }

  /** Takes in a committed round: those who still wait after it, and what it did to the scope's holds. */
  afterRound(waiting: readonly (readonly [Job, Waiting])[], holds: RowChanges<Hold> | undefined): void {
    const lines = waiting.map(([job, result]) => this.#add(job, result));
    if (this.size === 0) return;
    const changed = holds?.put.filter(mayLetGo) ?? [];
    for (const row of changed.concat(holds?.removed ?? [])) {
      // A place delays only later ones. Waking only those also keeps two waiters from waking each other for ever.
      const after = row.state === 'waiting' ? row.place : undefined;
      for (const line of this.#byName.overlapping(row)) this.#walk(line, after);
    }
    for (const [at, [, { holder }]] of waiting.entries()) {
      const line = lines[at] as Line<Job>;
      const walk = this.#walks.get(line);
      if (!holder || !walk) continue;
      this.#walks.delete(line);
      if (holder.state === 'running') continue;
      for (const job of line.jobs) if (job.body.agent === holder.agent && placeOf(job) > walk.after) this.#due.add(job);
    }
    // What an agent has been given can move its own waiters, wherever they stand.
    const agents = new Set(changed.filter(({ state }) => state !== 'waiting').map(({ agent }) => agent));
    if (agents.size > 0) this.wake(({ body }) => agents.has(body.agent));
    this.#wakeRefused(holds?.put ?? []);
  }

  /** Starts from the head of each line that overlaps one of these, or of every line. */
  walk(extents?: readonly Extent[]): void {
    if (this.size === 0) return;
    const lines = extents ? extents.flatMap((extent) => this.#byName.overlapping(extent)) : this.#lines.values();
    for (const line of lines) this.#walk(line);
  }

  /** Says how many it found. */
  wake(which: (job: Job) => boolean): number {
    const found = [...this.#lineOf.keys()].filter(which);
    for (const job of found) this.#due.add(job);
    return found.length;
  }

  /** Wakes the earlier waiters of the claim's agent for the same resources, and says whether there are any. */
  wakeBefore({ agent, wants, place = Infinity }: Claim): boolean {
    let found = false;
    for (const want of wants) {
      for (const { jobs } of this.#byName.overlapping(want)) {
        for (const job of jobs) {
          if (placeOf(job) >= place) break;
          if (job.body.agent !== agent) continue;
          this.#due.add(job);
          found = true;
        }
      }
    }
    return found;
  }

  /** Also those that are in a round now, which may have begun too early to see the cause. */
  wakeAll(): void {
    this.#allAreDue = true;
  }

  wakeOverdue(now: number): void {
    if (now < this.#nextDeadline) return;
    this.#nextDeadline = Infinity;
    for (const [job, { isOverdue }] of this.#lineOf) {
      const deadline = job.body.arrived + job.body.waitMs;
      if (deadline > now) this.#nextDeadline = Math.min(this.#nextDeadline, deadline);
      else if (!isOverdue) this.#due.add(job);
    }
  }

  takeAll(): Job[] {
    this.wakeAll();
    return this.takeDue();
  }

  /** In order of place. */
  takeDue(): Job[] {
    if (this.#walks.size > 0) this.#stepWalks();
    const due = [...(this.#allAreDue ? this.#lineOf.keys() : this.#due)];
    this.#allAreDue = false;
    this.#due.clear();
    due.sort((one, other) => placeOf(one) - placeOf(other));
    for (const job of due) this.#remove(job);
    return due;
  }

  /** An unknown outcome or a reservation refuses a write at once, wherever it stands and for whichever resource. */
  #wakeRefused(put: readonly Hold[]): void {
    const refusing = put.filter(({ state }) => state === 'unknown' || state === 'reserved');
    if (refusing.length === 0) return;
    const byName = new NameIndex<Hold>();
    for (const hold of refusing) byName.add(hold);
    this.wake(({ body }) => body.wants.some((want) => byName.overlapping(want).length > 0));
  }

  #walk(line: Line<Job>, after = -Infinity): void {
    const walk = this.#walks.get(line);
    if (walk) walk.after = Math.min(walk.after, after);
    else this.#walks.set(line, { after, stride: stride.first });
  }

  #stepWalks(): void {
    for (const [line, walk] of this.#walks) {
      const start = line.jobs.findIndex((job) => placeOf(job) > walk.after);
      const jobs = start < 0 ? [] : line.jobs.slice(start, start + walk.stride);
      for (const job of jobs) this.#due.add(job);
      if (start < 0 || start + walk.stride >= line.jobs.length) this.#walks.delete(line);
      else [walk.after, walk.stride] = [placeOf(jobs.at(-1)), walk.stride * stride.growth];
    }
  }

  #add(job: Job, waiting: Waiting): Line<Job> {
    const { want, isOverdue, place } = waiting;
    const key = keyOf(job.body, waiting);
    let line = this.#lines.get(key);
    if (!line) {
      line = { key, name: want.name, tree: want.tree, isOverdue, jobs: [] };
      this.#lines.set(key, line);
      this.#byName.add(line);
    }
    const { jobs } = line;
    const isLast = jobs.length === 0 || placeOf(jobs.at(-1)) <= place;
    jobs.splice(isLast ? jobs.length : jobs.findIndex((other) => placeOf(other) > place), 0, job);
    this.#lineOf.set(job, line);
    if (!isOverdue) this.#nextDeadline = Math.min(this.#nextDeadline, job.body.arrived + job.body.waitMs);
    return line;
  }

  #remove(job: Job): void {
    const line = this.#lineOf.get(job) as Line<Job>;
    this.#lineOf.delete(job);
    line.jobs.splice(line.jobs.indexOf(job), 1);
    if (line.jobs.length > 0) return;
    this.#lines.delete(line.key);
    this.#byName.delete(line);
    this.#walks.delete(line);
  }
}
