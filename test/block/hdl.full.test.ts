import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { block } from '../../app/verifier/registers.generated.js';
import { scratch } from '../support/scratch.js';
import { bench, hdl, hdlWith, run } from './support.js';

test.each([
  ['axi', 'write_answer_holds', 'write_o || (bvalid_o && !bready_i)', 'write_o'],
  ['axi', 'read_answer_holds', 'if (read_o) rdata_o', 'rdata_o'],
  ['arbiter', 'never_against_a_hold', 'found_q.taken && (found_q.exclusive || exclusive_i)', 'found_q.exclusive'],
  ['arbiter', 'never_both', 'index_q <= first_i;', "index_q <= first_i + 1'b1;"],
  ['arbiter', 'never_against_a_hold', 'end_q   <= held_i;', 'end_q   <= held_i >> 1;'],
  ['grant', 'lost_only_to_a_conflict', 'found_q.taken && (found_q.exclusive || exclusive_i)', 'found_q.taken'],
  ['grant', 'lost_only_to_a_conflict', 'end_q <= claims_i;', 'end_q <= held_i;'],
  ['grant', 'lost_to_the_first_taker', 'ResultLostToHold : ResultLostToRival', 'ResultLostToRival : ResultLostToHold'],
  ['grant', 'all_have_a_turn', 'all_drawn ? Done : Pick', 'Done'],
  ['grant', 'a_round_ends', "index_q <= index_q + 1'b1;", 'index_q <= index_q | 1;'],
])('Yosys and z3 find a seeded bug by the %s proof: it breaks %s', async (name, property, right, wrong) => {
  const prove = join(hdlWith(`rtl/ringlock_${name === 'axi' ? name : 'arbiter'}.sv`, right, wrong), 'formal/prove');
  expect((await run(prove, [name, scratch(), '--proof'])).status).toBe(1);
  const { output } = await run(prove, [name, scratch(), '--search']);
  expect(output).toMatch(new RegExp(`Assert failed in \\w+: ${property}`));
});

test.each([
  ['arbiter', 'arbiter', 'end_q   <= held_i;', 'end_q   <= held_i & 255;'],
  ['arbiter', 'arbiter', 'slots[slot_i] <= updated', 'slots[slot_i & 511] <= updated'],
  ['grant', 'arbiter', 'end_q <= claims_i;', 'end_q <= claims_i & 2047;'],
  ['grant', 'arbiter', 'found_q.taken ? found_q.taker : contender_o', 'contender_o'],
  ['grant', 'shuffle', 'moved_q[pick_q] <= 1', 'moved_q[pick_q & 31] <= 1'],
])('the %s proof fails for a bug in the %s that no short, small trace shows', async (name, file, right, wrong) => {
  const prove = join(hdlWith(`rtl/ringlock_${file}.sv`, right, wrong), 'formal/prove');
  expect(await run(prove, [name, scratch(), '--proof'])).toEqual({
    status: 1,
    output: expect.stringContaining('Assert failed in ringlock_arbiter'),
  });
});

const crossed = (one: string, other: string) => (text: string) =>
  text.replace(new RegExp(`\\(s_axi_(${one}|${other})\\)`, 'g'), (_, name) => `(s_axi_${name === one ? other : one})`);
const changed = (right: string, wrong: string) => (text: string) => text.replace(right, wrong);

test.each([
  ['bready and rready swapped', 'top', crossed('bready', 'rready'), 'each ready takes its own answer'],
  ['bvalid and rvalid swapped', 'top', crossed('bvalid', 'rvalid'), 'did not finish'],
  ['the addresses swapped', 'top', crossed('awaddr', 'araddr'), 'identity'],
  ['awvalid for wvalid', 'top', changed('(s_axi_wvalid)', '(s_axi_awvalid)'), 'an address waits for its data'],
  ['an inverted reset', 'top', changed('(aresetn)', '(!aresetn)'), 'did not finish'],
  ['no strobes', 'top', changed('(s_axi_wstrb)', "(4'hf)"), 'a strobe'],
  ['an error response', 'top', changed("rresp = 2'b00", "rresp = 2'b10"), 'not OKAY'],
  ['no build', 'top', changed('(BUILD)', '(0)'), 'the build'],
  ['the fan tied high', 'fan', changed('timer_waves[2]', "1'b1"), 'the fan follows'],
  ['the fan on another wave', 'fan', changed('timer_waves[2]', 'timer_waves[0]'), 'the fan follows'],
])('Icarus notices %s', async (_, module, edit, message) => {
  const file = `rtl/ringlock_${module}.v`;
  const text = readFileSync(join(hdl, file), 'utf8');
  expect(await bench('top_bench', hdlWith(file, text, edit(text)))).toEqual({
    status: 1,
    output: expect.stringMatching(`FATAL.*${message}`),
  });
});

test('the cycle bench catches 95% of the mutations that Yosys makes', { timeout: 3_600_000 }, async () => {
  const { status, output } = await run(join(hdl, 'mutate'), ['--out', scratch()]);
  expect(status, output).toBe(0);
  console.log(output);
});

test('Icarus notices a failing ring that is still mixed in', async () => {
  const root = hdlWith('rtl/ringlock_sieve.sv', 'samples & passing_o', 'samples');
  expect(await bench('rings_bench', root)).toEqual({ status: 1, output: expect.stringContaining('was mixed in') });
});

test('Yosys synthesises the block for UltraScale+: small, shallow and with its rings intact', {
  timeout: 600_000,
}, async () => {
  const file = join(scratch(), 'netlist.json');
  const { status, output } = await run('yosys', ['-s', 'synth/xcup.ys', '-p', `write_json ${file}`], {
    cwd: hdl,
  });
  expect(status, output).toBe(0);
  const cells = Object.entries<any>(JSON.parse(readFileSync(file, 'utf8')).modules.ringlock_top.cells);

  const lutsIn = (type: string) => (/^(LUT\d|INV)$/.test(type) ? 1 : /^RAM\d/.test(type) ? 8 : 0);
  const luts = cells.reduce((sum, [, { type }]) => sum + lutsIn(type), 0);
  expect(luts).toBeGreaterThan(1000);
  expect(luts).toBeLessThan(117_120 / 10);
  // Half of the clock's period is left for routing.
  const picoseconds = Number(output.match(/Latest arrival time in \S+ is (\d+)/)?.[1]);
  expect(picoseconds).toBeLessThan(1e12 / block.clockHz / 2);
  console.log({ luts, picoseconds });
  expect(cells.filter(([, { type }]) => /^(\$|LD)/.test(type))).toEqual([]);

  // Walks each loop backwards from its gate, through inverters alone, until it closes.
  const driverOf = new Map(cells.map(([, cell]) => [cell.connections.O?.[0], cell]));
  const gates = cells.filter(([name]) => name.endsWith('.ring.gate')).map(([, cell]) => cell);
  const lengths = gates.map((gate) => {
    expect(gate.parameters.INIT).toBe('0111');
    let stages = 1;
    for (let at = driverOf.get(gate.connections.I0[0]); at !== gate; at = driverOf.get(at.connections.I0[0])) {
      expect([at.type, at.parameters.INIT]).toEqual(['LUT1', '01']);
      stages++;
    }
    return stages;
  });
  expect(lengths).toEqual(Array.from({ length: block.rings }, (_, ring) => block.shortestRing + 2 * ring));
});
