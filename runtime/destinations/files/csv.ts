import { pipeline, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { createGzip } from 'node:zlib';
import { parse } from 'csv-parse';
import type { Column, ObjectSchema } from '../../schema.js';
import { quote } from '../../transform/encode/json.js';
import { jsonNumber } from '../../transform/encode/portable.js';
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
} from '../cells.js';
import type { Message } from '../destination.js';
import type { Format } from './format.js';

/** Quotes carry the type: text always has them; numbers, booleans and NULL, which is empty, never do. */
export const csv: Format = {
  extension: '.csv',
  gzipped: true,

  async encode(message, compressed, signal) {
    const rows = Readable.from(csvOf(message), { objectMode: false, signal });
    return [await buffer(compressed ? pipeline(rows, createGzip({ level: 1 }), () => {}) : rows)];
  },

  decode: (file, schema) => buffersOf(linesOf(file, schema)),
};

const quoted = (text: string): string => `"${text.replaceAll('"', '""')}"`;

async function* csvOf({ schema, payload }: Message): AsyncGenerator<string> {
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

interface Field {
  text: string;
  quoting: boolean;
}

async function* linesOf(file: AsyncIterable<Buffer>, schema: ObjectSchema): AsyncGenerator<string> {
  const loose = new Set(schema.columns.filter(holdsJson).map(({ name }) => name));
  const parser = parse({ bom: true, cast: (text, { quoting }): Field => ({ text, quoting }) });
  let names: string[] = [];
  let lineOf: ((cells: Cell[]) => string) | undefined;
  for await (const fields of pipeline(file, parser, () => {}) as AsyncIterable<Field[]>) {
    if (lineOf) {
      yield lineOf(fields.map((field, at) => cellOf(field, loose.has(names[at]!))));
    } else {
      names = fields.map(({ text }) => text);
      lineOf = lineWriter(names);
    }
  }
}

function cellOf({ text, quoting }: Field, loose: boolean): Cell {
  if (quoting) return loose ? looseJsonOf(text) : quote(text);
  if (text === '') return null;
  return text === 'true' || text === 'false' ? text : (jsonNumber(text) ?? quote(text));
}
