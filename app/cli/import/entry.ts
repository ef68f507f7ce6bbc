// From a server in a client's settings to an upstream's entry in the configuration.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { readText } from '../../base/document.js';
import { UserError } from '../../base/error.js';
import { expand, variable } from '../../base/expanded.js';
import { withHome } from '../../base/home.js';
import { isArray, type Json, member } from '../../protocol/json.js';
import { splitArguments } from '../address.js';
import type { ClientServer } from '../clients/servers.js';
import { holdsSecret, isSecretArgument, isSecretValue } from './secret-text.js';
import { joined, literal, reference, type TranslatedText, translate } from './variables.js';

/** An upstream as it is written in the configuration. */
export interface UpstreamEntry {
  readonly command?: string;
  readonly args?: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  readonly url?: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly [key: string]: unknown;
}

/** Takes a secret, and gives the name of the variable that now holds it. `label` says what it is. */
export type KeepSecret = (label: string, value: string) => string;

const proxyVariables = ['HTTPS_PROXY', 'HTTP_PROXY', 'ALL_PROXY'].flatMap((name) => [name, name.toLowerCase()]);

const hasProxy = (): boolean => proxyVariables.some((name) => process.env[name]);

/** A client hands its whole environment to a server, and the gateway only what is named. These may be unset later. */
export function passedOn(names: readonly string[]): Record<string, string> {
  return Object.fromEntries(names.filter((name) => variable(name)).map((name) => [name, `\${${name}:-}`]));
}

/** Cursor takes a whole command line as the command, and settings from Windows start servers through `cmd /c`. */
export function commandLineOf({ command = '', args, table }: ClientServer): string[] {
  const isLine =
    /\s/.test(command) && !command.includes('${') && !existsSync(resolve(table.project, withHome(command)));
  const words = [...(isLine ? splitArguments(command) : [command]), ...args];
  return /^cmd(\.exe)? \/c$/i.test(words.slice(0, 2).join(' ')) ? words.slice(2) : words;
}

class EntryWriter {
  constructor(
    private readonly server: ClientServer,
    private readonly keep: KeepSecret,
  ) {}

  local(baseDir: string): UpstreamEntry {
    const { table, env, passedEnv, envFile, cwd } = this.server;
    const [command = '', ...words] = commandLineOf(this.server);
    const isElsewhere = /^(docker|podman|ssh|kubectl)$/.test(basename(command));
    const args = words.map((word, at) => {
      const text = this.#translate(word, Object.keys(env), !isElsewhere);
      const option = /^--?([\w-]+)=/.exec(word)?.[1] ?? /^--?([\w-]+)$/.exec(words[at - 1] ?? '')?.[1];
      return this.#written(text, option ?? `ARG${at + 1}`, isSecretArgument(text.shown, words[at - 1]), true);
    });
    const inFile = envFile === undefined ? {} : parseEnv(readText(this.#path(envFile)));
    const forContainer = isElsewhere ? words.filter((_, at) => /^(-e|--env)$/.test(words[at - 1] ?? '')) : [];
    const inherited = [
      ...passedEnv,
      ...forContainer,
      ...(hasProxy() ? [...proxyVariables, 'NO_PROXY', 'no_proxy'] : []),
    ];
    const folder = this.#path(cwd ?? table.project);
    return {
      command: this.#written(this.#translate(command), 'COMMAND', false),
      args,
      env: {
        ...passedOn(inherited.filter((name) => /^[a-z_]\w*$/i.test(name))),
        ...this.#values(Object.entries(inFile).map(([name, text = '']) => [name, literal(text)])),
        ...this.#values(Object.entries(env).map(([name, text]) => [name, this.#translate(text)])),
      },
      cwd: folder === baseDir ? undefined : literal(folder).written,
    };
  }

  remote(): UpstreamEntry {
    const { url = '', headers, envHeaders, bearerVariable } = this.server;
    const address = this.#translate(url.trim());
    const given = [
      ...Object.entries(headers).map(([name, text]) => [name, this.#translate(text)] as const),
      ...Object.entries(envHeaders).map(([name, source]) => [name, reference(source)] as const),
      ...(bearerVariable ? [['Authorization', joined(literal('Bearer '), reference(bearerVariable))] as const] : []),
    ];
    return {
      url: this.#written(address, 'URL', holdsSecret(address.shown) || /\/\/[^/]+@/.test(address.shown)),
      headers: this.#values(given),
      proxy: hasProxy() ? 'env' : undefined,
      oauth: this.#oauth(),
    };
  }

  /** A client that was registered by hand, under each program's names for it. */
  #oauth(): object | undefined {
    const given = (this.server.rest.oauth ?? this.server.rest.auth) as Json | undefined;
    const find = (...keys: string[]): TranslatedText | undefined => {
      const found = keys.map((key) => member(given, key)).find((value) => value !== undefined);
      const text = isArray(found) ? found.filter((word) => typeof word === 'string').join(' ') : found;
      return typeof text === 'string' && text !== '' ? this.#translate(text) : undefined;
    };
    const id = find('clientId', 'client_id', 'CLIENT_ID');
    const secret = find('clientSecret', 'client_secret', 'CLIENT_SECRET');
    if (!id) return undefined;
    return {
      client_id: id.written,
      client_secret: secret && this.#written(secret, 'CLIENT_SECRET', true),
      scope: find('scopes', 'scope')?.written,
    };
  }

  #translate(text: string, own: readonly string[] = [], hasHome = true): TranslatedText {
    const { table } = this.server;
    if (!hasHome || !text.startsWith('~/')) return translate(text, table, own);
    return joined(literal(homedir()), translate(text.slice(1), table, own));
  }

  #path(text: string): string {
    return resolve(this.server.table.project, this.#translate(text).value);
  }

  #values(given: readonly (readonly [string, TranslatedText])[]): Record<string, string> {
    return Object.fromEntries(
      given.map(([name, text]) => [name, this.#written(text, name, isSecretValue(text.shown, name))]),
    );
  }

  /** `seemsSecret` is about the text as a whole. Around a variable, only what is itself a secret counts. */
  #written(text: TranslatedText, label: string, seemsSecret: boolean, isArgument = false): string {
    const isSecret = text.hasInput || (text.refers ? holdsSecret(text.shown) : seemsSecret);
    const readsBack = expand(text.written, () => {}, isArgument) === text.value;
    return isSecret || !readsBack ? `\${${this.keep(label, text.value)}}` : text.written;
  }
}

/** Throws a `UserError` that says why, if the gateway could not reach this server as its client does. */
export function entryFor(server: ClientServer, baseDir: string, keep: KeepSecret): UpstreamEntry {
  const { command, url, type } = server;
  const writer = new EntryWriter(server, keep);
  if (command !== undefined && (url === undefined || !/http|sse/.test(type ?? ''))) return writer.local(baseDir);
  if (url !== undefined) return writer.remote();
  const keys = Object.keys(server.rest);
  throw new UserError(`it has neither a command nor a url${keys.length > 0 ? `, but has ${keys.join(', ')}` : ''}`);
}
