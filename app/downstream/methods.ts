import type { Handler, Reply } from '../protocol/call.js';
import { decodeHeader, mirroredArguments } from '../protocol/headers.js';
import { isObject, type JsonObject, member } from '../protocol/json.js';
import { codes, legacyVersion, legacyVersions, metaKeys, RpcError, resultOf } from '../protocol/rpc.js';
import type { UpstreamServer } from '../upstream/server.js';
import type { Exchange, Incoming } from './exchange.js';
import { checkedLogLevel, supportedVersions, textParameter } from './message.js';
import { accessLists, type Router } from './router.js';
import type { Session } from './session.js';
import { olderAnswer, wrapsOutput } from './tool-forms.js';

const replyOf = (result: JsonObject): Reply => ({ answer: resultOf(result) });

async function checkParameterHeaders(
  server: UpstreamServer,
  params: JsonObject,
  headers: Incoming['headers'],
): Promise<void> {
  // An upstream that is down is the handler's to report.
  const tools = await Promise.resolve(server.tools()).catch(() => []);
  for (const { header, value } of mirroredArguments(tools, params)) {
    const given = headers?.[header];
    const text = decodeHeader(given);
    const sameNumber = typeof value === 'number' && /^-?\d+(\.\d+)?$/.test(text ?? '') && Number(text) === value;
    if (value === undefined ? given === undefined : text === String(value) || sameNumber) continue;
    throw new RpcError(codes.headerMismatch, `The header ${header} does not match the arguments`);
  }
}

async function isWrapped(server: UpstreamServer, name: string): Promise<boolean> {
  const tools = await Promise.resolve(server.tools()).catch(() => []);
  return tools.some((tool) => tool.name === name && wrapsOutput(tool, true));
}

/** Every `tools/call` of every transport and era reaches the handler here. */
async function callTool(exchange: Exchange, router: Router, handler: Handler): Promise<Reply> {
  const mark = handler.mark?.();
  const { request, headers, session } = exchange.first;
  const args = request.params.arguments ?? {};
  if (!isObject(args)) throw new RpcError(codes.invalidParams, '"arguments" must be an object');
  const named = router.tool(textParameter(request.params, 'name'), exchange);
  const { server, name, isForAll } = named instanceof Promise ? await named : named;
  const params = name === request.params.name ? request.params : { ...request.params, name };
  if (headers) await checkParameterHeaders(server, params, headers);
  if (router.hasBorrowed && exchange.actor) await session?.usesOwnServer(server.name, exchange.actor.name);
  const { agent } = exchange.requester;
  // A reload must not stop the upstream while the call waits in the handler.
  server.hold();
  try {
    const reply = await handler.call({
      agent,
      actor: exchange.actor,
      upstream: server.name,
      server,
      tool: name,
      arguments: args,
      isForAll,
      mark,
      isUnheard: () => exchange.unheard,
      onCancel: exchange.onCancel,
      source: { params, argumentsText: request.argumentsText, client: exchange },
      trace: exchange.trace,
      elicit: async (question) => {
        const input = await exchange.ask({ input: { method: 'elicitation/create', params: question } });
        const result = input.kind === 'input' ? member(input.responses, 'input') : undefined;
        return isObject(result) ? result : undefined;
      },
    });
    if (exchange.modern) return reply;
    return { ...reply, answer: olderAnswer(reply.answer, server.isModern && (await isWrapped(server, name))) };
  } finally {
    server.release();
  }
}

async function forward(exchange: Exchange, server: UpstreamServer, changed?: JsonObject): Promise<Reply> {
  const { method, params: given, argumentsText } = exchange.first.request;
  const client = method === 'completion/complete' ? undefined : exchange;
  const { onCancel, trace } = exchange;
  const named = { ...given, ...changed };
  const params = trace?.forwarding(server.name, named) ?? named;
  const answer = await server.request({ method, params, argumentsText, client, onCancel });
  trace?.answered(answer);
  return { answer };
}

async function complete(exchange: Exchange, router: Router): Promise<Reply> {
  const { ref } = exchange.first.request.params;
  if (isObject(ref) && ref.type === 'ref/prompt') {
    const { server, name } = await router.prompt(textParameter(ref, 'name'));
    return forward(exchange, server, { ref: { ...ref, name } });
  }
  return forward(exchange, await router.resource(textParameter(ref, 'uri')));
}

async function initialize(params: JsonObject, session: Session, router: Router): Promise<Reply> {
  if (member(params._meta, metaKeys.resumed) === true) session.resume();
  if (session.profile.capabilities.roots) for (const server of router.servers()) server.rootsChanged();
  const { capabilities, info, instructions } = await router.greeting();
  const protocolVersion = legacyVersions.find((known) => known === params.protocolVersion) ?? legacyVersion;
  session.version = protocolVersion;
  const serverInfo = info ?? { name: session.upstream, version: '' };
  return replyOf({ protocolVersion, capabilities, serverInfo, instructions });
}

/** The methods that the stateless era has dropped. */
async function serveSession(exchange: Exchange, session: Session, router: Router): Promise<Reply> {
  const { method, params } = exchange.first.request;
  switch (method) {
    case 'initialize':
      return initialize(params, session, router);
    case 'logging/setLevel':
      session.setLogLevel(checkedLogLevel(params.level));
      for (const server of router.servers()) server.wantLogs(params.level);
      return replyOf({});
    case 'resources/subscribe': {
      const uri = textParameter(params, 'uri');
      return { answer: await session.subscribe(await router.resource(uri), uri) };
    }
    case 'resources/unsubscribe':
      session.unsubscribe(textParameter(params, 'uri'));
      return replyOf({});
    default:
      throw unknownMethod();
  }
}

/** A method that policy does not know is not passed on. */
function unknownMethod(): RpcError {
  return new RpcError(codes.unknownMethod, 'Method not found');
}

async function serveOther(exchange: Exchange, router: Router): Promise<Reply> {
  const { session, request } = exchange.first;
  const { method, params } = request;
  const listing = Object.values(accessLists).find((candidate) => candidate.method === method);
  if (listing) return replyOf(await router.list(listing, exchange));
  if (method === 'tools/list') {
    if (params.cursor) throw new RpcError(codes.invalidParams, 'Unknown cursor: the tools come in one page');
    return replyOf({ tools: await router.tools(exchange) });
  }
  if (method === 'prompts/get') {
    const { server, name } = await router.prompt(textParameter(params, 'name'));
    return forward(exchange, server, { name });
  }
  if (method === 'resources/read') return forward(exchange, await router.resource(textParameter(params, 'uri')));
  if (method === 'completion/complete') return complete(exchange, router);
  if (method === 'ping' && !exchange.modern) return replyOf({});
  if (session && !exchange.modern) {
    const reply = await serveSession(exchange, session, router);
    await session.save();
    return reply;
  }
  if (method !== 'server/discover') throw unknownMethod();
  const { capabilities, info, instructions } = await router.greeting();
  return replyOf({ supportedVersions, capabilities, instructions, _meta: { [metaKeys.serverInfo]: info } });
}

export function serve(exchange: Exchange, router: Router, handler: Handler): Promise<Reply> {
  const { request, profile } = exchange.first;
  if (profile?.logLevel) for (const server of router.servers()) server.wantLogs(profile.logLevel);
  return request.method === 'tools/call' ? callTool(exchange, router, handler) : serveOther(exchange, router);
}
