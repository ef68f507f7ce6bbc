import { expect, test } from 'vitest';
import { Random } from '../simulation/random.js';
import { hold, load, newFile, open, write } from './stores.js';

const names = ['a', 'a/b', 'a/b/c', 'a/d', 'e'];
const keyOf = ({ name, call, key }) => key ?? `${name} ${call}`;
const sorted = (rows) => rows.toSorted((one, other) => (keyOf(one) < keyOf(other) ? -1 : 1));

test('a store gives the rows that are on disk, whoever wrote them and however much it has forgotten', async () => {
  const file = newFile();
  const [ours, theirs] = [await open(file), await open(file)];
  const random = new Random(1);
  const [holds, facts] = [new Map(), new Map()];
  let queued = 0;

  for (let round = 1; round <= 600; round++) {
    const [name, key] = [random.pick(names), random.pick(names)];
    const state = random.pick(['waiting', 'waiting', 'waiting', 'running']);
    // Large enough that the cache is trimmed several times.
    const answer = random.chance(0.1) ? { call: '', number: 0, text: 'x'.repeat(2 ** 19) } : undefined;
    const row = hold(name, { call: `c${random.integer(1, 4)}`, state, place: random.integer(1, 9), answer });
    const fact = { key, number: round, value: `${round}` };
    const writer = random.chance(0.03) ? theirs : ours;
    if (random.chance(0.5)) {
      await write(writer, { holds: [row], facts: [fact] });
      holds.set(keyOf(row), row);
      facts.set(key, fact);
    } else {
      await write(writer, { removed: { holds: [row], facts: [fact] } });
      holds.delete(keyOf(row));
      facts.delete(key);
    }

    const asked = random.pick(names);
    const { queues, ...found } = await load(ours, { on: [asked], beneath: [asked], facts: [asked] });
    const expected = [...holds.values()].filter((each) => `${each.name}/`.startsWith(`${asked}/`));
    expect(sorted(found.holds)).toEqual(sorted(expected));
    expect(found.facts).toEqual(facts.has(asked) ? [facts.get(asked)] : []);
    for (const queue of queues.values()) {
      const places = [...queue.values()].map(({ place }) => place);
      expect(places).toEqual(places.toSorted((one, other) => one - other));
      queued += Number(places.length > 2);
    }
  }
  expect(queued).toBeGreaterThan(20);
});
