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
  textOf,
} from '../records/cells.js';
import { rowsOf } from '../records/grid.js';
import type { Format } from './format.js';

const FORMULA = /^'*(?:[\t\r\n]| *[=+\-@＝＋－＠])/;

/** How text is written, and read back. */
type Escaping = Record<'write' | 'read', (text: string) => string>;

/** Quotes carry the type: text always has them; numbers, booleans and NULL, which is empty, never do. */
const formatWith = (escaping: Escaping): Format => ({
  extension: '.csv',
  gzipped: true,

  async encode(message, { compressed, signal }) {
    const rows = Readable.from(csvOf(message, escaping), { objectMode: false, signal });
    return { files: [[await buffer(compressed ? pipeline(rows, createGzip({ level: 1 }), () => {}) : rows)]] };
  },

  decode: (file, schema) => buffersOf(linesOf(file, schema, escaping)),

  rewrite: (file, _schema, edit) => buffersOf(editedRows(file, edit, escaping)),
});

export const csv = formatWith({ write: (text) => text, read: (text) => text });

/** Text that looks escaped already gets an apostrophe too, so that every value can be read back. */
export const escapingCsv = formatWith({
  write: (text) => (FORMULA.test(text) ? `'${text}` : text),
  read: (text) => (text.startsWith("'") && FORMULA.test(text) ? text.slice(1) : text),
});

const quoted = (text: string): string => `"${text.replaceAll('"', '""')}"`;

async function* csvOf(
  { schema, payload }: Pick<Message, 'schema' | 'payload'>,
  { write }: Escaping,
): AsyncGenerator<string> {
  const columns = columnsOf(schema);
  yield `${columns.map(({ name }) => quoted(write(name))).join(',')}\n`;
  for await (const lines of payload.ndjson()) {
    let text = '';
    for (const cells of rowsOf(lines, columns))
      text += `${cells.map((cell, at) => fieldOf(cell, columns[at]!, write)).join(',')}\n`;
    yield text;
  }
}

function fieldOf(cell: Cell, column: Column, write: Escaping['write']): string {
  if (cell === null) return '';
  if (isString(cell)) return quoted(write(holdsJson(column) ? looseTextOf(cell) : textOf(cell)));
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
async function* editedRows(file: AsyncIterable<Buffer>, edit: Edit, { read }: Escaping): AsyncGenerator<string> {
  let names: string[] | undefined;
  for await (const parsed of parsedRows(file)) {
    const cells = cellsOf(parsed, [], read);
    const record = new Map(names?.map((name, at) => [name, cells[at] ?? 'null']));
    if (names && edit(record) === 'Removed') continue;
    const fields = parsed.record.map((text, at) => (cells[at] && isString(cells[at]) ? quoted(text) : text));
    yield `${fields.map((field, at) => (!names || record.has(names[at]!) ? field : '')).join(',')}\n`;
    names ??= parsed.record.map(read);
  }
}

async function* linesOf(file: AsyncIterable<Buffer>, schema: ObjectSchema, { read }: Escaping): AsyncGenerator<string> {
  const loose = new Set(schema.columns.filter(holdsJson).map(({ name }) => name));
  let isLoose: boolean[] = [];
  let lineOf: ((cells: Cell[]) => string) | undefined;
  for await (const parsed of parsedRows(file)) {
    if (lineOf) {
      yield lineOf(cellsOf(parsed, isLoose, read));
    } else {
      isLoose = parsed.record.map((name) => loose.has(read(name)));
      lineOf = lineWriter(parsed.record.map(read));
    }
  }
}

/** Finds the quoted fields from the raw row. The parser could tell, but then takes several times as long. */
function cellsOf({ record, raw }: Parsed, isLoose: boolean[], read: Escaping['read']): Cell[] {
  let start = 0;
  return record.map((text, at) => {
    const isQuoted = raw[start] === '"';
    start += (isQuoted ? quoted(text) : text).length + 1;
    if (!isQuoted) return bareCellOf(text);
    return isLoose[at] ? looseJsonOf(read(text)) : quote(read(text));
  });
}

function bareCellOf(text: string): Cell {
  if (text === '') return null;
  return text === 'true' || text === 'false' ? text : (jsonNumber(text) ?? quote(text));
}
