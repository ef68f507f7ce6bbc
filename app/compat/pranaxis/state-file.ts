import { existsSync } from 'node:fs';
import * as z from 'zod';
import { readText } from '../../base/document.js';
import { messageOf, UserError } from '../../base/error.js';
import type { ScopedRules } from '../../gateway/call-path.js';
import type { Adopt } from '../../ledger/commands.js';
import { versionText } from '../../rules/matching.js';
import type { Storage } from '../../worker/storage.js';
import { formerNames } from './names.js';

const importsKind = 'pranaxis-import';
/** Pranaxis never forgets a claim, so its file can hold more than the ledger's queue does. */
const perRound = 500;

const stateSchema = z.object({
  versions: z.record(z.string(), z.int().min(1)).default({}),
  pending: z.record(z.string(), z.object({ since: z.number() })).default({}),
  holders: z.record(z.string().includes('@'), z.tuple([z.string().min(1), z.string().min(1)])).default({}),
});

type State = z.output<typeof stateSchema>;
type Consumption = Adopt['spent'][number];

function readState(file: string): State {
  const text = existsSync(file) ? readText(file).trim() : '';
  try {
    return stateSchema.parse(JSON.parse(text || '{}'));
  } catch (error) {
    const cause = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw new UserError(
      `${file}: not a Pranaxis state file: ${cause}\nMend it, or move it away to start without its holds.`,
    );
  }
}

/** Each resource in the file, with the versions of it that were consumed. */
function consumptionsOf({ versions, holders }: State): Map<string, Consumption[]> {
  const consumed = new Map<string, Consumption[]>(Object.keys(versions).map((resource) => [resource, []]));
  for (const [key, [agent, call]] of Object.entries(holders)) {
    const at = key.lastIndexOf('@');
    const consumption = { version: versionText(key.slice(at + 1)), agent, call };
    if (!consumed.get(key.slice(0, at))?.push(consumption)) consumed.set(key.slice(0, at), [consumption]);
  }
  return consumed;
}

/** A resource that was completed before `expiredBefore`, in Unix seconds, has had its grace. */
async function adoptions(state: State, { scope, rules }: ScopedRules, expiredBefore: number): Promise<Adopt[]> {
  const counters = new Map(Object.entries(state.versions));
  const pending = new Map(Object.entries(state.pending));

  const commands: Adopt[] = [];
  for (const [resource, consumptions] of consumptionsOf(state)) {
    const completed = pending.get(resource)?.since;
    const expired = completed !== undefined && completed <= expiredBefore;
    const counter = (counters.get(resource) ?? 1) + Number(expired);
    const current = consumptions.find(({ version }) => version === String(counter));
    const adopted = (await formerNames(rules, resource)).map(({ name, versioned, hold }): Adopt => {
      const adopt = { type: 'adopt', scope, name, counter, spent: [] } as const;
      if (versioned) return { ...adopt, spent: consumptions };
      if (!current) return adopt;
      // That call has ended. What is left of it is a change, which other agents must read before they write.
      if (hold === 'call') return { ...adopt, counter: counter + 1, spent: [current] };
      return { ...adopt, holder: { agent: current.agent, call: current.call, complete: completed !== undefined } };
    });
    commands.push(...adopted);
  }
  return commands;
}

/**
 * Takes over a Pranaxis state file's holds, counters and spent versions, once for each scope, and only reads it.
 * Gateways that start together may each do so: the ledger adopts a resource once.
 */
export async function importState(
  file: string,
  target: ScopedRules,
  { ledger, records }: Storage,
  graceSeconds: number,
): Promise<void> {
  if (await records.get(importsKind, target.scope)) return;
  const commands = await adoptions(readState(file), target, Date.now() / 1000 - graceSeconds);
  if (commands.length === 0) return;
  for (let start = 0; start < commands.length; start += perRound) {
    await Promise.all(commands.slice(start, start + perRound).map((command) => ledger.run(command)));
  }
  await records.swap(importsKind, target.scope, undefined, JSON.stringify({ format: 1, resources: commands.length }));
}
