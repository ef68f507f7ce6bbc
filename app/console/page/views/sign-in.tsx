import { useEffect, useState } from 'preact/hooks';
import type { SignInOffer } from '../../../api/schemas.js';
import { askOpenly, signIn } from '../api.js';
import { leaveForProvider, returnFromProvider } from '../company.js';
import { Alert } from '../parts/text.js';
import { onFields } from '../place.js';

export function SignIn({ cause }: { cause: string | undefined }) {
  const [state, setState] = useState<{ busy?: boolean; error?: string | undefined }>({ error: cause });
  const [offer, setOffer] = useState<SignInOffer>();
  const failed = ({ message }: Error) => setState({ error: message });
  const attempt = (step: Promise<void> | undefined) => {
    if (step) setState({ busy: true });
    step?.catch(failed);
  };
  useEffect(() => {
    attempt(returnFromProvider());
    askOpenly<SignInOffer>('sign-in').then(setOffer, failed);
  }, []);

  // The provider sends the browser back to one address, and only a tab at that address remembers the sign-in.
  const isElsewhere = offer?.address !== undefined && new URL(offer.address).origin !== location.origin;
  const company = isElsewhere ? (
    <a class="button" href={offer.address + location.hash}>
      Go to the company sign-in
    </a>
  ) : (
    <button type="button" onClick={() => attempt(leaveForProvider())}>
      Use the company sign-in
    </button>
  );
  return (
    <main class="sign-in">
      <form class="card padded stack" onSubmit={onFields(({ token = '' }) => attempt(signIn(token)))}>
        <h1 class="brand">
          <img src="icon.svg" alt="" /> Ringlock
        </h1>
        <label>
          Your token, or the admin token
          <input name="token" type="password" autocomplete="current-password" required autofocus />
        </label>
        <Alert text={state.error} />
        <button type="submit" class="primary" aria-busy={state.busy}>
          Sign in
        </button>
        {offer?.company && company}
        <p class="muted">A token is shown once, when it is made. You stay signed in until you close this tab.</p>
      </form>
    </main>
  );
}
