import type { AuditReader } from '../audit/audit.js';
import type { Alarm, Alarms } from '../base/alarms.js';
import type { Preview } from '../gateway/preview.js';
import type { Pins } from '../inventory/pins.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Approval, Approvals } from '../policy/approvals.js';
import type { Policy } from '../policy/policy.js';
import type { Operator } from '../signin/operators.js';
import type { Records } from '../store/records.js';
import type { Metrics } from './metrics.js';
import type { Reload } from './reload-route.js';
import type { Health } from './schemas.js';
import type { Site } from './site.js';

/** `fault` says why the store is refusing writes, if it is. `alarms` are the storage thread's. */
type OwnHealth = Pick<Health, 'upstreams' | 'verifier'> & {
  readonly fault?: string | undefined;
  readonly alarms: readonly Alarm[];
};

/** What the admin API needs of the gateway. */
export interface Services {
  readonly operatorOf: (token: string) => Operator | undefined | Promise<Operator | undefined>;
  /** Asked while a stream is open, of the token that opened it. */
  readonly stillOperator: (token: string) => boolean;
  readonly audit: AuditReader;
  readonly ledger: Pick<Ledger, 'holds' | 'onces' | 'pageOfHolds' | 'pageOfOnces' | 'operate' | 'auditWriter'>;
  readonly approvals: Pick<Approvals, 'list' | 'waiting' | 'answer'>;
  readonly preview: (approval: Approval) => Promise<Preview | undefined>;
  readonly policy: () => Policy | undefined;
  readonly pins: Pick<Pins, 'list' | 'accept'>;
  readonly records: Records;
  readonly health: () => OwnHealth | Promise<OwnHealth>;
  readonly alarms: Alarms;
  readonly metrics: Metrics;
  readonly reload: Reload;
  /** Where gateways share a store. */
  readonly site?: () => Pick<Site, 'survey' | 'activity'> | undefined;
}
