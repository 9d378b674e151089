import type { ComponentChildren, VNode } from 'preact';
import type { Cell } from '../protocol.js';
import { count } from './format.js';

const SHORT = 48;

export function Brand(): VNode {
  return (
    <h1>
      <span>Sluice</span> local Data Lake
    </h1>
  );
}

export function Card(props: { title: string; aside?: ComponentChildren; children: ComponentChildren }): VNode {
  return (
    <section aria-label={props.title}>
      <div class="title">
        <h2>{props.title}</h2>
        {props.aside}
      </div>
      {props.children}
    </section>
  );
}

export function Failure({ text }: { text?: string }): VNode | null {
  return text ? <p role="alert">{text}</p> : null;
}

/** A long value shows its start, and the rest on request. */
export function Value({ cell }: { cell: Cell }): VNode {
  if (!cell) return <i class="absent">{cell === null ? 'null' : 'empty'}</i>;
  if (cell.length <= SHORT && !cell.includes('\n')) return <>{cell}</>;
  return (
    <details class="long">
      <summary title={count(cell.length, 'character')}>{cell.slice(0, 2 * SHORT)}</summary>
      <div>{cell}</div>
    </details>
  );
}

/** A handler for a form, which is given its fields. */
export function submitting(handle: (fields: string[]) => void): (event: SubmitEvent) => void {
  return (event) => {
    event.preventDefault();
    const values = [...new FormData(event.currentTarget as HTMLFormElement).values()];
    handle(values.filter((value) => typeof value === 'string'));
  };
}
