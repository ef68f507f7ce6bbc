import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import { currentVisit, forgetVisits, remember } from './visits.js';

// The token stays in this tab and goes only in a header, so another site has no cookie to ride on.
const tokenKey = 'ringlock-admin-token';
const changes = new EventTarget();

/** An answer that takes this long is late. A poll that takes the longer time is given up, and made again. */
const patienceMs = { late: 3000, poll: 20_000 };

export type SearchParams = Readonly<Record<string, string | number | undefined>>;

export function withQuery(path: string, query: SearchParams = {}): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  return given.length === 0 ? path : `${path}?${new URLSearchParams(given.map(([name, value]) => [name, `${value}`]))}`;
}

/** `status` is absent if no answer came, and then nobody knows whether the request arrived. */
export class RequestFailed extends Error {
  constructor(
    message: string,
    readonly status?: number,
    readonly hasChanged?: boolean,
  ) {
    super(message);
  }
}

export interface SignInState {
  readonly isSignedIn: boolean;
  /** Why not, if that was not the operator's wish. */
  readonly cause?: string | undefined;
}

function setToken(token: string | undefined, cause?: string): void {
  if (token) sessionStorage.setItem(tokenKey, token);
  else sessionStorage.removeItem(tokenKey);
  forgetVisits();
  changes.dispatchEvent(new CustomEvent<SignInState>('session', { detail: { isSignedIn: Boolean(token), cause } }));
}

export const signOut = (): void => setToken(undefined);

interface Sending {
  readonly body?: object;
  readonly token?: string | null;
  readonly signal?: AbortSignal;
}

async function request(url: string, { body, token = sessionStorage.getItem(tokenKey), signal }: Sending = {}) {
  const response = await fetch(url, {
    method: body ? 'POST' : 'GET',
    headers: {
      ...(token && { authorization: `Bearer ${token}` }),
      ...(body && { 'content-type': 'application/json' }),
    },
    body: body && JSON.stringify(body),
    signal,
  }).catch(() => {
    throw new RequestFailed('The gateway cannot be reached.');
  });
  if (response.ok) return response;
  if (response.status === 401) {
    if (token && token === sessionStorage.getItem(tokenKey)) {
      setToken(undefined, 'You were signed out: the gateway no longer accepts your token. It has changed or expired.');
    }
    throw new RequestFailed("That is not an operator's token.", 401);
  }
  const { error = `The gateway answered ${response.status}.`, changed } = await response.json().catch(() => ({}));
  throw new RequestFailed(error, response.status, changed);
}

/** For the steps of a company sign-in, which need no token. */
export async function askOpenly<Data>(url: string, body?: object): Promise<Data> {
  return (
    await request(url, { body, token: null, signal: AbortSignal.timeout(patienceMs.poll) })
  ).json() as Promise<Data>;
}

export async function signIn(token: string): Promise<void> {
  if (!/^[!-~]+$/.test(token)) throw new Error('A token has no spaces or accents. Paste it again.');
  await request('api/me', { token, signal: AbortSignal.timeout(patienceMs.poll) });
  setToken(token);
}

export function useSignIn(): SignInState {
  const [state, setState] = useState<SignInState>({ isSignedIn: sessionStorage.getItem(tokenKey) !== null });
  useLayoutEffect(() => changes.addEventListener('session', (event) => setState((event as CustomEvent).detail)), []);
  return state;
}

/** Has everything on the page fetched again. */
export function refresh(): void {
  changes.dispatchEvent(new Event('refresh'));
}

/** Afterwards, whatever polls asks at once. A refusal may mean that anything on the page is out of date. */
export async function post(path: string, body: object): Promise<void> {
  await request(`api/${path}`, { body }).catch((error: unknown) => {
    refresh();
    throw error;
  });
  changes.dispatchEvent(new Event('poll'));
}

export async function download(path: string, name: string): Promise<void> {
  const href = URL.createObjectURL(await (await request(`api/${path}`)).blob());
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export interface Loaded<Data> {
  /** The last good answer, which outlasts an error. */
  readonly data?: Data;
  readonly error?: string;
  /** Set while an answer is late: since when none has come, by the browser's clock. */
  readonly lateSince?: number;
}

/**
 * Fetches `path`, if there is one, and again every `everyMs` while the tab is seen. Unlike a stream, this costs no more
 * under load. Without `everyMs`, what this visit has already been shown stays as it is.
 */
export function useApi<Data>(path: string | undefined, everyMs?: number): Loaded<Data> {
  const [loaded, setLoaded] = useState<Loaded<Data> & { path?: string }>({});
  const shown =
    path !== undefined && loaded.path !== path ? { data: currentVisit().answers.get(path) as Data } : loaded;

  useEffect(() => {
    if (path === undefined) return undefined;
    let loading = new AbortController();
    let timer: number | undefined;
    let unansweredSince: number | undefined;
    const update = (news: Loaded<Data>) =>
      setLoaded((last) => ({ path, data: last.path === path ? last.data : shown.data, ...news }));
    const stop = () => {
      loading.abort();
      clearTimeout(timer);
    };
    const load = async () => {
      stop();
      const { signal } = (loading = new AbortController());
      const lateSince = (unansweredSince ??= Date.now());
      timer = window.setTimeout(() => update({ lateSince }), patienceMs.late);
      const limited = everyMs ? AbortSignal.any([signal, AbortSignal.timeout(patienceMs.poll)]) : signal;
      const result: Loaded<Data> = await request(`api/${path}`, { signal: limited })
        .then(async (response) => ({ data: (await response.json()) as Data }))
        .catch((error: Error) => ({ error: error.message }));
      if (signal.aborted) return;
      clearTimeout(timer);
      if (result.data) {
        unansweredSince = undefined;
        remember(path, result.data);
      }
      update(result);
      if (everyMs && !document.hidden) timer = window.setTimeout(reload, everyMs);
    };
    const reload = () => void load();
    const listening = new AbortController();
    changes.addEventListener('refresh', reload, listening);
    if (everyMs) changes.addEventListener('poll', reload, listening);
    if (everyMs) document.addEventListener('visibilitychange', reload, listening);
    if (everyMs || !shown.data) reload();
    else update({});
    return () => {
      stop();
      listening.abort();
    };
  }, [path, everyMs]);
  return path === undefined ? {} : shown;
}
