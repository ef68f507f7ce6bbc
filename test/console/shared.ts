import { afterAll } from 'vitest';
import { startSite } from '../api/site.js';
import { scratchFolder } from '../support/paths.js';
import { launchBrowser } from './browser.js';

/** One site and one browser, for all the tests of a file. */
export async function siteAndBrowser() {
  const folder = scratchFolder();
  const [site, browser] = await Promise.all([startSite(folder.path), launchBrowser()]);
  afterAll(async () => {
    await Promise.all([site.stop('SIGKILL'), browser.close()]);
    folder.remove();
  });
  return { site, browser };
}
