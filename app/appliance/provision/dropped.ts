import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { isMap, parseDocument } from 'yaml';
import { readText } from '../../base/document.js';
import { replaceFile } from '../../base/durable.js';
import { messageOf, UserError } from '../../base/error.js';
import { loadConfig, locateStore } from '../../config/load.js';
import { loadSetup } from '../../gateway/setup.js';
import { storeFile } from '../../store/location.js';
import { httpsOptions } from '../tls.js';

const configName = 'ringlock.yaml';
/** Holds the files that a dropped configuration names: a policy, rules, a certificate. */
const companionsName = 'ringlock.d';

interface Places {
  /** A copy of what the boot partition holds for Ringlock. */
  readonly card: string;
  readonly config: string;
  readonly defaults: string;
}

/** `text`, with each top-level key that it lacks taken from the defaults. */
function withDefaults(text: string, defaults: string): string {
  const document = parseDocument(text);
  const { contents } = parseDocument(readText(defaults));
  for (const pair of isMap(contents) ? contents.items : []) {
    if (!document.has(String(pair.key))) document.add(pair);
  }
  return document.toString({ lineWidth: 0 });
}

/** Tries the dropped files in a copy of the configuration folder, and gives the configuration's complete text. */
async function rehearse(
  dropped: string,
  companions: string | undefined,
  { config, defaults }: Places,
): Promise<string> {
  const stage = mkdtempSync(join(tmpdir(), 'ringlock-'));
  const file = join(stage, configName);
  try {
    cpSync(dirname(config), stage, { recursive: true });
    if (companions) cpSync(companions, join(stage, companionsName), { recursive: true });
    // First as it was typed, so that a fault names the operator's own line.
    cpSync(dropped, file);
    loadConfig(file);
    const text = withDefaults(readText(file), defaults);
    writeFileSync(file, text);
    const { listen, data_dir, store } = (await loadSetup(file)).config;
    const { dataDir } = locateStore(defaults);
    if (data_dir !== dataDir)
      throw new UserError(`${file}: leave out data_dir; the service can write only to ${dataDir}`);
    if (store && existsSync(storeFile(dataDir))) {
      throw new UserError(
        `${file}: store would leave the board's own ledger behind; log in, set it there and run "ringlock store migrate"`,
      );
    }
    await httpsOptions(listen, stage);
    return text;
  } catch (error) {
    throw new UserError(messageOf(error).replaceAll(`${stage}/`, ''));
  } finally {
    rmSync(stage, { recursive: true, force: true });
  }
}

function copyDurably(from: string, to: string): void {
  if (!statSync(from).isDirectory()) return replaceFile(to, readFileSync(from));
  for (const name of readdirSync(from)) copyDurably(join(from, name), join(to, name));
}

/**
 * Puts a configuration from the card in force if it is valid, and says what happened. The dropped file is removed last,
 * so after a power cut this is simply done again.
 */
export async function adoptDropped(places: Places): Promise<string | undefined> {
  const { card, config } = places;
  // The card's file system ignores letter case.
  const find = (pattern: RegExp): string | undefined =>
    readdirSync(card)
      .filter((name) => pattern.test(name))
      .map((name) => join(card, name))[0];
  const dropped = find(/^ringlock\.yaml$/i);
  if (!dropped) {
    const misnamed = find(/^ringlock\.y(?!aml\.applied$)/i);
    return misnamed && `${basename(misnamed)} was NOT applied: it must be named ${configName}.`;
  }

  const companions = find(/^ringlock\.d$/i);
  let text: string;
  try {
    text = await rehearse(dropped, companions, places);
  } catch (error) {
    return `The card's ${configName} was NOT applied, and the configuration is as it was:\n${messageOf(error)}`;
  }
  if (companions) copyDurably(companions, join(dirname(config), companionsName));
  if (existsSync(config)) copyDurably(config, `${config}.previous`);
  replaceFile(config, text);
  rmSync(dropped);
  return undefined;
}
