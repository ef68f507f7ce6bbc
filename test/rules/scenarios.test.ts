import { expect, test } from 'vitest';
import { startGateway } from '../support/gateway.js';
import { inRepo } from '../support/paths.js';

/** Agents A and B on a mock with these tools. A call gives `allowed`, or the reason for its refusal. */
async function twoAgents(rules: string, tools: string[], shared: object = {}) {
  const mock = { command: process.execPath, args: [inRepo('test/fixtures/agreeable.mjs'), ...tools], rules };
  const gateway = await startGateway({ upstreams: { mock } });
  const agents = await Promise.all(['a', 'b'].map((name) => gateway.agent(name, 'mock')));
  return agents.map((agent) => async (tool: string, args: object = {}) => {
    const { isError, verdict, text } = await agent.call(tool, { ...shared, ...args });
    return isError ? (verdict?.reason ?? text) : 'allowed';
  });
}

const vivado = () =>
  twoAgents('vivado-ross', ['vivado_execute', 'vivado_status', 'vivado_cleanup'], { session_id: 's1' });
const tcl = (command: string, answer?: string) => ['vivado_execute', { command, answer }] as const;
const launch = tcl('launch_runs impl_1 -jobs 8');

test('a running build survives every other way to end it, and a script frees the session once nothing runs', async () => {
  const [a, b] = await vivado();
  await a(...launch);
  for (const command of [
    'source build.tcl',
    'close_project',
    'reset_runs $r',
    'reset_runs synth_1',
    'delete_runs impl_1',
  ]) {
    expect(await b(...tcl(command)), command).toBe('held');
  }
  expect(await b('vivado_status', { action: 'cancel_and_relaunch' })).toBe('held');
  expect(await b('vivado_cleanup', { operation: 'kill_all', session_id: 'other' })).toBe('held');
  expect(await a(...tcl('source more.tcl'))).toBe('allowed');
  for (const [answer, verdict] of [
    ['impl_1: Running', 'held'],
    ['impl_1: route_design Complete!', 'allowed'],
  ]) {
    await a('vivado_status', { action: 'runs', answer });
    await a(...tcl('report_utilization'));
    expect(await b(...tcl('launch_runs impl_2')), answer).toBe(verdict);
  }
});

test('all the tools that write a file on GitHub conflict', async () => {
  const tools = ['create_or_update_file', 'get_file_contents', 'push_files', 'delete_file'];
  const [a, b] = await twoAgents('github-official', tools, { owner: 'o', repo: 'r', path: 'README.md' });
  const write = (sha: string) => ['create_or_update_file', { branch: 'main', sha }] as const;
  expect(await a(...write('sha1'))).toBe('allowed');
  expect(await b(...write('sha1'))).toBe('spent');
  expect(await b(...write('sha2'))).toBe('allowed');
  expect(await b('get_file_contents')).toBe('allowed');

  const push = (path: string) => ['push_files', { branch: 'main', files: [{ path }] }] as const;
  expect(await a(...push('other.md'))).toBe('allowed');
  expect(await a(...push('README.md'))).toBe('stale');
  await a('get_file_contents', { ref: 'refs/heads/main' });
  expect(await a(...push('README.md'))).toBe('allowed');
  expect(await b('delete_file', { branch: 'main' })).toBe('stale');

  // The file is back at its first content, so that version can be built on again.
  await b('get_file_contents', { ref: 'main', answer: 'downloaded (SHA: sha1)' });
  expect(await b(...write('sha1'))).toBe('allowed');
});

test('nobody commits what another agent staged without having seen it', async () => {
  const [a, b] = await twoAgents('git', ['git_add', 'git_commit', 'git_status', 'git_diff_staged'], {
    repo_path: '/srv/repo',
    files: ['a'],
  });
  expect(await a('git_add')).toBe('allowed');
  expect(await b('git_commit', { repo_path: '/srv/repo/.' })).toBe('stale');
  await b('git_status', { answer: 'Changes to be committed:' });
  expect(await b('git_commit')).toBe('stale');
  await b('git_diff_staged');
  expect(await b('git_commit')).toBe('allowed');
  expect(await a('git_commit')).toBe('stale');
});
