// `POST /hooks/report` for `ringlock hook`, and `POST /hooks/claude-code` for a hook that starts no process.
import type { IncomingMessage } from 'node:http';
import { resolve } from 'node:path';
import type { FastifyPluginAsync, FastifyReply, FastifyRequest } from 'fastify';
import * as z from 'zod';
import { messageOf, UserError } from '../base/error.js';
import { atMost } from '../base/time.js';
import { bearerToken, bodyReader } from '../downstream/http.js';
import { Budget } from '../downstream/relay.js';
import { type Authenticate, HttpError, refuse } from '../downstream/streamable.js';
import type { Hooks } from '../gateway/hooks.js';
import { type HookClientName, hookClients } from '../hooks/clients.js';
import { fileUses, type HookAnswer, type HookEvent, hookPhases } from '../hooks/event.js';
import { mapped, parseMap, reportOn } from '../hooks/files.js';
import { machineId } from '../hooks/machine.js';
import { failedAnswer, hookIdLength, isRefusable, isWrite, readEvent, unreadable } from '../hooks/read.js';
import { type HookReport, hookTimes, reportPath } from '../hooks/report.js';
import { claimLimits } from '../ledger/resource.js';
import type { Agent } from '../protocol/call.js';
import { type Limits, limit } from '../protocol/limits.js';

export interface HookRoutesOptions {
  readonly hooks: Hooks;
  readonly authenticate: Authenticate;
  readonly limits: Limits;
}

/** Without a token, an event is read only to tell a write, which is refused, from a read. All strangers share this. */
const strangerBytes = { message_bytes: 2 ** 20, open_bytes: 8 * 2 ** 20 };

const id = z.string().max(hookIdLength);
const digest = z.string().max(64).optional();
const willFail = z.literal(true).optional();
const machine = z.string().regex(/^[\w.:-]{1,64}$/, 'must be up to 64 letters, digits, dots, colons and dashes');
const path = z
  .string()
  .max(claimLimits.nameLength)
  .regex(/^\/[^\0]*$/, 'must be an absolute path')
  .transform((text) => resolve(text));

const reportSchema = z.object({
  format: z.literal(1, 'this gateway reads format 1: use the same release of Ringlock for the hook'),
  step: z.enum(['event', 'recheck']),
  client: z.enum(Object.keys(hookClients) as HookClientName[]),
  scope: id.optional(),
  machine,
  timeoutMs: z.number().positive().max(hookTimes.mostMs),
  phase: z.enum(hookPhases),
  session: id,
  actor: id.min(1),
  tool: id,
  call: id,
  files: z
    .array(
      z.object({
        path,
        use: z.enum(fileUses),
        digest,
        found: digest,
        expected: digest,
        fault: id.optional(),
        willFail,
      }),
    )
    .max(claimLimits.resources)
    .refine((files) => files.length < 2 || files.every(({ use }) => use !== 'read'), 'a read has one file'),
}) satisfies z.ZodType<HookReport>;

const querySchema = z.strictObject({
  scope: id.optional(),
  machine: machine.optional(),
  map: z.union([z.string(), z.array(z.string())]).default([]),
});

function checked<Schema extends z.ZodType>(what: string, schema: Schema, value: unknown): z.output<Schema> {
  const { data, error } = schema.safeParse(value);
  const issue = error?.issues[0];
  if (issue) throw new UserError(`${[what, issue.path.join('.')].filter(Boolean).join(': ')}: ${issue.message}`);
  return data as z.output<Schema>;
}

type Reader = ReturnType<typeof bodyReader>;

function bodyOf(reader: Reader, agent: string, request: IncomingMessage): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    reader(agent, request, (error, body) => (body ? resolve(body) : reject(error)));
  });
}

/** Runs its listeners once the hook has its answer or has stopped waiting: at once, if that has happened. */
function whenOver({ raw }: FastifyReply): (listener: () => void) => void {
  return (listener) => (raw.writableEnded || raw.destroyed ? listener() : void raw.once('close', listener));
}

export interface HookRoutes {
  readonly plugin: FastifyPluginAsync;
  /** Resolves when the hooks that are waiting now have their answers. */
  answered(): Promise<unknown>;
}

export function hookRoutes({ hooks, authenticate, limits }: HookRoutesOptions): HookRoutes {
  const waiting = new Set<Promise<void>>();
  const readBody = bodyReader(limits);
  const readStranger = bodyReader({ ...limits, ...strangerBytes });
  const budget = new Budget(limits);
  const ownMachine = machineId();

  async function agentOf({ headers }: FastifyRequest): Promise<Agent | undefined> {
    const token = bearerToken(headers.authorization);
    return token === undefined ? undefined : authenticate(token);
  }

  async function counted<Value>({ name }: Agent, { length }: Buffer, work: () => Promise<Value>): Promise<Value> {
    if (budget.requestsOf(name) >= limits.open_calls) {
      throw new HttpError(429, `This agent's open hooks would be over ${limit(limits, 'open_calls')}`);
    }
    if (!budget.take(name, length, 1)) throw new HttpError(429, budget.refusal);
    return work().finally(() => budget.giveBack(name, length, 1));
  }

  /** Does what `ringlock hook` does, with the upstream in place of a disk. */
  async function relay(agent: Agent, event: HookEvent, request: FastifyRequest, reply: FastifyReply) {
    const query = checked("the hook's address", querySchema, request.query);
    const maps = [query.map].flat().map(parseMap);
    const files = event.files.map((file) => ({ ...file, path: mapped(file.path, maps) }));
    const isLocal = /^(::ffff:)?127\.|^::1$/.test(request.ip);
    const plain: HookReport = {
      ...event,
      format: 1,
      step: 'event',
      client: 'claude-code',
      scope: query.scope,
      machine: query.machine ?? (isLocal ? ownMachine : request.ip),
      timeoutMs: hookTimes.writeMs,
      files: files.map((file) => reportOn(file, undefined, false)),
    };
    const send = async (report: HookReport) => {
      const texts = await hooks.texts(agent, report);
      const looked = files.map((file, at) => reportOn(file, texts[at], event.phase === 'before'));
      return hooks.take(agent, { ...report, files: looked }, whenOver(reply), request.raw);
    };
    if (!isRefusable(event)) return send(plain);
    const claimed = await hooks.take(agent, plain, whenOver(reply), request.raw);
    return claimed.recheck ? send({ ...plain, step: 'recheck' }) : claimed;
  }

  /** Claude Code takes any status but 2xx for a broken hook, and runs the tool. So every fault is an answer. */
  async function answerClaudeCode(request: FastifyRequest, reply: FastifyReply): Promise<object> {
    const client = hookClients['claude-code'];
    const agent = await agentOf(request).catch(() => undefined);
    const body = await bodyOf(agent ? readBody : readStranger, agent?.name ?? '', request.raw).catch(messageOf);
    const input = typeof body === 'string' ? unreadable(client, body) : readEvent(client, body);
    if ('answer' in input) return client.render(input.answer, input.name);

    const { event } = input;
    const ms = isWrite(event) ? hookTimes.writeMs : hookTimes.passingMs;
    let answer: HookAnswer | undefined;
    try {
      if (!agent) throw new UserError("the hook's bearer token is missing or not valid");
      const relayed = counted(agent, body as Buffer, () => relay(agent, event, request, reply));
      answer = (await atMost(ms, relayed)) ?? failedAnswer(event, `it has not finished in ${ms / 1000} s`);
    } catch (error) {
      answer = failedAnswer(event, messageOf(error));
    }
    return client.render(answer, input.name);
  }

  async function answerCommand(request: FastifyRequest, reply: FastifyReply): Promise<object | undefined> {
    try {
      const agent = await agentOf(request);
      if (!agent) throw new HttpError(401, 'The bearer token is missing or not valid');
      const body = await bodyOf(readBody, agent.name, request.raw);
      const report = checked('The report', reportSchema, JSON.parse(body.toString()));
      return {
        format: 1,
        ...(await counted(agent, body, () => hooks.take(agent, report, whenOver(reply), request.raw))),
      };
    } catch (error) {
      refuse(reply.hijack().raw, error instanceof HttpError ? error : new HttpError(400, messageOf(error)));
      return undefined;
    }
  }

  const plugin: FastifyPluginAsync = async (app) => {
    app.addHook('onRequest', async (_request, reply) => {
      const over: Promise<void> = new Promise<void>(whenOver(reply)).then(() => void waiting.delete(over));
      waiting.add(over);
    });
    // The handlers read the body themselves, once they know whose it is.
    app.removeAllContentTypeParsers();
    app.addContentTypeParser('*', (_request, _payload, done) => done(null));
    app.post(reportPath, answerCommand);
    app.post('/hooks/claude-code', answerClaudeCode);
  };
  return { plugin, answered: () => Promise.all(waiting) };
}
