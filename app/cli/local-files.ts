// Where local mode keeps its files.
import { existsSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { withHome } from '../base/home.js';

/** `ross_demo_YYYYMMDD.jsonl`, by the local date. */
export function defaultLogFile(now = new Date()): string {
  return `ross_demo_${now.getFullYear() * 10_000 + (now.getMonth() + 1) * 100 + now.getDate()}.jsonl`;
}

/** Where Pranaxis keeps its state, and so where local gateways find each other. */
export const defaultStateFile = join(homedir(), '.pranaxis_mcp_versions.json');

/** The data folder that goes with a state file. Every spelling of the file gives the same one. */
export function dataDirOf(stateFile = defaultStateFile): string {
  // MCP clients start a gateway without a shell, and a `~` left as it is would give each working folder its own ledger.
  const file = resolve(withHome(stateFile));
  return `${existsSync(file) ? realpathSync(file) : file}.ringlock`;
}
