// A pass in Debian's Firefox, which Puppeteer can drive and Playwright cannot. looks.full.test.ts runs this without a
// network, and reads what it prints.
import { launch } from 'puppeteer-core';
import { startSite } from '../api/site.js';
import { scratchFolder } from '../support/paths.js';
import { adminToken } from '../support/serve.js';
import { furnish, misfits } from './tour.js';

const site = await startSite(scratchFolder().path);
try {
  await furnish(site);
  const browser = await launch({ browser: 'firefox', executablePath: '/usr/bin/firefox-esr' });
  const page = await browser.newPage();
  const [seen, faults]: string[][] = [[], []];
  page.on('pageerror', (error) => faults.push(String(error)));
  async function go(name: string, opener: string, sign: string) {
    await page.locator(opener).click();
    await page.waitForSelector(sign);
    seen.push(name);
    for (const fault of await page.evaluate(misfits)) faults.push(`${name}: ${fault}`);
  }
  const view = (name: string, sign: string) => go(name, `nav a[href="#/${name}"]`, `main:has(${sign})`);

  await page.setViewport({ width: 1280, height: 860 });
  await page.goto(`${site.url}/#/holds?prefix=stock`);
  await page.locator('[name=token]').fill(adminToken);
  await go('holds', '.sign-in .primary', '.claims button');
  await go('dialog', '.claims button', 'dialog h2:focus');
  await go('released', 'dialog .primary:enabled', '.toast:not(:empty)');
  await view('', '.chart canvas');
  await view('approvals', '.lines');
  await view('drift', '.diff span ins');
  await view('usage', '.amounts');
  await view('audit', '.entries');
  await view('timeline', '.amounts');
  await go('resource', '.amounts a[href*="resource=cart"]', '.track .refused');
  await go('story', '.track .refused', '.story li:nth-child(3)');
  await go('certificate', '.story li:last-child a:last-child', 'dl');
  const { total: holds } = await site.api('/holds?prefix=stock');
  console.log(JSON.stringify({ browser: await browser.version(), stops: seen.length, faults, holds }));
  await browser.close();
} finally {
  await site.stop('SIGKILL');
}
