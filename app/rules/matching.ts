import { isAbsolute } from 'node:path';
import { CheckBudget } from '../base/pattern.js';
import { claimLimits, type HoldKind, type ResourceName, type Want } from '../ledger/resource.js';
import type { ArgumentPath } from '../protocol/argument-path.js';
import { digestOf, sha256 } from '../protocol/digest.js';
import { type Json, type JsonObject } from '../protocol/json.js';
import type { Detour, RealPath } from './disk.js';
import { exactSegments, type FilePaths, fileSegments } from './file-path.js';
import { ancestorAt, depthOf, orNothing, Unnameable, withinLimits } from './names.js';
import type { NamedTarget } from './read-sets.js';
import { type Match, Regex } from './regex.js';
import type { Condition, ConsumeRule, Rule } from './schema.js';
import {
  anyWrite,
  longestScript,
  type Path,
  type Syntax,
  type SyntaxName,
  type Target,
  type ViewKey,
} from './syntax.js';
import type { FieldValues, Locate, Template } from './template.js';
import { argumentText } from './template.js';
import type { GitPlace } from './worktree.js';

export type Bindings = FieldValues['bound'];
type Follow = (path: string, place?: GitPlace) => RealPath;
export type Syntaxes = Partial<Record<SyntaxName, Syntax>>;

/** Each match goes on to become a name. */
const stepsPerMatch = 200;

const nothingBound: Bindings = new Map();

export function namesTool(rule: Rule, tool: string): boolean {
  return rule.tool.some((glob) => glob.matches(tool));
}

/** The rules that could give this name, the closest first: `{owner}/{path:subpath}` fits names that are no file's. */
export function rulesGiving<Kind extends Rule>(rules: readonly Kind[], name: ResourceName): Kind[] {
  const fit = ({ resource }: Kind): number =>
    Math.max(-1, ...resource.map((template) => (template.couldGive(name) ? template.literalLength : -1)));
  return rules.filter((rule) => fit(rule) >= 0).sort((one, other) => fit(other) - fit(one));
}

/** What the condition captured from one value, or `undefined` if it does not hold. */
function testValue(test: Condition['test'], value: Json | undefined, budget: CheckBudget): Bindings | undefined {
  if (!(test instanceof Regex)) return (value ?? null) === test ? nothingBound : undefined;
  const text = budget.scan(argumentText(value));
  if (test.groupNames.length > 0) return test.first(text)?.groups;
  return test.test(text) ? nothingBound : undefined;
}

export function merged(first: Bindings, second: Bindings): Bindings {
  return second.size === 0 ? first : new Map([...first, ...second]);
}

/** A rule for what SQL depends on also holds what it only uses, so that rules which lack the second still claim it. */
function takes(effect: string | undefined, syntax: SyntaxName | undefined, target: Target): boolean {
  if (effect === anyWrite) return target.effect !== 'read';
  return target.effect === effect || (syntax === 'sql' && effect === 'depend' && target.effect === 'use');
}

/** One call, as rules are tried against it. */
export class CallMatcher {
  readonly #budget = new CheckBudget();
  #targets: Map<string, readonly Target[]> | undefined;
  /** Each name that has been filled in, as the disk spells it. Kept only if some path is not in the normal form. */
  #exact: Map<ResourceName, Set<ResourceName>> | undefined;
  /** The names that have been filled in, with each detour of their paths in place of the file. */
  detours: Record<keyof Detour, Set<ResourceName>> | undefined;
  /** The targets that have been claimed, for their read sets. */
  claimed: NamedTarget[] | undefined;

  constructor(
    readonly tool: string,
    readonly args: JsonObject,
    private readonly paths: FilePaths,
    private readonly syntaxes: Syntaxes,
    private readonly hasView?: (key: string) => boolean,
    /** What a `lookup` found, which every rule can use. */
    private readonly found = nothingBound,
  ) {}

  /** The groups of `when`, or `undefined` if the rule's conditions leave this call out. */
  conditions(rule: Rule): Bindings | undefined {
    let bound = this.found;
    for (const condition of rule.when) {
      const captured = this.#test(condition);
      if (!captured) return undefined;
      bound = merged(bound, captured);
    }
    return rule.unless.some((condition) => this.#test(condition)) ? undefined : bound;
  }

  /** A condition on an array's items holds if it does for any of them. A lookup's field overrides an argument. */
  #test({ path, test }: Condition): Bindings | undefined {
    const found = this.found.get(path.source);
    if (typeof found === 'string') return testValue(test, found, this.#budget);
    if (path.array === undefined) return testValue(test, path.get(this.args), this.#budget);
    return path
      .all(this.args)
      .reduce<Bindings | undefined>((found, item) => found ?? testValue(test, item, this.#budget), undefined);
  }

  /** The rule's resources. `spread` says what one match of `each.regex` binds. */
  names(rule: Rule, bound: Bindings, spread = (match: Match): Bindings[] => [match.groups]): ResourceName[] {
    const { each } = rule;
    if (!each) return this.fill(rule, bound);
    if (each.syntax) return this.targets(rule, bound).map(({ name }) => name);
    return each.arg
      .flatMap((path) => path.all(this.args))
      .flatMap((value) => this.#matches(each.regex, argumentText(value)))
      .flatMap(spread)
      .flatMap((repeat) => this.fill(rule, merged(bound, repeat)));
  }

  /** For a rule that reads a script: what has the rule's effect, under each of the rule's names. */
  targets(rule: Rule, bound: Bindings): NamedTarget[] {
    const { syntax, arg = [], effect, prefix = '' } = rule.each ?? {};
    const found = (syntax ? this.#read(syntax, arg, prefix) : []).filter((target) => takes(effect, syntax, target));
    const named: NamedTarget[] = [];
    for (const template of found.length > 0 ? rule.resource : []) {
      const fields = new Map(bound);
      const namesOf = (path: Path): ResourceName[] => this.#fillOne(template, fields.set('target', path));
      let root: string | undefined;
      // The name's other fields, such as a project, tell views apart as they do resources.
      const keyOf = (key: ViewKey): string =>
        typeof key === 'string' ? `${(root ??= namesOf(['-']).join('//'))}//${key}` : namesOf(key).join('//');
      const isNamed = template.uses('target');
      for (const target of found) {
        if (target.onlyAfter !== undefined && !this.hasView?.(keyOf(target.onlyAfter))) continue;
        for (const name of namesOf(target.path)) named.push({ name, target, keyOf, isNamed });
      }
    }
    return named;
  }

  #matches(regex: Regex | undefined, text: string): Match[] {
    return Array.from(regex?.all(this.#budget.scan(text)) ?? [], (match) => {
      this.#budget.spend(stepsPerMatch);
      return match;
    });
  }

  fill(rule: Pick<ConsumeRule, 'resource' | 'base'>, bound: Bindings): ResourceName[] {
    const names: ResourceName[] = [];
    for (const template of rule.resource)
      for (const name of this.#fillOne(template, bound, rule.base?.get(this.args))) names.push(name);
    return names;
  }

  #fillOne(template: Template, bound: Bindings, base?: Json): ResourceName[] {
    const follow: Follow = (path, place) =>
      this.paths.get(typeof base !== 'string' || place || isAbsolute(path) ? path : `${base}/${path}`, place);
    const own = this.#names(template, bound, (path, place) => fileSegments(follow(path, place).path));
    if (template.hasPath && this.paths.hasOtherForms) this.#noteExact(template, bound, own, follow);
    if (template.hasPath && this.paths.mostDetours > 0) this.#noteDetours(template, bound, own, follow);
    return own;
  }

  /** What this call's views of a resource are kept under. Files that share a name are not seen by one read. */
  exactNames(name: ResourceName): ResourceName[] {
    if (!this.#exact) return [name];
    const own = this.#exact.get(name);
    if (own) return [...own];
    // A claim that is past the limits names an ancestor.
    const beneath = [...this.#exact].flatMap(([file, exact]) => (file.startsWith(`${name}/`) ? [...exact] : []));
    return beneath.length > 0 ? [...new Set(beneath.map((exact) => ancestorAt(exact, depthOf(name))))] : [name];
  }

  #names(template: Template, bound: Bindings, locate: Locate): ResourceName[] {
    return template.names({ tool: this.tool, arguments: this.args, locate, bound });
  }

  #noteExact(template: Template, bound: Bindings, names: readonly ResourceName[], follow: Follow): void {
    const exact = this.#names(template, bound, (path, place) => exactSegments(follow(path, place).path));
    this.#exact ??= new Map();
    for (const [at, name] of names.entries()) {
      this.#exact.set(name, (this.#exact.get(name) ?? new Set<ResourceName>()).add(exact[at] ?? name));
    }
  }

  #noteDetours(template: Template, bound: Bindings, names: readonly ResourceName[], follow: Follow): void {
    this.detours ??= { place: new Set(), onward: new Set() };
    for (const part of ['place', 'onward'] as const) {
      for (let nth = 0; nth < this.paths.mostDetours; nth++) {
        const passed = this.#names(template, bound, (text, place) => {
          const { path, detours } = follow(text, place);
          return fileSegments(detours[nth]?.[part] ?? path);
        });
        for (const [at, name] of passed.entries()) if (name !== names[at]) this.detours[part].add(name);
      }
    }
  }

  /** Each script is parsed once, however many rules look at it. */
  #read(name: SyntaxName, paths: readonly ArgumentPath[], prefix: string): readonly Target[] {
    const sources = paths.map((path) => path.source).join(' or ');
    const key = `${name} ${sources} ${prefix}`;
    const known = this.#targets?.get(key);
    if (known) return known;
    const syntax = this.syntaxes[name];
    if (!syntax) throw new Error(`the ${name} syntax is not loaded`);
    const scripts = paths.flatMap((path) => path.all(this.args));
    if (scripts.length === 0) throw new Unnameable(`the argument ${sources} is missing`);
    if (!scripts.every((script) => typeof script === 'string')) {
      throw new Unnameable(`the argument ${sources} must be a string`);
    }
    if (scripts.reduce((length, script) => length + script.length, 0) > longestScript) {
      throw new Unnameable(`the script has more than ${longestScript} characters: split it into smaller calls`);
    }
    const targets = scripts.flatMap((script) => syntax(prefix + script));
    this.#targets = (this.#targets ?? new Map()).set(key, targets);
    return targets;
  }
}

const longestVersion = 256;

/** A version as the ledger keeps it, short and printable whatever the agent sent. */
export function versionText(text: string): string {
  return text.length > longestVersion || /[\p{Cc}\p{Surrogate}]/u.test(text) ? `sha256:${sha256(text)}` : text;
}

export function holdOf(rule: ConsumeRule): HoldKind {
  return rule.hold ?? (rule.version || rule.adds || rule.locks ? 'call' : 'release');
}

function checkOf(rule: ConsumeRule, call: CallMatcher, observes: boolean): Pick<Want, 'check' | 'version'> {
  if (!rule.version) return { check: 'none' };
  if (!rule.version.arg) return { check: 'observed' };
  // Servers take an empty version for none, so it must not pass for one that nobody has spent.
  const version = argumentText(rule.version.arg.get(call.args) ?? undefined);
  if (version === '') return { check: observes ? 'observed' : 'none' };
  return { check: observes ? 'version-or-read' : 'version', version: versionText(version) };
}

/** In Pranaxis's consume rules, each named group of each match gives its own resource, always as the field `run`. */
function groupsAsRuns(match: Match): Bindings[] {
  return [...match.groups.values()].filter(Boolean).map((value) => new Map([['run', value]]));
}

/** A rule for one effect has the terms that it states. Otherwise a target gets only those that it needs. */
function asNeeded(want: Want, target: Target | undefined, taken: string | undefined): Want {
  const { effect } = target ?? {};
  if (effect === taken) return want;
  const changes = want.changes && (effect === 'update' || effect === 'insert');
  return { ...want, changes, check: effect === 'update' || effect === 'depend' ? want.check : 'none' };
}

/** What a matching rule claims. Only a rule that reads a script can find that there is nothing to claim. */
export function wantsOf(rule: ConsumeRule, call: CallMatcher, bound: Bindings, observes: boolean): Want[] {
  if (rule.refuse !== undefined) throw new Unnameable(rule.refuse);
  // A read that cannot be named is still let through.
  if (rule.locks) return orNothing(() => call.names(rule, bound)).map(passing);
  const bindsRuns = rule.each?.regex && rule.resource.some((template) => template.uses('run'));
  const targets = rule.each?.syntax && call.targets(rule, bound);
  const names = targets?.map(({ name }) => name) ?? call.names(rule, bound, bindsRuns ? groupsAsRuns : undefined);
  if (names.length === 0 && !rule.each?.syntax) {
    throw new Unnameable(`its arguments name nothing for ${rule.resource.map(({ source }) => source).join(', ')}`);
  }
  if (rule.adds) {
    // Each such call has a name of its own, so only its repeats ever meet it.
    const own = digestOf([call.tool, call.args]).slice(0, 32);
    return names.map((name) => ({ name: `${name}/${own}`, hold: 'call', tree: false, changes: false, check: 'none' }));
  }
  const [hold, tree] = [holdOf(rule), rule.hold !== undefined];
  const { check, version } = checkOf(rule, call, observes);
  const wants = names.map((name): Want => ({ name, hold, tree, changes: rule.changes, check, version }));
  if (targets) call.claimed = (call.claimed ?? []).concat(targets);
  if (targets && rule.each?.syntax === 'sql')
    return wants.map((want, at) => asNeeded(want, targets[at]?.target, rule.each?.effect));
  const [source, destination] = wants;
  return rule.moves && source && destination ? [source, { ...destination, from: fitted(source.name) }] : wants;
}

/** The name itself, or its nearest ancestor that is within the ledger's limits. */
export function fitted(name: ResourceName): ResourceName {
  return shortened(passing(name)).name;
}

/** Only keeps others out, as from a link while a write goes through it. */
function passing(name: ResourceName): Want {
  return { name, hold: 'call', tree: true, changes: false, check: 'none' };
}

/** The wants, followed by holds on the detours that lead to them. */
export function withDetours(wants: readonly Want[], detours: ReadonlySet<ResourceName> | undefined): readonly Want[] {
  if (!detours || wants.length === 0) return wants;
  return distinct([...wants, ...claimable([...detours].map(passing), claimLimits.resources - wants.length)]);
}

const holdsByLength: readonly HoldKind[] = ['call', 'release', 'once'];

/** One want that meets the terms of both. */
function stricter(first: Want, second: Want): Want {
  const judged = first.check === 'none' || second.check === 'observed' ? second : first;
  const hold = holdsByLength.indexOf(second.hold) > holdsByLength.indexOf(first.hold) ? second.hold : first.hold;
  const both = { ...judged, hold, tree: first.tree || second.tree, changes: first.changes || second.changes };
  const from = first.from ?? second.from;
  return from === undefined ? both : { ...both, from };
}

function distinct(wants: readonly Want[]): Want[] {
  const byName = new Map<string, Want>();
  for (const want of wants) {
    const earlier = byName.get(want.name);
    byName.set(want.name, earlier ? stricter(earlier, want) : want);
  }
  return [...byName.values()];
}

/** An ancestor can stand in for a held tree. It cannot for `once` or a version, which are about the exact name. */
function widened(want: Want, depth: number, cause: string): Want {
  if (depthOf(want.name) <= depth) return want;
  if (depth < 1 || !want.tree || want.hold !== 'call' || want.version !== undefined) throw new Unnameable(cause);
  return { ...want, name: ancestorAt(want.name, depth) };
}

function shortened(want: Want): Want {
  let fitting = want;
  while (!withinLimits(fitting.name)) {
    const depth = Math.min(depthOf(fitting.name) - 1, claimLimits.depth);
    const limits = `${claimLimits.nameLength} characters or ${claimLimits.depth} segments`;
    fitting = widened(fitting, depth, `a resource's name has more than ${limits}`);
  }
  return fitting;
}

/** The wants with no name twice, and within the ledger's limits. */
export function claimable(wants: readonly Want[], room: number = claimLimits.resources): Want[] {
  let fitting = wants.map(shortened);
  if (fitting.length > 1) fitting = distinct(fitting);
  while (fitting.length > room) {
    const deepest = fitting.reduce((depth, want) => Math.max(depth, depthOf(want.name)), 0);
    const cause = `it names more than ${claimLimits.resources} resources: split it into smaller calls`;
    fitting = distinct(fitting.map((want) => widened(want, deepest - 1, cause)));
  }
  return fitting;
}
