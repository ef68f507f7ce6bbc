import { UserError } from '../base/error.js';
import { postgresUrl } from '../store/settings.js';

/** Commander would quote a value that it refuses, and this one may hold a password. */
export function databaseUrl(text: string | undefined): string | undefined {
  const checked = postgresUrl().optional().safeParse(text);
  if (!checked.success) throw new UserError(`--database: ${checked.error.issues[0]?.message}`);
  return checked.data;
}
