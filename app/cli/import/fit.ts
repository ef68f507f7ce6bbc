// What a server's tools say about the rules, the isolation and the scope that it needs.
import { judge, statefulTool } from '../../gateway/cautions.js';
import { storeNamedBy } from '../../gateway/split-scopes.js';
import type { Tool } from '../../protocol/call.js';
import { suggest } from '../../rules/authoring/suggest.js';
import { takesArgument } from '../../rules/calls.js';
import { loadRules } from '../../rules/load.js';
import type { Rulebook } from '../../rules/rulebook.js';
import type { UpstreamSettings } from '../../upstream/settings.js';

/** A server has to have each of these tools, with the argument if one is named. The rules' own globs would fit too many. */
const marks: Readonly<Record<string, readonly (readonly [tool: RegExp, argument?: string])[]>> = {
  filesystem: [[/^list_allowed_directories$/], [/^read_(text_)?file$/, 'path'], [/^write_file$/, 'content']],
  'desktop-commander': [
    [/^edit_block$/, 'file_path'],
    [/^write_file$/, 'mode'],
    [/^read_file$/, 'offset'],
  ],
  backlog: [
    [/^task_edit$/, 'notesAppend'],
    [/^task_view$/, 'id'],
  ],
  memory: [[/^read_graph$/], [/^create_entities$/, 'entities']],
  git: [
    [/^git_status$/, 'repo_path'],
    [/^git_commit$/, 'repo_path'],
  ],
  'cyanheads-git': [
    [/^git_set_working_dir$/, 'path'],
    [/^git_commit$/, 'path'],
  ],
  'github-official': [[/^(get_file_contents|issue_read|pull_request_read)$/, 'owner']],
  'postgres-generic': [[/^(execute_sql(_\w+)?|run_sql)$/], [/sql/]],
  playwright: [[/^browser_navigate$/, 'url'], [/^browser_snapshot$/]],
  'vivado-ross': [[/^vivado_execute$/, 'command']],
};

/** The name of the bundled rules that are for this server, if their arguments are its tools' too. */
export async function bundledRulesFor(tools: readonly Tool[], baseDir: string): Promise<string | undefined> {
  const has = ([name, argument]: readonly [RegExp, string?]): boolean =>
    tools.some((tool) => name.test(tool.name) && (argument === undefined || takesArgument(tool, argument)));
  const plainSql = tools.some((tool) => /^(query|execute)$/.test(tool.name) && takesArgument(tool, 'sql'));
  const marked = Object.keys(marks).filter((name) => marks[name]?.every(has));
  for (const name of plainSql ? [...marked, 'postgres-generic'] : marked) {
    const rules = await loadRules(name, { baseDir });
    if (!rules.warnings(tools).some((warning) => /calls without it are refused|misses/.test(warning))) return name;
  }
  return undefined;
}

/** A draft whose names suit a scope that it shares: all but a local server's files lie under the upstream's name. */
export function draftFor(upstream: string, tools: readonly Tool[], isLocal: boolean): string {
  const options = { stem: upstream, isLocal, viewsFiles: false, stateful: statefulTool(tools) };
  return `${JSON.stringify(suggest(tools.map(judge), options), null, 2)}\n`;
}

export type Reach = Pick<UpstreamSettings, 'command' | 'args' | 'env' | 'cwd' | 'url' | 'headers'>;

/** What an upstream writes to. Those that agree on it need one scope. */
export function subjectOf(rules: Rulebook, { command, args, env, cwd = '.', url }: Reach): string {
  // Files are named by their real paths, so one scope is right whether or not the folders overlap.
  if (rules.hasPaths && command !== undefined) return 'files';
  if (rules.server === 'github-official') return 'github';
  // Backlog.md's project is where it runs, and every project has a task 1.
  const project = rules.server === 'backlog' ? cwd : undefined;
  return storeNamedBy(rules.file, { args, env, cwd }) ?? JSON.stringify([command, args, env, url, project]);
}
