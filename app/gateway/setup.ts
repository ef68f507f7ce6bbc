import { UserError } from '../base/error.js';
import { loadConfig } from '../config/load.js';
import type { Config } from '../config/schema.js';
import { loadPolicy, type Policy } from '../policy/policy.js';
import { loadRules, noRules } from '../rules/load.js';
import { agentRootsOf } from '../upstream/settings.js';
import { effective } from '../upstream/upstreams.js';
import type { ScopedRules } from './call-path.js';

/** A configuration with the files that it names, read and checked. */
export interface Setup {
  readonly config: Config;
  readonly policy: Policy | undefined;
  readonly upstreams: ReadonlyMap<string, ScopedRules>;
}

/** `local`: one client owns the upstream, and names belong to the rules' `server`. */
export async function loadArbitration(config: Config, { local = false } = {}): Promise<Setup['upstreams']> {
  const arbitrated = new Map<string, ScopedRules>();
  for (const [name, settings] of Object.entries(config.upstreams)) {
    const {
      rules: source,
      root,
      scope,
      database,
      isolation,
      recheck,
      require_read,
      on_stale = 'refuse',
      turn = 60,
    } = settings;
    const clientRoots = local || isolation !== 'shared';
    const cwdOf = settings.url ? undefined : (agent?: string) => effective(settings, agent).cwd ?? '.';
    const options = { baseDir: config.baseDir, root, agentRoots: agentRootsOf(settings), cwdOf, clientRoots, database };
    if (source === undefined && database) throw new UserError(`upstreams.${name}.database needs rules that read SQL`);
    const rules = source === undefined ? noRules : await loadRules(source, options);
    arbitrated.set(name, {
      rules,
      scope: scope ?? (local ? (rules.server ?? 'local') : name),
      recheck: recheck ?? true,
      requireRead: require_read,
      onStale: on_stale,
      turnMs: on_stale === 'refuse' ? undefined : turn * 1000,
    });
  }
  return arbitrated;
}

export async function loadSetup(file: string): Promise<Setup> {
  const config = loadConfig(file);
  const policy = config.policy === undefined ? undefined : loadPolicy(config.policy);
  return { config, policy, upstreams: await loadArbitration(config) };
}
