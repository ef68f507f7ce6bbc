import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { onTestFinished } from 'vitest';
import { freePort } from './postgres.js';
import { scratch } from './scratch.js';

const program = '/usr/sbin/pgbouncer';

/** The real PgBouncer on loopback, in front of the database at `url`, for as long as the test. Gives its own URL. */
export async function startPooler(url: string, settings: Record<string, string | number>) {
  if (!existsSync(program)) throw new Error("PgBouncer is missing: install Debian's pgbouncer package");
  const [folder, port, database] = [scratch(), await freePort(), new URL(url)];
  const file = join(folder, 'pgbouncer.ini');
  const own = { listen_addr: '127.0.0.1', listen_port: port, unix_socket_dir: '', auth_type: 'any', ...settings };
  const lines = Object.entries(own).map(([key, value]) => `${key} = ${value}`);
  const target = `* = host=127.0.0.1 port=${database.port} user=${database.username}`;
  writeFileSync(file, ['[databases]', target, '[pgbouncer]', ...lines, ''].join('\n'));
  chmodSync(folder, 0o755);
  // It refuses to run as root.
  const user = process.getuid?.() === 0 ? ['--user', 'postgres'] : [];
  const child = spawn(program, [...user, file], { env: {}, stdio: ['ignore', 'ignore', 'pipe'] });
  const exited = once(child, 'exit');
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
  });
  const log: string[] = [];
  await new Promise((resolve, reject) => {
    createInterface({ input: child.stderr }).on(
      'line',
      (line) => log.push(line) && line.includes('process up') && resolve(line),
    );
    void exited.then(() => reject(new Error(`PgBouncer did not start:\n${log.join('\n')}`)));
  });
  database.port = String(port);
  return database.href;
}
