// Keeps what each install changed in a client's settings, and undoes it.
import { randomUUID } from 'node:crypto';
import { existsSync, rmSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import * as z from 'zod';
import { readChecked, readText } from '../../base/document.js';
import { replaceFile, rewriteFile } from '../../base/durable.js';
import { UserError } from '../../base/error.js';
import { sha256 } from '../../protocol/digest.js';
import { hasHooks } from '../hook-entries.js';
import { removeHooks } from '../hook-settings.js';
import { changing, Draft } from './draft.js';
import { entryAt, removeEntry, setEntry } from './entries.js';
import { clientTitles, type McpClientName } from './places.js';
import { stateFolder } from './token-files.js';

const path = z.array(z.string());
const changeSchema = z.object({
  file: z.string(),
  /** The name of a copy of the file as it was, beside the record. Absent if there was no file. */
  backup: z.string().optional(),
  /** Of the text that the install left. */
  sha256: z.string(),
  /** Where Ringlock's entry was written. */
  entry: path.optional(),
  hooks: z.boolean(),
  set_aside: z.array(path),
});
const recordSchema = z.object({
  format: z.literal(1, 'this Ringlock reads records of format 1'),
  /** Oldest first. */
  changes: z.array(changeSchema),
});

type Change = z.output<typeof changeSchema>;

/** One file's part in an install. */
export interface PlannedChange extends Omit<Change, 'file' | 'backup' | 'sha256'> {
  readonly draft: Draft;
}

/** The installs for one client: in the user's settings, or in those of one project. */
export class Backups {
  readonly folder: string;
  readonly #record: string;
  readonly #changes: Change[];

  constructor(
    private readonly client: McpClientName,
    private readonly project: string | undefined,
  ) {
    this.folder = stateFolder('backups', project ? `${client}.${sha256(resolve(project)).slice(0, 12)}` : client);
    this.#record = join(this.folder, 'record.json');
    this.#changes = existsSync(this.#record) ? readChecked(this.#record, recordSchema).changes : [];
  }

  /** Each file's backup and record are on disk before it changes, so an install that is cut short can be undone. */
  apply(planned: readonly PlannedChange[]): void {
    for (const { draft, ...parts } of planned) {
      const { file, before, after } = draft;
      const backup = `${this.#changes.length + 1}-${randomUUID().slice(0, 8)}-${basename(file)}`;
      if (before !== undefined) changing(this.folder, () => replaceFile(join(this.folder, backup), before));
      this.#changes.push({ file, backup: before === undefined ? undefined : backup, sha256: sha256(after), ...parts });
      this.#save();
      draft.save();
    }
  }

  /** Gives a line for each thing that it did. If a file stops it, it can be run again once that is mended. */
  undo(): string[] {
    if (this.#changes.length === 0) {
      const where = this.project ? `in ${this.project}` : "in your own settings; for a project's, give --project";
      throw new UserError(`"ringlock agent add" has installed nothing for ${clientTitles[this.client]} ${where}`);
    }
    const lines: string[] = [];
    for (let change = this.#changes.at(-1); change; change = this.#changes.at(-1)) {
      lines.push(...this.#undoOne(change));
      this.#changes.pop();
      this.#save();
    }
    return [...new Set(lines)];
  }

  #save(): void {
    const text = `${JSON.stringify({ format: 1, changes: this.#changes }, null, 2)}\n`;
    changing(this.#record, () => (this.#changes.length > 0 ? replaceFile(this.#record, text) : rmSync(this.#record)));
  }

  #undoOne({ file, backup, sha256: left, entry, hooks, set_aside }: Change): string[] {
    const copy = backup === undefined ? undefined : join(this.folder, backup);
    const kept = copy === undefined ? [] : [`A copy from before the install is ${copy}.`];
    const draft = new Draft(file);
    if (draft.before === undefined) return [`${file} is gone.`, ...kept];
    if (sha256(draft.before) === left) {
      changing(file, () => (copy ? rewriteFile(file, readText(copy, { keepBom: true })) : rmSync(file)));
      return [`Put ${file} back as it was.`];
    }

    // Clients write to these files too, and what they have written must stay.
    const lines = [`Undid the install in ${file}, and kept its later changes.`];
    if (entry) removeEntry(draft, entry);
    if (hooks && hasHooks(this.client)) removeHooks(draft, this.client);
    for (const place of set_aside) {
      const original = copy === undefined ? undefined : entryAt({ file, text: readText(copy) }, place);
      if (original !== undefined && entryAt(draft, place) === undefined) setEntry(draft, place, original);
      else lines.push(`It has a server ${JSON.stringify(place.at(-1))} again, which is left as it is.`, ...kept);
    }
    draft.save();
    return lines;
  }
}
