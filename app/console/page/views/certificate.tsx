import type { ComponentChildren } from 'preact';
import type { Page } from '../../../api/schemas.js';
import { explanationOf, verdictOf } from '../../../audit/describe.js';
import type { Certificate } from '../../../audit/documents.js';
import { resourcesOf } from '../../../audit/search.js';
import type { Measurement } from '../../../protocol/verdict.js';
import { useApi, withQuery } from '../api.js';
import { AgentLink, Entries, Verdict } from '../parts/entries.js';
import { JsonText } from '../parts/exact.js';
import { Alert, Card, certificateLink, Download, Empty, Name, ResourceLink, Source } from '../parts/text.js';
import { Story } from '../timeline/story.js';

/** The facts that are present. Plain strings among them come from outside. */
function Facts({ facts }: { facts: Record<string, ComponentChildren> }) {
  const present = Object.entries(facts).filter(([, value]) => value !== undefined && value !== false);
  return (
    <dl class="padded">
      {present.map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{typeof value === 'string' ? <Name of={value} /> : value}</dd>
        </div>
      ))}
    </dl>
  );
}

const code = (text: string | undefined) =>
  text && (
    <code>
      <Name of={text} />
    </code>
  );
const callLink = (id: string | undefined) =>
  id && (
    <a class="mono" href={certificateLink(id)}>
      {id}
    </a>
  );

function Decision({ certificate }: { certificate: Certificate }) {
  const { id, time, agent, holder, latency_ms } = certificate;
  const resources = resourcesOf(certificate);
  const facts = {
    Id: code(id),
    Time: new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'long' }),
    Kind: certificate.kind,
    Agent: agent && <AgentLink name={agent} actor={certificate.actor} />,
    Tool: code(certificate.tool),
    Upstream: certificate.upstream,
    Scope: certificate.scope,
    Resource:
      resources.length > 0 &&
      resources.map((name) => (
        <div key={name}>
          <ResourceLink name={name} scope={certificate.scope} around={certificate} />
        </div>
      )),
    Version: certificate.version,
    Decision: certificate.decision,
    'Told the agent': certificate.kind === 'refusal' && certificate.detail,
    [certificate.kind === 'operator' ? 'Done by' : 'Answered by']: certificate.operator,
    Approval: code(certificate.approval),
    Holder: holder && <AgentLink name={holder} actor={certificate.holder_actor} />,
    'Lost to': callLink(certificate.conflict),
    [verdictOf(certificate) === 'replayed' ? 'Repeats call' : 'Concerns call']: callLink(certificate.call),
    Latency: latency_ms !== undefined && `${latency_ms} ms${certificate.queued ? ', in a queue' : ''}`,
    'Trace id': code(certificate.trace_id),
    Arguments: certificate.arguments && <JsonText text={certificate.arguments} />,
    'Arguments SHA-256': code(certificate.arguments_sha256),
    'Forwarded SHA-256': code(certificate.forwarded_sha256),
    'Policy SHA-256': code(certificate.policy_sha256),
    'Rules SHA-256': code(certificate.rules_sha256),
  };
  return (
    <Card
      title={
        <>
          <Verdict of={certificate} /> <Name of={explanationOf(certificate)} />
        </>
      }
    >
      <Facts facts={facts} />
    </Card>
  );
}

function Measured({ measurement }: { measurement: Measurement }) {
  const { source, frequencies_mhz, sieve, tolerance, contenders, cycles, fault } = measurement;
  const facts = {
    Order: source === 'none' && 'As the calls arrived',
    Rings: frequencies_mhz && `${frequencies_mhz.map((megahertz) => megahertz.toFixed(1)).join(', ')} MHz`,
    Sieve: sieve && `${sieve.filter(Boolean).length} of ${sieve.length} rings passed`,
    Tolerance: tolerance,
    Contenders: contenders,
    Cycles: cycles,
    Fault: fault,
  };
  return (
    <Card title="Measurement" aside={<Source of={source} />}>
      <Facts facts={facts} />
    </Card>
  );
}

function Proof({ certificate: { id, proof } }: { certificate: Certificate }) {
  return (
    <Card title="Proof">
      <div class="padded stack">
        <p>
          Entry {proof.index.toLocaleString()} of its log, {proof.inclusion.length} hashes from this signed checkpoint:
        </p>
        <pre class="exact">{proof.checkpoint}</pre>
        <p>Anyone with the key can check it offline:</p>
        <pre class="exact">ringlock audit verify {id}.json --key ringlock.key</pre>
        <div class="row">
          <Download path={`certificates/${id}`} file={`${id}.json`}>
            Download certificate
          </Download>
          <Download path="key" file="ringlock.key">
            Download key
          </Download>
        </div>
      </div>
    </Card>
  );
}

function Sequel({ call }: { call: string }) {
  const { data } = useApi<Page>(withQuery('certificates', { call }));
  return data?.entries.length ? (
    <Card title="What followed">
      <Entries page={data} empty="" />
    </Card>
  ) : null;
}

export function CertificateView({ id }: { id: string }) {
  const { data, error } = useApi<Certificate>(`certificates/${encodeURIComponent(id)}`);
  if (!data) return error ? <Alert text={`${id}: ${error}`} /> : <Empty>Loading…</Empty>;
  return (
    <>
      {data.decision === 'deny' && (data.conflict ?? data.outside) && <Story id={id} />}
      <div class="halves">
        <Decision certificate={data} />
        <div class="stack">
          {data.kind === 'arbitration' && data.measurement && <Measured measurement={data.measurement} />}
          <Proof certificate={data} />
        </div>
      </div>
      <Sequel call={id} />
    </>
  );
}
