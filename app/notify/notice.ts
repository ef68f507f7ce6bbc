import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { Concern } from '../api/schemas.js';
import type { Config } from '../config/schema.js';

export type NoticeType = 'approval.waiting' | `alarm.${'gateway' | 'upstream' | 'unknown' | 'drift'}` | 'test';

/** One thing to be told, the same for each receiver and each attempt. */
export interface Notice extends Partial<Omit<Concern, 'kind' | 'since'>> {
  readonly id: string;
  readonly type: NoticeType;
  /** Wall-clock milliseconds. */
  readonly time: number;
  readonly name: string;
  readonly message: string;
  /** A fragment of the console's address. */
  readonly link: string;
  /** For an approval: when it ends by the wall clock, and its redacted arguments if some receiver wants them. */
  readonly expires?: number | undefined;
  readonly arguments?: string | undefined;
}

const newId = (): string => `msg_${randomBytes(16).toString('hex')}`;

function typeOf(kind: Concern['kind']): NoticeType {
  if (kind === 'approval') return 'approval.waiting';
  return kind === 'alarm' ? 'alarm.gateway' : `alarm.${kind}`;
}

export function noticeOf({ kind, since, ...concern }: Concern): Notice {
  return { ...concern, id: newId(), type: typeOf(kind), time: since ?? Date.now() };
}

export function testNotice(): Notice {
  const message = 'an operator sent this with "ringlock notify test", and nothing needs doing';
  return { id: newId(), type: 'test', time: Date.now(), name: hostname(), message, link: '#/' };
}

/** Where people open the console, unless a receiver says otherwise. `ownUrl` is the address that the gateway listens on. */
export function consoleUrlOf(config: Pick<Config, 'operator_sign_in' | 'oidc'>, ownUrl: string): string {
  return (config.operator_sign_in ?? config.oidc)?.gateway_url ?? ownUrl;
}
