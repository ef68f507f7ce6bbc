import { chmodSync, copyFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { Cursor } from '../../app/audit/audit.js';
import { parseCheckpoint, parseKey } from '../../app/audit/checkpoint.js';
import type { Entry } from '../../app/audit/entry.js';
import { leafText, skimLeaf } from '../../app/audit/entry.js';
import { Frontier, leafHash } from '../../app/audit/merkle.js';
import type { Filter } from '../../app/audit/search.js';
import { canonical } from '../../app/protocol/json.js';
import { openLog } from './open-log.js';
import { epoch, sampleEntries, sampleEntry, sampleId } from './sample.js';

test('an entry with every field is stored in canonical form', () => {
  const entry: Required<Entry> = {
    id: 'i',
    time: 1,
    kind: 'read',
    agent: 'a',
    upstream: 'u',
    tool: '\ud800"',
    scope: 's',
    resource: 'r',
    resources: ['r', 'q'],
    version: 1e21,
    decision: 'deny',
    reason: 'held',
    holder: 'h',
    conflict: 'c',
    call: 'c',
    outcome: 'success',
    detail: 'd',
    arguments_sha256: 'a',
    rules_sha256: 'r',
    arguments: '{}',
    latency_ms: 0.1,
    pruned_before: 256,
    policy_sha256: 'p',
    measurement: {
      source: 'sim',
      tolerance: 't',
      sieve: [true],
      frequencies_mhz: [1.5],
      fault: 'f',
      cycles: 2,
      contenders: 1,
    },
  };
  expect(leafText(entry)).toBe(canonical(entry));
});

test('skimming a leaf finds what parsing it finds, whatever its strings hold', () => {
  const pieces = fc.constantFrom('a', '"', '\\', '}', ',', '\n', 'é', '","tool":"b', '"version":', '"time":1,');
  const text = fc.oneof({ arbitrary: fc.stringMatching(/^\w{0,3}$/), weight: 12 }, fc.string({ unit: pieces }));
  const texts = 'agent arguments_sha256 call conflict holder resource scope tool trace_id upstream version'.split(' ');
  const entries = fc.record(
    {
      ...Object.fromEntries(texts.map((field) => [field, text])),
      id: text,
      kind: text,
      time: fc.nat(),
      latency_ms: fc.nat().map((micro) => micro / 1e3),
      measurement: fc.record({
        source: text,
        fault: text,
      }),
    },
    { requiredKeys: ['id', 'kind', 'time'] },
  );
  const indexed = 'agent call decision id kind reason resource resources time tool upstream'.split(' ');
  const property = fc.property(entries, (entry: any) => {
    const skimmed: any = skimLeaf(leafText(entry));
    expect(indexed.map((field) => skimmed[field])).toEqual(indexed.map((field) => entry[field]));
  });
  fc.assert(property, { seed: 7, numRuns: 2000, examples: sampleEntries(0, 16).map((entry) => [entry]) });
});

describe('sealing', () => {
  test('gives the root of the plain tree, and sound proofs, however the entries arrive', async () => {
    const log = await openLog();
    const plain = new Frontier();
    const checkpoints = [await log.checkpoint()];
    for (const size of [1, 2, 255, 256, 257, 511, 1024, 1025, 1800, 20_000]) {
      const entries = sampleEntries(plain.size, size);
      log.append(entries);
      for (const entry of entries) plain.append(leafHash(canonical({ ...entry })));
      checkpoints.push(await log.checkpoint());
      expect(parseCheckpoint(checkpoints.at(-1)!)).toMatchObject({ size, root: plain.root() });

      for (const index of [0, size >> 1, size - 1]) {
        const proved = await log.verify(await log.audit.certificate(sampleId(index)));
        expect(proved).toMatchObject([{ kind: 'certificate', index, entry: sampleEntry(index) }]);
      }
      for (const earlier of checkpoints) {
        const proof = await log.audit.consistency(log.origin, parseCheckpoint(earlier).size);
        expect(await log.verify(proof, earlier)).toMatchObject([{ size, extends: parseCheckpoint(earlier).size }]);
      }
    }
  });

  test('happens by itself, and an idle log is never written to', async () => {
    const log = await openLog();
    log.append(sampleEntries(0, 3));
    await expect.poll(() => log.storage.head()?.size).toBe(3);
    const changes = log.db.prepare('SELECT total_changes()').pluck();
    const before = changes.get();
    await log.checkpoint();
    await log.audit.certificate(sampleId(1));
    await log.audit.close();
    expect(changes.get()).toBe(before);
  });

  test('by several connections at once leaves one history', async () => {
    const first = await openLog();
    const logs = [first, await openLog(first), await openLog(first)];
    const checkpoints = [];
    for (let round = 0; round < 9; round++) {
      logs[round % 3]!.append(sampleEntries(round * 300, round * 300 + 300));
      checkpoints.push(...(await Promise.all(logs.map((log) => log.checkpoint()))));
    }
    const exported = await first.exported();
    for (const checkpoint of new Set(checkpoints))
      expect(await first.verify(exported, checkpoint)).toMatchObject([{ size: 2700 }]);
  });

  test('finds an entry that was logged long after it got its id, and no entry that only mentions one', async () => {
    const log = await openLog();
    const mention = { ...sampleEntry(2000), detail: `"id":"${sampleId(3)}"` };
    log.append([mention, ...sampleEntries(10, 900), sampleEntry(5), ...sampleEntries(900, 1400)]);
    expect((await log.audit.certificate(sampleId(5)))?.proof.index).toBe(891);
    expect(await log.audit.certificate(sampleId(3))).toBeUndefined();
  });
});

describe('a store that is changed behind the gateway', () => {
  test.each([
    [
      'an entry is rewritten',
      "UPDATE audit_entries SET entry = replace(entry, 'agent-', 'other-') WHERE position = 11",
      10,
    ],
    [
      'an entry after the last tile is rewritten',
      "UPDATE audit_entries SET entry = replace(entry, 'agent-', 'other-') WHERE position = 600",
      599,
    ],
    ['an entry is removed', 'DELETE FROM audit_entries WHERE position = 12', 10],
  ])('gives no certificate and no valid export when %s', async (_, sql, index) => {
    const log = await openLog();
    log.append(sampleEntries(0, 600));
    await log.checkpoint();
    log.db.exec(sql);
    log.append(sampleEntries(600, 800));
    await expect(log.audit.certificate(sampleId(index))).rejects.toThrow('is damaged');
    await expect(log.exported().then((text) => log.verify(text))).rejects.toThrow(/were changed|are missing/);
  });

  test.each([
    ['its tree is replaced', `UPDATE audit_head SET head = json_set(head, '$.frontier[0]', '${leafHash('')}')`],
    ['its newest entries are removed', 'DELETE FROM audit_entries WHERE position > 7'],
  ])('signs nothing more, and raises an alarm, when %s', async (_, sql) => {
    const log = await openLog();
    log.append(sampleEntries(0, 10));
    const checkpoint = await log.checkpoint();
    log.db.exec(sql);
    log.append(sampleEntries(10, 11));
    expect(await log.audit.status({ seal: true })).toMatchObject([
      { checkpoint, alarm: expect.stringContaining('is damaged') },
    ]);
    await expect.poll(() => log.errors).toEqual([expect.stringContaining('cannot seal')]);
  });
});

describe('the key', () => {
  test("is its owner's alone, and is refused once it is not", async () => {
    const log = await openLog();
    const file = join(log.dataDir, 'audit.key');
    expect(statSync(file).mode & 0o777).toBe(0o600);
    chmodSync(file, 0o640);
    await expect(openLog(log)).rejects.toThrow(`chmod 600 ${file}`);
  });

  test('is not silently replaced', async () => {
    const [log, other] = [await openLog(), await openLog()];
    copyFileSync(join(other.dataDir, 'audit.key'), join(log.dataDir, 'audit.key'));
    await expect(openLog(log)).rejects.toThrow('is not the key that signs');
    rmSync(join(log.dataDir, 'audit.key'));
    await expect(openLog(log)).rejects.toThrow('is missing');
  });
});

describe('search', () => {
  test('pages give what a scan of every entry gives', async () => {
    const log = await openLog();
    const several = { ...sampleEntry(3000), resources: ['a/b', 'file/srv/part-1/note-7.txt'] };
    const entries = [...sampleEntries(0, 3000), several, ...sampleEntries(3001, 3900)];
    log.append(entries.slice(0, 3200));
    await log.checkpoint();
    log.append(entries.slice(3200));

    const time = fc.integer({ min: epoch, max: epoch + 3_900_000 });
    const filters = fc.record(
      {
        agent: fc.constantFrom('agent-1', 'agent-24', 'nobody'),
        tool: fc.constantFrom('write_file', 'read_text_file'),
        decision: fc.constantFrom('allow', 'deny'),
        resource: fc.constantFrom('file', '/srv/part-1/', 'note-7.txt', 'part-1/srv', 'part', 'a/b'),
        since: time,
        until: time,
      },
      { requiredKeys: [] },
    );
    const scan = ({ resource, since = 0, until = Infinity, ...exact }: Filter) =>
      entries.filter((entry) => {
        const names = (entry.resources ?? [entry.resource]).map((name) => `/${name}/`);
        const named = !resource || names.some((name) => name.includes(`/${resource}/`.replaceAll('//', '/')));
        const equal = Object.entries(exact).every(([field, value]) => entry[field as keyof Entry] === value);
        return named && equal && entry.time >= since && entry.time <= until;
      });
    const property = fc.asyncProperty(filters, fc.integer({ min: 20, max: 500 }), async (filter, limit) => {
      const ids = [];
      let before: Cursor | undefined;
      do {
        const page = await log.audit.search(filter, limit, before);
        if (page.next) expect(page.entries).toHaveLength(limit);
        ids.push(...page.entries.map(({ entry }) => entry.id));
        before = page.next;
      } while (before);
      expect(ids.reverse()).toEqual(scan(filter).map(({ id }) => id));
    });
    await fc.assert(property, { seed: 7, numRuns: 250 });
  });

  test('following gives each new entry once', async () => {
    const log = await openLog();
    log.append(sampleEntries(0, 5));
    const start = await log.audit.follow();
    log.append(sampleEntries(5, 700));
    const first = await log.audit.follow(start.cursor);
    const second = await log.audit.follow(first.cursor);
    expect([...start.entries, ...first.entries, ...second.entries].map(({ entry }) => entry)).toEqual(
      sampleEntries(5, 700),
    );
  });
});

test("one gateway shows, proves and exports another's log too", async () => {
  const [here, there] = [await openLog(), await openLog()];
  Object.assign(here.storage, { others: () => [there.storage] });
  here.keys.push(parseKey(there.key));
  here.append(sampleEntries(0, 600).filter((_, index) => index % 3 === 0));
  there.append(sampleEntries(0, 600).filter((_, index) => index % 3 !== 0));

  const first = await here.audit.search({}, 400);
  const second = await here.audit.search({}, 400, first.next);
  expect([...first.entries, ...second.entries].map(({ entry }) => entry).reverse()).toEqual(sampleEntries(0, 600));
  expect(await here.verify(await here.audit.certificate(sampleId(1)))).toMatchObject([{ origin: there.origin }]);
  expect(await here.verify(await here.exported())).toMatchObject([{ size: 200 }, { size: 400 }]);
});
