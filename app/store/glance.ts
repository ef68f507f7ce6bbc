import type { ListedHold, ListedOnce, ListFilter } from '../ledger/store.js';
import type { Records } from './records.js';

/** A look into a store that joins no site and writes nothing: a `swap` of its records always fails. */
export interface Glance {
  readonly records: Records;
  readonly unknownHolds: (filter: Pick<ListFilter, 'limit'>) => Promise<ListedHold[]>;
  readonly unknownOnces: (filter: Pick<ListFilter, 'limit'>) => Promise<ListedOnce[]>;
  close(): Promise<void>;
}
