import { hasSqlDetails, loadModule, type Node, parseSync, type RawStmt } from 'libpg-query';
import { Unnameable } from '../names.js';
import type { SqlSettings } from '../schema.js';
import type { AnswerStart, Syntax } from '../syntax.js';
import { ScriptText } from './clauses.js';
import { type ResultSigns, readsOf, returnedBy } from './reads.js';
import { Schema } from './schema.js';
import type { SqlTarget } from './tables.js';
import { as, descendants, gather } from './tree.js';
import { anywhere } from './views.js';
import { mayRun, writesOf } from './writes.js';

/** PostgreSQL's scanner takes quadratic time over a run of operator characters: minutes, at the length of a script. */
const longOperatorRun = /(?<![~!@#^&|`?+\-*/%<>=])[~!@#^&|`?+\-*/%<>=]{1024}/;

/** As dbhub, postgres-mcp and Neon, and Supabase answer. Of these, only dbhub shows each result of a batch. */
const noRows = /^\{\n[^[]*"rows": \[\]|^(\[\s*\]|No results)$|<untrusted-data-[\w-]+>(\\n|\s)+\[\]/;
const everyResult = /^\{\s*"success":\s*true/;

function parse(script: string): RawStmt[] | 'misspelt' | 'unread' {
  if (script === '') return [];
  // The parser would stop at a NUL and hide the rest.
  if (script.includes('\0') || longOperatorRun.test(script)) return 'unread';
  try {
    return parseSync(script).stmts ?? [];
  } catch (error) {
    return hasSqlDetails(error) && error.message.startsWith('syntax error') ? 'misspelt' : 'unread';
  }
}

/** `undefined` for what PostgreSQL's parser refuses, which another version or dialect might still run. */
export function parseScript(script: string): RawStmt[] | undefined {
  const parsed = parse(script);
  return typeof parsed === 'string' ? undefined : parsed;
}

/** A write in an open transaction would land after its claim ended, on a connection that other agents share. */
function refuseOpenTransaction(statements: readonly Node[]): void {
  let open = false;
  for (const statement of statements) {
    const { kind, chain = false } = as('TransactionStmt', statement) ?? {};
    if (kind?.includes('PREPARE')) throw new Unnameable('two-phase commits outlast the call');
    if (kind === 'TRANS_STMT_BEGIN' || kind === 'TRANS_STMT_START') open = true;
    if (kind === 'TRANS_STMT_COMMIT' || kind === 'TRANS_STMT_ROLLBACK') open = chain;
  }
  if (open) throw new Unnameable('it leaves a transaction open: send BEGIN, the statements and COMMIT in one call');
}

/** What PostgreSQL runs for this statement: EXPLAIN runs its query only with ANALYZE. */
export function executed(statement: Node): Node | undefined {
  const explain = as('ExplainStmt', statement);
  if (!explain) return statement;
  return explain.options?.some((option) => as('DefElem', option)?.defname === 'analyze') ? explain.query : undefined;
}

const toDatabase = (target: SqlTarget): SqlTarget => ({ ...target, path: [] });

/** Reads the scripts of one call, in their order. */
export class SqlReader {
  /** Whether a failure leaves nothing behind: no part of the call can have been committed before it. */
  isAtomic = true;
  /** Whether the call may change the catalogue. */
  defines = false;
  /** Whether it can be sent again without any effect, and gives the same answer for the same rows. */
  isRepeatable = true;
  #hasCommitted = false;
  /** Which later statements may reach any table, because of what the call has defined. */
  #outdated: 'writes' | 'all' | undefined;
  #statements = 0;

  constructor(
    private readonly settings: SqlSettings,
    private readonly schema: Schema,
    /** The catalogue could not be read, so `schema` may be out of date. */
    private readonly isBlind = false,
  ) {}

  readonly read: Syntax = (script) => {
    const parsed = parse(script);
    if (typeof parsed === 'string') return [this.#unparsed(script, parsed === 'misspelt')];
    const statements = parsed.map(({ stmt }) => stmt).filter((stmt) => stmt !== undefined);
    refuseOpenTransaction(statements);
    this.isRepeatable &&= !/nextval|setval|pg_\w{1,60}\s{0,9}\(/i.test(script);
    const text = new ScriptText(script);
    try {
      return gather(statements, (statement, at) => this.#read(statement, text, at === statements.length - 1));
    } catch (error) {
      // Its expressions nest more deeply than the stack allows.
      if (error instanceof RangeError) return [this.#unparsed(script, false)];
      throw error;
    }
  };

  /** Some servers send a script's statements one by one, so those before the fault may have run. */
  #unparsed(script: string, isMisspelt: boolean): SqlTarget {
    const mayCommit = /\b(commit|end|rollback|abort|call|do)\b/i.test(script) && /;\s*\S/.test(script);
    this.isAtomic &&= !mayCommit && !this.#hasCommitted;
    this.defines = true;
    // PostgreSQL will say what is wrong with it, and asking for a read first would only put that off.
    return isMisspelt && this.isAtomic && this.schema.catalogue ? { effect: 'insert', path: [] } : anywhere;
  }

  #read(statement: Node, text: ScriptText, isLast: boolean): SqlTarget[] {
    const run = executed(statement);
    const query = as('SelectStmt', statement);
    this.#statements++;
    this.isAtomic &&= !this.#hasCommitted && !('DoStmt' in statement || 'CallStmt' in statement);
    this.#hasCommitted ||= /COMMIT|ROLLBACK$/.test(as('TransactionStmt', statement)?.kind ?? '');
    this.isRepeatable &&= query !== undefined;
    if (!run) return [];

    const { targets, defines, creates } = writesOf(run, text, this.schema);
    const writes = mayRun(run) ? this.#afterDefinitions(targets) : targets;
    const results = this.#results(statement, isLast);
    const reads = query ? readsOf(query, results) : returnedBy(statement, results);
    const reachesDatabase = targets.some(({ path }) => path.length === 0);
    this.defines ||= defines !== undefined || reachesDatabase;
    const widens =
      defines !== undefined && defines !== 'none' && (reachesDatabase || this.schema.catalogue !== undefined);
    if (widens && this.#outdated !== 'all') this.#outdated = defines;
    this.schema.hasDefined ||= defines !== undefined;
    if (creates) this.schema.noteTable(creates);
    return [...(this.isBlind ? writes.map(toDatabase) : writes), ...reads];
  }

  /** The catalogue does not show what the call has defined so far. */
  #afterDefinitions(targets: readonly SqlTarget[]): readonly SqlTarget[] {
    if (targets.length === 0 && this.#outdated === 'all') return [{ effect: 'insert', path: [] }];
    return this.#outdated ? targets.map(toDatabase) : targets;
  }

  #results(statement: Node, isLast: boolean): ResultSigns {
    const { every_result = everyResult, no_rows = noRows } = this.settings;
    let known: { text: string; hasRows: boolean } | undefined;
    return {
      schema: this.schema,
      isShown: ({ text }: AnswerStart) => isLast || every_result.test(text),
      hasRows: ({ text }: AnswerStart) => {
        if (known?.text !== text) known = { text, hasRows: this.#statements === 1 && !no_rows.test(text) };
        return known.hasRows;
      },
      isAlone: () => this.#statements === 1 && descendants(statement).filter((node) => 'relname' in node).length === 1,
    };
  }
}

/** For SQL whose catalogue is not known. */
export async function sqlSyntax(settings: SqlSettings): Promise<Syntax> {
  await loadModule();
  return (script) => new SqlReader(settings, new Schema(settings)).read(script);
}
