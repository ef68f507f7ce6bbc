// All that a span may say. The names are those of OpenTelemetry's conventions for MCP, or else begin with `ringlock.`.
// Nothing here comes from arguments or results, which rules out resources' names and errors' messages too.
// An agent's text goes through `visible`: half a surrogate pair is not UTF-8, and a collector may refuse its whole batch.
import type { IncomingMessage } from 'node:http';
import type { Attributes } from '@opentelemetry/api';
import { visible } from '../audit/visible.js';
import type { Exchange } from '../downstream/exchange.js';
import type { HookReport } from '../hooks/report.js';
import type { Actor, Agent, Answer } from '../protocol/call.js';
import { type JsonObject, stringify } from '../protocol/json.js';
import { codes, modernVersion } from '../protocol/rpc.js';
import type { Verdict } from '../protocol/verdict.js';
import { failed } from '../rules/answers.js';
import { hostOf, portOf } from '../upstream/proxy.js';

/** A span's name, with the attributes that it starts with. */
export interface SpanTitle {
  readonly name: string;
  readonly attributes: Attributes;
}

function toolAttributes(tool: string): Attributes {
  return { 'gen_ai.operation.name': 'execute_tool', 'gen_ai.tool.name': tool };
}

function titleOf(given: string, params: JsonObject, more: Attributes): SpanTitle {
  const method = visible(given);
  const name = typeof params.name === 'string' ? visible(params.name) : undefined;
  const attributes = { 'mcp.method.name': method, ...more };
  if (name === undefined || (method !== 'tools/call' && method !== 'prompts/get')) return { name: method, attributes };
  const target = method === 'tools/call' ? toolAttributes(name) : { 'gen_ai.prompt.name': name };
  return { name: `${method} ${name}`, attributes: { ...attributes, ...target } };
}

function callerAttributes(agent: Agent, actor: Actor | undefined, http: IncomingMessage | undefined): Attributes {
  return {
    'ringlock.agent': agent.name,
    'ringlock.actor': actor && visible(actor.name),
    'network.transport': http ? 'tcp' : 'pipe',
    'network.protocol.name': http && 'http',
    'network.protocol.version': http?.httpVersion,
    'client.address': http?.socket.remoteAddress,
    'client.port': http?.socket.remotePort,
  };
}

export function requestTitle({ first, requester, actor, modern }: Exchange): SpanTitle {
  const { id, method, params } = first.request;
  return titleOf(method, params, {
    'jsonrpc.request.id': typeof id === 'string' ? visible(id) : stringify(id),
    'mcp.protocol.version': modern ? modernVersion : first.session?.version,
    'ringlock.upstream': requester.upstream,
    ...callerAttributes(requester.agent, actor, first.http),
  });
}

export function upstreamTitle(method: string, params: JsonObject, upstream: string, address?: string): SpanTitle {
  const url = address === undefined ? undefined : new URL(address);
  return titleOf(method, params, {
    'ringlock.upstream': upstream,
    'network.transport': url ? 'tcp' : 'pipe',
    'network.protocol.name': url && 'http',
    'server.address': url && hostOf(url),
    'server.port': url && Number(portOf(url)),
  });
}

export function hookTitle(report: HookReport, agent: Agent, actor?: Actor, http?: IncomingMessage): SpanTitle {
  const { step, phase, call, client } = report;
  const tool = visible(report.tool);
  return {
    name: `hook ${step === 'recheck' ? step : phase} ${tool}`,
    attributes: {
      'gen_ai.tool.name': tool,
      'gen_ai.tool.call.id': visible(call),
      'ringlock.client': client,
      ...callerAttributes(agent, actor, http),
    },
  };
}

export function verdictAttributes(verdict: Verdict): Attributes {
  return {
    'ringlock.decision': verdict.decision,
    'ringlock.reason': verdict.reason,
    'ringlock.holder': verdict.holder,
    'ringlock.certificate': verdict.certificate,
    'ringlock.merged': verdict.merged,
    'ringlock.replayed': verdict.replayed,
  };
}

/** Nothing, for an answer that is a success. An agent is told of a lost one as an internal error. */
export function errorAttributes(answer: Answer, heardBy: 'gateway' | 'agent'): Attributes | undefined {
  if (answer.kind === 'result') return failed(answer) ? { 'error.type': 'tool_error' } : undefined;
  if (answer.kind === 'lost' && heardBy === 'gateway') return { 'error.type': answer.sent ? 'no_answer' : 'not_sent' };
  const code = String(answer.kind === 'lost' ? codes.internal : answer.code);
  return { 'error.type': code, 'rpc.response.status_code': code };
}
