import type { IncomingHttpHeaders } from 'node:http';
import { Readable } from 'node:stream';
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import * as z from 'zod';
import { type Operator, type Role, roles } from '../signin/operators.js';

/** A request that is turned down. Its message goes to the client. */
export class ApiError extends Error {
  constructor(
    readonly statusCode: number,
    message: string,
  ) {
    super(message);
  }
}

/** An action on something that is no longer as the operator saw it. */
export class ChangedError extends ApiError {
  constructor(message: string) {
    super(409, message);
  }
}

interface Description {
  readonly method: 'GET' | 'POST';
  /** With fastify's `:name` parameters. */
  readonly path: string;
  readonly operationId: string;
  readonly summary: string;
  /** The least that may use it, if not as `roleFor` has it. */
  readonly role?: Role;
  /** The statuses, beyond the usual ones, with which it refuses. */
  readonly refusals?: Readonly<Record<number, string>>;
}

interface Context {
  readonly caller: Operator;
  readonly params: Readonly<Record<string, string | undefined>>;
  readonly headers: IncomingHttpHeaders;
  /** Aborted when the client goes away or the server closes. */
  readonly signal: AbortSignal;
}

type Body = string | AsyncIterable<string | Buffer>;
type AnswerOf<Output> = Output extends z.ZodType ? z.input<Output> : Body;

export interface ApiRoute<
  Input extends z.ZodObject = z.ZodObject,
  Output extends z.ZodType | string = z.ZodType | string,
> extends Description {
  /** The query of a GET, or the body of a POST. */
  readonly input?: Input;
  /** The schema of a JSON answer, or the media type of any other. */
  readonly output: Output;
  handle(input: z.output<Input>, context: Context): AnswerOf<Output> | Promise<AnswerOf<Output>>;
}

/** Makes the compiler hold a handler to its own schemas. */
export function route<Input extends z.ZodObject, Output extends z.ZodType | string>(
  described: ApiRoute<Input, Output>,
): ApiRoute {
  return described;
}

function checkedInput({ input = z.strictObject({}) }: ApiRoute, given: unknown): Record<string, unknown> {
  const { data, error } = input.safeParse(given);
  if (data) return data;
  throw new ApiError(400, error.issues.map(({ path, message }) => [...path, message].join(': ')).join('; '));
}

export function roleFor({ role, method }: ApiRoute): Role {
  return role ?? (method === 'GET' ? 'viewer' : 'admin');
}

/** Who sent a request. Throws an `ApiError` if it is no operator. */
export type Identify = (request: FastifyRequest, reply: FastifyReply) => Operator | Promise<Operator>;

const bodyLimit = 64 * 1024;

function mount(app: FastifyInstance, described: ApiRoute, identify: Identify, open: Set<AbortController>): void {
  const { method, path, output } = described;
  const needed = roleFor(described);
  const callers = new WeakMap<object, Operator>();
  app.route<{ Params: Record<string, string> }>({
    method,
    url: path,
    bodyLimit,
    exposeHeadRoute: false,
    async onRequest(request, reply) {
      const caller = await identify(request, reply);
      if (roles.indexOf(caller.role) < roles.indexOf(needed))
        throw new ApiError(403, `this needs the role ${needed}, and ${caller.name} has the role ${caller.role}`);
      callers.set(request, caller);
    },
    async handler(request, reply) {
      const { params, headers, query, body } = request;
      const caller = callers.get(request) as Operator;
      const ending = new AbortController();
      open.add(ending);
      reply.raw.once('close', () => {
        open.delete(ending);
        ending.abort();
      });
      const given = checkedInput(described, method === 'GET' ? query : body);
      const answer = await described.handle(given, { caller, params, headers, signal: ending.signal });
      if (typeof output !== 'string') return answer;
      reply.type(`${output}; charset=utf-8`);
      if (typeof answer === 'string') return answer;
      // A connection that outlived its stream would hold up a server that is closing.
      reply.header('connection', 'close');
      return Readable.from(answer as AsyncIterable<unknown>, { objectMode: false });
    },
  });
}

/** The one router: for a gateway's admin API, and for commands that work on a store's own file. */
export function serveRoutes(app: FastifyInstance, routes: readonly ApiRoute[], identify: Identify): void {
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('application/json', { parseAs: 'string' }, app.getDefaultJsonParser('error', 'error'));
  app.setErrorHandler((failure: FastifyError, _, reply) => {
    const { statusCode = 503, message } = failure;
    const changed = failure instanceof ChangedError || undefined;
    const error = statusCode === 415 ? 'send the body with "Content-Type: application/json"' : message;
    return reply.code(statusCode).type('application/json').send({ error, changed });
  });

  const open = new Set<AbortController>();
  app.addHook('preClose', async () => {
    for (const ending of open) ending.abort();
  });
  for (const described of routes) mount(app, described, identify, open);
}
