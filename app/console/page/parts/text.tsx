import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Entry } from '../../../audit/entry.js';
import { visible } from '../../../audit/visible.js';
import type { Measurement } from '../../../protocol/verdict.js';
import { displayName } from '../../../rules/names.js';
import { download } from '../api.js';
import { linkTo } from '../place.js';

export type Tone = 'good' | 'bad' | 'warning' | 'notice' | 'plain';

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** Text that an agent or a server chose. It cannot hide characters or reorder its neighbours. */
export function Name({ of }: { of: string | undefined }) {
  return of === undefined ? null : <bdi>{visible(of)}</bdi>;
}

/** A long name with its middle hidden, since names differ at either end. All of it is still there to copy. */
export function Abridged({ of, tail, over }: { of: string; tail: number; over: number }) {
  const characters = Array.from(visible(of));
  if (characters.length <= over) return <Name of={of} />;
  return (
    <bdi title={characters.join('')}>
      <span class="head">{characters.slice(0, -tail).join('')}</span>
      {characters.slice(-tail).join('')}
    </bdi>
  );
}

export function Resource({ name }: { name: string }) {
  return <Abridged of={displayName(name)} tail={48} over={120} />;
}

/** To a resource as it is now, or `around` an entry. */
export function timelineLink(resource: string, scope: string | undefined, around?: Entry): string {
  const call = around?.kind === 'outcome' ? around.call : around?.id;
  const moment = around && { at: around.time, call: around.kind === 'approval' ? undefined : call };
  return linkTo('timeline', { resource, scope, ...moment });
}

export function ResourceLink({ name, scope, around }: { name: string; scope: string | undefined; around?: Entry }) {
  return (
    <a class="mono" href={timelineLink(name, scope, around)}>
      <Resource name={name} />
    </a>
  );
}

export function Code({ of }: { of: string | undefined }) {
  return (
    <code>
      <Abridged of={of ?? ''} tail={24} over={120} />
    </code>
  );
}

export function certificateLink(id: string): string {
  return linkTo('certificate', { id });
}

const sources: Record<Measurement['source'], [Tone, string]> = {
  hardware: ['good', 'Hardware'],
  rtl: ['warning', 'Simulated RTL'],
  sim: ['warning', 'Simulated'],
  remote: ['notice', 'Remote verifier'],
  none: ['plain', 'Not measured'],
};

export function Source({ of }: { of: Measurement['source'] }) {
  const [tone, label] = sources[of];
  return <Badge tone={tone}>{label}</Badge>;
}

export function Alert({ text }: { text: string | undefined }) {
  return text ? (
    <p class="alert" role="alert">
      <Name of={text} />
    </p>
  ) : null;
}

export function Empty({ children }: { children: ComponentChildren }) {
  return <p class="empty">{children}</p>;
}

export function Card(props: { title: ComponentChildren; aside?: ComponentChildren; children: ComponentChildren }) {
  return (
    <section class="card">
      <div class="card-head">
        <h2>{props.title}</h2>
        <div class="row">{props.aside}</div>
      </div>
      {props.children}
    </section>
  );
}

export function Segments(props: {
  label: string;
  options: Record<string, string>;
  chosen: string;
  onChoose: (value: string) => void;
}) {
  return (
    <div class="segments" role="group" aria-label={props.label}>
      {Object.entries(props.options).map(([value, label]) => (
        <button type="button" key={value} aria-pressed={value === props.chosen} onClick={() => props.onChoose(value)}>
          {label}
        </button>
      ))}
    </div>
  );
}

export function Download({ path, file, children }: { path: string; file: string; children: ComponentChildren }) {
  const [state, setState] = useState<{ busy?: boolean; error?: string }>({});
  const start = () => {
    if (state.busy) return;
    setState({ busy: true });
    download(path, file).then(
      () => setState({}),
      (error: Error) => setState({ error: error.message }),
    );
  };
  return (
    <>
      <button type="button" aria-busy={state.busy} onClick={start}>
        {children}
      </button>
      <Alert text={state.error} />
    </>
  );
}
