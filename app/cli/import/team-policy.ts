// The policy rules under which a team can work with one upstream.
import { promisesToRead } from '../../inventory/evidence.js';
import { classify } from '../../inventory/risk.js';
import { wordSet, wordsOf } from '../../inventory/words.js';
import { decide, possibleActions } from '../../policy/decide.js';
import type { Action, Policy } from '../../policy/policy.js';
import type { Tool } from '../../protocol/call.js';
import { member } from '../../protocol/json.js';
import { runsCommands } from '../../rules/authoring/suggest.js';
import { takesArgument } from '../../rules/calls.js';
import { namesTool } from '../../rules/matching.js';
import type { RulesFile } from '../../rules/schema.js';

export interface ToolsToJudge {
  readonly upstream: string;
  readonly tools: readonly Tool[];
  readonly rules: RulesFile;
  /** Nobody has read the rules yet, so they vouch for no write. */
  readonly isDraft: boolean;
}

export const isArbitrated = ({ consume }: RulesFile, { name }: Tool): boolean =>
  consume.some((rule) => namesTool(rule, name));

export const isCovered = (rules: RulesFile, tool: Tool): boolean =>
  isArbitrated(rules, tool) || rules.exempt.some((entry) => entry.tool.matches(tool.name));

/** Many servers mark every write as destructive, so here a tool is judged by its own words. */
const tierByWords = (tool: Tool) => classify({ ...tool, annotations: undefined }).tier;

export function onlyReads(tool: Tool): boolean {
  return classify(tool, { trustAnnotations: true }).tier === 'read_only' && tierByWords(tool) !== 'destructive';
}

const engines = /sql|postgres|mariadb|duckdb|clickhouse|snowflake|bigquery|redshift|oracle/i;
const runningWords = wordSet('query execute exec run read raw statement database db data pg');

/** A tool whose name says only that it runs a query may run any, though its words are a reader's. */
function guessedSqlArguments(tool: Tool): string[] {
  const { name, description, inputSchema, annotations } = tool;
  const words = JSON.stringify([name, description, inputSchema]);
  const isNamedForSql = /(^|_)(execute|exec|run|mysql|sql|pg|db)_(sql|query)$/.test(name);
  const onlyRuns = wordsOf(name).every((word) => runningWords.has(word) || engines.test(word));
  const saysItReads = member(annotations, 'readOnlyHint') === true || promisesToRead.test(words);
  if (!isNamedForSql && (!onlyRuns || saysItReads)) return [];
  const mayBeSql = engines.test(words) || /^(query (database|db)|(database|db) query)$/.test(wordsOf(name).join(' '));
  return mayBeSql ? ['sql', 'query', 'statement'] : [];
}

function sqlArguments({ consume }: RulesFile, tool: Tool): string[] {
  const named = consume.flatMap((rule) =>
    rule.each?.syntax === 'sql' && namesTool(rule, tool.name) ? rule.each.arg : [],
  );
  return [...new Set([...named.map(({ head }) => head), ...guessedSqlArguments(tool)])].filter((name) =>
    takesArgument(tool, name),
  );
}

function ruleFor(tool: Tool, { rules, isDraft }: ToolsToJudge): { action: Action; sql?: object } | undefined {
  // An exemption says that a tool needs no turn. A shell, or the server's own limits, are no safer for that.
  const needsPerson = !isArbitrated(rules, tool) && (runsCommands(tool) || wordsOf(tool.name).includes('config'));
  const isVouchedFor = !isDraft && !needsPerson && isCovered(rules, tool);
  const param = sqlArguments(rules, tool);
  if (param.length > 0) {
    const sql = {
      param: param.length === 1 ? param[0] : param,
      read_only: 'allow',
      write: isVouchedFor ? 'allow' : 'confirm',
    };
    return { action: 'confirm', sql };
  }
  if (classify(tool).tier === 'read_only') return undefined;
  return { action: onlyReads(tool) || (isVouchedFor && tierByWords(tool) === 'write') ? 'allow' : 'confirm' };
}

/** For an agent that is in no group, and that no rule names. */
function permissionFor(policy: Policy, upstream: string, tool: Tool) {
  return decide(
    policy,
    { agent: { name: '', groups: [] }, upstream, subject: 'tool', name: tool.name },
    classify(tool),
  );
}

export function actionsFor(policy: Policy, upstream: string, tool: Tool): Action[] {
  return possibleActions(permissionFor(policy, upstream, tool));
}

const exactly = (name: string): string => name.replace(/[*?[]/g, '[$&]');

/** The rules to add at the end of `policy`. A tool that it has a rule for gets none. */
export function teamRules(policy: Policy, judged: ToolsToJudge): object[] {
  const { upstream, tools } = judged;
  return tools.flatMap((tool) => {
    const rule = permissionFor(policy, upstream, tool).rule ? undefined : ruleFor(tool, judged);
    return rule ? [{ upstream, tool: exactly(tool.name), ...rule }] : [];
  });
}

/** The rules for tools that a client's settings turn off. They go first, or a wider rule would turn those on again. */
export function denials(policy: Policy, upstream: string, hidden: readonly string[]): object[] {
  const isDenied = (tool: string): boolean =>
    policy.rules.some(
      (rule) =>
        rule.action === 'deny' &&
        rule.upstream?.source === upstream &&
        rule.name.source === tool &&
        !rule.agents &&
        !rule.groups,
    );
  return hidden
    .map(exactly)
    .filter((tool) => !isDenied(tool))
    .map((tool) => ({ upstream, tool, action: 'deny' }));
}
