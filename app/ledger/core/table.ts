import type { RowChanges } from '../store.js';

/** The rows that a round loaded from one table, and what it has done to them. */
export class Table<Row> {
  readonly #loaded = new Map<string, Row>();
  readonly #written = new Map<string, Row | undefined>();
  /** Rows added less rows removed. */
  growth = 0;

  constructor(
    rows: readonly Row[],
    private readonly keyOf: (row: Row) => string,
  ) {
    for (const row of rows) this.load(row);
  }

  load(row: Row): void {
    this.#loaded.set(this.keyOf(row), row);
  }

  get(key: string): Row | undefined {
    return this.#written.has(key) ? this.#written.get(key) : this.#loaded.get(key);
  }

  put(row: Row): void {
    const key = this.keyOf(row);
    if (this.get(key) === undefined) this.growth++;
    this.#written.set(key, row);
  }

  remove(key: string): void {
    if (this.get(key) === undefined) return;
    this.growth--;
    this.#written.set(key, undefined);
  }

  get touched(): boolean {
    return this.#written.size > 0;
  }

  changes(): RowChanges<Row> {
    const put = [];
    const removed = [];
    for (const [key, row] of this.#written) {
      const loaded = this.#loaded.get(key);
      if (row !== undefined) put.push(row);
      else if (loaded !== undefined) removed.push(loaded);
    }
    return { put, removed };
  }
}
