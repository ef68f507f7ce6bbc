import { join } from 'node:path';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { systemClock } from '../../app/base/clock.js';
import type { Commit, Hold, Once, Presence, ScopeQuery, ScopeRows } from '../../app/ledger/store.js';
import { openStore } from '../../app/store/open.js';
import type { Store } from '../../app/store/store.js';
import { type Postgres, startPostgres } from '../support/postgres.js';
import { scratch } from '../support/scratch.js';

/** One PostgreSQL server for a test file, with a new database for whoever asks. */
export function usePostgres() {
  let server: Postgres;
  let databases = 0;
  beforeAll(async () => void (server = await startPostgres()));
  afterAll(() => server?.close());
  return {
    server: () => server,
    /** Its collation is not bytewise, as most sites' is not. */
    async newDatabase(options = "LOCALE_PROVIDER icu ICU_LOCALE 'en-US'") {
      const name = `site${++databases}`;
      await server.query(`CREATE DATABASE ${name} TEMPLATE template0 ${options}`);
      return server.url.replace(/postgres$/, name);
    },
  };
}

export const newFile = () => join(scratch(), 'ledger.db');

/** A store that is closed with the test, unless the test closes it. */
export async function open(location: string, { dataDir = scratch(), clock = systemClock, lapse = 10 } = {}) {
  const store = await openStore(location, clock, { dataDir, store_connections: 4, heartbeat_lapse: lapse });
  let closed: Promise<void> | undefined;
  const close = () => (closed ??= Promise.resolve(store.close()));
  onTestFinished(close);
  return { ...store, close, dataDir };
}

export interface Asked {
  scope?: string;
  on?: string[];
  beneath?: string[];
  of?: string[];
  due?: number;
  facts?: string[];
  onces?: string[];
}

export function queryOf({ scope = 's', on, beneath, of, due = 0, facts, onces }: Asked): ScopeQuery {
  const sets = { holdsOn: new Set(on), holdsBeneath: new Set(beneath), holdsOf: new Set(of) };
  return { scope, ...sets, holdsDue: due, rest: () => ({ facts: new Set(facts), onces: new Set(onces) }) };
}

export const nothing: Commit = { changes: [], entries: [] };

export const everyHold = ({ holds, queues = new Map() }: ScopeRows) =>
  holds.concat(...[...queues.values()].map((queue) => [...queue.values()]));

export async function load(store: Store, asked: Asked = {}) {
  let found!: ScopeRows & { presence: Presence };
  await store.ledger.round([queryOf(asked)], ([rows], presence) => {
    found = { ...rows!, holds: everyHold(rows!), presence };
    return nothing;
  });
  return found;
}

type Tables = Partial<Omit<ScopeRows, 'head'>>;
type Writing = Tables & { removed?: Tables; entries?: Commit['entries']; scope?: string };

/** One round that writes these rows, and counts itself in the scope's head. */
export function write(store: Store, { scope = 's', removed = {}, entries = [], ...put }: Writing = {}) {
  return store.ledger.round([queryOf({ scope })], ([rows]) => {
    const table = (name: keyof Tables): any => ({ put: put[name] ?? [], removed: removed[name] ?? [] });
    const head = { ...rows!.head, revision: rows!.head.revision + 1 };
    return { changes: [{ scope, head, holds: table('holds'), facts: table('facts'), onces: table('onces') }], entries };
  });
}

export function hold(name: string, fields: Partial<Hold> = {}): Hold {
  const config = { tool: 'write', kind: 'call', tree: true, changes: true } as const;
  return { name, call: 'c1', state: 'running', agent: 'a', ...config, since: 1.5, ...fields };
}

export function once(name: string, fields: Partial<Once> = {}): Once {
  return { name, call: 'c1', agent: 'a', tool: 'pay', digest: 'd', outcome: 'success', since: 1.5, ...fields };
}

/** A timer on the store's own clock. */
export async function timer(store: Store, ms: number) {
  const now = await store.records.now();
  return { clock: now.clock, deadline: now.ms + ms, ms };
}

export const names = (rows: readonly { name: string }[]) => rows.map(({ name }) => name).sort();
