/** The calls that a refusal tells its agent to make, read from its text as a model would. */
export function callsIn(text: string): [tool: string, args: any][] {
  const one = /\(with (\S+) (\{.*\})\)[,.]|you must read first: (\S+) (\{.*\})/.exec(text);
  if (one) return [[one[1] ?? one[3], JSON.parse(one[2] ?? one[4])]];
  return [...text.matchAll(/^(\S+) (\{.*\})$/gm)].map(([, tool, args]) => [tool, JSON.parse(args)]);
}

export const outcome = ({ isError, verdict, text }: any) => (isError ? (verdict?.reason ?? `failed: ${text}`) : 'done');

/** Makes the calls that the refusal gives, and gives their results. It must give some. */
export async function follow(agent: { call(tool: string, args?: object): Promise<any> }, refusal: { text: string }) {
  const calls = callsIn(refusal.text);
  if (calls.length === 0) throw new Error(`the refusal gives no call: ${refusal.text}`);
  const results: any[] = [];
  for (const [tool, args] of calls) {
    results.push(await agent.call(tool, args));
    // A read that turns out to be no view ends with the call that is one.
    const [, next, nextArgs] = /first call (\S+) (\{.*\})$/.exec(results.at(-1).text) ?? [];
    if (next) results.push(await agent.call(next, JSON.parse(nextArgs)));
  }
  return results;
}
