import { type AuditSettings, keptArguments } from '../../audit/settings.js';
import type { Events, ResourceDecision } from '../../gateway/events.js';
import type { ToolCall } from '../../protocol/call.js';
import { type JsonObject, stringify } from '../../protocol/json.js';
import { displayName } from '../../rules/names.js';
import { jsonLines } from '../json-lines.js';
import { contractFields, verdictOf } from './contract.js';

/** Writes Pranaxis's JSON Lines records. */
export function writePranaxisLog(events: Events, file: string, audit: AuditSettings): void {
  const append = jsonLines(file, 'the log');
  const whole = { ...audit, keep_arguments: true, max_argument_length: Infinity };
  const decided = new WeakSet<ToolCall>();

  function write(kind: string, agent: string, fields: JsonObject, call?: ToolCall): void {
    const record = stringify({ kind, t_utc: new Date().toISOString(), agent, tool: call?.tool, ...fields });
    append(call ? `${record.slice(0, -1)},"args":${keptArguments(whole, call.arguments)}}` : record);
  }

  function writeVerdict(call: ToolCall, decision: ResourceDecision, ms: number, changed?: JsonObject): void {
    const verdict = { ...verdictOf(decision), ...changed };
    write('verdict', decision.agent, { ...contractFields(decision), verdict, proxy_ms: Math.round(ms) }, call);
  }

  events.on('reading', (call) => write('passthrough', call.agent.name, {}, call));
  events.on('decided', (call, decisions, ms) => {
    decided.add(call);
    for (const decision of decisions) if (!decision.isAside || decision.denial) writeVerdict(call, decision, ms);
  });
  events.on('answered', (call, { verdict }, ms) => {
    if (verdict?.decision !== 'deny' || decided.has(call)) return;
    // It was refused before the ledger saw it. Pranaxis has no such record, so this one names no resource.
    const { certificate = '', reason, measurement } = verdict;
    const decision = { call: certificate, agent: call.agent.name, resource: '', version: 0, measurement };
    writeVerdict(call, decision, ms, { consistent: false, reason, holder: '' });
  });
  events.on('completed', (agent, names) => {
    for (const name of names) write('pending_release', agent, { resource: displayName(name) });
  });
  events.on('released', (agent, released) => {
    for (const { name, counter } of released) {
      write('version_bump', agent, { resource: displayName(name), version: counter, by: 'holder_release' });
    }
  });
}
