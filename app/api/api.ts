import type { IncomingHttpHeaders } from 'node:http';
import type { FastifyPluginAsync } from 'fastify';
import * as z from 'zod';
import { bearerToken } from '../downstream/http.js';
import type { Attention } from './attention.js';
import { auditRoutes } from './audit-routes.js';
import { healthRoutes } from './health-routes.js';
import { ledgerRoutes } from './ledger-routes.js';
import { openApi } from './openapi.js';
import { policyRoutes } from './policy-routes.js';
import { reloadRoute } from './reload-route.js';
import { ApiError, type ApiRoute, route, serveRoutes } from './route.js';
import { me } from './schemas.js';
import type { Services } from './services.js';
import { usageRoute } from './usage-route.js';

/** For a stream, whose token was verified when it opened. */
function admits({ stillOperator }: Services, { authorization }: IncomingHttpHeaders): boolean {
  const token = bearerToken(authorization);
  return token !== undefined && stillOperator(token);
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
    usageRoute(services),
    reloadRoute(services.reload),
    route({
      method: 'GET',
      path: '/api/me',
      operationId: 'getMe',
      summary: 'Who the caller is',
      output: me,
      handle: (_, { caller }) => caller,
    }),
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

/** `/api/...` and `/metrics`, for operators alone. */
export function adminApi(services: Services, attention: Attention): FastifyPluginAsync {
  return async (app) => {
    serveRoutes(app, allRoutes(services, attention), async ({ headers }, reply) => {
      reply.headers({ 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' });
      const token = bearerToken(headers.authorization);
      const operator = token === undefined ? undefined : await services.operatorOf(token);
      if (operator) return operator;
      reply.header('www-authenticate', 'Bearer realm="ringlock-admin"');
      throw new ApiError(401, `this needs the admin token or an operator's, sent as "Authorization: Bearer TOKEN"`);
    });
  };
}
