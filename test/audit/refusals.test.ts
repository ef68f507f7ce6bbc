// A call that is refused before the ledger sees it still names its resources, and has nothing done for it.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startGateway } from '../support/gateway.js';
import { scratch } from '../support/scratch.js';
import { files } from '../support/serve.js';

const rules = [
  { tool: '*', agents: ['a'], action: 'deny' },
  { tool: 'write_file', agents: ['b'], action: 'confirm' },
  { tool: '*', action: 'allow' },
];

test('policy and approval refusals are found by file, and a denied call reaches neither server nor disk', async () => {
  const folder = scratch();
  const [work, heard] = [join(folder, 'work'), join(folder, 'heard')];
  mkdirSync(work);
  writeFileSync(join(work, 'real.md'), '');
  symlinkSync('real.md', join(work, 'link.md'));
  writeFileSync(join(folder, 'policy.yaml'), JSON.stringify({ rules }));
  const { command, args } = files(work);
  const overheard = { command: 'sh', args: ['-c', 'tee "$0" | "$@"', heard, command, ...args], rules: 'filesystem' };
  const gateway = await startGateway({ policy: 'policy.yaml', upstreams: { files: overheard } }, { folder });
  const [a, b] = await Promise.all([gateway.agent('a', 'files'), gateway.agent('b', 'files')]);
  const refusals = async (resource: string) => {
    const { entries } = await gateway.api(`/certificates?kind=refusal&order=oldest&resource=${resource}`);
    return entries.map(({ entry }) => `${entry.reason} ${entry.tool} ${entry.resource}`);
  };

  const { verdict } = await a.call('write_file', { path: 'link.md', content: '' });
  await a.call('read_text_file', { path: join(work, 'link.md') });
  expect(verdict.resource).toBeUndefined();
  expect(readFileSync(heard, 'utf8')).toContain('tools/list');
  expect(readFileSync(heard, 'utf8')).not.toContain('tools/call');

  await b.call('write_file', { path: 'link.md', content: '' });
  await a.call('write_file', { path: 'link.md', content: '' });
  expect(await refusals('link.md')).toEqual([
    'policy write_file file:/…/link.md',
    `policy read_text_file file:${work}/link.md`,
    `approval write_file file:${work}/real.md`,
    `policy write_file file:${work}/link.md`,
  ]);
  expect(await refusals('real.md')).toEqual([`approval write_file file:${work}/real.md`]);
});
