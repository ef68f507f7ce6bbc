export const syntaxNames = ['sql', 'vivado'] as const;

/** What a script in each language can do to the things it names. */
export const syntaxEffects = {
  sql: ['read', 'insert', 'update', 'depend', 'use'],
  vivado: ['read', 'edit', 'use', 'occupy', 'finish'],
} as const;

/** For a rule: every effect of SQL but `read`, each claimed only as far as it needs. */
export const anyWrite = 'any-write';

export type SyntaxName = (typeof syntaxNames)[number];

export type Path = readonly string[];

/** What a view is kept under: a text that only its syntax reads, or the path of a resource that was shown whole. */
export type ViewKey = string | Path;

/** What a write builds on, where that is not simply the resource that it claims. */
export interface ReadSet {
  /** Each part must have been shown, which a view under any one of its keys means. */
  readonly parts: readonly (readonly ViewKey[])[];
  /** If a part has never been shown, it counts as seen when these were. */
  readonly otherwise?: ReadSet['parts'] | undefined;
  /** A script that shows every part. */
  readonly script: () => string;
  /** The write compares this before it changes anything, so it needs no view once that has changed. */
  readonly guard?: Path | undefined;
  /** Its parts are only a sign that the agent has looked, and not what the write replaces. */
  readonly isVague?: boolean;
}

/** The start of an answer's text, and whether it is a failure that the rule's `not_found` matched. */
export interface AnswerStart {
  readonly text: string;
  readonly isNotFound: boolean;
}

/** One thing that a script touches. An empty path is everything that the script can reach. */
export interface Target<Name extends SyntaxName = SyntaxName> {
  readonly effect: (typeof syntaxEffects)[Name][number];
  readonly path: Path;
  /** For a read that may show only a part of it. */
  readonly shows?: (reply: AnswerStart) => readonly ViewKey[];
  readonly readSet?: ReadSet | undefined;
  /** It counts only for an agent that has this view. */
  readonly onlyAfter?: string;
}

/** Reads a script. What it cannot make out is a target with a shorter path, never a missing one. */
export type Syntax = (script: string) => readonly Target[];

/** Scripts are parsed on the thread that serves every agent, so a longer one is refused. */
export const longestScript = 256 * 1024;
