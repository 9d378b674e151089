import { isUtf8 } from 'node:buffer';
import { MAX_RECORD_BYTES, rowTooLarge } from '../../model/limits.js';
import { linesOf } from '../../model/payload.js';
import type { JsonRows, SourceTable } from '../../model/source.js';
import { SPACE } from '../ascii.js';
import { microsOf } from '../encode/instants.js';
import type { Workspace } from '../workspace/workspace.js';
import { Cells, NULL_CELL, type RowSink, undecodable } from './cells.js';
import { skipSpace, textOf } from './json-scan.js';
import { ObjectReader, propertiesBesides } from './object-reader.js';

type Options = Pick<JsonRows, 'incoming' | 'added' | 'checked' | 'open'>;

export const isBlank = (line: Buffer): boolean => line.every((byte) => byte <= SPACE);

const STRING = String.raw`"[^"\\\0-\x1f]*(?:\\(?:["\\/bfnrt]|u[\da-fA-F]{4})[^"\\\0-\x1f]*)*"`;
const MEMBER = String.raw`${STRING}:(?:${STRING}|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null)`;
/** Most records are flat and compact, and matching them builds nothing. */
const FLAT_OBJECT = new RegExp(String.raw`^\{${MEMBER}(?:,${MEMBER})*\}\n?$`);
const MOST_MATCHED_BYTES = 100_000;

/** `line` has a character for each byte. Outside its strings JSON is ASCII, so that changes no answer. */
export function isObject(line: string): boolean {
  if (line.length < MOST_MATCHED_BYTES && FLAT_OBJECT.test(line)) return true;
  try {
    const value: unknown = JSON.parse(line);
    return typeof value === 'object' && value !== null && !Array.isArray(value);
  } catch {
    return false;
  }
}

/** Checks that each line is a JSON object, which `decodeJson` relies on. For open rows, returns the properties that are no columns. */
export function checkJson(
  bytes: Buffer,
  { incoming = {}, added = {}, checked, open }: Options,
  table: SourceTable,
): string[] {
  if (!checked && !isUtf8(bytes)) throw undecodable(table, 'is not UTF-8');
  for (const line of checked && bytes.length <= MAX_RECORD_BYTES ? [] : linesOf(bytes)) {
    if (line.length > MAX_RECORD_BYTES) throw rowTooLarge(table.name);
    if (!checked && !isBlank(line) && !isObject(line.toString('latin1')))
      throw undecodable(table, 'is not a JSON object');
  }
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
  const found = /^-?\d{1,19}$/.test(text) ? BigInt(text) : microsOf(text);
  const variation = found === undefined ? found : found + BigInt(raise);
  if (variation === undefined || variation !== BigInt.asIntN(64, variation)) {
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
    if (isNew(variationCell)) sink.setVariation(variationOf(jsonOf(cells, variationCell), table, raise));
    if (isNew(timestampCell)) sink.setTimestamp(jsonOf(cells, timestampCell));
    if (isNew(deletedCell)) isDelete = textOf(jsonOf(cells, deletedCell) ?? 'null') === String(deleted!.value);
    if (isDelete) sink.delete(cells);
    else sink.upsert(cells);
  }
}

function jsonOf({ input, starts, ends }: Cells, cell: number): string | undefined {
  return starts[cell] === NULL_CELL ? undefined : input.bytes.toString('utf8', starts[cell], ends[cell]);
}
