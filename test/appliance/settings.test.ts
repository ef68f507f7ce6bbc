import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseEnv } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { applyBoardSettings } from '../../app/appliance/provision/board.js';
import { proxyFor } from '../../app/upstream/proxy.js';
import { inRepo } from '../support/paths.js';
import { scratch } from '../support/scratch.js';
import { run, writeTree } from './card.js';

const read = (...path: string[]) => readFileSync(join(...path), 'utf8');

describe('board.yaml', () => {
  const [, example] = read(inRepo('docs/appliance.md')).match(/```yaml\n(network:[^`]+)/);

  test("the manual's example, as Notepad saves it", () => {
    const out = scratch();
    applyBoardSettings(writeTree(scratch(), { 'Board.YAML': `\ufeff${example.replaceAll('\n', '\r\n')}` }), out);
    expect(read(out, 'systemd/network/05-ringlock.network')).toBe(
      '[Match]\nType=ether\n[Network]\nAddress=192.168.1.40/24\nGateway=192.168.1.1\nDNS=192.168.1.1\n',
    );
    expect(read(out, 'systemd/timesyncd.conf.d/ringlock.conf')).toBe('[Time]\nNTP=time.example.com\n');
    expect(existsSync(join(out, 'ringlock-card/console-login'))).toBe(true);
    const environment = parseEnv(read(out, 'ringlock-card/environment'));
    const proxyOf = (url) => proxyFor(new URL(url), 'env', environment)?.host;
    expect(['https://example.org', 'http://127.0.0.1:1', 'http://workstation.local'].map(proxyOf)).toEqual([
      'proxy.example.com:3128',
      undefined,
      undefined,
    ]);
  });

  test("a proxy's password is root's alone, and stays text in a shell", () => {
    const [out, proxy] = [scratch(), 'http://me:$HOME`id`"@proxy:3128'];
    applyBoardSettings(writeTree(scratch(), { 'board.yaml': JSON.stringify({ proxy, console_login: false }) }), out);
    const file = join(out, 'ringlock-card/environment');
    expect(run('sh', '-c', '. "$0"; printf %s "$https_proxy"', file)).toBe(proxy);
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(readdirSync(join(out, 'ringlock-card'))).toEqual(['environment']);
  });

  test.each([
    ['network: { address: 192.168.1.40 }', /board.yaml:2:12: network.address: .*prefix length/],
    ['network: { address: 192.168.1.400/24 }', /network.address/],
    ['network: { address: 10.0.0.2/8, dns: [one.example] }', /network.dns\[0\]: must be an IP address/],
    ['time_servers: "a\\nFallbackNTP=b"', /time_servers\[0\]: must be a host name/],
    ['proxy: proxy.example.com:3128', /proxy: must be an http or https URL/],
    [`proxy: "http://me:it's@proxy"`, /percent-encoded$/],
    ['ntp: time.example.com', /ntp: unknown key; the keys here are .*time_servers/],
    ['network: { address: 192.168.1.40/24, gateway: 192.168.2.1 }', /network.gateway: must be inside 192.168.1.40\/24/],
    ['network: { address: 192.168.1.0/24 }', /network.address: must not be the first or last/],
    ['network: { address: 192.168.1.255/24 }', /network.address: must not be the first or last/],
    ['network: { address: 192.168.1.40/32 }', /network.address: must not be the first or last/],
    ['time_servers: 192.168.1.300', /time_servers\[0\]: must be a host name/],
    ['time_servers: 10.0.0.1, 10.0.0.2', /time_servers: must be one value, or a list in brackets$/],
    ['format: 2', /format/],
  ])('%s is refused, and nothing is applied', (line, fault) => {
    const [card, out] = [writeTree(scratch(), { 'board.yaml': `console_login: true\n${line}\n` }), scratch()];
    expect(() => applyBoardSettings(card, out)).toThrow(fault);
    expect(readdirSync(out)).toEqual([]);
  });

  test.each([
    '# console_login: true\r\n',
    'network: { address: 192.168.1.0/23, gateway: 192.168.0.1 }',
    'network: { address: 10.0.0.0/31, gateway: 10.0.0.1 }',
    'network: { address: "fd00::2/64", gateway: "fe80::1" }',
  ])('%j is taken', (text) => {
    expect(() => applyBoardSettings(writeTree(scratch(), { 'board.yaml': text }), scratch())).not.toThrow();
  });

  test('a misnamed file is reported', () => {
    const card = writeTree(scratch(), { 'board.yaml.txt': example });
    expect(() => applyBoardSettings(card, scratch())).toThrow('board.yaml.txt: it must be named board.yaml');
  });
});

describe('a factory reset', () => {
  function reset(request: string | Buffer, code = '1a2b3c4d') {
    const boot = writeTree(scratch(), { 'factory-reset.txt': request, 'ringlock.yaml.applied': '', hostname: '' });
    const home = writeTree(scratch(), { 'reset-code': code, 'state/ledger.db': '', '.hidden': '' });
    const note = run(inRepo('petalinux/system/factory-reset'), boot, home);
    return { note, boot: readdirSync(boot), home: readdirSync(home) };
  }

  test.each(['', 'yes', 'erase', '1a2b3c4d', 'erase 00000000', 'do not erase 1a2b3c4d'])(
    '"%s" erases nothing',
    (text) => {
      const { note, home } = reset(text);
      expect(note).toMatch(/NOT done.*must say: erase 1a2b3c4d/);
      expect(home).toContain('state');
    },
  );

  test('nor does "erase" when a power cut has left the code empty', () => {
    expect(reset('erase', '').home).toContain('state');
  });

  test.each(['utf8', 'utf16le'] as const)("the data's own code, in %s, erases it, and the code too", (encoding) => {
    const request = Buffer.from('\ufeffErase 1a2b3c4d\r\n', encoding);
    expect(reset(request)).toEqual({ note: expect.stringContaining('was reset'), boot: ['hostname'], home: [] });
  });
});

describe('the fan', () => {
  const fan = inRepo('petalinux/system/fan');

  test('follows the temperature, however the kernel numbers the sensors, and is left at full speed', async () => {
    const sensors = writeTree(scratch(), {
      'hwmon0/name': 'pwmfan\n',
      'hwmon0/pwm1': '255\n',
      'hwmon1/name': 'ina260\n',
      'hwmon2/name': 'ams\n',
      'hwmon2/temp1_input': '30000\n',
    });
    // fancontrol keeps its process's number in /var/run, so it gets one of its own.
    const view = ['--dev-bind', '/', '/', '--tmpfs', '/run', '--setenv', 'PATH', '/usr/sbin:/usr/bin:/bin'];
    const control = spawn('bwrap', [...view, fan, sensors, join(sensors, 'config')], { detached: true });
    const closed = once(control, 'close');
    const group = -Number(control.pid);
    onTestFinished(() => {
      if (control.exitCode === null && !control.signalCode) process.kill(group, 'SIGKILL');
    });
    const speed = () => Number(read(sensors, 'hwmon0/pwm1'));
    await expect.poll(speed).toBe(15);
    writeFileSync(join(sensors, 'hwmon2/temp1_input'), '40000\n');
    await expect.poll(speed).toBe(135);
    process.kill(group, 'SIGTERM');
    await closed;
    expect(speed()).toBe(255);
  });

  test('is left alone if a sensor is missing', () => {
    const sensors = writeTree(scratch(), { 'hwmon0/name': 'pwmfan\n' });
    expect(spawnSync(fan, [sensors, join(sensors, 'config')], { encoding: 'utf8' })).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('no sensor is named ams'),
    });
  });
});
