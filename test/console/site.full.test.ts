// The console as a team has it: a PostgreSQL site of two gateways, over TLS, with the company's sign-in.
import { createHash, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { ownCertificate } from '../appliance/certificate.js';
import { startProvider } from '../signin/provider.js';
import { shop, startGateway } from '../support/gateway.js';
import { freePort, startPostgres } from '../support/postgres.js';
import { scratch } from '../support/scratch.js';
import { launchBrowser } from './browser.js';
import { act, containing, openConsole, press, shows, visit } from './operator.js';

test('one gateway shows and acts on what happened at another, over TLS', async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const tls = ownCertificate(scratch());
  const config = { store: postgres.url, upstreams: { shop: shop() } };
  const [shown, other] = await Promise.all([
    startGateway({ ...config, listen: { port: 0, tls } }),
    startGateway(config),
  ]);
  // The browser trusts this one key, and no other.
  const key = new X509Certificate(readFileSync(tls.certificate)).publicKey.export({ type: 'spki', format: 'der' });
  const browser = await launchBrowser(
    `--ignore-certificate-errors-spki-list=${createHash('sha256').update(key).digest('base64')}`,
  );
  onTestFinished(() => browser.close());

  const [a, b] = await Promise.all([other.agent('a', 'shop'), other.agent('b', 'shop')]);
  await a.call('get_cart', { id: '1' });
  await b.call('set_cart', { id: '1', items: [] });
  await a.call('set_cart', { id: '1', items: [] });
  await a.call('start_build', { run: 'one' });
  expect(shown.url).toMatch(/^https:/);
  const page = await openConsole(browser, shown.url);
  await page.getByRole('link', { name: 'Refused 1' }).click();
  await page.getByRole('link', { name: 'cart/1' }).click();
  await expect
    .poll(() => page.locator('.story li').allInnerTexts())
    .toEqual(containing(': read', ': granted', ': stale'));

  await visit(page, 'Holds');
  await act(page, page.locator('main'), 'Release', 'Released');
  expect((await b.call('start_build', { run: 'one' })).isError).toBe(false);
  await page.getByRole('link', { name: 'build/one' }).click();
  await expect
    .poll(() => page.locator('.entries .badge').allInnerTexts())
    .toEqual(['success', 'granted', 'operator', 'success', 'granted']);

  await visit(page, 'Overview');
  await shows(page, 'reported');
  await other.stop('SIGKILL');
  await shows(page, 'it has died, or cannot reach the store');
});

test("the company's sign-in returns to the address that a notification gave, and turns a stranger away", async () => {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const client = { client_id: 'console', client_secret: 'a secret of the console' };
  const { issuer } = await startProvider({ clients: [{ ...client, redirect_uris: [`${url}/`] }] });
  await startGateway({
    listen: { port },
    upstreams: { shop: shop() },
    operators: { ada: { role: 'approver', sign_in: 'ada' } },
    operator_sign_in: { issuer, gateway_url: url, ...client, scopes: [], name_claim: 'sub' },
  });
  const browser = await launchBrowser();
  onTestFinished(() => browser.close());

  async function signInAs(login: string) {
    const page = await browser.newPage();
    // The provider's own pages ask for a font from outside.
    await page.route(
      ({ hostname }) => hostname !== '127.0.0.1',
      (route) => route.abort(),
    );
    await page.goto(`${url}/#/approvals?token=gone`);
    await press(page, 'Use the company sign-in');
    await page.locator('[name=login]').fill(login);
    await page.locator('[name=password]').fill('any');
    await press(page, 'Sign-in');
    await press(page, 'Continue');
    return page;
  }
  const page = await signInAs('ada');
  await shows(page, 'That call no longer waits');
  expect(page.url()).toBe(`${url}/#/approvals?token=gone`);
  await expect.poll(() => page.getByRole('banner').innerText()).toMatch(/ada\s+approver/);

  const stranger = await signInAs('eve');
  await shows(stranger, 'eve is not among the operators');
  await stranger.goto(`${url}/?state=another&code=1`);
  await shows(stranger, 'did not begin in this tab');
});
