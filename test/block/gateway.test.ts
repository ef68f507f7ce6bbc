import { once } from 'node:events';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { block, offsets } from '../../app/verifier/registers.generated.js';
import { eightAgents, shop, startGateway } from '../support/gateway.js';
import { scratch } from '../support/scratch.js';
import { answerWith, staged } from './staged.js';
import { blankRegisters, leftOut, standIn, times } from './support.js';

async function gatewayOn(verifier: object) {
  const gateway = await startGateway({ data_dir: '.', verifier, upstreams: { shop: shop() } });
  const { call } = await gateway.agent('a', 'shop');
  const faults = join(gateway.folder, 'ring-faults.yaml');
  return {
    ...gateway,
    call,
    write: () => call('add_item', { id: 'cart', item: 'pear' }),
    written: async () => JSON.parse((await call('get_cart', { id: 'cart' })).text).length,
    alarms: async () => (await gateway.api('/health')).alarms,
    certified: async ({ certificate }) => (await gateway.api(`/certificates/${certificate}`)).measurement,
    breakRings: (text: string) => writeFileSync(faults, text),
    mendRings: () => rmSync(faults),
  };
}

/** Each fault in one ring, with the rings that it costs, and then in enough of them to stop the block. */
const faults = [
  ['stuck', [3], 'ring 4: stuck'],
  ['drift', [3], 'ring 4: frequency'],
  ['clocked', [3], 'ring 4: repetition, proportion'],
  ['biased', [3], 'ring 4: proportion'],
  ['locked', [2, 3], 'ring 4: locked'],
] as const;
const inFiveRings = (fault: string) => `${fault}: [0, 1, 2, 3, 4]`;

describe.each(['sim', 'rtl'])('on %s', (kind) => {
  const faulty = { kind, seed: 7, fault_injection: true };

  test('agents that race are decided in one round, and each verdict and certificate has its measurement', async () => {
    const gateway = await gatewayOn({ kind });
    const agents = await Promise.all(eightAgents.map((name) => gateway.agent(name, 'shop')));
    let order = 0;
    let verdicts: any[] = [];
    const largestRound = async () => {
      order++;
      verdicts = (await Promise.all(agents.map(({ call }) => call('pay', { order })))).map(({ verdict }) => verdict);
      return Math.max(...verdicts.map(({ measurement }) => measurement.contenders));
    };
    await expect.poll(largestRound).toBeGreaterThan(1);

    expect(verdicts.filter(({ decision }) => decision === 'allow')).toHaveLength(1);
    expect((await gateway.call('get_payments', { order })).text).toBe('1');
    for (const verdict of verdicts) {
      expect(verdict.measurement).toEqual({
        source: kind,
        frequencies_mhz: times(8, expect.any(Number)),
        sieve: times(8, true),
        tolerance: '±5%',
        contenders: expect.any(Number),
        cycles: expect.any(Number),
      });
      expect(JSON.stringify(verdict.measurement).length).toBeLessThan(200);
      expect(await gateway.certified(verdict)).toEqual(verdict.measurement);
    }
  });

  test('a failing ring is left out of the verdict and taken back, even where the block is required', async () => {
    const { write, alarms, breakRings, mendRings } = await gatewayOn({ ...faulty, required: true });
    for (const [fault, rings] of faults) {
      breakRings(`${fault}: [3]`);
      const { verdict } = await write();
      expect(verdict, fault).toMatchObject({ decision: 'allow', measurement: { source: kind } });
      expect(leftOut(verdict.measurement.sieve), fault).toEqual(rings);
      expect(await alarms()).toEqual([]);
      mendRings();
      expect(leftOut((await write()).verdict.measurement.sieve), fault).toEqual([]);
    }
  });

  test('while too few rings pass, writes go unmeasured and still exclusive, under an alarm', async () => {
    const gateway = await gatewayOn(faulty);
    const { call, write, alarms, breakRings, mendRings } = gateway;
    const rival = await gateway.agent('b', 'shop');
    for (const [fault, , cause] of faults) {
      breakRings(inFiveRings(fault));
      const { verdict } = await call('pay', { order: fault });
      const measurement = { source: 'none', fault: expect.stringContaining(cause) };
      expect([verdict.decision, verdict.measurement]).toEqual(['allow', measurement]);
      expect(await gateway.certified(verdict)).toEqual(measurement);
      expect((await rival.call('pay', { order: fault })).verdict).toMatchObject({ reason: 'spent', measurement });
      expect(await alarms()).toEqual([expect.stringContaining(cause)]);

      mendRings();
      expect((await write()).verdict.measurement.source).toBe(kind);
      expect(await alarms()).toEqual([]);
    }
    const lines = (text: string) => gateway.log.filter((line) => line.includes(text)).length;
    await expect.poll(() => [lines('block has failed'), lines('block works again')]).toEqual([5, 5]);
  });

  test('while too few rings pass and the block is required, writes are refused and reads go on', async () => {
    const { write, written, alarms, breakRings, mendRings } = await gatewayOn({ ...faulty, required: true });
    for (const [before, [fault, , cause]] of faults.entries()) {
      breakRings(inFiveRings(fault));
      expect(await write()).toMatchObject({
        isError: true,
        text: expect.stringMatching(new RegExp(`^DENIED.*${cause}`, 's')),
        verdict: { decision: 'deny', reason: 'unavailable', measurement: { source: 'none' } },
      });
      expect(await written()).toBe(before);
      expect(await alarms()).toEqual([expect.stringContaining(cause)]);

      mendRings();
      expect((await write()).verdict).toMatchObject({ decision: 'allow', measurement: { source: kind } });
    }
  });
});

describe('on a mapped block', () => {
  test('one that goes silent is passed by, and is used again once it answers', async () => {
    const { file, child } = await standIn();
    const { write, alarms } = await gatewayOn({ kind: 'hardware', device: file });
    const source = async () => (await write()).verdict.measurement.source;
    await expect.poll(source).toBe('sim');

    child.kill('SIGSTOP');
    await expect.poll(source).toBe('none');
    await expect.poll(alarms).toEqual(['block: the block has not answered a round']);
    child.kill('SIGCONT');
    await expect.poll(source).toBe('sim');
    expect(await alarms()).toEqual([]);
  });

  test.each([
    [false, { decision: 'allow' }],
    [true, { decision: 'deny', reason: 'unavailable' }],
  ])(
    'one that is replaced is left alone, under an alarm, until it is back (required: %s)',
    async (required, verdict) => {
      const { file, child } = await standIn();
      const { write, alarms } = await gatewayOn({ kind: 'hardware', device: file, round_timeout: 60, required });
      expect((await write()).verdict.measurement.source).toBe('sim');

      child.kill('SIGKILL');
      await once(child, 'exit');
      const foreign = Buffer.alloc(block.span, 'ff00005a', 'hex');
      writeFileSync(file, foreign, { flag: 'r+' });
      expect(await alarms()).toEqual([expect.stringContaining('the block was replaced')]);
      const measurement = { source: 'none', fault: expect.stringContaining('the block was replaced') };
      expect((await write()).verdict).toMatchObject({ ...verdict, measurement });
      expect(readFileSync(file).equals(foreign)).toBe(true);

      await standIn(file);
      expect((await write()).verdict).toMatchObject({ decision: 'allow', measurement: { source: 'sim' } });
      expect(await alarms()).toEqual([]);
    },
  );

  test('one that grants wrongly has its round refused, even where it is not required, under an alarm', async () => {
    const { file, set } = staged();
    const { write, written, alarms } = await gatewayOn({ kind: 'hardware', device: file, round_timeout: 60 });
    const lostToHold = 1 << 16;
    await answerWith(file, [
      [offsets.turn, lostToHold],
      [offsets.reply, 1],
    ]);
    expect(await write()).toMatchObject({
      text: expect.stringContaining('disagreed'),
      verdict: { reason: 'unavailable', measurement: { source: 'none' } },
    });
    expect(await written()).toBe(0);
    expect(await alarms()).toEqual(["block: the block's grants in the last round were wrong"]);

    set(offsets.turn, 0);
    set(offsets.reply, 2);
    expect((await write()).verdict.decision).toBe('allow');
    expect(await alarms()).toEqual([]);
  });

  test('a second gateway cannot start until the first has died', async () => {
    const verifier = { kind: 'hardware', device: (await standIn()).file, round_timeout: 60 };
    const first = await gatewayOn(verifier);
    await expect(gatewayOn(verifier)).rejects.toThrow(/exited with 1:.*another process owns the block/s);
    await first.stop('SIGKILL');
    expect((await (await gatewayOn(verifier)).write()).verdict.measurement.source).toBe('sim');
  });

  test.each([
    ['an unknown name', () => 'no-such-block', 'there is no UIO device named no-such-block'],
    ['a missing path', () => join(scratch(), 'uio0'), 'uio0: cannot be opened'],
    ['a wrong identity', blankRegisters, 'is not a Ringlock block'],
  ])('%s stops the start', async (_, device, message) => {
    const start = gatewayOn({ kind: 'hardware', device: device() });
    await expect(start).rejects.toThrow(new RegExp(`exited with 1:.*ringlock: [^\n]*${message}[^\n]*$`, 's'));
  });
});
