import { parse } from 'csv-parse/sync';
import type { Dialect } from './delimited.js';
import {
  hasNumber,
  isFilled,
  lacking,
  listStartIn,
  mayBe,
  missingIn,
  refuseDoubtfulHeader,
  SAMPLE_ROWS,
  tableStartIn,
} from './header.js';
import { Flaw, isBlank, lineBreaksIn, type Reading } from './records.js';

const DELIMITERS = [',', ';', '\t', '|'];
/** Excel's way to name the delimiter, on a first line of its own. */
const SEP_LINE = /^"?sep=([^\r\n"])"?(?=[\r\n])/i;

export const LINE_ENDS = ['\r\n', '\n', '\r'];

/** How a CSV file is laid out. */
export interface Layout extends Dialect {
  /** The lines above the table: a title, export details. */
  linesAbove: number;
  /** Each row ends in a delimiter that the header does not have. */
  hasTrailer?: boolean;
}

/** The first rows of a file under one delimiter. */
interface Candidate extends Layout {
  rows: string[][];
  /** Where the table begins among them. */
  at: number;
  /** The filled rows from there on. */
  table: string[][];
  /** They all have as many cells. */
  regular: boolean;
  /** For each line that is not blank, by its number from 0: whether the delimiter divides its row. */
  divided: Map<number, boolean>;
}

const isSpaced = (cells: string[]): boolean => cells.length > 1 && cells.slice(1).every((cell) => cell.startsWith(' '));

function quotingOf({ quote }: Reading): Pick<Dialect, 'quote' | 'isQuoteCertain'> {
  return quote === 'None' || quote === '' ? {} : { quote: quote ?? '"', isQuoteCertain: quote !== undefined };
}

/** Forgives what reading will not: a title need not be valid CSV, and the sample may end inside a value. */
function rowsIn(sample: string, delimiter: string, reading: Reading): string[][] {
  const { quote = null } = quotingOf(reading);
  const forgiving = { relax_column_count: true, relax_quotes: true, skip_records_with_error: true };
  return parse(sample, { delimiter, quote, escape: quote, record_delimiter: LINE_ENDS, to: SAMPLE_ROWS, ...forgiving });
}

function candidateOf(rows: string[][], at: number, delimiter: string): Candidate | undefined {
  const cells = rows[at];
  if (cells === undefined) return undefined;
  const lines = rows.flatMap((row) => Array.from({ length: 1 + lineBreaksIn(row.join()) }, () => row));
  const table = rows.slice(at).filter(isFilled);
  const body = table.filter((row) => row.join() !== cells.join());
  const spaced = isSpaced(cells);
  // In `1,Acme, Inc.,` an unquoted delimiter has pushed the empty last value out.
  const endsInDelimiter = (row: string[]): boolean =>
    row.length === cells.length + 1 && isBlank(row.at(-1)!) && (spaced || body.length > 1 || !row.some(isIndented));
  const hasTrailer = body.length > 0 && body.every(endsInDelimiter);
  return {
    delimiter,
    spaced,
    hasTrailer,
    linesAbove: lines.indexOf(cells),
    rows,
    at,
    table,
    regular: hasTrailer || table.every((row) => row.length === cells.length),
    divided: new Map(lines.flatMap((row, line) => (isFilled(row) ? [[line, row.length > 1]] : []))),
  };
}

const isIndented = (cell: string): boolean => /^ \S/.test(cell);

/** Whether the commas are only those of prose in the header, and of numbers below it. */
function isPunctuation({ delimiter, table: [header, ...body] }: Candidate): boolean {
  const splitsNumbers = (row: string[]): boolean =>
    row.slice(1).every((cell, at) => /^\d/.test(cell) && /\d$/.test(row[at]!));
  return delimiter === ',' && (isSpaced(header!) || splitsNumbers(header!)) && body.every(splitsNumbers);
}

function likeliest(candidates: Candidate[]): Candidate | undefined {
  // A candidate is only a row if one higher up also divides its line. Decimal commas can make rows look regular.
  const isRow = ({ linesAbove }: Candidate): boolean =>
    candidates.some((other) => other.linesAbove < linesAbove && other.divided.get(linesAbove));
  const rivalsOf = (one: Candidate, all: Candidate[]): Candidate[] =>
    all.filter((other) => other !== one && other.linesAbove === one.linesAbove);
  const headers = candidates.filter((candidate) => !isRow(candidate));
  const isOutdone = (one: Candidate): boolean =>
    rivalsOf(one, headers).some(
      (other) =>
        (other.delimiter === '\t' && other.regular) ||
        (isPunctuation(one) && other.table.every((row) => row.length > 1)),
    );
  const left = headers.filter((candidate) => !isOutdone(candidate));
  const [best] = left.sort(
    (a, b) => +b.regular - +a.regular || a.linesAbove - b.linesAbove || b.table[0]!.length - a.table[0]!.length,
  );
  const rival = best?.regular ? rivalsOf(best, left).find(({ regular }) => regular) : undefined;
  if (!rival) return best;
  throw new Flaw(
    rival.linesAbove + 1,
    `both "${best!.delimiter}" and "${rival.delimiter}" divide the rows evenly. Set delimiter to the right one`,
  );
}

/** For the header and each line below it: whether the delimiter divides it. */
const tableLines = ({ divided, linesAbove }: Candidate): boolean[] =>
  [...divided].flatMap(([line, isDivided]) => (line < linesAbove ? [] : isDivided));

/** One column is the likelier reading if the delimiter is in just some of its values. */
function isOneColumn(list: Candidate, table: Candidate): boolean {
  const lines = tableLines(table);
  return list.regular && list.linesAbove < table.linesAbove && 2 * lines.filter(Boolean).length <= lines.length;
}

/** Throws if the delimiter may be part of a title, or of the values of a single column. */
function refuseDoubtfulTable(table: Candidate): void {
  const { rows, at, spaced, linesAbove, divided } = table;
  const [cells, after] = table.table as [string[], string[]?];
  const before = rows[at - 1] ?? [];
  const mayBeLastValue = tableLines(table).length === 1 && divided.size > 2;
  // This happens below a header with an unnamed column, or in a single column of values like "Smith, J".
  const mayBeSecondRow = cells.length === 2 && isFilled(before) && (spaced || before.length === 2);
  if (mayBeLastValue || mayBeSecondRow) throw mayBe(linesAbove + 1, 'a row of values');
  if (spaced && after?.length === cells.length && !isSpaced(after) && !hasNumber(after))
    throw mayBe(linesAbove + 1, 'a title');
}

/** Finds the delimiter, and the line on which the table begins, in the first lines of a file. */
export function findLayout(start: string, reading: Reading): Layout {
  const { expected, header } = reading;
  const given = reading.delimiter ?? SEP_LINE.exec(start)?.[1];
  const sample = start.replace(SEP_LINE, '');
  const readings = (given ? [given] : DELIMITERS).map((mark) => [mark, rowsIn(sample, mark, reading)] as const);
  const tables = readings.flatMap(([mark, rows]) => candidateOf(rows, tableStartIn(rows, reading), mark) ?? []);
  const table = likeliest(tables.filter((each) => each.table[0]!.length > 1));
  const [[delimiter, rows]] = readings as [(typeof readings)[number]];
  const list = candidateOf(rows, listStartIn(rows, reading), delimiter);
  const found = list && (!table || isOneColumn(list, table)) ? list : table;
  if (found) {
    if (found === table && expected.length === 0 && header !== false) refuseDoubtfulTable(found);
    refuseDoubtfulHeader(found.rows, found.at, found.linesAbove + 1, reading);
    const { spaced, linesAbove, hasTrailer } = found;
    return { delimiter: found.delimiter, spaced, linesAbove, hasTrailer, ...quotingOf(reading) };
  }
  // The file is empty, or has a flaw that reading it will name.
  if (expected.length === 0 || isBlank(sample))
    return { delimiter, spaced: false, linesAbove: +(sample !== start), ...quotingOf(reading) };
  const misses = readings.flatMap(([, each]) => each.map((cells, at) => ({ at, missing: missingIn(cells, expected) })));
  const [nearest] = misses.sort((a, b) => a.missing.length - b.missing.length);
  throw lacking((nearest?.at ?? 0) + 1, nearest?.missing ?? expected);
}
