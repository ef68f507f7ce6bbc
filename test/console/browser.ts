import { execFileSync } from 'node:child_process';
import { type Browser, type BrowserContextOptions, chromium } from 'playwright-core';
import { inRepo } from '../support/paths.js';

/** Debian's Chromium, kept from reaching anything but loopback, with the console freshly bundled. */
export function launchBrowser(...flags: string[]) {
  execFileSync(inRepo('scripts/build-console'));
  const args = ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1', ...flags];
  return chromium.launch({ executablePath: '/usr/bin/chromium', args });
}

export async function signedIn(browser: Browser, url: string, token: string, options: BrowserContextOptions = {}) {
  const page = await browser.newPage(options);
  await page.goto(url);
  await page.getByLabel('Admin token').fill(token);
  await page.keyboard.press('Enter');
  await page.getByRole('navigation', { name: 'Views' }).waitFor();
  return page;
}
