// The page's part in a company sign-in. docs/sign-in.md has the steps.
import type { SignedIn, SignInStart } from '../../api/schemas.js';
import { askOpenly, signIn } from './api.js';

const pendingKey = 'ringlock-sign-in';

export async function leaveForProvider(): Promise<void> {
  const { url, state, verifier } = await askOpenly<SignInStart>('sign-in/start', {});
  sessionStorage.setItem(pendingKey, JSON.stringify({ state, verifier, place: location.hash }));
  location.assign(url);
}

/** If the provider has just sent the browser back: finishes the sign-in, at the place where it began. */
export function returnFromProvider(): Promise<void> | undefined {
  const answer = new URLSearchParams(location.search);
  if (!answer.has('state')) return undefined;
  const {
    state,
    verifier,
    place = '',
  } = JSON.parse(sessionStorage.getItem(pendingKey) ?? '{}') as Record<string, string>;
  sessionStorage.removeItem(pendingKey);
  // The code must not stay in the history.
  history.replaceState(null, '', location.pathname + place);
  return (async () => {
    if (answer.get('state') !== state) throw new Error('That sign-in did not begin in this tab. Try again.');
    const code = answer.get('code');
    if (!code)
      throw new Error(`The provider did not sign you in: ${answer.get('error_description') ?? answer.get('error')}`);
    await signIn((await askOpenly<SignedIn>('sign-in/finish', { code, verifier })).token);
  })();
}
