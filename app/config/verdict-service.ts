import * as z from 'zod';

const network = z.union(
  [z.ipv4(), z.ipv6(), z.cidrv4(), z.cidrv6()],
  'must be an IP address, or a network such as 192.168.1.0/24',
);

/** The listener for `POST /verdict`. That contract has no authentication, so addresses are all there is. */
export const verdictServiceSettings = z.strictObject({
  host: z.string().min(1).default('127.0.0.1'),
  port: z.int().min(0).max(65535).default(5055),
  allow: z.array(network).min(1, 'must list the addresses that may ask'),
});

export type VerdictServiceSettings = z.output<typeof verdictServiceSettings>;
