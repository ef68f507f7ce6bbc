import { messageOf } from './error.js';

/** A cause may quote a server or a file, and is shown on one line. */
const causeLength = 1000;

export interface Alarm {
  /** What is at fault, such as `reload`. It labels a metric, so it is a fixed word and never an agent's text. */
  readonly name: string;
  readonly cause: string;
}

type AlarmLog = Record<'info' | 'error', (message: string) => void>;

/** The faults that stand. Each is logged when it begins and when it ends, and shown in between. */
export class Alarms {
  readonly #standing = new Map<string, string>();
  readonly #failedLast = new Set<string>();

  constructor(private readonly log?: AlarmLog) {}

  /** Raising one that stands only changes its cause. */
  raise(name: string, cause: string): void {
    if (!this.#standing.has(name)) this.log?.error(`${name}: ${cause}`);
    this.#standing.set(name, cause.slice(0, causeLength));
  }

  clear(name: string): void {
    this.#failedLast.delete(name);
    if (this.#standing.delete(name)) this.log?.info(`${name}: the alarm is over`);
  }

  /** For work that is tried again and again: the second failure in a row raises the alarm, and `clear` ends the row. */
  failed(name: string, consequence: string, error: unknown): void {
    if (this.#failedLast.has(name)) this.raise(name, `${consequence}: ${messageOf(error)}`);
    this.#failedLast.add(name);
  }

  stands(name: string): boolean {
    return this.#standing.has(name);
  }

  list(): Alarm[] {
    return [...this.#standing].map(([name, cause]) => ({ name, cause }));
  }
}
