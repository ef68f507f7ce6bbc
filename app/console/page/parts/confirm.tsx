import { type ComponentChildren, createContext } from 'preact';
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Role } from '../../../signin/operators.js';
import { post, type RequestFailed } from '../api.js';
import { onFields } from '../place.js';
import { useMay } from '../roles.js';
import type { Visit } from '../visits.js';
import { Alert, Name } from './text.js';

/** An action, fixed when its button was pressed: the list behind it may move, and this does not. */
export interface ConfirmedAction {
  readonly verb: string;
  readonly question: ComponentChildren;
  readonly details: ComponentChildren;
  readonly path: string;
  readonly body: object;
  /** Unless it is an admin's. */
  readonly needs?: Role;
  readonly takesNote?: boolean;
  /** Announced afterwards. */
  readonly done: string;
}

/** A request that has left, and has not succeeded yet. */
interface Sent {
  readonly action: ConfirmedAction;
  readonly failure?: RequestFailed;
}

const Ask = createContext<(action: ConfirmedAction) => void>(() => {});
const announcementMs = 4000;
/** Longer than the gap in a double tap. */
const armingMs = 600;

/** Nothing, for an operator whose role does not allow it. */
export function ActionButton(props: { action: ConfirmedAction; primary?: boolean; disabled?: boolean }) {
  const { action, primary, disabled } = props;
  const ask = useContext(Ask);
  if (!useMay()(action.needs ?? 'admin')) return null;
  return (
    <button type="button" class={primary ? 'primary' : ''} disabled={disabled} onClick={() => ask({ ...action })}>
      {action.verb}
    </button>
  );
}

function progressOf({ failure }: Sent): string {
  if (!failure) return 'Sent, and not answered yet. It can no longer be cancelled.';
  if (failure.hasChanged)
    return `Changed since you looked, so nothing was done. Close this and look again. (${failure.message})`;
  const isRefused = failure.status !== undefined && failure.status < 500;
  return isRefused
    ? failure.message
    : `It may or may not have been done, so look before you try again. ${failure.message}`;
}

/** True once the pointer has been still for a moment, so that the gesture which opened a dialog cannot answer it. */
function useArmed(): boolean {
  const [isArmed, setArmed] = useState(false);
  useLayoutEffect(() => {
    const listening = new AbortController();
    let timer: number | undefined;
    const arm = () => {
      listening.abort();
      setArmed(true);
    };
    const wait = () => {
      clearTimeout(timer);
      timer = window.setTimeout(arm, armingMs);
    };
    addEventListener('pointerdown', wait, listening);
    wait();
    return () => {
      listening.abort();
      clearTimeout(timer);
    };
  }, []);
  return isArmed;
}

interface Props {
  readonly action: ConfirmedAction;
  readonly sent: Sent | undefined;
  readonly onConfirm: (note: string | undefined) => void;
  readonly onClose: () => void;
}

function Dialog({ action, sent, onConfirm, onClose }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const isArmed = useArmed();
  useLayoutEffect(() => {
    const opened = dialog.current as HTMLDialogElement;
    opened.showModal();
    return () => opened.close();
  }, []);
  const ignoreHeldEnter = (event: KeyboardEvent) => event.repeat && event.key === 'Enter' && event.preventDefault();
  return (
    <dialog ref={dialog} aria-labelledby="question" onClose={onClose} onKeyDown={ignoreHeldEnter}>
      <form class="stack" onSubmit={onFields(({ note }) => sent ?? onConfirm(note || undefined))}>
        {/* With the focus here, it opens at its top, and no key answers it. */}
        <h2 id="question" tabIndex={-1} autofocus>
          {action.question}
        </h2>
        <div class="stack">{action.details}</div>
        {action.takesNote && (
          <label>
            Note for the audit log (optional)
            <input name="note" maxLength={1000} autocomplete="off" readOnly={sent !== undefined} />
          </label>
        )}
        {/* Below all that is asked about, so that no part of it can be pushed out of sight. */}
        <div class="row end">
          {sent && (sent.failure ? <Alert text={progressOf(sent)} /> : <output>{progressOf(sent)}</output>)}
          <button type="button" onClick={onClose}>
            {sent ? 'Close' : 'Cancel'}
          </button>
          <button type="submit" class="primary" disabled={!isArmed || sent !== undefined}>
            {action.verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** A dialog closes when the `visit` ends. A request outlives its dialog, and how it went is then said on the page. */
export function Confirmations({ visit, children }: { visit: Visit; children: ComponentChildren }) {
  const [asked, setAsked] = useState<ConfirmedAction>();
  const [requests, setRequests] = useState<readonly Sent[]>([]);
  const [finished, setFinished] = useState<ConfirmedAction>();
  useLayoutEffect(() => {
    const timer = finished && setTimeout(() => setFinished(undefined), announcementMs);
    return () => clearTimeout(timer);
  }, [finished]);

  const track = (action: ConfirmedAction, ...now: Sent[]) =>
    setRequests((all) => [...all.filter((each) => each.action !== action), ...now]);
  const dismiss = (action: ConfirmedAction) => setAsked((open) => (open === action ? undefined : open));
  function send(action: ConfirmedAction, note: string | undefined): void {
    track(action, { action });
    post(action.path, { ...action.body, note }).then(
      () => {
        track(action);
        dismiss(action);
        setFinished(action);
      },
      (failure: RequestFailed) => track(action, { action, failure }),
    );
  }
  const sent = requests.find(({ action }) => action === asked);
  function close(): void {
    if (sent?.failure) track(sent.action);
    if (asked) dismiss(asked);
  }
  useLayoutEffect(close, [visit]);

  return (
    <Ask.Provider value={setAsked}>
      {requests.map(
        (each) =>
          each !== sent && (
            <div class="alert row spread" role="alert">
              <span>
                <b>{each.action.question}</b> <Name of={progressOf(each)} />
              </span>
              {each.failure && (
                <button type="button" onClick={() => track(each.action)}>
                  Dismiss
                </button>
              )}
            </div>
          ),
      )}
      {children}
      {asked && <Dialog action={asked} sent={sent} onConfirm={(note) => send(asked, note)} onClose={close} />}
      <output class="toast">{finished?.done}</output>
    </Ask.Provider>
  );
}
