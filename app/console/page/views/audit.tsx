import { useState } from 'preact/hooks';
import type { Page } from '../../../api/schemas.js';
import { kinds } from '../../../audit/entry.js';
import { visible } from '../../../audit/visible.js';
import { reasons } from '../../../protocol/verdict.js';
import { refresh, useApi, withQuery } from '../api.js';
import { Entries } from '../parts/entries.js';
import { Alert, Card, certificateLink, Download } from '../parts/text.js';
import { linkTo, onFields, type Place } from '../place.js';
import { momentOf, msOf, typedMoment } from '../time.js';

const texts = { agent: 'Agent', actor: 'Actor', resource: 'Resource', upstream: 'Upstream', tool: 'Tool' };
const usual = [...Object.keys(texts), 'decision', 'reason', 'kind', 'since', 'until'];

function Choice(props: { label: string; name: string; options: readonly string[]; query: Place['query'] }) {
  const chosen = props.query[props.name];
  return (
    <label>
      {props.label}
      <select name={props.name}>
        <option value="">any</option>
        {[...new Set([...props.options, ...(chosen ? [chosen] : [])])].map((option) => (
          <option key={option} selected={option === chosen}>
            {option}
          </option>
        ))}
      </select>
    </label>
  );
}

/** Every filter in the address has a field, so that none is at work unseen, or is lost by the next search. */
function Filters({ query }: { query: Place['query'] }) {
  const [mistake, setMistake] = useState<string>();
  const search = onFields(({ id, since = '', until = '', ...fields }) => {
    try {
      // A time that was not touched stays to the millisecond.
      const isKept = query.until && until === typedMoment(query.until);
      const times = { since: momentOf(since), until: isKept ? query.until : momentOf(until, { end: true }) };
      const link = id ? certificateLink(id) : linkTo('audit', { ...fields, ...times });
      setMistake(undefined);
      if (link === location.hash) refresh();
      else location.assign(link);
    } catch (error) {
      setMistake((error as Error).message);
    }
  });
  const field = ([name, label]: readonly [string, string]) => (
    <label key={name}>
      {label} <input name={name} defaultValue={visible(query[name] ?? '')} />
    </label>
  );
  const rare = Object.keys(query).filter((name) => !usual.includes(name));
  const isBackwards = msOf(query.since ?? '') > msOf(query.until ?? '');
  return (
    <>
      <form class="filters" role="search" onSubmit={search}>
        {Object.entries(texts).map(field)}
        <Choice label="Decision" name="decision" options={['allow', 'deny']} query={query} />
        <Choice label="Reason" name="reason" options={reasons} query={query} />
        <Choice label="Kind" name="kind" options={kinds} query={query} />
        <label class="moment">
          From <input name="since" defaultValue={typedMoment(query.since)} placeholder="15m, or 2026-01-31 09:00" />
        </label>
        <label class="moment">
          To <input name="until" defaultValue={typedMoment(query.until)} placeholder="now" />
        </label>
        {rare.map((name) => field([name, name.replace(/^./, (first) => first.toUpperCase())]))}
        <label>
          Or a certificate id <input name="id" autocomplete="off" />
        </label>
        <div class="row">
          <button type="submit" class="primary">
            Search
          </button>
          {Object.keys(query).length > 0 && <a href={linkTo('audit')}>Clear</a>}
        </div>
      </form>
      <Alert text={mistake ?? (isBackwards ? 'From is later than To, so nothing can match.' : undefined)} />
    </>
  );
}

export function AuditView({ query }: { query: Place['query'] }) {
  const { cursor, ...filter } = query;
  const { data, error } = useApi<Page>(withQuery('certificates', query));
  const exports = (
    <>
      <Download path={withQuery('export.csv', filter)} file="ringlock-audit.csv">
        Export as CSV
      </Download>
      <Download path="export" file="ringlock-audit.jsonl">
        Export the signed log
      </Download>
    </>
  );
  return (
    <>
      <Filters key={linkTo('audit', filter)} query={filter} />
      {error ? (
        <Alert text={error} />
      ) : (
        <Card title={cursor ? 'Older entries' : 'Newest first'} aside={exports}>
          <Entries
            page={data}
            empty="No entry matches. Names are exact, and a resource is matched by whole segments."
          />
        </Card>
      )}
      <nav class="row end" aria-label="Pages">
        {cursor && (
          <a class="button" href={linkTo('audit', filter)}>
            Newest
          </a>
        )}
        {data?.next && (
          <a class="button" href={linkTo('audit', { ...filter, cursor: data.next })}>
            Older
          </a>
        )}
      </nav>
    </>
  );
}
