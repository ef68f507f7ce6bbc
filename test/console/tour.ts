// A gateway with something awkward in every view, and a walk through them all.
import axe from 'axe-core';
import type { Page } from 'playwright-core';
import { hostile, type Site } from '../api/site.js';

const long = `${'a-folder-with-a-long-name/'.repeat(60)}end.md`;

export async function furnish({ call }: Site) {
  await call('a', 'get_cart', { id: long });
  await call('b', 'set_cart', { id: long });
  await call('a', 'set_cart', { id: long });
  await call('a', 'lock_stock', { sku: long });
  await call('b', 'lock_stock', { sku: long });
  await call('c', 'pay', { order: '1' });
  await call('c', hostile, { id: hostile, text: 'one\ntwo\n'.repeat(50) });
  await call('c', 'pay', { order: long, crash: true });
  while ((await call('d', 'redescribe', { text: 'Says where a parcel is.' })).isError);
  while ((await call('d', 'track')).verdict?.reason !== 'drift');
}

/** Stops at each view. Those that need data are passed over unless `isFurnished`. */
export async function tour(page: Page, isFurnished: boolean, stop: (name: string) => Promise<unknown>) {
  const arrive = async (name: string, sign: string) => {
    await page.locator(sign).first().waitFor();
    await page.getByText('Loading…').first().waitFor({ state: 'detached' });
    await stop(name);
  };
  const view = async (name: string, sign: string) => {
    await page.getByRole('navigation', { name: 'Views' }).getByRole('link', { name }).click();
    await page.getByRole('heading', { name, level: 1 }).waitFor();
    await arrive(name.toLowerCase(), isFurnished ? sign : '.empty');
  };
  await view('Overview', '.entries');
  await view('Holds', '.claims');
  await view('Drift', '.card, .empty');
  await view('Usage', '.amounts');
  await view('Timeline', '.amounts');
  await view('Audit', '.entries');
  if (isFurnished) {
    await page.getByLabel('Reason').selectOption('stale');
    await page.getByRole('button', { name: 'Search' }).click();
    await page.locator('.entries tr:first-child', { hasText: 'stale' }).locator('td.wide a').click();
    await arrive('resource', '.story li + li');
    await page.getByRole('link', { name: 'Certificate' }).last().click();
    await arrive('certificate', 'main:has(dl) .story li + li');
  }
  await view('Approvals', '.exact');
  if (isFurnished) {
    await page.getByRole('button', { name: 'Approve' }).first().click();
    await arrive('dialog', 'dialog .primary:enabled');
    await page.getByRole('button', { name: 'Cancel' }).click();
  }
  await page.getByRole('button', { name: 'Sign out' }).click();
  await arrive('sign-in', '.sign-in');
}

/** What axe-core finds, by all its rules. */
export async function barriers(page: Page) {
  await page.evaluate(`window.axe || (() => { ${axe.source} })(); 0`);
  const { violations } = await page.evaluate(() => (globalThis as any).axe.run({ resultTypes: ['violations'] }));
  return violations.map(({ id, nodes: [{ html }] }) => `${id}: ${html.slice(0, 200)}`) as string[];
}

/** Runs in a page. What is wider than the window or than its own box, and any row that fills the screen. */
export function misfits() {
  const found = document.documentElement.scrollWidth > innerWidth ? ['the page is too wide'] : [];
  for (const box of document.querySelectorAll('td, .moment input, header, nav a, .card-head, .concerns li, dialog')) {
    if (box.scrollWidth > box.clientWidth + 1) found.push(`cut: ${box.outerHTML.slice(0, 120)}`);
  }
  for (const row of document.querySelectorAll('tr, .card-head, .concerns li')) {
    if (row.clientHeight > innerHeight / 2) found.push(`tall: ${row.textContent?.slice(0, 80)}`);
  }
  return found;
}
