import { MAX_COLUMNS } from '../../../model/limits.js';
import { Decimal } from '../../decimal.js';
import { Flaw, type Form, MAX_ROW_BYTES, oversized, tooWide } from '../records.js';
import type { Line } from '../table.js';
import type { XmlHandler } from '../xml-parser.js';
import { type Archive, notAWorkbook } from './archive.js';
import { type Book, RichText, type Sheet, type Style } from './book.js';

const MAX_ROWS = 2 ** 20;
const DAY_MS = 86_400_000;
const DAY_ZERO = { 1900: Date.UTC(1899, 11, 30), 1904: Date.UTC(1904, 0, 1) };
/** Excel counts a 29 February 1900, so the days before this one are off by one. */
const FIRST_OF_MARCH_1900 = 61;
/** 31 December 9999. */
const LAST_DAY = 2_958_465;
/** Excel shows no more. The further digits that it stores are those of binary rounding: 0.30000000000000004. */
const DIGITS = 15;

function columnOf(reference: string): number {
  let number = 0;
  for (const letter of /^[A-Z]*/.exec(reference)![0]) number = number * 26 + parseInt(letter, 36) - 9;
  return number - 1;
}

function momentOf(days: number, style: Style, is1904: boolean): string {
  const millis = Math.round(days * DAY_MS);
  const zero = is1904 ? DAY_ZERO[1904] : DAY_ZERO[1900] + (days < FIRST_OF_MARCH_1900 ? DAY_MS : 0);
  const moment = new Date(zero + millis).toISOString().replace(/(\.000)?Z$/, '');
  // A duration may be longer than a day.
  if (style === 'time') return String(Math.floor(millis / 3_600_000)).padStart(2, '0') + moment.slice(13);
  return style === 'date' && millis % DAY_MS === 0 ? moment.slice(0, 10) : moment.replace('T', ' ');
}

function numberOf(stored: string, style: Style, { is1904 }: Book): [string, Form?] {
  const value = Number(stored);
  if (!Number.isFinite(value)) return [stored];
  if (typeof style === 'string' && value >= 0 && value <= LAST_DAY) return [momentOf(value, style, is1904)];
  if (/^-?\d+$/.test(stored))
    return [typeof style === 'number' && value >= 0 ? stored.padStart(style, '0') : stored, 'number'];
  const rounded = Number.isSafeInteger(value) ? value : Number(value.toPrecision(DIGITS));
  return [Decimal.parse(String(rounded))!.toString(), 'number'];
}

/** Turns the elements of a sheet into lines. */
class Cells implements XmlHandler {
  readonly lines: Line[] = [];
  private row: Required<Line> = { line: 0, cells: [], forms: [] };
  private rows = 0;
  private size = 0;
  private cell = { column: -1, type: 'n', style: 0, hasFormula: false, hasValue: false };
  private readonly content = new RichText();

  constructor(private readonly book: Book) {}

  open(name: string, { r, t = 'n', s }: Partial<Record<string, string>>): void {
    this.content.open(name);
    if (name === 'row') {
      this.row = { line: Number(r) || this.row.line + 1, cells: [], forms: [] };
      [this.cell.column, this.size] = [-1, 0];
      if (++this.rows > MAX_ROWS) throw new Flaw(undefined, `the sheet has more than ${MAX_ROWS} rows`);
    } else if (name === 'c') {
      const column = r ? columnOf(r) : this.cell.column + 1;
      if (column <= this.cell.column) throw notAWorkbook();
      if (column >= 4 * MAX_COLUMNS) throw tooWide(this.row.line);
      this.cell = { column, type: t, style: Number(s ?? 0), hasFormula: false, hasValue: false };
    }
    this.cell.hasFormula ||= name === 'f';
    this.cell.hasValue ||= name === 'v';
  }

  text(text: string): void {
    this.content.text(text);
  }

  close(name: string): void {
    const { row } = this;
    this.content.close(name);
    if (name === 'row' && row.cells.length > 0) this.lines.push(row);
    if (name !== 'c') return;
    const [value, form] = this.valueOf(this.content.take());
    if (value === '') return;
    if (this.cell.column >= MAX_COLUMNS) throw tooWide(row.line);
    if ((this.size += value.length) > MAX_ROW_BYTES) throw oversized(row.line);
    while (row.cells.length < this.cell.column) row.cells.push('');
    row.cells.push(value);
    row.forms[this.cell.column] = form;
  }

  private valueOf(stored: string): [string, Form?] {
    const { book } = this;
    const { type, style, column, hasFormula, hasValue } = this.cell;
    if (hasFormula && stored === '' && !(hasValue && type === 'str')) {
      const cause = `the formula in column ${column + 1} was never calculated. Open the workbook in a spreadsheet, and save it`;
      throw new Flaw(this.row.line, cause);
    }
    if (stored === '') return [''];
    if (type === 'b') return [String(stored === '1')];
    if (type === 'n') return numberOf(stored, book.styles[style], book);
    const text = type === 's' ? book.texts[Number(stored)] : stored;
    if (text === undefined) throw notAWorkbook();
    return [text];
  }
}

/** The rows of a sheet that have a value, each up to its last one. */
export async function* linesOf(archive: Archive, book: Book, { path }: Sheet): AsyncGenerator<Line[]> {
  const cells = new Cells(book);
  for await (const _ of archive.stream(path, cells)) yield cells.lines.splice(0);
}
