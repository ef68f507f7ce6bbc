// Finds the file that a path leads to, as the filesystem server does, without making the main thread wait.
import { lstat, opendir, readlink, realpath } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { Unnameable } from './names.js';

/** A place that a path passes through and that is not above its file: a link, or a folder that `..` leaves. */
export interface Detour {
  readonly place: string;
  /** The place with the rest of the path, so that paths to different files have different ones. */
  readonly onward: string;
}

export interface RealPath {
  /** Without links, and in the Unicode form that the disk has. What does not exist is left as it was spelled. */
  readonly path: string;
  readonly detours: readonly Detour[];
}

/** As many as Linux follows links. */
const detourLimit = 40;
/** For one call. A step is a segment of a path, or `entriesPerStep` entries of a folder. */
const stepLimit = 100_000;
const entriesPerStep = 50;
/** A folder is read in pieces of this many entries, and other calls run between them. */
const bufferSize = 1024;

/** Text that another string can equal after normalisation. Three ASCII characters have such a twin. */
const hasOtherForms = /[^ -~]|[K;`]/;
const beyondAscii = /[^ -~]/;

/** These say that the path leads no further. After any other error we do not know where it leads. */
const deadEnds = new Set(['ENOENT', 'ENOTDIR', 'EACCES', 'EPERM', 'ELOOP', 'ENAMETOOLONG', 'EINVAL']);

export function deadEnd({ code = 'an error' }: NodeJS.ErrnoException): undefined {
  if (deadEnds.has(code)) return undefined;
  throw new Unnameable(`the gateway cannot look it up (${code})`);
}

const segmentsOf = (path: string): string[] => path.split('/').filter((segment) => segment && segment !== '.');
const folded = (path: string): string => path.normalize().toLowerCase();

/** What a folder has under one name. `target` is set for a link. */
type FolderEntry = { readonly name: string; readonly target?: string | undefined } | undefined;

/** One call's look-ups. They are made one at a time, so a call never has more than one thread of Node's pool. */
export class Disk {
  #steps = 0;
  readonly #entries = new Map<string, FolderEntry>();
  readonly #otherForms = new Map<string, ReadonlyMap<string, string>>();

  /** `path` is absolute, and has no `.` or `..`. */
  async follow(path: string): Promise<RealPath> {
    this.#step();
    const existing = await realpath(path).catch(deadEnd);
    if (existing === path) return { path, detours: [] };
    const folder = dirname(path);
    const direct = existing === undefined && (await realpath(folder).catch(deadEnd)) === folder;
    return direct ? this.#walk(folder, [basename(path)]) : this.#walk('/', segmentsOf(path));
  }

  async #walk(start: string, spelled: string[]): Promise<RealPath> {
    let folder = start;
    const detours: Detour[] = [];
    // What is left of links' targets. The kernel follows those, and tries no other Unicode form.
    const linked: string[] = [];
    const detour = (place: string): void => {
      if (detours.length === detourLimit) throw new Unnameable('the path has a loop of symbolic links');
      detours.push({ place, onward: [place, ...linked.filter((segment) => segment !== '..'), ...spelled].join('/') });
    };

    for (;;) {
      const inTarget = linked.length > 0;
      const name = (inTarget ? linked : spelled).shift();
      if (name === undefined) return { path: await this.#ownCase(folder), detours };
      this.#step();
      if (name === '..') {
        if (!detours.some(({ place }) => place.startsWith(join(folder, '/')))) detour(folder);
        folder = dirname(folder);
        continue;
      }
      const entry = (await this.#entry(folder, name)) ?? (inTarget ? undefined : await this.#twin(folder, name));
      if (!entry) {
        if (linked.includes('..')) throw new Unnameable('a symbolic link leads through a folder that does not exist');
        const base = folder === start ? folder : await this.#ownCase(folder);
        return { path: join(base, [name, ...linked, ...spelled].join('/')), detours };
      }
      if (entry.target === undefined) folder = join(folder, entry.name);
      else {
        detour(join(folder, entry.name));
        linked.unshift(...segmentsOf(entry.target));
        if (entry.target.startsWith('/')) folder = '/';
      }
    }
  }

  /** Where the system ignores letter case, it may tell which one the disk has. */
  async #ownCase(path: string): Promise<string> {
    const own = await realpath(path).catch(deadEnd);
    return own !== undefined && folded(own) === folded(path) ? own : path;
  }

  async #entry(folder: string, name: string): Promise<FolderEntry> {
    const path = join(folder, name);
    if (!this.#entries.has(path)) {
      const stats = await lstat(path).catch(deadEnd);
      const target = stats?.isSymbolicLink() ? await readlink(path).catch(deadEnd) : undefined;
      this.#entries.set(path, stats && { name, target });
    }
    return this.#entries.get(path);
  }

  /** The entry in another Unicode form, which the filesystem server takes a missing name for. */
  async #twin(folder: string, name: string): Promise<FolderEntry> {
    if (!hasOtherForms.test(name)) return undefined;
    const normal = name.normalize();
    const composed = await this.#entry(folder, normal);
    if (composed) return composed;
    const forms = this.#otherForms.get(folder) ?? (await this.#list(folder));
    this.#otherForms.set(folder, forms);
    const other = forms.get(normal);
    return other === undefined ? undefined : this.#entry(folder, other);
  }

  /** The folder's entries that are not in the normal form, by that form. */
  async #list(folder: string): Promise<ReadonlyMap<string, string>> {
    const forms = new Map<string, string>();
    for await (const { name } of (await opendir(folder, { bufferSize }).catch(deadEnd)) ?? []) {
      this.#step(1 / entriesPerStep);
      const normal = beyondAscii.test(name) ? name.normalize() : name;
      if (normal !== name) forms.set(normal, name);
    }
    return forms;
  }

  #step(size = 1): void {
    this.#steps += size;
    if (this.#steps > stepLimit) throw new Unnameable('there is too much to look up: split it into smaller calls');
  }
}
