// `doctor`'s check of what needs a person. It gives a gateway's list without the admin API, and without a gateway.
import { type Finding, fault, ok, warning } from '../appliance/doctor/finding.js';
import { messageOf } from '../base/error.js';
import type { Config } from '../config/schema.js';
import { createPolicyState } from '../policy/guard.js';
import { storeFile } from '../store/location.js';
import { glanceAtPostgres } from '../store/postgres/glance.js';
import { glanceAtSqlite } from '../store/sqlite/glance.js';
import { isAlarm, lineOf, storedConcerns } from './concerns.js';
import { readFaults } from './fault-file.js';
import type { Concern } from './schemas.js';

function findingOf(concern: Concern, fix = concern.command): Finding {
  return (isAlarm(concern) ? fault : warning)(lineOf(concern), fix);
}

function reported(dataDir: string): Finding[] {
  const { faults = [], time = 0 } = readFaults(dataDir) ?? {};
  const fix = `The gateway reported this at ${new Date(time).toISOString()}. See its log, and the other checks.`;
  return faults.map((concern) => findingOf(concern, concern.command === 'ringlock doctor' ? fix : undefined));
}

async function stored({ store, data_dir }: Config): Promise<Finding[]> {
  const glance = store ? await glanceAtPostgres(store) : glanceAtSqlite(storeFile(data_dir));
  if (!glance) return [];
  try {
    const ledger = { holds: glance.unknownHolds, onces: glance.unknownOnces };
    const { entries, more } = await storedConcerns({ ledger, ...createPolicyState(glance.records, () => '') });
    const rest = more ? [fault('more outcomes are unknown', 'ringlock once --unknown')] : [];
    return [...entries.map((concern) => findingOf(concern)), ...rest];
  } finally {
    await glance.close();
  }
}

export async function checkAttention(config: Config): Promise<Finding[]> {
  const unread = (error: unknown): Finding[] => [
    warning(
      `not all of the list can be read: ${messageOf(error)}`,
      'See the check of the store, or ask "ringlock status".',
    ),
  ];
  const parts = [async () => reported(config.data_dir), () => stored(config)];
  const findings = (await Promise.all(parts.map((part) => part().catch(unread)))).flat();
  return findings.length > 0 ? findings : [ok('nothing needs a person')];
}
