import type { Column } from '../../model/schema.js';
import { dateReader } from './dates.js';
import { type DecimalMark, plainNumber } from './numbers.js';
import { Flaw } from './records.js';
import { mayBeTotals, saysTotal } from './totals.js';
import { expectationOf, NUMBER_FORM, readValue } from './types.js';

/** What the manifest says of a file's numbers and dates, and what its format suggests. */
export interface Conventions {
  decimalMark?: DecimalMark;
  dateFormat?: string;
  /** JSON and XML prescribe a decimal point. */
  prescribesPoint?: boolean;
  /** The decimal mark that usually goes with the file's delimiter. */
  usualMark?: DecimalMark;
}

/** One way to write a column's values. */
interface Notation {
  name: string;
  /** The value in the form that `readValue` takes, or undefined if it is not written this way. */
  plain(text: string): string | undefined;
}

const [POINT, COMMA] = (['.', ','] as const).map((mark): Notation => ({
  name: mark,
  plain: (text) => plainNumber(text, mark),
})) as [Notation, Notation];
const DAY_FIRST: Notation = { name: 'DMY', plain: dateReader('DD/MM/YYYY', 'DD.MM.YYYY', 'DD-MM-YYYY') };
const MONTH_FIRST: Notation = { name: 'MDY', plain: dateReader('MM/DD/YYYY', 'MM.DD.YYYY', 'MM-DD-YYYY') };
const AS_IT_IS: Notation = { name: '', plain: (text) => text };

const DAY = String.raw`\d{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)`;
const MOMENT = String.raw`${DAY}[ T](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,9})?`;
const FINISHED: Partial<Record<Column['type'], RegExp>> = {
  boolean: /^(?:true|false)$/,
  integer: /^(?:0|-?[1-9]\d{0,17})$/,
  date: new RegExp(`^${DAY}$`),
  timestamp: new RegExp(`^${MOMENT}$`),
  instant: new RegExp(String.raw`^${MOMENT}(?:Z|\+00(?::00)?)?$`),
};
const MOST_KNOWN = 400;
const SHORT = 13;
const NOTHING = /(?!)/;

const isNumeric = ({ type }: Column): boolean => type === 'integer' || type === 'decimal' || type === 'float';
const isTemporal = ({ type }: Column): boolean => type === 'date' || type === 'timestamp' || type === 'instant';

function notationsOf(column: Column, { decimalMark, dateFormat }: Conventions): Notation[] {
  if (isNumeric(column)) return [POINT, COMMA].filter(({ name }) => name === (decimalMark ?? name));
  if (!isTemporal(column)) return [AS_IT_IS];
  return dateFormat ? [{ name: dateFormat, plain: dateReader(dateFormat) }] : [DAY_FIRST, MONTH_FIRST];
}

/** Matches values that are cells as they stand, and that tell nothing new about the notation. Most are. */
function finishedIn(column: Column, notations: Notation[], { dateFormat }: Conventions): RegExp {
  const { type, precision, scale = 0 } = column;
  if (isTemporal(column) && dateFormat) return NOTHING;
  if (type !== 'decimal' && type !== 'float') return FINISHED[type] ?? NOTHING;
  const [whole, fraction] = precision === undefined ? [1000, 1000] : [precision - scale, scale];
  const decimals = fraction > 0 && !notations.includes(COMMA) ? String.raw`(?:\.\d{1,${fraction}})?` : '';
  return whole < 1 ? NOTHING : new RegExp(String.raw`^(?!-[0.]+$)-?(?:0|[1-9]\d{0,${whole - 1}})${decimals}$`);
}

/**
 * Reads the values of one declared column of one file. It begins with every notation, and drops each that a value
 * rules out. So what it returns is provisional until `settle` has chosen one.
 */
export class Spelling {
  private notations: Notation[];
  private finished: RegExp;
  /** The cells of some short values. Booleans and dates repeat all the time. */
  private readonly known = new Map<string, string | null>();
  /** The first line whose value does not fit the column under each notation. */
  private readonly misfits = new Map<Notation, number>();
  /** The first value that has two meanings, and the notation that custom gives all such values, if there is one. */
  private doubt?: { line: number; customary?: Notation };
  /** Every value so far is its own cell. Once that is settled, a later pass need not read them. */
  isVerbatim = true;

  constructor(
    private readonly column: Column,
    private readonly conventions: Conventions,
    /** What `settle` returned after an earlier pass over the file. */
    settled?: string,
  ) {
    this.notations = notationsOf(column, conventions).filter(({ name }) => name === (settled ?? name));
    this.finished = finishedIn(column, this.notations, conventions);
  }

  /** The name of the only notation that the values allow. */
  get shown(): string | undefined {
    return this.notations.length === 1 ? this.notations[0]!.name : undefined;
  }

  read(written: string, line: number): string | null {
    if (this.finished.test(written)) return written;
    const known = this.known.get(written);
    if (known !== undefined) return known;
    const cell = this.convert(written.trim(), line);
    this.isVerbatim &&= cell === written;
    if (this.known.size < MOST_KNOWN && written.length < SHORT) this.known.set(written, cell);
    return cell;
  }

  private convert(text: string, line: number): string | null {
    if (text === '') return null;
    if (this.notations.length === 1) return this.cellOf(text, this.notations[0]!) ?? this.refuse(line, text);

    const plains = this.notations.map((notation) => notation.plain(text));
    if (plains[0] === plains[1]) return this.fitted(plains[0]) ?? this.refuse(line, text);
    const possible = this.notations.filter((_, at) => plains[at] !== undefined);
    const cells = possible.map((notation) => this.cellOf(text, notation));
    const cell = cells.find((each) => each !== undefined) ?? this.refuse(line);
    for (const [at, notation] of possible.entries())
      if (cells[at] === undefined && !this.misfits.has(notation)) this.misfits.set(notation, line);
    if (possible.length === 1) {
      this.notations = possible;
      this.finished = finishedIn(this.column, possible, this.conventions);
    } else if (cells[0] !== cells[1]) {
      const customary = this.customaryFor(text, cells);
      this.doubt ??= { line, customary };
      if (this.doubt.customary !== customary) this.doubt.customary = undefined;
    }
    return cell;
  }

  /** For a number that the file stores as a number, and not as text. */
  readNumber(digits: string, line: number): string {
    this.isVerbatim = false;
    return (isNumeric(this.column) ? this.cellOf(digits, POINT) : this.read(digits, line)) ?? this.refuse(line);
  }

  /** Chooses the notation, after the last row. `others` are those that the file's other columns have shown. */
  settle(others: string[]): string {
    const { notations, doubt } = this;
    const suggested = notations.filter(({ name }) => others.includes(name));
    const isClear = notations.length === 1 || doubt === undefined;
    const chosen = isClear ? notations[0] : suggested.length === 1 ? suggested[0] : doubt.customary;
    if (chosen === undefined) {
      const [meanings, fix] = isNumeric(this.column)
        ? ['a separator that may mark decimals or thousands', 'decimalMark to "." or ","']
        : ['a date whose day and month may be either way round', 'dateFormat, such as to DD/MM/YYYY or MM/DD/YYYY'];
      throw new Flaw(doubt!.line, `${this.column.name} has ${meanings}, and no other value tells which. Set ${fix}`);
    }
    if (this.misfits.has(chosen)) this.refuse(this.misfits.get(chosen)!);
    // Values with two meanings were read with a decimal point, so under another notation they must be read again.
    this.isVerbatim &&= doubt === undefined || chosen === POINT;
    return chosen.name;
  }

  private cellOf(text: string, notation: Notation): string | undefined {
    return this.fitted(notation.plain(text));
  }

  private fitted(plain: string | undefined): string | undefined {
    if (plain === undefined) return undefined;
    const { type } = this.column;
    // Spreadsheets and databases write a day as its midnight, and a whole number with decimals.
    const surplus = type === 'date' ? / 00:00(:00(\.0+)?)?$/ : type === 'integer' ? /\.0+$/ : NOTHING;
    return readValue(plain.replace(surplus, ''), this.column) ?? undefined;
  }

  /** The notation in which a value with two meanings is as good as always meant. `cells` are those meanings. */
  private customaryFor(text: string, [withPoint, withComma]: (string | undefined)[]): Notation | undefined {
    const { column } = this;
    const { prescribesPoint, usualMark } = this.conventions;
    if (isTemporal(column)) return /^\d+\./.test(text) ? DAY_FIRST : undefined;
    if (text.includes('.') && (prescribesPoint || (usualMark === '.' && column.scale === 3))) return POINT;
    if (column.type !== 'integer' || (withPoint !== undefined && withComma !== undefined)) return undefined;
    // An integer has no decimals, unless they are written just as this file would write them.
    const [fitting, other] = withPoint === undefined ? [COMMA, POINT] : [POINT, COMMA];
    return other.name === usualMark ? undefined : fitting;
  }

  private refuse(line: number, text?: string): never {
    const { column, conventions } = this;
    if (text !== undefined && saysTotal(text)) throw mayBeTotals(line);
    const isMixed = text !== undefined && notationsOf(column, conventions).some((each) => this.cellOf(text, each));
    const cause = isMixed
      ? 'is written in another way than in the rows above'
      : `must be ${expectationOf(column).replace(NUMBER_FORM, 'such as 1234.5 or 1.234,5')}`;
    const field = isTemporal(column) ? 'dateFormat or nullValues' : 'nullValues';
    throw new Flaw(line, `${column.name} ${cause}. Correct the file, set ${field}, or declare the column as text`);
  }
}
