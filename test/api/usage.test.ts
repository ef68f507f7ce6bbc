import { expect, test } from 'vitest';
import { Usage } from '../../app/api/usage.js';
import { replayDetail } from '../../app/audit/entry.js';
import { openLog } from '../audit/open-log.js';

const read = (n: number, fields = {}): any => ({
  id: `${n}`,
  time: n,
  kind: 'read',
  decision: 'allow',
  agent: 'a',
  tool: 't',
  ...fields,
});
const reads = (from: number, to: number) => Array.from({ length: to - from }, (_, n) => read(from + n));

test('a call counts once, whatever else the log says of it', async () => {
  const { audit, append } = await openLog();
  const write = { kind: 'arbitration', scope: 's', resource: 'x' };
  append([
    read(1, write),
    read(2, { ...write, call: '1', decision: 'deny', reason: 'stale', outside: true }),
    read(3, { kind: 'outcome', call: '1', decision: undefined }),
    read(4, { ...write, call: '1', detail: replayDetail }),
    read(5, { kind: 'approval' }),
    read(6, { kind: 'approval', decision: 'deny' }),
    read(7, { ...write, kind: 'refusal', decision: 'deny', reason: 'policy' }),
  ]);
  expect(await new Usage(audit).report(0, 9, 10)).toMatchObject({
    total: { calls: 3, refusals: 2, denials: 1 },
    resources: [{ resource: 'x', refusals: 1 }],
  });
});

test.for([
  { entries: 1500, bytes: Infinity },
  { entries: 1e9, bytes: 200_000 },
])('past %j it covers less, says so, and is still exact', async (most) => {
  const { audit, append } = await openLog();
  const usage = new Usage(audit, most);
  append(reads(0, 100));
  expect(await usage.report(0, 1e6, 10)).toMatchObject({ since: 0, partial: false, total: { calls: 100 } });
  append(reads(100, 4000));
  const [{ since, partial, total }, again] = await Promise.all([usage.report(0, 1e6, 10), usage.report(3900, 1e6, 10)]);
  expect([partial, total.calls]).toEqual([true, 4000 - since]);
  expect(total.calls).toBeGreaterThan(500);
  expect(again).toMatchObject({ partial: false, total: { calls: 100 } });
});
