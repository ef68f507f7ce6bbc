// `ringlock hook`: one event in and one answer out. It starts for every file tool, so it imports nothing large,
// and scripts/build-app joins it with what it does import.
import { existsSync, readFileSync, statSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { createRequire } from 'node:module';
import { parseArgs } from 'node:util';
import { messageOf, UserError } from '../base/error.js';
import { refusalText, unresolvedAdvice } from '../protocol/refusal.js';
import { Disk } from '../rules/disk.js';
import { Unnameable } from '../rules/names.js';
import { type HookClientName, hookClients } from './clients.js';
import { type FileUse, fieldsOf, type HookAnswer, type HookEvent, optionalText } from './event.js';
import { type FileText, mapped, parseMap, reportOn } from './files.js';
import { machineId } from './machine.js';
import { failedAnswer, isRefusable, isWrite, readEvent, unreadable } from './read.js';
import { type HookReply, type HookReport, hookTimes, isHookTimeout, reportPath } from './report.js';

export interface HookOptions {
  readonly url?: string;
  readonly scope?: string;
  readonly map?: readonly string[];
  readonly tokenFile?: string;
  readonly failOpen?: boolean;
  readonly ca?: string;
  readonly timeout: number;
}

const maxEventBytes = 128 * 2 ** 20;
const maxFileBytes = 64 * 2 ** 20;
const maxReplyBytes = 2 ** 20;

/** No gateway gave an answer. This alone is what `--fail-open` lets pass. */
class Unreachable extends Error {}

function tokenOf(file: string | undefined): string {
  const token = (file === undefined ? process.env.RINGLOCK_TOKEN : readFileSync(file, 'utf8'))?.trim();
  if (token === undefined) throw new UserError("set RINGLOCK_TOKEN to the agent's token, or give --token-file");
  if (/^[!-~]+$/.test(token)) return token;
  throw new UserError(`${file ?? 'RINGLOCK_TOKEN'} must hold the token alone`);
}

/** A traced client names its span in the environment. A value that no header can hold must not refuse a write. */
function traceHeaders(): Record<string, string> {
  const { TRACEPARENT: traceparent = '', TRACESTATE: tracestate = '' } = process.env;
  return Object.fromEntries(
    Object.entries({ traceparent, tracestate }).filter(([, text]) => /^[ -~]{1,512}$/.test(text)),
  );
}

/** `undefined` if it is over `limit`. */
async function readAll(stream: AsyncIterable<Buffer>, limit: number): Promise<Buffer | undefined> {
  const parts: Buffer[] = [];
  let length = 0;
  for await (const part of stream) {
    length += part.length;
    if (length > limit) return undefined;
    parts.push(part);
  }
  return Buffer.concat(parts);
}

/** The gateway, for as long as this event has left. Its requests share one connection. */
function connect({ url = '', tokenFile, ca }: HookOptions, ms: number): (report: HookReport) => Promise<HookReply> {
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) throw new UserError('--url must be an http or https address');
  const target = new URL(url.replace(/\/*$/, reportPath));
  // `import` would touch every export, and on newer Nodes that loads all of `fetch`.
  const { request } = createRequire(import.meta.url)(target.protocol.slice(0, -1)) as typeof import('node:https');
  const options = {
    method: 'POST',
    headers: { authorization: `Bearer ${tokenOf(tokenFile)}`, 'content-type': 'application/json', ...traceHeaders() },
    ca: ca === undefined ? undefined : readFileSync(ca),
    signal: AbortSignal.timeout(ms),
  };

  return async (report) => {
    let status: number | undefined;
    let reply: HookReply & { readonly error?: unknown };
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        request(target, options, resolve).on('error', reject).end(JSON.stringify(report));
      });
      status = response.statusCode;
      reply = fieldsOf(JSON.parse(String(await readAll(response, maxReplyBytes))));
    } catch (error) {
      if (options.signal.aborted) throw new Unreachable(`${target.host} gave no answer in ${ms / 1000} s`);
      // An error that stands for several addresses has only a code.
      const cause = messageOf(error) || String(fieldsOf(error).code);
      if (status === undefined) throw new Unreachable(`${target.host} cannot be reached (${cause})`);
      reply = {};
    }
    if (status === 200 && reply.format === 1) return reply;
    const said = optionalText(fieldsOf(reply.error).message) ?? 'it does not take hooks at this address';
    // A balancer answers so for a gateway that is down.
    const Kind = status === 502 || status === 503 || status === 504 ? Unreachable : UserError;
    throw new Kind(`${target.host} answered ${status} (${said})`);
  };
}

function textOf(path: string): FileText {
  try {
    const stats = statSync(path);
    // Reading a pipe would take its data from the tool.
    if (!stats.isFile()) return new Error('it is not a plain file');
    if (stats.size > maxFileBytes) return new Error(`it is over ${maxFileBytes} bytes`);
    return readFileSync(path, 'utf8');
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    return code === 'ENOENT' || code === 'ENOTDIR' ? null : (error as Error);
  }
}

async function ask(client: HookClientName, event: HookEvent, options: HookOptions): Promise<HookAnswer> {
  const timeoutMs = Math.ceil(options.timeout * 1000);
  const send = connect(options, isWrite(event) ? timeoutMs : Math.min(timeoutMs, hookTimes.passingMs));
  const disk = new Disk();
  const real = async (path: string): Promise<string> => (await disk.follow(path)).path;
  const maps = [];
  for (const { local, shared } of (options.map ?? []).map(parseMap)) maps.push({ local: await real(local), shared });

  const files: (readonly [local: string, shared: FileUse])[] = [];
  for (const file of event.files) {
    if (file.mustExist && event.phase === 'before' && !existsSync(file.path)) {
      throw new Unnameable(
        'there is no such file, and the client may take the path for another. Give an absolute path',
      );
    }
    const local = await real(file.path);
    files.push([local, { ...file, path: mapped(local, maps) }]);
  }
  const report = (step: HookReport['step'], looks: boolean): HookReport => ({
    format: 1,
    step,
    client,
    scope: options.scope,
    machine: machineId(),
    timeoutMs,
    ...event,
    files: files.map(([local, file]) => reportOn(file, looks ? textOf(local) : undefined, event.phase === 'before')),
  });

  // A write may wait in the queue, so its files are looked at only once it has its hold.
  const reply = await send(report('event', !isRefusable(event)));
  return reply.recheck ? send(report('recheck', true)) : reply;
}

function failure(error: unknown, event: HookEvent, { failOpen }: HookOptions): HookAnswer {
  const cause = messageOf(error);
  if (!isRefusable(event)) return failedAnswer(event, cause);
  if (failOpen && error instanceof Unreachable) return { notice: `Ringlock did not check this write: ${cause}` };
  if (error instanceof Unnameable) return { refusal: refusalText({ reason: 'unresolved' }, unresolvedAdvice(cause)) };
  return failedAnswer(event, cause);
}

/** Gives what to print. A refusal is an answer too: to a client, most exit codes mean a broken hook, and no refusal. */
async function answerHook(name: HookClientName, options: HookOptions): Promise<string> {
  const client = hookClients[name];
  const bytes = await readAll(process.stdin, maxEventBytes);
  const input = bytes ? readEvent(client, bytes) : unreadable(client, `it is over ${maxEventBytes} bytes`);
  const answer =
    'answer' in input
      ? input.answer
      : await ask(name, input.event, options).catch((error: unknown) => failure(error, input.event, options));
  const text = JSON.stringify(client.render(answer, input.name));
  // Cursor can take an empty answer for a broken hook.
  return text === '{}' && name !== 'cursor' ? '' : `${text}\n`;
}

/** Answers the event on standard input, and ends the process. */
export async function runHook(client: HookClientName, options: HookOptions): Promise<never> {
  const answer = await answerHook(client, options);
  if (answer) await new Promise((written) => process.stdout.write(answer, written));
  // A name that is still being looked up would keep the process, and so the client, waiting.
  process.exit(0);
}

/** Reads the options of `cli/commands/hook.ts` without commander. A test keeps the two alike. */
export function plainCommand(args: string[]): Parameters<typeof runHook> | undefined {
  const text = { type: 'string' } as const;
  const flags = { url: text, scope: text, ca: text, timeout: text, 'token-file': text };
  const options = { ...flags, map: { ...text, multiple: true }, 'fail-open': { type: 'boolean' } } as const;
  try {
    const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
    const { 'token-file': tokenFile, 'fail-open': failOpen, ca = process.env.RINGLOCK_CA } = values;
    const timeout = Number(values.timeout ?? hookTimes.writeMs / 1000);
    const client = positionals.join(' ');
    if (!Object.hasOwn(hookClients, client) || !isHookTimeout(timeout)) return undefined;
    return [client as HookClientName, { ...values, tokenFile, failOpen, ca, timeout }];
  } catch {
    return undefined;
  }
}

/** Returns only if `args` are for commander: to give help, to say what is wrong, or to run another command. */
export async function runIfPlain(args: string[]): Promise<void> {
  const command = plainCommand(args);
  if (command) await runHook(...command);
}
