import { type Command, Option } from 'commander';
import { visible } from '../audit/visible.js';
import { readText } from '../base/document.js';
import { messageOf, UserError } from '../base/error.js';

export interface ClientOptions {
  readonly url: string;
  readonly tokenFile?: string;
  readonly json?: boolean;
}

/** Gives a command the options that reach a running gateway. The token is no option, since `ps` shows those. */
export function withConnection(command: Command): Command {
  return command
    .addOption(new Option('--url <url>', "the gateway's address").env('RINGLOCK_URL').default('http://127.0.0.1:8750'))
    .option('--token-file <file>', "a file that holds the admin token or an operator's (or set RINGLOCK_ADMIN_TOKEN)");
}

/** `withConnection`, and `--json`. */
export function withClient(command: Command): Command {
  return withConnection(command).option('--json', "print the API's answer as JSON");
}

type Query = Readonly<Record<string, string | number | undefined>>;

const answerWithinMs = 30_000;

function adminToken({ tokenFile }: ClientOptions): string {
  const token = (tokenFile ? readText(tokenFile) : process.env.RINGLOCK_ADMIN_TOKEN)?.trim();
  if (!token)
    throw new UserError('no admin token: set RINGLOCK_ADMIN_TOKEN, or name a file that holds it with --token-file');
  if (!/^[!-~]+$/.test(token)) throw new UserError(`${tokenFile ?? 'RINGLOCK_ADMIN_TOKEN'} must hold the token alone`);
  return token;
}

/** Carries one request. It is a POST if it has a body. */
export type Send = (path: string, query: Readonly<Record<string, string>>, body?: object) => Promise<Response>;

function overHttp(options: ClientOptions): Send {
  if (!/^https?:\/\//i.test(options.url) || !URL.canParse(options.url)) {
    throw new UserError(`--url must be an address such as https://ringlock.local:8750, not ${options.url}`);
  }
  const { origin, pathname } = new URL(options.url);
  const authorization = `Bearer ${adminToken(options)}`;
  return async (path, query, body) => {
    const impatience = new AbortController();
    const timer = setTimeout(() => impatience.abort(new Error('no answer')), answerWithinMs);
    try {
      return await fetch(
        `${origin}${pathname.replace(/\/+$/, '')}/api${path}?${new URLSearchParams(query).toString()}`,
        {
          headers: { authorization, ...(body && { 'content-type': 'application/json' }) },
          ...(body && { method: 'POST', body: JSON.stringify(body) }),
          redirect: 'error',
          signal: impatience.signal,
        },
      );
    } catch (error) {
      const cause = messageOf((error as Error).cause ?? error);
      const hint = /certificate/i.test(cause) ? "; set NODE_EXTRA_CA_CERTS to the gateway's CA file" : '';
      throw new UserError(`cannot reach ${origin}: ${cause}${hint}`);
    } finally {
      clearTimeout(timer);
    }
  };
}

/** A request that the gateway turned down, in its own words. */
export class TurnedDown extends UserError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** The admin API. Paths are given without `/api`. A refusal becomes a `UserError`. */
export class AdminClient {
  constructor(
    options: ClientOptions,
    private readonly send: Send = overHttp(options),
  ) {}

  async get<Answer>(path: string, query: Query = {}): Promise<Answer> {
    return (await (await this.#request(path, query)).json()) as Answer;
  }

  async post<Answer>(path: string, body: object = {}): Promise<Answer> {
    return (await (await this.#request(path, {}, body)).json()) as Answer;
  }

  async text(path: string): Promise<string> {
    return (await this.#request(path, {})).text();
  }

  async stream(path: string, query: Query = {}): Promise<ReadableStream<Uint8Array>> {
    return (await this.#request(path, query)).body as ReadableStream<Uint8Array>;
  }

  async #request(path: string, query: Query, body?: object): Promise<Response> {
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const response = await this.send(path, Object.fromEntries(given.map(([name, value]) => [name, `${value}`])), body);
    if (response.ok) return response;
    const { error } = (await response.json().catch(() => ({}))) as { error?: unknown };
    if (typeof error !== 'string') throw new UserError(`the gateway answered ${response.status}`);
    // A bad file has a line for each fault. The indent keeps any line from passing for one of ours.
    throw new TurnedDown(response.status, error.split('\n').map(visible).join('\n  '));
  }
}
