import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Agent, connectAgents, drive, type Work } from './agents.js';
import type { Subject } from './subjects.js';

export interface Figures {
  readonly name: string;
  /** Microseconds of all the gateway's threads, user and system, for each call. Its upstream is not counted. */
  readonly cpu: number;
  readonly perSecond: number;
  readonly p50: number;
  readonly p99: number;
  readonly diskBytes: number;
}

export interface Entrant extends Subject {
  readonly agents: Agent[];
}

const turns = Number(process.env.TURNS ?? 5);
const turnMs = 2000;
/** V8 is still compiling a write's path after four seconds. */
const warmUpMs = 10_000;
/** What a gateway puts off, such as logging reads and sealing the log, is counted too. */
export const aftermathMs = 1200;
const microsecondsPerTick = 10_000;

const procNumber = (pid: number, file: string, key: string) =>
  Number(RegExp(`^${key}:\\s*(\\d+)`, 'm').exec(readFileSync(`/proc/${pid}/${file}`, 'utf8'))?.[1]);

export function cpuMicroseconds(pid: number) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]?.split(' ') ?? [];
  return (Number(fields[11]) + Number(fields[12])) * microsecondsPerTick;
}

export const peakMebibytes = ({ pid }: Subject) => procNumber(pid, 'status', 'VmHWM') / 1024;

export const quantile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length * share)] ?? Number.NaN;

/** Starts the subjects, connects their agents, runs `race`, and stops them whatever happens. */
export async function withEntrants<Result>(
  starts: (() => Promise<Subject & { agentCount?: number }>)[],
  race: (entrants: Entrant[]) => Promise<Result>,
) {
  const entrants: Entrant[] = [];
  try {
    for (const start of starts) {
      const entrant = { ...(await start()), agents: [] as Agent[] };
      entrants.push(entrant);
      entrant.agents = await connectAgents(entrant.url, entrant.agentCount ?? 32);
    }
    return await race(entrants);
  } finally {
    await Promise.all(entrants.flatMap(({ agents }) => agents.map((agent) => agent.close())));
    await Promise.all(entrants.map((entrant) => entrant.stop()));
  }
}

async function turn({ name, pid, agents }: Entrant, what: Work): Promise<Figures> {
  const [cpu, bytes, start] = [cpuMicroseconds(pid), procNumber(pid, 'io', 'write_bytes'), performance.now()];
  const latencies = await drive(agents, what, turnMs);
  const seconds = (performance.now() - start) / 1000;
  await sleep(aftermathMs);
  return {
    name,
    cpu: (cpuMicroseconds(pid) - cpu) / latencies.length,
    perSecond: latencies.length / seconds,
    p50: quantile(latencies, 0.5),
    p99: quantile(latencies, 0.99),
    diskBytes: (procNumber(pid, 'io', 'write_bytes') - bytes) / latencies.length,
  };
}

/** The entrants take turns, so that the machine's drift falls on all alike. Each one's median turn is reported. */
export async function compare(title: string, entrants: Entrant[], what: Work): Promise<Figures[]> {
  for (const { agents } of entrants) await drive(agents, what, warmUpMs);
  const taken = entrants.map((): Figures[] => []);
  for (let count = 0; count < turns; count++) {
    for (const [index, entrant] of entrants.entries()) taken[index]?.push(await turn(entrant, what));
  }
  const medians = taken.map((own) => own.toSorted((a, b) => a.cpu - b.cpu)[Math.floor(turns / 2)] as Figures);
  const rows = medians.map(({ name, cpu, perSecond, p50, p99, diskBytes }) => [
    name,
    {
      'CPU µs a call': Math.round(cpu),
      'over the first': Number((cpu / (medians[0] as Figures).cpu).toFixed(2)),
      'calls a second': Math.round(perSecond),
      'p50 ms': Number(p50.toFixed(1)),
      'p99 ms': Number(p99.toFixed(1)),
      'disk bytes a call': Math.round(diskBytes),
    },
  ]);
  console.log(`\n${title}`);
  console.table(Object.fromEntries(rows));
  return medians;
}
