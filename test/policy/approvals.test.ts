import { describe, expect, test } from 'vitest';
import { ExactNumber } from '../../app/protocol/json.js';
import { byTier, guarded, openSite, tool } from './harness.js';

const args = { path: 'a', row: new ExactNumber('9007199254740993') };

async function approved(gateway: ReturnType<typeof guarded>) {
  const { approval } = await gateway.rule('write_file', args);
  expect(await gateway.approvals.answer(approval, 'approve', 'olga')).toBe(true);
  return approval;
}

test('a held call keeps its token, and is shown to the digit', async () => {
  const { rule, approvals } = guarded(byTier);
  const [first, second] = await Promise.all([rule('write_file', args), rule('write_file', args)]);
  expect(second).toEqual(first);
  expect(first.advice).toContain(first.approval);
  expect(await approvals.list()).toMatchObject([
    { token: first.approval, agent: 'ann', arguments: '{"path":"a","row":9007199254740993}', expires_in: 300 },
  ]);
});

test('an approval is for one agent, one tool and those exact arguments', async () => {
  const gateway = guarded(byTier, { tools: [tool('write_file'), tool('edit_file')] });
  const { verdict, entries } = gateway;
  const token = await approved(gateway);
  expect(await verdict('write_file', args, { agent: 'bob' })).toBe('approval');
  expect(await verdict('edit_file', args)).toBe('approval');
  expect(await verdict('write_file', { ...args, row: new ExactNumber('9007199254740992.5') })).toBe('approval');
  expect(await verdict('write_file', { row: args.row, path: 'a' })).toBe('pass');
  const events = entries.filter(({ detail }) => detail.startsWith(token)).map(({ detail }) => detail.slice(25));
  expect(events).toEqual(['asked', 'approved by olga', 'used']);
});

test('it works once, among 20 racing calls on two gateways, and its token dies with it', async () => {
  const site = openSite();
  const gateways = [guarded(byTier, { site }), guarded(byTier, { site })];
  const token = await approved(gateways[0]!);
  const verdicts = await Promise.all(
    Array.from({ length: 20 }, (_, n) => gateways[n % 2]!.verdict('write_file', args)),
  );
  expect(verdicts.filter((word) => word !== 'approval')).toEqual(['pass']);
  expect(await gateways[1]!.approvals.answer(token, 'approve', 'olga')).toBe(false);
});

test.each([
  [299_999, 'pass'],
  [300_000, 'approval'],
])('%i ms after the approval, the call gets %s', async (ms, expected) => {
  const gateway = guarded(byTier);
  await approved(gateway);
  gateway.site.now += ms;
  expect(await gateway.verdict('write_file', args)).toBe(expected);
});

test('an unanswered call expires, and leaves nothing in the store', async () => {
  const { rule, approvals, site } = guarded(byTier);
  const { approval } = await rule('write_file', args);
  site.now += 300_000;
  expect(await approvals.answer(approval, 'approve', 'olga')).toBe(false);
  expect(await site.records.list('approval')).toEqual([]);
});

test('a denial stands, and does not fill the inbox again', async () => {
  const { rule, approvals } = guarded(byTier);
  const { approval } = await rule('write_file', args);
  await approvals.answer(approval, 'deny', 'olga');
  expect(await approvals.answer(approval, 'approve', 'olga')).toBe(false);
  expect((await rule('write_file', args)).advice).toMatch(/denied/);
  expect(await approvals.list()).toEqual([]);
});

test('a full rate does not waste an approval, and a stricter policy overrules one', async () => {
  const gateway = guarded(`${byTier}global_rate_limit_per_minute: 1`);
  await gateway.verdict('read_file');
  await approved(gateway);
  expect(await gateway.verdict('write_file', args)).toBe('rate');
  gateway.site.now += 60_000;
  gateway.reload('version: 1');
  expect(await gateway.verdict('write_file', args)).toBe('policy');
  gateway.reload();
  expect(await gateway.verdict('write_file', args)).toBe('pass');
});

test("one agent's flood stops at its limit, and leaves room for the others", async () => {
  const { verdict } = guarded(byTier);
  const verdicts = await Promise.all(Array.from({ length: 105 }, (_, n) => verdict('write_file', { n })));
  expect(verdicts.filter((word) => word === 'unavailable')).toHaveLength(5);
  expect(await verdict('write_file', {}, { agent: 'bob' })).toBe('approval');
  expect(await verdict('write_file', { text: 'x'.repeat(4_000_000) }, { agent: 'cy' })).toBe('unavailable');
});

describe('agentrim_confirm', () => {
  test("collects the decision, for the token's own agent, and approves nothing", async () => {
    const { rule, verdict, approvals } = guarded(byTier);
    const { approval: token } = await rule('write_file', args);
    expect(await rule('agentrim_confirm', { token, approve: true })).toMatchObject({ approval: token });
    expect(await verdict('write_file', args)).toBe('approval');
    const waiting = verdict('agentrim_confirm', { token, wait_seconds: 50 });
    await approvals.answer(token, 'approve', 'olga');
    expect(await waiting).toBe('answer');
    expect((await rule('agentrim_confirm', { token }, { agent: 'bob' })).advice).toMatch(/unknown/);
    expect(await verdict('write_file', args)).toBe('pass');
    expect((await rule('agentrim_confirm', { token })).advice).toMatch(/used/);
  });

  test("approves the agent's own call where the policy says so", async () => {
    const { rule, verdict } = guarded(`${byTier}approval: {self: true}`);
    const { approval: token } = await rule('write_file', args);
    expect(await verdict('agentrim_confirm', { token }, { agent: 'bob' })).toBe('approval');
    expect(await verdict('write_file', args)).toBe('approval');
    expect(await verdict('agentrim_confirm', { token })).toBe('answer');
    expect([await verdict('write_file', args), await verdict('write_file', args)]).toEqual(['pass', 'approval']);
  });
});

describe('elicitation', () => {
  const yes = { action: 'accept', content: { approve: true } };

  test.each([
    [yes, 'pass', 0],
    [{ action: 'accept', content: { approve: false } }, 'approval', 0],
    [{ action: 'decline' }, 'approval', 0],
    [{ action: 'cancel' }, 'approval', 1],
    [undefined, 'approval', 1],
  ])('the reply %j gives %s, and leaves %i for the operators', async (reply, expected, waiting) => {
    const { verdict, approvals } = guarded(`${byTier}approval: {elicitation: true}`);
    const questions: any[] = [];
    const elicit = async (question: object) => (questions.push(question), reply);
    expect(await verdict('write_file', args, { elicit })).toBe(expected);
    expect(questions[0].message).toContain('{"path":"a","row":9007199254740993}');
    expect(await approvals.list()).toHaveLength(waiting);
  });

  test('is off unless the policy allows it', async () => {
    expect(await guarded(byTier).verdict('write_file', args, { elicit: async () => yes })).toBe('approval');
  });

  test('a yes after 300 s is too late', async () => {
    const { verdict, site } = guarded(`${byTier}approval: {elicitation: true}`);
    const elicit = async () => ((site.now += 300_000), yes);
    expect(await verdict('write_file', args, { elicit })).toBe('approval');
  });
});

test('a request waits, and its answer lasts, as long as the policy says', async () => {
  const { rule, verdict, approvals, site } = guarded(`${byTier}approval: {wait: 3600, lasts: 10}`);
  const { approval, advice } = await rule('write_file', args);
  expect(advice).toContain('lasts 10 s');
  site.now += 3_599_000;
  expect(await approvals.list()).toMatchObject([{ age_ms: 3_599_000, expires_in: 1 }]);
  await approvals.answer(approval, 'deny', 'olga');
  site.now += 10_000;
  expect(await verdict('write_file', args)).toBe('approval');
  expect(await approvals.list()).toMatchObject([{ earlier_denial: { by: 'olga', same_arguments: true } }]);
});
