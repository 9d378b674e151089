import type { RefObject, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Answer } from '../protocol.js';
import { query } from './api.js';
import { clock, count } from './format.js';
import type { Followed } from './history.js';
import { type Task, useTask } from './hooks.js';
import { Card, Failure, submitting } from './parts.js';
import { Result } from './result.js';

const DRAFT = 'sluice-lake-query';

export interface Editor {
  box: RefObject<HTMLTextAreaElement | null>;
  sql: string;
  task: Task<{ answer: Answer; at: number; seconds: number }>;
  edit: (sql: string) => void;
  run: (sql: string) => void;
  /** Puts a query into the box, takes the visitor there and runs it. */
  show: (sql: string) => void;
}

export function useCompass(): Editor {
  const box = useRef<HTMLTextAreaElement>(null);
  const [sql, setSql] = useState(sessionStorage.getItem(DRAFT) ?? '');
  const task: Editor['task'] = useTask();

  function edit(text: string): void {
    setSql(text);
    sessionStorage.setItem(DRAFT, text);
  }

  function run(text: string): void {
    const start = Date.now();
    task.start(async (signal) => {
      const answer = await query(text, signal);
      return { answer, at: Date.now(), seconds: (Date.now() - start) / 1000 };
    });
  }

  function show(text: string): void {
    edit(text);
    run(text);
    // On a touch screen, focus would raise the keyboard over the result.
    if (matchMedia('(hover: hover)').matches) box.current?.focus({ preventScroll: true });
    box.current?.closest('section')?.scrollIntoView();
  }

  return { box, sql, task, edit, run, show };
}

export function Compass(props: Editor & { example?: string; onFollow: (followed: Followed) => void }): VNode {
  const { box, sql, task, edit, run, example = 'SELECT * FROM …', onFollow } = props;
  const { isRunning, value, failure } = task;
  useLayoutEffect(() => pointAt(box.current, failure), [failure]);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) box.current?.form?.requestSubmit();
  }

  return (
    <Card title="Compass" aside={<p class="keys">Ctrl+Enter runs the query</p>}>
      <form class="query" onSubmit={submitting(() => run(sql))}>
        <textarea
          ref={box}
          required
          aria-label="Query"
          placeholder={example}
          spellcheck={false}
          autocapitalize="off"
          value={sql}
          onInput={({ currentTarget }) => edit(currentTarget.value)}
          onKeyDown={onKeyDown}
        />
        <button class="primary">Run</button>
        {isRunning && (
          <button type="button" onClick={() => task.stop()}>
            Stop
          </button>
        )}
        <p role="status">
          {isRunning && 'Running…'}
          {value && `${count(value.answer.total, 'row')} in ${value.seconds.toFixed(2)} s, at ${clock(value.at)}`}
        </p>
      </form>
      <div class="outcome" aria-busy={isRunning}>
        <Failure text={failure} />
        {value && <Result key={value.answer.id} answer={value.answer} onFollow={onFollow} />}
      </div>
    </Card>
  );
}

/** Puts the caret where a failure says that the fault is. */
function pointAt(box: HTMLTextAreaElement | null, failure = ''): void {
  const [, line, column] = /^Line (\d+), column (\d+)/.exec(failure) ?? [];
  if (!box || !line) return;
  const lines = box.value.split('\n').slice(0, Number(line));
  const before = Array.from(lines.pop() ?? '').slice(0, Number(column) - 1);
  const at = [...lines, before.join('')].join('\n').length;
  box.focus();
  box.setSelectionRange(at, at);
}
