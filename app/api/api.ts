import type { IncomingHttpHeaders } from 'node:http';
import type { FastifyPluginAsync } from 'fastify';
import { z } from 'zod';
import { bearerToken } from '../downstream/http.js';
import type { Attention } from './attention.js';
import { auditRoutes } from './audit-routes.js';
import { healthRoutes } from './health-routes.js';
import { openApi } from './openapi.js';
import { ledgerRoutes, policyRoutes } from './operator-routes.js';
import { reloadRoute } from './reload-route.js';
import { ApiError, type ApiRoute, route, serveRoutes } from './route.js';
import type { Services } from './services.js';

function admits({ isAdmin }: Services, { authorization }: IncomingHttpHeaders): boolean {
  const token = bearerToken(authorization);
  return token !== undefined && isAdmin(token);
}

function allRoutes(services: Services, attention: Attention): ApiRoute[] {
  const routes: ApiRoute[] = [
    ...auditRoutes({
      audit: services.audit,
      flush: () => services.ledger.auditWriter.drain(),
      admits: (headers) => admits(services, headers),
    }),
    ...ledgerRoutes(services.ledger),
    ...policyRoutes(services),
    ...healthRoutes(services, attention),
    reloadRoute(services.reload),
    route({
      method: 'GET',
      path: '/api/openapi.json',
      operationId: 'getOpenApi',
      summary: 'This document',
      output: z.object({ openapi: z.string() }),
      handle: () => openApi(routes),
    }),
  ];
  return routes;
}

/** `/api/...` and `/metrics`, all behind the admin token. */
export function adminApi(services: Services, attention: Attention): FastifyPluginAsync {
  return async (app) => {
    app.addHook('onRequest', async ({ headers }, reply) => {
      reply.headers({ 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' });
      if (admits(services, headers)) return;
      reply.header('www-authenticate', 'Bearer realm="ringlock-admin"');
      throw new ApiError(401, 'this needs the admin token, sent as "Authorization: Bearer TOKEN"');
    });
    serveRoutes(app, allRoutes(services, attention));
  };
}
