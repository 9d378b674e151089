import { filled, isDeclared, isNumber } from './margins.js';
import { type DecimalMark, plainNumber } from './numbers.js';
import { type FileRecord, Flaw, isBlank, type Reading } from './records.js';

const TOTAL =
  /^((grand|sub)[ -]?)?(total[est]?|totales|totaal|total g[eé]n[eé]ral|sum|summ[ae]|somme|s[ou]ma|(gesamt|end)summe|(ins)?gesamt(ergebnis)?|razem|celkem|yhteensä|összesen|toplam|итого|всего|[合総总總][計计]|합계)\s?:?$/i;
const MARKS: DecimalMark[] = ['.', ','];
/** Most numbers are like this. It means the same with either mark, or has a point that cannot mark thousands. */
const SIMPLE = /^-?\d+(?:\.(?:\d\d?|\d{4,}))?$/;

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

function amountsOf(value: string): number[] {
  if (SIMPLE.test(value)) return [Number(value), value.includes('.') ? NaN : Number(value)];
  return MARKS.map((mark) => Number(plainNumber(value.replace(/[\p{Sc}%]/u, '').trim(), mark)));
}

export const saysTotal = (text: string): boolean => TOTAL.test(text);

export const mayBeTotals = (line: number): Flaw =>
  new Flaw(
    line,
    'this looks like a row of totals. Set totalRow: true to leave it out, or totalRow: false if it is data',
  );

/**
 * Whether a table's last row has numbers beside a label that says "total", or numbers that add up, whatever the
 * language. Few last rows could, so the rows above are read again for those, and nothing is kept for the others.
 */
export async function looksLikeTotals(
  last: FileRecord,
  reading: Reading,
  readAbove: () => AsyncIterable<FileRecord[]>,
): Promise<boolean> {
  const cells = filled(last.values);
  const numbers = cells.filter(({ value }) => isNumber(value));
  const words = cells.filter(({ value }) => !isNumber(value));
  const named = words.find(({ value }) => saysTotal(value));
  const label = named ?? words[0];
  if (numbers.length === 0 || (words.length > 1 && !named) || (!label && !isBlank(last.values[0]!))) return false;
  const isNamed = named !== undefined && words.length === 1;
  if (isNamed && !isDeclared(last, named.at, reading)) return true;

  const { tallies, above } = await talliesOf(readAbove());
  const sums = numbers.filter(({ value, at }) => isSum(value, tallies[at], isNamed ? 1 : 2));
  if (sums.length === 0) return false;
  const hasGap = tallies.some((tally, at) => tally.filled === above && isBlank(last.values[at] ?? ''));
  const standsAmongNumbers = label !== undefined && tallies[label.at]?.numbers === above;
  // Two small or round numbers add up to a third by chance.
  const digits = sums.map(({ value }) => value.replaceAll(/\D/g, '').replaceAll(/^0+|0+$/g, '')).join('');
  const isNoChance = label !== undefined && sums.length === numbers.length && (digits.length >= 3 || above >= 3);
  return named !== undefined || standsAmongNumbers || isNoChance || hasGap;
}

function isSum(value: string, tally: Tally | undefined, leastTerms: number): boolean {
  if (!tally || tally.terms < leastTerms || (leastTerms > 1 && tally.next === Number(value))) return false;
  return amountsOf(value).some((amount, mark) => Math.abs(amount - tally.sums[mark]!) <= Math.abs(amount) * 1e-9);
}

async function talliesOf(batches: AsyncIterable<FileRecord[]>): Promise<{ tallies: Tally[]; above: number }> {
  const tallies: Tally[] = [];
  let above = 0;
  for await (const records of batches) {
    above += records.length;
    for (const { values } of records) for (const [at, value] of values.entries()) count(value.trim(), at, tallies);
  }
  return { tallies, above };
}

function count(value: string, at: number, tallies: Tally[]): void {
  if (value === '') return;
  const tally = (tallies[at] ??= { sums: [0, 0], numbers: 0, terms: 0, filled: 0, next: Number(value) });
  if (tally.next !== undefined) tally.next = tally.next === Number(value) ? tally.next + 1 : undefined;
  tally.filled++;
  if (!isNumber(value)) return;
  tally.numbers++;
  if (/[1-9]/.test(value)) tally.terms++;
  for (const [mark, amount] of amountsOf(value).entries()) tally.sums[mark]! += amount;
}
