import { useLayoutEffect, useState } from 'preact/hooks';
import { type SearchParams, withQuery } from './api.js';
import { currentVisit, type Visit } from './visits.js';

/** The address holds the whole state of a view, so that any of them can be bookmarked or sent to a colleague. */
export interface Place {
  readonly view: string;
  readonly query: Readonly<Partial<Record<string, string>>>;
  readonly visit: Visit;
}

export function linkTo(view: string, query?: SearchParams): string {
  return withQuery(`#/${view}`, query);
}

/** Changes a choice within the view. The page does not scroll, and Back leaves the view. */
export function amend(choices: SearchParams): void {
  const { view, query } = here();
  history.replaceState(history.state, '', linkTo(view, { ...query, ...choices }));
  dispatchEvent(new Event('hashchange'));
}

function here(): Place {
  const [, view = '', query] = /^#\/(\w*)\??(.*)$/.exec(location.hash) ?? [];
  return { view, query: Object.fromEntries(new URLSearchParams(query)), visit: currentVisit() };
}

/** For the shell alone, since it also keeps each visit's scroll. */
export function usePlace(): Place {
  const [place, setPlace] = useState(here);
  useLayoutEffect(() => {
    const listening = new AbortController();
    history.scrollRestoration = 'manual';
    addEventListener('hashchange', () => setPlace(here()), listening);
    // Charts have their height by the time that the view is painted.
    const frame = requestAnimationFrame(() => {
      scrollTo(0, place.visit.scroll);
      addEventListener('scroll', () => (place.visit.scroll = scrollY), listening);
    });
    return () => {
      cancelAnimationFrame(frame);
      listening.abort();
    };
  }, [place.visit]);
  return place;
}

/** A form's handler that takes its fields in place of loading a page. A resource's name may end with a space. */
export function onFields(handle: (fields: Record<string, string>) => void): (event: Event) => void {
  const tidy = (name: string, text: string) =>
    ['resource', 'prefix'].includes(name) && text.trim() ? text : text.trim();
  return (event) => {
    event.preventDefault();
    const fields = [...new FormData(event.currentTarget as HTMLFormElement)];
    handle(Object.fromEntries(fields.map(([name, value]) => [name, tidy(name, value as string)])));
  };
}
