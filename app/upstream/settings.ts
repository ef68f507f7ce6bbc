import * as z from 'zod';
import { readText } from '../base/document.js';
import { messageOf, UserError } from '../base/error.js';
import { expanded, expandedArgument } from '../base/expanded.js';
import { withHome } from '../base/home.js';
import { maxSeconds } from '../base/time.js';
import { legacyVersion, modernVersion } from '../protocol/rpc.js';

/** On `/mcp`, two underscores end the upstream's name, and a tool's name has 64 characters in all. */
export const upstreamName = z
  .string()
  .max(48)
  .regex(/^[a-z\d]+([._-][a-z\d]+)*$/i, 'a name is letters and digits, joined by single dots, dashes or underscores');

const env = z.record(z.string().regex(/^[^=\0]+$/, 'is not the name of a variable'), expanded).default({});

const headers = z
  .record(
    z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, 'is not the name of a header'),
    expanded.pipe(
      z
        .string()
        .trim()
        .regex(/^[\t -~]*$/, 'a header is one line of ASCII'),
    ),
  )
  .default({});

const httpUrl = z.url({ protocol: /^https?$/, error: 'must be an http or https URL' });
const word = expanded.pipe(z.string().trim().min(1));

const proxy = expanded.refine(
  (text) => text === 'env' || httpUrl.safeParse(text).success,
  'must be "env", or an http or https URL such as http://proxy.example:3128',
);

/** Who the gateway is to an authorisation server. With no `client_id`, it registers when someone signs in. */
const oauth = z
  .strictObject({
    grant: z.enum(['authorization_code', 'client_credentials']).default('authorization_code'),
    client_id: word.optional(),
    client_secret: word.optional(),
    /** Words with spaces between them. */
    scope: word.optional(),
    issuer: expanded.pipe(httpUrl).optional(),
    redirect_uri: expanded.pipe(httpUrl).optional(),
  })
  .superRefine(({ grant, client_id, client_secret }, context) => {
    const fault = (key: string, message: string): void => context.addIssue({ code: 'custom', path: [key], message });
    if (grant === 'client_credentials' && !client_secret) fault('grant', 'needs client_id and client_secret');
    if (client_secret && !client_id) fault('client_secret', 'needs client_id');
  });

export type OAuthSettings = z.output<typeof oauth>;

/** What differs for one agent. */
const agentSettings = z.strictObject({
  env,
  headers,
  oauth: oauth.optional(),
  args: z.array(expandedArgument).optional(),
  cwd: expanded.optional(),
  root: z.string().min(1).transform(withHome).optional(),
});

export const upstreamShape = {
  command: expanded.pipe(z.string().min(1)).optional(),
  args: z.array(expandedArgument).default([]),
  env,
  cwd: expanded.optional(),
  url: expanded.pipe(httpUrl).optional(),
  headers,
  proxy: proxy.optional(),
  oauth: oauth.optional(),
  transport: z.enum(['auto', 'stdio', 'http', 'sse']).default('auto'),
  protocol: z.enum(['auto', legacyVersion, modernVersion]).default('auto'),
  isolation: z.enum(['shared', 'agent', 'actor']).default('shared'),
  max_actors: z.int().positive().default(32),
  actor_idle: z.number().positive().max(maxSeconds).default(3600),
  agents: z.record(z.string(), agentSettings).default({}),
  client_roots: z.boolean().default(true),
  apps: z.boolean().default(false),
};

export type UpstreamSettings = Readonly<z.output<z.ZodObject<typeof upstreamShape>>> & {
  /** PEM certificates that an https upstream must chain to, in place of the system's. */
  readonly ca?: string | undefined;
  /** The values of the secrets file that its arguments hold. */
  readonly secretArguments?: string[];
};

/** TLS would pass over a file that holds no certificate, and then blame the server. */
export function authorityIn(file: string): string {
  const pem = readText(file);
  if (pem.includes('-----BEGIN CERTIFICATE-----')) return pem;
  throw new UserError(`${file} is not a certificate in PEM form`);
}

/** The `ca` key. The file is read with the configuration, so that a reload sees a new one. */
export function authoritySetting(file: z.ZodType<string, string>) {
  return file.transform((path, context) => {
    try {
      return authorityIn(path);
    } catch (error) {
      context.addIssue(messageOf(error));
      return z.NEVER;
    }
  });
}

/** Whether the settings fill the header that a token would go in. */
export function hasOwnAuthorization({ url = '', headers }: UpstreamSettings): boolean {
  const hasPassword = URL.canParse(url) && new URL(url).username !== '';
  return hasPassword || Object.keys(headers).some((name) => name.toLowerCase() === 'authorization');
}

/** The rules between the keys of `upstreamShape`, for `superRefine`. */
export function checkUpstream(settings: UpstreamSettings, context: z.RefinementCtx): void {
  const fault = (path: string[], message: string): void => context.addIssue({ code: 'custom', path, message });
  const local = settings.command !== undefined;
  if (local === (settings.url !== undefined)) return fault([], 'needs either command or url, and not both');

  const misplaced = `applies only to an upstream with a ${local ? 'url' : 'command'}`;
  const foreign = local ? 'headers' : 'env';
  for (const key of local ? (['headers', 'ca', 'proxy', 'oauth'] as const) : (['args', 'env', 'cwd'] as const)) {
    if (Object.keys(settings[key] ?? {}).length > 0) fault([key], misplaced);
  }
  if (settings.transport !== 'auto' && local !== (settings.transport === 'stdio')) fault(['transport'], misplaced);
  const twice = 'cannot be used with an Authorization header, or a password in the url';
  if (settings.oauth && hasOwnAuthorization(settings)) fault(['oauth'], twice);
  for (const [agent, own] of Object.entries(settings.agents)) {
    const headers = { ...settings.headers, ...own.headers };
    if (own.oauth && local) fault(['agents', agent, 'oauth'], misplaced);
    else if (own.oauth && hasOwnAuthorization({ ...settings, headers })) fault(['agents', agent, 'oauth'], twice);
    if (settings.isolation === 'shared') fault(['agents', agent], 'needs "isolation: agent" or "isolation: actor"');
    if (Object.keys(own[foreign]).length > 0) fault(['agents', agent, foreign], misplaced);
    for (const key of ['args', 'cwd'] as const) if (!local && own[key]) fault(['agents', agent, key], misplaced);
  }
}

/** An agent's own `args` or `cwd` may give its server other folders, so the upstream's `root` is not for it. */
export function agentRootsOf({ agents }: UpstreamSettings): Map<string, string | undefined> {
  const apart = Object.entries(agents).filter(([, { args, cwd, root }]) => (args ?? cwd ?? root) !== undefined);
  return new Map(apart.map(([agent, { root }]) => [agent, root]));
}

/** The settings of an upstream that is named on the command line. Its words are taken as they are. */
export function settingsFor(given: Partial<UpstreamSettings>): UpstreamSettings {
  return { ...z.object(upstreamShape).parse({}), ...given };
}
