import { hostname } from 'node:os';
import type { Attention } from '../api/attention.js';
import { intervalMs } from '../api/metrics.js';
import type { Services } from '../api/services.js';
import { Site } from '../api/site.js';
import { version } from '../base/package.js';
import type { Gateway } from '../gateway/gateway.js';

/** Begins to tell the other gateways on a PostgreSQL store of this one. Its audit log's name is its identity. */
export async function enterSite(
  gateway: Gateway,
  services: Services,
  attention: Attention,
  port: number,
): Promise<Site> {
  const { records, audit } = gateway.storage;
  const [own] = await audit.status();
  return new Site({
    records,
    alarms: gateway.alarms,
    id: own?.origin ?? '',
    describe() {
      const scopes = [...gateway.setup.upstreams].map(([name, { scope, rules }]) => [name, `${rules.digest} ${scope}`]);
      return { name: `${hostname()}:${port}`, version, arbitration: Object.fromEntries(scopes) };
    },
    faults: async () => (await attention.own()).faults,
    activity: () => services.metrics.activity.recent(),
    intervalMs,
  });
}
