import { spawnSync } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';
import { storeFile } from '../../store/location.js';
import { type Finding, fault, ok, warning } from './finding.js';

/** Ringlock did not exist before this. */
const earliestMs = Date.UTC(2026, 0, 1);
const toleranceMs = 60_000;
const fix =
  'Let the machine reach a time server, or run "date --set". Holds do not depend on it; certificates are dated by it.';

function lastWriteMs(dataDir: string): number {
  const files = [storeFile(dataDir), `${storeFile(dataDir)}-wal`];
  return Math.max(...files.map((file) => (existsSync(file) ? statSync(file).mtimeMs : 0)));
}

export function checkClock(dataDir: string | undefined): Finding[] {
  const iso = (ms: number): string => new Date(ms).toISOString();
  const now = Date.now();
  if (now < earliestMs) return [fault(`it says ${iso(now)}, so it has not been set`, fix)];
  const written = dataDir === undefined ? 0 : lastWriteMs(dataDir);
  if (now + toleranceMs < written)
    return [fault(`it says ${iso(now)}, but the ledger was written at ${iso(written)}`, fix)];

  const query = ['show', '--property=NTPSynchronized', '--value'];
  const synchronised = spawnSync('timedatectl', query, { encoding: 'utf8', timeout: 30_000 }).stdout?.trim();
  if (synchronised === 'no') return [warning(`it says ${iso(now)}, and is not synchronised`, fix)];
  return [ok(`it says ${iso(now)}${synchronised === 'yes' ? ', and is synchronised' : ''}`)];
}
