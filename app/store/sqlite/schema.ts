import { auditSchema } from './audit-log.js';

/** "RLCK", in the file's header. */
export const applicationId = 0x524c434b;

/** Each script takes the format from its index to the next. A released script is never edited. */
export const migrations: readonly string[] = [
  `
  -- The boot whose monotonic clock the deadlines are on.
  CREATE TABLE boot (id TEXT NOT NULL) STRICT;
  CREATE TABLE processes (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
  CREATE TABLE scopes (scope TEXT PRIMARY KEY, head TEXT NOT NULL) STRICT, WITHOUT ROWID;

  CREATE TABLE holds (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    call TEXT NOT NULL,
    agent TEXT NOT NULL,
    state TEXT NOT NULL,
    process TEXT,
    deadline REAL,
    details TEXT NOT NULL,
    PRIMARY KEY (scope, name, call)
  ) STRICT, WITHOUT ROWID;
  -- A running hold is in none of these, so the usual write changes one page of holds.
  CREATE INDEX holds_by_deadline ON holds (deadline) WHERE deadline IS NOT NULL;
  CREATE INDEX holds_by_agent ON holds (scope, agent) WHERE state IN ('kept', 'complete');
  CREATE INDEX holds_completed ON holds (agent, scope) WHERE state = 'complete';

  CREATE TABLE facts (
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    number INTEGER NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (scope, key)
  ) STRICT, WITHOUT ROWID;

  CREATE TABLE onces (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    call TEXT NOT NULL,
    agent TEXT NOT NULL,
    tool TEXT NOT NULL,
    digest TEXT NOT NULL,
    outcome TEXT NOT NULL,
    since REAL NOT NULL,
    answer TEXT,
    PRIMARY KEY (scope, name)
  ) STRICT;
  CREATE INDEX onces_unknown ON onces (scope, name) WHERE outcome = 'unknown';

  CREATE TABLE records (
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    UNIQUE (kind, key)
  ) STRICT;
  ${auditSchema}`,
];

/** These only make a list faster. They are no part of a format, so that an earlier release still opens the store. */
export const optionalIndexes = 'CREATE INDEX IF NOT EXISTS onces_by_time ON onces (since)';
