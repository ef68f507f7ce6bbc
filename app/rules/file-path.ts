import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { claimLimits, type ResourceName } from '../ledger/resource.js';
import { Disk, type RealPath } from './disk.js';
import { escapeSegment, joinEscaped, Unnameable } from './names.js';
import { type GitPlace, gitPlace } from './worktree.js';

/** The folders that an upstream's relative paths start from. They are asked for only when a path needs them. */
export type Roots = () => readonly string[] | Promise<readonly string[]>;

const pathLimit = 10_000;
const notYetKnown: RealPath = { path: '/-', detours: [] };

export function isWithin(path: string, roots: readonly string[]): boolean {
  return roots.some((root) => path === root || path.startsWith(join(root, '/')));
}

function fromRoots(path: string, roots: readonly string[]): string {
  if (path === '~' || path.startsWith('~/')) {
    // Outside every root, the path can only succeed if the server's home is not ours.
    const expanded = resolve(join(homedir(), path.slice(1)));
    if (isWithin(expanded, roots)) return expanded;
    throw new Unnameable('the server may have another home folder than the gateway: give the path without ~');
  }
  const candidates = roots.map((root) => resolve(root, path));
  const chosen = candidates.find((candidate) => isWithin(candidate, roots)) ?? candidates[0];
  if (chosen === undefined) throw new Unnameable("the server's root folder is not known: give an absolute path");
  return chosen;
}

/** A path's segments as the disk has them. */
export function exactSegments(path: string): string[] {
  return path.split('/').filter(Boolean);
}

/** A path's segments as a resource's name has them. Files that differ only in Unicode form share a name. */
export function fileSegments(path: string): string[] {
  return exactSegments(path.normalize());
}

/**
 * Where one call's paths lead. Rules are applied without waiting, so `resolving` applies them once to learn which
 * paths they need, and again when those have been looked up.
 */
export class FilePaths {
  /** The most detours that any one path takes. */
  mostDetours = 0;
  /** Whether any path leads to a name that is not in Unicode's normal form. */
  hasOtherForms = false;
  readonly #found = new Map<string, RealPath | Error>();
  readonly #wanted = new Map<string, readonly [path: string, place?: GitPlace]>();
  #tooMany = false;
  #roots: ReturnType<Roots> | undefined;

  constructor(
    private readonly roots: Roots,
    private disk?: Pick<Disk, 'follow'>,
    private readonly placeOf = gitPlace,
  ) {}

  /** Only for use within `resolving`, which throws away whatever was made of a path that was not yet known. */
  get(path: string, place?: GitPlace): RealPath {
    if (this.#tooMany) throw new Unnameable(`the call has more than ${pathLimit} paths: split it into smaller calls`);
    const key = place ? `${place}\0${path}` : path;
    const found = this.#found.get(key);
    if (found instanceof Error) throw found;
    if (found) return found;
    this.#tooMany = this.#wanted.set(key, [path, place]).size + this.#found.size > pathLimit;
    return notYetKnown;
  }

  /** What `use` gives or throws once every path that it gets is known. It is no promise if there are none. */
  resolving<Value>(use: () => Value): Value | Promise<Value> {
    try {
      const value = use();
      if (this.#wanted.size === 0) return value;
    } catch (error) {
      if (this.#wanted.size === 0) throw error;
    }
    return this.#lookUp().then(() => this.resolving(use));
  }

  /** Equal for two look-ups of a call if each path led to the same file by the same way. Absent without paths. */
  get route(): string | undefined {
    if (this.#found.size === 0) return undefined;
    return JSON.stringify([...this.#found.values()].map((found) => (found instanceof Error ? null : found)));
  }

  async #lookUp(): Promise<void> {
    for (const [key, [path, place]] of this.#tooMany ? [] : this.#wanted) {
      this.#found.set(key, await this.#follow(path, place).catch((error: Error) => error));
    }
    this.#wanted.clear();
  }

  async #follow(path: string, place?: GitPlace): Promise<RealPath> {
    if (path.includes('\0')) throw new Unnameable('the path holds a NUL character');
    const spelled = isAbsolute(path) ? resolve(path) : fromRoots(path, await (this.#roots ??= this.roots()));
    if (spelled.length > claimLimits.nameLength) throw new Unnameable('the path is too long');
    const file = await (this.disk ??= new Disk()).follow(spelled);
    const real = place ? { path: await this.placeOf(file.path, place), detours: [] } : file;
    this.mostDetours = Math.max(this.mostDetours, real.detours.length);
    this.hasOtherForms ||= real.path !== real.path.normalize();
    return real;
  }
}

/** A file as the `filesystem` rules know it. */
export interface FileResource {
  /** What a write claims. */
  readonly name: ResourceName;
  /** What a view is kept under: the name in the Unicode form that the disk has. */
  readonly exact: ResourceName;
}

/** Names the file at `path` as the `filesystem` rules do. Rejects with `Unnameable`. */
export async function fileResource(path: string, roots: readonly string[] = []): Promise<FileResource> {
  const paths = new FilePaths(() => roots);
  return resourceAt(await paths.resolving(() => paths.get(path).path));
}

/** The same, for a path whose links have been followed, perhaps on another machine. */
export function resourceAt(real: string): FileResource {
  const named = (segments: string[]): ResourceName => joinEscaped(['file:', ...segments.map(escapeSegment)]);
  return { name: named(fileSegments(real)), exact: named(exactSegments(real)) };
}
