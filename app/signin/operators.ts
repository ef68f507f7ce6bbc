/** From the least trusted to the most. Each may do all that the one before it may. */
export const roles = ['viewer', 'approver', 'admin'] as const;

export type Role = (typeof roles)[number];

/** A person at the admin API. */
export interface Operator {
  readonly name: string;
  readonly role: Role;
  /** Wall-clock milliseconds, for a company sign-in. */
  readonly expires?: number;
}

/** The holder of the one admin token, which names no person. */
export const theAdmin: Operator = { name: 'admin', role: 'admin' };

/** An entry of `operators` in the configuration. */
interface Listed {
  readonly role: Role;
  readonly sign_in?: string | undefined;
  readonly group?: string | undefined;
}

/** A person's own entry decides. Otherwise the most trusted of their groups does, and is part of their name. */
export function signedInAs(
  person: { readonly name: string; readonly groups: readonly string[] },
  operators: Readonly<Record<string, Listed>>,
): Operator | undefined {
  const entries = Object.entries(operators);
  const own = entries.find(([, { sign_in }]) => sign_in === person.name);
  if (own) return { name: own[0], role: own[1].role };
  const [best] = entries
    .filter(([, { group }]) => group !== undefined && person.groups.includes(group))
    .sort(([, one], [, other]) => roles.indexOf(other.role) - roles.indexOf(one.role));
  return best && { name: `${best[0]}/${person.name}`, role: best[1].role };
}
