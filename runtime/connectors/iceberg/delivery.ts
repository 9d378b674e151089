import type { Field } from '../../formats/parquet/columns/fields.js';
import type { Target } from '../../formats/parquet/write/records.js';
import { columnsOf, textOf } from '../../formats/records/cells.js';
import { rowsOf } from '../../formats/records/grid.js';
import { objectOf } from '../../formats/records/properties.js';
import type { Message, Receipt } from '../../model/destination.js';
import { Rejected, Transient } from '../../model/errors.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { Change } from './table/change.js';
import type { NewFile } from './table/folder.js';
import { superseded } from './table/merging.js';
import { groupsOfRecords, recordsIn } from './table/records.js';
import { rewrite, worthMerging } from './table/rewriting.js';
import type { Table } from './table/table.js';
import { inThread } from './table/threads.js';
import { areCompatible, formerFieldsOf, MESSAGE_FIELD, type View } from './table/view.js';
import { mergeCrumbs } from './upkeep/compaction.js';

const MOST_LEDGER_FILES = 8;

interface Written extends Receipt {
  data: NewFile[];
  /** Tombstones, or for a table without a key the ids of the messages. */
  ledger: NewFile[];
}

/** Writes the messages' records as they come, and then deletes the positions of every version that is not the newest. */
export async function deliver(table: Table, all: Message[], signal: AbortSignal): Promise<Receipt> {
  for (;;) {
    const view = await table.load(signal);
    await mergeCrumbs(table, view);
    const messages = await notYetIn(view, all);
    const written = await write(table, view, messages);
    const isDelivered = await table.update(signal, async (now, change) => {
      if (messages.length === 0 || hasLanded(now, written)) return true;
      if (!areCompatible(view, now) || (await notYetIn(now, messages)).length < messages.length) return false;
      await add(table, now, change, written, messages[0]!);
      return true;
    });
    if (isDelivered) return { rescued: written.rescued };
  }
}

function hasLanded({ main, staged, ledger }: View, written: Written): boolean {
  const paths = [...written.data, ...written.ledger].map(({ path }) => path);
  return paths.length === 0 || [...main.data, ...staged.data, ...ledger].some(({ path }) => paths.includes(path));
}

async function add(
  table: Table,
  view: View,
  change: Change,
  written: Written,
  { kind, duringLoad }: Message,
): Promise<void> {
  const { data } = written;
  // Until a first load is there, a change alone would pass for the table.
  if (duringLoad && (kind === 'load' || !view.main.snapshot)) {
    await change.stage({ data });
  } else {
    const removal = await superseded(table, view, data, written.ledger);
    const kept = data.filter(({ path }) => !removal.removed.includes(path));
    await change.advance({ ...removal, data: [...kept, ...removal.data] });
  }
  if (written.ledger.length === 0) return;
  const small = worthMerging(view.ledger, MOST_LEDGER_FILES);
  const merged =
    small.length > 0
      ? await rewrite(
          view,
          'ledger',
          small.map((file) => ({ file })),
        )
      : [];
  change.setLedger([...view.ledger.filter((file) => !small.includes(file)), ...merged, ...written.ledger]);
}

/** Moves what the staging branch holds into the table, in one commit. */
export function endLoad(table: Table, signal: AbortSignal): Promise<void> {
  return table.update(signal, async (view, change) => {
    if (view.main.snapshot && !view.staged.snapshot) return;
    const removal = await superseded(table, view, view.staged.data, view.ledger);
    await change.advance({ ...removal, adopted: view.staged.manifests });
    change.endStaging();
  });
}

async function write(table: Table, view: View, messages: Message[]): Promise<Written> {
  if (messages.length === 0) return { data: [], ledger: [] };
  const { folder, key, fields, ledgerFields } = view;
  const { schema } = messages[0]!;
  const cells = cellsOf(table, view, schema);
  const targetOf = (field: Field): Target => ({
    field,
    from: field === view.rescued ? 'Rescued' : cells.get(field),
    isKey: key.includes(field),
  });
  const { rows, deletes, rescued, strays } = await inThread('encodeRecords', {
    ndjson: messages.flatMap(({ payload }) => payload.pieces),
    columns: columnsOf(schema),
    targets: fields.map(targetOf),
    deleteTargets: ledgerFields.map(targetOf),
    compressed: true,
  });
  // No row has a key that does not fit, so there is nothing for its delete to do.
  const stray = strays.find(({ isDelete }) => !isDelete);
  if (stray) {
    const message = `A value of ${stray.column} is NULL or does not fit its type, and rows of ${schema.object} are told apart by it.`;
    throw new Rejected('ValueRefused', message);
  }
  const [data, ledger] = await Promise.all([
    folder.writeParquet('data', fields, [rows]),
    key.length > 0 ? folder.writeParquet('ledger', ledgerFields, [deletes!]) : note(view, messages),
  ]);
  return { data, ledger, rescued };
}

/** Which of a message's columns fills each field. A message from before a rename has the former name. */
function cellsOf(table: Table, view: View, { columns }: ObjectSchema): Map<Field, number> {
  const { variation, timestamp, rescued } = view;
  if (!timestamp || !rescued) throw outdated(table, 'for times or rescued values');
  const cells = new Map([variation, timestamp].map((field, at) => [field, columns.length + at]));
  const own = view.fields.filter((field) => field !== rescued && !cells.has(field));
  const byName = new Map(own.map((field) => [field.name.toLowerCase(), field]));
  const unknown: [number, string][] = [];
  for (const [at, { name }] of columns.entries()) {
    const field = byName.get(name.toLowerCase());
    if (field) cells.set(field, at);
    else unknown.push([at, name]);
  }
  const formerIds = new Map(
    (unknown.length > 0 ? formerFieldsOf(view) : []).reverse().map(({ name, id }) => [name, id]),
  );
  for (const [at, name] of unknown) {
    const field = own.find(({ id }) => id === formerIds.get(name));
    if (field && !cells.has(field)) cells.set(field, at);
    else if (!table.retired.has(name)) throw outdated(table, name);
  }
  return cells;
}

const outdated = ({ place }: Table, column: string): Transient =>
  new Transient('SchemaChanged', `${place.what} has lost its column ${column}, which will be added again.`);

const sealingOf = ({ sealedAt }: Message): number => sealedAt.getTime() * 1000;

function note(view: View, messages: Message[]): Promise<NewFile[]> {
  const { folder, ledgerFields, variation } = view;
  const lineOf = (message: Message): string =>
    `${objectOf([
      [MESSAGE_FIELD.name, `"${message.id}"`],
      [variation.name, String(sealingOf(message))],
    ])}\n`;
  async function* lines(): AsyncGenerator<Buffer> {
    yield Buffer.from(messages.map(lineOf).join(''));
  }
  const writing = {
    schema: { ...messages[0]!.schema, columns: [] },
    from: ledgerFields,
    to: ledgerFields,
    shape: view,
  };
  return folder.writeParquet('ledger', ledgerFields, groupsOfRecords(lines(), writing));
}

/** Rows with a key can be delivered again. The others are appended once. */
async function notYetIn(view: View, messages: Message[]): Promise<Message[]> {
  if (view.key.length > 0 || messages.length === 0) return messages;
  const waiting = new Map(messages.map((message) => [message.id, message]));
  const oldest = Math.min(...messages.map(sealingOf));
  const schema = { ...messages[0]!.schema, columns: [] };
  for (const file of view.ledger.filter(({ highest }) => highest! >= oldest)) {
    for await (const lines of recordsIn(view, file, { schema }))
      for (const [id] of rowsOf(lines, [{ name: MESSAGE_FIELD.name, type: 'text' }])) waiting.delete(textOf(id!));
  }
  return [...waiting.values()];
}
