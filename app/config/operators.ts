import * as z from 'zod';
import { roles } from '../signin/operators.js';
import { agentName, tokenHash } from './tokens.js';

export const operatorName = agentName.refine(
  (name) => name.toLowerCase() !== 'admin',
  "is the log's name for the admin token",
);

/** One person, or one group of the provider's. */
export const operatorEntry = z
  .strictObject({
    role: z.enum(roles, 'must be viewer, approver or admin'),
    token_sha256: tokenHash.optional(),
    sign_in: z.string().min(1).optional(),
    group: z.string().min(1).optional(),
  })
  .refine(
    ({ token_sha256, sign_in, group }) => (group === undefined) !== ((token_sha256 ?? sign_in) === undefined),
    'needs token_sha256 or sign_in for a person, or group alone',
  );

export type OperatorEntry = z.output<typeof operatorEntry>;
