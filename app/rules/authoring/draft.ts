import type { Tool } from '../../protocol/call.js';
import type { RulesFile } from '../schema.js';

/** A server's tool, with the reason to think that it writes, if there is one. */
export interface JudgedTool {
  readonly tool: Tool;
  readonly writes: string | undefined;
}

/** A draft from before the key `draft` is known by its description. */
export function isDraft({ draft, description }: RulesFile): boolean {
  return draft !== undefined || (description?.startsWith('A draft, guessed from names.') ?? false);
}

/** Whether the rules write to this machine's files, by any name. Those of git name a repository, and do not. */
export function namesFiles({ consume }: RulesFile): boolean {
  return consume.some(({ resource }) =>
    resource.some(({ source, hasPath }) => hasPath && /^(file:|\*\/file)\//.test(source)),
  );
}
