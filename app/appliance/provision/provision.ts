import { existsSync, writeFileSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { parseDocument } from 'yaml';
import { keyFile, makeKeyIfMissing } from '../../audit/key.js';
import { readText } from '../../base/document.js';
import { createOnce, replaceFile } from '../../base/durable.js';
import { messageOf, UserError } from '../../base/error.js';
import { loadConfig } from '../../config/load.js';
import type { Config } from '../../config/schema.js';
import { newToken } from '../../config/tokens.js';
import { sha256 } from '../../protocol/digest.js';
import { storeFile } from '../../store/location.js';
import { findUio } from '../../verifier/uio.js';
import { authorityFiles, readKeyAndCertificate } from '../authority.js';
import { isLoopback } from '../names.js';
import { httpsOptions } from '../tls.js';
import { avahiService, urlsOf } from './announce.js';
import { adoptDropped } from './dropped.js';

export interface ProvisionOptions {
  readonly config: string;
  readonly defaults: string;
  readonly card?: string;
}

/** The admin token, unless the operator has set one of their own. It is kept so that every boot can show it. */
function adminToken(file: string, { admin, data_dir }: Config): string | undefined {
  const kept = join(data_dir, 'admin-token');
  if (!admin) createOnce(kept, `${newToken().token}\n`);
  if (!existsSync(kept)) return undefined;
  const token = readText(kept).trim();
  if (admin) return admin.token_sha256 === sha256(token) ? token : undefined;
  const document = parseDocument(readText(file));
  document.set('admin', { token_sha256: sha256(token) });
  replaceFile(file, document.toString({ lineWidth: 0 }));
  return token;
}

/** The gateway will refuse to start without its block, and a board with no screen has only this report to say so. */
function blockLines({ verifier }: Config): string[] {
  if (verifier.kind !== 'hardware' || isAbsolute(verifier.device)) return [];
  try {
    return [`Block        ${findUio(verifier.device)}`];
  } catch (error) {
    return [`Block        MISSING, so the gateway cannot start: ${messageOf(error)}`];
  }
}

/** Makes whatever is missing, and says how to connect. */
async function complete({ config: file, defaults, card }: ProvisionOptions): Promise<string[]> {
  createOnce(file, readText(defaults));
  const config = loadConfig(file);
  const { listen, data_dir: dataDir } = config;
  // A new key could not sign an existing ledger's log, and would only hide that the right one is lost.
  if (!existsSync(storeFile(dataDir))) makeKeyIfMissing(keyFile(dataDir));
  await httpsOptions(listen, dataDir);
  if (card && !isLoopback(listen.host)) writeFileSync(join(card, 'avahi.service'), avahiService(listen));

  const urls = urlsOf(listen);
  const lines = [
    ...blockLines(config),
    `Console      ${urls.join('  ')}`,
    `Agents       ${urls[0]}/mcp`,
    `Admin token  ${adminToken(file, config) ?? 'the one that you set in the configuration'}`,
  ];
  if (listen.tls !== 'local-ca') return lines;
  const files = authorityFiles(dataDir);
  const { certificate } = readKeyAndCertificate(files.authority);
  if (card) writeFileSync(join(card, 'ringlock-ca.pem'), certificate.toString());
  return [
    ...lines,
    `CA to trust  ${files.trusted}${card ? ", or ringlock-ca.pem on the card's boot partition" : ''}`,
    `CA SHA-256   ${certificate.fingerprint256}`,
  ];
}

/** What a board does at every boot. A second run changes nothing. The report is also left on the card. */
export async function provision(options: ProvisionOptions): Promise<{ report: string; usable: boolean }> {
  const { card } = options;
  const refusal = card ? await adoptDropped({ ...options, card }) : undefined;
  let usable = true;
  const lines = await complete(options).catch((error: unknown) => {
    if (!(error instanceof UserError)) throw error;
    usable = false;
    return ['The gateway cannot start:', error.message];
  });
  const report = ['Ringlock', '', ...lines, ...(refusal ? ['', refusal] : []), ''].join('\n');
  if (card) writeFileSync(join(card, 'ringlock-status.txt'), report);
  return { report, usable };
}
