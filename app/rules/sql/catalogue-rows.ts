// What is asked of PostgreSQL's catalogue, in version 12 and later. No statement here reads a table's rows.

/** `r`, `p`: a table. `v`, `m`: a view, plain or materialised. `f`: a foreign table. */
export interface RelationRow {
  readonly oid: number;
  readonly schema: string;
  readonly name: string;
  readonly kind: 'r' | 'p' | 'v' | 'm' | 'f';
  readonly definition: string | null;
  /** The type is the one beneath any domain, and is null if equal values of it can look different. */
  readonly columns: readonly (readonly [name: string, type: string | null, isGenerated: boolean])[] | null;
}

export interface ForeignKeyRow {
  readonly child: number;
  readonly parent: number;
  readonly columns: readonly string[];
  readonly referenced: readonly string[];
  /** `c` cascades, `n` sets null and `d` sets the default. `a` and `r` change nothing. */
  readonly on_update: string;
  readonly on_delete: string;
}

export interface RoutineRow {
  readonly oid: number;
  readonly schema: string;
  readonly name: string;
  readonly language: string;
  readonly is_volatile: boolean;
  /** Whether `row.name` can be a call of it. */
  readonly takes_row: boolean;
  /** Null unless it is the user's own, in SQL or PL/pgSQL. */
  readonly body: string | null;
}

/** A function that runs whenever something else is used. */
export interface UseRow {
  readonly kind: 'write' | 'read' | 'routine' | 'operator' | 'cast' | 'definition';
  /** A relation for `write` and `read`, and a function for `routine`. */
  readonly owner: number | null;
  /** An operator's name, or for `cast` a domain's. A cast without one may be made anywhere. */
  readonly name: string | null;
  readonly routine: number;
}

export interface CatalogueRows {
  readonly relations: readonly RelationRow[];
  readonly parents: readonly { readonly child: number; readonly parent: number }[];
  /** The primary key first. */
  readonly keys: readonly { readonly owner: number; readonly columns: readonly string[] }[];
  readonly foreignKeys: readonly ForeignKeyRow[];
  readonly triggers: readonly { readonly owner: number; readonly routine: number; readonly flags: number }[];
  readonly rules: readonly { readonly owner: number; readonly definition: string }[];
  readonly routines: readonly RoutineRow[];
  readonly uses: readonly UseRow[];
}

const isUsers = `nspname !~ '^pg_' AND nspname <> 'information_schema'`;

const columnNames = (relation: string, numbers: string): string => `(
  SELECT json_agg(attname ORDER BY at) FROM unnest(${numbers}) WITH ORDINALITY listed (number, at)
  JOIN pg_attribute ON attrelid = ${relation} AND attnum = number)`;

const domains = `WITH RECURSIVE domains (oid, step, base) AS (
  SELECT oid, oid, typbasetype FROM pg_type WHERE typtype = 'd'
  UNION ALL SELECT domains.oid, t.oid, t.typbasetype FROM domains JOIN pg_type t ON t.oid = base AND typtype = 'd')`;

/** The objects of one catalogue, each with a function that it depends on. */
const calling = (catalogue: string): string => `${catalogue} o JOIN pg_depend
  ON classid = '${catalogue}'::regclass AND objid = o.oid AND refclassid = 'pg_proc'::regclass`;

export const catalogueQueries: Readonly<Record<keyof CatalogueRows, string>> = {
  relations: `${domains}, types AS (
      SELECT t.oid, CASE WHEN b.typtype = 'e' THEN 'enum' WHEN b.typname = 'citext' THEN 'citext'
        WHEN b.typnamespace = 'pg_catalog'::regnamespace THEN b.typname::text END AS name
      FROM pg_type t LEFT JOIN domains d ON d.oid = t.oid JOIN pg_type b ON b.oid = coalesce(d.base, t.oid)
      WHERE b.typtype IN ('b', 'e')),
    columns AS (
      SELECT attrelid, json_agg(json_build_array(attname,
        CASE WHEN collisdeterministic IS NOT FALSE AND (types.name <> 'numeric' OR atttypmod < 0 OR (atttypmod - 4) & 1024 = 0)
          THEN types.name END, attgenerated <> '') ORDER BY attnum) AS list
      FROM pg_attribute LEFT JOIN types ON types.oid = atttypid LEFT JOIN pg_collation l ON l.oid = attcollation
      WHERE attnum > 0 AND NOT attisdropped GROUP BY attrelid)
    SELECT c.oid, nspname AS schema, relname AS name, relkind AS kind, list AS columns,
      CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) END AS definition
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace LEFT JOIN columns ON attrelid = c.oid
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND ${isUsers} ORDER BY c.oid`,
  parents: 'SELECT inhrelid AS child, inhparent AS parent FROM pg_inherits',
  keys: `SELECT indrelid AS owner, ${columnNames('indrelid', '(indkey::int2[])[0:indnkeyatts - 1]')} AS columns
    FROM pg_index WHERE indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
    ORDER BY indisprimary DESC, indexrelid`,
  foreignKeys: `SELECT conrelid AS child, confrelid AS parent, confupdtype AS on_update, confdeltype AS on_delete,
      ${columnNames('conrelid', 'conkey')} AS columns, ${columnNames('confrelid', 'confkey')} AS referenced
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY oid`,
  triggers: `SELECT tgrelid AS owner, tgfoid AS routine, tgtype AS flags FROM pg_trigger
    WHERE tgenabled <> 'D' AND tgfoid NOT IN (SELECT oid FROM pg_proc WHERE proname ~ '^(RI_FKey_|unique_key_recheck)')`,
  rules: `SELECT ev_class AS owner, pg_get_ruledef(oid) AS definition FROM pg_rewrite WHERE ev_type <> '1'`,
  routines: `SELECT p.oid, nspname AS schema, proname AS name, lanname AS language, provolatile = 'v' AS is_volatile,
      pronargs > 0 AND pronargs - pronargdefaults <= 1 AND typtype IN ('c', 'p', 'd') AS takes_row,
      CASE WHEN ${isUsers} AND lanname IN ('sql', 'plpgsql') THEN coalesce(nullif(prosrc, ''),
        substring(pg_get_functiondef(p.oid) FROM '\\n(?:BEGIN ATOMIC|RETURN ).*')) END AS body
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
    LEFT JOIN pg_type t ON t.oid = proargtypes[0]`,
  uses: `${domains}, checks AS (
      SELECT domains.oid, refobjid FROM ${calling('pg_constraint')} JOIN domains ON step = contypid
      UNION SELECT domains.oid, refobjid FROM ${calling('pg_type')} JOIN domains ON step = o.oid)
    SELECT 'write' AS kind, adrelid AS owner, NULL AS name, refobjid AS routine FROM ${calling('pg_attrdef')}
    UNION SELECT 'write', conrelid, NULL, refobjid FROM ${calling('pg_constraint')}
    UNION SELECT 'write', indrelid, NULL, refobjid FROM ${calling('pg_class')} JOIN pg_index ON indexrelid = o.oid
    UNION SELECT 'write', tgrelid, NULL, refobjid FROM ${calling('pg_trigger')} WHERE refobjid <> tgfoid
    UNION SELECT 'write', attrelid, NULL, refobjid FROM checks JOIN pg_attribute ON atttypid = checks.oid
    UNION SELECT 'read', polrelid, NULL, refobjid FROM ${calling('pg_policy')}
    UNION SELECT 'read', ev_class, NULL, refobjid FROM ${calling('pg_rewrite')} WHERE ev_type = '1'
    UNION SELECT 'routine', o.oid, NULL, refobjid FROM ${calling('pg_proc')}
    UNION SELECT 'operator', NULL, oprname::text, refobjid FROM ${calling('pg_operator')}
    UNION SELECT 'cast', NULL, typname::text, refobjid FROM checks JOIN pg_type USING (oid)
    UNION SELECT 'cast', NULL, NULL, refobjid FROM ${calling('pg_cast')}
    UNION SELECT 'definition', NULL, NULL, evtfoid FROM pg_event_trigger WHERE evtenabled <> 'D'`,
};

const notTemporary = (relation: string): string =>
  `WHERE ${relation} NOT IN (SELECT oid FROM pg_class WHERE relpersistence = 't')`;

/** Every change to a definition writes a row of one of these. Statistics are changed in place, and so do not count. */
const watched = [
  `pg_class WHERE relpersistence <> 't'`,
  `pg_attribute ${notTemporary('attrelid')}`,
  `pg_attrdef ${notTemporary('adrelid')}`,
  `pg_constraint ${notTemporary('conrelid')}`,
  `pg_index ${notTemporary('indrelid')}`,
  `pg_namespace WHERE ${isUsers}`,
  ...['cast', 'event_trigger', 'inherits', 'operator', 'policy', 'proc', 'rewrite', 'trigger'].map((of) => `pg_${of}`),
];

/** Gives a text that changes whenever the catalogue does. */
export const versionQuery = `SELECT concat_ws(' ', ${watched
  .map((rows) => `(SELECT count(*) || ':' || coalesce(sum(xmin::text::int8), 0) FROM ${rows})`)
  .join(', ')}) AS version`;
