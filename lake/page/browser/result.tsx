import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Answer } from '../protocol.js';
import { csvOf, rowsFrom } from './api.js';
import { count } from './format.js';
import type { Followed } from './history.js';
import { useTask } from './hooks.js';
import { Failure, Value } from './parts.js';

interface Props {
  answer: Answer;
  onFollow: (followed: Followed) => void;
}

export function Result({ answer, onFollow }: Props): VNode {
  const [rows, setRows] = useState(answer.rows);
  const [more, download] = [useTask<void>(), useTask<void>()];
  // The rest of the page is drawn anew every few seconds, which a long table should not be.
  const table = useMemo(() => <Table answer={{ ...answer, rows }} onFollow={onFollow} />, [rows]);
  const showMore = (): void =>
    more.start(async (signal) => setRows([...rows, ...(await rowsFrom(answer.id, rows.length, signal))]));
  const saveCsv = (): void =>
    download.start(async (signal) => save(await csvOf(answer.id, signal), `${answer.traced ?? 'result'}.csv`));
  return (
    <>
      {table}
      <div class="actions">
        <button onClick={saveCsv}>{download.isRunning ? 'Downloading…' : 'Download CSV'}</button>
        {rows.length < answer.total && (
          <>
            <button onClick={showMore}>Show more</button>
            <p>
              {count(rows.length)} of {count(answer.total)} shown
            </p>
          </>
        )}
      </div>
      <Failure text={more.failure ?? download.failure} />
    </>
  );
}

function Table({ answer: { columns, rows, traced }, onFollow }: Props): VNode {
  const first = rows.findIndex(({ key }) => key);
  return (
    <div class="rows" tabIndex={0} role="region" aria-label="Result" onKeyDown={moveBetweenRows}>
      <table id="result">
        <thead>
          <tr>
            {traced && <td class="opener" />}
            {columns.map(({ name, kind }) => (
              <th class={kind}>
                <Value cell={name} />
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map(({ cells, key }, index) => (
            <tr>
              {traced && (
                <td class="opener">
                  {key && (
                    <button
                      class="link"
                      tabIndex={index === first ? 0 : -1}
                      aria-label={`History of ${key.join(', ')}`}
                      onClick={() => onFollow({ object: traced, parts: key })}
                    >
                      History
                    </button>
                  )}
                </td>
              )}
              {cells.map((cell, column) => (
                <td class={columns[column]?.kind}>
                  <Value cell={cell} />
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** The rows' buttons are one stop for Tab, and the arrow keys lead through them. */
function moveBetweenRows(event: KeyboardEvent): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const buttons = [...(event.currentTarget as HTMLElement).querySelectorAll('button')];
  const at = buttons.findIndex((button) => button === event.target);
  if (!step || at < 0) return;
  event.preventDefault();
  const [from, to] = [buttons[at]!, buttons[at + step]];
  if (!to) return;
  [from.tabIndex, to.tabIndex] = [-1, 0];
  to.focus();
}

function save(content: Blob, name: string): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
