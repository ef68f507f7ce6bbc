import * as z from 'zod';
import { maxSeconds } from '../base/time.js';
import type { LedgerConfig } from './core/scope.js';

const seconds = z.number('must be a number of seconds').min(0).max(maxSeconds);
const rows = z.int().positive();

/** The ledger's keys, at the top level of the configuration. */
export const ledgerShape = {
  grace: seconds.default(600),
  lease: seconds.positive().default(3600),
  unknown_hold: seconds.default(30),
  call_limit: seconds.positive().default(3600),
  ledger: z
    .strictObject({
      max_holds: rows.default(250_000),
      max_onces: rows.default(10_000_000),
      max_history: rows.default(4_000_000),
    })
    .prefault({}),
};

export type LedgerSettings = z.output<z.ZodObject<typeof ledgerShape>>;

export function ledgerConfigOf(
  settings: LedgerSettings & { readonly verifier: { readonly required: boolean } },
): LedgerConfig {
  const { max_holds, max_onces, max_history } = settings.ledger;
  return {
    graceMs: settings.grace * 1000,
    leaseMs: settings.lease * 1000,
    unknownHoldMs: settings.unknown_hold * 1000,
    verifierRequired: settings.verifier.required,
    limits: { holds: max_holds, onces: max_onces, facts: max_history },
  };
}
