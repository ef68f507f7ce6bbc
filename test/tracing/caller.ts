import { randomBytes } from 'node:crypto';

/** A span of the caller's, in a new trace. */
export function callerSpan(flags = '01') {
  const [traceId, spanId] = [16, 8].map((bytes) => randomBytes(bytes).toString('hex'));
  return { traceId, spanId, traceparent: `00-${traceId}-${spanId}-${flags}` };
}

export const namesOf = (spans: any[]): string[] => spans.map(({ name }) => name);
