import { existsSync } from 'node:fs';
import { type Command, InvalidArgumentError, Option } from 'commander';
import * as z from 'zod';
import { readChecked } from '../../base/document.js';
import { locateStore } from '../../config/load.js';
import { captureEntropy, sampleCounts } from '../../verifier/entropy.js';
import { type BlockReport, calibrateBlock, inspectBlock } from '../../verifier/inspect.js';
import { testBlock } from '../../verifier/selftest.js';
import { type VerifierSettings, verifierSettings } from '../../verifier/settings.js';
import { configOption } from '../options.js';

interface Options {
  readonly config: string;
  readonly kind?: 'hardware' | 'rtl' | 'sim';
  readonly device?: string;
  readonly dataDir?: string;
  readonly json?: true;
}

type BlockLocation = [settings: VerifierSettings, dataDir: string];

function configured(command: Command): BlockLocation {
  const { config } = command.opts<Options>();
  // A new board may have no configuration yet.
  if (command.getOptionValueSource('config') === 'default' && !existsSync(config)) {
    return [verifierSettings.parse({ kind: 'hardware' }), 'data'];
  }
  // Only this key is read, so an engineer needs none of the secrets that the rest may name.
  const { verifier } = readChecked(config, z.object({ verifier: verifierSettings.prefault({}) }));
  return [verifier, locateStore(config).dataDir];
}

function target(command: Command): BlockLocation {
  const [settings, folder] = configured(command);
  const { kind = settings.kind, device = settings.device, dataDir = folder } = command.opts<Options>();
  return [{ ...settings, kind, device }, dataDir];
}

function describeSource(source: string): string {
  return source === 'hardware' ? source : `${source} (simulated)`;
}

function printReport(report: BlockReport, { json }: Options): void {
  if (report.alarm) process.exitCode = 1;
  if (json) return console.log(JSON.stringify(report));
  const megahertz = (value: number | null): string => (value?.toFixed(3) ?? '-').padStart(10);
  const lines = [
    `device      ${report.device}`,
    `source      ${describeSource(report.source)}`,
    `registers   version ${report.version}`,
    ...(report.build ? [`built       ${new Date(report.build * 1000).toISOString()}`] : []),
    `calibrated  ${report.calibrated_at ?? 'not yet'}`,
    `bus faults  ${report.bus_faults}`,
    '',
    'ring       MHz  calibrated  sieve',
    ...report.rings.map(({ mhz, calibrated_mhz, alarms }, ring) => {
      const sieve = alarms.length > 0 ? `FAIL: ${alarms.join(', ')}` : 'pass';
      return `${String(ring).padStart(4)}${megahertz(mhz)}  ${megahertz(calibrated_mhz)}  ${sieve}`;
    }),
    '',
    report.alarm ? `ALARM: ${report.alarm}` : 'The block can order rounds.',
  ];
  console.log(lines.join('\n'));
}

function selftest(options: Options, command: Command): void {
  const result = testBlock(...target(command));
  if (result.checks.some(({ passed }) => !passed)) process.exitCode = 1;
  if (options.json) return console.log(JSON.stringify(result));
  console.log(`source: ${describeSource(result.source)}`);
  for (const { name, passed, detail } of result.checks) {
    console.log(`${passed ? 'pass' : 'FAIL'}  ${name.padEnd(8)}  ${detail}`);
  }
}

function sampleCount(text: string): number {
  const { least, most } = sampleCounts;
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
}

function entropy(folder: string, { samples, json }: Options & { readonly samples: number }, command: Command): void {
  const onStart = (seconds: number): void =>
    console.error(`Reading ${samples} samples of each ring, which takes about ${Math.ceil(seconds / 60)} min.`);
  const report = captureEntropy(...target(command), { folder, samples, onStart });
  const low = report.rings.flatMap(({ estimate }, ring) => (estimate < report.assumed ? [ring] : []));
  if (low.length > 0) process.exitCode = 1;
  if (json) return console.log(JSON.stringify(report));
  const lines = [
    `source: ${describeSource(report.source)}`,
    `${report.simulated ? 'Simulated min-entropy' : 'Min-entropy'} in bits a sample, from ${samples} samples:`,
    '',
    'ring    common    Markov       lag     least  file',
    ...report.rings.map(({ most_common_value, markov, lag_prediction, estimate, file }, ring) => {
      const figures = [most_common_value, markov, lag_prediction, estimate].map((bits) => bits.toFixed(3).padStart(10));
      return `${String(ring).padStart(4)}${figures.join('')}  ${file}`;
    }),
    '',
    low.length > 0
      ? `FAIL: below the ${report.assumed} that the health tests assume: ring ${low.join(', ')}`
      : `Every ring is above the ${report.assumed} that the health tests assume.`,
    'This is a first estimate. For the assessment, run NIST\'s "ea_non_iid FILE 1" on each file.',
    ...(samples < sampleCounts.assessed ? [`That needs ${sampleCounts.assessed} samples.`] : []),
  ];
  console.log(lines.join('\n'));
}

export function register(program: Command): void {
  const block = program.command('block').description('inspect, calibrate and test the arbitration block');
  const subcommand = (name: string, description: string): Command =>
    block
      .command(name)
      .description(description)
      .addOption(configOption())
      .addOption(new Option('--kind <kind>', 'in place of verifier.kind').choices(['hardware', 'rtl', 'sim']))
      .option('--device <name>', "in place of verifier.device: a UIO device's name, or an absolute path")
      .option('--data-dir <folder>', 'in place of data_dir, where the calibration is kept')
      .option('--json', 'print JSON');

  subcommand('status', "show the block's identity and rings; safe beside a running gateway").action(
    (options: Options, command: Command) => printReport(inspectBlock(...target(command)), options),
  );
  subcommand('calibrate', "store the rings' present frequencies as the ones to hold them to").action(
    (options: Options, command: Command) => printReport(calibrateBlock(...target(command)), options),
  );
  subcommand('selftest', 'test the bus, the rings, the grants and the fairness of the order').action(selftest);
  subcommand('entropy', "save the rings' raw samples for NIST's SP 800-90B tool, and estimate their entropy")
    .argument('<folder>', 'where to save a file for each ring')
    .option('--samples <count>', 'consecutive samples of each ring', sampleCount, sampleCounts.assessed)
    .action(entropy);
}
