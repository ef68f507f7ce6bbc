import { EventEmitter } from 'node:events';
import { UserError } from '../base/error.js';
import { writeAgentrimLog } from '../compat/agentrim/log.js';
import type { Events } from '../gateway/events.js';
import { readInventory } from '../inventory/inventory.js';
import { loadPolicy } from '../policy/policy.js';
import { splitArguments } from './address.js';
import { runLocalGateway } from './local.js';
import { dataDirOf } from './local-files.js';

export interface StdioFlags {
  readonly inventoryPath?: string;
  readonly policyPath?: string;
  readonly upstreamCommand?: string;
  readonly upstreamArgs?: string;
  readonly maxVisibleTools?: number;
  readonly auditLogPath?: string;
  readonly agentId?: string;
  readonly rules?: string;
  readonly stateFile?: string;
}

export async function serveOverStdio(options: StdioFlags): Promise<void> {
  const { upstreamCommand: command, policyPath, inventoryPath: inventory, agentId, rules } = options;
  if (!command || !policyPath) throw new UserError('serving on stdio needs --upstream-command and --policy-path');
  const policy = loadPolicy(policyPath);
  const args = splitArguments(options.upstreamArgs);
  const upstream = inventory === undefined ? undefined : readInventory(inventory).server_name;
  const session = `stdio-${process.pid}`;
  const events: Events = new EventEmitter();
  writeAgentrimLog(events, options.auditLogPath, { session, agent: agentId });
  await runLocalGateway({
    agent: agentId ?? session,
    upstream,
    settings: { command, args, rules, inventory, max_visible_tools: options.maxVisibleTools },
    dataDir: dataDirOf(options.stateFile),
    policy,
    events,
  });
}
