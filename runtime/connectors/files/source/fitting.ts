import { textOf } from '../../../formats/decode/json-scan.js';
import { type FileRecord, Flaw, foldName, type Form, isBlank, tooWide } from '../../../formats/reading/records.js';
import { Spelling } from '../../../formats/reading/spelling.js';
import { MAX_COLUMNS } from '../../../model/limits.js';
import type { Column } from '../../../model/schema.js';
import type { FileObject } from './columns.js';
import type { Opened } from './formats.js';

export type Cells = (string | null)[];

/** What a first pass has found of each declared number and date of a file, by the column's place. */
export type Notations = ({ name: string; isVerbatim?: boolean } | undefined)[];

const NO_CELL = -1;

/** Fits the records of one file to an object's columns, and adds the columns that are new. */
export class Fitting {
  readonly columns: Column[];
  private readonly declared: Set<string>;
  private readonly cellByFoldedName: Map<string, number>;
  private readonly cellByName = new Map<string, number>();
  private readonly keyCells: number[];
  private readonly spellings: (Spelling | undefined)[];
  private readonly nulls?: Set<string>;
  /** The names of the last record, and the cell of each. The next record mostly has the same. */
  private names: FileRecord['names'] = [];
  private cells: number[] = [];
  private emptyRow: Cells;

  constructor(
    object: FileObject,
    known: Column[],
    private readonly file: Omit<Opened, 'records'>,
    settled: Notations = [],
  ) {
    this.declared = new Set(object.columns?.map(({ name }) => name));
    this.columns = known.map((column) =>
      file.format === 'Json' && !this.declared.has(column.name) ? { ...column, type: 'any' } : column,
    );
    this.cellByFoldedName = new Map(known.map(({ name }, cell) => [foldName(name), cell]));
    this.keyCells = (object.key ?? []).map((name) => known.findIndex((column) => column.name === name));
    const conventions = { ...file.conventions, decimalMark: object.decimalMark, dateFormat: object.dateFormat };
    this.spellings = known.map((column, cell) =>
      column.type === 'text' || column.type === 'any' || settled[cell]?.isVerbatim
        ? undefined
        : new Spelling(column, conventions, settled[cell]?.name),
    );
    this.emptyRow = known.map(() => null);
    this.nulls = object.nullValues && new Set(object.nullValues);
  }

  /** A row has no cells for columns that turn up after it. */
  rowOf({ line, names, values, forms }: FileRecord): Cells {
    if (names !== this.names) this.arrange(names, line);
    const { cells } = this;
    const row = this.emptyRow.slice();
    for (let at = 0; at < cells.length; at++) {
      const value = values[at];
      if (value && cells[at] !== NO_CELL) row[cells[at]!] = this.cellOf(value, forms?.[at], cells[at]!, line);
    }
    for (const cell of this.keyCells) if (isBlank(row[cell] ?? '')) throw this.emptyKey(cell, line);
    return row;
  }

  /** Call it after the last row. Throws for a column whose values could mean two things. */
  settle(): Notations {
    const shown = this.spellings.flatMap((spelling) => spelling?.shown ?? []);
    return this.spellings.map(
      (spelling) => spelling && { name: spelling.settle(shown), isVerbatim: spelling.isVerbatim },
    );
  }

  private arrange(names: FileRecord['names'], line: number): void {
    const before = this.names;
    this.names = names;
    if (names.length === before.length && names.every((name, at) => name === before[at])) return;
    this.cells = names.map((name) =>
      name === undefined ? NO_CELL : (this.cellByName.get(name) ?? this.place(name, line)),
    );
    this.emptyRow = this.columns.map(() => null);
    const seen = new Set<number>();
    const repeat = this.cells.findIndex((cell) => cell !== NO_CELL && seen.size === seen.add(cell).size);
    if (repeat >= 0) throw this.twice(repeat, line);
  }

  /** The flaw for a repeated name. It shows only names from the manifest, since any other may be a row's value. */
  private twice(at: number, line: number): Flaw {
    const cell = this.cells[at]!;
    const { name } = this.columns[cell]!;
    const which = this.declared.has(name) || this.keyCells.includes(cell) ? `the name ${name}` : 'the same name';
    return new Flaw(line, `columns ${this.cells.indexOf(cell) + 1} and ${at + 1} have ${which}. Rename one`);
  }

  private emptyKey(cell: number, line: number): Flaw {
    const isTable = this.file.format === 'Csv' || this.file.format === 'Xlsx';
    const other = isTable ? 'For a last row of totals, set totalRow: true' : 'If the rows lie deeper, set rowPath';
    return new Flaw(line, `the key ${this.columns[cell]!.name} is empty. Fill it in, or remove the row. ${other}`);
  }

  private cellOf(value: string, form: Form, cell: number, line: number): string | null {
    if (form === 'json') return this.cellOfJson(value, cell, line);
    if (this.nulls?.has(value.trim())) return null;
    const spelling = this.spellings[cell];
    if (spelling) return form === 'number' ? spelling.readNumber(value, line) : spelling.read(value, line);
    const { name, type } = this.columns[cell]!;
    return type === 'any' && !this.declared.has(name) ? JSON.stringify(value) : value;
  }

  private cellOfJson(json: string, cell: number, line: number): string | null {
    const column = this.columns[cell]!;
    if (this.nulls?.has(textOf(json).trim())) return null;
    // A column of XML is text until one of its elements has parts.
    if (column.type === 'text' && !this.declared.has(column.name)) this.columns[cell] = { ...column, type: 'any' };
    if (this.columns[cell]!.type === 'any') return json;
    const text = textOf(json);
    // JSON can escape half of a character, which UTF-8 cannot hold.
    if (!text.isWellFormed()) throw new Flaw(line, `${column.name} must be text without half of a surrogate pair`);
    return this.cellOf(text, /^[-\d]/.test(json) ? 'number' : undefined, cell, line);
  }

  private place(name: string, line: number): number {
    if (isBlank(name)) throw new Flaw(line, 'a property has no name');
    const cell =
      this.cellByFoldedName.get(foldName(name)) ??
      this.columns.push({ name, type: this.file.format === 'Json' ? 'any' : 'text' }) - 1;
    if (cell >= MAX_COLUMNS) throw tooWide(line);
    this.cellByFoldedName.set(foldName(name), cell);
    // A file could spell one name in endless ways.
    if (this.cellByName.size < 4 * MAX_COLUMNS) this.cellByName.set(name, cell);
    return cell;
  }
}
