import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { History, Key, Version } from '../protocol.js';
import { historyOf } from './api.js';
import { count, time } from './format.js';
import { useTask } from './hooks.js';
import { Failure, Value } from './parts.js';

export interface Followed {
  object: string;
  parts: Key;
}

export function HistoryDialog(props: Followed & { keyNames: string[]; onClose: () => void }): VNode {
  const { object, parts, keyNames, onClose } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const task = useTask<History>();
  const [showsAll, setShowsAll] = useState(false);
  useLayoutEffect(() => {
    dialog.current?.showModal();
    task.start((signal) => historyOf(object, parts, signal));
  }, []);
  const { versions = [], total } = task.value ?? {};
  const whole = versions.find(({ event }) => event !== 'Deleted') ?? versions[0];
  return (
    <dialog ref={dialog} aria-labelledby="followed" onClose={onClose}>
      <form method="dialog" class="title">
        <h2 id="followed">
          {object} <span>{parts.map((part, index) => `${keyNames[index] ?? 'key'} = ${part}`).join(', ')}</span>
        </h2>
        <button>Close</button>
      </form>
      <div class="title">
        <p role="status">{task.isRunning ? 'Reading…' : task.value && summaryOf(task.value)}</p>
        {Number(total) > 1 && (
          <label class="choice">
            <input type="checkbox" checked={showsAll} onChange={() => setShowsAll(!showsAll)} /> Show all fields
          </label>
        )}
      </div>
      <Failure text={task.failure} />
      <ol class="versions">
        {versions.map((version) => (
          <Entry key={version.number} version={version} isWhole={showsAll || version === whole} />
        ))}
      </ol>
    </dialog>
  );
}

function summaryOf({ versions, total }: History): string {
  if (total === 0) return 'No record has this key, or it is archived.';
  return `${versions.length < total ? `The latest ${versions.length} of ` : ''}${count(total, 'version')}, newest first`;
}

/** The latest content is shown whole, and so is the first. Between them, what changed is enough. */
function Entry({
  version: { number, event, arrived, fields },
  isWhole,
}: {
  version: Version;
  isWhole: boolean;
}): VNode {
  const shown = fields.filter(({ before }) => isWhole || event === 'Created' || before !== undefined);
  return (
    <li class={event.toLowerCase()}>
      <h3>
        {event}{' '}
        <span>
          version {number}, arrived {time(arrived)} UTC
        </span>
      </h3>
      <dl>
        {shown.map(({ name, value, before }) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>
              {before === undefined ? (
                <Value cell={value} />
              ) : (
                <>
                  <del>
                    <Value cell={before} />
                  </del>
                  {' → '}
                  <ins>
                    <Value cell={value} />
                  </ins>
                </>
              )}
            </dd>
          </div>
        ))}
      </dl>
    </li>
  );
}
