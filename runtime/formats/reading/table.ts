import { lacking, missingIn, namesOf, positionalName } from './header.js';
import { Margins } from './margins.js';
import { type FileRecord, Flaw, type Form, isBlank, type Reading } from './records.js';

/** The cells of a row of a CSV file or a sheet, and the line that it begins on. */
export interface Line {
  line: number;
  cells: string[];
  forms?: Form[];
}

const RULE = /^:?(-+|=+):?$/;
/** How sqlcmd and psql end a result, in any language. */
const ROW_COUNT = /^\((\d+) [^\d()]+\)$/;

/** Turns lines into records. The first line is the header, unless the manifest says that there is none. */
export class Table {
  private header?: Line;
  private names: FileRecord['names'] = [];
  /** The cells that have no name in the header, and so far no value. */
  private unnamed: number[] = [];
  /** How many rows have followed the header, which files that were joined repeat. */
  private count = 0;
  private rules = 0;
  private readonly margins: Margins;

  constructor(
    private readonly reading: Reading,
    /** Each row ends in an empty cell that the header does not have. */
    private readonly hasTrailer = false,
  ) {
    this.margins = new Margins(reading);
  }

  recordsOf(lines: Line[]): FileRecord[] {
    const records: FileRecord[] = [];
    for (const row of lines) {
      const { line, cells, forms } = row;
      if (cells.every(isBlank)) continue;
      if (this.header === undefined) this.begin(row);
      if (this.isDecoration(cells)) continue;
      this.checkWidth(row);
      if (this.unnamed.length > 0) this.nameFilledCells(row);
      this.count++;
      records.push({ line, names: this.names, values: cells, forms, rules: this.rules });
    }
    return this.margins.within(records);
  }

  private begin(first: Line): void {
    const { reading } = this;
    const { line, cells } = (this.header = first);
    const declared = reading.columns ?? [];
    const headings = reading.header === false ? cells.map((_, at) => declared[at]?.name ?? '') : cells;
    const missing = missingIn(headings, reading.expected);
    if (missing.length > 0 && reading.header !== false) throw lacking(line, missing);
    if (missing.length > 0)
      throw new Flaw(
        line,
        `no value is left for ${missing.join(', ')}. With header: false, columns lists them in order`,
      );
    this.names = namesOf(headings, line, reading);
    this.unnamed = this.names.flatMap((name, at) => (name === undefined ? at : []));
  }

  /** The header, a rule below it, or a count of the rows. */
  private isDecoration(cells: string[]): boolean {
    const headings = this.header!.cells;
    if (cells.length === 1 && ROW_COUNT.exec(cells[0]!.trim())?.[1] === String(this.count)) return true;
    if (this.reading.header === false) return false;
    if (cells === headings || (cells.length > 1 && headings.every((heading, at) => heading === cells[at]))) {
      this.count = 0;
      return true;
    }
    if (this.count > 0) return false;
    const rules = cells.map((cell) => cell.trim());
    // Shorter dashes may stand for missing values.
    const isDrawn =
      rules.some((rule) => rule.length > 2) || rules.every((rule, at) => rule.length === headings[at]?.trim().length);
    const isRule = isDrawn && rules.every((rule) => rule === '' || RULE.test(rule));
    if (isRule) this.rules++;
    return isRule;
  }

  private checkWidth({ line, cells }: Line): void {
    const header = this.header!;
    const width = header.cells.length;
    if (this.hasTrailer ? cells.length === width + 1 && isBlank(cells[width]!) : cells.length === width) return;
    // A header may end in delimiters that the rows do not have.
    if (cells.length < width && header.cells.slice(cells.length).every(isBlank)) return;
    const [others, count] = this.hasTrailer
      ? ['the first rows have', `${width} and an empty one`]
      : [`the ${this.reading.header === false ? 'row' : 'header'} on line ${header.line} has`, width];
    throw new Flaw(
      line,
      `the row has ${cells.length} values, but ${others} ${count}. Put a value that holds the delimiter in quotes. ` +
        "If the file was misread, set delimiter or quote, or declare the object's columns",
    );
  }

  private nameFilledCells({ line, cells }: Line): void {
    for (const at of this.unnamed) {
      if (isBlank(cells[at] ?? '')) continue;
      // A value beyond the last name is how an unquoted delimiter shows.
      if (this.reading.header !== false && this.names.slice(at).every((name) => name === undefined))
        throw new Flaw(line, `column ${at + 1} has a value, but no name in the header on line ${this.header!.line}`);
      this.names = this.names.with(at, positionalName(at));
      this.unnamed = this.unnamed.filter((other) => other !== at);
    }
  }
}
