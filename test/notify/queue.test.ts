// Real posts, on a clock that the test moves.
import { expect, test } from 'vitest';
import { alarmConcern } from '../../app/api/concerns.js';
import { Alarms } from '../../app/base/alarms.js';
import { noticeOf } from '../../app/notify/notice.js';
import { maxQueued, PostQueue, retrySeconds } from '../../app/notify/queue.js';
import { QuietTimes, quietMs } from '../../app/notify/quiet.js';
import { answerWith, receiverSettings, startInbox } from './inbox.js';

function manualClock() {
  const timers = new Set<{ at: number; action: () => void }>();
  const clock = {
    ms: 0,
    timers,
    now: () => clock.ms,
    wall: () => clock.ms,
    after(ms: number, action: () => void) {
      const timer = { at: clock.ms + ms, action };
      timers.add(timer);
      return () => void timers.delete(timer);
    },
    /** Runs the next timer, and gives the seconds that have passed for it. */
    skip() {
      const [timer] = [...timers].sort((one, other) => one.at - other.at);
      const seconds = (timer.at - clock.ms) / 1000;
      timers.delete(timer);
      clock.ms = timer.at;
      timer.action();
      return seconds;
    },
  };
  return clock;
}

async function start() {
  const [inbox, clock, alarms, log] = [await startInbox(), manualClock(), new Alarms(), []];
  const destination = { label: 'notify[0]', settings: receiverSettings({ url: inbox.url }), consoleUrl: inbox.origin };
  const warn: any = (_, message) => log.push(message);
  const queue = new PostQueue(destination, { clock, alarms, log: { warn } });
  const add = (name: string, more = {}) => queue.add({ ...noticeOf(alarmConcern({ name, cause: '' })), ...more });
  const skip = () => queue.idle().then(() => clock.skip());
  const names = () => queue.idle().then(() => inbox.posts.map(({ json }) => json.data.name));
  return { inbox, clock, alarms, log, queue, destination, add, skip, names };
}

test('a notice is tried on a schedule under one id, and then given up', async () => {
  const { inbox, clock, alarms, log, add, skip, names } = await start();
  inbox.answer = answerWith(500, {}, 'Cannot POST /hunter2');
  add('one');
  for (const seconds of retrySeconds) expect(Math.abs((await skip()) / seconds - 1)).toBeLessThanOrEqual(0.1);
  expect(await names()).toHaveLength(7);
  expect(new Set(inbox.posts.map(({ headers, body }) => headers['webhook-id'] + body)).size).toBe(1);
  expect([clock.timers.size, log]).toEqual([0, ['notify[0]: a notification was not posted: 7 attempts have failed']]);
  expect(alarms.list()).toEqual([{ name: 'notify[0]', cause: 'notifications do not reach it: it answered HTTP 500' }]);

  inbox.answer = answerWith(204);
  add('two');
  await names();
  expect(alarms.list()).toEqual([]);
});

test('one failure is no alarm, and a notice that is refused holds up no other', async () => {
  const { inbox, alarms, add, names } = await start();
  inbox.answer = (response, { data }) => answerWith(data.name === 'bad' ? 400 : 200)(response);
  add('bad');
  await names();
  expect(alarms.list()).toEqual([]);
  add('good');
  expect(await names()).toEqual(['bad', 'good']);
});

test.each([
  [{ 'retry-after': '90' }, 90],
  [{ 'retry-after': '99999999999' }, 600],
  [{ 'retry-after': 'Fri, 01 Jan 2100 00:00:00 GMT' }, 600],
  [{ 'retry-after': 'soon' }, 1],
  [{}, 1],
])('429 with %j pauses the whole queue for %i s', async (headers, seconds) => {
  const { inbox, clock, add, names } = await start();
  inbox.answer = answerWith(429, headers);
  add('one');
  add('two');
  expect(await names()).toEqual(['one']);
  inbox.answer = answerWith(200);
  expect(clock.skip()).toBeCloseTo(seconds, 0);
  expect(await names()).toEqual(['one', 'two', 'one']);
});

test('a redirect is not followed', async () => {
  const [{ inbox, alarms, add, skip, names }, elsewhere] = await Promise.all([start(), startInbox()]);
  inbox.answer = answerWith(307, { location: elsewhere.url });
  add('one');
  await skip();
  await names();
  expect([alarms.list()[0].cause, elsewhere.posts]).toEqual([expect.stringContaining('HTTP 307, a redirect'), []]);
});

test('after 410 a receiver gets nothing until a reload', async () => {
  const { inbox, alarms, queue, destination, add, names } = await start();
  inbox.answer = answerWith(410);
  add('one');
  await names();
  add('two');
  expect(await names()).toEqual(['one']);
  expect(alarms.list()[0].cause).toContain('until a reload');
  inbox.answer = answerWith(200);
  queue.redirect({ ...destination });
  add('three');
  expect([await names(), alarms.list()]).toEqual([['one', 'three'], []]);
});

test("an old URL's late failure says nothing of the new one", async () => {
  const [{ inbox, alarms, queue, destination, add }, next] = await Promise.all([start(), startInbox()]);
  inbox.answer = answerWith(410);
  add('one');
  queue.redirect({ ...destination, settings: receiverSettings({ url: next.url }) });
  await queue.idle();
  expect([next.posts.length, alarms.list()]).toEqual([1, []]);
});

test('an approval that has expired is not posted, and nor is a receiver told of its own alarm', async () => {
  const { inbox, log, add, skip, names } = await start();
  inbox.answer = answerWith(503, { 'retry-after': '301' });
  add('approval', { type: 'approval.waiting', expires: 300_000 });
  add('notify[0]');
  await skip();
  expect([await names(), log]).toEqual([['approval'], [expect.stringContaining('has expired')]]);
});

test('a full queue loses its oldest approval, and no alarm', async () => {
  const { inbox, alarms, log, queue, add, skip, names } = await start();
  inbox.answer = answerWith(429, { 'retry-after': '60' });
  add('first');
  await names();
  add('alarm');
  for (let count = 0; count < maxQueued; count++) add(`approval ${count}`, { type: 'approval.waiting' });
  expect([log.length, alarms.list()[0].cause]).toEqual([2, expect.stringContaining('too many')]);
  inbox.answer = (response) => {
    if (inbox.posts.length === 3) queue.close('the test has seen enough');
    response.end();
  };
  await skip();
  expect(await names()).toEqual(['first', 'alarm', 'approval 2']);
});

test('a fault that comes and goes is told once in each quiet time, and at its end only if it stands', async () => {
  const [clock, told] = [manualClock(), []];
  const [fault, other] = ['poll', 'site'].map((name) => alarmConcern({ name, cause: '' }));
  let entries = [fault, other];
  const quiet = new QuietTimes({ list: async () => ({ entries, more: false }) }, clock, ({ name }) => told.push(name));
  async function pass() {
    const end = clock.ms + quietMs;
    while ([...clock.timers].some(({ at }) => at <= end)) clock.skip();
    await new Promise(setImmediate);
  }
  for (const concern of [fault, other, fault, fault]) quiet.hear(concern);
  expect(told).toEqual(['poll', 'site']);
  await pass();
  expect(told).toEqual(['poll', 'site', 'poll']);
  quiet.hear(fault);
  entries = [];
  await pass();
  expect(told).toHaveLength(3);
  quiet.hear(fault);
  expect(told).toHaveLength(4);
});
