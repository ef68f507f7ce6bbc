import * as z from 'zod';
import type { UpstreamSettings } from '../upstream/settings.js';

/** The keys of an upstream that concern least privilege. */
export const upstreamPolicyShape = {
  inventory: z.string().min(1).optional(),
  trust_annotations: z.boolean().optional(),
  /** If false, the schema is checked only for the arguments that a rule constrains. */
  check_schema: z.boolean().optional(),
  max_visible_tools: z.int().min(1).optional(),
  /** Whether drift is caught. By default it is, where there is a policy or an inventory. */
  pin: z.boolean().optional(),
};

export type UpstreamPolicy = Readonly<z.output<z.ZodObject<typeof upstreamPolicyShape>>> &
  Partial<Pick<UpstreamSettings, 'isolation'>>;
