import { resolve } from 'node:path';
import * as z from 'zod';
import { auditSettings } from '../audit/settings.js';
import { secretsIn } from '../base/expanded.js';
import { withHome } from '../base/home.js';
import { listenShape, nameLength } from '../downstream/settings.js';
import { ledgerShape } from '../ledger/settings.js';
import { upstreamPolicyShape } from '../policy/settings.js';
import { limitsSettings } from '../protocol/limits.js';
import { oidcSettings, operatorSignInSettings } from '../signin/settings.js';
import { postgresUrl, storeShape } from '../store/settings.js';
import { authoritySetting, checkUpstream, upstreamName, upstreamShape } from '../upstream/settings.js';
import { verifierSettings } from '../verifier/settings.js';
import { notifySettings } from './notify.js';
import { operatorEntry, operatorName } from './operators.js';
import { secretsKey } from './secrets.js';
import { tlsKeys } from './tls.js';
import { agentName, tokenHash } from './tokens.js';
import { verdictServiceSettings } from './verdict-service.js';

const agent = z.strictObject({
  token_sha256: tokenHash,
  groups: z.array(agentName).default([]),
  /** The token before the last rotation, and when it stops working. */
  previous: z
    .strictObject({
      token_sha256: tokenHash,
      until: z.iso.datetime({ offset: true, error: 'must be a time such as 2030-01-31T12:00:00Z' }),
    })
    .optional(),
});

/** A key with nothing under it, as a file has once its last entry is deleted, is an empty table. */
function table<Value extends z.ZodType>(key: z.ZodString, value: Value) {
  return z
    .record(key, value)
    .nullish()
    .transform((entries) => entries ?? {});
}

/** The configuration file. Relative paths in it start at `baseDir`. */
export function configSchema(baseDir: string) {
  const path = z
    .string()
    .min(1)
    .transform((relative) => resolve(baseDir, relative));
  const homePath = z.string().min(1).transform(withHome).pipe(path);
  const upstream = z
    .strictObject({
      ...upstreamShape,
      ...upstreamPolicyShape,
      ca: authoritySetting(homePath).optional(),
      inventory: homePath.optional(),
      rules: z.string().min(1).transform(withHome).optional(),
      root: homePath.optional(),
      scope: z.string().min(1).max(128).optional(),
      database: postgresUrl().optional(),
      recheck: z.boolean().optional(),
      require_read: z.boolean().optional(),
      on_stale: z.enum(['refuse', 'explain', 'merge']).optional(),
      turn: z.number().positive().max(3600).optional(),
    })
    .superRefine(checkUpstream)
    .transform((settings) => {
      for (const own of Object.values(settings.agents)) if (own.cwd !== undefined) own.cwd = resolve(baseDir, own.cwd);
      const secretArguments = secretsIn([settings, ...Object.values(settings.agents)].flatMap(({ args = [] }) => args));
      return {
        ...settings,
        ...(secretArguments.length > 0 && { secretArguments }),
        cwd: settings.command && resolve(baseDir, settings.cwd ?? '.'),
      };
    });

  return z
    .strictObject({
      format: z.literal(1, 'this Ringlock reads format 1').default(1),
      listen: z.strictObject({ ...listenShape, ...tlsKeys(path) }).prefault({}),
      data_dir: path.prefault('data'),
      ...storeShape,
      verifier: verifierSettings.prefault({}),
      ...ledgerShape,
      actors: z.boolean().default(true),
      name_length: nameLength,
      agent_tools: z.boolean().default(false),
      max_reservation: z.number().positive().max(86_400).default(3600),
      content_bytes: z
        .int()
        .positive()
        .default(32 * 2 ** 20),
      hook_lease: z.number().positive().max(86_400).default(15),
      stop_wait: z.number().min(0).max(86_400).default(60),
      limits: limitsSettings,
      audit: auditSettings,
      log_level: z.enum(['debug', 'info', 'warn', 'error']).default('info'),
      admin: z.strictObject({ token_sha256: tokenHash }).optional(),
      operators: table(operatorName, operatorEntry),
      operator_sign_in: operatorSignInSettings.optional(),
      agents: table(agentName, agent),
      oidc: oidcSettings.optional(),
      policy: path.optional(),
      secrets: secretsKey,
      notify: notifySettings(homePath),
      verdict_service: verdictServiceSettings.optional(),
      launcher: z.array(z.string().min(1)).default([]),
      upstreams: table(upstreamName, upstream),
    })
    .superRefine(({ admin, agents, operators, operator_sign_in }, context) => {
      const owners = new Map(admin ? [[admin.token_sha256, 'the admin']] : []);
      const fault = (message: string, ...path: string[]): void => context.addIssue({ code: 'custom', path, message });
      function claim(hash: string, table: string, name: string, ...keys: string[]): void {
        const owner = owners.get(hash);
        const message = `is also the token of ${owner}; two users of one token cannot be told apart`;
        if (owner) fault(message, table, name, ...keys, 'token_sha256');
        owners.set(hash, name);
      }
      for (const [name, { token_sha256, previous }] of Object.entries(agents)) {
        claim(token_sha256, 'agents', name);
        if (previous) claim(previous.token_sha256, 'agents', name, 'previous');
      }
      const people = new Map<string | undefined, string>();
      for (const [name, { token_sha256, sign_in, group }] of Object.entries(operators)) {
        if (token_sha256) claim(token_sha256, 'operators', name);
        if ((sign_in ?? group) && !operator_sign_in)
          fault('a company sign-in needs operator_sign_in', 'operators', name);
        if (people.has(sign_in)) fault(`is also that of ${people.get(sign_in)}`, 'operators', name, 'sign_in');
        if (sign_in) people.set(sign_in, name);
      }
    });
}

export type Config = z.output<ReturnType<typeof configSchema>> & {
  /** Where its relative paths start. */
  readonly baseDir: string;
  /** A warning for each thing in an upstream that looks like a variable, and is passed on as it is typed. */
  readonly unexpanded?: readonly string[];
};
