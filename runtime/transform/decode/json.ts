import { isUtf8 } from 'node:buffer';
import { linesOf } from '../../payload.js';
import type { JsonRows, SourceTable } from '../../sources/source.js';
import { SPACE } from '../ascii.js';
import { inputOf } from '../encode/output.js';
import { microsOf } from '../instants.js';
import { MAX_RECORD_BYTES, rowTooLarge } from '../limits.js';
import { Cells, NULL_CELL, undecodable, type RowSink } from './cells.js';
import { ObjectReader, skipSpace, textOf } from './json-scan.js';

type Options = Pick<JsonRows, 'incoming' | 'added'>;

const isBlank = (line: Buffer): boolean => line.every((byte) => byte <= SPACE);

function parseObject(line: Buffer): object | undefined {
  try {
    const value: unknown = JSON.parse(line.toString());
    return typeof value === 'object' && value !== null && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Checks that each line is a JSON object, which `decodeJson` relies on. Returns the properties that are no columns. */
export function checkJson(bytes: Buffer, { incoming, added }: Options, table: SourceTable): string[] {
  if (!isUtf8(bytes)) throw undecodable(table, 'is not UTF-8');
  const names = new Set(Object.keys(added ?? {}));
  for (const line of linesOf(bytes)) {
    if (line.length > MAX_RECORD_BYTES) throw rowTooLarge(table.name);
    if (isBlank(line)) continue;
    const row = parseObject(line);
    if (row === undefined) throw undecodable(table, 'is not a JSON object');
    for (const name of Object.keys(row)) names.add(name);
  }
  const known = new Set(table.columns.map(({ name }) => name));
  const stamps = [incoming?.variation, incoming?.timestamp, incoming?.deleted?.property];
  return [...names].filter((name) => !known.has(name) && !stamps.includes(name));
}

function variationOf(json: string | undefined, table: SourceTable): string {
  const text = textOf(json ?? '');
  const variation = /^-?\d{1,19}$/.test(text) ? BigInt(text) : microsOf(text);
  if (variation === undefined || variation !== BigInt.asIntN(64, variation)) {
    throw undecodable(table, 'has a variation that is neither a 64-bit integer nor a datetime');
  }
  return String(variation);
}

export function decodeJson(
  lines: Buffer,
  { incoming = {}, added = {} }: Options,
  table: SourceTable,
  sink: RowSink,
): void {
  const { variation, timestamp, deleted } = incoming;
  const stamps = [variation, timestamp, deleted?.property].filter((name) => name !== undefined);
  const names = [...new Set([...table.columns.map(({ name }) => name), ...stamps])];
  const cellOf = new Map(names.map((name, cell) => [name, cell]));
  const reader = new ObjectReader(names);
  // The added values are one more object in the same buffer, which is read over each row.
  const addedPairs = Object.entries(added).map(([name, json]) => `${JSON.stringify(name)}:${json}`);
  const bytes = Buffer.concat([lines, Buffer.from(`{${addedPairs.join()}}`)]);
  const cells = new Cells(inputOf(bytes), names.length);

  const jsonOf = (name: string): string | undefined => {
    const cell = cellOf.get(name)!;
    return cells.starts[cell] === NULL_CELL ? undefined : bytes.toString('utf8', cells.starts[cell], cells.ends[cell]);
  };

  for (let at = skipSpace(bytes, 0); at < lines.length; at = skipSpace(bytes, at)) {
    cells.starts.fill(NULL_CELL);
    at = reader.read(cells, at);
    reader.read(cells, lines.length);
    if (variation !== undefined) sink.setVariation(variationOf(jsonOf(variation), table));
    if (timestamp !== undefined) sink.setTimestamp(jsonOf(timestamp));
    if (deleted !== undefined && textOf(jsonOf(deleted.property) ?? 'null') === String(deleted.value))
      sink.delete(cells);
    else sink.upsert(cells);
  }
}
