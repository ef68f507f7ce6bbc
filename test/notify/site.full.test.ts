import { expect, onTestFinished, test } from 'vitest';
import { startSite } from '../api/site.js';
import { usePostgres } from '../store/stores.js';
import { scratch } from '../support/scratch.js';
import { startInbox } from './inbox.js';

const postgres = usePostgres();

test('a site posts each approval once, though one of its gateways has no receiver', async () => {
  const [inbox, store] = await Promise.all([startInbox(), postgres.newDatabase()]);
  const gateways = [];
  for (const notify of [[], [{ url: inbox.url }], [{ url: inbox.url }]]) {
    const gateway = await startSite(scratch(), { store, notify });
    onTestFinished(() => gateway.stop('SIGKILL'));
    gateways.push(gateway);
  }
  const asked = await Promise.all(
    Array.from({ length: 60 }, (_, order) => gateways[order % 3].call('a', 'refund', { order: String(order) })),
  );
  const keys = () => inbox.posts.map(({ json }): string => json.data.key).sort();
  await expect.poll(() => new Set(keys()).size).toBe(60);
  // A stop waits for the posts that are due.
  await Promise.all(gateways.map((gateway) => gateway.stop()));
  expect(keys()).toEqual(asked.map(({ verdict }) => `approval:${verdict.approval}`).sort());
});
