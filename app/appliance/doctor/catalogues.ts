import type { Setup } from '../../gateway/setup.js';
import { type Finding, fault, ok } from './finding.js';

export async function checkCatalogues({ upstreams }: Setup): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const [name, { rules }] of upstreams) {
    const { database } = rules;
    if (!database?.hasUrl) continue;
    await database.check();
    findings.push(
      database.failure === undefined
        ? ok(`the catalogue of ${name} has ${database.tableCount} tables and views`)
        : fault(
            `the catalogue of ${name} cannot be read, so each of its writes claims the whole database: ${database.failure}`,
            `Check upstreams.${name}.database. Its role needs only the right to connect.`,
          ),
    );
  }
  return findings;
}
