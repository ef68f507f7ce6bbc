import { messageOf } from '../../base/error.js';
import { inArrivalOrder, resultsInOrder } from '../../verifier/software.js';
import { type Arbitration, type Contest, capacity, type SlotClaim } from '../../verifier/verifier.js';
import type { Claim } from '../commands.js';
import { ancestorsOf, overlap } from '../resource.js';
import type { Hold } from '../store.js';
import type { ClaimStatus } from './judge.js';
import type { Context } from './scope.js';

export interface Contender {
  readonly claim: Claim;
  readonly status: ClaimStatus;
}

function overlapsOwn(claim: Claim, earlier: readonly Claim[]): boolean {
  return earlier.some(
    (other) => other.agent === claim.agent && other.wants.some((one) => claim.wants.some((want) => overlap(want, one))),
  );
}

/**
 * Splits claims into those that fit one contest and the rest. An agent's overlapping calls go to different contests,
 * so that the verifier's order cannot swap them.
 */
export function nextContest(claims: readonly Claim[]): { batch: Claim[]; rest: Claim[] } {
  const batch: Claim[] = [];
  const rest: Claim[] = [];
  let slots = 0;
  let slotClaims = 0;
  let full = false;
  for (const claim of claims) {
    if (!full && batch.length > 0 && overlapsOwn(claim, batch)) {
      rest.push(claim);
      continue;
    }
    if (!full) {
      slots += 2 * claim.wants.length;
      for (const { name } of claim.wants) slotClaims += 2 + ancestorsOf(name).length;
      // Slots cannot say what a reservation lets through, so it has a contest of its own.
      full = (claim.reserve ?? batch[0]?.reserve) !== undefined;
      full ||= batch.length === capacity.contenders || slots > capacity.slots || slotClaims > capacity.claims;
    }
    // One claim always fits: alone, it needs only its exclusive slots.
    (full && batch.length > 0 ? rest : batch).push(claim);
  }
  return { batch, rest };
}

/**
 * Turns names into slots. A want takes its name exclusively. If it is a tree it also takes `name/`, which the wants
 * beneath it share. A hold that blocks contenders has a slot of its own, because it does not block its owner.
 */
export function contestOf(contenders: readonly Contender[]): Contest {
  const slots = new Map<string | Hold, number>();
  const exclusive = (key: string | Hold): SlotClaim => {
    if (!slots.has(key)) slots.set(key, slots.size);
    return (slots.get(key) ?? 0) * 2 + 1;
  };
  const held = new Set<SlotClaim>();
  const lists = contenders.map(({ claim, status }) => {
    const list = new Set<SlotClaim>();
    if (status.kind === 'blocked') {
      held.add(exclusive(status.by));
      list.add(exclusive(status.by));
    } else if (status.kind === 'open') {
      for (const { name, tree } of claim.wants) {
        list.add(exclusive(name));
        if (tree) list.add(exclusive(`${name}/`));
      }
    }
    return list;
  });
  // A shared slot matters only if somebody wants it exclusively, and by now all of those have numbers.
  for (const [index, list] of lists.entries()) {
    const contender = contenders[index];
    if (contender?.status.kind !== 'open') continue;
    for (const { name } of contender.claim.wants) {
      for (const ancestor of ancestorsOf(name)) {
        const slot = slots.get(`${ancestor}/`);
        if (slot !== undefined && !list.has(slot * 2 + 1)) list.add(slot * 2);
      }
    }
  }
  return { held: [...held], contenders: lists.map((list) => [...list]) };
}

function agrees(contest: Contest, { order, results }: Arbitration): boolean {
  const count = contest.contenders.length;
  const turns = new Set(order);
  if (order.length !== count || !contest.contenders.every((_, index) => turns.has(index))) return false;
  return resultsInOrder(contest, order).every((result, index) => result === results[index]);
}

/** Has the verifier order the contest, and checks its grants. `refusal` says why nobody may be granted. */
export function arbitrate({ verifier, config }: Context, contest: Contest): Arbitration & { refusal?: string } {
  const without = (fault: string): Arbitration => ({
    ...inArrivalOrder(contest),
    measurement: { source: 'none', fault },
  });
  try {
    const arbitration = verifier.arbitrate(contest);
    if (agrees(contest, arbitration)) return arbitration;
    const refusal = 'the arbitration block and the ledger disagreed on the grants';
    return { ...without(refusal), refusal };
  } catch (error) {
    const fault = messageOf(error);
    return {
      ...without(fault),
      refusal: config.verifierRequired ? `the arbitration block failed: ${fault}` : undefined,
    };
  }
}
