import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseChecked } from '../../app/base/document.js';
import { configSchema } from '../../app/config/schema.js';
import { bodyFor } from '../../app/notify/formats.js';
import { testNotice } from '../../app/notify/notice.js';
import { newSecret, receiverSettings } from './inbox.js';

const slack = receiverSettings({ url: 'http://127.0.0.1:1/', format: 'slack', arguments: true });
const forSlack = (fields: object) =>
  JSON.parse(bodyFor(slack, { ...testNotice(), ...fields }, 'http://127.0.0.1:8750'));

test("in Slack's format an agent's text is plain text, with nothing that can be hidden", () => {
  const name = '<!channel> <https://evil.test|*Approve*> &amp;\n\u202e';
  const fields = { type: 'approval.waiting', name, message: 'why', link: '#/approvals?a=1&b=2', expires: 1e12 };
  const link = '<http://127.0.0.1:8750/#/approvals?a=1&amp;b=2|Open the console>';
  const plain = (text: string) => ({ type: 'plain_text', text, emoji: false });
  const until = '<!date^1000000000^by {time}|by 2001-09-09T01:46:40.000Z>';
  expect(forSlack(fields)).toEqual({
    text: `Ringlock: A call waits for approval. ${link}`,
    blocks: [
      { type: 'header', text: plain('A call waits for approval') },
      { type: 'section', text: plain('&lt;!channel&gt; &lt;https://evil.test|*Approve*&gt; &amp;amp;\\u000a\\u202e') },
      { type: 'section', text: plain('why') },
      { type: 'section', text: { type: 'mrkdwn', text: `${link} ${until}`, verbatim: true } },
    ],
    unfurl_links: false,
    unfurl_media: false,
  });
});

test("whatever an agent writes, Slack's limits hold and the markup is one link into the console", () => {
  const piece = fc.constantFrom('<', '>', '&', '|', '@here', '*', '`', '\n', '\u{e0041}', '😀', 'é', '\ud800', 'a');
  const text = fc.tuple(fc.string({ unit: piece }), fc.constantFrom(1, 50, 2000)).map(([each, n]) => each.repeat(n));
  const property = fc.property(text, text, text, (name, message, args) => {
    const link = `#/holds?${new URLSearchParams({ prefix: name }).toString()}`;
    const { text: fallback, blocks } = forSlack({ name, message, arguments: args, link });
    const texts = blocks.map((block) => block.text);
    for (const { text } of texts) expect(text).toSatisfy(({ length }) => length > 0 && length <= 3000);
    for (const each of texts.slice(0, -1)) {
      expect(each.type).toBe('plain_text');
      expect(each.text).not.toMatch(/[<>\n]|&(?!amp;|lt;|gt;)/);
    }
    expect(texts.at(-1).text).toMatch(/^<http:\/\/127\.0\.0\.1:8750\/#\/holds[\w?=%*]*\|Open the console>$/);
    expect(fallback).toBe(`Ringlock: A test message. ${texts.at(-1).text}`);
  });
  fc.assert(property, { seed: 19, numRuns: 100 });
});

const parse = (yaml: string) => parseChecked('ringlock.yaml', yaml, configSchema('.')).notify;

test("by default a receiver gets all events without arguments, and Slack's own address gets its format", () => {
  const urls = ['https://hooks.slack.com/services/T/B/x', 'https://hooks.slack.com.example/services/'];
  const defaults = { events: ['approval', 'alarm'], arguments: false };
  expect(parse(JSON.stringify({ notify: urls.map((url) => ({ url })) }))).toMatchObject([
    { ...defaults, format: 'slack' },
    { ...defaults, format: 'json' },
  ]);
  expect(parse('notify:\n')).toEqual([]);
});

const url = 'url: "http://127.0.0.1/hunter2"';
test.each([
  ['[{ url: hunter2 }]', 'notify[0].url: must be an http or https URL'],
  ['[{ url:http://127.0.0.1/hunter2 }]', 'notify[0]: has a key that is not a word'],
  [`[{ ${url}, secret:${newSecret()} }]`, 'notify[0]: has a key that is not a word'],
  ['["http://127.0.0.1/hunter2"]', 'notify[0]: Invalid input: expected object'],
  [`{ ${url} }`, 'notify: must be a list'],
  [`[{ ${url}, secret: hunter2 }]`, 'must be whsec_ and 24 to 64 bytes in base64'],
  [`[{ ${url}, secret: "${'hunter2 '.repeat(6)}" }]`, 'must be whsec_'],
  [`[{ ${url}, secret: "\${RINGLOCK_UNSET}" }]`, 'the environment variable RINGLOCK_UNSET is not set'],
  [`[{ ${url}, events: [] }]`, 'notify[0].events: must not be empty'],
  [`[{ ${url}, events: [alarms] }]`, 'notify[0].events[0]: Invalid option: expected one of "approval"|"alarm"'],
  [`[{ ${url}, event: alarm }]`, 'notify[0].event: unknown key'],
  [`[{ ${url}, console_url: "http://me:hunter2@127.0.0.1/" }]`, 'must have no query, fragment or password'],
])('a bad notify (%#) is refused with its cause, and without its secrets', (yaml, cause) => {
  expect(() => parse(`notify: ${yaml}`)).toThrow(cause);
  expect(() => parse(`notify: ${yaml}`)).not.toThrow(/hunter2|whsec_\w/);
});
