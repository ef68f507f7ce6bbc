import { EventEmitter } from 'node:events';
import { writePranaxisLog } from '../compat/pranaxis/log.js';
import { importState } from '../compat/pranaxis/state-file.js';
import type { Events } from '../gateway/events.js';
import { loadPolicy } from '../policy/policy.js';
import { databaseUrl } from './database-url.js';
import { defaults, runLocalGateway } from './local.js';
import { dataDirOf } from './local-files.js';

export interface ProxyFlags {
  readonly agentId: string;
  readonly rules: string;
  readonly verifier: 'stub' | 'fam' | 'software' | 'sim' | 'rtl' | 'hardware';
  readonly famEndpoint?: string;
  readonly verifierTimeout: number;
  readonly grace: number;
  readonly stateFile: string;
  readonly logFile: string;
  readonly lease?: number;
  readonly unknownHold?: number;
  readonly callLimit?: number;
  readonly scope?: string;
  readonly root?: string;
  readonly database?: string;
  readonly policy?: string;
  readonly requireRead?: boolean;
  readonly onStale?: 'refuse' | 'explain' | 'merge';
  readonly turn?: number;
  readonly agentTools?: boolean;
}

export async function runProxy([command, ...args]: [string, ...string[]], options: ProxyFlags): Promise<void> {
  const { verifier: kind, famEndpoint, rules, scope, root, stateFile } = options;
  const beforeForward =
    kind === 'fam' && famEndpoint
      ? (await import('../compat/pranaxis/fam-client.js')).famClient(famEndpoint, options.verifierTimeout)
      : undefined;
  const policy = options.policy === undefined ? undefined : loadPolicy(options.policy);
  const events: Events = new EventEmitter();
  writePranaxisLog(events, options.logFile, defaults.audit);
  await runLocalGateway({
    agent: options.agentId,
    settings: {
      command,
      args,
      rules,
      scope,
      root,
      database: databaseUrl(options.database),
      require_read: options.requireRead,
      on_stale: options.onStale,
      turn: options.turn,
    },
    dataDir: dataDirOf(stateFile),
    policy,
    overrides: {
      verifier: { ...defaults.verifier, kind: kind === 'stub' ? 'software' : kind },
      grace: options.grace,
      lease: options.lease,
      unknown_hold: options.unknownHold,
      call_limit: options.callLimit,
      agent_tools: options.agentTools,
    },
    events,
    beforeForward,
    async prepare({ setup, storage }) {
      for (const target of setup.upstreams.values()) await importState(stateFile, target, storage, options.grace);
    },
  });
}
