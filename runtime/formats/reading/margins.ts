import { type DecimalMark, plainNumber } from './numbers.js';
import { type FileRecord, Flaw, isAmong, isBlank, type Reading } from './records.js';

const NUMBER = /^[-+(]?\p{Sc}?\s?\d[\d.,'\s]*[\p{Sc}%)]?$/u;
const UNIT = /^(-|%|\p{Sc}|°[CF]|[mkc]?[gml][23²³]?|m?s|h|min|kWh?|lbs?|pcs|EUR|USD|GBP|[([]\D{1,12}[)\]])$/u;
const TOTAL =
  /^((grand|sub)[ -]?)?(total[est]?|totales|totaal|total g[eé]n[eé]ral|sum|summ[ae]|somme|s[ou]ma|(gesamt|end)summe|(ins)?gesamt(ergebnis)?|razem|celkem|yhteensä|összesen|toplam|итого|всего|[合総总總][計计]|합계)\s?:?$/i;
const MARKS: DecimalMark[] = ['.', ','];
/** Rows are kept for adding up until they have this many characters. Longer tables come from programs. */
const MOST_KEPT_LENGTH = 2_000_000;

type Cell = { value: string; at: number };

/** What the rows above the last have in one column. */
interface Tally {
  /** With either decimal mark. */
  sums: number[];
  numbers: number;
  /** The numbers other than zero. */
  terms: number;
  filled: number;
  /** The number that comes next, if the column only counts its rows. */
  next?: number;
}

const filled = (values: string[]): Cell[] =>
  values.flatMap((value, at) => (isBlank(value) ? [] : { value: value.trim(), at }));

const isNumber = (value: string): boolean => value.length <= 40 && NUMBER.test(value);

const amountsOf = (value: string): number[] =>
  MARKS.map((mark) => Number(plainNumber(value.replace(/[\p{Sc}%]/u, '').trim(), mark)));

export const saysTotal = (text: string): boolean => TOTAL.test(text);

export const mayBeTotals = (line: number): Flaw =>
  new Flaw(
    line,
    'this looks like a row of totals. Set totalRow: true to leave it out, or totalRow: false if it is data',
  );

/** Keeps a spreadsheet's row of units, and its row of totals, from being published as data. */
export class Margins {
  private last?: FileRecord;
  private count = 0;
  /**
   * The rows before the last, or none if there are too many. They are JSON: if the reader's own arrays lived this long,
   * V8 would take all later ones for long-lived too, and spend a quarter of a load collecting them.
   */
  private above: string[] = [];
  private length = 0;

  constructor(private readonly reading: Reading) {}

  /** Passes records on. With `totalRow` it stays one behind, so that the last never passes. */
  within(records: FileRecord[]): FileRecord[] {
    const passed = this.reading.totalRow ? [...(this.last ? [this.last] : []), ...records].slice(0, -1) : records;
    for (const record of records) {
      if (++this.count === 2) this.refuseUnits(this.last!, record);
      if (this.last && this.reading.totalRow === undefined && this.length <= MOST_KEPT_LENGTH) this.keep(this.last);
      this.last = record;
    }
    return passed;
  }

  end(): void {
    const { last, count, reading } = this;
    if (count > 1 && reading.totalRow === undefined && this.looksLikeTotals(last!)) throw mayBeTotals(last!.line);
  }

  private keep({ values }: FileRecord): void {
    this.length = values.reduce((sum, value) => sum + value.length + 1, this.length);
    if (this.length > MOST_KEPT_LENGTH) this.above = [];
    else this.above.push(JSON.stringify(values));
  }

  private isDeclared({ names }: FileRecord, at: number): boolean {
    const declared = this.reading.columns?.map(({ name }) => name);
    return isAmong(names[at] ?? '', declared);
  }

  /** Refuses a first row that stands above numbers and holds nothing but units. */
  private refuseUnits(first: FileRecord, second: FileRecord): void {
    const cells = filled(first.values);
    const isUnit = ({ value, at }: Cell): boolean =>
      UNIT.test(value) && isNumber(second.values[at]?.trim() ?? '') && !this.isDeclared(first, at);
    if (!cells.every(isUnit)) return;
    throw new Flaw(
      first.line,
      `this looks like a row of units. Remove it or, if it is data, declare column ${cells[0]!.at + 1} as text, by its name`,
    );
  }

  /** Numbers beside at most one label. Either the label says "total", or the numbers add up, whatever the language. */
  private looksLikeTotals(last: FileRecord): boolean {
    const cells = filled(last.values);
    const numbers = cells.filter(({ value }) => isNumber(value));
    const [label, ...others] = cells.filter((cell) => !numbers.includes(cell));
    if (others.length > 0 || numbers.length === 0) return false;
    const isNamed = label !== undefined && saysTotal(label.value);
    if (isNamed && !this.isDeclared(last, label.at)) return true;

    const tallies = talliesOf(this.above.map((json) => JSON.parse(json) as string[]));
    const sums = numbers.filter(({ value, at }) => isSum(value, tallies[at], isNamed ? 1 : 2));
    if (sums.length === 0) return false;
    const above = this.count - 1;
    const hasGap = tallies.some((tally, at) => tally.filled === above && isBlank(last.values[at] ?? ''));
    const standsAmongNumbers = label !== undefined && tallies[label.at]?.numbers === above;
    // Two small or round numbers add up to a third by chance.
    const digits = sums.map(({ value }) => value.replaceAll(/\D/g, '').replaceAll(/^0+|0+$/g, '')).join('');
    const isNoChance = label !== undefined && sums.length === numbers.length && (digits.length >= 3 || above >= 3);
    return isNamed || standsAmongNumbers || isNoChance || (hasGap && (label !== undefined || isBlank(last.values[0]!)));
  }
}

function isSum(value: string, tally: Tally | undefined, leastTerms: number): boolean {
  if (!tally || tally.terms < leastTerms || (leastTerms > 1 && tally.next === Number(value))) return false;
  return amountsOf(value).some((amount, mark) => Math.abs(amount - tally.sums[mark]!) <= Math.abs(amount) * 1e-9);
}

function talliesOf(rows: string[][]): Tally[] {
  const tallies: Tally[] = [];
  for (const { value, at } of rows.flatMap(filled)) {
    const tally = (tallies[at] ??= { sums: [0, 0], numbers: 0, terms: 0, filled: 0, next: Number(value) });
    tally.next = tally.next === Number(value) ? tally.next + 1 : undefined;
    tally.filled++;
    if (!isNumber(value)) continue;
    tally.numbers++;
    if (/[1-9]/.test(value)) tally.terms++;
    for (const [mark, amount] of amountsOf(value).entries()) tally.sums[mark]! += amount;
  }
  return tallies;
}
