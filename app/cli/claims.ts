import type { Command } from 'commander';
import type { HoldList, OnceList } from '../api/schemas.js';
import { closest } from '../api/shown-name.js';
import { visible } from '../audit/visible.js';
import { UserError } from '../base/error.js';
import { type AdminClient, type ClientOptions, withClient } from './admin-client.js';
import { type StoreOptions, usingApi, withStore } from './offline.js';
import { printAnswer } from './terminal.js';

export interface ClaimOptions extends ClientOptions, StoreOptions {
  readonly scope?: string;
  readonly agent?: string;
  readonly limit?: string;
  readonly offset?: string;
  readonly seen?: string;
  readonly note?: string;
  readonly whole?: boolean;
}

type Listed = HoldList['holds'][number] | OnceList['onces'][number];

export function listingCommand(parent: Command): Command {
  return withStore(withClient(parent.command('list [prefix]', { isDefault: true })))
    .option('--scope <scope>', 'only in this scope')
    .option('--agent <name>', "only this agent's")
    .option('--limit <count>', 'at most this many, up to 1000', '200')
    .option('--offset <count>', 'pass over this many');
}

export function actionCommand(parent: Command, name: string): Command {
  return withStore(withClient(parent.command(`${name} <resource>`)))
    .option('--scope <scope>', 'needed only if several scopes have that resource')
    .option('--seen <value>', 'act only if it is still as it was listed with this SEEN')
    .option('--note <text>', 'a reason, for the audit log');
}

/** The claim on `resource`, which is the ledger's name or one that was shown. */
async function claimOn(
  api: AdminClient,
  resource: string,
  { scope, seen }: ClaimOptions,
  states: readonly string[],
): Promise<Listed> {
  const query = { scope, resource, limit: 1000 };
  const { holds } = await api.get<HoldList>('/holds', query);
  const { onces } = await api.get<OnceList>('/once', query);
  const claims = [...holds.filter(({ state }) => state !== 'waiting'), ...onces];
  const asSeen = claims.filter((claim) => claim.seen === seen);
  const found = closest(resource, asSeen.length > 0 ? asSeen : claims);
  const places = new Set(found.map((claim) => `${claim.resource} --scope ${claim.scope}`));
  if (places.size > 1) throw new UserError(visible(`say which one: ${[...places].join(', or ')}`));
  const meant = found.find((claim) => states.includes('state' in claim ? claim.state : claim.outcome)) ?? found[0];
  if (meant) return meant;
  throw new UserError(visible(`${resource} has no hold, unknown outcome or spent once${scope ? ` in ${scope}` : ''}`));
}

/** Says which rows of how many were printed, unless that was all. */
export function printPaging({ more, total }: HoldList | OnceList, shown: number, options: ClaimOptions): void {
  const offset = Number(options.offset ?? 0);
  if (more)
    console.error(`These are ${offset + 1} to ${offset + shown} of ${total}. For more: --offset ${offset + shown}`);
  else if (shown === 0 && total > 0) console.error(`There are only ${total}, so --offset passes them all.`);
}

interface ClaimAction {
  readonly path: string;
  readonly done: string;
  readonly outcome?: string;
  /** Those that it acts on. A resource may have several claims, as when its reservation's holder is writing. */
  readonly states?: readonly string[];
}

export function act(resource: string, options: ClaimOptions, action: ClaimAction) {
  return usingApi(options, 'ledger', async (api) => {
    const claim = await claimOn(api, resource, options, action.states ?? []);
    const body = {
      scope: claim.scope,
      resource: claim.resource,
      seen: options.seen ?? claim.seen,
      note: options.note,
      outcome: action.outcome,
      whole: options.whole,
    };
    printAnswer(options, await api.post<{ certificate: string }>(action.path, body), ({ certificate }) => {
      const what = options.whole ? `${resource} and all that went with it` : resource;
      console.log(visible(`${action.done} ${what}, which ${claim.agent} had taken. Certificate: ${certificate}`));
    });
  });
}
