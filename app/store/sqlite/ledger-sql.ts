import type { Database, Statement } from 'better-sqlite3';
import type { Fact, Once, Scoped } from '../../ledger/store.js';
import type { HoldRow } from '../hold-row.js';

const hold = 'name, call, agent, state, process, details';
const once = 'name, call, agent, tool, digest, outcome, since';
const listed = `
  (@scope IS NULL OR scope = @scope) AND (@agent IS NULL OR agent = @agent)
  AND substr(name, 1, length(@prefix)) = @prefix ORDER BY scope, name LIMIT @limit`;

export type LedgerSql = ReturnType<typeof prepare>;

export function prepare(db: Database) {
  const rows = <Row>(sql: string): Statement<unknown[], Row> => db.prepare<unknown[], Row>(sql);
  const column = (sql: string): Statement<unknown[], string> => rows<string>(sql).pluck();
  return {
    head: column('SELECT head FROM scopes WHERE scope = ?'),
    heads: rows<{ scope: string; head: string }>('SELECT scope, head FROM scopes'),
    putHead: rows('REPLACE INTO scopes VALUES (?, ?)'),

    holdsOn: rows<HoldRow>(`SELECT ${hold} FROM holds WHERE scope = ? AND name = ?`),
    namesBetween: column('SELECT DISTINCT name FROM holds WHERE scope = ? AND name > ? AND name < ?'),
    namesHeldBy: column(
      "SELECT name FROM holds INDEXED BY holds_by_agent WHERE scope = ? AND agent = ? AND state IN ('kept', 'complete')",
    ),
    namesDue: column('SELECT name FROM holds INDEXED BY holds_by_deadline WHERE scope = ? AND deadline <= ? LIMIT ?'),
    namesOfProcess: column('SELECT name FROM holds WHERE scope = ? AND process = ? LIMIT ?'),
    putHold: rows('REPLACE INTO holds VALUES (?, ?, ?, ?, ?, ?, ?, ?)'),
    removeHold: rows('DELETE FROM holds WHERE scope = ? AND name = ? AND call = ?'),
    scopesDue: column('SELECT DISTINCT scope FROM holds INDEXED BY holds_by_deadline WHERE deadline <= ?'),
    scopesOfProcess: column('SELECT DISTINCT scope FROM holds WHERE process = ?'),
    completed: rows<[string, string]>("SELECT DISTINCT agent, scope FROM holds WHERE state = 'complete'").raw(),
    listHolds: rows<Scoped<HoldRow>>(
      `SELECT scope, ${hold} FROM holds WHERE (state <> 'waiting' OR deadline IS NULL) AND ${listed}`,
    ),
    listUnknownHolds: rows<Scoped<HoldRow>>(
      `SELECT scope, ${hold} FROM holds
       WHERE (state = 'unknown' OR state = 'running' AND process IN (SELECT value FROM json_each(@gone))) AND ${listed}`,
    ),

    fact: rows<[Fact['number'], Fact['value']]>('SELECT number, value FROM facts WHERE scope = ? AND key = ?').raw(),
    putFact: rows(
      'INSERT INTO facts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET number = excluded.number, value = excluded.value',
    ),
    removeFact: rows('DELETE FROM facts WHERE scope = ? AND key = ?'),
    oldFacts: column('SELECT key FROM facts WHERE scope = ? AND number <= ? AND key > ? ORDER BY key LIMIT ?'),

    once: rows<Omit<Once, 'answer'> & { bytes: number | null }>(
      `SELECT ${once}, octet_length(answer) AS bytes FROM onces WHERE scope = ? AND name = ?`,
    ),
    answer: column('SELECT answer FROM onces WHERE scope = ? AND name = ?'),
    putOnce: rows('REPLACE INTO onces VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)'),
    removeOnce: rows('DELETE FROM onces WHERE scope = ? AND name = ?'),
    listOnces: rows<Scoped<Once>>(`SELECT scope, ${once} FROM onces WHERE ${listed}`),
    listUnknownOnces: rows<Scoped<Once>>(`SELECT scope, ${once} FROM onces WHERE outcome = 'unknown' AND ${listed}`),

    processes: column('SELECT id FROM processes'),
    addProcess: rows('INSERT INTO processes VALUES (?)'),
    removeProcess: rows('DELETE FROM processes WHERE id = ?'),
    boot: column('SELECT id FROM boot'),
    setBoot: rows('REPLACE INTO boot (rowid, id) VALUES (1, ?)'),
    restartTimers: rows(
      `UPDATE holds SET
         deadline = @now + (details ->> '$.timer.ms'),
         details = json_set(details, '$.timer.clock', @boot, '$.timer.deadline', @now + (details ->> '$.timer.ms'))
       WHERE deadline IS NOT NULL`,
    ),
  };
}
