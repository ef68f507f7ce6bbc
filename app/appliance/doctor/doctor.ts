import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { messageOf } from '../../base/error.js';
import type { Config } from '../../config/schema.js';
import type { Setup } from '../../gateway/setup.js';
import { loadSetup } from '../../gateway/setup.js';
import { checkBlock } from './block.js';
import { checkCatalogues } from './catalogues.js';
import { checkCertificate } from './certificate.js';
import { checkClock } from './clock.js';
import { type Finding, fault, ok, warning } from './finding.js';
import { checkStore } from './store.js';
import { checkSandbox, checkUpstreams } from './upstreams.js';

function checkConfiguration(config: Config, file: string): Finding[] {
  const findings = [ok(`${file} and the files that it names are valid`)];
  const lacks = (table: object): boolean => Object.keys(table).length === 0;
  if (lacks(config.agents) && !config.oidc)
    findings.push(warning('there are no agents', 'Run "ringlock agent add NAME".'));
  if (lacks(config.upstreams)) findings.push(warning('there are no upstreams', 'Add an MCP server under upstreams.'));
  if (!config.policy) findings.push(warning('every agent may call every tool', 'Set policy; see docs/policy.md.'));
  return findings;
}

/** Each check's name and findings, as they come. It is safe beside a running gateway. `more` are checks from above this folder. */
export async function* examine(
  configFile: string,
  more: Readonly<Record<string, (config: Config) => Promise<Finding[]>>> = {},
): AsyncGenerator<[check: string, findings: Finding[]]> {
  const file = resolve(configFile);
  let setup: Setup;
  try {
    setup = await loadSetup(file);
  } catch (error) {
    const fix = existsSync(file)
      ? 'Correct the place named. The other checks need a valid configuration.'
      : 'Name the configuration with --config, or write one with "ringlock init".';
    yield ['configuration', [fault(messageOf(error), fix)]];
    yield ['clock', checkClock(undefined)];
    return;
  }
  const { config } = setup;
  yield ['configuration', checkConfiguration(config, file)];
  yield ['store', await checkStore(config)];
  yield ['upstreams', [...(await checkUpstreams(setup)), ...(await checkCatalogues(setup))]];
  yield ['sandbox', await checkSandbox(config, file)];
  yield ['block', await checkBlock(config)];
  yield ['clock', checkClock(config.data_dir)];
  yield ['certificate', await checkCertificate(config)];
  for (const [name, check] of Object.entries(more)) yield [name, await check(config)];
}
