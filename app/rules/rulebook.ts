import { isAbsolute, resolve } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { messageOf } from '../base/error.js';
import type { Outcome } from '../ledger/commands.js';
import type { OwnMove } from '../ledger/moves.js';
import { claimLimits, type ResourceName, type Want } from '../ledger/resource.js';
import type { Answer, Answered, Server, Tool, ToolCall } from '../protocol/call.js';
import type { Json } from '../protocol/json.js';
import type { Spellings } from '../protocol/spelling.js';
import {
  type Awaiting,
  answerText,
  asFailure,
  awaiting,
  completionsIn,
  failed,
  outcomeOf,
  partsIn,
  viewsIn,
} from './answers.js';
import { ResourceCalls } from './calls.js';
import { FilePaths } from './file-path.js';
import { arbitrationNote, decidingArguments, schemaWarnings } from './guidance.js';
import { type Lookup, lookUp } from './lookup.js';
import {
  type Bindings,
  CallMatcher,
  claimable,
  fitted,
  namesTool,
  rulesGiving,
  wantsOf,
  withDetours,
} from './matching.js';
import { orNothing, Unnameable, withinLimits } from './names.js';
import { type ReadSets, readSetsOf } from './read-sets.js';
import {
  type ConsumeRule,
  type ObserveRule,
  type ReleaseRule,
  type RootQuery,
  type RulesFile,
  type Section,
  sections,
} from './schema.js';
import type { Database } from './sql/database.js';
import type { SqlReader } from './sql/syntax.js';
import type { Path } from './syntax.js';
import { readVivado } from './tcl/vivado.js';

/** What one answer let an agent see whole. */
export interface View {
  readonly name: ResourceName;
  /** The version that the answer showed, for a rule with `version: {response}`. */
  readonly version?: string;
  /** What it is kept under, if it is of only a part of the resource. */
  readonly keys?: readonly string[];
}

/** What the rules make of one call. Its functions parse an answer only as far as a rule needs. */
export interface Plan {
  /** Claimed all or none; no name appears twice. Empty for a read, unless it takes a lock. */
  readonly wants: readonly Want[];
  /** Whether it wants anything other than such a lock. */
  readonly writes: boolean;
  readonly waitSeconds: number;
  /** The rules that matched. */
  readonly claimedBy: readonly ConsumeRule[];
  readonly reads: readonly Awaiting<ObserveRule>[];
  readonly releases: readonly Awaiting<ReleaseRule>[];
  /** The version argument as the agent wrote it. */
  readonly givenVersion?: Json;
  /** Set, to the cause, when a consume rule matched but its resource cannot be named. */
  readonly unresolved?: string;
  /** What a granted call's result or error means. */
  outcome(answer: Answered): Extract<Outcome, 'success' | 'failure' | 'not_applied'>;
  /** Present if an observe rule matched: what the answer let the agent see whole. */
  readonly views?: (answer: Answer) => readonly View[];
  /** The parts that one of `reads` shows in this text, if its rule has `authors`. */
  readonly partsIn?: (text: string, read: Awaiting<ObserveRule>) => Promise<ReadonlyMap<ResourceName, string>>;
  /** Present if a release rule matched: what the answer shows complete. */
  readonly completions?: (answer: Answer) => readonly ResourceName[] | Promise<readonly ResourceName[]>;
  /** What the call's views of a resource are kept under: its name, in each Unicode form that the call's files have. */
  readonly exactNames: (name: ResourceName) => readonly ResourceName[];
  /** Present if a script says what its writes build on. */
  readonly readSets?: ReadSets | undefined;
  /** Set for a query that can be sent again, to learn whether its result is still the same. */
  readonly isRepeatable?: boolean | undefined;
  /** Present if the call is a move that its actor's views can follow. */
  readonly move?: Pick<OwnMove, 'source' | 'from' | 'to'> | undefined;
  /** Present if names came from the disk, a catalogue or a lookup. Two plans of a call agree on it while that stays. */
  readonly route?: string | undefined;
  /** Present if its paths go through links: the names of those. A write's `wants` keep them in place. */
  readonly detours?: readonly ResourceName[] | undefined;
}

export type Call = Pick<ToolCall, 'server' | 'tool' | 'arguments'> & Partial<Pick<ToolCall, 'agent'>>;

/** The rules that name one tool. */
interface ToolRules extends Pick<RulesFile, Section> {
  /** The arguments that decide what a call claims, and what it shows. */
  readonly claiming: Spellings;
  readonly showing: Spellings;
  readonly readsSql: boolean;
}

interface Setting {
  readonly digest: string;
  readonly database?: Database | undefined;
  /** The operator's root, which replaces the server's own answer. */
  readonly root?: string | undefined;
  /** The same for the agents that have folders of their own. */
  readonly agentRoots?: ReadonlyMap<string, string | undefined>;
  readonly rootMaxAgeMs: number;
}

const unknownRoot = '/…';

/** One upstream's rules, ready to use. */
export class Rulebook {
  readonly server: string | undefined;
  /** SHA-256 of the rules in force, for certificates. */
  readonly digest: string;
  /** Whether some name depends on what is on the disk. */
  readonly hasPaths: boolean;
  readonly hasFallback: boolean;
  /** Present if a rule reads SQL. */
  readonly database: Database | undefined;
  readonly #rootOf: (agent: string | undefined) => string | undefined;
  readonly #finder: RootFinder | undefined;
  readonly #byTool = new LRUCache<string, ToolRules>({
    max: 2048,
    maxSize: 1 << 20,
    sizeCalculation: (_, tool) => tool.length + 1,
  });
  /** The reading tools that the server has listed. A file may name those of several servers. */
  readonly #listedReaders = new Set<string>();

  constructor(
    readonly file: RulesFile,
    { digest, database, root, agentRoots, rootMaxAgeMs }: Setting,
  ) {
    this.server = file.server;
    this.digest = digest;
    this.hasPaths = sections.some((section) =>
      file[section].some((rule) => rule.resource.some((each) => each.hasPath)),
    );
    this.hasFallback = file.observe.some((rule) => rule.fallback);
    this.database = database;
    this.#rootOf = (agent) => (agent !== undefined && agentRoots?.has(agent) ? agentRoots.get(agent) : root);
    this.#finder = file.root && new RootFinder(file.root, rootMaxAgeMs);
  }

  /** Never throws or rejects: what cannot be worked out is `unresolved`. `hasView` is for the call's agent. */
  plan(call: Call, hasView?: (key: string) => boolean): Plan | Promise<Plan> {
    const checking = this.#rulesFor(call.tool).readsSql ? this.database?.check() : undefined;
    return checking ? checking.then(() => this.#planOnDisk(call, hasView)) : this.#planOnDisk(call, hasView);
  }

  #planOnDisk(call: Call, hasView?: (key: string) => boolean): Plan | Promise<Plan> {
    const paths = new FilePaths(() => {
      const root = this.#rootOf(call.agent?.name);
      if (root !== undefined) return [root];
      return this.#finder?.remembered(call.server) ?? this.#finder?.ask(call.server) ?? [];
    });
    const lookup = this.#lookupFor(call, paths);
    if (!lookup) return this.#planWith(call, paths, hasView);
    const reads = new ResourceCalls(this, call).reads(lookup.name);
    return lookUp(call.server, reads, lookup).then((found) => this.#planWith(call, paths, hasView, found));
  }

  /** What the first matching rule with a `lookup` asks about. A call that cannot name it fails on its own names. */
  #lookupFor(call: Call, paths: FilePaths): Lookup | undefined {
    for (const rule of this.#rulesFor(call.tool).consume) {
      const { lookup } = rule;
      if (!lookup) continue;
      const matcher = new CallMatcher(call.tool, call.arguments, paths, {});
      try {
        const bound = matcher.conditions(rule);
        const [name] = bound ? matcher.fill({ resource: [lookup.resource] }, bound) : [];
        if (name !== undefined) return { name, fields: lookup.fields };
      } catch {
        return undefined;
      }
    }
    return undefined;
  }

  /** For a call that may not run: its paths are taken as they are spelt, so neither the disk nor the server is asked. */
  planAsSpelt(call: Call): Plan | Promise<Plan> {
    const root = this.#rootOf(call.agent?.name);
    const roots = root === undefined ? (this.#finder?.lastKnown(call.server) ?? [unknownRoot]) : [root];
    return this.#planWith(
      call,
      new FilePaths(
        () => roots,
        { follow: async (path) => ({ path, detours: [] }) },
        async (path) => path,
      ),
    );
  }

  #planWith(call: Call, paths: FilePaths, hasView?: (key: string) => boolean, found?: Bindings): Plan | Promise<Plan> {
    return paths.resolving(() => {
      try {
        const sql = this.database?.reader();
        const syntaxes = { vivado: readVivado, sql: sql?.read };
        const named = this.#plan(new CallMatcher(call.tool, call.arguments, paths, syntaxes, hasView, found), paths);
        const plan = found ? { ...named, route: JSON.stringify([named.route, ...found]) } : named;
        return sql && this.#rulesFor(call.tool).readsSql ? this.#withSql(plan, sql) : plan;
      } catch (error) {
        return { ...planOf([], 0), unresolved: messageOf(error) };
      }
    });
  }

  /** The folders that the server says it serves. None if its rules cannot ask, or it does not say. */
  async servedRoots(server: Server): Promise<readonly string[]> {
    return this.#finder?.remembered(server) ?? this.#finder?.ask(server) ?? [];
  }

  #withSql(plan: Plan, sql: SqlReader): Plan {
    const database = this.database as Database;
    const outcomeByRules = plan.outcome.bind(plan);
    const outcome: Plan['outcome'] = (answer) => {
      if (sql.defines) database.doubt();
      const found = outcomeByRules(answer);
      return found === 'not_applied' && !sql.isAtomic ? 'failure' : found;
    };
    if (!database.hasUrl) return Object.assign(plan, { outcome });
    // A write may wait behind a statement that changes what it reaches.
    const route = `${plan.wants.map(({ name }) => name).join('\0')} ${plan.route}`;
    return Object.assign(plan, { outcome, route, isRepeatable: sql.isRepeatable });
  }

  /** What the rules call these parts of the database, where that takes no argument. */
  namesInDatabase(paths: readonly Path[]): ResourceName[] {
    const call = new CallMatcher('', {}, new FilePaths(() => []), {});
    const rules = this.file.consume.filter(({ each }) => each?.syntax === 'sql');
    const names = rules.flatMap((rule) =>
      paths.flatMap((path) => orNothing(() => call.fill(rule, new Map([['target', path]])))),
    );
    return [...new Set(names)];
  }

  #plan(call: CallMatcher, paths: FilePaths): Plan {
    const rules = this.#rulesFor(call.tool);
    const { wants, claimedBy, move } = this.#claims(rules, call);
    // The server may show something other than what the rules would name, so such a call vouches for nothing.
    const isClear = rules.showing.fault(call.args) === undefined;
    const reads = isClear ? awaiting(rules.observe, call) : [];
    const releases = isClear ? awaiting(rules.release, call) : [];
    const { failure } = this.file;
    return {
      wants: withDetours(wants, call.detours?.onward),
      writes: claimedBy.some((rule) => !rule.locks),
      claimedBy,
      reads,
      releases,
      waitSeconds: claimedBy.length === 0 ? 0 : Math.min(...claimedBy.map((rule) => rule.wait)),
      givenVersion: claimedBy.find((rule) => rule.version?.arg)?.version?.arg?.get(call.args) ?? undefined,
      outcome: (answer) => outcomeOf(asFailure(answer, failure), call, claimedBy),
      views: reads.length > 0 ? (answer) => viewsIn(asFailure(answer, failure), reads, call) : undefined,
      partsIn: async (text, read) => paths.resolving(() => partsIn(text, read, call)),
      completions:
        releases.length > 0 ? (answer) => paths.resolving(() => completionsIn(answer, releases, call)) : undefined,
      // An addition's name ends with its call's digest, and what is read is the thing that it was added to.
      exactNames: (name) =>
        call.exactNames(claimedBy[0]?.adds && wants[0]?.name === name ? name.slice(0, name.lastIndexOf('/')) : name),
      readSets: call.claimed && readSetsOf(call.claimed, wants),
      move,
      route: paths.route,
      detours: call.detours && [...call.detours.place].map(fitted),
    };
  }

  #claims(rules: ToolRules, call: CallMatcher): Pick<Plan, 'wants' | 'claimedBy' | 'move'> {
    if (rules.consume.length === 0) return { wants: [], claimedBy: [] };
    const misspelt = rules.claiming.fault(call.args);
    if (misspelt && rules.consume.some((rule) => !rule.locks)) throw new Unnameable(misspelt);
    let wants: Want[] = [];
    const claimedBy: ConsumeRule[] = [];
    let move: Plan['move'];
    for (const rule of rules.consume) {
      const bound = call.conditions(rule);
      const claimed = bound ? wantsOf(rule, call, bound, this.file.observe.length > 0) : [];
      if (claimed.length === 0) continue;
      wants = wants.concat(claimed);
      claimedBy.push(rule);
      if (rule.moves) move = moveOf(claimed, call);
      if (!rule.continue) break;
    }
    return { wants: claimable(wants), claimedBy, move: wants.length > claimLimits.resources ? undefined : move };
  }

  #rulesFor(tool: string): ToolRules {
    const known = this.#byTool.get(tool);
    if (known) return known;
    const consume = this.file.consume.filter((rule) => namesTool(rule, tool));
    const observe = this.file.observe.filter((rule) => namesTool(rule, tool));
    const release = this.file.release.filter((rule) => namesTool(rule, tool));
    const [claiming, showing] = [decidingArguments(consume), decidingArguments([...observe, ...release])];
    const readsSql = [...consume, ...observe, ...release].some(({ each }) => each?.syntax === 'sql');
    const rules = { consume, observe, release, claiming, showing, readsSql };
    this.#byTool.set(tool, rules);
    return rules;
  }

  /** The tool with a note on arbitration in its description, if a consume rule can match it. */
  describe(tool: Tool): Tool {
    const { consume, observe } = this.#rulesFor(tool.name);
    if (observe.length > 0) this.#listedReaders.add(tool.name);
    const writing = consume.filter((rule) => !rule.locks);
    if (writing.length === 0) return tool;
    return { ...tool, description: [tool.description, arbitrationNote(writing)].filter(Boolean).join('\n\n') };
  }

  /** One line for each template field that a tool's schema lacks. */
  warnings(tools: readonly Tool[]): string[] {
    for (const { name } of tools) if (this.#rulesFor(name).observe.length > 0) this.#listedReaders.add(name);
    return schemaWarnings(this.file, tools);
  }

  /** The rules' own words for what this tool would do to a resource that is stale. */
  ifStale(tool: string, name: ResourceName): string | undefined {
    const judging = this.#rulesFor(tool).consume.filter((rule) => rule.version);
    return rulesGiving(judging, name)[0]?.if_stale;
  }

  /** The tools that would give a refused agent a fresh view of this resource. */
  readers(name: ResourceName): readonly string[] {
    const rules = rulesGiving(this.file.observe, name).filter((rule) => !rule.fallback);
    const globs = rules.flatMap((rule) => rule.tool);
    const listed = [...this.#listedReaders];
    const tools = globs.flatMap((glob) =>
      listed.length > 0 ? listed.filter((tool) => glob.matches(tool)) : glob.source,
    );
    return [...new Set(tools)];
  }
}

/** Views follow a move only if its claim says exactly what went where. */
function moveOf(wants: readonly Want[], call: CallMatcher): Plan['move'] {
  const source = wants[0]?.name;
  const [from, to, another] = wants.flatMap(({ name }) => call.exactNames(name));
  if (!source || !from || !to || another || !wants.every(({ name }) => withinLimits(name))) return undefined;
  return { source, from, to };
}

/** A plan that no rule has made. */
export function planOf(wants: readonly Want[], waitSeconds: number): Plan {
  return {
    wants,
    writes: wants.length > 0,
    waitSeconds,
    claimedBy: [],
    reads: [],
    releases: [],
    outcome: () => 'failure',
    exactNames: (name) => [name],
  };
}

const askLimitMs = 10_000;

/** Asks each server for its root folders, and remembers the answer for `maxAgeMs`. */
class RootFinder {
  readonly #known = new WeakMap<Server, { readonly roots: readonly string[]; readonly askedAt: number }>();

  constructor(
    private readonly query: RootQuery,
    private readonly maxAgeMs: number,
  ) {}

  remembered(server: Server): readonly string[] | undefined {
    const known = this.#known.get(server);
    return known && performance.now() - known.askedAt < this.maxAgeMs ? known.roots : undefined;
  }

  lastKnown(server: Server): readonly string[] | undefined {
    return this.#known.get(server)?.roots;
  }

  /** Gives no roots if the server does not say, and asks again the next time. */
  async ask(server: Server): Promise<readonly string[]> {
    const askedAt = performance.now();
    const answer = await Promise.race([
      server.callTool(this.query.tool, {}),
      delay(askLimitMs, undefined, { ref: false }),
    ]).catch(() => undefined);
    if (answer?.kind !== 'result' || failed(answer)) return [];
    const listed = Array.from(this.query.response.all(answerText(answer)), (match) => match.value);
    const roots = listed.filter((root) => isAbsolute(root)).map((root) => resolve(root));
    if (roots.length > 0) this.#known.set(server, { roots, askedAt });
    return roots;
  }
}
