// A round judges only the waiters that may be able to go, and reads only the head of a queue.
import { afterEach, expect, test, vi } from 'vitest';
import { type Claim, settlement } from '../../app/ledger/commands.js';
import { Holds } from '../../app/ledger/core/holds.js';
import * as judge from '../../app/ledger/core/judge.js';
import { SqliteLedger } from '../../app/store/sqlite/ledger.js';
import { Random } from '../simulation/random.js';
import { BenchTop } from './bench-top.js';

/** Time moves in whole ages and everything ends in the middle of one, so nothing ends while a poll is awaited. */
const age = 1e6;
const ages = (count: number) => (count + 0.5) * age;
const pollMs = 200;

const want = (name: string, more = {}) => ({ name, hold: 'call', tree: true, check: 'none', changes: true, ...more });

class Crowd {
  readonly top = new BenchTop();
  readonly running: Claim[] = [];
  readonly waiting = new Map<Claim, () => void>();
  /** The calls that have been granted, in order. */
  readonly granted: string[] = [];
  /** The reason of each refusal, or `reserved`. */
  readonly refusals: string[] = [];
  #calls = 0;

  static async gather() {
    const crowd = new Crowd();
    const limits = { holds: 1e5, onces: 1e5, facts: 1e5 };
    Object.assign(crowd.top.config, { graceMs: ages(1), leaseMs: ages(3), unknownHoldMs: ages(0), limits });
    await crowd.top.start();
    return crowd;
  }

  claim(agent: string, wants: object[], more = {}) {
    const { ledger, clock } = this.top;
    const call = `call-${++this.#calls}`;
    const about = { type: 'claim', call, scope: 's', agent, upstream: 'u', tool: 't', argumentsDigest: call };
    const claim = { ...about, arrived: clock.now(), wants, observed: [], waitMs: ages(50), ...more } as Claim;
    void ledger
      .claim(claim, (abandon) => this.waiting.set(claim, abandon))
      .then((decision) => {
        const { kind } = decision;
        if (kind === 'deny') this.refusals.push(decision.hold === 'reserved' ? 'reserved' : decision.reason);
        this.waiting.delete(claim);
        if (kind === 'grant') this.granted.push(call);
        if (kind === 'grant' && !claim.reserve) this.running.push(claim);
      });
    return call;
  }

  settle(at: number, outcome = 'success') {
    for (const claim of this.running.splice(at, 1))
      void this.top.ledger.run({ ...settlement(claim, claim.wants, outcome), turnMs: claim.turnMs });
  }

  /** Where each waiter for several resources queues. */
  async places() {
    const several = [...this.waiting.keys()].filter(({ wants }) => wants.length > 1).map(({ call }) => call);
    return (await this.top.ledger.holds({ limit: 1e5 })).filter(({ call }) => several.includes(call));
  }

  /** Long enough for every batch to be sent and every poll to be made. */
  async rest() {
    for (let count = 0; count < 4; count++) await this.top.pass(pollMs);
  }
}

function play(crowd: Crowd, random: Random) {
  const { ledger } = crowd.top;
  const [agent, scope] = [random.pick(['a', 'b', 'c', 'd', 'e']), 's'];
  const names = ['p', 'p/x', 'p/x', 'p/x', 'p/x', 'p/y', 'q', 'q'];
  const claim = () => {
    const check = random.pick(['none', 'none', 'observed']);
    const terms = { hold: random.pick(['call', 'call', 'call', 'release']), check, changes: random.chance(0.9) };
    const wanted = new Set([random.pick(names), ...(random.chance(0.2) ? [random.pick(names)] : [])]);
    const wants = [...wanted].map((name) => want(name, { ...terms, tree: random.chance(0.9) }));
    const reserve = { note: '', upstream: 'u', groups: [], leaseMs: ages(1), mostMs: ages(2) };
    crowd.claim(agent, wants, {
      actor: random.pick([undefined, undefined, 'helper']),
      observed: wants.map(() => ledger.newest(scope)),
      waitMs: random.pick([0, ages(1), ages(9), ages(9), ages(9)]),
      loadsOwn: true,
      ...(random.chance(0.05) ? { reserve } : { turnMs: random.chance(0.5) ? ages(0) : undefined }),
    });
  };
  const settle = () =>
    crowd.settle(random.integer(0, crowd.running.length - 1), random.chance(0.05) ? 'unknown' : 'success');
  const complete = () => ledger.run({ type: 'complete', scope, agent, call: '', names, sent: ledger.newest(scope) });
  const rarely = [
    complete,
    () => ledger.run({ type: 'move-on', scope, agent }),
    () => ledger.run({ type: 'unreserve', scope, agent }),
    () => ledger.run({ type: 'end-turns', scope, agent }),
    () => ledger.operate({ scope, name: random.pick(names), action: 'release' }),
    () => random.pick([...crowd.waiting.values()])?.(),
    () => crowd.top.pass(age),
  ];
  void random.pick<() => unknown>([claim, claim, claim, settle, settle, random.pick(rarely)])();
}

afterEach(() => vi.restoreAllMocks());

test('a look at every waiter grants none that the rounds had left out', { timeout: 600_000 }, async () => {
  let longest = 0;
  for (let seed = 1; seed <= (process.env.RINGLOCK_FULL ? 1500 : 40); seed++) {
    const [crowd, random] = [await Crowd.gather(), new Random(seed)];
    for (let move = 0; move < 60; move++) {
      for (let together = random.integer(0, 3); together >= 0; together--) play(crowd, random);
      await crowd.rest();
      longest = Math.max(longest, crowd.waiting.size);
      if (random.chance(0.6)) continue;
      const [granted, refused, before] = [crowd.granted.length, crowd.refusals.length, await crowd.places()];
      crowd.top.raiseRevisions();
      await crowd.rest();
      expect(crowd.refusals.slice(refused), `seed ${seed}, move ${move}`).not.toContain('unknown');
      expect(crowd.refusals.slice(refused), `seed ${seed}, move ${move}`).not.toContain('reserved');
      // A waiter that two holds keep out may queue behind either. Those who came later were right to wait for it.
      const moved = (await crowd.places()).some(({ call, name }) => {
        const was = before.filter((row) => row.call === call);
        return was.length > 0 && was.every((row) => row.name !== name);
      });
      if (!moved) expect(crowd.granted.slice(granted), `seed ${seed}, move ${move}`).toEqual([]);
    }
  }
  expect(longest).toBeGreaterThan(20);
});

/** A call that runs on `hot`, with this many queued behind it. */
async function queueOf(length: number, agentOf: (at: number) => string, more = {}) {
  const crowd = await Crowd.gather();
  const calls = [];
  for (let at = 0; at <= length; at++) {
    calls.push(crowd.claim(agentOf(at), [want('items/hot')], more));
    await crowd.top.pass();
  }
  await crowd.rest();
  return { crowd, calls };
}

test.each([
  ['of many agents', (at: number) => `agent-${at % 7}`, {}],
  ["of one agent's calls that may not wait for others", () => 'a', { waitMs: 0 }],
])('a queue %s is served in order, with a few looks for each waiter', async (_, agentOf, more) => {
  const { crowd, calls } = await queueOf(200, agentOf, more);
  const [judged, read] = [vi.spyOn(judge, 'statusOf'), vi.spyOn(Holds.prototype, 'get')];
  while (crowd.running.length > 0) {
    crowd.settle(0);
    await crowd.top.pass(2);
    await crowd.top.pass(2);
  }
  expect(crowd.granted).toEqual(calls);
  expect(judged.mock.calls.length).toSatisfy((count) => count >= 200 && count <= 2 * 200);
  expect(read.mock.calls.length).toBeLessThan(20 * 200);
});

test('a hand-over is one round, though its outcome arrives while another claim is joining the queue', async () => {
  const { crowd, calls } = await queueOf(5, (at) => `agent-${at}`);
  let commit = () => {};
  const rounds = vi.spyOn(SqliteLedger.prototype, 'round').mockImplementationOnce(async function (...asked) {
    await new Promise((resolve) => (commit = resolve));
    return this.round(...asked);
  });
  crowd.claim('latecomer', [want('items/hot')]);
  await crowd.rest();
  crowd.settle(0);
  await crowd.rest();
  rounds.mockClear();
  commit();
  await crowd.rest();
  expect(crowd.granted).toEqual(calls.slice(0, 2));
  expect(rounds).toHaveBeenCalledTimes(2);
});

test('a write beside a queue judges none of its waiters', async () => {
  const { crowd } = await queueOf(50, (at) => `agent-${at}`);
  const judged = vi.spyOn(judge, 'statusOf');
  const call = crowd.claim('a', [want('items/other')]);
  await crowd.rest();
  crowd.settle(1);
  await crowd.rest();
  expect(judged.mock.calls.map(([, claim]) => claim.call)).toEqual([call]);
});

test("an agent's calls that may not wait keep their order across names, though the first are refused", async () => {
  const crowd = await Crowd.gather();
  crowd.claim('b', [want('p')]);
  await crowd.rest();
  crowd.settle(0);
  await crowd.rest();
  crowd.claim('a', [want('p')], { waitMs: 0 });
  await crowd.rest();
  for (let count = 0; count < 4; count++) crowd.claim('a', [want('p', { check: 'observed' })], { waitMs: 0 });
  const first = crowd.claim('a', [want('p')], { waitMs: 0 });
  crowd.claim('a', [want('p/x')], { waitMs: 0 });
  await crowd.rest();
  crowd.settle(0);
  await crowd.rest();
  expect(crowd.running.map(({ call }) => call)).toEqual([first]);
});

test("an agent's new call does not overtake its waiter, when those ahead of that one leave in the same round", async () => {
  const crowd = await Crowd.gather();
  const calls = [0, 1, 2, 3].map(() => crowd.claim('a', [want('p')], { waitMs: 0 }));
  await crowd.rest();
  for (const cancel of [...crowd.waiting.values()].slice(0, 2)) cancel();
  crowd.settle(0);
  crowd.claim('a', [want('p')], { waitMs: 0 });
  await crowd.rest();
  expect(crowd.granted).toEqual([calls[0], calls[3]]);
});

test("a holder's new call passes others' waiters, and not its own", async () => {
  const crowd = await Crowd.gather();
  const calls = [];
  for (const agent of ['a', 'b', 'c', 'a']) {
    calls.push(crowd.claim(agent, [want('p', { hold: 'release' })]));
    await crowd.rest();
  }
  crowd.settle(0);
  crowd.claim('a', [want('p', { hold: 'release' })]);
  await crowd.rest();
  expect(crowd.granted).toEqual([calls[0], calls[3]]);
});

test('a waiter is refused at once by an unknown outcome on a resource that it does not queue for', async () => {
  const { crowd } = await queueOf(0, () => 'a');
  crowd.claim('b', [want('other')]);
  await crowd.rest();
  crowd.claim('c', [want('items/hot'), want('other')]);
  await crowd.rest();
  expect(crowd.waiting.size).toBe(1);
  crowd.settle(1, 'unknown');
  await crowd.rest();
  expect(crowd.waiting.size).toBe(0);
});

test("a waiter is refused at once by another's reservation, though its holder's calls stand before it", async () => {
  const crowd = await Crowd.gather();
  for (const [agent, name] of ['b p/x', 'a p', 'a p', 'c p'].map((each) => each.split(' '))) {
    crowd.claim(agent, [want(name)]);
    await crowd.rest();
  }
  const reserve = { note: '', upstream: 'u', groups: [], leaseMs: ages(1), mostMs: ages(2) };
  crowd.claim('a', [want('p/y')], { reserve, waitMs: 0 });
  await crowd.rest();
  expect([...crowd.waiting.keys()].map(({ agent }) => agent)).toEqual(['a', 'a']);
});

test("a waiter's time runs out while the store takes rounds and cannot be polled", async () => {
  const { crowd } = await queueOf(1, (at) => `agent-${at}`, { waitMs: ages(0) });
  vi.spyOn(SqliteLedger.prototype, 'poll').mockImplementation(() => {
    throw new Error('no poll');
  });
  await crowd.top.pass(age);
  await crowd.rest();
  expect(crowd.waiting.size).toBe(0);
});

test("one agent's flood leaves room for another's claim in the first round", async () => {
  const crowd = await Crowd.gather();
  for (let at = 0; at < 500; at++) crowd.claim('greedy', [want(`items/${at}`)]);
  const modest = crowd.claim('modest', [want('items/mine')]);
  while (crowd.granted.length <= 500) await crowd.rest();
  expect(crowd.granted.indexOf(modest)).toBeLessThan(10);
});
