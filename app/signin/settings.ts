import * as z from 'zod';
import { expanded } from '../base/expanded.js';

/** Keys and tokens cross this connection, so it is plain only where it does not leave the machine. */
export function isSecure(address: string): boolean {
  const { protocol, hostname } = new URL(address);
  return protocol === 'https:' || (protocol === 'http:' && /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname));
}

const address = z
  .url({ protocol: /^https?$/, error: 'must be an https URL', abort: true })
  .refine(isSecure, 'must be an https URL, unless it is on this machine');

const name = z.string().min(1);

/** One name, or a list of them. */
const names = z.preprocess((value) => (typeof value === 'string' ? [value] : value), z.array(name).min(1));

const gatewayUrl = address
  .refine((url) => !/[?#]/.test(url), 'must have no query or fragment')
  .transform((url) => new URL(url).origin + new URL(url).pathname.replace(/\/+$/, ''))
  .refine((url) => !new URL(url).pathname.endsWith('/mcp'), 'must leave out /mcp, which Ringlock adds itself');

const scopes = z.array(z.string().regex(/^[!#-[\]-~]+$/, 'must be one scope, without spaces or quotes'));

/** The `oidc:` keys of the configuration. */
export const oidcSettings = z.strictObject({
  issuer: address,
  gateway_url: gatewayUrl,
  audience: names.optional(),
  scopes: scopes.default([]),
  roles: names.optional(),
  agent_claim: names.default(['sub']),
  groups_claim: names.default(['groups']),
});

export type OidcSettings = z.output<typeof oidcSettings>;

/** The `operator_sign_in:` keys. They stand apart from `oidc`, which lets everyone at the provider in as an agent. */
export const operatorSignInSettings = z.strictObject({
  issuer: address,
  gateway_url: gatewayUrl,
  client_id: z.string('must be text, in quotes').min(1),
  client_secret: expanded.optional(),
  scopes: scopes.default(['email', 'profile']),
  name_claim: name.default('email'),
  groups_claim: names.default(['groups']),
  session: z.number('must be a number of seconds').positive().max(604_800).default(28_800),
});

export type OperatorSignInSettings = z.output<typeof operatorSignInSettings>;
