// The body of a post. A notice's name, message and arguments may hold any text of an agent's or a server's.
import { visible } from '../audit/visible.js';
import type { ReceiverSettings } from '../config/notify.js';
import type { Notice, NoticeType } from './notice.js';

const titles: Record<NoticeType, string> = {
  'approval.waiting': 'A call waits for approval',
  'alarm.gateway': 'The gateway has a fault',
  'alarm.upstream': 'An upstream is not answering',
  'alarm.unknown': 'The outcome of a call is unknown',
  'alarm.drift': 'A tool has changed',
  test: 'A test message',
};

/** Slack refuses a message that has a text of over 3,000 characters. */
const slackLength = 2900;
const entities: Partial<Record<string, string>> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' };

function escaped(text: string): string {
  let kept = '';
  for (const character of text) {
    if (kept.length > slackLength) return `${kept}…`;
    kept += entities[character] ?? visible(character);
  }
  return kept;
}

/** Slack finds no markup, mention, link or emoji in this kind of text. */
const plainText = (text: string) => ({ type: 'plain_text', text: escaped(text), emoji: false });

/** `text` is what a phone shows. It is read as markup, so it has only fixed words and the link. */
function forSlack(notice: Notice, address: string): object {
  const { type, name, message, gateway, expires, arguments: args } = notice;
  // A long resource's name would not fit, so the link then leads to the whole view.
  const target = escaped(address).endsWith('…') ? address.replace(/\?.*/s, '') : address;
  const link = `<${escaped(target)}|Open the console>`;
  const until = expires && ` <!date^${Math.floor(expires / 1000)}^by {time}|by ${new Date(expires).toISOString()}>`;
  const lines = [name, message, gateway && `On the gateway ${gateway}`, args && `Arguments: ${args}`];
  return {
    text: `Ringlock: ${titles[type]}. ${link}`,
    blocks: [
      { type: 'header', text: plainText(titles[type]) },
      ...lines.flatMap((line) => (line ? [{ type: 'section', text: plainText(line) }] : [])),
      { type: 'section', text: { type: 'mrkdwn', text: link + (until || ''), verbatim: true } },
    ],
    unfurl_links: false,
    unfurl_media: false,
  };
}

function asJson(notice: Notice, url: string): object {
  const { type, time, key, name, message, command, gateway, agent, upstream, tool, expires } = notice;
  const expires_at = expires && new Date(expires).toISOString();
  const about = { gateway, agent, upstream, tool, expires_at, arguments: notice.arguments };
  const data = { key, title: titles[type], name, message, url, command, ...about };
  return { format: 1, type, timestamp: new Date(time).toISOString(), data };
}

export function bodyFor(settings: ReceiverSettings, notice: Notice, consoleUrl: string): string {
  const address = new URL(notice.link, (settings.console_url ?? consoleUrl).replace(/\/*$/, '/')).href;
  const told = settings.arguments ? notice : { ...notice, arguments: undefined };
  return JSON.stringify(settings.format === 'slack' ? forSlack(told, address) : asJson(told, address));
}
