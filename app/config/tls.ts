import * as z from 'zod';

const hostOrAddress = z.union([z.ipv4(), z.ipv6(), z.hostname()], 'must be a host name or an IP address');

/** The keys of `listen` that say how its traffic is protected. `file` is the schema of a path in the configuration. */
export function tlsKeys(file: z.ZodType<string, string>) {
  const own = z.strictObject({ certificate: file, key: file });
  return {
    tls: z.union([z.literal('local-ca'), own], 'must be local-ca, or { certificate: FILE, key: FILE }').optional(),
    tls_names: z.array(hostOrAddress).max(64).default([]),
    allow_plain_http: z.boolean().default(false),
  };
}

export type Listen = z.output<z.ZodObject<ReturnType<typeof tlsKeys>>> & { readonly host: string };
