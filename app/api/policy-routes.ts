import * as z from 'zod';
import { fingerprint } from '../inventory/definition.js';
import type { Drift } from '../inventory/pins.js';
import { changedSince } from '../ledger/core/seen.js';
import type { Approval } from '../policy/approvals.js';
import { effectOf } from '../policy/effect.js';
import { digestOf } from '../protocol/digest.js';
import type { Json } from '../protocol/json.js';
import { ApiError, type ApiRoute, ChangedError, route } from './route.js';
import { approvalChange, approvals, drift, name, seen } from './schemas.js';
import type { Services } from './services.js';

/** A command that works on a store's own file knows no policy, and has no upstream to read a file from. */
type Parts = Pick<Services, 'approvals' | 'pins'> & Partial<Pick<Services, 'policy' | 'preview'>>;

const done = z.object({ ok: z.literal(true) });
const notWaiting = 'no call waits under that token: it is unknown, has expired or was answered';

const seenIn = (shown: Json): string => digestOf(shown).slice(0, 16);

/** The token stands for the call. A denial that comes in while the question is open is news to whoever answers it. */
const seenOfApproval = ({ token, earlier_denial }: Approval): string => seenIn([token, earlier_denial?.time ?? null]);

function approvalRoutes({ approvals: inbox, preview }: Parts): ApiRoute[] {
  async function changeOf(approval: Approval) {
    const change = await preview?.(approval);
    const ofFile = change && `.${seenIn([change.resource, change.before ?? null, change.is_new ?? null])}`;
    return { ...change, seen: seenOfApproval(approval) + (ofFile ?? '') };
  }

  async function assertUnchanged(token: string, looked: string, decision: string): Promise<void> {
    const approval = await inbox.waiting(token);
    if (!approval) throw new ChangedError(`${changedSince}: the call has expired, or was answered`);
    if (decision === 'deny') return;
    const [ofCall, ofFile] = looked.split('.');
    if (ofCall !== seenOfApproval(approval)) throw new ChangedError(`${changedSince}: a call like it has been denied`);
    if (ofFile !== undefined && (await changeOf(approval)).seen !== looked)
      throw new ChangedError(`${changedSince}: what the call would replace is no longer what was shown`);
  }

  return [
    route({
      method: 'GET',
      path: '/api/approvals',
      operationId: 'listApprovals',
      summary: 'The calls that wait for approval, oldest first',
      output: approvals,
      handle: async () => (await inbox.list()).map((approval) => ({ ...approval, seen: seenOfApproval(approval) })),
    }),
    route({
      method: 'GET',
      path: '/api/approvals/:token/change',
      operationId: 'getApprovalChange',
      summary: 'For a call that writes a whole file: its text at present, read as the agent, and the new text',
      role: 'approver',
      output: approvalChange,
      refusals: { 404: 'It is unknown, has expired or was answered' },
      async handle(_, { params: { token = '' } }) {
        const approval = await inbox.waiting(token);
        if (!approval) throw new ApiError(404, notWaiting);
        return changeOf(approval);
      },
    }),
    route({
      method: 'POST',
      path: '/api/approvals/:token',
      operationId: 'answerApproval',
      summary: 'Approve or deny one call',
      role: 'approver',
      input: z.strictObject({ decision: z.enum(['approve', 'deny']), seen }),
      output: done,
      refusals: { 404: 'It is unknown, has expired or was answered', 409: 'It has changed since you looked' },
      async handle({ decision, seen: looked }, { params: { token = '' }, caller }) {
        if (looked) await assertUnchanged(token, looked, decision);
        if (await inbox.answer(token, decision, caller.name)) return { ok: true as const };
        throw looked ? new ChangedError(`${changedSince}: the call was answered`) : new ApiError(404, notWaiting);
      },
    }),
  ];
}

function driftRoutes({ pins, policy }: Parts): ApiRoute[] {
  function shown(found: Drift) {
    const { upstream, tool, before, after, digest, diff } = found;
    const effect = effectOf(found, policy);
    const looked = seenIn([digest, before ? fingerprint(before) : null, effect]);
    return { upstream, tool, before, after, digest, diff, effect, seen: looked };
  }

  return [
    route({
      method: 'GET',
      path: '/api/drift',
      operationId: 'listDrift',
      summary: 'The tools that differ from their pinned definitions',
      output: drift,
      handle: async () => (await pins.list()).map(shown),
    }),
    route({
      method: 'POST',
      path: '/api/drift/accept',
      operationId: 'acceptDrift',
      summary: 'Pin the definition that was reviewed',
      input: z.strictObject({
        upstream: name,
        tool: name,
        digest: name,
        seen,
        loosen: z.boolean().optional().describe('judge it by its new tier alone, as `effect.loosened` shows'),
      }),
      output: done,
      refusals: { 409: 'It has changed since you looked' },
      async handle({ upstream, tool, digest, seen: looked, loosen }, { caller }) {
        const isAsSeen = (found: Drift): boolean => looked === undefined || shown(found).seen === looked;
        if (await pins.accept(upstream, tool, digest, caller.name, { loosen, isAsSeen })) return { ok: true as const };
        throw new ChangedError(`${changedSince}: it was accepted, or the tool or its policy has changed again`);
      },
    }),
  ];
}

export function policyRoutes(parts: Parts): ApiRoute[] {
  return [...approvalRoutes(parts), ...driftRoutes(parts)];
}
