import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { assumedEntropy } from '../../app/verifier/entropy.js';
import { block } from '../../app/verifier/registers.generated.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { bench, hdl, releasedHdl, run } from './support.js';

describe('the register description', () => {
  const check = (root: string) => run(inRepo('scripts/generate-registers'), ['--check', '--root', root]);

  test('matches every file that is generated from it', async () => {
    expect(await check(inRepo(''))).toEqual({ status: 0, output: '' });
  });

  test('cannot change without them', async () => {
    const root = scratch();
    for (const folder of ['hdl/rtl', 'hdl/vivado', 'native/src', 'app/verifier', 'docs']) {
      cpSync(inRepo(folder), join(root, folder), { recursive: true });
    }
    const description = readFileSync(inRepo('hdl/registers.yaml'), 'utf8');
    writeFileSync(join(root, 'hdl/registers.yaml'), description.replace('span: 0x4000', 'span: 0x8000'));
    const { status, output } = await check(root);
    expect(status).toBe(1);
    expect(output.match(/ differs /g)).toHaveLength(5);
  });

  test('keeps each released register and value as it was, so the released driver reads a new bitstream', async () => {
    const described = (root: string) => parse(readFileSync(join(root, 'registers.yaml'), 'utf8'));
    const [now, { device, enums, registers, constants }] = [described(hdl), described(await releasedHdl())];
    expect(now).toMatchObject({ device, enums });
    for (const name of Object.keys(registers)) expect(now.registers[name], name).toEqual(registers[name]);
    const { minor_version, sample_cycles, window_samples, ...kept } = constants;
    for (const name of Object.keys(kept)) expect(now.constants[name].value, name).toBe(kept[name].value);
    expect(block.minorVersion).toBeGreaterThan(minor_version.value);
    expect(block.windowCycles).toBe(sample_cycles.value * window_samples.value);
  });

  test('has the cutoffs of SP 800-90B, for under one false alarm a year', () => {
    const entropy = assumedEntropy;
    const alpha = 2 ** -40;
    const likelier = 2 ** -entropy;
    const window = block.batchSamples;
    const chances = [likelier ** window];
    for (let others = 1; others <= window; others++) {
      chances.push((chances.at(-1)! * (window - others + 1) * (1 - likelier)) / (others * likelier));
    }
    const atLeast = (equal: number) => chances.slice(0, window - equal + 1).reduce((sum, chance) => sum + chance);

    expect(block.repetitionCutoff).toBe(1 + Math.ceil(-Math.log2(alpha) / entropy));
    expect(atLeast(block.proportionCutoff)).toBeLessThanOrEqual(alpha);
    expect(atLeast(block.proportionCutoff - 1)).toBeGreaterThan(alpha);
    const samplesInAYear = (block.rings * block.clockHz * 366 * 86_400) / block.sampleCycles;
    // Both values are counted in a batch, so it has two ways to fail.
    expect(samplesInAYear * alpha * (1 + 2 / window)).toBeLessThan(1);
  });

  test('samples so seldom that the slowest ring has twice the assumed entropy, by the jitter in the manual', () => {
    // The best guess knows the ring's phase at the last sample, and expects it half way between two edges.
    const leastEntropy = (stages: number, stagePicoseconds: number, sampleCycles: number) => {
      const jitter = 5 * Math.sqrt((sampleCycles * 1e12) / block.clockHz / 2000);
      const spread = jitter / (2 * stages * stagePicoseconds);
      const step = 0.001;
      let right = 0;
      for (let periods = -20 + step / 2; periods < 20; periods += step) {
        const density = Math.exp(-((periods / spread) ** 2) / 2) / spread / Math.sqrt(2 * Math.PI);
        if (Math.round(periods) % 2 === 0) right += density * step;
      }
      return -Math.log2(right);
    };
    const longest = block.shortestRing + 2 * (block.rings - 1);
    expect(leastEntropy(longest, 250, block.sampleCycles)).toBeGreaterThan(2 * assumedEntropy);
    // The manual's table, with version 1.0 last.
    const figures = [block.sampleCycles, 32_768].flatMap((cycles) =>
      [150, 250].map((stage) => leastEntropy(longest, stage, cycles).toFixed(3)),
    );
    expect(figures).toEqual(['0.975', '0.651', '0.046', '0.000']);
  });
});

test("Vivado is told the truth about each of ringlock_top's ports, which it connects by their attributes", async () => {
  const file = join(scratch(), 'top.json');
  await run('yosys', ['-p', `read_verilog rtl/ringlock_top.v; write_json ${file}`], { cwd: hdl });
  const { ports, netnames } = JSON.parse(readFileSync(file, 'utf8')).modules.ringlock_top;
  const bus = (direction: string, signals: string) =>
    signals.split(' ').map((signal) => {
      const parameter = signal === 'AWADDR' ? 'PROTOCOL AXI4LITE' : undefined;
      return [`s_axi_${signal.toLowerCase()}`, direction, `xilinx.com:interface:aximm:1.0 s_axi ${signal}`, parameter];
    });
  const wanted = [
    ['aclk', 'input', 'xilinx.com:signal:clock:1.0 aclk CLK', 'ASSOCIATED_BUSIF s_axi, ASSOCIATED_RESET aresetn'],
    ['aresetn', 'input', 'xilinx.com:signal:reset:1.0 aresetn RST', 'POLARITY ACTIVE_LOW'],
    ...bus('input', 'AWADDR AWVALID WDATA WSTRB WVALID BREADY ARADDR ARVALID RREADY'),
    ...bus('output', 'AWREADY WREADY BRESP BVALID ARREADY RDATA RRESP RVALID'),
  ];
  const found = Object.entries<any>(ports).map(([name, { direction }]) => {
    const { X_INTERFACE_INFO, X_INTERFACE_PARAMETER } = netnames[name].attributes;
    return [name, direction, X_INTERFACE_INFO, X_INTERFACE_PARAMETER];
  });
  expect(new Set(found)).toEqual(new Set(wanted));
});

test.each([
  ['ringlock_top', ['rtl/ringlock_top.v', 'sim/lut_delay_model.sv', '--timing', '--timescale', '1ps/1ps']],
  ['ringlock_fan', ['rtl/ringlock_fan.v']],
  ['ringlock_sim', ['sim/ringlock_sim.sv']],
])("%s passes Verilator's lint", async (top, args) => {
  const lint = ['--lint-only', '-Wall', '-Irtl', '-Isim', '--top-module', top, ...args];
  expect(await run('verilator', lint, { cwd: hdl })).toEqual({ status: 0, output: '' });
});

test.each([
  ['axi', 4],
  ['arbiter', 2],
  ['grant', 3],
])('Yosys and z3 prove the %s properties, and reach every cover', async (name, covers) => {
  const out = scratch();
  const { status, output } = await run(join(hdl, 'formal/prove'), [name, out]);
  expect(status, output).toBe(0);
  expect(output).toContain('Temporal induction successful');
  expect(readdirSync(out).filter((file) => file.includes('-cover-'))).toHaveLength(covers);
});

test.each([
  ['rings_bench', 'rounds are ordered again'],
  ['bus_bench', 'with the claims that it began with'],
  ['top_bench', 'a low aresetn resets'],
  ['mixer_bench', 'the mixer follows Trivium'],
])('Icarus runs %s to its end', async (name, last) => {
  expect(await bench(name)).toEqual({ status: 0, output: expect.stringContaining(`ok: ${last}`) });
});

test('under Verilator, ringlock_top agrees with the reference on every cycle', async () => {
  const out = scratch();
  const built = await run(join(hdl, 'bench/cycles/build'), [out]);
  expect(built.status, built.output).toBe(0);
  expect(await run(join(out, 'bench'), [])).toEqual({ status: 0, output: expect.stringMatching(/^ok: \d{6} cycles/) });
});

test('the overlay sets the clock first, and then resets the block from the node for the ports', async () => {
  const [source, compiled] = [join(scratch(), 'ringlock.dtso'), join(scratch(), 'ringlock.dtbo')];
  writeFileSync(source, (await run(inRepo('scripts/overlay'), [])).output);
  expect(await run('dtc', ['-q', '-@', '-o', compiled, source])).toEqual({ status: 0, output: '' });
  const get = async (...args: string[]) => (await run('fdtget', [compiled, ...args])).output.trim();
  const [region, bus] = ['/fragment@0/__overlay__', '/fragment@1/__overlay__'];

  expect(await get('-p', region)).toBe('firmware-name');
  const nodes = (await get('-l', bus)).split('\n');
  const drivers = await Promise.all(nodes.map((node) => get(`${bus}/${node}`, 'compatible')));
  expect(drivers).toEqual(['xlnx,fclk', 'xlnx,afi-fpga', 'generic-uio']);
  expect(await get('/__fixups__', 'zynqmp_reset')).toBe(`${bus}/${nodes[1]}:resets:0`);
  expect(await get(`${bus}/${nodes[1]}`, 'resets')).toMatch(/ 116$/);
});
