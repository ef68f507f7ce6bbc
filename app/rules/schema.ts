import * as z from 'zod';
import { messageOf } from '../base/error.js';
import { glob } from '../base/pattern.js';
import { ArgumentPath } from '../protocol/argument-path.js';
import { Regex } from './regex.js';
import { anyWrite, syntaxEffects, syntaxNames } from './syntax.js';
import { Template } from './template.js';

/** A string that is compiled as the file loads, so that its faults stop the start. */
function compiled<Value>(compile: (source: string) => Value, text = z.string().min(1)) {
  return text.transform((source, context) => {
    try {
      return compile(source);
    } catch (error) {
      context.addIssue(messageOf(error));
      return z.NEVER;
    }
  });
}

/** One string or a list of them. Either way the result is a list. */
function oneOrMore<Item extends z.ZodType<unknown, string>>(item: Item) {
  return z
    .union([z.string(), z.array(z.string()).min(1)], {
      error: ({ input }) => (input === undefined ? 'is required' : 'must be a string or a list of strings'),
    })
    .transform((value) => [value].flat())
    .pipe(z.array(item) as z.ZodType<z.output<Item>[], string[]>);
}

function compileRegex(source: string): Regex {
  try {
    return new Regex(source);
  } catch (error) {
    const needsBacktracking = /\(\?(<?[=!]|P=|[>(])|\\[1-9]/.test(source);
    const hint = needsBacktracking ? ' (patterns run in linear time: no lookaround or back-references)' : '';
    throw new Error(messageOf(error) + hint);
  }
}

const regex = compiled(compileRegex, z.string());
const argument = compiled((source) => ArgumentPath.ofRule(source));
const remark = z.string().nullish().describe('For people; ignored.');

/** A pattern for the argument's text, or the exact value: `null` also stands for an absent argument. */
const conditions = z
  .record(
    z.string(),
    z.union([z.string(), z.boolean(), z.number(), z.null()], {
      error: 'must be a pattern, a boolean, a number or null',
    }),
  )
  .transform((tests, context) =>
    Object.entries(tests).map(([name, test]) => {
      try {
        return { path: ArgumentPath.ofRule(name), test: typeof test === 'string' ? compileRegex(test) : test };
      } catch (error) {
        context.addIssue({ code: 'custom', message: messageOf(error), path: [name] });
        return z.NEVER;
      }
    }),
  )
  .prefault({});

const each = z
  .strictObject({
    arg: oneOrMore(argument).describe('The argument to read. Of a list, every one that the call has.'),
    regex: regex.optional().describe('Each match gives a resource.'),
    syntax: z.enum(syntaxNames).optional().describe('Read the argument by its grammar, to fill {target}.'),
    effect: z.string().optional().describe('Which of the targets that the syntax finds this rule takes.'),
    prefix: z.string().optional().describe('What the server puts before the script, such as "EXPLAIN ".'),
  })
  .superRefine(({ regex, syntax, effect, prefix }, context) => {
    const effects: readonly string[] = syntax
      ? [...syntaxEffects[syntax], ...(syntax === 'sql' ? [anyWrite] : [])]
      : [];
    if (!regex === !syntax) context.addIssue('needs either regex or syntax');
    else if (syntax && !effects.includes(effect ?? '')) context.addIssue(`needs an effect: ${effects.join(', ')}`);
    else if (regex && (effect ?? prefix))
      context.addIssue(`${effect ? 'effect' : 'prefix'} goes with syntax, not with regex`);
  });

const template = compiled((source) => new Template(source));

const common = {
  tool: oneOrMore(glob).prefault('*').describe("A shell glob for the tool's name, or a list of them."),
  when: conditions.describe('Conditions on arguments, all of which must hold.'),
  unless: conditions.describe('Conditions on arguments, none of which may hold.'),
  resource: oneOrMore(template).describe('A template for the name, or a list.'),
  each: each.optional().describe('Draws several resources from the text of an argument.'),
  note: remark,
  description: remark,
};

const unlessResponse = regex.optional().describe("The rule does not apply if this matches the result's text.");

const consumeKeys = z.strictObject({
  ...common,
  hold: z.enum(['call', 'release', 'once']).optional().describe('How long the resource is held.'),
  version: z
    .strictObject({ arg: argument.optional(), observed: z.literal(true).optional() })
    .refine(({ arg, observed }) => !arg !== !observed, 'needs either arg or observed')
    .optional()
    .describe("What the call builds on: the version in an argument, or the agent's last read."),
  wait: z.number().min(0).max(3600).default(0).describe("Seconds to queue behind another agent's hold."),
  not_applied: regex.optional().describe("Matches a failure's text if the tool did nothing."),
  changes: z.boolean().default(true).describe('False if the call changes nothing that exists.'),
  moves: z.boolean().default(false).describe('True if the call moves the first resource to the second.'),
  adds: z.boolean().default(false).describe('True if the call only adds something new, such as a comment.'),
  locks: z.boolean().default(false).describe('True if the call only reads, but takes a lock in the server.'),
  base: argument.optional().describe("The argument with the folder where the rule's relative file paths start."),
  lookup: z
    .strictObject({ resource: template, fields: z.record(z.string(), argument) })
    .optional()
    .describe("A resource to read before the call is named, and where in that result each field's value is."),
  refuse: z.string().min(1).optional().describe('Refuses the call as unresolved, with this cause.'),
  content: argument.optional().describe("The argument that holds the resource's whole new text."),
  lines: z.boolean().optional().describe('With content: true if the resource is read by a rule that has a heading.'),
  read: z
    .strictObject({
      tool: oneOrMore(z.string().min(1)),
      arguments: z.record(z.string(), argument).default({}),
      with: z
        .record(z.string(), z.union([z.string(), z.number(), z.boolean()]))
        .optional()
        .describe('Arguments with fixed values.'),
    })
    .optional()
    .describe("The call that reads the resource: its tool, and which of this call's arguments each of its own is."),
  continue: z.boolean().default(false).describe('Lets later rules claim for the same call too.'),
  advice: z.string().optional().describe("Added to the tool's description, for agents."),
  if_stale: z
    .string()
    .min(1)
    .optional()
    .describe('What a stale call would do. A refusal says it in place of "your write could erase that change".'),
});

const consumeRule = consumeKeys.superRefine((rule, context) => {
  const { adds, version, moves, resource, each, hold, changes, continue: goesOn } = rule;
  if (adds && (hold !== undefined || version || moves)) {
    context.addIssue({ code: 'custom', message: 'takes none of hold, version and moves', path: ['adds'] });
  }
  if (rule.locks && (hold !== undefined || version || moves || adds)) {
    context.addIssue({ code: 'custom', message: 'takes none of hold, version, moves and adds', path: ['locks'] });
  }
  if (rule.lookup?.resource.hasPath || rule.lookup?.resource.runsOverArray) {
    context.addIssue({ code: 'custom', message: 'must name one resource, and no file', path: ['lookup', 'resource'] });
  }
  if (!moves) return;
  const fault = (message: string): void => context.addIssue({ code: 'custom', message, path: ['moves'] });
  if (resource.length !== 2 || each || resource.some((template) => template.runsOverArray)) {
    fault('needs exactly two resources: the source, then the destination');
  } else if (hold !== 'call' || !changes || goesOn) fault('needs "hold": "call", and neither changes nor continue');
});

const observeKeys = z.strictObject({
  ...common,
  version: z.strictObject({ response: regex }).optional().describe("Finds the version in the result's text."),
  not_found: regex.optional().describe("Matches a failure's text if the resource does not exist."),
  response: regex.optional().describe("Each match in the result's text gives a resource."),
  fallback: z.boolean().default(false).describe('True for a read to advise only when the others cannot show it.'),
  authors: z
    .strictObject({ response: regex, resource: template })
    .optional()
    .describe('The parts that the result shows. The reader is told which of them are the work of others.'),
  unless_response: unlessResponse,
  content: argument
    .optional()
    .describe("Where in the result the resource's text is, if that is not the result's own text."),
  heading: regex.optional().describe("With stable: matches what stands before the resource's lines in the result."),
  stable: z
    .union(
      [
        z.boolean(),
        z.strictObject({ list: z.string(), before: z.string(), after: z.string(), between: z.string() }),
        z.strictObject({ list: z.string() }),
      ],
      {
        error: 'must be true, false, or a layout with list, before, after and between',
      },
    )
    .default(false)
    .describe('Whether the result is the same for as long as the resource is, so that it can be rechecked.'),
});

const observeRule = observeKeys
  .refine(({ response, resource }) => !response || !resource.some(({ hasPath }) => hasPath), {
    path: ['response'],
    message: 'cannot name a file, whose path may have moved by the time that the result comes',
  })
  .refine(
    ({ stable, heading }) => typeof stable === 'boolean' || 'before' in stable || heading?.groupNames.includes('item'),
    { path: ['stable'], message: 'needs before, after and between, unless the rule has a heading with a group item' },
  );

const releaseRule = z.strictObject({
  ...common,
  response: regex.optional().describe("Each match in the result's text gives a resource."),
  unless_response: unlessResponse,
});

const rootQuery = z.strictObject({ tool: z.string().min(1), response: regex });

const keyColumns = oneOrMore(z.string().min(1)).refine(
  (columns) => columns.length <= 2 && columns[0] !== columns[1],
  'must be a column, or two different ones',
);

const sqlSettings = z.strictObject({
  keys: z
    .record(z.string().regex(/^[^.]+$/, 'name the table without its schema'), keyColumns)
    .default({})
    .describe('The key column of each table whose key is not id, or its two keys.'),
  functions: z.array(z.string()).default([]).describe('Functions of your own that change no table.'),
  no_rows: regex.optional().describe('Matches the start of a result that has no rows.'),
  every_result: regex.optional().describe("Matches the start of a result that has each statement's rows."),
});

export const rulesFile = z.strictObject({
  $schema: z.string().optional(),
  format: z.literal(1).optional().describe('The version of this format.'),
  server: z.string().optional().describe('A label. In local mode, the scope of the names.'),
  description: remark,
  note: remark,
  extends: z.string().optional().describe('Bundled rules that apply after the ones in this file.'),
  keeps_state: z
    .string()
    .min(1)
    .optional()
    .describe('What the server remembers between calls, which agents that share it would change for each other.'),
  draft: z.array(z.string()).optional().describe('What was guessed. Remove the key once each guess has been reviewed.'),
  failure: regex
    .optional()
    .describe('Matches the start of a result that is a failure, though it is not marked as one.'),
  root: rootQuery.optional().describe('The tool that lists the folders where relative paths start.'),
  starts_at_cwd: z.boolean().optional().describe("True if the server's relative paths start at its working folder."),
  not_applied: regex.optional().describe("For each of this file's consume rules that has none of its own."),
  not_found: regex.optional().describe("For each of this file's observe rules that has none of its own."),
  sql: sqlSettings.prefault({}).describe('What the sql syntax needs to know about the database.'),
  observe: z.array(observeRule).default([]).describe('Reads that give an agent a fresh view.'),
  consume: z.array(consumeRule).default([]).describe('Writes. The first rule that matches decides.'),
  release: z.array(releaseRule).default([]).describe('Calls that show a held resource complete.'),
  exempt: z
    .record(z.string(), z.string().min(1))
    .transform((reasons) => Object.entries(reasons).map(([tool, reason]) => ({ tool, reason })))
    .pipe(z.array(z.object({ tool: glob, reason: z.string() })))
    .prefault({})
    .describe('Globs of writing tools that need no rule, each with the reason.'),
});

export const sections = ['consume', 'observe', 'release'] as const;

export type Section = (typeof sections)[number];
export type RulesFile = z.output<typeof rulesFile>;
export type SqlSettings = z.output<typeof sqlSettings>;
export type RootQuery = z.output<typeof rootQuery>;
export type ConsumeRule = z.output<typeof consumeRule>;
export type ObserveRule = z.output<typeof observeRule>;
export type ReleaseRule = z.output<typeof releaseRule>;
export type Rule = ConsumeRule | ObserveRule | ReleaseRule;
export type Condition = Rule['when'][number];
