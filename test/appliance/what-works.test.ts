import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inRepo, ringlock } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { writeTree } from './card.js';

test('an update must keep a block that could order rounds, and needs none if there was none', () => {
  const folder = writeTree(scratch(), {
    'bin/ringlock': `#!/bin/sh\nexec ${process.execPath} ${ringlock} "$@"`,
    'ringlock.yaml': 'verifier: { kind: sim, fault_injection: true }',
    'with-block': 'block\n',
    without: '',
  });
  const env = { PATH: `${folder}/bin:/usr/bin:/bin` };
  const since = (list: string) =>
    spawnSync(inRepo('petalinux/system/what-works'), [join(folder, list)], { cwd: folder, env, encoding: 'utf8' });

  expect(since('with-block').status).toBe(0);
  writeTree(folder, { 'data/ring-faults.yaml': 'stuck: [0, 1, 2, 3, 4, 5, 6, 7]' });
  expect(since('with-block')).toMatchObject({ status: 1, stderr: expect.stringContaining('The block worked before') });
  expect([since('without').status, since('never-made').status]).toEqual([0, 0]);
});
