import { parse } from 'csv-parse/sync';
import { Flaw, foldName, lineBreaksIn } from './records.js';

const DELIMITERS = [',', ';', '\t', '|'];
const SAMPLE_ROWS = 100;

export const LINE_ENDS = ['\r\n', '\n', '\r'];

/** How a CSV file is laid out. */
export interface Header {
  delimiter: string;
  /** A space follows each delimiter, and is no part of the value. */
  spaced: boolean;
  /** The lines above the header: a title, export details. */
  linesAbove: number;
}

interface Candidate extends Header {
  cells: string[];
  /** The rows below have as many cells. */
  regular: boolean;
}

export const isBlank = (cell: string): boolean => cell.trim() === '';

function candidateOf(sample: string, delimiter: string, isHeader: (cells: string[]) => boolean): Candidate | undefined {
  const options = {
    delimiter,
    record_delimiter: LINE_ENDS,
    relax_column_count: true,
    relax_quotes: true,
    to: SAMPLE_ROWS,
  };
  // The sample may end inside a quoted value.
  const rows = parse(sample, { ...options, skip_records_with_error: true });
  const at = rows.findIndex(isHeader);
  const cells = rows[at];
  if (cells === undefined) return undefined;
  return {
    delimiter,
    spaced: cells.length > 1 && cells.slice(1).every((cell) => cell.startsWith(' ')),
    linesAbove: rows.slice(0, at).reduce((lines, row) => lines + 1 + lineBreaksIn(row.join()), 0),
    cells,
    regular: rows.slice(at).every((row) => row.length === cells.length || row.every(isBlank)),
  };
}

function bestOf(
  sample: string,
  isHeader: (cells: string[]) => boolean,
  delimiters = DELIMITERS,
): Candidate | undefined {
  return delimiters
    .flatMap((delimiter) => candidateOf(sample, delimiter, isHeader) ?? [])
    .sort((a, b) => +b.regular - +a.regular || a.linesAbove - b.linesAbove || b.cells.length - a.cells.length)[0];
}

const namesIn = (cells: string[]): string[] => cells.map((cell) => foldName(cell.trim().replace(/^"(.*)"$/, '$1')));

/**
 * Finds the header in the first lines of a file: the row that has the `expected` names or, where none are declared,
 * the first row with more than a title in it.
 */
export function findHeader(sample: string, expected: string[]): Header {
  const wanted = expected.map(foldName);
  const filled = (cells: string[]): number => cells.filter((cell) => !isBlank(cell)).length;
  const hasWanted = (cells: string[]): boolean => wanted.every((name) => namesIn(cells).includes(name));

  const table = bestOf(sample, (cells) => filled(cells) > 1 && hasWanted(cells));
  const list = bestOf(sample, (cells) => filled(cells) > 0 && hasWanted(cells), [',']);
  // One column is the likelier reading if nothing else gives regular rows, as with a semicolon in some values.
  const header = list?.regular && !table?.regular ? list : (table ?? list);
  if (header) return header;
  // The file is empty, or has a flaw that reading it will name.
  if (expected.length === 0 || isBlank(sample)) return { delimiter: ',', spaced: false, linesAbove: 0 };

  const nearest = bestOf(sample, (cells) => wanted.some((name) => namesIn(cells).includes(name)));
  const missing = expected.filter((name) => !namesIn(nearest?.cells ?? []).includes(foldName(name)));
  throw new Flaw(
    (nearest?.linesAbove ?? 0) + 1,
    `the header lacks ${missing.join(', ')}. Add that to the file, or change the object's key and columns`,
  );
}
