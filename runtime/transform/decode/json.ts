import { isUtf8 } from 'node:buffer';
import { linesOf } from '../../payload.js';
import type { JsonRows, SourceTable } from '../../sources/source.js';
import { BACKSLASH, CLOSE_BRACE, CLOSE_BRACKET, COMMA, OPEN_BRACE, OPEN_BRACKET, QUOTE, SPACE } from '../ascii.js';
import { inputOf } from '../encode/output.js';
import { microsOf } from '../instants.js';
import { MAX_RECORD_BYTES, rowTooLarge } from '../limits.js';
import { Cells, NULL_CELL, undecodable, type RowSink } from './cells.js';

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

function skipSpace(bytes: Buffer, from: number): number {
  let at = from;
  while (bytes[at]! <= SPACE) at++;
  return at;
}

function endOfString(bytes: Buffer, start: number): number {
  let at = start + 1;
  while (bytes[at] !== QUOTE) at += bytes[at] === BACKSLASH ? 2 : 1;
  return at + 1;
}

function endOfValue(bytes: Buffer, start: number): number {
  for (let at = start, depth = 0; ;) {
    const byte = bytes[at]!;
    if (depth === 0 && (byte === COMMA || byte === CLOSE_BRACE || byte <= SPACE)) return at;
    if (byte === OPEN_BRACE || byte === OPEN_BRACKET) depth++;
    else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) depth--;
    at = byte === QUOTE ? endOfString(bytes, at) : at + 1;
  }
}

const unquote = (json: string): string => (json.includes('\\') ? (JSON.parse(json) as string) : json.slice(1, -1));

/** Sets the cells that the object at `from` has properties for, and returns where it ends. */
function readObject(cells: Cells, from: number, cellOf: Map<string, number>): number {
  const { bytes } = cells.input;
  let at = skipSpace(bytes, from + 1);
  while (bytes[at] === QUOTE) {
    const nameEnd = endOfString(bytes, at);
    const cell = cellOf.get(unquote(bytes.toString('utf8', at, nameEnd)));
    const start = skipSpace(bytes, skipSpace(bytes, nameEnd) + ':'.length);
    const end = endOfValue(bytes, start);
    const isNull = bytes[start] === 0x6e;
    if (cell !== undefined) cells.set(cell, isNull ? NULL_CELL : start, end);
    at = skipSpace(bytes, end);
    if (bytes[at] === COMMA) at = skipSpace(bytes, at + 1);
  }
  return at + 1;
}

const textOf = (json: string): string => (json.startsWith('"') ? unquote(json) : json);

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
    at = readObject(cells, at, cellOf);
    readObject(cells, lines.length, cellOf);
    if (variation !== undefined) sink.setVariation(variationOf(jsonOf(variation), table));
    if (timestamp !== undefined) sink.setTimestamp(jsonOf(timestamp));
    if (deleted !== undefined && textOf(jsonOf(deleted.property) ?? 'null') === String(deleted.value))
      sink.delete(cells);
    else sink.upsert(cells);
  }
}
