import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { scratchFolder } from '../support/paths.js';
import { serve, writeConfig } from '../support/serve.js';
import { follow } from './follow.js';

/** One gateway for all the tests of a file, since these servers are slow to start. `root` is a folder for them to serve. */
export async function gatewayFor(upstreams: (root: string, folder: string) => object) {
  const { path: folder, remove } = scratchFolder();
  const root = join(folder, 'project');
  mkdirSync(root);
  const gateway = await serve(writeConfig(folder, { upstreams: upstreams(root, folder) }));
  afterAll(async () => {
    await gateway.stop();
    remove();
  });

  async function agent(name: string, upstream: string) {
    const { call, client } = await gateway.agent(name, upstream);
    /** `done`, the reason for a refusal, or `failed` if the server said so. */
    async function outcome(tool: string, args: object) {
      const { isError, verdict } = await call(tool, args);
      return isError ? (verdict?.reason ?? 'failed') : 'done';
    }
    /** Makes a call that must be refused as stale, makes the read that the refusal gives, and calls again. */
    async function followRefusal(tool: string, args: object) {
      const refusal = await call(tool, args);
      if (refusal.verdict?.reason !== 'stale') throw new Error(`not refused as stale: ${refusal.text}`);
      await follow({ call }, refusal);
      return outcome(tool, args);
    }
    return { call, client, outcome, followRefusal };
  }
  return { ...gateway, root, folder, agent };
}
