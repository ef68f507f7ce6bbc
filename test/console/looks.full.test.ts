import { execFile } from 'node:child_process';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Site, startSite } from '../api/site.js';
import { inRepo, scratchFolder } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { launchBrowser } from './browser.js';
import { openConsole } from './operator.js';
import { barriers, furnish, misfits, tour } from './tour.js';

const folders = [scratchFolder(), scratchFolder()];
let [furnished, empty]: Site[] = [];
let browser: Browser;
beforeAll(async () => {
  [furnished, empty] = await Promise.all(folders.map(({ path }) => startSite(path)));
  [browser] = await Promise.all([launchBrowser(), furnish(furnished)]);
});
afterAll(async () => {
  await Promise.all([furnished.stop('SIGKILL'), empty.stop('SIGKILL'), browser.close()]);
  for (const folder of folders) folder.remove();
});

test.each([
  [360, 'dark', true],
  [768, 'light', true],
  [980, 'dark', true],
  [1280, 'light', true],
  [360, 'light', false],
  [1280, 'dark', false],
] as const)(
  'at %i px, in %s, with data: %s, every view fits and axe finds nothing',
  async (width, colorScheme, hasData) => {
    const page = await openConsole(browser, (hasData ? furnished : empty).url, {
      viewport: { width, height: 740 },
      colorScheme,
    });
    const faults: string[] = [];
    await tour(page, hasData, async (name) => {
      for (const fault of [...(await page.evaluate(misfits)), ...(await barriers(page))])
        faults.push(`${name}: ${fault}`);
    });
    expect(faults).toEqual([]);
  },
);

test('Firefox shows every view, and takes an action', async () => {
  // It calls home when it can, so it gets a network of its own, with only loopback, and a new home folder.
  const inside = ['sh', '-c', 'ip link set lo up && exec "$@"', 'sh', process.execPath, inRepo('test/support/run.mjs')];
  const env = {
    PATH: `${dirname(process.execPath)}:/usr/bin:/bin:/usr/sbin:/sbin`,
    HOME: scratch(),
    TMPDIR: scratch(),
  };
  const command = ['--map-root-user', '--net', ...inside, inRepo('test/console/firefox.ts')];
  const { stdout } = await promisify(execFile)('unshare', command, { env, timeout: 110_000 });
  expect(JSON.parse(stdout)).toEqual({ browser: expect.stringContaining('firefox/'), stops: 12, faults: [], holds: 0 });
});
