import { useState } from 'preact/hooks';
import { signIn } from '../api.js';
import { Alert } from '../parts/text.js';
import { onFields } from '../place.js';

export function SignIn({ cause }: { cause: string | undefined }) {
  const [state, setState] = useState<{ busy?: boolean; error?: string | undefined }>({ error: cause });
  const submit = onFields(({ token = '' }) => {
    setState({ busy: true });
    signIn(token).catch(({ message }: Error) => setState({ error: message }));
  });
  return (
    <main class="sign-in">
      <form class="card padded stack" onSubmit={submit}>
        <h1 class="brand">
          <img src="icon.svg" alt="" /> Ringlock
        </h1>
        <label>
          Admin token
          <input name="token" type="password" autocomplete="current-password" required autofocus />
        </label>
        <Alert text={state.error} />
        <button type="submit" class="primary" aria-busy={state.busy}>
          Sign in
        </button>
        <p class="muted">The token was shown when this gateway was set up. It is kept until you close this tab.</p>
      </form>
    </main>
  );
}
