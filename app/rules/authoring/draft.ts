import type { Tool } from '../../protocol/call.js';
import type { RulesFile } from '../schema.js';

/** A server's tool, with the reason to think that it writes, if there is one. */
export interface JudgedTool {
  readonly tool: Tool;
  readonly writes: string | undefined;
}

/** Local gateways take their scope from the rules' label, and this is the bundled rules' label for files. */
export const localFileScope = 'filesystem';

/** A draft from before the key `draft` is known by its description. */
export function isDraft({ draft, description }: RulesFile): boolean {
  return draft !== undefined || (description?.startsWith('A draft, guessed from names.') ?? false);
}

/** How the name of a file starts in all bundled rules, and how it did in early drafts. */
export const fileStem = 'file:/';
export const earlyFileStem = '*/file/';

export function writesPathsUnder({ consume }: Pick<RulesFile, 'consume'>, stem: string): boolean {
  return consume.some(({ resource }) => resource.some(({ source, hasPath }) => hasPath && source.startsWith(stem)));
}
