import { randomBytes } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { configSchema } from '../../app/config/schema.js';
import { listen } from '../relay/servers/http.js';

export const newSecret = () => `whsec_${randomBytes(32).toString('base64')}`;

export const receiverSettings = (entry: object) => configSchema('.').shape.notify.parse([entry])[0];

/** A receiver on loopback, whose URL is a secret as Slack's are. `answer` decides what becomes of the next posts. */
export async function startInbox() {
  const posts: { path: string; headers: any; body: string; json: any }[] = [];
  const server = await listen((request, response) => {
    void text(request).then((body) => {
      posts.push({ path: request.url, headers: request.headers, body, json: JSON.parse(body) });
      inbox.answer(response, JSON.parse(body));
    });
  });
  onTestFinished(server.stop);
  const inbox = {
    ...server,
    url: `${server.origin}/hunter2?key=hunter2`,
    posts,
    answer: (response: ServerResponse, _json: any): unknown => response.end(),
    types: (): string[] => posts.map(({ json }) => json.type),
    async next(type: string) {
      await expect.poll(inbox.types).toContain(type);
      return posts.find(({ json }) => json.type === type);
    },
  };
  return inbox;
}

export const answerWith =
  (status: number, headers = {}, body = '') =>
  (response: ServerResponse) =>
    response.writeHead(status, headers).end(body);
