// What an operator does in the console, for the tests that drive it.
import type { Browser, BrowserContextOptions, Locator, Page } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';
import { adminToken } from '../support/serve.js';
import { signedIn } from './browser.js';

interface Options extends BrowserContextOptions {
  token?: string;
  /** The errors that the test means to cause. */
  expected?: RegExp;
}

/** A signed-in page. The test fails if it throws, breaks its content security policy or asks anything of another host. */
export async function openConsole(browser: Browser, url: string, { token, expected, ...options }: Options = {}) {
  const page = await signedIn(browser, url, token ?? adminToken, options);
  const { origin } = new URL(url);
  const faults: string[] = [];
  page.on('pageerror', ({ message }) => faults.push(message));
  page.on('console', (message) => message.type() === 'error' && faults.push(message.text()));
  page.on('request', (request) => request.url().startsWith(origin) || faults.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults.filter((fault) => !expected?.test(fault))).toEqual([]);
  });
  return page;
}

export const containing = (...texts: string[]) => texts.map((text) => expect.stringContaining(text));

export const visit = (page: Page, view: string) =>
  page.getByRole('navigation', { name: 'Views' }).getByRole('link', { name: view }).click();
export const shows = (page: Page, text: string) => expect.poll(() => page.locator('main').innerText()).toContain(text);
export const press = (within: Page | Locator, name: string) =>
  within.getByRole('button', { name, exact: true }).click();

export async function act(page: Page, within: Locator, verb: string, done: string) {
  await press(within, verb);
  await press(page.getByRole('dialog'), verb);
  await page.getByRole('status').getByText(done).waitFor();
}
