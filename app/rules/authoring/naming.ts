// A guess at the resources that a tool's arguments name.
import type { Tool } from '../../protocol/call.js';
import { isArray, isObject, type JsonObject, member } from '../../protocol/json.js';
import { fileStem } from './draft.js';

const numbered = ['id', 'number'];
const identifiers = [...numbered, 'uid', 'uuid', 'key', 'slug'];
const places = ['owner', 'repo', 'branch'];
const verbs =
  /^(api|an?|by|get|read|retrieve|fetch|view|list|set|put|patch|update|edit|write|replace|create|add|delete|remove)$/;

export function nameWords(name: string): string[] {
  const spaced = name.replace(/([a-z\d])([A-Z])/g, '$1 $2');
  return spaced.toLowerCase().match(/[a-z\d]+/g) ?? [];
}

export function propertiesOf({ inputSchema }: Tool): JsonObject {
  const properties = member(inputSchema, 'properties');
  return isObject(properties) ? properties : {};
}

/** The required arguments that a template can name and fill. */
function requiredScalars(tool: Tool): string[] {
  const required = member(tool.inputSchema, 'required');
  return (isArray(required) ? required : [])
    .filter((name) => typeof name === 'string')
    .filter((name) => {
      const type = member(member(propertiesOf(tool), name), 'type');
      return /^[\w-]+$/.test(name) && (type === 'string' || type === 'number' || type === 'integer');
    });
}

export interface DraftOptions {
  /** The first segment of every name but a local file's. */
  readonly stem: string;
  /** Whether the server's paths are this machine's. */
  readonly isLocal: boolean;
}

export class NameGuesser {
  /** How many tools have each word in their name. */
  readonly #uses = new Map<string, number>();

  constructor(
    tools: readonly Tool[],
    private readonly options: DraftOptions,
  ) {
    const words = tools.flatMap(({ name }) => [...new Set(nameWords(name))]);
    for (const word of words) this.#uses.set(word, (this.#uses.get(word) ?? 0) + 1);
    // A word that every tool has is the server's name.
    for (const [word, uses] of this.#uses) if (uses === tools.length) this.#uses.set(word, 0);
  }

  /** Two files are two resources; other parts narrow one name. */
  templatesFor(tool: Tool): string[] {
    const { stem, isLocal } = this.options;
    const parts = requiredScalars(tool).flatMap((argument) => this.#partFor(argument, tool) ?? []);
    const spelled = (isWanted: (kind: string) => boolean): string[] =>
      parts.filter(({ kind }) => isWanted(kind)).map(({ kind, field }) => `/${kind}/{${field}}`);
    const within = [
      ...places.flatMap((place) => spelled((kind) => kind === place)),
      ...spelled((kind) => kind !== 'file' && !places.includes(kind)).sort(),
    ].join('');
    const files = parts.filter(({ kind }) => kind === 'file').map(({ field }) => field);
    if (files.length === 0) return within ? [stem + within] : [];
    // Inside a repository or a record, a path is not one of this machine's.
    return files.map((file) =>
      isLocal && !within ? `${fileStem}{${file}:path}` : `${stem}${within}/file/{${file}:subpath}`,
    );
  }

  /** One part of a name: what kind of thing it is, and the field that says which. */
  #partFor(argument: string, tool: Tool): { kind: string; field: string } | undefined {
    const words = nameWords(argument);
    const last = words.at(-1) ?? '';
    if (['path', 'source', 'destination'].includes(last)) return { kind: 'file', field: argument };
    if (places.includes(last)) return { kind: last, field: argument };
    if (!identifiers.includes(last)) return undefined;
    const kind = words.at(-2) ?? this.#nounOf(tool);
    return { kind, field: numbered.includes(last) ? `${argument}:serial` : argument };
  }

  /** The word that the tool shares with most others, so that `task_view` and `task_archive` are both about a task. */
  #nounOf({ name }: Tool): string {
    const uses = (word: string): number => this.#uses.get(word) ?? 0;
    const nouns = nameWords(name).filter((word) => !verbs.test(word));
    return nouns.toSorted((one, other) => uses(one) - uses(other)).at(-1) ?? 'item';
  }
}
