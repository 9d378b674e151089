import { pipeline, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { createGzip } from 'node:zlib';
import { parse } from 'csv-parse';
import type { Message } from '../../model/destination.js';
import type { Edit } from '../../model/erasure.js';
import type { Column, ObjectSchema } from '../../model/schema.js';
import { quote } from '../encode/json.js';
import { jsonNumber } from '../encode/portable.js';
import {
  buffersOf,
  type Cell,
  columnsOf,
  holdsJson,
  isString,
  lineWriter,
  looseJsonOf,
  looseTextOf,
  rowsOf,
  textOf,
} from '../records/cells.js';
import type { Format } from './format.js';

/** Quotes carry the type: text always has them; numbers, booleans and NULL, which is empty, never do. */
export const csv: Format = {
  extension: '.csv',
  gzipped: true,

  async encode(message, { compressed, signal }) {
    const rows = Readable.from(csvOf(message), { objectMode: false, signal });
    return { files: [[await buffer(compressed ? pipeline(rows, createGzip({ level: 1 }), () => {}) : rows)]] };
  },

  decode: (file, schema) => buffersOf(linesOf(file, schema)),

  rewrite: (file, _schema, edit) => buffersOf(editedRows(file, edit)),
};

const quoted = (text: string): string => `"${text.replaceAll('"', '""')}"`;

async function* csvOf({ schema, payload }: Pick<Message, 'schema' | 'payload'>): AsyncGenerator<string> {
  const columns = columnsOf(schema);
  yield `${columns.map(({ name }) => quoted(name)).join(',')}\n`;
  for await (const lines of payload.ndjson()) {
    let text = '';
    for (const cells of rowsOf(lines, columns))
      text += `${cells.map((cell, at) => fieldOf(cell, columns[at]!)).join(',')}\n`;
    yield text;
  }
}

function fieldOf(cell: Cell, column: Column): string {
  if (cell === null) return '';
  if (isString(cell)) return quoted(holdsJson(column) ? looseTextOf(cell) : textOf(cell));
  return cell.startsWith('[') || cell.startsWith('{') ? quoted(cell) : cell;
}

interface Parsed {
  record: string[];
  raw: string;
}

function parsedRows(file: AsyncIterable<Buffer>): AsyncIterable<Parsed> {
  return pipeline(file, parse({ bom: true, raw: true }), () => {});
}

/** Each field that stays keeps its text and its quotes. */
async function* editedRows(file: AsyncIterable<Buffer>, edit: Edit): AsyncGenerator<string> {
  let names: string[] | undefined;
  for await (const parsed of parsedRows(file)) {
    const cells = cellsOf(parsed, []);
    const record = new Map(names?.map((name, at) => [name, cells[at] ?? 'null']));
    if (names && edit(record) === 'Removed') continue;
    const fields = parsed.record.map((text, at) => (cells[at] && isString(cells[at]) ? quoted(text) : text));
    yield `${fields.map((field, at) => (!names || record.has(names[at]!) ? field : '')).join(',')}\n`;
    names ??= parsed.record;
  }
}

async function* linesOf(file: AsyncIterable<Buffer>, schema: ObjectSchema): AsyncGenerator<string> {
  const loose = new Set(schema.columns.filter(holdsJson).map(({ name }) => name));
  let isLoose: boolean[] = [];
  let lineOf: ((cells: Cell[]) => string) | undefined;
  for await (const parsed of parsedRows(file)) {
    if (lineOf) {
      yield lineOf(cellsOf(parsed, isLoose));
    } else {
      isLoose = parsed.record.map((name) => loose.has(name));
      lineOf = lineWriter(parsed.record);
    }
  }
}

/** Finds the quoted fields from the raw row. The parser could tell, but then takes several times as long. */
function cellsOf({ record, raw }: Parsed, isLoose: boolean[]): Cell[] {
  let start = 0;
  return record.map((text, at) => {
    const isQuoted = raw[start] === '"';
    start += (isQuoted ? quoted(text) : text).length + 1;
    if (!isQuoted) return bareCellOf(text);
    return isLoose[at] ? looseJsonOf(text) : quote(text);
  });
}

function bareCellOf(text: string): Cell {
  if (text === '') return null;
  return text === 'true' || text === 'false' ? text : (jsonNumber(text) ?? quote(text));
}
