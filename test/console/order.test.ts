import { expect, test } from 'vitest';
import { callsOf, causeOf, lastRead } from '../../app/console/page/timeline/calls.js';
import { eightAgents, shop, startGateway } from '../support/gateway.js';

test('in a real race, no refusal is drawn in an order that contradicts its reason', async () => {
  const gateway = await startGateway({ upstreams: { shop: shop() } });
  const racing = eightAgents.map(async (name, place) => {
    const { call } = await gateway.agent(name, 'shop');
    for (let round = 0; round < 25; round++) {
      await call('get_cart', { id: '1', delay: (place + round) % 5 });
      await call('set_cart', { id: '1', items: [] });
    }
  });
  await Promise.all(racing);
  const { entries } = await gateway.api('/certificates?overlaps=cart/1&order=oldest&limit=1000');
  const calls = callsOf(
    entries.map(({ entry }) => entry),
    'cart/1',
  );
  const refusals = calls.filter(({ mark }) => mark === 'refused');
  expect(refusals.length).toBeGreaterThan(20);
  const contradicted = refusals.filter((refusal) => {
    const [read, cause] = [lastRead(calls, refusal.entry)!, causeOf(calls, refusal)!];
    return !(read.start < cause.end && cause.end < refusal.start);
  });
  expect(contradicted).toEqual([]);
  const writes = calls.filter(({ mark }) => mark === 'wrote');
  expect(writes.filter((write, at) => at > 0 && write.start < writes[at - 1].end)).toEqual([]);
});

test("a turn is drawn no further than another actor's write, even if no entry says that it ended", () => {
  const write = { kind: 'arbitration', resource: 'cart/1', decision: 'allow' } as const;
  const [refusal, byAnother] = callsOf(
    [
      { ...write, id: '1', time: 1, agent: 'a', decision: 'deny', reason: 'stale', turn: true },
      { ...write, id: '2', time: 2, agent: 'b' },
      { ...write, id: '3', time: 3, agent: 'a' },
    ],
    'cart/1',
  );
  expect(refusal.keptUntil).toBe(byAnother.start);
});
