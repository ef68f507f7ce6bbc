// Fills in what a write's arguments leave out, such as the branch that a pull request merges into, by asking the server.
import { setTimeout as delay } from 'node:timers/promises';
import type { ResourceName } from '../ledger/resource.js';
import type { Server } from '../protocol/call.js';
import { failed } from './answers.js';
import type { ExactCall } from './calls.js';
import type { Bindings } from './matching.js';
import type { ConsumeRule } from './schema.js';
import { textAt } from './snapshots.js';

const limitMs = 10_000;

/** What a rule's `lookup` asks about, for one call. */
export interface Lookup {
  readonly name: ResourceName;
  readonly fields: NonNullable<ConsumeRule['lookup']>['fields'];
}

async function ask(server: Server, reads: AsyncGenerator<ExactCall, undefined>, { fields }: Lookup): Promise<Bindings> {
  const { value: read } = await reads.next();
  const answer = read && (await server.callTool(read.tool, read.arguments));
  if (answer?.kind !== 'result' || failed(answer)) return new Map();
  return new Map(Object.entries(fields).map(([field, path]) => [field, textAt(path, answer) ?? '']));
}

/** Never rejects. A field that the server does not give is empty, so that a name ends before it or cannot be made. */
export async function lookUp(
  server: Server,
  reads: AsyncGenerator<ExactCall, undefined>,
  lookup: Lookup,
): Promise<Bindings> {
  const found = await Promise.race([ask(server, reads, lookup), delay(limitMs, undefined, { ref: false })]).catch(
    () => undefined,
  );
  return new Map(Object.keys(lookup.fields).map((field) => [field, found?.get(field) ?? '']));
}
