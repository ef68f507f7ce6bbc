// The present driver, built around RTL that is not the present RTL.
import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ringlockIn } from '../support/cli.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { addonAround, hdlWith, releasedHdl, run } from './support.js';

test('the released RTL keeps working, and is asked for nothing that it lacks', { timeout: 1_800_000 }, async () => {
  const env = await addonAround(await releasedHdl());
  const folder = scratch();
  const block = (...args: string[]) => ringlockIn(folder, env)('block', ...args, '--kind', 'rtl');
  expect((await block('selftest')).status).toBe(0);
  expect(JSON.parse((await block('calibrate', '--json')).stdout)).toMatchObject({ version: '1.0', bus_faults: 0 });
  expect(await block('entropy', 'samples')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('version 1.0 of the registers, which shows no raw samples'),
  });
  expect(readdirSync(folder)).toEqual(['data']);

  const files = ['rounds', 'rings', 'gateway'].map((name) => `test/block/${name}.test.ts`);
  const vitest = [inRepo('node_modules/vitest/vitest.mjs'), 'run', '--maxWorkers=1', ...files];
  const { status, output } = await run(process.execPath, vitest, { cwd: inRepo(''), env });
  expect(status, output).toBe(0);
});

test('the self-test fails RTL in which 56 of 64 contenders never win', { timeout: 1_800_000 }, async () => {
  const right = "pick_q <= Bits'(scaled >> RandomBits);";
  const wrong = "pick_q <= Bits'(scaled >> RandomBits) & (remaining_q == 64 ? 7 : 63);";
  const env = await addonAround(hdlWith('rtl/ringlock_shuffle.sv', right, wrong));
  expect(await ringlockIn(scratch(), env)('block', 'selftest', '--kind', 'rtl')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/pass +grants.*\nFAIL +fairness +56 of 64 contenders never won/),
  });
});
