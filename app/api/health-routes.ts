import type { Attention } from './attention.js';
import { intervalMs } from './metrics.js';
import { type ApiRoute, route } from './route.js';
import * as schemas from './schemas.js';
import type { Services } from './services.js';

export function healthRoutes(services: Services, attention: Attention): ApiRoute[] {
  return [
    route({
      method: 'GET',
      path: '/api/attention',
      operationId: 'listAttention',
      summary: 'All that needs a person, at every gateway on the store',
      output: schemas.attention,
      handle: () => attention.list(),
    }),
    route({
      method: 'GET',
      path: '/api/health',
      operationId: 'getHealth',
      summary: "The state of this gateway's upstreams and block, of the audit logs, and of the site's other gateways",
      output: schemas.health.extend({ attention: schemas.attention }),
      handle: () => attention.health(),
    }),
    route({
      method: 'GET',
      path: '/api/activity',
      operationId: 'getActivity',
      summary: 'Calls, refusals and latency over the last ten minutes, of every gateway on the store',
      output: schemas.activity,
      async handle() {
        const intervals = (await services.site?.()?.activity()) ?? services.metrics.activity.recent();
        return { interval_ms: intervalMs, intervals };
      },
    }),
    route({
      method: 'GET',
      path: '/metrics',
      operationId: 'getMetrics',
      summary: 'Prometheus metrics',
      output: 'text/plain; version=0.0.4',
      async handle() {
        const { scrape } = await import('./prometheus.js');
        const health = await attention.health();
        return scrape(services.metrics, health, health.attention.entries);
      },
    }),
  ];
}
