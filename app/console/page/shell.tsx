import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import type { AttentionList, Concern, Me } from '../../api/schemas.js';
import { type Loaded, signOut, useApi } from './api.js';
import { AlarmLine } from './parts/concerns.js';
import { Confirmations } from './parts/confirm.js';
import { Alert, Badge, Name } from './parts/text.js';
import { linkTo, usePlace } from './place.js';
import { SignedInAs } from './roles.js';
import { switchTheme } from './theme.js';
import { timeOf } from './time.js';
import { TimelineView } from './timeline/view.js';
import { ApprovalsView } from './views/approvals.js';
import { AuditView } from './views/audit.js';
import { CertificateView } from './views/certificate.js';
import { DriftView } from './views/drift.js';
import { HoldsView } from './views/holds.js';
import { Overview } from './views/overview.js';
import { UsageView } from './views/usage.js';

function doubtOf({ error, lateSince }: Loaded<unknown>): string | undefined {
  const cause = lateSince ? `The gateway has not answered since ${timeOf(lateSince)}.` : error;
  return cause && `${cause} What you see may be out of date.`;
}

export function Shell() {
  const { view, query, visit } = usePlace();
  const attention = useApi<AttentionList>('attention', 2000);
  const { data: me } = useApi<Me>('me', 10_000);
  const doubt = doubtOf(attention);
  const concerns = attention.data?.entries ?? [];
  const counted = (...kinds: Concern['kind'][]) => concerns.filter(({ kind }) => kinds.includes(kind)).length;

  const overview = {
    name: '',
    title: 'Overview',
    waiting: counted('alarm', 'upstream'),
    page: <Overview query={query} attention={attention.data} />,
  };
  const views = [
    overview,
    { name: 'holds', title: 'Holds', waiting: counted('unknown'), page: <HoldsView query={query} /> },
    { name: 'approvals', title: 'Approvals', waiting: counted('approval'), page: <ApprovalsView query={query} /> },
    { name: 'drift', title: 'Drift', waiting: counted('drift'), page: <DriftView query={query} /> },
    { name: 'timeline', title: 'Timeline', page: <TimelineView query={query} /> },
    { name: 'usage', title: 'Usage', page: <UsageView query={query} /> },
    { name: 'audit', title: 'Audit', page: <AuditView query={query} /> },
  ];
  const certificate = { name: 'audit', title: 'Certificate', page: <CertificateView id={query.id ?? ''} /> };
  const shown = view === 'certificate' ? certificate : (views.find(({ name }) => name === view) ?? overview);

  const badge = doubt ? '(!) ' : concerns.length > 0 ? `(${concerns.length}) ` : '';
  useEffect(() => {
    document.title = `${badge}${shown.title} · Ringlock`;
  }, [shown.title, badge]);

  // As after a page load, the keyboard goes on from the top of the new view.
  const heading = useRef<HTMLHeadingElement>(null);
  useLayoutEffect(() => heading.current?.focus({ preventScroll: true }), [view, query.id]);

  return (
    <div class="shell">
      <header>
        <a class="brand" href={linkTo('')}>
          <img src="icon.svg" alt="" /> Ringlock
        </a>
        <nav aria-label="Views">
          {views.map((item) => (
            <a key={item.name} href={linkTo(item.name)} aria-current={item.name === shown.name ? 'page' : undefined}>
              {item.title}
              {'waiting' in item && Boolean(item.waiting) && <span class="count">{item.waiting}</span>}
            </a>
          ))}
        </nav>
        <div class="session">
          {me && (
            <span class="me" title={me.name}>
              <Name of={me.name} />
            </span>
          )}
          {me && me.name !== me.role && <Badge tone="plain">{me.role}</Badge>}
          <button type="button" class="quiet" onClick={switchTheme}>
            Theme
          </button>
          <button type="button" class="quiet" onClick={signOut}>
            Sign out
          </button>
        </div>
      </header>
      <main class={doubt && 'doubtful'}>
        <Alert text={doubt} />
        <h1 ref={heading} tabIndex={-1}>
          {shown.title}
        </h1>
        {shown !== overview && <AlarmLine concerns={concerns} />}
        <SignedInAs.Provider value={me}>
          <Confirmations visit={visit}>{shown.page}</Confirmations>
        </SignedInAs.Provider>
      </main>
    </div>
  );
}
