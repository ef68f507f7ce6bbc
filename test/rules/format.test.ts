import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { UserError } from '../../app/base/error.js';
import { formerNames } from '../../app/compat/pranaxis/names.js';
import { ExactNumber } from '../../app/protocol/json.js';
import { loadRules, noRules } from '../../app/rules/load.js';
import { displayName } from '../../app/rules/names.js';
import { scratch } from '../support/scratch.js';
import { bundled, claims, completes, failure, plan, result, rulesFrom, success } from './support.js';

const consuming = (...consume: object[]) => rulesFrom({ consume });

describe('loading', () => {
  const rule = { tool: 'set', resource: 'cart/{id}' };

  test('JSON may have comments, and a fault among them keeps its line', async () => {
    const baseDir = scratch();
    const load = (text: string) => {
      writeFileSync(join(baseDir, 'rules.json'), text);
      return loadRules('rules.json', { baseDir });
    };
    const text = `// Ours: 😀\r\n{ /* a: b */\r\n"server": "a//b", // c\r\n"consume": [${JSON.stringify(rule)},] }`;
    expect((await load(text)).file).toMatchObject({ server: 'a//b', consume: [{ wait: 0 }] });
    await expect(load(text.replace('consume', 'consumes'))).rejects.toThrow(/:4:1: consumes: unknown key/);
    await expect(load(text.replace('",', '"'))).rejects.toThrow(/:4:1: this is not JSON: comma expected/);
    await expect(load('// Ours\nserver: a')).rejects.toThrow(/a comment in YAML starts with #/);
    expect((await load('{ server: http://a }')).server).toBe('http://a');
  });

  test.each([
    [{ consumes: [rule] }, /rules\.json:2:3: consumes: unknown key; the keys here are .*consume/],
    [{ Consume: [rule] }, /Consume: unknown key/],
    [{ consume: [{ ...rule, verison: { arg: 'v' } }] }, /:6:7: consume\[0\]\.verison: unknown key/],
    [{ consume: [{ ...rule, version: { observe: true } }] }, /version\.observe: unknown key/],
    [{ consume: [{ ...rule, version: {} }] }, /version: needs either arg or observed/],
    [{ consume: [{ ...rule, hold: 'forever' }] }, /hold: .*"call"\|"release"\|"once"/],
    [{ consume: [{ ...rule, wait: -1 }] }, /wait: /],
    [{ consume: [{ tool: 'set' }] }, /resource: is required/],
    [{ consume: [{ ...rule, resource: '{}' }] }, /resource.*\{\} is not a field/],
    [{ consume: [{ ...rule, resource: 'a/{id' }] }, /a \{ has no partner/],
    [{ consume: [{ ...rule, resource: '{id:paht}' }] }, /unknown format; the formats are path, /],
    [{ consume: [{ ...rule, resource: '{a[]}/{b[]}' }] }, /one array only/],
    [{ consume: [{ ...rule, when: { sql: '(?<=a)b' } }] }, /when\.sql: .*no lookaround/],
    [{ consume: [{ ...rule, not_applied: '(a)\\1' }] }, /not_applied: .*back-references/],
    [{ consume: [{ ...rule, when: { sql: '(?P<a>x)(?P=a)' } }] }, /back-references/],
    [{ consume: [{ ...rule, each: { arg: 'a' } }] }, /each: needs either regex or syntax/],
    [{ consume: [{ ...rule, each: { arg: 'a', syntax: 'sql', effect: 'write' } }] }, /effect: read, insert, update/],
    [{ release: [{ ...rule, hold: 'call' }] }, /release\[0\]\.hold: unknown key/],
    [{ extends: 'postgres' }, /extends: no bundled rules are named postgres; the bundled rules are .*postgres-generic/],
    [{ consume: [{ ...rule, resource: '{id:05}' }] }, /unknown format/],
    [{ consume: [{ ...rule, resource: '{id!r}' }] }, /is not a field/],
    [{ sql: { keys: { t: ['a', 'b', 'c'] } } }, /sql\.keys\.t: must be a column, or two/],
    [{ format: 2 }, /format: /],
    ['{"consume": [], "consume": []}', /:1:17: .*unique/],
    ['{"consume": [', /rules\.json:1:/],
    ['', /the file is empty/],
  ])('refuses %j', async (file, message) => {
    const error = await rulesFrom(file).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UserError);
    expect(error.message).toMatch(message);
  });

  test('reads a file with a byte-order mark, CRLF and tabs', async () => {
    const text = `\uFEFF${JSON.stringify({ consume: [rule] }, null, '\t').replaceAll('\n', '\r\n')}`;
    expect(await claims(await rulesFrom(text), 'set', { id: 1 })).toEqual(['cart/1']);
  });

  test('an existing file wins over a bundled name, and a folder does not', async () => {
    const baseDir = scratch();
    writeFileSync(join(baseDir, 'memory'), '{"server": "mine"}');
    mkdirSync(join(baseDir, 'git'));
    expect((await loadRules('memory', { baseDir })).server).toBe('mine');
    expect((await loadRules('git', { baseDir })).server).toBe('git');
    await expect(loadRules('../package', { baseDir })).rejects.toThrow(
      /no such rules file; the bundled rules are .*filesystem, /,
    );
  });

  test('own rules come before the ones they extend, and change the digest', async () => {
    const plain = await rulesFrom({ extends: 'memory' });
    const own = await rulesFrom({ extends: 'memory', consume: [{ tool: 'add_*', resource: 'mine' }] });
    expect(await claims(own, 'add_observations', {})).toEqual(['mine']);
    expect(await claims(own, 'create_entities', {})).toEqual(['graph']);
    expect([own.server, own.digest === plain.digest]).toEqual(['memory', false]);
  });

  test('without rules every call is a read', async () => {
    expect(await claims(noRules as any, 'write_file', { path: 'a' })).toEqual([]);
  });
});

describe("Pranaxis's format", () => {
  test('the first matching rule decides, with its defaults', async () => {
    const rules = await rulesFrom({
      server: 'shop',
      description: 'A shop',
      consume: [
        { tool: 'pay_[!x]?', when: { mode: '^live$' }, resource: 'live/{order}', note: 'money' },
        { tool: 'pay_*', resource: '{$tool}/{_tool}/{{{order}}}' },
      ],
      release: [],
    });
    expect((await plan(rules, 'pay_ab', { mode: 'live', order: 43 })).wants).toEqual([
      { name: 'live/43', hold: 'release', tree: false, check: 'none', changes: true },
    ]);
    expect(await claims(rules, 'pay_xb', { mode: 'live', order: '43', _tool: 'x' })).toEqual(['pay_xb/pay_xb/{43}']);
    expect(await claims(rules, 'Pay_ab', { order: 1 })).toEqual([]);
    expect(await claims(rules, 'pay_ab', { mode: 'live' })).toBe('unresolved');
  });

  test.each([
    [undefined, ''],
    [true, 'True'],
    [null, 'None'],
    [1.5, '1.5'],
    [new ExactNumber('9007199254740993'), '9007199254740993'],
    [['a', "it's", 'a"b\'\n', 2], String.raw`['a', "it's", 'a"b\'\n', 2]`],
    [{ a: [false] }, "{'a': [False]}"],
  ])('a condition sees %j as Python prints it', async (value, text) => {
    const rules = await consuming({ when: { a: '(?s)^(?P<text>.*)$' }, resource: 'x{text}' });
    expect(await claims(rules, 'any', { a: value })).toEqual([`x${text}`]);
  });

  test('groups override arguments', async () => {
    const rules = await consuming({
      when: { sql: '(?is)^\\s*update\\s+(?P<table>\\w+)\\b(?P<alias> as \\w+)?' },
      resource: '{table}/{alias}',
    });
    expect(await claims(rules, 'q', { sql: '\nUPDATE 订单 SET', table: 'no', alias: 'arg' })).toEqual(['订单/arg']);
  });

  test('in a consume rule every group of each is a run; in a release rule groups keep their names', async () => {
    const each = { arg: 'command', regex: 'go (?P<first>\\w+)(?: (?P<second>\\w+))?' };
    const rules = await rulesFrom({
      consume: [{ each, resource: '{s}/{run}' }],
      release: [{ each, resource: '{s}/{first}', response: 'ignored' }],
    });
    const args = { s: 's1', command: 'go a b; go c; go a' };
    expect(await claims(rules, 'x', args)).toEqual(['s1/a', 's1/b', 's1/c']);
    expect(await completes(rules, 'x', args)).toEqual(['s1/a', 's1/c']);
    expect(await claims(rules, 'x', { s: 's1', command: 'stop' })).toBe('unresolved');
  });

  test('every release rule contributes, from the text items joined', async () => {
    const rules = await rulesFrom({
      release: [{ resource: 'job/{name}', response: '(?P<name>\\w+) done' }, { resource: 'poll' }],
    });
    const content = [{ type: 'text', text: 'a do' }, { type: 'image' }, { type: 'text', text: 'ne, b done' }];
    expect(await completes(rules, 'x', {}, result({ content, structuredContent: { c: 'c done' } }))).toEqual([
      'job/a',
      'job/b',
      'poll',
    ]);
    expect(await completes(rules, 'x', {}, failure('a done'))).toEqual(['job/a']);
    expect(await completes(rules, 'x', {}, { kind: 'error', code: 1, message: 'a done' })).toEqual([]);
  });
});

describe("names in Pranaxis's state file", () => {
  test('each way to split the text is a candidate', async () => {
    const rules = await consuming({ resource: 'f/{a}/{b}', version: { arg: 'v' } }, { resource: '{t}/{k}={v}' });
    expect(await formerNames(rules, 'f/x/y/5%')).toEqual([
      { name: 'f/x/y%2F5%25', versioned: true, hold: 'call' },
      { name: 'f/x%2Fy/5%25', versioned: true, hold: 'call' },
    ]);
    expect(await formerNames(rules, 'orders/id=43')).toEqual([
      { name: 'orders/id=43', versioned: false, hold: 'release' },
    ]);
    expect(await formerNames(rules, 'orders')).toEqual([]);
    expect(await formerNames(rules, `f${'/x'.repeat(40)}`)).toHaveLength(16);
  });

  test.each([
    ['vivado-ross', 's1/impl_1', { name: '*/s1/impl_1', versioned: false, hold: 'release' }],
    ['postgres-generic', 'Orders/id=43', { name: '*/orders/id=43', versioned: false, hold: 'call' }],
    ['github-official', 'O/r/main/src/a.ts', { name: 'o/r/main/src/a.ts', versioned: true, hold: 'call' }],
  ])('%s reads %s', async (name, text, likeliest) => {
    expect((await formerNames(await bundled(name), text))[0]).toEqual(likeliest);
  });
});

describe('versions', () => {
  const consume = [{ resource: 'f', version: { arg: 'sha' } }];
  const observe = [{ tool: 'get', resource: 'f', version: { response: 'SHA: (\\w+)' } }];

  test.each([
    [{ consume }, { sha: 1 }, { check: 'version', version: '1' }],
    [{ consume }, { sha: null }, { check: 'none' }],
    [{ consume, observe }, { sha: 'a' }, { check: 'version-or-read', version: 'a' }],
    [{ consume, observe }, {}, { check: 'observed' }],
    [{ consume, observe }, { sha: '' }, { check: 'observed' }],
    [{ consume }, { sha: 'a\0' }, { check: 'version', version: expect.stringMatching(/^sha256:\w{64}$/) }],
  ])('%#: %j', async (file, args, terms) => {
    const { wants } = await plan(await rulesFrom(file), 'put', args);
    expect(wants).toEqual([{ name: 'f', hold: 'call', tree: false, changes: true, ...terms }]);
  });

  test('the argument is also given as it was sent', async () => {
    expect((await plan(await rulesFrom({ consume }), 'put', { sha: 7 })).givenVersion).toBe(7);
  });

  test('a read carries the version that its answer shows', async () => {
    const { views } = await plan(await rulesFrom({ observe }), 'get', {});
    expect(views?.(success('(SHA: abc)'))).toEqual([{ name: 'f', version: 'abc' }]);
    expect(views?.(success('no version'))).toEqual([{ name: 'f' }]);
    expect(views?.({ kind: 'lost', sent: true, cause: 'gone' })).toEqual([]);
  });
});

describe('extensions', () => {
  test.each([
    ['{p.charge}', { p: { charge: 'c' } }, ['c']],
    ['{p.charge}', { 'p.charge': 'c' }, ['c']],
    ['{p.charge}', { 'p.charge': 'c', p: { charge: 'd' } }, 'unresolved'],
    ['{p.charge}', { p: 'scalar' }, 'unresolved'],
    [
      'r/{r[].from}/{r[].to}',
      {
        r: [
          { from: 1, to: 2 },
          { from: 3, to: 4 },
        ],
      },
      ['r/1/2', 'r/3/4'],
    ],
    ['r/{r[]}', { r: [] }, 'unresolved'],
    ['r/{r[]}', { r: 'one' }, 'unresolved'],
    ['r/{r[]}', { r: ['a', {}] }, 'unresolved'],
    ['a/{b?}/{c}', { c: 1 }, ['a']],
    ['a/{b?}/{c}', { b: 2, c: 1 }, ['a/2/1']],
    ['{a|b:number}', { b: '043' }, ['43']],
    ['{a|b:number}', { a: 43, b: '43' }, ['43']],
    ['{a|b:number}', { a: 43, b: 44 }, 'unresolved'],
    ['{a:number}', { a: 'x' }, 'unresolved'],
    ['r/{p:subpath}', { p: '/a//./x/../b/' }, ['r/a/b']],
    ['r/{p:subpath}', { p: 'a/../../b' }, 'unresolved'],
    ['r/{p:path}', { p: 'relative' }, 'unresolved'],
    ['{id}', { id: '' }, 'unresolved'],
    ['{id}', { id: ['a'] }, 'unresolved'],
    ['{constructor}', {}, 'unresolved'],
    ['{id}', { id: 'a', ID: 'b' }, 'unresolved'],
  ])('%s with %j', async (resource, args, expected) => {
    expect(await claims(await consuming({ resource }), 'x', args)).toEqual(expected);
  });

  test('conditions on exact values, and exceptions', async () => {
    const rules = await consuming({
      when: { scope: null },
      unless: { dry: true, 'ops[].kind': '^read$' },
      resource: 'r',
    });
    expect(await claims(rules, 'x', { dry: 'True' })).toEqual(['r']);
    for (const args of [{ dry: true }, { scope: 1 }, { ops: [{ kind: 'x' }, { kind: 'read' }] }]) {
      expect(await claims(rules, 'x', args)).toEqual([]);
    }
  });

  test('rules that continue add up, to the stricter terms and the shorter wait', async () => {
    const rules = await consuming(
      { resource: 'a', hold: 'call', version: { observed: true }, changes: false, wait: 9, continue: true },
      { resource: ['a', 'b'], hold: 'release', wait: 2 },
      { resource: 'never' },
    );
    expect(await plan(rules, 'x', {})).toMatchObject({
      waitSeconds: 2,
      wants: [
        { name: 'a', hold: 'release', check: 'observed', changes: true },
        { name: 'b', check: 'none' },
      ],
    });
  });

  test('past the limits a tree widens, and anything else is unresolved', async () => {
    const many = { ids: Array.from({ length: 501 }, (_, id) => id) };
    const long = { ids: ['x'.repeat(5000)] };
    for (const args of [many, long]) {
      expect(await claims(await consuming({ resource: 't/{ids[]}', hold: 'call' }), 'x', args)).toEqual(['t']);
      expect(await claims(await consuming({ resource: '{ids[]}', hold: 'call' }), 'x', args)).toBe('unresolved');
      expect(await claims(await consuming({ resource: 't/{ids[]}', hold: 'once' }), 'x', args)).toBe('unresolved');
      expect(await claims(await consuming({ resource: 't/{ids[]}' }), 'x', args)).toBe('unresolved');
    }
    const deep = await claims(await consuming({ resource: '{p:subpath}', hold: 'call' }), 'x', { p: 'a/'.repeat(70) });
    expect(deep).toEqual([Array(64).fill('a').join('/')]);
  });

  test('names are shown unescaped and without their root', () => {
    expect(['*/s1/a%2Fb%252F', '*', '%/a/%'].map(displayName)).toEqual(['s1/a/b%2F', '*', '/a/']);
  });
});

describe('guidance', () => {
  const file = {
    observe: [
      { tool: ['get_cart', 'view_*'], resource: 'cart/{id}' },
      { tool: 'get_user', resource: 'user/{id}' },
    ],
    consume: [
      {
        tool: 'set_cart',
        when: { mdoe: 'x' },
        resource: 'cart/{items[].cart}',
        version: { arg: 'etag' },
        advice: 'Be brief.',
      },
    ],
  };
  const object = (properties: object) => ({ type: 'object', properties }) as any;

  test('only arbitrated tools get a note', async () => {
    const rules = await rulesFrom(file);
    const read = { name: 'get_cart', description: 'Gets.' };
    expect(rules.describe(read)).toBe(read);
    expect(rules.describe({ name: 'set_cart', description: 'Sets.', extra: 1 })).toEqual({
      name: 'set_cart',
      description: expect.stringMatching(/^Sets\.\n\n.*arbitrated.*DENIED.*Be brief\.$/),
      extra: 1,
    });
  });

  test("warnings name what a tool's schema lacks", async () => {
    const rules = await rulesFrom(file);
    const inputSchema = object({ items: { type: 'array', items: object({ id: {} }) } });
    expect(rules.warnings([{ name: 'set_cart', inputSchema }])).toEqual([
      'consume[0]: set_cart has no argument items[].cart, so calls without it are refused',
      'consume[0]: set_cart has no argument mdoe, so the rule never matches',
      'consume[0]: set_cart has no argument etag, so calls have no version',
    ]);
    expect(rules.warnings([{ name: 'set_cart', inputSchema: { type: 'object' } }])).toEqual([]);
    expect(rules.warnings([{ name: 'other' }])).toEqual([expect.stringContaining('none of its writes is arbitrated')]);
  });

  test("readers are the server's own tools that can see the name", async () => {
    const rules = await rulesFrom(file);
    rules.warnings([{ name: 'view_all' }, { name: 'get_user' }]);
    expect([rules.readers('cart/7'), rules.readers('cart/7/x')]).toEqual([['view_all'], []]);
  });
});

test("a tool's name in another spelling is warned of", async () => {
  const rules = await consuming({ tool: ['Set-Cart ', 'pay', 'refund'], resource: 'cart' });
  expect(rules.warnings([{ name: 'set_cart' }, { name: 'pay' }])).toEqual([
    'consume[0]: there is no tool "Set-Cart ", so the rule misses set_cart',
  ]);
});
