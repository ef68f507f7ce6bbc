import * as z from 'zod';
import { parseChecked, readText } from '../base/document.js';
import { replaceFile } from '../base/durable.js';
import { messageOf, UserError } from '../base/error.js';
import type { Tool } from '../protocol/call.js';
import { isObject, member } from '../protocol/json.js';
import { byName, sameDefinition } from './definition.js';
import { classify, tiers } from './risk.js';
import type { TracedCall } from './trace.js';

const definition = z.custom<Tool>(
  (value) => isObject(value) && typeof member(value, 'name') === 'string',
  'must be a tool as its server lists it, with a name',
);

const listedTool = z.object({
  name: z.string(),
  risk_tier: z.string().trim().toLowerCase().pipe(z.enum(tiers)),
  risk_reason: z.string().default('the inventory says so'),
  drifted: z.boolean().default(false),
  /** How often the traces call it. */
  calls: z.int().min(0).default(0),
  definition: definition.optional(),
  /** What a drifted tool was when it was last accepted. A new tool has none. */
  previous: definition.optional(),
});

const inventorySchema = z.object({
  format: z.literal(1, 'this Ringlock reads inventories of format 1').default(1),
  server_name: z.string().optional(),
  tools: z.array(listedTool).superRefine((tools, context) => {
    const names = new Set<string>();
    tools.forEach(({ name }, index) => {
      if (names.has(name)) context.addIssue({ code: 'custom', path: [index, 'name'], message: 'is listed twice' });
      names.add(name);
    });
  }),
  /** Which tool followed which in the traces. Absent if there were none. */
  sequences: z.array(z.object({ from: z.string(), to: z.string(), count: z.int().min(1) })).optional(),
});

export type ListedTool = z.output<typeof listedTool>;
export type Inventory = z.output<typeof inventorySchema>;

export function readInventory(file: string): Inventory {
  const text = readText(file);
  try {
    return inventorySchema.parse(JSON.parse(text));
  } catch {
    // Fifty times slower, but it names the line.
    return parseChecked(file, text, inventorySchema);
  }
}

export function writeInventory(file: string, inventory: Inventory): void {
  try {
    replaceFile(file, `${JSON.stringify(inventory, null, 2)}\n`, 0o644);
  } catch (error) {
    throw new UserError(`${file}: cannot be written: ${messageOf(error)}`);
  }
}

export function listedByName(inventory: Inventory | undefined): Map<string, ListedTool> {
  return new Map(inventory?.tools.map((listed) => [listed.name, listed]));
}

/** The definition that an operator last accepted. */
export function acceptedDefinition(listed: ListedTool): Tool | undefined {
  return listed.drifted ? listed.previous : listed.definition;
}

function listTool(
  tool: Tool,
  earlier: ListedTool | undefined,
  isFirst: boolean,
  trustAnnotations: boolean,
): ListedTool {
  const { tier, reason } = classify(tool, { trustAnnotations });
  const previous = earlier && (earlier.definition ? acceptedDefinition(earlier) : tool);
  const drifted = !isFirst && !sameDefinition(previous, tool);
  const isHigher = earlier !== undefined && tiers.indexOf(earlier.risk_tier) > tiers.indexOf(tier);
  // A change never lowers a tier. Without one, the same reason for another tier means that the file's tier was meant.
  const stays = earlier && (drifted ? isHigher : earlier.risk_reason === reason);
  return {
    name: tool.name,
    risk_tier: stays ? earlier.risk_tier : tier,
    risk_reason: reason,
    drifted,
    calls: earlier?.calls ?? 0,
    definition: tool,
    previous: drifted ? previous : undefined,
  };
}

/** Lists a server's tools. Drift is measured from what `earlier` had accepted, so extracting twice hides none. */
export function takeInventory(tools: readonly Tool[], earlier: Inventory | undefined, trusted: boolean): Inventory {
  const known = listedByName(earlier);
  return {
    format: 1,
    server_name: earlier?.server_name,
    tools: [...byName(tools).values()].map((tool) => listTool(tool, known.get(tool.name), !earlier, trusted)),
    sequences: earlier?.sequences,
  };
}

/** The inventory with the counts and sequences of these calls, in place of any that it had. */
export function withTraces(inventory: Inventory, calls: readonly TracedCall[]): Inventory {
  const counts = new Map<string, number>();
  const last = new Map<string, string>();
  const sequences = new Map<string, { from: string; to: string; count: number }>();
  for (const { tool, run } of calls) {
    counts.set(tool, (counts.get(tool) ?? 0) + 1);
    const from = last.get(run);
    last.set(run, tool);
    if (from === undefined) continue;
    const key = JSON.stringify([from, tool]);
    sequences.set(key, { from, to: tool, count: (sequences.get(key)?.count ?? 0) + 1 });
  }
  return {
    ...inventory,
    tools: inventory.tools.map((listed) => ({ ...listed, calls: counts.get(listed.name) ?? 0 })),
    sequences: [...sequences.values()],
  };
}
