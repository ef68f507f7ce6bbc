import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseChecked } from '../../app/base/document.js';
import { UserError } from '../../app/base/error.js';
import { formerNames } from '../../app/compat/pranaxis/names.js';
import { failed } from '../../app/rules/answers.js';
import { displayName, Unnameable } from '../../app/rules/names.js';
import { rulesFile } from '../../app/rules/schema.js';
import { sqlSyntax } from '../../app/rules/sql/syntax.js';
import { readVivado } from '../../app/rules/tcl/vivado.js';
import { inRepo } from '../support/paths.js';
import { bundled, claims, rulesFrom, samples, soup } from './support.js';

test('a damaged rules file loads, or is refused with its name', () => {
  const texts = ['filesystem', 'git', 'postgres-generic'].map((name) =>
    readFileSync(inRepo(`rules/${name}.json`), 'utf8'),
  );
  const patch = soup([...'"{}[]:,\\(*&|?#\n\t\0'.split(''), 'null', '-1', '__proto__', '"hold":'], 2);
  let refused = 0;
  const cases = samples(fc.tuple(fc.constantFrom(...texts), fc.nat(1 << 30), patch), 150);
  for (const [text, place, inserted] of cases) {
    const at = place % text.length;
    try {
      parseChecked('rules.json', text.slice(0, at) + inserted + text.slice(at + (place % 3)), rulesFile);
    } catch (error) {
      expect(error).toBeInstanceOf(UserError);
      expect((error as Error).message).toMatch(/^rules\.json:/);
      refused++;
    }
  }
  expect(refused).toBeGreaterThan(cases.length / 4);
});

test('no Tcl makes the Vivado reader throw, and a launch that comes first is never missed', () => {
  const words = `launch_runs reset_runs wait_on_run get_runs set_property current_project if else foreach catch expr
    open dict lsort -jobs -t impl_1 synth_1 $v \${ {*} { } [ ] " ( ) \\ ; # ::`.split(/\s+/);
  for (const noise of samples(soup([...words, ' ', ' ', ' ', ' ', '\n', '\r', '\0', '\ud800'], 14), 3000)) {
    const occupied = readVivado(`launch_runs impl_9\n${noise}`).filter(({ effect }) => effect === 'occupy');
    expect(
      occupied.some(({ path }) => path.length === 0 || path[0] === 'impl_9'),
      noise,
    ).toBe(true);
  }
});

test('no SQL makes its reader throw, and a write that comes first is never missed', async () => {
  const read = await sqlSyntax({ keys: { t: ['id', 'tag'] }, functions: [] });
  const words =
    `SELECT UPDATE DELETE INSERT INTO FROM WHERE SET VALUES DEFAULT WITH AS TABLE LIMIT ALL UNION BEGIN COMMIT
    EXPLAIN ANALYZE COPY DROP t id tag 1 NULL * = , . ( ) ; ; ' " $$ -- /* \\ \0 \ud800`.split(/\s+/);
  const noises = soup(
    words.map((word) => `${word} `),
    7,
  );
  for (const noise of samples(noises, 3000)) {
    let targets: ReturnType<typeof read>;
    try {
      targets = read(`DELETE FROM kept; ${noise}`);
    } catch (error) {
      expect(error, noise).toBeInstanceOf(Unnameable);
      continue;
    }
    expect(
      targets.some(({ effect, path }) => effect === 'update' && (path[0] ?? 'kept') === 'kept'),
      noise,
    ).toBe(true);
  }
  expect(read('DELETE FROM u WHERE id = 1')).toMatchObject([{ effect: 'update', path: ['u', 'id=1'] }]);
});

test('a failure is recognised in the bytes just as in the parsed result', () => {
  const decoy = soup(['"isError"', ':', 'true', 'false', ' ', '\\', 'Error"'], 5);
  const result = fc.record(
    { content: decoy, structuredContent: fc.record({ isError: fc.boolean() }), isError: fc.boolean() },
    { requiredKeys: [] },
  );
  for (const [value, gap] of samples(fc.tuple(result, soup([' ', '\n', '\t'], 12)), 2000)) {
    const text = JSON.stringify(value).replace(/(?<!\\)"isError":/g, `"isError"${gap}:${gap}`);
    expect(failed({ kind: 'result', bytes: Buffer.from(text) }), text).toBe(value.isError === true);
  }
});

test("a name as Pranaxis spells it leads back to the ledger's", async () => {
  const own = await rulesFrom({ consume: [{ resource: 'f/{owner}/{repo}={branch}/{path}' }] });
  const value = soup(['a', '/', '%', '@', 'é', '=', '%2F'], 3).map((text) => `x${text}y`);
  const args = fc.record({ owner: fc.constant('o'), repo: fc.constant('r'), branch: value, path: value });
  for (const rules of [own, await bundled('github-official')]) {
    for (const given of samples(args, 300)) {
      const [name] = await claims(rules, 'create_or_update_file', given);
      expect((await formerNames(rules, displayName(name))).map((former) => former.name)).toContain(name);
    }
  }
});
