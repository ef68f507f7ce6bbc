import * as z from 'zod';
import type { Operate } from '../ledger/commands.js';
import { reservedPerAgent } from '../ledger/core/reservations.js';
import { changedSince, seenOf } from '../ledger/core/seen.js';
import { type ListedHold, type ListedOnce, type ListedState, mostCounted, type PageFilter } from '../ledger/store.js';
import { ApiError, type ApiRoute, ChangedError, route } from './route.js';
import { holdState, holds, name, onces, pageSize, seen } from './schemas.js';
import type { Services } from './services.js';
import { searchFor } from './shown-name.js';

const selection = z.strictObject({
  scope: name.optional(),
  prefix: name.optional().describe("only resources that start with this, as shown or by the ledger's name"),
  resource: name.optional().describe('only this resource, likewise'),
  agent: name.optional(),
  limit: pageSize(200),
  offset: z.coerce.number().int().min(0).max(mostCounted).default(0).describe('how many rows to pass over'),
});

const target = z.strictObject({
  scope: name,
  resource: name,
  call: name.optional().describe('act only if it is still this call that has it'),
  seen,
  note: z.string().max(1000).optional().describe('goes into the audit log'),
});

type Target = z.output<typeof target> & { readonly operator: string };

/** Above all that one agent may reserve, with room for its other holds. */
const searchedHolds = 5 * reservedPerAgent;

const logged = z.object({ certificate: z.string().describe("The id of the action's entry") });
const nothingToDo = { 409: 'It has changed since you looked, or is not in a state that allows this' };

function pageFilter({ prefix, resource, ...rest }: z.output<typeof selection>): PageFilter {
  if (prefix && resource) throw new ApiError(400, 'give prefix or resource, and not both');
  const text = resource ?? prefix;
  return { ...rest, names: text === undefined ? undefined : searchFor(text, resource !== undefined) };
}

function shownClaim(row: ListedHold | ListedOnce) {
  const { scope, name: resource, agent, tool, call, since } = row;
  return { scope, resource, agent, tool, call, since, age_ms: Math.max(0, Date.now() - since), seen: seenOf(row) };
}

function shownHold(hold: ListedHold) {
  const { actor, state, kind, reservation } = hold;
  // When its timer ends, an unknown `once` goes on waiting for an operator.
  const remaining_ms = state === 'unknown' && kind === 'once' ? undefined : hold.remaining_ms;
  // A store lists no hold that is set aside.
  const note = reservation?.note || undefined;
  return { ...shownClaim(hold), actor, state: state as ListedState, kind, remaining_ms, note };
}

export function ledgerRoutes(ledger: Services['ledger']): ApiRoute[] {
  async function operate(action: Operate['action'], { resource, ...rest }: Target) {
    const result = await ledger.operate({ action, name: resource, ...rest });
    if (!('problem' in result)) return result;
    const message = `${resource} in ${rest.scope}: ${result.problem}`;
    throw result.problem.startsWith(changedSince) ? new ChangedError(message) : new ApiError(409, message);
  }

  /** Ends a reservation or a turn on each of its resources. One that has ended meanwhile is passed over. */
  async function releaseWhole({ resource, seen: looked, ...rest }: Target) {
    const { scope } = rest;
    const isWhole = ({ state }: ListedHold) => state === 'reserved' || state === 'turn';
    const near = await ledger.holds({ scope, prefix: resource, limit: searchedHolds });
    const named = near.find(
      (hold) =>
        hold.name === resource &&
        isWhole(hold) &&
        (rest.call ?? hold.call) === hold.call &&
        (looked ?? seenOf(hold)) === seenOf(hold),
    );
    if (!named && looked) throw new ChangedError(`${resource} in ${scope}: ${changedSince}`);
    if (!named) throw new ApiError(409, `${resource} in ${scope}: it has no such reservation or turn`);
    const { agent, call } = named;
    const others = (await ledger.holds({ scope, agent, limit: searchedHolds })).filter(
      (hold) => hold.call === call && isWhole(hold) && hold.name !== resource,
    );
    const result = await operate('release', { ...rest, resource, call, seen: looked });
    await Promise.all(others.map((hold) => ledger.operate({ action: 'release', ...rest, name: hold.name, call })));
    return result;
  }

  return [
    route({
      method: 'GET',
      path: '/api/holds',
      operationId: 'listHolds',
      summary: 'Unknown outcomes, then holds that others wait for and their waiters, then the rest, each newest first',
      input: selection.extend({ state: holdState.optional() }),
      output: holds,
      async handle({ state, ...which }) {
        const { rows, totals } = await ledger.pageOfHolds({ ...pageFilter(which), state });
        const total = state ? (totals[state] ?? 0) : Object.values(totals).reduce((sum, count) => sum + count, 0);
        return { holds: rows.map(shownHold), more: which.offset + rows.length < total, total, totals };
      },
    }),
    route({
      method: 'POST',
      path: '/api/holds/release',
      operationId: 'releaseHold',
      summary: 'End a hold that has outlived its call, a reservation or a turn',
      input: target.extend({
        whole: z.boolean().optional().describe('end its reservation or turn on every resource, not only on this one'),
      }),
      output: logged,
      refusals: nothingToDo,
      handle: ({ whole, ...hold }, { caller: { name: operator } }) =>
        whole ? releaseWhole({ ...hold, operator }) : operate('release', { ...hold, operator }),
    }),
    route({
      method: 'POST',
      path: '/api/holds/settle',
      operationId: 'settleUnknown',
      summary: 'Say whether a call with an unknown outcome took effect',
      input: target.extend({ outcome: z.enum(['applied', 'not_applied']) }),
      output: logged,
      refusals: nothingToDo,
      handle: ({ outcome, ...hold }, { caller: { name: operator } }) => operate(outcome, { ...hold, operator }),
    }),
    route({
      method: 'GET',
      path: '/api/once',
      operationId: 'listOnces',
      summary: 'The `once` resources that are spent: unknown outcomes, then the rest, each newest first',
      input: selection.extend({
        outcome: z.literal('unknown').optional().describe('only those that wait to be settled'),
      }),
      output: onces,
      async handle({ outcome, ...which }) {
        const { rows, total, unknown } = await ledger.pageOfOnces({ ...pageFilter(which), unknown: !!outcome });
        const shown = rows.map((once) => ({ ...shownClaim(once), outcome: once.outcome }));
        return { onces: shown, more: which.offset + rows.length < total, total, unknown };
      },
    }),
    route({
      method: 'POST',
      path: '/api/once/reopen',
      operationId: 'reopenOnce',
      summary: 'Let a spent `once` run again',
      input: target,
      output: logged,
      refusals: nothingToDo,
      handle: (once, { caller: { name: operator } }) => operate('reopen', { ...once, operator }),
    }),
  ];
}
