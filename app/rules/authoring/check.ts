import { namesTool } from '../matching.js';
import type { Rulebook } from '../rulebook.js';
import { type RulesFile, sections } from '../schema.js';
import type { JudgedTool } from './draft.js';

type Reasoned = readonly [tool: string, reason: string];

/** A server's writing tools, by what its rules do about each. */
export interface Coverage {
  readonly covered: readonly string[];
  /** With the rules' reason. */
  readonly exempt: readonly Reasoned[];
  /** With the reason to think that it writes. */
  readonly uncovered: readonly Reasoned[];
}

export interface Findings {
  readonly lines: readonly string[];
  /** How many of the lines need mending. */
  readonly faults: number;
}

export function coverageOf(file: RulesFile, judged: readonly JudgedTool[]): Coverage {
  const covered: string[] = [];
  const exempt: Reasoned[] = [];
  const uncovered: Reasoned[] = [];
  for (const { tool, writes } of judged) {
    if (writes === undefined) continue;
    const reason = file.exempt.find((entry) => entry.tool.matches(tool.name))?.reason;
    if (file.consume.some((rule) => namesTool(rule, tool.name))) covered.push(tool.name);
    else if (reason) exempt.push([tool.name, reason]);
    else uncovered.push([tool.name, writes]);
  }
  return { covered, exempt, uncovered };
}

export function headed(heading: string, items: readonly string[]): string[] {
  return items.length === 0 ? [] : ['', `${heading}:`, ...items.map((item) => `  ${item}`)];
}

/** Holds a rules file against the tools of its server. */
export function check(rules: Rulebook, judged: readonly JudgedTool[]): Findings {
  const { file } = rules;
  const tools = judged.map(({ tool }) => tool);
  const { covered, exempt, uncovered } = coverageOf(file, judged);
  const writers = covered.length + exempt.length + uncovered.length;
  const globs = sections.flatMap((section) => file[section].flatMap((rule) => rule.tool));
  const absent = globs.filter((glob) => !tools.some(({ name }) => glob.matches(name))).map(({ source }) => source);
  const warnings = rules.warnings(tools);
  const reasons = (each: readonly Reasoned[]): string[] => each.map((pair) => pair.join(': '));
  return {
    faults: uncovered.length + warnings.length,
    lines: [
      `Of ${tools.length} tools, ${writers} may write: ${covered.length} covered, ${exempt.length} exempt, ${uncovered.length} not covered.`,
      ...headed('Exempt', reasons(exempt)),
      ...headed('Named by a rule, but not offered by this server', [...new Set(absent)]),
      ...headed('Not covered (give each a consume rule, or its reason under exempt)', reasons(uncovered)),
      ...headed('Rules that do not fit their tool', warnings),
    ],
  };
}
