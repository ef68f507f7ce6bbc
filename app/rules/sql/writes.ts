// Everything that a statement may change: by being of its kind, and by what stands inside it.
import type { AlterTableStmt, DropStmt, IntoClause, Node, RangeVar } from 'libpg-query';
import { pickedFrom } from './assignments.js';
import type { ScriptText } from './clauses.js';
import { RowWrites } from './rows.js';
import { callers, changedBy, type Schema } from './schema.js';
import { type SqlTarget, wholeTable } from './tables.js';
import { as, descendants, gather, kindOf, nameParts } from './tree.js';
import { anywhere, vagueReadSet } from './views.js';

const kinds = (names: string): ReadonlySet<string> => new Set(names.split(/\s+/).map((name) => `${name}Stmt`));

/** Their writes, if any, are all found by looking at the nodes inside them. */
const queries = kinds('Select Insert Update Delete Merge Copy Call DeclareCursor');

/** These change no row and no definition, and run nothing that stands in them. */
const idle = kinds(`VariableShow VariableSet Transaction Vacuum CheckPoint Cluster Reindex Lock Listen Unlisten Notify
  Discard Prepare Deallocate ConstraintsSet ClosePortal`);

/** These change what later statements do, and no row. */
const definitions = kinds(`View CreateFunction CreateTrig Rule CreatePolicy AlterPolicy CreateDomain CreateCast Define
  AlterFunction CreateExtension`);

/** These change no row, and no later statement's claim. */
const remarks = kinds(`Comment Grant GrantRole CreateRole AlterDefaultPrivileges AlterOwner CreateSeq CreateEnum
  CompositeType CreateStats AlterSeq CreatePublication AlterPublication`);

const rowlessAlterations =
  /^AT_(AddColumn|ColumnDefault|(Set|Drop)NotNull|(Add|Drop|Validate|Alter)Constraint|SetStatistics|(Set|Reset)(Rel)?Options|ChangeOwner|\w+RowSecurity|(Enable|Disable)\w*Trig\w*|ReplicaIdentity|\w+Identity)$/;
const tableAlterations = /^AT_(DropColumn|AlterColumnType)$/;
const rowlessObjects =
  /^OBJECT_(VIEW|INDEX|FUNCTION|PROCEDURE|ROUTINE|TRIGGER|RULE|POLICY|SEQUENCE|TYPE|DOMAIN|STATISTIC_EXT|SCHEMA)$/;

/** Keeps every write out, since what they claim may be about to change. */
const database: SqlTarget = { effect: 'use', path: [] };

export interface Writes {
  readonly targets: readonly SqlTarget[];
  /** Set if it may change the catalogue, to the later statements whose claims could then be wrong. */
  readonly defines?: 'none' | 'writes' | 'all' | undefined;
  /** A plain table that it makes. */
  readonly creates?: RangeVar | undefined;
}

function isRemark(statement: Node): boolean {
  if ('CreateSchemaStmt' in statement) return !statement.CreateSchemaStmt.schemaElts;
  if ('AlterEnumStmt' in statement) return statement.AlterEnumStmt.oldVal === undefined;
  if ('RenameStmt' in statement) return /CONSTRAINT$|_TRIGGER$|_POLICY$/.test(statement.RenameStmt.renameType ?? '');
  return remarks.has(kindOf(statement));
}

/** Whether a table's definition has a foreign key that does more than check. */
function hasActions(definition: unknown): boolean {
  return descendants(definition).some((node) => {
    const { fk_del_action = '', fk_upd_action = '' } = as('Constraint', node) ?? {};
    return /[cnd]/.test(fk_del_action + fk_upd_action);
  });
}

function rangeNamed(name: Node): RangeVar {
  const parts = nameParts(
    as('List', name)?.items ?? as('ObjectWithArgs', name)?.objname ?? as('TypeName', name)?.names ?? [name],
  );
  return { relname: parts.at(-1), schemaname: parts.at(-2), inh: true };
}

/** Two agents who replace one function or view can lose an update as well. */
function definition(name: string | undefined, replaces: boolean | undefined): SqlTarget[] {
  const path = [`definition of ${name?.toLowerCase()}`];
  return [database, replaces ? { effect: 'update', path, readSet: vagueReadSet } : { effect: 'insert', path }];
}

class StatementWrites {
  constructor(
    private readonly schema: Schema,
    private readonly rows: RowWrites,
  ) {}

  /** A kind that is not known here could do anything. */
  own(statement: Node): Writes {
    const kind = kindOf(statement);
    if ('CopyStmt' in statement) {
      const { is_program, is_from, relation = {} } = statement.CopyStmt;
      return { targets: is_program ? [anywhere] : is_from ? this.rows.load(relation) : [] };
    }
    if (queries.has(kind)) return { targets: [] };
    if (isRemark(statement)) {
      return { targets: [database], defines: 'none' };
    }
    if ('ViewStmt' in statement) {
      const { view, replace, query } = statement.ViewStmt;
      const callsWriter = descendants(query).some((node) => this.schema.calledBy(node).length > 0);
      return { targets: definition(view?.relname, replace), defines: callsWriter ? 'all' : 'writes' };
    }
    if ('CreateFunctionStmt' in statement) {
      const { funcname, replace } = statement.CreateFunctionStmt;
      return { targets: definition(nameParts(funcname).at(-1), replace), defines: 'all' };
    }
    if (definitions.has(kind)) return { targets: [database], defines: 'all' };
    if ('IndexStmt' in statement) return { targets: this.#whole(statement.IndexStmt.relation, 'use'), defines: 'none' };
    if ('CreateStmt' in statement) {
      const { relation, inhRelations = [], tableElts = [] } = statement.CreateStmt;
      const parents = inhRelations.flatMap((parent) => this.#whole(as('RangeVar', parent), 'use'));
      const cascades = hasActions(tableElts);
      const isPlain = parents.length === 0 && !tableElts.some((element) => 'TableLikeClause' in element);
      const targets = [
        ...this.#whole(relation, 'use'),
        ...parents,
        ...(cascades && this.schema.catalogue ? [database] : []),
      ];
      return { targets, defines: isPlain && !cascades ? 'none' : 'writes', creates: isPlain ? relation : undefined };
    }
    if ('CreateTableAsStmt' in statement)
      return { targets: [], defines: 'none', creates: statement.CreateTableAsStmt.into?.rel };
    if ('AlterTableStmt' in statement) {
      const { cmds = [] } = statement.AlterTableStmt;
      const enables = cmds.some((command) => /Enable|Attach|Inherit/.test(as('AlterTableCmd', command)?.subtype ?? ''));
      return {
        targets: this.#altered(statement.AlterTableStmt),
        defines: enables || hasActions(cmds) ? 'writes' : 'none',
      };
    }
    if ('DropStmt' in statement) return { targets: this.#dropped(statement.DropStmt), defines: 'none' };
    if ('TruncateStmt' in statement && statement.TruncateStmt.behavior !== 'DROP_CASCADE') {
      const { relations = [] } = statement.TruncateStmt;
      return { targets: relations.flatMap((range) => this.rows.overwrite(as('RangeVar', range) ?? {}, ['truncate'])) };
    }
    if ('RefreshMatViewStmt' in statement && this.schema.finder) {
      const { finder } = this.schema;
      const range = statement.RefreshMatViewStmt.relation ?? {};
      const effects = this.schema
        .sourcesOf(range)
        .flatMap(({ relation }) => (relation ? [finder.ofRead(relation, true)] : []));
      return { targets: [...this.#whole(range, 'insert'), ...effects.flatMap((each) => changedBy(each, undefined))] };
    }
    return { targets: [anywhere], defines: 'all' };
  }

  nested(node: Node): SqlTarget[] {
    switch (kindOf(node)) {
      case 'InsertStmt':
        return this.rows.insert(as('InsertStmt', node) ?? {});
      case 'UpdateStmt':
        return this.rows.update(as('UpdateStmt', node) ?? {});
      case 'DeleteStmt':
        return this.rows.delete(as('DeleteStmt', node) ?? {});
      case 'MergeStmt':
        return this.rows.overwrite(as('MergeStmt', node)?.relation ?? {}, ['insert', 'update', 'delete']);
      // An INTO clause has no node around it.
      case 'rel':
        return this.#whole((node as IntoClause).rel, 'insert');
      default:
        return [];
    }
  }

  #whole(range: RangeVar | undefined, effect: SqlTarget['effect']): SqlTarget[] {
    return this.schema.sourcesOf(range ?? {}).flatMap(({ table }) => wholeTable(table, { effect }));
  }

  #altered({ relation = {}, cmds = [] }: AlterTableStmt): SqlTarget[] {
    const commands = cmds.map((command) => as('AlterTableCmd', command) ?? {});
    const changing = commands.filter(({ subtype = '' }) => !rowlessAlterations.test(subtype));
    if (changing.some(({ subtype = '', behavior }) => !tableAlterations.test(subtype) || behavior === 'DROP_CASCADE')) {
      return [anywhere];
    }
    // A new constraint may change what a write to another table reaches.
    const others = this.schema.catalogue ? [database] : [];
    return [...(changing.length > 0 ? this.rows.overwrite(relation, []) : this.#whole(relation, 'use')), ...others];
  }

  #dropped({ removeType = 'OBJECT_TABLE', objects = [], behavior }: DropStmt): SqlTarget[] {
    if (behavior === 'DROP_CASCADE') return [anywhere];
    const ranges = objects.map(rangeNamed);
    if (rowlessObjects.test(removeType)) return ranges.flatMap(({ relname }) => definition(relname, true));
    if (removeType !== 'OBJECT_TABLE' && removeType !== 'OBJECT_MATVIEW') return [anywhere];
    return ranges.flatMap((range) =>
      this.schema.knows(range) ? this.rows.overwrite(range, []) : this.#whole(range, 'use'),
    );
  }
}

const unrepeatable = ['CommonTableExpr', 'CurrentOfExpr', 'ParamRef'];

/** The kinds of node that say anything of what a statement writes. Most nodes are of none. */
const telling = new Set([...callers, ...unrepeatable, ...kinds('Select Insert Update Delete Merge'), 'rel']);

/** Whether the statement's conditions would mean the same in a query of their own, and that query would only read. */
function isRepeatable(nodes: readonly Node[], called: readonly SqlTarget[]): boolean {
  return called.length === 0 && !nodes.some((node) => unrepeatable.includes(kindOf(node)));
}

export function writesOf(statement: Node, text: ScriptText, schema: Schema): Writes {
  const kind = kindOf(statement);
  if (idle.has(kind)) {
    const { name = '' } = as('VariableSetStmt', statement) ?? {};
    return { targets: schema.noteSetting(name) ? [] : [anywhere] };
  }
  // What stands in a definition runs later, when that is used.
  const nodes = definitions.has(kind) ? [] : descendants(statement).filter((node) => telling.has(kindOf(node)));
  const called = gather(nodes, (node) => schema.calledBy(node));
  const writes = new StatementWrites(
    schema,
    new RowWrites(schema, isRepeatable(nodes, called) ? text : undefined, pickedFrom(nodes)),
  );
  const { targets, defines, creates } = writes.own(statement);
  const ambient = schema.finder?.ofUses('cast').concat(defines ? schema.finder.ofUses('definition') : []) ?? [];
  const nested = gather(nodes, (node) => writes.nested(node));
  return {
    targets: targets.concat(
      nested,
      called,
      gather(ambient, (each) => changedBy(each, undefined)),
    ),
    defines,
    creates,
  };
}

export function mayRun(statement: Node): boolean {
  return queries.has(kindOf(statement)) || 'TruncateStmt' in statement || 'CreateTableAsStmt' in statement;
}
