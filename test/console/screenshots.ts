// Photographs every view of a running console, at desktop, tablet and phone widths. docs/console.png is the overview of
// `scripts/demo --console`, and docs/timeline.png its resource.
// Usage: node test/support/run.mjs test/console/screenshots.ts URL TOKEN FOLDER [empty]
import { join } from 'node:path';
import { launchBrowser, signedIn } from './browser.js';
import { tour } from './tour.js';

const [url, token, folder, empty] = process.argv.slice(2);
const looks = {
  desktop: { viewport: { width: 1280, height: 860 }, colorScheme: 'light' },
  tablet: { viewport: { width: 820, height: 1100 }, colorScheme: 'dark' },
  phone: { viewport: { width: 375, height: 1100 }, isMobile: true },
} as const;

const browser = await launchBrowser();
for (const [look, options] of Object.entries(looks)) {
  const page = await signedIn(browser, url, token, options);
  await tour(page, !empty, async (name) => {
    await page.mouse.move(0, 0);
    await page.waitForTimeout(500);
    await page.screenshot({ path: join(folder, `${name}-${look}.png`) });
  });
  await page.close();
}
await browser.close();
