import { homedir } from 'node:os';

/** Fills in a leading `~/`, for a path that no shell has seen. */
export function withHome(path: string): string {
  return path.replace(/^~(?=\/)/, homedir);
}
