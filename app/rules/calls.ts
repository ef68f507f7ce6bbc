// From a resource back to the calls that read and write it, by running the rules' templates backwards.
import type { ResourceName } from '../ledger/resource.js';
import type { ArgumentPath } from '../protocol/argument-path.js';
import type { Tool, ToolCall } from '../protocol/call.js';
import { type Json, type JsonObject, member } from '../protocol/json.js';
import { namesTool, rulesGiving } from './matching.js';
import { escapeSegment } from './names.js';
import { Regex } from './regex.js';
import type { Call, Rulebook } from './rulebook.js';
import { type Rule, sections } from './schema.js';
import { Field, type FieldValue, type Template } from './template.js';

export type ExactCall = Pick<ToolCall, 'tool' | 'arguments'>;

type Values = readonly FieldValue[];

/** The value that a condition asks for, where only one will do. */
function demanded(test: Rule['when'][number]['test']): Json | undefined {
  return test instanceof Regex ? /^\^([\w-]+)\$$/.exec(test.source)?.[1] : (test ?? undefined);
}

export function takesArgument({ inputSchema }: Tool, argument: string): boolean {
  return member(member(inputSchema, 'properties'), argument) !== undefined;
}

function argumentsOf(rule: Rule, values: Values, tool: Tool): JsonObject {
  const isTaken = ({ head }: ArgumentPath): boolean => takesArgument(tool, head);
  let args: JsonObject = {};
  for (const { path, test } of rule.when) {
    const value = demanded(test);
    if (value !== undefined) args = path.with(args, value);
  }
  for (const [{ choices }, value] of values) {
    const path = choices.find(isTaken) ?? choices[0];
    const takesText = member(member(member(tool.inputSchema, 'properties'), path?.source ?? ''), 'type') === 'string';
    args = path?.with(args, takesText && typeof value === 'number' ? String(value) : value) ?? args;
  }
  return args;
}

/** One server's calls for a resource. A rule that reads a script or a pattern gives none by a name alone. */
export class ResourceCalls {
  constructor(
    private readonly rules: Rulebook,
    private readonly route: Pick<Call, 'server' | 'agent'>,
  ) {}

  /** The calls that give a view of it, the closest first. With `fallback`, those for when the others give none. */
  async *reads(name: ResourceName, { fallback = false } = {}): AsyncGenerator<ExactCall, undefined> {
    const rules = rulesGiving(this.rules.file.observe, name).filter((rule) => rule.fallback === fallback);
    for await (const call of this.#candidates(rules, (template) => template.valuesIn(name))) {
      const { writes, reads } = await this.rules.plan({ ...this.route, ...call });
      if (!writes && reads.some(({ names }) => names.includes(name))) yield call;
    }
  }

  /** The calls that send this script to be read, in the place where `like` has sent its own. */
  async *queries(script: string, like: ExactCall): AsyncGenerator<ExactCall, undefined> {
    const listed = await this.route.server.tools();
    const tools = listed.toSorted((one, other) => Number(other.name === like.tool) - Number(one.name === like.tool));
    const scriptArguments = sections.flatMap((section) =>
      this.rules.file[section].flatMap(({ each }) => each?.arg ?? []),
    );
    const others = Object.entries(like.arguments).filter(
      ([name]) => !scriptArguments.some(({ head }) => head === name),
    );
    for (const tool of tools) {
      const { each } = this.rules.file.observe.find((rule) => rule.each?.syntax && namesTool(rule, tool.name)) ?? {};
      const takes = (name: string): boolean =>
        tool.name === like.tool ? name in like.arguments : takesArgument(tool, name);
      const args = each?.arg
        .find(({ head }) => takes(head))
        ?.with(Object.fromEntries(others.filter(([name]) => takes(name))), script);
      if (args) yield { tool: tool.name, arguments: args };
    }
  }

  /** The calls that change it, with only the arguments that name it. */
  async *writes(name: ResourceName): AsyncGenerator<ExactCall, undefined> {
    for await (const call of this.#candidates(this.rules.file.consume, (template) => template.valuesIn(name))) {
      if ((await this.#changedBy(call)) === name) yield call;
    }
  }

  /** The resource that an agent means: by its name as refusals show it, or for a file by its path. */
  async resolve(text: string): Promise<ResourceName | undefined> {
    const name = text.split('/').map(escapeSegment).join('/');
    const asPath = ({ segments }: Template): Values | undefined => {
      const fields = segments.flat().filter((part) => part instanceof Field);
      return fields.length === 1 && fields[0]?.isPath ? [[fields[0], text]] : undefined;
    };
    const byName = (template: Template): Values | undefined =>
      template.valuesIn(name) ?? template.valuesIn(`*/${name}`);
    for (const valuesOf of [byName, asPath]) {
      for await (const call of this.#candidates(this.rules.file.consume, valuesOf)) {
        const changed = await this.#changedBy(call);
        if (changed !== undefined) return changed;
      }
    }
    return undefined;
  }

  async #changedBy(call: ExactCall): Promise<ResourceName | undefined> {
    const [first] = (await this.rules.plan({ ...this.route, ...call })).wants;
    return first?.changes ? first.name : undefined;
  }

  async *#candidates(
    rules: readonly Rule[],
    valuesOf: (template: Template) => Values | undefined,
  ): AsyncGenerator<ExactCall, undefined> {
    const tools = await this.route.server.tools();
    for (const rule of rules.filter(({ each }) => !each)) {
      // In the rule's order, which puts the tool to prefer first.
      const named = tools.filter(({ name }) => namesTool(rule, name));
      const rank = ({ name }: Tool): number => rule.tool.findIndex((glob) => glob.matches(name));
      for (const values of rule.resource.map(valuesOf)) {
        if (!values) continue;
        for (const tool of named.toSorted((one, other) => rank(one) - rank(other))) {
          yield { tool: tool.name, arguments: argumentsOf(rule, values, tool) };
        }
      }
    }
  }
}
