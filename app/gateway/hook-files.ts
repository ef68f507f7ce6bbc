// Where a hooked tool's files belong, and what they are called there.
import { LRUCache } from 'lru-cache';
import { UserError } from '../base/error.js';
import { type FileText } from '../hooks/files.js';
import { machineId } from '../hooks/machine.js';
import type { HookReport } from '../hooks/report.js';
import { absent } from '../ledger/views.js';
import type { Guard } from '../policy/guard.js';
import type { Agent, Route, Server, ToolCall } from '../protocol/call.js';
import { sha256 } from '../protocol/digest.js';
import type { JsonObject } from '../protocol/json.js';
import { answerText } from '../rules/answers.js';
import { type FileResource, fileResource, isWithin, resourceAt } from '../rules/file-path.js';
import { noRules } from '../rules/load.js';
import { Unnameable, withinLimits } from '../rules/names.js';
import type { Rulebook } from '../rules/rulebook.js';
import { readFor, snapshotsOf } from '../rules/snapshots.js';
import type { Upstreams } from '../upstream/upstreams.js';
import type { CallConfig, ScopedRules } from './call-path.js';

/** Each machine is a scope in the store, and its client chooses its name. */
const machines = { perAgent: 256, agents: 4096, rememberedMs: 86_400_000 };

/** Stands where an upstream's name would, in the log and the metrics. No upstream can have it. */
const noUpstream = '(machine)';
const noServer: Server = {
  tools: () => [],
  callTool: () => Promise.resolve({ kind: 'lost', sent: false, cause: 'a machine has no server' }),
};

export interface PlacedFile extends FileResource {
  /** Its index among the report's files. */
  readonly at: number;
}

/** Those of a report's files that share a scope. */
export interface FileGroup {
  readonly route: Route;
  readonly upstream: ScopedRules;
  readonly files: readonly PlacedFile[];
}

export function isOnUpstream({ route }: FileGroup): boolean {
  return route.server !== noServer;
}

export function machineGroup(agent: Agent, machine: string): FileGroup {
  const upstream = { rules: noRules, scope: `machine:${machine}`, recheck: true };
  return { route: { agent, upstream: noUpstream, server: noServer }, upstream, files: [] };
}

/** A call that no agent has sent, and that nobody can cancel or be asked about. */
export function callOn(route: Route, tool: string, args: JsonObject): ToolCall {
  return { ...route, tool, arguments: args, onCancel: () => {}, elicit: () => Promise.resolve(undefined) };
}

export class FileGroups {
  readonly #machine = machineId();
  readonly #machinesOf = new LRUCache<string, LRUCache<string, true>>({ max: machines.agents });

  constructor(private readonly upstreams: Upstreams) {}

  /** Files that the report's upstream does not serve, such as the client's own notes, are their machine's. */
  async of(agent: Agent, { scope, machine, files }: HookReport, config: CallConfig): Promise<FileGroup[]> {
    const upstream = scope === undefined ? undefined : config.upstreams.get(scope);
    if (scope !== undefined && !upstream) throw new UserError(`it has no upstream named ${JSON.stringify(scope)}`);
    const route =
      scope === undefined ? undefined : { agent, upstream: scope, server: this.upstreams.server(scope, agent) };
    const roots = route && (await upstream?.rules.servedRoots(route.server));
    const folders = roots && (await Promise.all(roots.map(async (root) => (await fileResource(root)).name)));
    const isOurs = machine === this.#machine;

    const served: PlacedFile[] = [];
    const own: PlacedFile[] = [];
    for (const [at, { path }] of files.entries()) {
      // The rules follow this disk's links for any upstream. They say nothing about another machine's own files.
      const followed = route || isOurs ? await fileResource(path) : resourceAt(path);
      const isServed = folders && (folders.length === 0 || isWithin(followed.name, folders));
      const resource = isServed || isOurs ? followed : resourceAt(path);
      if (!withinLimits(resource.name)) throw new Unnameable('the path is too long or too deep');
      (isServed ? served : own).push({ ...resource, at });
    }

    const groups = route && upstream && served.length > 0 ? [{ route, upstream, files: served }] : [];
    if (own.length === 0) return groups;
    this.#admit(agent, machine);
    return [...groups, { ...machineGroup(agent, machine), files: own }];
  }

  #admit({ name }: Agent, machine: string): void {
    const { perAgent, rememberedMs } = machines;
    const known = this.#machinesOf.get(name) ?? new LRUCache<string, true>({ max: perAgent, ttl: rememberedMs });
    this.#machinesOf.set(name, known);
    if (!known.has(machine) && known.size === perAgent && !known.purgeStale()) {
      throw new UserError(`this agent's hooks have named ${perAgent} other machines within a day`);
    }
    known.set(machine, true);
  }
}

/** The server has said that it cannot show the file, so asking again would not help. */
export class NotShown extends Error {}

/** A file's text, by the read that the rules give for `write_file`. Nothing if there is none that the agent may make. */
export async function textOnUpstream(
  route: Route,
  rules: Rulebook,
  guard: Guard,
  path: string,
): Promise<FileText | undefined> {
  const [rule] = (await rules.plan(callOn(route, 'write_file', { path, content: '' }))).claimedBy;
  const tools = await route.server.tools();
  const read = rule && readFor(rule, { path }, (name) => tools.some((tool) => tool.name === name));
  const call = read && callOn(route, read.tool, JSON.parse(read.arguments) as JsonObject);
  if (!call || !(await guard.allows(call))) return undefined;
  const plan = await rules.plan(call);
  if (plan.wants.length > 0 || plan.unresolved !== undefined) return undefined;
  const answer = await route.server.callTool(call.tool, call.arguments);
  if (answer.kind === 'lost') return new Error(answer.cause);
  let shown: string | undefined;
  const [snapshot] = snapshotsOf(plan, answer, call, (text) => sha256((shown = text))).values();
  if (!snapshot) return new NotShown(answerText(answer));
  return snapshot.digest === absent ? null : (shown ?? answerText(answer));
}
