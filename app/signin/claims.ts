import type { JWTPayload } from 'jose';
import { fitsIn } from '../base/text.js';
import type { Agent } from '../protocol/call.js';
import { isObject } from '../protocol/json.js';
import type { OidcSettings } from './settings.js';

const printableName = /^[^\p{C}\p{Zl}\p{Zp}]{1,256}$/u;

/** A claim by its own name, which may be a URL, or else by a path such as `realm_access.roles`. */
function claim(payload: JWTPayload, name: string): unknown {
  const member = (value: unknown, key: string): unknown =>
    typeof value === 'object' && value !== null && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined;
  return member(payload, name) ?? name.split('.').reduce(member, payload);
}

const groupLimits = { count: 1000, bytes: 1024 };

/** A rule that denies a group would be skipped for a token that leaves its groups out, so such a token is refused. */
function groupsIn(payload: JWTPayload, name: string): string[] {
  const [head = name] = name.split('.');
  const elsewhere = payload._claim_names;
  if (isObject(elsewhere) && (Object.hasOwn(elsewhere, name) || Object.hasOwn(elsewhere, head))) {
    throw new Error(`its "${name}" claim is left out and named in _claim_names, as when a user is in too many groups`);
  }
  if (name === 'groups' && payload.hasgroups) throw new Error('it says hasgroups, and so does not list all its groups');
  const steps = name.split('.');
  const parents = steps.slice(1).map((_, at) => claim(payload, steps.slice(0, at + 1).join('.')));
  const value = claim(payload, name);
  const groups: unknown[] = [value ?? []].flat();
  const isCutOff = value === undefined && parents.some((parent) => !isObject(parent ?? {}));
  if (isCutOff || !groups.every((group) => typeof group === 'string')) {
    throw new Error(`its "${name}" claim is not text or a list of texts`);
  }
  if (groups.length > groupLimits.count || !groups.every((group) => fitsIn(group, groupLimits.bytes))) {
    throw new Error(
      `its "${name}" claim has over ${groupLimits.count} groups, or one of over ${groupLimits.bytes} bytes`,
    );
  }
  return groups;
}

const wordsOf = (value: unknown): string[] =>
  [value].flat().flatMap((text) => (typeof text === 'string' ? text.split(' ') : []));

/** Says what a token would need besides, if it does not grant the use of the gateway. */
export function lackOf(payload: JWTPayload, { scopes, roles }: OidcSettings): string | undefined {
  const granted = wordsOf(payload.scope ?? payload.scp).filter(Boolean);
  // Entra ID gives an application that acts for itself roles, and never a scope.
  if (roles && granted.length === 0) {
    const isAssigned = [payload.roles].flat().some((role) => roles.includes(role as string));
    return isAssigned ? undefined : 'it has no scope, and none of the roles in oidc.roles';
  }
  // Entra ID is asked for `api://app/use`, and writes `use`.
  const lacking = scopes.find(
    (scope) => !granted.includes(scope) && !granted.includes(scope.replace(/^\w+:\/\/.*\//, '')),
  );
  if (lacking === undefined) return undefined;
  const hint = granted.length === 0 && payload.roles ? '. It has roles, which count only if oidc.roles lists them' : '';
  return `it lacks the scope ${lacking}${hint}`;
}

/** The agent that a verified token stands for. Throws if it cannot stand for one. */
export function agentOf(
  payload: JWTPayload,
  { agent_claim, groups_claim }: Pick<OidcSettings, 'agent_claim' | 'groups_claim'>,
): Agent {
  const parts = agent_claim.map((name) => {
    const value = claim(payload, name);
    if (typeof value !== 'string' || value === '') throw new Error(`its "${name}" claim is missing, or is not text`);
    if (name === 'email' && String(payload.email_verified) === 'false')
      throw new Error('its email address is not verified');
    // Two different lists of claims must not make one name.
    return agent_claim.length > 1 ? value.replace(/[%:]/g, encodeURIComponent) : value;
  });
  const name = parts.join(':');
  if (!printableName.test(name)) throw new Error("an agent's name is up to 256 printable characters");

  return { name, groups: groups_claim.flatMap((each) => groupsIn(payload, each)) };
}
