import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ObjectSummary } from '../protocol.js';
import { count, size, time } from './format.js';
import type { Followed } from './history.js';
import { Card, submitting } from './parts.js';

/** More objects than this get a field to filter them. */
const FEW = 8;
const FIGURES = ['Rows', 'Deleted', 'Records', 'Data objects', 'Size', 'Last arrival'];

interface Actions {
  onQuery: (sql: string) => void;
  onFollow: (followed: Followed) => void;
}

export function Objects({ objects, ...actions }: { objects: ObjectSummary[] } & Actions): VNode {
  const [filter, setFilter] = useState('');
  const shown = objects.filter(({ name }) => name.toLowerCase().includes(filter.trim().toLowerCase()));
  return (
    <Card title="Objects" aside={<p>rows are current; records count every version</p>}>
      {(objects.length > FEW || filter) && (
        <input
          type="search"
          aria-label="Filter by name"
          placeholder="Filter by name"
          onInput={({ currentTarget }) => setFilter(currentTarget.value)}
        />
      )}
      <div class="objects">
        <table id="objects">
          <thead>
            <tr>
              <th>Name</th>
              <th>Schema</th>
              {FIGURES.map((title) => (
                <th class="number">{title}</th>
              ))}
            </tr>
          </thead>
          {shown.map((object) => (
            <ObjectRows key={object.name} object={object} {...actions} />
          ))}
        </table>
      </div>
      {shown.length === 0 && <p>No name has that in it.</p>}
    </Card>
  );
}

function ObjectRows({ object, onQuery, onFollow }: { object: ObjectSummary } & Actions): VNode {
  const { name, type, fields, queries, counted, corrupt, latest } = object;
  const [isOpen, setOpen] = useState(false);
  const link = (text: string, sql?: string, label?: string): VNode | string =>
    sql ? (
      <button class="link" aria-label={label} onClick={() => onQuery(sql)}>
        {text}
      </button>
    ) : (
      text
    );
  const { rows, deleted, failure } = { rows: undefined, deleted: undefined, failure: undefined, ...counted };
  const missing = queries && !counted ? '…' : '–';
  const figures = [
    rows === undefined ? missing : count(rows),
    deleted === undefined
      ? missing
      : link(count(deleted), deleted ? queries?.deleted : undefined, `${count(deleted)} deleted from ${name}`),
    count(object.records),
    `${count(object.dataObjects)}${corrupt ? ` (${count(corrupt)} corrupt)` : ''}`,
    <span title={`${size(object.storedBytes)} on disk`}>{size(object.bytes)}</span>,
    latest ? time(latest) : '–',
  ];
  return (
    <tbody>
      <tr>
        <th scope="row">{link(name, queries?.current)}</th>
        <td class="schema">
          {queries ? (
            <button class="fold" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
              {type}, {count(fields.length, 'field')}
            </button>
          ) : (
            (type ?? 'not in the Catalog')
          )}
        </td>
        {figures.map((figure, index) => (
          <td class="number" data-title={FIGURES[index]}>
            {figure}
          </td>
        ))}
      </tr>
      {(failure || isOpen) && (
        <tr>
          <td class="more" colSpan={FIGURES.length + 2}>
            {failure && <p class="fault">{failure}</p>}
            {isOpen && <Schema object={object} onFollow={onFollow} />}
          </td>
        </tr>
      )}
    </tbody>
  );
}

function Schema({ object, onFollow }: { object: ObjectSummary } & Pick<Actions, 'onFollow'>): VNode {
  return (
    <div class="definition">
      <dl>
        {object.fields.map(({ name, type, role }) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>
              {type} {role && <b>{role}</b>}
            </dd>
          </div>
        ))}
      </dl>
      {object.key.length > 0 && (
        <form onSubmit={submitting((parts) => onFollow({ object: object.name, parts }))}>
          {object.key.map((part) => (
            <label key={part}>
              {part}
              <input name="part" autocomplete="off" autocapitalize="off" spellcheck={false} />
            </label>
          ))}
          <button>Find its history</button>
        </form>
      )}
    </div>
  );
}
