import { CsvError, parse } from 'csv-parse';
import { z } from 'zod';
import { jsonNumber } from '../../../formats/encode/portable.js';
import { findLayout, LINE_ENDS } from '../../../formats/reading/layout.js';
import { Flaw, foldName, isBlank, MAX_ROW_BYTES } from '../../../formats/reading/records.js';
import { inflated, peek, textOf, through } from '../../../formats/reading/text.js';
import type { Column } from '../../../model/schema.js';
import type { CatalogObject } from '../client/catalog.js';
import { type Lines, unreadable } from './ndjson.js';

const BLOCK_LENGTH = 500_000;
const SAMPLE_LENGTH = 65_536;

const lineCount = z.coerce.number().int().min(0).catch(0);
const dialectShape = z.object({
  separator: z.string().min(1).optional(),
  enclosingCharacter: z.string().min(1).catch('"'),
  /** The rows above the data, the header among them. */
  skipLines: lineCount,
  /** The header's row number, counted from 1. It is 0 if there is no header. */
  headerLine: lineCount,
});
type Dialect = z.output<typeof dialectShape>;
type Cells = string[];

export interface CsvLayout {
  dialect: Dialect;
  /** The Catalog's properties, in the order of the cells of a document without a header. */
  listed: string[];
  /** The columns whose types are known. */
  columns: Column[];
}

export function dialectOf(definition: CatalogObject | undefined): Dialect {
  const given = dialectShape.safeParse(definition?.schema.dialect).data;
  return given ? { ...given, separator: given.separator ?? ',' } : dialectShape.parse({ headerLine: 1 });
}

/** Turns a delimited document into lines of JSON. An empty cell is null. */
export async function* csvLines(chunks: AsyncGenerator<Buffer>, id: string, layout: CsvLayout): AsyncGenerator<Lines> {
  const { skipLines, headerLine } = layout.dialect;
  let columns = columnsNamed(layout.listed, layout.columns, id);
  let text = '';
  let row = 0;
  for await (const cells of cellsOf(chunks, id, layout.dialect)) {
    row++;
    const isEmpty = cells.every(isBlank);
    if (row === headerLine || (row === 1 && repeats(cells, layout.listed))) {
      columns = columnsNamed(cells, layout.columns, id);
    } else if (row > Math.max(skipLines, headerLine) && !isEmpty) {
      if (cells.length < columns.length || cells.slice(columns.length).some(Boolean)) {
        throw unreadable(id, `has ${cells.length} cells in row ${row}, and ${columns.length} columns`);
      }
      const members = columns.map((column, index) => `${JSON.stringify(column.name)}:${jsonOf(cells[index]!, column)}`);
      text += `{${members.join()}}\n`;
    }
    if (text.length < BLOCK_LENGTH) continue;
    yield { bytes: Buffer.from(text), columns };
    text = '';
  }
  yield { bytes: Buffer.from(text), columns };
}

async function* cellsOf(chunks: AsyncGenerator<Buffer>, id: string, dialect: Dialect): AsyncGenerator<Cells> {
  try {
    const { head, all } = await peek(textOf(inflated(chunks)), SAMPLE_LENGTH);
    // If the Catalog gives no dialect, the delimiter and the header are detected from the text.
    const found = dialect.separator ? undefined : findLayout(head.join(''), { expected: [], header: true });
    const parser = parse({
      delimiter: dialect.separator ?? found?.delimiter,
      from_line: 1 + (found?.linesAbove ?? 0),
      ltrim: found?.spaced,
      quote: dialect.enclosingCharacter,
      escape: dialect.enclosingCharacter,
      record_delimiter: LINE_ENDS,
      relax_column_count: true,
      max_record_size: MAX_ROW_BYTES,
    });
    yield* through<Cells>(all, parser);
  } catch (error) {
    if (error instanceof Flaw) throw unreadable(id, `cannot be read: ${error.message}`);
    // The parser's own message quotes the cell.
    if (error instanceof CsvError) throw unreadable(id, `is not CSV at line ${String(error.lines)} (${error.code})`);
    throw error;
  }
}

const fold = (name: string | undefined): string => foldName(name ?? '');

/** Whether a row repeats the column names, and so is a header that the dialect does not declare. */
const repeats = (cells: Cells, names: string[]): boolean =>
  names.length > 0 && names.every((name, index) => fold(name) === fold(cells[index]));

function columnsNamed(header: Cells, known: Column[], id: string): Column[] {
  const names = header.slice(0, header.findLastIndex((name) => fold(name) !== '') + 1);
  if (new Set(['', ...names.map(fold)]).size <= names.length) {
    throw unreadable(id, 'has an empty or repeated name in its header');
  }
  const byName = new Map(known.map((column) => [fold(column.name), column]));
  return names.map((name) => byName.get(fold(name)) ?? { name: name.trim(), type: 'text' });
}

/** A cell that does not fit its type stays text, so that nothing of it is lost. */
function jsonOf(cell: string, { type }: Column): string {
  if (cell === '') return 'null';
  if (type === 'boolean' && /^(true|false)$/i.test(cell)) return cell.toLowerCase();
  const isNumeric = type === 'integer' || type === 'decimal' || type === 'float';
  return (isNumeric && jsonNumber(cell)) || JSON.stringify(cell);
}
