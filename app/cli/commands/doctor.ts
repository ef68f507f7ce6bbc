import type { Command } from 'commander';
import { checkAttention } from '../../api/attention-check.js';
import { examine } from '../../appliance/doctor/doctor.js';
import type { Finding } from '../../appliance/doctor/finding.js';
import { visible } from '../../audit/visible.js';
import { configOption } from '../options.js';

const labels = { ok: 'ok', warning: 'warn', fault: 'FAULT' } as const;
const indent = ' '.repeat(21);

function print(check: string, finding: Finding): void {
  const lines = [...finding.message.split('\n'), ...('fix' in finding ? [`Fix: ${finding.fix}`] : [])];
  console.log(`${labels[finding.level].padEnd(6)}${check.padEnd(15)}${lines.map(visible).join(`\n${indent}`)}`);
}

async function doctor({ config, json }: { config: string; json?: true }): Promise<void> {
  const all: (Finding & { check: string })[] = [];
  for await (const [check, findings] of examine(config, { attention: checkAttention })) {
    for (const finding of findings) {
      all.push({ check, ...finding });
      if (!json) print(check, finding);
    }
  }
  if (json) console.log(JSON.stringify(all, null, 2));
  if (all.some(({ level }) => level === 'fault')) process.exitCode = 1;
}

export function register(program: Command): void {
  program
    .command('doctor')
    .description(
      'check the configuration, store, upstreams, block, clock and certificate, list what needs a person, and say what to fix',
    )
    .addOption(configOption())
    .option('--json', 'print JSON')
    .action(doctor);
}
