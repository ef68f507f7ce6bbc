import { namesTool } from '../matching.js';
import type { Rulebook } from '../rulebook.js';
import { sections } from '../schema.js';
import type { JudgedTool } from './draft.js';

export interface Findings {
  readonly lines: readonly string[];
  /** How many of the lines need mending. */
  readonly faults: number;
}

function listed(heading: string, items: readonly string[]): string[] {
  return items.length === 0 ? [] : ['', `${heading}:`, ...items.map((item) => `  ${item}`)];
}

/** Holds a rules file against the tools of its server. */
export function check(rules: Rulebook, judged: readonly JudgedTool[]): Findings {
  const { file } = rules;
  const tools = judged.map(({ tool }) => tool);
  const writers = judged.filter(({ writes }) => writes !== undefined);
  const unruled = writers.filter(({ tool }) => !file.consume.some((rule) => namesTool(rule, tool.name)));
  const exempt: string[] = [];
  const uncovered: string[] = [];
  for (const { tool, writes } of unruled) {
    const reason = file.exempt.find((entry) => entry.tool.matches(tool.name))?.reason;
    if (reason) exempt.push(`${tool.name}: ${reason}`);
    else uncovered.push(`${tool.name}: ${writes}`);
  }
  const globs = sections.flatMap((section) => file[section].flatMap((rule) => rule.tool));
  const absent = globs.filter((glob) => !tools.some(({ name }) => glob.matches(name))).map(({ source }) => source);
  const warnings = rules.warnings(tools);
  const covered = writers.length - unruled.length;
  return {
    faults: uncovered.length + warnings.length,
    lines: [
      `Of ${tools.length} tools, ${writers.length} may write: ${covered} covered, ${exempt.length} exempt, ${uncovered.length} not covered.`,
      ...listed('Exempt', exempt),
      ...listed('Named by a rule, but not offered by this server', [...new Set(absent)]),
      ...listed('Not covered (give each a consume rule, or its reason under exempt)', uncovered),
      ...listed('Rules that do not fit their tool', warnings),
    ],
  };
}
