import type { AuditReader } from '../audit/audit.js';
import type { Alarm, Alarms } from '../base/alarms.js';
import type { Pins } from '../inventory/pins.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Approvals } from '../policy/approvals.js';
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
  /** Asked at every request, and while a stream is open. */
  readonly isAdmin: (token: string) => boolean;
  readonly audit: AuditReader;
  readonly ledger: Pick<Ledger, 'holds' | 'onces' | 'operate' | 'auditWriter'>;
  readonly approvals: Pick<Approvals, 'list' | 'answer'>;
  readonly pins: Pick<Pins, 'list' | 'accept'>;
  readonly records: Records;
  readonly health: () => OwnHealth | Promise<OwnHealth>;
  readonly alarms: Alarms;
  readonly metrics: Metrics;
  readonly reload: Reload;
  /** Where gateways share a store. */
  readonly site?: () => Pick<Site, 'survey' | 'activity'> | undefined;
}
