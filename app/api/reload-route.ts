import * as z from 'zod';
import { ApiError, type ApiRoute, route } from './route.js';

const reloaded = z.object({
  file: z.string().describe('The configuration'),
  warnings: z.array(z.string()).describe('What needs a restart, or is left unprotected'),
});

export type Reloaded = z.output<typeof reloaded>;

/** Reads the gateway's files again. Never rejects. */
export type Reload = () => Promise<Reloaded | { readonly error: string }>;

export function reloadRoute(reload: Reload): ApiRoute {
  return route({
    method: 'POST',
    path: '/api/reload',
    operationId: 'reload',
    summary: "Read this gateway's configuration, rules and policy again, as SIGHUP does",
    output: reloaded,
    refusals: { 409: 'A file is bad, or the gateway is stopping. The old configuration stays in force' },
    async handle() {
      const outcome = await reload();
      if ('error' in outcome) throw new ApiError(409, outcome.error);
      return outcome;
    },
  });
}
