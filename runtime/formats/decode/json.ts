import { isUtf8 } from 'node:buffer';
import { MAX_RECORD_BYTES, rowTooLarge } from '../../model/limits.js';
import { linesOf } from '../../model/payload.js';
import type { JsonRows, SourceTable } from '../../model/source.js';
import type { Workspace } from '../workspace/workspace.js';
import { Cells, type RowSink, undecodable } from './cells.js';
import { fitsVariation, rankOf, tallyOf } from './json-lines.js';
import { skipSpace, textOf } from './json-scan.js';
import { ObjectReader, propertiesBesides } from './object-reader.js';

type Options = Pick<JsonRows, 'incoming' | 'added' | 'checked' | 'open'>;

/** Checks that each line is a JSON object, which `decodeJson` relies on. For open rows, returns the properties that are no columns. */
export function checkJson(
  bytes: Buffer,
  { incoming = {}, added = {}, checked, open }: Options,
  table: SourceTable,
): string[] {
  if (!checked && !isUtf8(bytes)) throw undecodable(table, 'is not UTF-8');
  for (const line of bytes.length > MAX_RECORD_BYTES ? linesOf(bytes) : [])
    if (line.length > MAX_RECORD_BYTES) throw rowTooLarge(table.name);
  if (!checked && tallyOf(bytes).flaw) throw undecodable(table, 'is not a JSON object');
  if (!open) return [];
  const names = namesOf(table, incoming);
  return [
    ...new Set([...Object.keys(added).filter((name) => !names.includes(name)), ...propertiesBesides(names, bytes)]),
  ];
}

/** The columns, then the properties that rank and delete rows. */
function namesOf(
  { columns }: SourceTable,
  { variation, timestamp, deleted }: NonNullable<Options['incoming']>,
): string[] {
  const stamps = [variation, timestamp, deleted?.property].filter((name) => name !== undefined);
  return [...new Set([...columns.map(({ name }) => name), ...stamps])];
}

function variationOf(json: string | undefined, table: SourceTable, raise: number): string {
  const text = textOf(json ?? '');
  if (raise === 0 && /^[1-9]\d{0,17}$/.test(text)) return text;
  const found = rankOf(text);
  const variation = found === undefined ? found : found + BigInt(raise);
  if (!fitsVariation(variation)) {
    throw undecodable(table, 'has a variation that is neither a 64-bit integer nor a datetime');
  }
  return String(variation);
}

/** What `decodeJson` reads: an object of the added values, whose cells are laid over each row, and then the rows. */
export function jsonTextOf({ bytes, added = {} }: Pick<JsonRows, 'bytes' | 'added'>): Uint8Array[] {
  const addedPairs = Object.entries(added).map(([name, json]) => `${JSON.stringify(name)}:${json}`);
  return [Buffer.from(`{${addedPairs.join()}}`), bytes];
}

export function decodeJson(
  space: Workspace,
  { incoming = {}, added = {} }: Options,
  table: SourceTable,
  sink: RowSink,
): void {
  const { bytes } = space;
  const { variation, timestamp, deleted, raise = 0 } = incoming;
  const names = namesOf(table, incoming);
  const cellOf = new Map(names.map((name, cell) => [name, cell]));
  const reader = new ObjectReader(space, names);
  const constants = new Cells(space, names.length);
  const first = skipSpace(bytes, reader.read(constants, 0));
  const addedCells = Object.keys(added).flatMap((name) => cellOf.get(name) ?? []);
  const [variationCell, timestampCell, deletedCell] = [variation, timestamp, deleted?.property].map((name) =>
    name === undefined ? undefined : cellOf.get(name),
  );
  let [cells, before] = [new Cells(space, names.length), new Cells(space, names.length)];
  let isDelete = false;

  for (let at = first; at < bytes.length; at = skipSpace(bytes, at)) {
    const isFirst = at === first;
    [cells, before] = [before, cells];
    cells.clear();
    at = reader.read(cells, at);
    for (const cell of addedCells) cells.set(cell, constants.starts[cell]!, constants.ends[cell]!);
    // These mostly stay as in the row before, and are then not read again.
    const isNew = (cell: number | undefined): cell is number =>
      cell !== undefined && (isFirst || !cells.sameAs(before, cell));
    if (isNew(variationCell)) sink.setVariation(variationOf(cells.textAt(variationCell), table, raise));
    if (isNew(timestampCell)) sink.setTimestamp(cells.textAt(timestampCell));
    if (isNew(deletedCell)) isDelete = textOf(cells.textAt(deletedCell) ?? 'null') === String(deleted!.value);
    if (isDelete) sink.delete(cells);
    else sink.upsert(cells);
  }
}
