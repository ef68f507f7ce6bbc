// Agents that call as fast as they are answered, each on its own connection and MCP session.
import { Pool } from 'undici';
import { tokenOf } from '../../support/serve.js';
import { agentName } from './subjects.js';

export type Work = (agent: number) => { name: string; arguments: object };

/** Each of 32 agents has every 32nd of a million items, and uses 250 that lie far apart. */
const itemsEach = 250;
const itemOf = (agent: number, nth = Math.floor(Math.random() * itemsEach)) => String(agent + 32 * 125 * nth);

export const work = {
  read: (agent) => ({ name: 'get_item', arguments: { id: itemOf(agent) } }),
  write: (agent) => ({ name: 'set_item', arguments: { id: itemOf(agent), value: 'a new value' } }),
  large: () => ({ name: 'get_report', arguments: {} }),
  stay: () => ({ name: 'reserve_item', arguments: { id: 'the only one', value: 'stay' } }),
  letGo: () => ({ name: 'let_go', arguments: {} }),
  hot: () => ({ name: 'reserve_item', arguments: { id: 'the only one' } }),
} satisfies Record<string, Work>;

export class Agent {
  readonly #client: Pool;
  readonly #path: string;
  readonly #headers: Record<string, string>;
  #ids = 0;

  constructor(
    url: string,
    readonly index: number,
  ) {
    const { origin, pathname } = new URL(url);
    this.#client = new Pool(origin, { bodyTimeout: 0 });
    this.#path = pathname;
    this.#headers = {
      authorization: `Bearer ${tokenOf(agentName(index))}`,
      accept: 'application/json, text/event-stream',
      'content-type': 'application/json',
    };
  }

  async initialize() {
    const protocolVersion = '2025-11-25';
    const params = { protocolVersion, capabilities: {}, clientInfo: { name: 'bench', version: '1' } };
    const { headers } = await this.#post({ id: 0, method: 'initialize', params });
    if (headers['mcp-session-id']) this.#headers['mcp-session-id'] = String(headers['mcp-session-id']);
    this.#headers['mcp-protocol-version'] = protocolVersion;
    await this.#post({ method: 'notifications/initialized' });
    return this;
  }

  /** A refusal is cheap, so one that was counted would flatter the gateway. */
  async call(what: Work) {
    const { start } = await this.#post({ id: ++this.#ids, method: 'tools/call', params: what(this.index) });
    if (!start.includes('"content"') || start.includes('DENIED')) throw new Error(`a call failed: ${start}`);
  }

  /** A session must have read what an earlier one wrote before it may write there. */
  async readEveryItem() {
    for (let nth = 0; nth < itemsEach; nth++)
      await this.call((agent) => ({ name: 'get_item', arguments: { id: itemOf(agent, nth) } }));
  }

  close() {
    return this.#client.destroy();
  }

  async #post(message: object) {
    const body = JSON.stringify({ jsonrpc: '2.0', ...message });
    const response = await this.#client.request({ method: 'POST', path: this.#path, headers: this.#headers, body });
    let start = '';
    for await (const chunk of response.body) if (start.length < 500) start += chunk.toString('latin1', 0, 500);
    return { headers: response.headers, start };
  }
}

export async function connectAgents(url: string, count: number) {
  const agents: Agent[] = [];
  for (let index = 0; index < count; index++) agents.push(await new Agent(url, index).initialize());
  return agents;
}

/** Gives each call's milliseconds. */
export async function drive(agents: Agent[], what: Work, ms: number) {
  const latencies: number[] = [];
  const end = performance.now() + ms;
  const run = async (agent: Agent) => {
    for (let start = performance.now(); start < end; start = performance.now()) {
      await agent.call(what);
      latencies.push(performance.now() - start);
    }
  };
  await Promise.all(agents.map(run));
  return latencies;
}
