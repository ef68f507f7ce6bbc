import type { FastifyPluginAsync } from 'fastify';
import * as z from 'zod';
import type { OperatorSignIn } from '../signin/operator-sign-in.js';
import { ApiError, route, serveRoutes } from './route.js';
import { signedIn, signInOffer, signInStart } from './schemas.js';

/** The steps of an operator's company sign-in, which need no token. docs/sign-in.md has the page's part. */
export function signInApi(current: () => OperatorSignIn | undefined): FastifyPluginAsync {
  function signIn(): OperatorSignIn {
    const configured = current();
    if (!configured) throw new ApiError(404, 'this gateway has no operator_sign_in');
    return configured;
  }

  const routes = [
    route({
      method: 'GET',
      path: '/sign-in',
      operationId: 'getSignIn',
      summary: 'Whether operators can sign in with the company',
      output: signInOffer,
      handle: () => ({ company: current() !== undefined, address: current()?.address }),
    }),
    route({
      method: 'POST',
      path: '/sign-in/start',
      operationId: 'startSignIn',
      summary: 'Where to send the browser',
      role: 'viewer',
      output: signInStart,
      handle: () => signIn().start(),
    }),
    route({
      method: 'POST',
      path: '/sign-in/finish',
      operationId: 'finishSignIn',
      summary: "Exchange the provider's code for a token of the admin API",
      role: 'viewer',
      input: z.strictObject({ code: z.string().min(1).max(16_384), verifier: z.string().regex(/^[\w-]{43}$/) }),
      output: signedIn,
      handle: ({ code, verifier }) => signIn().finish(code, verifier),
    }),
  ];

  return async (app) => {
    serveRoutes(app, routes, (_, reply) => {
      reply.headers({ 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' });
      return { name: 'anyone', role: 'viewer' };
    });
  };
}
