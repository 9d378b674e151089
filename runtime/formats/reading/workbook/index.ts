import {
  isFilled,
  lacking,
  listStartIn,
  missingIn,
  refuseDoubtfulHeader,
  SAMPLE_ROWS,
  tableStartIn,
} from '../header.js';
import { type FileRecord, Flaw, isAmong, type Reading } from '../records.js';
import { type Line, Table } from '../table.js';
import { Archive, notAWorkbook } from './archive.js';
import { type Book, readBook, type Sheet } from './book.js';
import { linesOf } from './sheet.js';

/** A sheet, and where its table is. */
interface Found {
  sheet: Sheet;
  /** The line that the table begins on. */
  line: number;
  width: number;
  /** Why it is not certain that this is the table. */
  flaw?: unknown;
  hasNames: boolean;
}

const padded = (cells: string[], width: number): string[] =>
  cells.length < width ? cells.concat(Array<string>(width - cells.length).fill('')) : cells;

/** Undefined for an empty sheet. */
async function findTable(lines: AsyncIterable<Line[]>, sheet: Sheet, reading: Reading): Promise<Found | undefined> {
  const sample: Line[] = [];
  for await (const some of lines) {
    // A heading is short, and a sample of long texts could fill the memory.
    sample.push(...some.slice(0, SAMPLE_ROWS).map((row) => ({ ...row, cells: row.cells.map(shortened) })));
    if (sample.length >= SAMPLE_ROWS) break;
  }
  const width = Math.max(0, ...sample.map(({ cells }) => cells.length));
  const rows = sample.map(({ cells }) => padded(cells, width));
  if (!rows.some(isFilled)) return undefined;
  const at = [tableStartIn(rows, reading), listStartIn(rows, reading)].find((index) => index >= 0);
  if (at === undefined) {
    const [missing] = rows.map((cells) => missingIn(cells, reading.expected)).sort((a, b) => a.length - b.length);
    return { sheet, line: 0, width, hasNames: false, flaw: lacking(sample[0]!.line, missing!) };
  }
  const found = { sheet, line: sample[at]!.line, width, hasNames: true };
  try {
    refuseDoubtfulHeader(rows, at, found.line, reading);
    return found;
  } catch (flaw) {
    return { ...found, flaw };
  }
}

const shortened = (cell: string): string => (cell.length > 512 ? Buffer.from(cell.slice(0, 512)).toString() : cell);

/** The sheet that the manifest names, or else the only one that has a table, or the only one with the expected names. */
async function chooseSheet(archive: Archive, book: Book, reading: Reading): Promise<Found> {
  const wanted = reading.sheet;
  const names = book.sheets.map(({ name }) => name).slice(0, 20);
  if (names.length === 0) throw notAWorkbook();
  const sheets = book.sheets.filter(({ name, isHidden }) => (wanted ? isAmong(name, [wanted]) : !isHidden));
  if (sheets.length === 0) throw new Flaw(undefined, `it has no such sheet. Set sheet to one of: ${names.join(', ')}`);
  const tables: Found[] = [];
  for (const sheet of sheets) {
    const found = await findTable(linesOf(archive, book, sheet), sheet, reading);
    if (found) tables.push(found);
    if (tables.filter(({ hasNames }) => hasNames).length > 1)
      throw new Flaw(undefined, `several sheets may hold the rows. Set sheet to one of: ${names.join(', ')}`);
  }
  const chosen = tables.find(({ hasNames }) => hasNames) ?? tables[0];
  if (chosen === undefined) throw new Flaw(undefined, 'its sheet is empty. Give it a header, or remove the file');
  if (chosen.flaw) throw chosen.flaw;
  return chosen;
}

/** Reads one sheet of an .xlsx file. The line of a record is its row's number. */
export async function* readWorkbook(bytes: AsyncIterable<Buffer>, reading: Reading): AsyncGenerator<FileRecord[]> {
  const archive = await Archive.open(bytes);
  const book = await readBook(archive);
  const found = await chooseSheet(archive, book, reading);
  const table = new Table(reading);
  for await (const lines of linesOf(archive, book, found.sheet)) {
    const within = lines.filter(({ line }) => line >= found.line);
    const wider = within.find(({ cells }) => isFilled(cells.slice(found.width)));
    if (wider) throw new Flaw(wider.line, `column ${wider.cells.length} has a value, but lies outside the table`);
    yield table.recordsOf(
      within.map((row) => ({ ...row, cells: padded(row.cells.slice(0, found.width), found.width) })),
    );
  }
}
