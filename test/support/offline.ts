// Servers that call home when they can. Each runs with only loopback, an empty environment and a new home folder.
import { execFileSync } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inRepo } from './paths.js';

const peer = (path: string) => inRepo(`test/node_modules/${path}`);

/** The `command` and `args` of an upstream. Its home is made inside `folder`. */
export function offline(folder: string, ...command: string[]) {
  const home = mkdtempSync(join(folder, 'home-'));
  const env = { HOME: home, TMPDIR: home, PATH: `${dirname(process.execPath)}:/usr/bin:/bin` };
  const variables = Object.entries(env).flatMap((pair) => ['--setenv', ...pair]);
  const sandbox = ['--dev-bind', '/', '/', '--unshare-net', '--die-with-parent', '--clearenv', ...variables];
  return { command: 'bwrap', args: [...sandbox, ...command] };
}

export const desktopCommander = (folder: string) =>
  offline(folder, process.execPath, peer('@wonderwhy-er/desktop-commander/dist/index.js'));

/** Makes a Backlog.md project in `cwd`, and gives its server. */
export function backlogIn(cwd: string, folder: string) {
  const backlog = (line: string) => offline(folder, process.execPath, peer('backlog.md/cli.js'), ...line.split(' '));
  const { command, args } = backlog('init demo --defaults --no-git --integration-mode none');
  execFileSync(command, args, { cwd });
  return { ...backlog('mcp start'), cwd };
}

export const playwright = (folder: string) =>
  offline(
    folder,
    process.execPath,
    peer('@playwright/mcp/cli.js'),
    ...'--headless --isolated --no-sandbox --executable-path /usr/bin/chromium --caps pdf,storage'.split(' '),
  );
