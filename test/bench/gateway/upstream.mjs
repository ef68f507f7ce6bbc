import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';

/** Starts a relay's server on stdio. Gives the way to send it a request, under an id of the relay's own. */
export function startUpstream(command, args) {
  const upstream = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const waiting = new Map();
  let ids = 0;

  createInterface({ input: upstream.stdout }).on('line', (line) => {
    const response = JSON.parse(line);
    waiting.get(response.id)(response);
    waiting.delete(response.id);
  });

  return (request) => {
    const id = ++ids;
    upstream.stdin.write(`${JSON.stringify({ ...request, id })}\n`);
    return new Promise((resolve) => waiting.set(id, resolve));
  };
}
