// Adds servers to a gateway: their entries, rules, scopes and policy. Nothing is written until all have been tried.
import { resolve } from 'node:path';
import { checkValue } from '../../base/document.js';
import { UserError } from '../../base/error.js';
import { expand, withSecrets } from '../../base/expanded.js';
import { withHome } from '../../base/home.js';
import { Semaphores } from '../../base/semaphores.js';
import { configSchema } from '../../config/schema.js';
import { teamKeys } from '../../config/team.js';
import { isWithin } from '../../rules/file-path.js';
import { loadRules } from '../../rules/load.js';
import { hasOwnAuthorization, type UpstreamSettings } from '../../upstream/settings.js';
import type { ClientServer } from '../clients/servers.js';
import { type Choice, choose } from './choice.js';
import { type FoundDatabase, findDatabase, writtenUrl } from './database.js';
import { entryFor, type KeepSecret, type UpstreamEntry } from './entry.js';
import { type Reach, subjectOf } from './fit.js';
import type { GatewayFiles } from './gateway-files.js';
import { isRinglock, isSameServer, nameFor, notesOn } from './identity.js';
import { denials, teamRules } from './team-policy.js';

export interface ImportOptions {
  readonly strict?: boolean;
  readonly wait: number;
  readonly rules?: string | undefined;
  /** The user has typed the server, so it is wanted even if it is a Ringlock, and anything short of that is a failure. */
  readonly isExplicit?: boolean;
}

/** What became of one server. `cause` is in words, and has no secret. */
export type ImportResult = { readonly name: string; readonly notes: readonly string[] } & (
  | { readonly kind: 'added'; readonly choice: Choice; readonly hidden: readonly string[] }
  | { readonly kind: 'present'; readonly rules: string | undefined }
  | { readonly kind: 'sign-in' }
  | { readonly kind: 'skipped' | 'failed'; readonly cause: string }
);

/** A server that is ready to be started. */
interface Candidate {
  readonly name: string;
  readonly server: ClientServer | undefined;
  readonly entry: UpstreamEntry;
  readonly settings: UpstreamSettings;
  readonly notes: string[];
}

const maxServers = 200;
const startedAtOnce = 4;

export class Importer {
  /** How each name is reached, for those that are taken. */
  readonly #taken = new Map<string, { reach: Reach; place: string }>();
  /** The names that have a result in this run. */
  readonly #met = new Set<string>();
  readonly #turnedOff = new Set<string>();
  /** The scope of the first upstream that writes to each thing. */
  readonly #scopes = new Map<string, string>();

  constructor(
    private readonly files: GatewayFiles,
    private readonly options: ImportOptions,
  ) {
    for (const [name, entry] of files.before.upstreams) {
      this.#taken.set(name, { reach: this.#reachOf(entry as UpstreamEntry), place: files.file });
    }
  }

  /** A name in place of a server is an upstream that is there and has no rules yet. */
  async add(servers: readonly (ClientServer | string)[]): Promise<ImportResult[]> {
    if (servers.length > maxServers)
      throw new UserError(`there are ${servers.length} servers, and the limit is ${maxServers}`);
    // Playwright's rules once named no files, so it may have a scope that no other server of files is in.
    const isBrowser = ([, { rules }]: [string, { rules?: string | undefined }]): number =>
      Number(rules === 'playwright');
    const present = [...this.files.before.upstreams].toSorted((one, other) => isBrowser(one) - isBrowser(other));
    for (const [name, { rules, scope = name }] of present) {
      if (rules === undefined) continue;
      const rulebook = await loadRules(withHome(rules), { baseDir: this.files.baseDir });
      this.#scopeFor(subjectOf(rulebook, this.#taken.get(name)?.reach as Reach), scope);
    }
    const candidates = servers.flatMap((server) => this.#prepare(server) ?? []);
    const permits = new Semaphores(startedAtOnce);
    const tried = await Promise.all(
      candidates.map(async (each) => ('kind' in each ? () => each : permits.run('', () => this.#try(each)))),
    );
    // In the order of the files, whichever server answered first.
    return tried.map((finish) => finish());
  }

  #prepare(given: ClientServer | string): Candidate | ImportResult | undefined {
    const { files } = this;
    const [name, server] = typeof given === 'string' ? [given] : [nameFor(given.name), given];
    const notes = server ? notesOn(server, name) : [];
    const present = files.before.upstreams.get(name);
    const taken = this.#taken.get(name);
    try {
      const cause = server && this.#reasonToSkip(server);
      if (cause) return { name, notes, kind: 'skipped', cause };
      const own = server && this.#entryFor(name, server, present !== undefined);
      if (own && taken && !isSameServer(server, this.#reachOf(own), taken.reach)) {
        return {
          name,
          notes,
          kind: 'skipped',
          cause: `${server.place} differs from the one in ${taken.place}, which stays`,
        };
      }
      if (this.#met.has(name)) return undefined;
      if (present?.rules !== undefined) {
        this.#met.add(name);
        return { name, notes: [], kind: 'present', rules: present.rules };
      }
      const entry = (present ?? own) as UpstreamEntry;
      const place = present || !server ? files.file : server.place;
      const settings = this.#settingsOf(name, entry, place);
      this.#taken.set(name, { reach: this.#reachOf(entry), place });
      this.#met.add(name);
      return { name, server, entry, settings, notes };
    } catch (error) {
      return this.#failure(name, notes, error);
    }
  }

  /** A project can turn off a server that its user has everywhere, and the project's entry comes first. */
  #reasonToSkip(server: ClientServer): string | undefined {
    const key = `${server.table.client} ${server.name}`;
    if (server.disabled) this.#turnedOff.add(key);
    if (this.#turnedOff.has(key)) return 'it is turned off';
    return !this.options.isExplicit && isRinglock(server, this.files.before.listen.port) ? 'it is Ringlock' : undefined;
  }

  /** An upstream that is there needs none of the variables that its import did. */
  #entryFor(name: string, server: ClientServer, isPresent: boolean): UpstreamEntry | undefined {
    const { files } = this;
    try {
      return withSecrets(files.variables, () =>
        entryFor(server, files.baseDir, (label, value) => files.keepSecret(name, label, value)),
      );
    } catch (error) {
      if (isPresent && error instanceof UserError) return undefined;
      throw error;
    }
  }

  #settingsOf(name: string, entry: UpstreamEntry, place: string): UpstreamSettings {
    const { upstreams } = configSchema(this.files.baseDir).shape;
    const check = () => checkValue({ [name]: entry }, upstreams, () => place);
    return withSecrets(this.files.variables, check)[name] as UpstreamSettings;
  }

  #reachOf({ command, args = [], env = {}, cwd = '.', url, headers = {} }: UpstreamEntry): Reach {
    const filled = (text: string, isArgument = false): string =>
      withSecrets(this.files.variables, () => expand(text, () => {}, isArgument));
    const table = (texts: Readonly<Record<string, string>>): Record<string, string> =>
      Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, filled(text)]));
    return {
      command: command && filled(command),
      args: args.map((word) => filled(word, true)),
      env: table(env),
      headers: table(headers),
      cwd: resolve(this.files.baseDir, filled(cwd as string)),
      url: url && filled(url),
    };
  }

  /** Starts the server, and gives the step that enters it in the files. */
  async #try(candidate: Candidate): Promise<() => ImportResult> {
    const { name, server, entry, settings, notes } = candidate;
    const { baseDir, before } = this.files;
    const { wait: waitSeconds, rules } = this.options;
    const dataDir = resolve(baseDir, before.data_dir);
    try {
      const choice = await choose(name, settings, { baseDir, dataDir, launcher: before.launcher, waitSeconds, rules });
      const database = await findDatabase(settings, choice.rules);
      return () => this.#enter(candidate, choice, database);
    } catch (error) {
      const wantsSignIn =
        settings.url !== undefined && !hasOwnAuthorization(settings) && /\bHTTP 401\b/.test(String(error));
      if (!wantsSignIn) return () => this.#failure(name, notes, error);
      return () => {
        this.files.setUpstream(name, { ...entry, oauth: entry.oauth ?? {} });
        this.files.addPolicyRules('first', (policy) => denials(policy, name, server?.hiddenTools ?? []));
        return { name, notes, kind: 'sign-in' };
      };
    }
  }

  #enter({ name, server, entry, settings, notes }: Candidate, choice: Choice, found: FoundDatabase): ImportResult {
    const { files } = this;
    const { tools, rules, keys, isDraft, draft, source, folders } = choice;
    const env = { ...keys.env, ...entry.env };
    const scope = this.#scopeFor(subjectOf(rules, this.#reachOf({ ...entry, env })), (entry.scope as string) ?? name);
    const keep: KeepSecret = (label, value) => files.keepSecret(name, label, value);
    const database = found.url && writtenUrl(found.url, entry, settings, keep);
    files.setUpstream(name, { ...entry, ...keys, env, database, scope: scope === name ? undefined : scope });
    for (const [key, value] of Object.entries(teamKeys)) files.setDefault(key, value);
    if (draft !== undefined) files.addDraft(source, draft);

    const isHidden = (tool: string): boolean =>
      server?.hiddenTools.includes(tool) || server?.onlyTools?.includes(tool) === false;
    const hidden = tools.map((tool) => tool.name).filter(isHidden);
    const judged = { upstream: name, tools, rules: rules.file, isDraft };
    files.addPolicyRules('first', (policy) => denials(policy, name, hidden));
    if (!this.options.strict) files.addPolicyRules('last', (policy) => teamRules(policy, judged));

    notes.push(...choice.notes, ...found.notes);
    if (scope !== name) notes.push(`it shares the scope ${scope}, since they may write to the same things`);
    if (settings.command !== undefined && isWithin(files.baseDir, folders)) {
      notes.push(
        `WARNING: it serves ${files.baseDir}, so agents can read the gateway's secrets and change its policy. Keep the gateway in another folder, with --config`,
      );
    }
    return { name, notes, kind: 'added', choice, hidden };
  }

  #scopeFor(subject: string, own: string): string {
    if (!this.#scopes.has(subject)) this.#scopes.set(subject, own);
    return this.#scopes.get(subject) ?? own;
  }

  /** A server that fails may print its own arguments. */
  #failure(name: string, notes: readonly string[], error: unknown): ImportResult {
    if (!(error instanceof UserError)) throw error;
    const secrets = Object.values(this.files.variables).filter(({ length }) => length >= 4);
    const longestFirst = secrets.toSorted((a, b) => b.length - a.length);
    const cause = longestFirst.reduce((text, secret) => text.replaceAll(secret, '[redacted]'), error.message);
    return { name, notes, kind: 'failed', cause };
  }
}
