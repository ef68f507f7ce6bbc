import { readFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { parseDocument } from 'yaml';
import { type OperatorEntry, operatorEntry } from '../config/operators.js';
import { type Config, configSchema } from '../config/schema.js';
import { isObject, type Json, member } from '../protocol/json.js';

/** The part of a configuration that says who may come in. */
export type Admission = Pick<Config, 'admin' | 'operators' | 'operator_sign_in' | 'agents' | 'oidc' | 'upstreams'>;

function valueOfYaml(text: string): Json | undefined {
  try {
    const document = parseDocument(text, { merge: true });
    return document.errors.length === 0 ? (document.toJS() as Json) : undefined;
  } catch {
    return undefined;
  }
}

/**
 * What is left of `inForce` after a reload that failed. A credential stays only if the file still has it outside a
 * comment, which can be told even of broken YAML, and has not moved it to another owner. No agent is added, since the
 * policy that was meant for it is not in force. Throws if the file cannot be read.
 */
export function stillListed(inForce: Admission, file: string): Admission {
  // Without its NULs, a file that was saved as UTF-16 can be searched too.
  const text = readFileSync(file, 'utf8').replaceAll('\0', '');
  const uncommented = text.replace(/(?<=^|\s)#.*/g, '').toLowerCase();
  const mentions = (word: string): boolean => uncommented.includes(word.toLowerCase());
  const written = valueOfYaml(text);
  const has = (entry: Json | undefined, hash: string): boolean =>
    JSON.stringify(entry ?? null)
      .toLowerCase()
      .includes(hash);

  const table = member(written, 'agents');
  const lists = (name: string, { token_sha256 }: { token_sha256: string }): boolean =>
    isObject(table) || table === null ? has(member(table, name), token_sha256) : mentions(token_sha256);
  const agents = Object.entries(inForce.agents)
    .filter(([name, agent]) => lists(name, agent))
    .map(
      ([name, { previous, ...agent }]) =>
        [name, previous && lists(name, previous) ? { ...agent, previous } : agent] as const,
    );

  // A new admin token is taken, or nobody could see the alarm.
  const given = member(written, 'admin');
  const next = configSchema('.').shape.admin.safeParse(given).data;
  const isShared = next && has([inForce.agents, inForce.operators], next.token_sha256);
  const hash = inForce.admin?.token_sha256;
  const stays = hash !== undefined && (given === undefined ? mentions(hash) && !has(table, hash) : has(given, hash));

  // A name or an address is matched whole: another issuer, or the address of its keys, may begin with this one.
  const words = new Set(uncommented.split(/[\s"',{}]+/));
  const hasWords = (text: string): boolean =>
    text
      .toLowerCase()
      .split(/[\s"',{}]+/)
      .every((word) => words.has(word));
  const signsIn = (key: 'oidc' | 'operator_sign_in'): boolean => {
    const [section, issuer = ''] = [member(written, key), inForce[key]?.issuer];
    return isObject(section) ? member(section, 'issuer') === issuer : hasWords(issuer);
  };

  // An operator whose entry has changed at all is out, since the change may have been to take a role away.
  const people = member(written, 'operators');
  const isUnchanged = (name: string, entry: OperatorEntry): boolean =>
    isObject(written)
      ? isDeepStrictEqual(operatorEntry.safeParse(member(people, name)).data, entry)
      : Object.values(entry).every(hasWords);
  const operators = Object.entries(inForce.operators).filter(([name, entry]) => isUnchanged(name, entry));

  return {
    operators: Object.fromEntries(operators),
    operator_sign_in: signsIn('operator_sign_in') ? inForce.operator_sign_in : undefined,
    agents: Object.fromEntries(agents),
    admin: (isShared ? undefined : next) ?? (stays ? inForce.admin : undefined),
    oidc: signsIn('oidc') ? inForce.oidc : undefined,
    upstreams: inForce.upstreams,
  };
}
