import { randomBytes } from 'node:crypto';
import { expect } from 'vitest';
import { rawClient } from '../relay/support.js';

/** A span of the caller's, in a new trace. */
export function callerSpan(flags = '01') {
  const [traceId, spanId] = [16, 8].map((bytes) => randomBytes(bytes).toString('hex'));
  return { traceId, spanId, traceparent: `00-${traceId}-${spanId}-${flags}` };
}

export const namesOf = (spans: any[]): string[] => spans.map(({ name }) => name);

export const alarmsOf = async (gateway): Promise<string> => JSON.stringify((await gateway.api('/health')).alarms);

/** A write to the shop, in a new trace whose id it gives. */
export async function pay(gateway, order = 1) {
  const { traceId, traceparent } = callerSpan();
  const { result } = await (await rawClient(gateway, 'a', 'shop')).call('pay', { order }, { traceparent });
  expect(result.isError).toBeUndefined();
  return traceId;
}
