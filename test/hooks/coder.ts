// Stands in for a coding client: it sends the events that the real ones were recorded sending, and runs the tool itself.
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { ringlock } from '../support/paths.js';
import { tokenOf } from '../support/serve.js';

function answerIn(text: string) {
  const answer = JSON.parse(text || '{}');
  const specific = answer.hookSpecificOutput;
  return {
    text,
    refusal: specific?.permissionDecisionReason ?? answer.reason ?? answer.agent_message,
    warning: specific?.additionalContext ?? answer.additional_context,
    notice: answer.systemMessage ?? answer.user_message,
  };
}

export type Hook = (event: object | string) => Promise<ReturnType<typeof answerIn>>;

type Environment = Record<string, string>;

const bodyOf = (event: object | string) => (typeof event === 'string' ? event : JSON.stringify(event));

/** The real `ringlock hook`. Any exit code but 0 would make a client run the tool, so it fails the test. */
export function commandHook(
  client: string,
  url: string,
  agent: string | Environment | undefined,
  ...flags: string[]
): Hook {
  const env = typeof agent === 'string' ? { RINGLOCK_TOKEN: tokenOf(agent) } : (agent ?? {});
  return (event) =>
    new Promise((resolve, reject) => {
      const args = [ringlock, 'hook', client, '--url', url, ...flags];
      const child = execFile(process.execPath, args, { env }, (error, stdout, stderr) =>
        error || stderr ? reject(error ?? new Error(stderr)) : resolve(answerIn(stdout)),
      );
      child.stdin?.end(bodyOf(event));
    });
}

/** The same goes for any status but 200. */
export function httpHook(url: string, agent: string, query = ''): Hook {
  const headers = { authorization: `Bearer ${tokenOf(agent)}`, 'content-type': 'application/json' };
  return async (event) => {
    const response = await fetch(`${url}/hooks/claude-code${query}`, { method: 'POST', headers, body: bodyOf(event) });
    if (response.status !== 200) throw new Error(`${response.status} ${await response.text()}`);
    return answerIn(await response.text());
  };
}

const dialects = {
  'claude-code': {
    events: ['PreToolUse', 'PostToolUse'],
    tools: ['Read', 'Write', 'Edit'],
    shown: (content: string) => {
      const numLines = content.split('\n').length;
      return { type: 'text', file: { content, startLine: 1, numLines, totalLines: numLines } };
    },
  },
  gemini: {
    events: ['BeforeTool', 'AfterTool'],
    tools: ['read_file', 'write_file', 'replace'],
    shown: (llmContent: string) => ({ llmContent }),
  },
  cursor: { events: ['preToolUse', 'postToolUse'], tools: ['Read', 'Write', 'StrReplace'], shown: () => undefined },
  codex: { events: ['PreToolUse', 'PostToolUse'], tools: [], shown: (text: string) => text },
};

export type ClientName = keyof typeof dialects;

/** One line of work. `who` is put into each of its events. */
export function coder(client: ClientName, hook: Hook, who: object = {}) {
  const { events, tools, shown } = dialects[client];
  const session = randomUUID();
  const common = { [client === 'cursor' ? 'conversation_id' : 'session_id']: session, cwd: '/', ...who };
  const send = (hook_event_name: string, fields: object = {}) => hook({ ...common, hook_event_name, ...fields });

  /** A tool call, to be taken step by step, or whole with `go`, which gives the refusal if there is one. */
  function call(tool_name: string, tool_input: object, act: () => unknown) {
    const fields = { tool_name, tool_input, tool_use_id: client === 'gemini' ? undefined : randomUUID() };
    let tool_response: unknown;
    const steps = {
      id: fields.tool_use_id,
      before: () => send(events[0], fields),
      run: () => void (tool_response = act()),
      after: (name = events[1], more = {}) => send(name, { ...fields, tool_response, ...more }),
      async go(): Promise<string | undefined> {
        const { refusal, notice } = await steps.before();
        if (refusal) return refusal;
        steps.run();
        const after = await steps.after();
        if (notice ?? after.notice) throw new Error(notice ?? after.notice);
        return undefined;
      },
    };
    return steps;
  }

  const patch = (lines: string[], act: () => unknown) =>
    call('apply_patch', { command: ['*** Begin Patch', ...lines, '*** End Patch'].join('\n') }, act);

  return {
    session,
    send,
    call,
    patch,
    read(file_path: string) {
      const act = () => shown(readFileSync(file_path, 'utf8').replaceAll('\r\n', '\n'));
      return client === 'codex'
        ? call('Bash', { command: `cat ${file_path}` }, act)
        : call(tools[0], { file_path }, act);
    },
    write(file_path: string, content: string) {
      const act = () => writeFileSync(file_path, content);
      const added = content
        .trimEnd()
        .split('\n')
        .map((line) => `+${line}`);
      if (client === 'codex') return patch([`*** Add File: ${file_path}`, ...added], act);
      return call(tools[1], { file_path, content }, act);
    },
    /** Replaces one whole line. */
    edit(file_path: string, old_string: string, new_string: string) {
      const act = () => writeFileSync(file_path, readFileSync(file_path, 'utf8').replace(old_string, new_string));
      if (client === 'codex')
        return patch([`*** Update File: ${file_path}`, '@@', `-${old_string}`, `+${new_string}`], act);
      return call(tools[2], { file_path, old_string, new_string }, act);
    },
  };
}
