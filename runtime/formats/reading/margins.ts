import { type FileRecord, Flaw, isAmong, isBlank, type Reading } from './records.js';

const NUMBER = /^[-+(]?\p{Sc}?\s?\d[\d.,'\s]*[\p{Sc}%)]?$/u;
const UNIT = /^(-|%|\p{Sc}|°[CF]|[mkc]?[gml][23²³]?|m?s|h|min|kWh?|lbs?|pcs|EUR|USD|GBP|[([]\D{1,12}[)\]])$/u;

type Cell = { value: string; at: number };

export const filled = (values: string[]): Cell[] =>
  values.flatMap((value, at) => (isBlank(value) ? [] : { value: value.trim(), at }));

export const isNumber = (value: string): boolean => value.length <= 40 && NUMBER.test(value);

export function isDeclared({ names }: FileRecord, at: number, { columns }: Reading): boolean {
  const declared = columns?.map(({ name }) => name);
  return isAmong(names[at] ?? '', declared);
}

/** Keeps a spreadsheet's row of units, and with `totalRow` its last row, from being published as data. */
export class Margins {
  private last?: FileRecord;
  private count = 0;

  constructor(private readonly reading: Reading) {}

  /** Passes records on. With `totalRow` it stays one behind, so that the last never passes. */
  within(records: FileRecord[]): FileRecord[] {
    const passed = this.reading.totalRow ? [...(this.last ? [this.last] : []), ...records].slice(0, -1) : records;
    for (const record of records) {
      if (++this.count === 2) this.refuseUnits(this.last!, record);
      this.last = record;
    }
    return passed;
  }

  /** Refuses a first row that stands above numbers and holds nothing but units. */
  private refuseUnits(first: FileRecord, second: FileRecord): void {
    const cells = filled(first.values);
    const isUnit = ({ value, at }: Cell): boolean =>
      UNIT.test(value) && isNumber(second.values[at]?.trim() ?? '') && !isDeclared(first, at, this.reading);
    if (!cells.every(isUnit)) return;
    throw new Flaw(
      first.line,
      `this looks like a row of units. Remove it or, if it is data, declare column ${cells[0]!.at + 1} as text, by its name`,
    );
  }
}
