// A gateway's configuration, policy and secrets, changed in memory and then saved together.
import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { type Document, isCollection, isMap, isNode, isSeq, visit, type YAMLMap, type YAMLSeq } from 'yaml';
import * as z from 'zod';
import { parseChecked, readText } from '../../base/document.js';
import { createOnce, replaceFile, rewriteFile } from '../../base/durable.js';
import { messageOf, UserError } from '../../base/error.js';
import type { Secrets } from '../../base/expanded.js';
import { configSchema } from '../../config/schema.js';
import { readSecrets, secretsKey, secretsPath } from '../../config/secrets.js';
import { newToken } from '../../config/tokens.js';
import { defaultPolicyText, type Policy, parsePolicy } from '../../policy/policy.js';
import { configText } from '../commands/init.js';
import { editable, lockConfig } from '../config-edit.js';
import { variableName } from './variables.js';

const text = z.coerce.string();
const { format, listen, launcher } = configSchema('.').shape;

/** The configuration as it is written, so that none of its variables has to be set. */
const outline = z.object({
  format,
  listen: z.looseObject(listen.unwrap().pick({ port: true }).shape).prefault({}),
  launcher,
  data_dir: z.string().default('data'),
  policy: z.string().optional(),
  secrets: secretsKey,
  upstreams: z
    .record(
      z.string(),
      z.looseObject({
        command: text.optional(),
        args: z.array(text).optional(),
        env: z.record(z.string(), text).optional(),
        cwd: text.optional(),
        url: text.optional(),
        headers: z.record(z.string(), text).optional(),
        rules: z.string().optional(),
        scope: z.string().optional(),
      }),
    )
    .nullish()
    .transform((entries) => new Map(Object.entries(entries ?? {}))),
});

export type ConfigOutline = z.output<typeof outline>;

const newSecrets =
  '# What the configuration refers to as ${NAME}. Keep this file to yourself.\nformat: 1\nvariables:\n';

/** One YAML file. It is written only if a change was made, and keeps its comments and line ends. */
class EditedFile {
  readonly document: Document;
  readonly #saved: string | undefined;
  readonly #unchanged: string;

  constructor(
    readonly file: string,
    template: () => string,
  ) {
    this.#saved = this.#read();
    const source = this.#saved ?? template();
    parseChecked(file, source, z.looseObject({}));
    this.document = editable(file, source);
    this.#unchanged = this.text;
  }

  get exists(): boolean {
    return this.#saved !== undefined;
  }

  get isChanged(): boolean {
    return this.text !== this.#unchanged;
  }

  get source(): string {
    return this.isChanged ? this.text : (this.#saved ?? this.text);
  }

  get text(): string {
    const text = this.document.toString({ lineWidth: 0 });
    return this.#saved?.includes('\r\n') ? text.replace(/\r?\n/g, '\r\n') : text;
  }

  /** The table or list under `key`, with an entry to a line. A key with nothing under it keeps its comments. */
  collection<Kind extends YAMLMap | YAMLSeq>(key: string, empty: object): Kind {
    const old = this.document.get(key, true) as { comment?: string; commentBefore?: string } | undefined;
    const node = isCollection(old) ? old : this.document.createNode(empty);
    if (node !== old) {
      node.commentBefore = [old?.commentBefore, old?.comment].filter(Boolean).join('\n') || undefined;
      this.document.set(key, node);
    }
    if (isCollection(node) && node.items.length === 0) node.flow = false;
    return node as Kind;
  }

  checkUntouched(): void {
    if (this.#read() !== this.#saved) throw new UserError(`${this.file}: it has changed meanwhile; run this again`);
  }

  save(): void {
    (this.exists ? rewriteFile : replaceFile)(this.file, this.text);
  }

  #read(): string | undefined {
    return existsSync(this.file) ? readText(this.file) : undefined;
  }
}

export class GatewayFiles {
  readonly baseDir: string;
  /** Shown once, if the configuration is new. */
  readonly adminToken: string | undefined;
  /** The configuration before any change. */
  readonly before: ConfigOutline;
  readonly #config: EditedFile;
  /** Absent where upstreams already run without one, since a new policy would refuse their calls. */
  readonly #policy: EditedFile | undefined;
  readonly #secrets: EditedFile;
  readonly #variables: Record<string, string>;
  readonly #drafts = new Map<string, string>();

  constructor(readonly file: string) {
    const admin = newToken();
    this.baseDir = dirname(resolve(file));
    this.#config = new EditedFile(file, () => configText(admin.sha256, undefined, true));
    this.adminToken = this.#config.exists ? undefined : admin.token;
    this.before = parseChecked(file, this.#config.source, outline);
    const { policy, secrets = 'private/secrets.yaml', upstreams } = this.before;
    if (policy !== undefined || upstreams.size === 0) {
      this.#policy = new EditedFile(resolve(this.baseDir, policy ?? 'policy.yaml'), defaultPolicyText);
      this.policy();
    }
    const secretsFile = secretsPath(file, secrets);
    this.#variables = existsSync(secretsFile) ? { ...readSecrets(secretsFile) } : {};
    this.#secrets = new EditedFile(secretsFile, () => newSecrets);
  }

  get variables(): Secrets {
    return this.#variables;
  }

  policy(): Policy | undefined {
    return this.#policy && parsePolicy(this.#policy.file, this.#policy.source);
  }

  /** Holds a secret until `setUpstream` saves it, under a name that nothing else can mean. */
  keepSecret(upstream: string, label: string, value: string): string {
    const stem = `${variableName(upstream)}__${variableName(label)}`;
    const isTaken = (name: string): boolean =>
      Object.hasOwn(this.#variables, name) ? this.#variables[name] !== value : this.#refersTo(name);
    let name = stem;
    for (let count = 2; isTaken(name); count++) name = `${stem}_${count}`;
    this.#variables[name] = value;
    return name;
  }

  /** Adds an upstream, or adds the keys that it lacks. */
  setUpstream(name: string, entry: Readonly<Record<string, unknown>>): void {
    const { document } = this.#config;
    const upstreams = this.#config.collection<YAMLMap>('upstreams', {});
    if (!upstreams.has(name)) upstreams.set(name, document.createNode({}));
    for (const [key, value] of Object.entries(entry)) {
      const isEmpty =
        value === undefined || (key !== 'oauth' && value instanceof Object && Object.keys(value).length === 0);
      if (isEmpty || upstreams.hasIn([name, key])) continue;
      upstreams.setIn([name, key], document.createNode(value, { flow: Array.isArray(value) }));
    }
    for (const [variable, value] of Object.entries(this.#variables)) {
      if (this.#secrets.document.hasIn(['variables', variable]) || !this.#refersTo(variable)) continue;
      const node = Object.assign(document.createNode(value), { type: 'QUOTE_DOUBLE' });
      this.#secrets.collection<YAMLMap>('variables', {}).set(variable, node);
      this.setDefault('secrets', './private/secrets.yaml');
    }
    if (this.#policy) this.setDefault('policy', './policy.yaml');
  }

  /** Sets a top-level key that is absent, ahead of the agents and upstreams. */
  setDefault(key: string, value: unknown): void {
    const { document } = this.#config;
    if (document.has(key) || !isMap(document.contents)) return;
    const { items } = document.contents;
    const at = items.findIndex((pair) => ['agents', 'upstreams'].includes(String(pair.key)));
    const pair = document.createPair(key, value);
    if (at > 0) Object.assign(pair.key as object, { spaceBefore: true });
    items.splice(at > 0 ? at : items.length, 0, pair);
  }

  /** `rulesFor` is given the policy as it now stands, if there is one. */
  addPolicyRules(where: 'first' | 'last', rulesFor: (policy: Policy) => readonly object[]): void {
    const [file, policy] = [this.#policy, this.policy()];
    const nodes = file && policy ? rulesFor(policy).map((rule) => file.document.createNode(rule, { flow: true })) : [];
    if (!file || nodes.length === 0) return;
    const list = file.collection<YAMLSeq>('rules', []);
    const [first] = list.items;
    // A comment above the first rule is parsed as the list's.
    if (where === 'first' && isNode(first))
      [first.commentBefore, list.commentBefore] = [list.commentBefore ?? first.commentBefore, undefined];
    list.items.splice(where === 'first' ? 0 : list.items.length, 0, ...nodes);
  }

  addDraft(path: string, draft: string): void {
    this.#drafts.set(resolve(this.baseDir, path), draft);
  }

  /**
   * Takes out an upstream, the secrets that were kept for it, and the policy's plain rules for it, which would pass to
   * the next upstream of that name. A denial, or a rule that says more, is someone's own work and stays.
   */
  removeUpstream(name: string): void {
    const used = Object.keys(this.#variables).filter((variable) => this.#refersTo(variable));
    if (!this.#config.document.deleteIn(['upstreams', name])) {
      throw new UserError(`${this.file}: ${name} is not written out under upstreams, so take it out by hand`);
    }
    for (const variable of used.filter((each) => each.startsWith(`${variableName(name)}__`))) {
      if (!this.#refersTo(variable)) this.#secrets.document.deleteIn(['variables', variable]);
    }
    const rules = this.#policy?.document.get('rules');
    const isPlain = (rule: unknown): boolean =>
      isMap(rule) &&
      rule.get('upstream') === name &&
      rule.get('action') !== 'deny' &&
      rule.items.every(({ key }) => ['upstream', 'tool', 'action', 'sql'].includes(String(key)));
    if (isSeq(rules)) rules.items = rules.items.filter((rule) => !isPlain(rule));
  }

  /** Gives the files that it wrote. Stopped at any point, it leaves a configuration that has all that it names. */
  async save({ isRemoval = false } = {}): Promise<string[]> {
    if (!this.#config.isChanged) return [];
    parseChecked(this.file, this.#config.text, outline);
    this.policy();
    const policy = this.#policy && (this.#policy.isChanged || !this.#policy.exists) ? [this.#policy] : [];
    const named = [...(this.#secrets.isChanged ? [this.#secrets] : []), ...policy];
    const edited = isRemoval ? [this.#config, ...named] : [...named, this.#config];
    const unlock = this.#config.exists ? await lockConfig(this.file) : undefined;
    try {
      for (const file of edited) file.checkUntouched();
      // The folder may lie in a repository.
      if (this.#secrets.isChanged && this.before.secrets === undefined) {
        createOnce(join(dirname(this.#secrets.file), '.gitignore'), 'secrets.yaml\n.gitignore\n');
      }
      for (const [file, draft] of this.#drafts) createOnce(file, draft);
      for (const file of edited) file.save();
    } catch (error) {
      throw error instanceof UserError ? error : new UserError(`${this.file}: cannot be changed: ${messageOf(error)}`);
    } finally {
      unlock?.();
    }
    return [...edited.map(({ file }) => file).reverse(), ...this.#drafts.keys()];
  }

  #refersTo(variable: string): boolean {
    const reference = new RegExp(`\\$\\{(env:)?${variable}[:}]`);
    let found = false;
    visit(this.#config.document, {
      Scalar: (_, { value }) => {
        found ||= typeof value === 'string' && reference.test(value);
      },
    });
    return found;
  }
}
