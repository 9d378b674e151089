import { derivedName, Flaw, foldName, isBlank, type Reading } from './records.js';

/** How many rows at the top of a file are searched for its header. */
export const SAMPLE_ROWS = 100;

const YEAR = /^(19|20)\d\d$/;
const NUMBER = /^[-+]?\d[\d.,]*$/;
const NAME_THEM = "Declare the object's key or columns";

export const filledIn = (cells: string[]): number => cells.filter((cell) => !isBlank(cell)).length;
export const isFilled = (cells: string[]): boolean => !cells.every(isBlank);
export const hasNumber = (cells: string[]): boolean => cells.some((cell) => NUMBER.test(cell.trim()));

/** The same for values of one kind, such as two amounts, two dates or two order numbers. */
export function shapeOf(cell: string): string {
  const text = cell.trim().slice(0, 100);
  if (NUMBER.test(text)) return '9';
  if (/^(true|false)$/i.test(text)) return 'true';
  return /^[^\s@]+@[^\s@]+\.\w+$/.test(text) ? '@' : text.replaceAll(/\d+/g, '9');
}

/** The name of a column that the file does not name. */
export const positionalName = (at: number): string => `column_${at + 1}`;

/** A name for each cell of a header, or undefined for an empty one. A repeated name gets a number: `price`, `price_2`. */
export function namesOf(cells: string[], line: number, reading: Reading): (string | undefined)[] {
  const taken = new Set(cells.map(foldName));
  const counts = new Map<string, number>();
  return cells.map((cell) => {
    if (isBlank(cell)) return undefined;
    const name = cell.trim();
    let count = (counts.get(foldName(name)) ?? 0) + 1;
    while (count > 1 && taken.has(foldName(`${name}_${count}`))) count++;
    counts.set(foldName(name), count);
    return count === 1 ? name : derivedName(name, `${name}_${count}`, line, reading);
  });
}

/** The expected names that a row lacks. */
export function missingIn(cells: string[], expected: string[]): string[] {
  if (expected.length === 0) return [];
  const bare = cells.map((cell) => cell.trim().replace(/^"(.*)"$/, '$1'));
  const names = new Set(namesOf(bare, 0, { expected }).map((name, at) => foldName(name ?? positionalName(at))));
  return expected.filter((name) => !names.has(foldName(name)));
}

/** Where a table of several columns begins: at the row with the expected names, or the first that is more than a title. */
export function tableStartIn(rows: string[][], { expected, header }: Reading): number {
  if (header === false) return rows.findIndex(isFilled);
  return rows.findIndex((cells, at) => {
    // pandas gives the column of its row numbers no name.
    const isIndexed =
      cells.length === 2 &&
      isBlank(cells[0]!) &&
      (header || expected.length > 0 || /^\d+$/.test(rows[at + 1]?.[0] ?? ''));
    return filledIn(cells) > (isIndexed ? 0 : 1) && missingIn(cells, expected).length === 0;
  });
}

/** Where a single column begins. */
export function listStartIn(rows: string[][], { expected, header }: Reading): number {
  return rows.findIndex((cells) => isFilled(cells) && (header === false || missingIn(cells, expected).length === 0));
}

export function lacking(line: number, missing: string[]): Flaw {
  return new Flaw(
    line,
    `the header lacks ${missing.join(', ')}. Add that to the file, or change the object's key and columns. ` +
      'If the file has no header, set header: false',
  );
}

export const mayBe = (line: number, other: string): Flaw =>
  new Flaw(line, `this may be the header, or ${other}. ${NAME_THEM}`);

/** Throws if the row at `at` may be no header. Taking it for one would lose a row, or publish names as values. */
export function refuseDoubtfulHeader(rows: string[][], at: number, line: number, reading: Reading): void {
  if (reading.expected.length > 0 || reading.header === false) return;
  const cells = rows[at]!;
  if (rows.slice(0, at).some(isFilled) && hasNumber(cells)) throw mayBe(line, 'a row of values');
  const below = rows.slice(at + 1).filter((row) => isFilled(row) && row.join() !== cells.join());
  if (reading.header === undefined && cells.some((_, column) => isLikeValues(cells, column, below))) {
    throw new Flaw(
      line,
      'this may be the header, or a row of values. Set header: true, or set header: false and name the columns in columns',
    );
  }
  const [next = []] = below;
  const hasGap = cells.some((cell, column) => column > 0 && isBlank(cell) && !isBlank(next[column] ?? ''));
  if (hasGap && filledIn(next) > filledIn(cells) && !hasNumber(next)) throw mayBe(line, 'a row of headings above it');
}

function isLikeValues(cells: string[], column: number, below: string[][]): boolean {
  const cell = cells[column]!.trim();
  const values = below.map((row) => row[column]?.trim() ?? '').filter(Boolean);
  if (cell === '') return false;
  // A report has a column for each year.
  if (column > 0 && YEAR.test(cell)) return values.some((value) => YEAR.test(value)) && !values.some(isOtherNumber);
  if (NUMBER.test(cell)) return true;
  const shape = shapeOf(cell);
  if (values.length === 0) return /^9\W9\W9/.test(shape);
  return values.some((value) => shapeOf(value) === shape);
}

const isOtherNumber = (value: string): boolean => NUMBER.test(value) && !YEAR.test(value);
