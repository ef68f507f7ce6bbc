import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Me } from '../../api/schemas.js';
import { type Role, roles } from '../../signin/operators.js';

export const SignedInAs = createContext<Me | undefined>(undefined);

/** Decides only what is offered. The gateway decides what is allowed. */
export function useMay(): (needed: Role) => boolean {
  const me = useContext(SignedInAs);
  return (needed) => me !== undefined && roles.indexOf(me.role) >= roles.indexOf(needed);
}
