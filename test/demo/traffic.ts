import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { agentsNamed, files, hashOf, serve, shop, writeConfig } from '../support/serve.js';

const team = ['planner', 'coder', 'reviewer', 'builder', 'cashier'];

const notes = ['plan.md', 'notes.md', 'todo.md'];
const blank = 'one\ntwo\nthree\nfour\nfive\nsix\nseven\n';

const policy = `version: 1
default_action: deny
risk_tier_defaults: { read_only: allow, write: allow, destructive: deny, unknown: allow }
rules:
  - { tool: write_file, action: allow }
  - { tool: pay, agents: [cashier], action: allow }
  - { tool: pay, agents: [planner], action: confirm }
  - { tool: pay, action: deny }
`;

const pick = (choices) => choices[Math.floor(Math.random() * choices.length)];
const pause = (ms) => sleep(ms * (0.5 + Math.random()));

/** Each is one errand. They think between reading and writing, so they sometimes get in each other's way. */
function errands(work: string) {
  const order = () => Math.floor(Date.now() / 20_000) % 1000;
  async function editNotes({ call }) {
    const path = join(work, pick(notes));
    const { text } = await call('files__read_text_file', { path });
    await pause(600);
    // A line each, so that two edits sometimes merge and sometimes clash.
    const lines = text.split('\n');
    lines[pick([0, 3, 6])] = `revised at ${new Date().toISOString()}`;
    await call('files__write_file', { path, content: lines.join('\n') });
  }
  async function build({ call }) {
    const run = pick(['synth_1', 'impl_1']);
    if ((await call('shop__start_build', { run })).isError) return;
    await pause(8000);
    await call('shop__build_status', { done: run });
  }
  const shopping = ({ call }) => call('shop__add_item', { id: order(), item: pick(['tea', 'jam']), delay: 40 });
  const pay = ({ call }) => call('shop__pay', { order: order(), amount: pick([12, 12, 15]) });
  const askToPay = ({ call }) =>
    call('shop__pay', { order: 1000 + (Math.floor(Date.now() / 60_000) % 1000), amount: 900 });
  return {
    planner: [editNotes, editNotes, editNotes, shopping, askToPay],
    coder: [editNotes, editNotes, editNotes, build],
    reviewer: [editNotes, editNotes, shopping, pay],
    builder: [build],
    cashier: [shopping, shopping, pay],
  };
}

/** Runs a gateway with five busy agents and a person until Ctrl-C. */
export async function keepConsoleBusy(folder: string, work: string, kind: string) {
  const token = randomBytes(16).toString('hex');
  writeFileSync(join(folder, 'policy.yaml'), policy);
  for (const name of notes) writeFileSync(join(work, name), blank);
  const config = {
    listen: { port: Number(process.env.PORT ?? 8750) },
    data_dir: 'console-data',
    verifier: { kind },
    admin: { token_sha256: hashOf(token) },
    agents: agentsNamed(team),
    policy: 'policy.yaml',
    audit: { keep_arguments: true },
    upstreams: { files: { ...files(work), recheck: true, on_stale: 'merge', turn: 2 }, shop: shop() },
  };
  const gateway = await serve(writeConfig(folder, config));
  let running = true;
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void gateway.stop('SIGKILL'));
  void gateway.exited.then(() => (running = false));
  console.log(`\nThe console is at ${gateway.url}/ with live traffic. Sign in with ${token}\nCtrl-C ends it.`);

  // A person, with an editor.
  setInterval(() => writeFileSync(join(work, pick(notes)), blank), 7000);
  const duties = errands(work);
  for (const name of team) {
    const agent = await gateway.agent(name);
    void (async () => {
      while (running) await Promise.allSettled([pick(duties[name])(agent), pause(700)]);
    })();
  }
  await gateway.exited;
  process.exit(0);
}
