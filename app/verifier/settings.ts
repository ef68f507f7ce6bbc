import * as z from 'zod';
import { block } from './registers.generated.js';

export const verifierSettings = z
  .strictObject({
    kind: z.enum(['software', 'sim', 'rtl', 'hardware', 'fam']).default('software'),
    /** Refuse writes while the block fails, instead of taking them in arrival order. */
    required: z.boolean().default(false),
    endpoint: z.url({ protocol: /^https?$/ }).optional(),
    /** Seconds to wait for `endpoint`. */
    timeout: z.number().positive().max(600).default(8),
    /** A UIO device's name, or the absolute path of something to map. */
    device: z.string().min(1).default(block.uioName),
    /** Seconds to wait for the block to answer. */
    round_timeout: z.number().positive().max(60).default(0.1),
    /** How far a ring may stray from its calibrated frequency. */
    tolerance_percent: z.number().positive().max(50).default(5),
    /** Makes the simulated jitter repeatable. */
    seed: z.uint32().optional(),
    /** Lets `ring-faults.yaml` in the data folder break simulated rings. */
    fault_injection: z.boolean().default(false),
  })
  .superRefine((settings, context) => {
    const refuse = (key: string, message: string): void => context.addIssue({ code: 'custom', path: [key], message });
    if (settings.kind === 'fam' && !settings.endpoint) refuse('endpoint', 'is required for the kind fam');
    if (settings.kind === 'sim' || settings.kind === 'rtl') return;
    if (settings.seed !== undefined) refuse('seed', 'is only for the kinds sim and rtl');
    if (settings.fault_injection) refuse('fault_injection', 'is only for the kinds sim and rtl');
  });

export type VerifierSettings = z.output<typeof verifierSettings>;
