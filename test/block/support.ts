import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { openDevice } from '../../app/verifier/device.js';
import { openVerifier } from '../../app/verifier/open.js';
import { block } from '../../app/verifier/registers.generated.js';
import { verifierSettings } from '../../app/verifier/settings.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';

export const hdl = inRepo('hdl');

const rtlSources = readdirSync(join(hdl, 'rtl'))
  .filter((file) => /\.s?v$/.test(file))
  .map((file) => `rtl/${file}`);

/** Runs a program to its end. One that is not installed rejects. */
export function run(program: string, args: string[], options: { cwd?: string; env?: object } = {}) {
  return new Promise<{ status: number; output: string }>((resolve, reject) => {
    const env = { ...process.env, ...options.env };
    execFile(program, args, { cwd: options.cwd, env, maxBuffer: 2 ** 26 }, (error, stdout, stderr) => {
      if (error && typeof error.code !== 'number') reject(error);
      else resolve({ status: Number(error?.code ?? 0), output: stdout + stderr });
    });
  });
}

/** A copy of hdl/ with one piece of one file replaced. */
export function hdlWith(file: string, right: string, wrong: string) {
  const copy = scratch();
  cpSync(hdl, copy, { recursive: true, filter: (path) => path !== join(hdl, 'build') });
  const text = readFileSync(join(copy, file), 'utf8');
  expect(text).toContain(right);
  writeFileSync(join(copy, file), text.replace(right, wrong));
  return copy;
}

export async function bench(name: string, root = hdl) {
  const program = join(scratch(), name);
  const sources = [`bench/${name}.sv`, 'sim/lut_delay_model.sv', ...rtlSources];
  const compile = ['-g2012', '-Irtl', '-Ibench', '-s', name, '-o', program, ...sources];
  const compiled = await run('iverilog', compile, { cwd: root });
  expect(compiled.status, compiled.output).toBe(0);
  return run('vvp', ['-n', program]);
}

/** Builds the addon around another copy of hdl/, and gives the environment that loads it. */
export async function addonAround(root: string) {
  const out = scratch();
  const built = await run(inRepo('scripts/build-native'), ['--out', out, `--CDRINGLOCK_HDL=${root}`]);
  expect(built.status, built.output).toBe(0);
  return { RINGLOCK_ADDON: join(out, 'ringlock.node') };
}

async function unpackReleased(name: string) {
  const folder = scratch();
  expect((await run('tar', ['-xzf', inRepo(`test/block/released/${name}.tar.gz`), '-C', folder])).status).toBe(0);
  return folder;
}

/** hdl/ as release b8c2e5d had it: `git archive b8c2e5d hdl/registers.yaml hdl/rtl hdl/sim`. */
export const releasedHdl = async () => join(await unpackReleased('hdl'), 'hdl');

/** That release's addon, from `git archive b8c2e5d native scripts/build-native`, built around the present RTL. */
export async function releasedAddon() {
  const folder = await unpackReleased('driver');
  for (const name of ['hdl', 'node_modules']) symlinkSync(inRepo(name), join(folder, name));
  const built = await run(join(folder, 'scripts/build-native'), []);
  expect(built.status, built.output).toBe(0);
  return createRequire(import.meta.url)(join(folder, 'native/build/ringlock.node'));
}

export function device(settings: object) {
  const opened = openDevice(verifierSettings.parse(settings), 'owner');
  onTestFinished(() => opened.driver.close());
  return opened;
}

export function verifier(settings: object, dataDir = scratch()) {
  const opened = openVerifier(verifierSettings.parse(settings), dataDir);
  onTestFinished(() => opened.close());
  return opened;
}

/** Contenders that all want slot 0 for themselves. */
export const race = (contenders: number) => ({ held: [], contenders: Array.from({ length: contenders }, () => [1]) });

export const times = <Value>(length: number, value: Value) => Array.from({ length }, () => value);

export const leftOut = (sieve: readonly boolean[] = []) => sieve.flatMap((passes, ring) => (passes ? [] : [ring]));

export function blankRegisters() {
  const file = join(scratch(), 'registers');
  writeFileSync(file, Buffer.alloc(block.span));
  return file;
}

export async function standIn(file = blankRegisters()) {
  const child = spawn(inRepo('native/build/ringlock-stand-in'), [file], { stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  // Fails at once if the program was not built.
  await once(child, 'spawn');
  await once(child.stdout, 'data');
  return { file, child };
}
