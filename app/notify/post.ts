// One attempt to deliver a notice, as Standard Webhooks describes it.
import { createHmac } from 'node:crypto';
import { version } from '../base/package.js';
import { type ReceiverSettings, signingKey } from '../config/notify.js';
import { readBody } from '../upstream/body.js';
import type { Carrier, Response } from '../upstream/pool.js';
import { basicOf } from '../upstream/proxy.js';
import { settingsFor } from '../upstream/settings.js';
import { bodyFor } from './formats.js';
import type { Notice } from './notice.js';

const answerMs = 15_000;
const wordLength = 40;

export interface FailedPost {
  /** It holds no part of the URL, any of which may be a secret. */
  readonly cause: string;
  readonly status?: number;
  /** What `Retry-After` asks for. */
  readonly retryMs?: number;
}

function signedHeaders(
  id: string,
  body: string,
  secrets: ReceiverSettings['secret'],
): Record<string, string | undefined> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const sign = (secret: string): string =>
    `v1,${createHmac('sha256', signingKey(secret)).update(`${id}.${timestamp}.${body}`).digest('base64')}`;
  return { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': secrets?.map(sign).join(' ') };
}

function retryMsOf({ headers }: Response): number | undefined {
  const text = String(headers['retry-after']);
  const ms = /^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return ms >= 0 ? ms : undefined;
}

/** Slack says why in one word, such as `channel_is_archived`. Anything longer may quote the URL. */
async function failureOf(response: Response, url: URL): Promise<FailedPost> {
  const { statusCode: status } = response;
  const body = await readBody(response, wordLength).catch(() => undefined);
  const word = body instanceof Buffer ? body.toString() : '';
  const said = /^[a-z]+(_[a-z]+)+$/.test(word) && !url.href.includes(word) ? ` (${word})` : '';
  const redirect = status < 400 ? ', a redirect that is not followed; give the final URL' : '';
  return { cause: `it answered HTTP ${status}${said}${redirect}`, status, retryMs: retryMsOf(response) };
}

/** Node's messages name the host, and its codes do not. The errors that have no code are a proxy's. */
function causeOf({ name, code, message }: NodeJS.ErrnoException, url: URL): string {
  if (name === 'TimeoutError') return `it gave no answer in ${answerMs / 1000} s`;
  return `it cannot be reached (${code ?? message.replaceAll(url.hostname, '…')})`;
}

/** Gives nothing if the receiver took it. Never rejects. */
export async function post(
  settings: ReceiverSettings,
  notice: Notice,
  consoleUrl: string,
): Promise<FailedPost | undefined> {
  const url = new URL(settings.url);
  let pool: Carrier | undefined;
  try {
    // The HTTP client takes 18 MiB, which a gateway with nobody to notify need not spend.
    const { poolFor } = await import('../upstream/pool.js');
    pool = poolFor(url, settingsFor({ url: settings.url, proxy: settings.proxy, ca: settings.ca }));
    const body = bodyFor(settings, notice, consoleUrl);
    const response = await pool.request({
      method: 'POST',
      path: url.pathname + url.search,
      headers: {
        'content-type': 'application/json',
        'user-agent': `ringlock/${version}`,
        authorization: basicOf(url),
        ...signedHeaders(notice.id, body, settings.secret),
      },
      body,
      signal: AbortSignal.timeout(answerMs),
    });
    if (response.statusCode >= 300) return await failureOf(response, url);
    // The status is all that is wanted, and the pool's end cuts the body short.
    response.body.on('error', () => {});
    return undefined;
  } catch (error) {
    return { cause: causeOf(error as Error, url) };
  } finally {
    await pool?.destroy();
  }
}
