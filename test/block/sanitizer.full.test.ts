import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { inRepo } from '../support/paths.js';
import { run } from './support.js';

test("the addon's tests pass under AddressSanitizer and UndefinedBehaviorSanitizer", {
  timeout: 1_800_000,
}, async () => {
  const out = inRepo('native/build/sanitized');
  const built = await run(inRepo('scripts/build-native'), ['--out', out, '--CDRINGLOCK_SANITIZE=ON']);
  expect(built.status, built.output).toBe(0);
  const addon = `${out}/ringlock.node`;
  expect(readFileSync(addon).includes('__asan_report_load4')).toBe(true);

  // Node is not built with the sanitizer, so its runtime must be loaded first, and beside the C++ library.
  const library = async (name: string) => (await run('g++', [`-print-file-name=${name}`])).output.trim();
  const env = {
    RINGLOCK_ADDON: addon,
    LD_PRELOAD: `${await library('libasan.so')} ${await library('libstdc++.so')}`,
    // Node leaves its own memory for the kernel to free.
    ASAN_OPTIONS: 'detect_leaks=0',
  };
  const files = ['rounds', 'rings', 'mapped', 'entropy'].map((name) => `test/block/${name}.test.ts`);
  const vitest = [inRepo('node_modules/vitest/vitest.mjs'), 'run', '--maxWorkers=1', '--testTimeout=600000', ...files];
  const { status, output } = await run(process.execPath, vitest, { cwd: inRepo(''), env });
  expect(status, output).toBe(0);
});
