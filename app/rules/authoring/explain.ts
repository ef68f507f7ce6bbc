import type { Want } from '../../ledger/resource.js';
import { namesTool } from '../matching.js';
import { displayName } from '../names.js';
import { Regex } from '../regex.js';
import type { Plan, Rulebook } from '../rulebook.js';
import type { Condition, ConsumeRule, Rule, RulesFile, Section } from '../schema.js';

const holds: Record<Want['hold'], string> = {
  call: 'held while the call runs',
  release: "held until the agent's own call shows it complete, or its lease ends",
  once: 'runs at most once, ever',
};

function describeWant(want: Want, { readSets }: Plan, rules: Rulebook): string[] {
  const terms = [holds[want.hold] + (want.tree ? ', with everything beneath it' : '')];
  if (want.version !== undefined) terms.push(`refused if version ${want.version} is spent`);
  if (want.check === 'observed') {
    const scripts = new Set(readSets?.get(want.name)?.scripts.map((script) => script()));
    const readers =
      [...scripts].join('; ') ||
      rules.readers(want.name).join(', ') ||
      'but no observe rule names it, so no read can help';
    terms.push(`refused if another agent changed it since this one read it (${readers})`);
  }
  if (want.from !== undefined) terms.push(`takes over the history of ${displayName(want.from)}`);
  if (!want.changes) terms.push('makes nobody stale');
  return [`  ${displayName(want.name)}`, ...terms.map((term) => `    ${term}`)];
}

function describeCondition({ path, test }: Condition): string {
  return test instanceof Regex ? `${path.source} matches ${test.source}` : `${path.source} is ${test ?? 'absent'}`;
}

function describeRule(file: RulesFile, section: Section, rule: Rule): string {
  const parts = [rule.resource.map(({ source }) => source).join(' and ')];
  if (rule.each) {
    const { regex, syntax, effect, arg } = rule.each;
    const found = regex ? `match of ${regex.source}` : `${syntax} ${effect}`;
    parts.push(`for each ${found} in ${arg.map(({ source }) => source).join(' or ')}`);
  }
  if (rule.when.length > 0) parts.push(`when ${rule.when.map(describeCondition).join(' and ')}`);
  if (rule.unless.length > 0) parts.push(`unless ${rule.unless.map(describeCondition).join(' or ')}`);
  const index = file[section].findIndex((other) => other === rule);
  return `  ${section}[${index}]: ${parts.join(', ')}${rule.note ? `\n    ${rule.note}` : ''}`;
}

function verdictLines(plan: Plan, rules: Rulebook): string[] {
  if (plan.unresolved !== undefined) return [`Refused as unresolved: ${plan.unresolved}.`];
  if (plan.wants.length === 0) return ['Claims nothing: the call passes as a read.'];
  const waiting = plan.waitSeconds > 0 ? `, waiting up to ${plan.waitSeconds} s for another agent's hold` : '';
  return [`Claims${waiting}:`, ...plan.wants.flatMap((want) => describeWant(want, plan, rules))];
}

function under(heading: string, lines: readonly string[]): string[] {
  return lines.length === 0 ? [] : [`${heading}:`, ...lines];
}

/** What a call would claim, observe and release, and by which rules. */
export function explain(rules: Rulebook, tool: string, plan: Plan): string[] {
  const { file } = rules;
  const consumeLine = (rule: ConsumeRule): string => describeRule(file, 'consume', rule);
  const tried = plan.wants.length === 0 ? file.consume.filter((rule) => namesTool(rule, tool)) : [];
  const shown = (names: readonly string[]): string[] => names.map((name) => `  ${displayName(name)}`);
  return [
    ...verdictLines(plan, rules),
    ...under('Gives a fresh view of', shown([...new Set(plan.reads.flatMap(({ names }) => names))])),
    ...under(
      'Can show complete',
      plan.releases.flatMap(({ names }) => (names.length > 0 ? shown(names) : ['  what its result names'])),
    ),
    ...under('By the rules', [
      ...plan.claimedBy.map(consumeLine),
      ...plan.reads.map(({ rule }) => describeRule(file, 'observe', rule)),
      ...plan.releases.map(({ rule }) => describeRule(file, 'release', rule)),
    ]),
    ...under('Consume rules that name this tool', tried.map(consumeLine)),
  ];
}
