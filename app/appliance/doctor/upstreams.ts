import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { pino } from 'pino';
import { keyFile } from '../../audit/key.js';
import { messageOf } from '../../base/error.js';
import type { Config } from '../../config/schema.js';
import { secretsPath } from '../../config/secrets.js';
import { cautionsOn } from '../../gateway/cautions.js';
import type { Setup } from '../../gateway/setup.js';
import { splitScopes } from '../../gateway/split-scopes.js';
import type { Tool } from '../../protocol/call.js';
import { storeFile } from '../../store/location.js';
import { CredentialsFile } from '../../upstream/oauth/credentials.js';
import { Upstreams } from '../../upstream/upstreams.js';
import { attempt, type Finding, fault, ok, warning } from './finding.js';

const linesShown = 5;
const launchWithinMs = 60_000;

/** Starts a second copy of each upstream, lists its tools and folders, and stops it. No other tool is called. */
export async function checkUpstreams(setup: Setup): Promise<Finding[]> {
  const { config, upstreams: arbitrated } = setup;
  const folders = new Map<string, readonly string[]>();
  const findings = (config.unexpanded ?? []).map((text) => warning(text, 'See "Variables" in docs/configuration.md.'));
  for (const [name, settings] of Object.entries(config.upstreams)) {
    const said = new Set<string>();
    const write = (line: string): void => {
      const { stream, msg } = JSON.parse(line) as { stream?: string; msg: string };
      if (stream === 'stderr' && msg.trim()) said.add(msg);
    };
    const { limits, launcher, data_dir: dataDir } = config;
    const upstreams = new Upstreams({ limits, launcher, dataDir, log: pino({}, { write }) });
    upstreams.configure({ [name]: settings });
    let tools: readonly Tool[] = [];
    let where = `upstreams.${name}.command and its args`;
    try {
      for (const [agent, { args, cwd }] of Object.entries(settings.agents)) {
        if (!args && cwd === undefined) continue;
        where = `upstreams.${name}.command, and the args and cwd of its agents.${agent}`;
        await upstreams.server(name, { name: agent }).ready();
      }
      const signedIn = Object.keys(config.agents).find((agent) => new CredentialsFile(dataDir, name, agent).exists());
      const server = upstreams.server(name, { name: signedIn ?? Object.keys(settings.agents)[0] ?? 'doctor' });
      await server.ready();
      tools = await server.tools();
      folders.set(name, (await arbitrated.get(name)?.rules.servedRoots(server)) ?? []);
      findings.push(ok(`${name} offers ${tools.length} tools`));
      for (const mismatch of arbitrated.get(name)?.rules.warnings(tools) ?? []) {
        findings.push(warning(`${name}: ${mismatch}`, `Make upstreams.${name}.rules match the server's tools.`));
      }
      if (settings.rules === undefined) {
        findings.push(
          warning(`${name} has no rules, so its writes are not arbitrated`, `Set upstreams.${name}.rules.`),
        );
      }
    } catch (error) {
      const fix = settings.url
        ? `Check upstreams.${name}.url and its headers, and that the server runs and accepts this machine.`
        : `Check ${where}. With a launcher, they must be inside the folders that it shares.`;
      const lastWords = [...said].filter((line) => !/^\s+at /.test(line)).slice(-linesShown);
      findings.push(fault([messageOf(error), ...lastWords.map((line) => `| ${line}`)].join('\n'), fix));
    } finally {
      await upstreams.close();
    }
    for (const { message, fix } of cautionsOn(setup, name, tools)) findings.push(warning(`${name}: ${message}`, fix));
  }
  const split = await splitScopes(setup, async (name) => folders.get(name) ?? []);
  return [...findings, ...split.map(({ message, fix }) => warning(message, fix))];
}

/** Asks a shell behind the launcher which of the gateway's things it can read. */
export async function checkSandbox(config: Config, configFile: string): Promise<Finding[]> {
  const [launcher, ...options] = config.launcher;
  if (!Object.values(config.upstreams).some(({ command }) => command)) return [ok('no upstream runs on this machine')];
  if (!launcher) {
    return [
      warning('upstream processes can read the signing key and the ledger', 'Set launcher; see docs/sandbox.md.'),
    ];
  }
  const { data_dir: dataDir } = config;
  const secrets = [configFile, dataDir, keyFile(dataDir), storeFile(dataDir), `/proc/${process.pid}/environ`];
  if (config.secrets !== undefined) secrets.push(secretsPath(configFile, config.secrets));
  const probe = 'for path in "$@" /dev/uio*; do if [ -r "$path" ]; then echo "$path"; fi; done';
  const args = [...options, '/bin/sh', '-c', probe, 'probe', ...secrets];
  return attempt('The sandbox needs bubblewrap, user namespaces, and every folder that it is to share.', async () => {
    const { stdout } = await promisify(execFile)(launcher, args, {
      cwd: config.baseDir,
      timeout: launchWithinMs,
    }).catch((error: Error & { stderr?: string }) => {
      throw new Error(`the launcher fails: ${error.stderr?.trim() || error.message}`);
    });
    if (!stdout) return [ok('upstreams cannot reach the key, the ledger, the block or the gateway')];
    const reached = stdout.trim().split('\n').join(', ');
    return [
      fault(`upstreams can read ${reached}`, 'Share no folder in launcher that holds these; see docs/sandbox.md.'),
    ];
  });
}
