import { createLog } from '../base/log.js';
import { type Config, configSchema } from '../config/schema.js';
import { serveStdio } from '../downstream/stdio.js';
import { Gateway, type GatewayOptions } from '../gateway/gateway.js';
import { loadArbitration } from '../gateway/setup.js';
import type { Policy } from '../policy/policy.js';
import { digestOf } from '../protocol/digest.js';
import { settingsFor } from '../upstream/settings.js';
import { stopSignal } from './signals.js';

export interface LocalOptions extends Pick<GatewayOptions, 'events' | 'beforeForward'> {
  readonly agent: string;
  /** By default, a name made from the command: gateways share one store, where each server needs pins of its own. */
  readonly upstream?: string | undefined;
  /** Its words are taken as they are. */
  readonly settings: Partial<Config['upstreams'][string]> & { readonly command: string };
  readonly dataDir: string;
  readonly policy?: Policy | undefined;
  /** Top-level keys that flags have set. The rest have their defaults. */
  readonly overrides?: Partial<Config>;
  /** Runs once the store is open, before the first call. */
  readonly prepare?: (gateway: Gateway) => Promise<void>;
}

/** A schema that is used once is quicker to walk than to compile. */
export const defaults: Config = { ...configSchema('.').parse({}, { jitless: true }), baseDir: process.cwd() };

/** One agent on stdio, in front of one upstream. Resolves when the agent has gone and its calls have settled. */
export async function runLocalGateway(options: LocalOptions): Promise<void> {
  const { agent, settings, dataDir, policy, events, beforeForward } = options;
  const upstream = options.upstream ?? `server-${digestOf([settings.command, ...(settings.args ?? [])]).slice(0, 8)}`;
  const given = Object.entries(options.overrides ?? {}).filter(([, value]) => value !== undefined);
  const config: Config = {
    ...defaults,
    ...Object.fromEntries(given),
    data_dir: dataDir,
    upstreams: { [upstream]: { cwd: undefined, ...settingsFor(settings), ...settings } },
  };
  const log = createLog('warn');
  const setup = { config, policy, upstreams: await loadArbitration(config, { local: true }) };
  const gateway = await Gateway.open(setup, { log, local: true, events, beforeForward });
  try {
    await options.prepare?.(gateway);
    const { calls, upstreams } = gateway;
    const served = serveStdio({
      agent: { name: agent, groups: [] },
      upstream,
      upstreams,
      handler: calls,
      actors: gateway.actors,
      tracer: gateway.tracer,
      limits: config.limits,
      log,
    });
    events.on('listChanged', () => served.toolsChanged());
    await Promise.race([served.done, stopSignal()]);
    served.stop();
    await Promise.all([gateway.settle(), served.done]);
  } finally {
    await gateway.close();
  }
}
