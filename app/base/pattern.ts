import { RE2JS } from 're2js';
import * as z from 'zod';
import { messageOf } from './error.js';

/** A regular expression in a user's file. It runs in linear time, so it has no lookaround or back-references. */
export const pattern = z.string().transform((source, context) => {
  try {
    return RE2JS.compile(source);
  } catch (error) {
    context.addIssue(`${messageOf(error)} (patterns run in linear time: no lookaround or back-references)`);
    return z.NEVER;
  }
});

/** A step is about what one pattern takes for one character, so this many take well under a second. */
export const defaultCheckSteps = 8_000_000;

export class OverBudget extends Error {}

/** The work that checking one call may take. Linear time is still too long for a message of 32 MiB. */
export class CheckBudget {
  #left: number;

  constructor(readonly steps = defaultCheckSteps) {
    this.#left = steps;
  }

  /** Called before the work is done. Throws `OverBudget`. */
  spend(steps: number): void {
    this.#left -= steps;
    if (this.#left < 0) throw new OverBudget(`its arguments are too large to check in ${this.steps} steps`);
  }

  /** Pays for one pattern's pass over `text`, and gives it back. */
  scan(text: string): string {
    this.spend(text.length + 8);
    return text;
  }
}

const wildcard = /\[(?:!|(?!!))(?:\][^\]]*|[^\]]+)\]|[*?]/u;

/** A case-sensitive shell glob: `*`, `?`, `[abc]` and `[!abc]`. */
export class Glob {
  readonly #expression: RE2JS | undefined;

  /** The stretches of plain text, all of which a matching name contains. */
  readonly runs: readonly string[];

  constructor(readonly source: string) {
    this.runs = source.split(wildcard).filter(Boolean);
    if (!/[*?[]/.test(source)) return;
    const translated = source.replace(
      /\[(!|(?!!))(\][^\]]*|[^\]]+)\]|[^]/gu,
      (text, negated?: string, members?: string) => {
        if (members) return `[${negated ? '^' : ''}${members.replace(/[\\^[\]]/g, '\\$&')}]`;
        return text === '*' ? '.*' : text === '?' ? '.' : RE2JS.quote(text);
      },
    );
    this.#expression = RE2JS.compile(translated, RE2JS.DOTALL);
  }

  /** Whether it matches one name only. */
  get literal(): boolean {
    return this.#expression === undefined;
  }

  matches(name: string): boolean {
    if (!this.#expression) return name === this.source;
    return this.runs.every((run) => name.includes(run)) && this.#expression.matches(name);
  }
}

/** Finds the few of many globs that could match a name, by filing each under its rarest stretch of plain text. */
export class GlobIndex {
  readonly #literal = new Map<string, number[]>();
  readonly #byRun = new Map<string, number[]>();
  readonly #runLengths = new Set<number>();

  /** Each position has any number of globs. */
  constructor(positions: readonly (readonly Glob[])[]) {
    const uses = new Map<string, number>();
    for (const run of positions.flat().flatMap(({ runs }) => runs)) uses.set(run, (uses.get(run) ?? 0) + 1);
    positions.forEach((globs, position) => {
      for (const { literal, source, runs } of globs) {
        const [rarest = ''] = runs.toSorted((one, other) => (uses.get(one) ?? 0) - (uses.get(other) ?? 0));
        const [lists, key] = literal ? [this.#literal, source] : [this.#byRun, rarest];
        if (!lists.get(key)?.push(position)) lists.set(key, [position]);
        if (!literal) this.#runLengths.add(rarest.length);
      }
    });
  }

  /** Ascending lists of positions, which between them have every glob that matches `name`. */
  find(name: string): (readonly number[])[] {
    const found = new Set([this.#literal.get(name), this.#byRun.get('')]);
    for (const length of this.#runLengths) {
      for (let at = 0; length > 0 && at + length <= name.length; at++) {
        found.add(this.#byRun.get(name.slice(at, at + length)));
      }
    }
    return [...found].filter((list) => list !== undefined);
  }
}

export const glob = z
  .string()
  .min(1)
  .transform((source, context) => {
    try {
      return new Glob(source);
    } catch (error) {
      context.addIssue(`not a valid glob: ${messageOf(error)}`);
      return z.NEVER;
    }
  });
