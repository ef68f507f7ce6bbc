import { homedir } from 'node:os';
import * as z from 'zod';

export type Secrets = Readonly<Record<string, string>>;

/** Those of the configuration that is being parsed. Parsing is synchronous, so there is one at a time. */
let secrets: Secrets = {};

export function withSecrets<Value>(given: Secrets, parse: () => Value): Value {
  const before = secrets;
  secrets = given;
  try {
    return parse();
  } finally {
    secrets = before;
  }
}

/** A variable of the secrets file, or else of the environment. */
export function variable(name: string): string | undefined {
  return [secrets, process.env].find((source) => Object.hasOwn(source, name))?.[name];
}

export function secretsIn(texts: readonly string[]): string[] {
  return Object.values(secrets).filter((secret) => texts.some((text) => text.includes(secret)));
}

const reference = /\$\$\{|\$\{(env:)?([a-z_]\w*)(?::-([^{}]*))?\}/gi;

/**
 * Fills in `${NAME}`, `${env:NAME}`, either with `:-default`, and a leading `~/`. `$${` stands for `${`.
 * An argument may be a shell's script or another machine's path, so there `${NAME:-default}` and `~/` stay as they are.
 */
export function expand(text: string, onUnset: (name: string) => void, isArgument = false): string {
  const home = !isArgument && text.startsWith('~/') ? homedir() : undefined;
  const rest = text.replace(reference, (whole, prefix?: string, name?: string, fallback?: string) => {
    if (name === undefined) return '${';
    if (fallback !== undefined) return isArgument && !prefix ? whole : variable(name) || fallback;
    if (variable(name) === undefined) onUnset(name);
    return variable(name) ?? '';
  });
  return home === undefined ? rest : home + rest.slice(1);
}

function expanding(isArgument: boolean) {
  return z
    .union([z.string(), z.number(), z.boolean()], { error: 'must be text' })
    .transform((value, context) =>
      expand(String(value), (name) => context.addIssue(`the environment variable ${name} is not set`), isArgument),
    )
    .refine((text) => !text.includes('\0'), 'must not contain a NUL character');
}

export const expanded = expanding(false);
export const expandedArgument = expanding(true);

/** What looks like a variable and reaches the server as it is typed, with what to write. No value is quoted. */
export function unexpandedIn(text: string, isArgument: boolean): string[] {
  const rest = text.replaceAll('$${', '');
  const found = [...rest.matchAll(/\$\{([a-z_]\w*):(-?)([\w.-]*)/gi)].flatMap(([, name = '', dash, key = '']) => {
    if (name.toLowerCase() === 'env' && !dash) return [];
    if (dash)
      return isArgument ? [`\${${name}:-…} is left for a shell; write \${env:${name}:-…} to have it filled in`] : [];
    const wanted = key.toUpperCase().replace(/\W/g, '_');
    return [`\${${name}:${key}} is not filled in; write \${${wanted}}, and set that variable`];
  });
  const bare = /^(?:Bearer )?\$([A-Z]+(?:_[A-Z]+)+|HOME|TOKEN)(?:\/|$)/.exec(text)?.[1];
  if (bare) found.push(`$${bare} is not filled in; write \${${bare}}`);
  if (isArgument && text.startsWith('~/')) found.push('~/ is left to the server; write ${HOME}/ to have it filled in');
  return found;
}
