import { digestOf } from '../protocol/digest.js';
import { type Records, RecordTable } from '../store/records.js';

/** What a person is told of an earlier denial, when the same agent asks for the same tool again. */
export type EarlierDenial = {
  /** Wall-clock milliseconds. Nothing is decided by it. */
  readonly time: number;
  readonly by: string;
  readonly same_arguments: boolean;
};

/** `call` stands for the arguments. */
type Asked = { readonly agent: string; readonly upstream: string; readonly tool: string; readonly call: string };
type Remembered = Pick<EarlierDenial, 'time' | 'by'> & Pick<Asked, 'call'>;

/** The latest denial of this very call, or else of any by its agent to its tool. */
export type FindDenial = (asked: Asked) => EarlierDenial | undefined;

const remembered = { ms: 7 * 86_400_000, tools: 1000, denialsOfEach: 20 };

const keyOf = ({ agent, upstream, tool }: Asked): string => digestOf([agent, upstream, tool]);

/** The latest denials of each agent's use of each tool, newest first. */
export class Denials {
  readonly #table: RecordTable<{ readonly latest: readonly Remembered[] }>;

  constructor(records: Records) {
    this.#table = new RecordTable(records, 'denials');
  }

  async note(asked: Asked, by: string): Promise<void> {
    const key = keyOf(asked);
    for (let isStored = false; !isStored; ) {
      const kept = await this.#table.get(key);
      const latest = [{ time: Date.now(), by, call: asked.call }, ...(kept?.value.latest ?? [])];
      isStored = await this.#table.swap(key, kept?.revision, { latest: latest.slice(0, remembered.denialsOfEach) });
    }
    const all = (await this.#table.list()).sort((one, other) => other.revision - one.revision);
    for (const old of all.slice(remembered.tools)) await this.#table.swap(old.key, old.revision, undefined);
  }

  async recent(): Promise<FindDenial> {
    const byTool = new Map((await this.#table.list()).map(({ key, value }) => [key, value.latest]));
    return (asked) => {
      const recent = byTool.get(keyOf(asked))?.filter(({ time }) => Date.now() - time < remembered.ms) ?? [];
      const found = recent.find(({ call }) => call === asked.call) ?? recent[0];
      return found && { time: found.time, by: found.by, same_arguments: found.call === asked.call };
    };
  }
}
