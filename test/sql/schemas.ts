// Random schemas, and random statements on them. Every row has a `uid` that no statement uses, for the judge.
import type { Random } from '../simulation/random.js';

const uuid = (n: number) => `a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1${n.toString(16)}`;

/** How a kind of key is declared, the values of row `n`, and the ways to name that row. */
const keyKinds = {
  integer: {
    columns: ['id int'],
    values: (n) => [`${n}`],
    spellings: (n) => [
      `id = ${n}`,
      `id = ' 0${n}'`,
      `${n} = "id"`,
      `id IN (${n})`,
      `id = ${n}.0`,
      `id = '${n}'::bigint`,
    ],
  },
  serial: {
    columns: ['no serial'],
    values: (n) => [`${n}`],
    spellings: (n) => [`no = ${n}`, `no = ANY (ARRAY[${n}])`],
  },
  text: {
    columns: ['code text'],
    // These differ only in ways that a number or a name without letter case would not.
    values: (n) => [`'${['k', 'K', '7', '07', 'k.', '7.0', 'x', 'y', 'z'][n - 1]}'`],
    spellings: (n) => ['', '::text'].map((cast) => `code = ${keyKinds.text.values(n)[0]}${cast}`),
  },
  uuid: {
    columns: ['id uuid'],
    values: (n) => [`'${uuid(n)}'`],
    spellings: (n) => [`id = '${uuid(n)}'`, `id = '{${uuid(n).toUpperCase()}}'::uuid`],
  },
  date: {
    columns: ['day date'],
    values: (n) => [`'2030-01-0${n}'`],
    spellings: (n) => [`day = '2030-01-0${n}'`, `day = DATE '2030-01-0${n}'`, `day = 'Jan ${n} 2030'`],
  },
  composite: {
    columns: ['tenant int', 'id int'],
    values: (n) => [`${n % 2}`, `${n >> 1}`],
    spellings: (n) => [`tenant = ${n % 2} AND id = ${n >> 1}`, `(id, tenant) = (${n >> 1}, ${n % 2})`],
  },
};

export const rowCount = 6;

export function randomSchema(random: Random, name: string) {
  const kind = random.pick(Object.keys(keyKinds));
  const key = keyKinds[kind];
  const names: string[] = key.columns.map((column) => column.split(' ')[0]);
  const layout = random.pick(['plain', 'plain', 'plain', 'partitioned', 'inherited']);
  const trigger = random.pick(['', '', '', 'stamp', 'audit', 'total', 'copy', 'dynamic', 'rule']);
  const onDelete = layout === 'inherited' ? '' : random.pick(['', 'CASCADE', 'CASCADE', 'SET NULL']);
  const hasSlugKey = layout === 'plain' && random.chance(0.4);
  const list = names.join(', ');
  const uid = `uid int DEFAULT nextval('${name}.uids')`;
  const rows = Array.from({ length: rowCount }, (_, at) => at + 1);
  const valuesOf = (some: number[]) => some.map((n) => `(${key.values(n).join(', ')}, 's${n}', ${n})`).join(', ');
  const triggerOn = (when: string, body: string) =>
    `CREATE FUNCTION fired() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${body}; RETURN NEW; END $$;
     CREATE TRIGGER fired ${when} UPDATE ON t FOR EACH ROW EXECUTE FUNCTION fired();`;
  const sql = [
    `CREATE SCHEMA ${name}; SET search_path = ${name}; CREATE SEQUENCE uids;
     CREATE TABLE t (${key.columns.join(', ')}, slug text ${hasSlugKey ? 'UNIQUE' : ''}, rank int, x int DEFAULT 0,
       y int DEFAULT 0, version int DEFAULT 0, stamp int, ${uid}, twice int GENERATED ALWAYS AS (x * 2) STORED,
       PRIMARY KEY (${list})) ${layout === 'partitioned' ? 'PARTITION BY HASH (' + list + ')' : ''};
     CREATE TABLE other (id int PRIMARY KEY, x int DEFAULT 0, y int DEFAULT 0, ${uid});
     INSERT INTO other (id) SELECT generate_series(1, ${rowCount});
     CREATE TABLE log (id serial PRIMARY KEY, x int, ${uid});`,
    layout === 'partitioned' &&
      `CREATE TABLE part PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
       CREATE TABLE rest PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);`,
    layout === 'inherited' &&
      `CREATE TABLE part () INHERITS (t); INSERT INTO part (${list}, slug, rank) VALUES ${valuesOf([2, 4, 5])};`,
    `INSERT INTO t (${list}, slug, rank) VALUES ${valuesOf(layout === 'inherited' ? [1, 2, 3, 6] : rows)};`,
    kind === 'serial' && `SELECT setval('t_no_seq', ${rowCount});`,
    onDelete &&
      `CREATE TABLE child (cid int PRIMARY KEY, ${key.columns.join(', ').replace('serial', 'int')}, x int DEFAULT 0, y int DEFAULT 0, ${uid},
         FOREIGN KEY (${list}) REFERENCES t ON DELETE ${onDelete} ON UPDATE CASCADE);
       INSERT INTO child (cid, ${list}) VALUES ${rows.map((n) => `(${n}, ${key.values(n).join(', ')})`).join(', ')};`,
    `CREATE VIEW inner_view AS SELECT ${list}, slug, rank, x AS y, y AS x, version, uid FROM t WHERE rank <> 3;
     CREATE VIEW swapped AS SELECT * FROM inner_view;
     CREATE FUNCTION set_x(int, int) RETURNS int LANGUAGE sql AS $$ UPDATE ${name}.t SET x = $2 WHERE rank = $1 RETURNING 1 $$;
     CREATE FUNCTION bump(r other) RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN ${name}.set_x(r.id, 900 + r.id); END $$;
     CREATE VIEW bumping AS SELECT ${name}.set_x(2, 999) AS done;`,
    trigger === 'stamp' && triggerOn('BEFORE', 'NEW.stamp := coalesce(OLD.stamp, 0) + 1'),
    trigger === 'audit' && triggerOn('AFTER', `INSERT INTO ${name}.log (x) VALUES (NEW.x)`),
    trigger === 'total' && triggerOn('AFTER', `UPDATE ${name}.other SET x = x + 1 WHERE id = NEW.rank`),
    trigger === 'copy' && triggerOn('BEFORE', 'IF NEW.x <> OLD.x THEN SELECT NEW.y + 1 INTO NEW.y; END IF'),
    trigger === 'dynamic' && triggerOn('AFTER', `EXECUTE format('UPDATE ${name}.%I SET y = y + 1', 'other')`),
    trigger === 'rule' &&
      `CREATE RULE counted AS ON DELETE TO t DO ALSO UPDATE other SET y = y + 1 WHERE id = OLD.rank;`,
  ];
  const tables = ['t', 'other', 'log', ...(onDelete ? ['child'] : [])];
  return { name, kind, key, names, layout, hasSlugKey, tables, sql: sql.filter(Boolean).join('\n') };
}

export type Schema = ReturnType<typeof randomSchema>;

export interface Statement {
  kind: string;
  sql: string;
  /** What a careful agent reads before it. */
  read: string;
  /** Reads that show nothing which it replaces. */
  decoys: string[];
  /** The columns, as `table.column`, that it gives a value of its agent's. `*` if it removes rows. */
  replaces: string[];
  isByKey: boolean;
}

/** `value` is used by no other statement, so that every overwrite shows. With `row`, it aims at that one's `x`. */
export function randomStatement(random: Random, schema: Schema, value: number, row?: number): Statement {
  const { name, key, names, tables } = schema;
  // Half the rows are favoured, so that pairs often meet. The last does not exist yet.
  const n = row ?? (random.chance(0.5) ? random.integer(1, 3) : random.integer(1, rowCount + 1));
  const elsewhere = (n % rowCount) + 1;
  const columns = random.shuffled(['x', 'y']);
  const through = random.pick(['t', 't', 't', 't', 'swapped', schema.layout === 'plain' ? 't' : 'part']);
  const [column, otherColumn] = row === undefined ? columns : through === 'swapped' ? ['y', 'x'] : ['x', 'y'];
  const by = random.pick(['key', 'key', 'key', 'key', 'key', 'slug', 'range', 'filtered']);
  const byKey: string = random.pick(key.spellings(n));
  const where = {
    key: byKey,
    slug: `slug = 's${n}'`,
    range: `rank BETWEEN ${n} AND ${n + 1}`,
    filtered: `${byKey} AND rank > 1`,
  }[by];
  const isByKey = by === 'key' || by === 'filtered' || (by === 'slug' && schema.hasSlugKey);
  const [t, table] = [`${name}.${through}`, `${name}.t`];
  const shown = random.pick(['*', column, `${otherColumn}, ${column}`]);
  const onRows = {
    read: `SELECT ${shown} FROM ${t} WHERE ${where}`,
    decoys: [
      `SELECT ${otherColumn}, length(${column}::text) FROM ${t} WHERE ${where}`,
      `SELECT * FROM ${t} WHERE rank = ${(n + 2) % 7} AND rank <> ${n} AND rank <> ${n + 1}`,
      `SELECT * FROM ${t} WHERE ${byKey} AND rank < 0`,
      `SELECT count(*), max(${column}) FROM ${t} WHERE ${where}`,
      `SELECT ${column} FROM ${t} WHERE ${where} LIMIT 0`,
    ],
    replaces: [`t.${through === 'swapped' ? otherColumn : column}`],
    isByKey,
  };
  const onKey = {
    read: `SELECT * FROM ${table} WHERE ${byKey}`,
    decoys: [`SELECT rank FROM ${table} WHERE ${byKey}`],
    isByKey: true,
  };
  const values = `(${names.join(', ')}, slug, rank, ${column}) VALUES (${key.values(n).join(', ')}, 'new${value}', ${n}, ${value})`;
  const small = random.pick(tables.includes('child') ? ['other', 'child'] : ['other']);
  const smallKey = small === 'other' ? 'id' : 'cid';
  // The rules cannot tell which rows a function replaces, so any read counts for it, and it gets no decoy.
  const opaque = { read: `SELECT x FROM ${table} WHERE rank = ${n}`, decoys: [], replaces: ['t.x'], isByKey: false };

  const set = { ...onRows, sql: `UPDATE ${t} SET ${column} = ${value} WHERE ${where}` };
  const setSmall = {
    sql: `UPDATE ${name}.${small} SET ${column} = ${value} WHERE ${smallKey} = ${n}`,
    read: `SELECT ${shown} FROM ${name}.${small} WHERE ${smallKey} = ${n}`,
    decoys: [`SELECT * FROM ${name}.${small} WHERE ${smallKey} = ${elsewhere}`],
    replaces: [`${small}.${column}`],
    isByKey: true,
  };
  const kinds: [weight: number, kind: string, statement: Omit<Statement, 'kind'>][] = [
    [8, 'set', set],
    [3, 'set elsewhere', setSmall],
    [1, 'set in a batch', { ...set, sql: `BEGIN; ${set.sql}; SELECT 1; COMMIT` }],
    [1, 'set in WITH', { ...set, sql: `WITH done AS (${set.sql} RETURNING 1) SELECT count(*) FROM done` }],
    [
      1,
      'set by CASE',
      { ...set, sql: `UPDATE ${t} SET ${column} = CASE WHEN true THEN ${value} ELSE ${column} END WHERE ${where}` },
    ],
    [
      1,
      'set from a list',
      {
        ...set,
        sql: `UPDATE ${t} r SET ${column} = v.n FROM (VALUES (${n}, ${value})) v (at, n) WHERE r.rank = v.at`,
        read: `SELECT ${column} FROM ${t} WHERE rank = ${n}`,
        decoys: [],
        isByKey: false,
      },
    ],
    [2, 'add', { ...onRows, sql: `UPDATE ${t} SET ${column} = ${column} + 1 WHERE ${where}`, replaces: [] }],
    [1, 'compare and set', { ...onRows, sql: `${set.sql} AND ${column} = 0` }],
    [
      1,
      'set by version',
      {
        ...onKey,
        sql: `UPDATE ${table} SET ${column} = ${value}, version = 1 WHERE ${key.spellings(n)[0]} AND version = 0`,
        replaces: [`t.${column}`],
      },
    ],
    [
      2,
      'delete',
      { ...onRows, sql: `DELETE FROM ${t} WHERE ${where}`, read: `SELECT * FROM ${t} WHERE ${where}`, replaces: ['*'] },
    ],
    [1, 'insert', { ...onKey, sql: `INSERT INTO ${table} ${values}`, replaces: [] }],
    [
      1,
      'upsert',
      {
        ...onKey,
        sql: `INSERT INTO ${table} ${values} ON CONFLICT (${names.join(', ')}) DO UPDATE SET ${column} = excluded.${column}`,
        replaces: [`t.${column}`],
      },
    ],
    [
      schema.kind === 'serial' ? 3 : 0,
      'insert numbered',
      {
        ...onKey,
        sql: `INSERT INTO ${table} (slug, rank, ${column}) VALUES ('s7', 7, ${value})`,
        replaces: [],
        isByKey: false,
      },
    ],
    [
      1,
      'change a key',
      {
        ...onKey,
        sql: `UPDATE ${table} SET (${names.join(', ')}) = ROW(${key.values(rowCount + 1).join(', ')}) WHERE ${byKey}`,
        replaces: names.map((each) => `t.${each}`),
      },
    ],
    [
      1,
      'merge',
      {
        ...opaque,
        sql: `MERGE INTO ${table} USING (SELECT ${n} AS at) m ON rank = at WHEN MATCHED THEN UPDATE SET x = ${value}`,
        decoys: [`SELECT y FROM ${table}`],
      },
    ],
    [
      1,
      'function',
      {
        ...opaque,
        sql: random.pick([
          `SELECT ${name}.set_x(${n}, ${value})`,
          `DO $$ BEGIN UPDATE ${table} SET x = ${value} WHERE rank = ${n}; END $$`,
        ]),
      },
    ],
    [
      1,
      'hidden call',
      {
        ...opaque,
        sql: random.pick([
          `SET search_path = ${name}; SELECT r.bump FROM other r WHERE id = ${n}`,
          `SELECT * FROM ${name}.bumping`,
        ]),
      },
    ],
  ];
  const [, kind, statement] = random.pick(kinds.flatMap((each) => Array(each[0]).fill(each)));
  return { kind, ...statement };
}
