import type { AppendLog, Command, Settle } from './commands.js';
import type { Want } from './resource.js';

/**
 * The most in one round, which bounds its memory and how long it keeps the store's lock. A command that passes a
 * limit by itself has a round of its own. `bytes` also bounds the `once` answers that a round loads.
 */
export const roundLimits = { commands: 2048, rows: 10_000, bytes: 16 * 2 ** 20 } as const;

/** The most in `once` answers that a command may store or load in a round of its own, beyond the largest one. */
export const loneAnswerBytes = 256 * 2 ** 20;

/** What a round had to load turned out to pass its limits. Nothing is wrong with the store. */
export class RoundTooLarge extends Error {}

/** An upper estimate of what a command loads and writes. A character counts as a byte. */
export interface RoundCost {
  readonly rows: number;
  readonly bytes: number;
}

/** Each name has a row for itself and one for each ancestor. */
function costOfNames(names: readonly string[], moreBytes = 0): RoundCost {
  let [rows, bytes] = [0, moreBytes];
  for (const name of names) {
    for (let end = name.length; end > 0; end = name.lastIndexOf('/', end - 1)) {
      rows++;
      bytes += end;
    }
  }
  return { rows, bytes };
}

function namesOf(wants: readonly Want[]): string[] {
  const names = wants.map(({ name }) => name);
  for (const { from } of wants) if (from !== undefined) names.push(from);
  return names;
}

/** An answer is stored with each `once` that its call spent. */
function copiesOfAnswer({ answer, wants }: Settle): number {
  return answer === undefined ? 0 : wants.filter(({ hold }) => hold === 'once').length;
}

export function costOf(body: Command | AppendLog): RoundCost {
  switch (body.type) {
    case 'claim':
      return costOfNames(namesOf(body.wants), body.keptArguments?.length);
    case 'settle':
      return costOfNames(
        namesOf(body.wants),
        copiesOfAnswer(body) * (body.answer?.length ?? 0) + (body.unheard?.text.length ?? 0),
      );
    case 'delivery':
      return costOfNames(namesOf(body.wants), body.lost?.length);
    case 'outdated':
      return costOfNames(body.views.map(({ name }) => name));
    case 'finish':
      return costOfNames(namesOf(body.wants));
    case 'complete':
    case 'latest':
    case 'outdate':
      return costOfNames(body.names);
    case 'revive':
    case 'operate':
      return costOfNames([body.name]);
    case 'adopt':
      return costOfNames([body.name, ...body.spent.map(({ version }) => version)]);
    case 'prune':
      return { rows: body.keys.length, bytes: body.keys.reduce((sum, key) => sum + key.length, 0) };
    case 'log': {
      const lengths = body.entries.map((entry) => (typeof entry === 'string' ? entry : JSON.stringify(entry)).length);
      return { rows: lengths.length, bytes: lengths.reduce((sum, length) => sum + length, 0) };
    }
    case 'move-on':
    case 'end-turns':
    case 'unreserve':
    case 'stream':
    case 'sweep':
      return { rows: 1, bytes: 0 };
  }
}

function withoutAnswer(settle: Settle): Settle {
  const lost = 'its result could not be stored, so a retry is refused as spent';
  return { ...settle, answer: undefined, detail: settle.detail ? `${settle.detail}; ${lost}` : lost };
}

export function withinLimits(settle: Settle): Settle {
  const excess = (copiesOfAnswer(settle) - 1) * (settle.answer?.length ?? 0) > loneAnswerBytes;
  return excess ? withoutAnswer(settle) : settle;
}

/**
 * What to try in place of a settlement that the store will not take: first the same without its answer, and then
 * half of its resources at a time. Its changes are still recorded, and its `once`s spent.
 */
export function lesserSettlements(settle: Settle): Settle[] {
  const { answer, wants } = settle;
  if (answer !== undefined) return [withoutAnswer(settle)];
  if (settle.unheard) return [{ ...settle, unheard: undefined }];
  const half = Math.ceil(wants.length / 2);
  return wants.length < 2
    ? [settle]
    : [wants.slice(0, half), wants.slice(half)].map((part) => ({ ...settle, wants: part }));
}
