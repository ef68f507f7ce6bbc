import { amend, type Place } from '../place.js';

/** Which rows of a list are shown. The address keeps the offset under `name`. */
export interface ListPage {
  readonly name: string;
  readonly offset: number;
  readonly limit: number;
}

export function pageIn(query: Place['query'], name: string, limit: number): ListPage {
  return { name, limit, offset: Math.max(0, Math.trunc(Number(query[name])) || 0) };
}

export function Pager({ page: { name, offset, limit }, total }: { page: ListPage; total: number }) {
  if (offset === 0 && total <= limit) return null;
  const turnTo = (first: number) => () => amend({ [name]: first > 0 ? first : undefined });
  const last = Math.min(total, offset + limit);
  return (
    <>
      <span class="muted">
        {offset < last ? `${offset + 1}–${last}` : 'None'} of {total.toLocaleString()}
      </span>
      <button type="button" disabled={offset === 0} onClick={turnTo(Math.min(offset, total) - limit)}>
        Previous
      </button>
      <button type="button" disabled={last >= total} onClick={turnTo(offset + limit)}>
        Next
      </button>
    </>
  );
}
