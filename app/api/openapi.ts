import * as z from 'zod';
import { version } from '../base/package.js';
import { type ApiRoute, roleFor } from './route.js';

function jsonSchema(schema: z.ZodType) {
  const { $schema: _dialect, ...rest } = z.toJSONSchema(schema, { io: 'input' });
  return rest;
}

function content(output: z.ZodType | string): object {
  if (typeof output === 'string') return { [output]: { schema: { type: 'string' } } };
  return { 'application/json': { schema: jsonSchema(output) } };
}

function parameters({ method, path, input }: ApiRoute): object[] {
  const inPath = [...path.matchAll(/:(\w+)/g)].map(([, name]) => {
    return { name, in: 'path', required: true, schema: { type: 'string' } };
  });
  const { properties = {}, required = [] } = input && method === 'GET' ? jsonSchema(input) : {};
  const inQuery = Object.entries(properties).map(([name, schema]) => {
    return { name, in: 'query', required: required.includes(name), schema };
  });
  return [...inPath, ...inQuery];
}

function operation(route: ApiRoute): object {
  const refusals = {
    400: 'The request is malformed',
    401: "The token is missing, or is no operator's",
    ...(roleFor(route) !== 'viewer' && { 403: `It needs the role ${roleFor(route)}` }),
    503: 'The store cannot answer',
    ...route.refusals,
  };
  const problem = { 'application/json': { schema: { $ref: '#/components/schemas/Problem' } } };
  return {
    operationId: route.operationId,
    summary: route.summary,
    parameters: parameters(route),
    ...(route.input && route.method === 'POST' && { requestBody: { required: true, content: content(route.input) } }),
    responses: {
      200: { description: 'Success', content: content(route.output) },
      ...Object.fromEntries(
        Object.entries(refusals).map(([status, description]) => [status, { description, content: problem }]),
      ),
    },
  };
}

export function openApi(routes: readonly ApiRoute[]) {
  const paths: Record<string, object> = {};
  for (const route of routes) {
    const path = route.path.replace(/:(\w+)/g, '{$1}');
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: operation(route) };
  }
  return {
    openapi: '3.1.0',
    info: { title: 'Ringlock admin API', version, license: { name: 'Apache-2.0', identifier: 'Apache-2.0' } },
    security: [{ admin: [] }],
    paths,
    components: {
      securitySchemes: { admin: { type: 'http', scheme: 'bearer', description: "The admin token, or an operator's" } },
      schemas: {
        Problem: jsonSchema(
          z.object({
            error: z.string(),
            changed: z.literal(true).optional().describe('It has changed since you looked'),
          }),
        ),
      },
    },
  };
}
