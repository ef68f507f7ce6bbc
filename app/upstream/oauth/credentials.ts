import { createHash } from 'node:crypto';
import { existsSync, lchownSync, mkdirSync, readdirSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import { readText } from '../../base/document.js';
import { replaceFile } from '../../base/durable.js';
import { UserError } from '../../base/error.js';

/** Longer than the requests that a holder of the lock makes may take. */
const lockWaitMs = 60_000;
const lockPollMs = 50;

const credentials = z.object({
  format: z.literal(1),
  /** Differs for each sign-in, and stays through its renewals. */
  id: z.string(),
  /** The only server that the tokens go to. */
  url: z.string(),
  grant: z.enum(['authorization_code', 'client_credentials']),
  resource: z.string(),
  /** What was asked for. */
  scope: z.string().optional(),
  /** The only authorisation server that the secrets go to, as it was discovered. */
  issuer: z.string(),
  metadata: z.looseObject({}),
  /** A secret that the configuration has is not copied here. */
  client: z.object({
    client_id: z.string(),
    client_secret: z.string().optional(),
    token_endpoint_auth_method: z.string().optional(),
  }),
  /** Absent once the authorisation server has ended the sign-in. */
  tokens: z
    .object({
      access_token: z.string(),
      refresh_token: z.string().optional(),
      /** Milliseconds since 1970. Without it, the token is used until it is refused. */
      renew_at: z.number().optional(),
    })
    .optional(),
});

export type OAuthCredentials = z.output<typeof credentials>;

/** One sign-in to one upstream, in a private file that the gateway, `login` and `doctor` share. */
export class CredentialsFile {
  readonly path: string;

  constructor(
    private readonly dataDir: string,
    upstream: string,
    agent: string | undefined,
  ) {
    // An identity provider may put any character in an agent's name.
    const isPlain = agent === undefined || /^[\w.@-]{1,64}$/.test(agent);
    const owner = isPlain ? agent : `~${createHash('sha256').update(agent).digest('hex')}`;
    this.path = join(dataDir, 'oauth', `${upstream}${owner === undefined ? '' : `@${owner}`}.json`);
  }

  exists(): boolean {
    return existsSync(this.path);
  }

  text(): string | undefined {
    return this.exists() ? readText(this.path) : undefined;
  }

  parse(text: string | undefined): OAuthCredentials | undefined {
    try {
      return text === undefined ? undefined : credentials.parse(JSON.parse(text));
    } catch {
      // The parser's own message would quote the tokens.
      throw new UserError(`${this.path} is damaged, or from a later Ringlock; "ringlock upstream logout" removes it`);
    }
  }

  write(value: OAuthCredentials): void {
    replaceFile(this.path, `${JSON.stringify(value, null, 2)}\n`);
    this.#handOver(this.path);
  }

  remove(): void {
    rmSync(this.path, { force: true });
  }

  /**
   * Runs `work` while no other process or connection does. A refresh token is often good once, and a second use ends
   * the whole sign-in. The lock is SQLite's, since Node has no `flock`, and so the kernel frees it on any death.
   */
  async locked<Value>(work: () => Value | Promise<Value>): Promise<Value> {
    const { default: Sqlite } = await import('better-sqlite3');
    const file = this.path.replace(/json$/, 'lock');
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    const lock = new Sqlite(file, { timeout: 0 });
    try {
      this.#handOver(dirname(file), file);
      for (let waited = 0; ; waited += lockPollMs) {
        try {
          lock.exec('PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE');
          break;
        } catch (error) {
          if ((error as { code?: string }).code !== 'SQLITE_BUSY' || waited >= lockWaitMs) throw error;
          await sleep(lockPollMs);
        }
      }
      return await work();
    } finally {
      lock.close();
    }
  }

  /** What root writes must stay open to the gateway's user. */
  #handOver(...paths: string[]): void {
    if (process.geteuid?.() !== 0) return;
    const { uid, gid } = statSync(this.dataDir);
    for (const path of paths) lchownSync(path, uid, gid);
  }
}

/** The agent whose sign-in to an upstream was last made or renewed. */
export function lastSignedIn(dataDir: string, upstream: string): string | undefined {
  const folder = join(dataDir, 'oauth');
  const writtenAt = (file: string): number => statSync(join(folder, file)).mtimeMs;
  const [last] = (existsSync(folder) ? readdirSync(folder) : [])
    .filter((file) => file.startsWith(`${upstream}@`) && file.endsWith('.json') && !file.includes('~'))
    .sort((a, b) => writtenAt(b) - writtenAt(a));
  return last?.slice(upstream.length + 1, -'.json'.length);
}

/** A server's address without its password or query, which may be secrets. */
export function canonicalUrl(address: string): string {
  const { origin, pathname } = new URL(address);
  return pathname === '/' ? origin : origin + pathname;
}
