import { type ApiRoute, route } from './route.js';
import { filter, pageSize, usage } from './schemas.js';
import type { Services } from './services.js';
import { Usage } from './usage.js';

const usualPeriodMs = 86_400_000;

export function usageRoute({ audit, ledger }: Services): ApiRoute {
  const figures = new Usage(audit);
  return route({
    method: 'GET',
    path: '/api/usage',
    operationId: 'getUsage',
    summary: 'Calls, refusals and waits by agent and tool, and the most contended resources. By default, of a day',
    input: filter.pick({ since: true, until: true }).extend({ limit: pageSize(50) }),
    output: usage,
    async handle({ until = Date.now(), since = until - usualPeriodMs, limit }) {
      await ledger.auditWriter.drain();
      return figures.report(since, until, limit);
    },
  });
}
