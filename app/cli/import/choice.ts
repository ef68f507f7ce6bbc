// Starts one server, and chooses its settings by the tools that it has.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { teamKeysFor } from '../../config/team.js';
import { statefulTool } from '../../gateway/cautions.js';
import type { Tool } from '../../protocol/call.js';
import { loadRules } from '../../rules/load.js';
import { Rulebook } from '../../rules/rulebook.js';
import { type RulesFile, rulesFile } from '../../rules/schema.js';
import type { UpstreamSettings } from '../../upstream/settings.js';
import { passedOn, type UpstreamEntry } from './entry.js';
import { bundledRulesFor, draftFor } from './fit.js';
import { type ProbeOptions, probe } from './probe.js';

export interface Choice {
  readonly tools: readonly Tool[];
  readonly rules: Rulebook;
  /** For the configuration: the name of bundled rules, or a file. */
  readonly source: string;
  readonly isDraft: boolean;
  /** The text of a draft that has yet to be written. */
  readonly draft?: string;
  /** What to add to the upstream's entry. */
  readonly keys: UpstreamEntry;
  /** The folders that it says it serves. */
  readonly folders: readonly string[];
  readonly notes: readonly string[];
}

export interface ChoiceOptions extends ProbeOptions {
  readonly baseDir: string;
  /** Rules that the user has named. */
  readonly rules?: string | undefined;
}

async function rulesFor(name: string, tools: readonly Tool[], isLocal: boolean, options: ChoiceOptions) {
  const { baseDir } = options;
  const named = options.rules ?? (await bundledRulesFor(tools, baseDir));
  if (named !== undefined) return { source: named, rules: await loadRules(named, { baseDir }), isDraft: false };
  const source = `./rules/${name}.json`;
  if (existsSync(resolve(baseDir, source)))
    return { source, rules: await loadRules(source, { baseDir }), isDraft: true };
  const draft = draftFor(name, tools, isLocal);
  const rules = new Rulebook(rulesFile.parse(JSON.parse(draft)), { digest: '', rootMaxAgeMs: 0 });
  return { source, rules, isDraft: true, draft };
}

/** A browser's profile serves one process at a time, so each actor's is kept in memory unless the user has chosen one. */
function forPlaywright({ args, env }: UpstreamSettings): Pick<Choice, 'keys' | 'notes'> {
  const given = [...args, ...Object.keys(env)].join(' ');
  const display = passedOn(['DISPLAY', 'WAYLAND_DISPLAY', 'XAUTHORITY', 'XDG_RUNTIME_DIR', 'PLAYWRIGHT_BROWSERS_PATH']);
  if (/(--|PLAYWRIGHT_MCP_)(user.data.dir|extension|cdp.endpoint)/i.test(given)) {
    return { keys: { env: display }, notes: ['it is set to use one browser profile, so all agents share its pages'] };
  }
  if (/(--|PLAYWRIGHT_MCP_)isolated/i.test(given)) return { keys: { isolation: 'actor', env: display }, notes: [] };
  return {
    keys: { isolation: 'actor', env: { ...display, PLAYWRIGHT_MCP_ISOLATED: 'true' } },
    notes: ['each terminal and sub-agent gets a browser of its own, which keeps no sign-in once it closes'],
  };
}

function reasonToIsolate(tools: readonly Tool[], file: RulesFile, folders: readonly string[]): string | undefined {
  const tool = statefulTool(tools);
  if (tool !== undefined) return `${tool} shows that it keeps state`;
  if (file.keeps_state !== undefined) return 'its rules say that it keeps state';
  return file.root && folders.length === 0 ? 'it takes its folders from the client' : undefined;
}

function isolationFor(settings: UpstreamSettings, { tools, rules, source, folders }: Omit<Choice, 'keys' | 'notes'>) {
  const isPlaywright = [source, rules.file.extends].includes('playwright');
  if (isPlaywright && settings.command !== undefined) return forPlaywright(settings);
  const why = reasonToIsolate(tools, rules.file, folders);
  if (why === undefined) return { keys: {}, notes: [] };
  // Each agent would have to sign in again.
  if (settings.oauth) return { keys: {}, notes: [`${why}, which all agents share; "isolation: actor" parts them`] };
  return { keys: { isolation: 'actor' }, notes: [`${why}, so each terminal and sub-agent gets one of its own`] };
}

export function choose(name: string, settings: UpstreamSettings, options: ChoiceOptions): Promise<Choice> {
  return probe(name, settings, options, async (tools, server) => {
    const ruled = await rulesFor(name, tools, settings.command !== undefined, options);
    const { rules, source } = ruled;
    const found = { ...ruled, tools, folders: await rules.servedRoots(server) };
    const { keys, notes } = isolationFor(settings, found);
    // A server that cannot be asked takes a relative path from its working folder.
    const root = rules.hasPaths && !rules.file.root && !rules.file.starts_at_cwd ? settings.cwd : undefined;
    return { ...found, notes, keys: { rules: source, root, ...keys, ...teamKeysFor(rules.file) } };
  });
}
