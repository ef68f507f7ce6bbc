import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test, vi } from 'vitest';
import { loadConfig } from '../../app/config/load.js';
import { cautionsFor } from '../../app/daemon/cautions.js';
import { scratch } from '../support/scratch.js';
import { writeConfig } from '../support/serve.js';

beforeEach(() => {
  for (const [name, value] of Object.entries({ HOME: '/home/ann', SET: 'set', EMPTY: '' })) vi.stubEnv(name, value);
  return () => void vi.unstubAllEnvs();
});

function load(upstream: object, secrets?: string) {
  const folder = scratch();
  if (secrets !== undefined) writeFileSync(join(folder, 'secrets.yaml'), secrets);
  const upstreams = { up: { command: 'node', rules: 'memory', ...upstream } };
  return loadConfig(writeConfig(folder, { policy: 'p', secrets: secrets && 'secrets.yaml', upstreams }));
}

test("other clients' variables are filled in", () => {
  const env = { A: '${env:SET}', B: '${UNSET:-b}', C: '${EMPTY:-c}${SET:-c}', D: '~/d', E: '$${SET:-e} a~/' };
  const config = load({ command: '~/bin/x', cwd: '~/w', root: '~/r', args: ['${env:SET}', '${env:UNSET:-a}'], env });
  expect(config.upstreams.up).toMatchObject({
    command: '/home/ann/bin/x',
    cwd: '/home/ann/w',
    root: '/home/ann/r',
    args: ['set', 'a'],
    env: { A: 'set', B: 'b', C: 'cset', D: '/home/ann/d', E: '${SET:-e} a~/' },
  });
  expect(cautionsFor(config)).toEqual([]);
  expect(() => load({ args: ['${env:UNSET}'] })).toThrow(/args\[0\]: the environment variable UNSET is not set/);
});

test('what reaches the server as typed is named in a warning that says what to write', () => {
  const typed = { args: ['exec x ${PORT:-secret}', '~/work'], env: { A: '${input:api-key}', B: '$API_KEY' } };
  const config = load(typed);
  expect(config.upstreams.up).toMatchObject(typed);
  expect(cautionsFor(config)).toEqual([
    'upstreams.up.args[0]: ${PORT:-…} is left for a shell; write ${env:PORT:-…} to have it filled in',
    'upstreams.up.args[1]: ~/ is left to the server; write ${HOME}/ to have it filled in',
    'upstreams.up.env.A: ${input:api-key} is not filled in; write ${API_KEY}, and set that variable',
    'upstreams.up.env.B: $API_KEY is not filled in; write ${API_KEY}',
  ]);
});

test('the secrets file comes before the environment, and never enters it', () => {
  const config = load({ env: { A: '${SET}', B: '${KEY}' } }, 'variables: { SET: "mine", KEY: "${SET}" }');
  expect(config.upstreams.up.env).toEqual({ A: 'mine', B: '${SET}' });
  expect(process.env.KEY).toBeUndefined();
  expect(() => load({ env: { B: '${KEY}' } })).toThrow(/KEY is not set/);
});

test.each([
  ['variables:\n  KEY: *hunter2', /secrets\.yaml:2:8: this is not a table in YAML/],
  ['variables:\n  KEY: !hunter2', /secrets\.yaml:2:8: this is not a table in YAML/],
  ['variables:\n  KEY: 007', /secrets\.yaml:2:3: variables\.KEY: must be text, in quotes/],
  ['format: 2', /reads format 1/],
])('a fault in the secrets file is named, and no secret is quoted: %s', (text, message) => {
  expect(() => load({}, text)).toThrow(message);
  expect(() => load({}, text)).not.toThrow(/hunter2/);
});
