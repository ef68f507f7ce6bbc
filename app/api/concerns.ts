// The wording and the remedy of each thing that needs a person.
import type { Alarm } from '../base/alarms.js';
import type { Pins } from '../inventory/pins.js';
import { seenOf } from '../ledger/core/seen.js';
import type { Ledger } from '../ledger/ledger.js';
import type { ListedHold, ListedOnce } from '../ledger/store.js';
import type { Approvals } from '../policy/approvals.js';
import { digestOf } from '../protocol/digest.js';
import { displayName } from '../rules/names.js';
import type { AttentionList, Concern, Health } from './schemas.js';

/** As many as there can be of approvals, or of drifted tools. */
const listedUnknowns = 1000;

const commands: Partial<Record<string, string>> = { reload: 'ringlock reload', block: 'ringlock block status' };

const keyOf = (kind: Concern['kind'], ...identity: (string | undefined)[]): string =>
  `${kind}:${digestOf(identity.map((part) => part ?? null)).slice(0, 24)}`;

const shellWord = (text: string): string => (/^[\w/:.@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

const linkTo = (view: string, query: Record<string, string>): string =>
  `#/${view}?${new URLSearchParams(query).toString()}`;

/** `identity` tells apart two alarms of one name. */
export function alarmConcern({ name, cause }: Alarm, identity?: string): Concern {
  const command = commands[name] ?? 'ringlock doctor';
  return { key: keyOf('alarm', name, identity), kind: 'alarm', name, message: cause, link: '#/', command };
}

export function upstreamConcerns(upstreams: Health['upstreams']): Concern[] {
  return upstreams.flatMap(({ name: upstream, agent, state, cause, stalled }): Concern[] => {
    const message = state === 'down' ? (cause ?? 'down') : stalled;
    if (message === undefined) return [];
    const name = `upstream ${upstream}${agent ? ` of ${agent}` : ''}`;
    const key = keyOf('upstream', upstream, agent);
    return [{ key, kind: 'upstream', name, message, upstream, agent, link: '#/', command: 'ringlock doctor' }];
  });
}

/** One gateway's fault, as its whole site lists it. `id` outlasts a restart, which a name with a port may not. */
export function onGateway(concern: Concern, { id, name }: { id: string; name: string }): Concern {
  return { ...concern, key: keyOf(concern.kind, concern.key, id), gateway: name };
}

function unknownConcern(row: ListedHold | ListedOnce): Concern {
  const { scope, name: resource, call, agent, tool, since } = row;
  const name = displayName(resource);
  return {
    key: keyOf('unknown', scope, resource, call),
    kind: 'unknown',
    name,
    message: `nobody knows whether ${agent}'s ${tool} took effect; look in the tool, and settle it as applied or not_applied`,
    since,
    agent,
    tool,
    link: linkTo('holds', { scope, resource }),
    command: `ringlock holds settle --scope ${shellWord(scope)} --seen ${seenOf(row)} ${name.startsWith('-') ? '-- ' : ''}${shellWord(name)} OUTCOME`,
  };
}

export interface StoredSources {
  readonly ledger: Pick<Ledger, 'holds' | 'onces'>;
  readonly approvals: Pick<Approvals, 'list'>;
  readonly pins: Pick<Pins, 'list'>;
}

/** A `once` is a hold until `unknown_hold` ends. The holds are read first, so that it is not missed as it moves. */
async function unknownOnces(ledger: StoredSources['ledger']): Promise<AttentionList> {
  const filter = { unknown: true, limit: listedUnknowns + 1 };
  const held = (await ledger.holds(filter)).filter(({ kind }) => kind === 'once');
  const concerns = [...held, ...(await ledger.onces(filter))].map(unknownConcern);
  const distinct = [...new Map(concerns.map((concern) => [concern.key, concern])).values()];
  return { entries: distinct.slice(0, listedUnknowns), more: distinct.length > listedUnknowns };
}

/** What waits in the store, and so is the same at every gateway and after a restart. */
export async function storedConcerns({ ledger, approvals, pins }: StoredSources): Promise<AttentionList> {
  const [unknown, waiting, drifted] = await Promise.all([unknownOnces(ledger), approvals.list(), pins.list()]);
  const asked = waiting.map(({ token, agent, upstream, tool, why, asked: since }): Concern => {
    const [name, message] = [`${tool} on ${upstream}`, `${agent} waits for approval (${why})`];
    const remedy = { link: linkTo('approvals', { token }), command: 'ringlock approvals' };
    return { key: `approval:${token}`, kind: 'approval', name, message, since, agent, upstream, tool, ...remedy };
  });
  const hidden = drifted.map(({ upstream, tool, before, digest }): Concern => {
    const message = `it ${before ? 'has changed' : 'is new'}, and is hidden until an operator accepts it`;
    const [key, name] = [keyOf('drift', upstream, tool, digest), `${tool} on ${upstream}`];
    const remedy = { link: linkTo('drift', { upstream, tool }), command: 'ringlock drift' };
    return { key, kind: 'drift', name, message, upstream, tool, ...remedy };
  });
  return { entries: [...unknown.entries, ...asked, ...hidden], more: unknown.more };
}

/** A waiting approval is the gateway at work. All else is a fault. */
export const isAlarm = ({ kind }: Concern): boolean => kind !== 'approval';

/** On one line. `self` is the gateway that says it, which need not name itself. */
export function lineOf({ gateway, name, message }: Concern, self?: string): string {
  const isPlaced = gateway === undefined || gateway === self || name === `gateway ${gateway}`;
  return `${isPlaced ? '' : `gateway ${gateway}: `}${name}: ${message}`;
}
