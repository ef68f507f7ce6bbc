import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { isIPv4 } from 'node:net';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { parseChecked, readText } from '../../base/document.js';
import { messageOf, UserError } from '../../base/error.js';

const fileName = 'board.yaml';
const maxEntries = 64;

const address = z.union([z.ipv4(), z.ipv6()], 'must be an IP address');
const hostFault = 'must be a host name or an IP address';
const host = z.union([address, z.hostname(hostFault).regex(/[a-z]/i, hostFault)], hostFault);

/** One value stands for a list of one. */
function listOf<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> {
  return z.preprocess((value, context) => {
    if (typeof value === 'string' && value.includes(',')) context.addIssue('must be one value, or a list in brackets');
    return Array.isArray(value) ? value : [value];
  }, z.array(item).min(1).max(maxEntries));
}

/** Either fault would leave the board out of reach. */
function checkSubnet({ address, gateway }: { address: string; gateway?: string }, context: z.RefinementCtx): void {
  const [own = '', bits] = address.split('/');
  if (!isIPv4(own) || context.issues.length > 0) return;
  const size = 2 ** (32 - Number(bits));
  const numberOf = (text: string): number => text.split('.').reduce((sum, part) => sum * 256 + Number(part), 0);
  const place = numberOf(own) % size;
  const refuse = (key: string, message: string): void => context.addIssue({ code: 'custom', path: [key], message });
  if (size !== 2 && (place === 0 || place === size - 1))
    refuse('address', 'must not be the first or last address of its network');
  else if (gateway && isIPv4(gateway) && Math.floor(numberOf(gateway) / size) !== Math.floor(numberOf(own) / size))
    refuse('gateway', `must be inside ${address}`);
}

/** Every value is narrow enough to stand as it is in systemd's files, and between a shell's single quotes. */
const settingsSchema = z.strictObject({
  format: z.literal(1).optional(),
  network: z
    .strictObject({
      address: z.union([z.cidrv4(), z.cidrv6()], 'must be an address and its prefix length, such as 192.168.1.40/24'),
      gateway: address.optional(),
      dns: listOf(address).optional(),
      port: z
        .string()
        .regex(/^\w[\w.-]{0,14}$/, 'must name a network interface, such as end0')
        .optional(),
    })
    .superRefine(checkSubnet)
    .optional(),
  time_servers: listOf(host).optional(),
  proxy: z
    .string()
    .refine(
      (text) => /^https?:\/\/[!-&(-~]+$/.test(text) && URL.canParse(text),
      'must be an http or https URL, with any space or quote percent-encoded',
    )
    .optional(),
  no_proxy: listOf(z.string().regex(/^[\w.:*/[\]-]+$/, 'must be one domain, address or range')).optional(),
  console_login: z.boolean('must be true or false').optional(),
});

type Settings = z.output<typeof settingsSchema>;

const lines = (...texts: (string | undefined)[]): string => `${texts.filter(Boolean).join('\n')}\n`;

/** The files that put the settings in force, by their paths under /run. */
function filesFor({ network, time_servers, proxy, no_proxy = [], console_login }: Settings): Map<string, string> {
  const files = new Map<string, string>();
  if (network) {
    // The first file that matches a port is the only one used, so this takes the place of DHCP.
    files.set(
      'systemd/network/05-ringlock.network',
      lines(
        '[Match]',
        network.port ? `Name=${network.port}` : 'Type=ether',
        '[Network]',
        `Address=${network.address}`,
        network.gateway && `Gateway=${network.gateway}`,
        network.dns && `DNS=${network.dns.join(' ')}`,
      ),
    );
  }
  if (time_servers)
    files.set('systemd/timesyncd.conf.d/ringlock.conf', lines('[Time]', `NTP=${time_servers.join(' ')}`));
  if (proxy) {
    const direct = ['localhost', '127.0.0.0/8', '::1', ...no_proxy].join(',');
    files.set(
      'ringlock-card/environment',
      lines(`http_proxy='${proxy}'`, `https_proxy='${proxy}'`, `no_proxy='${direct}'`),
    );
  }
  if (console_login) files.set('ringlock-card/console-login', '');
  return files;
}

function readSettings(card: string): Settings {
  // The card's file system ignores letter case.
  const names = readdirSync(card).filter((name) => /^board\.y/i.test(name));
  const name = names.find((one) => one.toLowerCase() === fileName);
  if (!name && names[0]) throw new UserError(`${names[0]}: it must be named ${fileName}`);
  if (!name) return {};
  const text = readText(join(card, name));
  const isBlank = text.replace(/#.*/g, '').trim() === '';
  return isBlank ? {} : parseChecked(name, text, settingsSchema);
}

/** Writes the files for the card's board.yaml under `out`: all of them, or none if it has a fault. */
export function applyBoardSettings(card: string, out: string): void {
  let settings: Settings;
  try {
    settings = readSettings(card);
  } catch (error) {
    throw new UserError(`the card's ${fileName} was NOT applied:\n${messageOf(error)}`);
  }
  for (const [path, text] of filesFor(settings)) {
    const file = join(out, path);
    mkdirSync(dirname(file), { recursive: true });
    // A proxy's URL may hold a password. The others are read by services that are not root.
    writeFileSync(file, text, { mode: path.startsWith('systemd/') ? 0o644 : 0o600 });
  }
}
