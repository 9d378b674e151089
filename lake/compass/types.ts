import type { DuckDBConnection } from '@duckdb/node-api';
import type { Property } from '../store/catalog.js';
import { JSON_MARK, STRING_MARK } from './marker.js';
import { literal } from '../model/sql.js';

/** How a column of marked text becomes a typed one. */
export interface Typing {
  sql: string;
  /** The fewest fractional digits that a value was written with. Results drop trailing zeros down to these. */
  fraction?: number;
}

/** A column of marked text, with the means to ask about all its values. */
class Values {
  readonly text: string;

  constructor(
    private readonly connection: DuckDBConnection,
    private readonly table: string,
    readonly marked: string,
  ) {
    this.text = `${marked}[2:]`;
  }

  async aggregate(...aggregates: string[]): Promise<number[]> {
    const reader = await this.connection.runAndReadAll(`SELECT ${aggregates.join()} FROM ${this.table}`);
    return reader.getRows().flat().map(Number);
  }

  async all(condition: string): Promise<boolean> {
    const exceptions = `SELECT 1 FROM ${this.table} WHERE ${this.marked} IS NOT NULL AND (${condition}) IS NOT true`;
    return (await this.connection.runAndReadAll(`${exceptions} LIMIT 1`)).currentRowCount === 0;
  }

  match(pattern: string): string {
    return `regexp_full_match(${this.text}, ${literal(pattern)})`;
  }

  hasMark(mark: string): string {
    return `starts_with(${this.marked}, '${mark}')`;
  }
}

const DATE = String.raw`[1-9]\d{3}-\d\d-\d\d`;
const TIMESTAMP = String.raw`${DATE}T([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?`;
const DECIMAL = String.raw`-?\d+(\.\d+)?`;
const FLOAT = String.raw`${DECIMAL}([eE][+-]?\d+)?|NaN|-?Infinity`;
const TEMPORAL = new Map([
  ['date', { DATE }],
  [
    'date-time',
    // A column whose type has changed holds dates and times with and without a zone. Those without count as UTC.
    {
      TIMESTAMP: `${TIMESTAMP}|${DATE}`,
      TIMESTAMPTZ: String.raw`${TIMESTAMP}(Z|[+-](0\d|1[0-5]):[0-5]\d)?|${DATE}`,
    } as Record<string, string>,
  ],
]);
const PARSERS = new Map<string, (text: string) => string>([
  ['epoch-millis', (text) => `epoch_ms(${text}::BIGINT)`],
  ['yyyyMMdd', (text) => `strptime(${text}, '%Y%m%d')`],
  ['M/d/yyyy', (text) => `strptime(${text}, '%m/%d/%Y')`],
  ['M/d/yyyy h:mm:ss[.S] a', (text) => `strptime(${text}, ['%m/%d/%Y %I:%M:%S %p', '%m/%d/%Y %I:%M:%S.%f %p'])`],
  ['dd-MMM-yyyy HH:mm:ss', (text) => `strptime(${text}, '%d-%b-%Y %H:%M:%S')`],
]);

/**
 * Gives a column the SQL type that its schema suggests, provided that this type holds every value exactly.
 * Otherwise the column stays text or JSON: no value is ever rounded or dropped.
 */
export async function typingOf(
  connection: DuckDBConnection,
  table: string,
  column: string,
  property: Property,
): Promise<Typing> {
  const values = new Values(connection, table, column);
  const { types, format = '' } = property;
  const temporal = await temporalTyping(values, format);
  if (temporal) return temporal;
  const isNumber = types.includes('number') || types.includes('integer');
  if (!isNumber && !types.includes('boolean') && (await values.all(values.hasMark(STRING_MARK))))
    return { sql: values.text };

  // Where the schema allows strings too, "007" is not 7.
  const mayConvert =
    (types.length > 0 && !types.includes('string')) ||
    (await values.all(`${values.hasMark(JSON_MARK)} OR ${values.match('NaN|-?Infinity')}`));
  const converted = mayConvert && (await convertedTyping(values, types));
  return converted || { sql: `if(${values.hasMark(STRING_MARK)}, to_json(${values.text}), ${values.text}::JSON)` };
}

async function convertedTyping(values: Values, types: string[]): Promise<Typing | undefined> {
  const number = types.includes('boolean')
    ? undefined
    : ((await decimalTyping(values, types.includes('number'))) ?? (await floatTyping(values)));
  if (number) return number;
  return (await values.all(`lower(${values.text}) IN ('true', 'false')`))
    ? { sql: `${values.text}::BOOLEAN` }
    : undefined;
}

async function temporalTyping(values: Values, format: string): Promise<Typing | undefined> {
  const parsed = PARSERS.get(format)?.(values.text);
  if (parsed && (await values.all(`try(${parsed}) IS NOT NULL`))) return { sql: `${parsed}::TIMESTAMPTZ` };
  for (const [type, pattern] of Object.entries(TEMPORAL.get(format) ?? {})) {
    if (!(await values.all(`${values.match(pattern)} AND try_cast(${values.text} AS TIMESTAMP) IS NOT NULL`))) continue;
    const [fraction] = await values.aggregate(`min(strlen(regexp_extract(${values.text}[20:], '^\\.(\\d+)', 1)))`);
    return { sql: type === 'TIMESTAMPTZ' ? instantOf(values.text) : `${values.text}::${type}`, fraction };
  }
  return undefined;
}

/** The cast to TIMESTAMP is far quicker than the one that knows of zones, but it ignores an offset. */
function instantOf(text: string): string {
  return `if(ends_with(${text}, 'Z'), make_timestamptz(epoch_us(${text}::TIMESTAMP)), ${text}::TIMESTAMPTZ)`;
}

async function decimalTyping(values: Values, mayHaveFraction: boolean): Promise<Typing | undefined> {
  const { text } = values;
  if (!(await values.all(`${values.match(DECIMAL)} AND ${text} <> '-0'`))) return undefined;
  const fractionDigits = `strlen(split_part(${text}, '.', 2))`;
  const [whole = 0, scale = 0, fraction] = await values.aggregate(
    `max(strlen(ltrim(split_part(${text}, '.', 1), '-0')))`,
    `max(${fractionDigits})`,
    `min(${fractionDigits})`,
  );
  if (whole + scale > 38) return undefined;
  const isWide = whole + scale > 18;
  // Integers divide without a remainder, which a price must not do just because all prices so far are whole.
  if (scale === 0 && !mayHaveFraction) return { sql: `${text}::${isWide ? 'HUGEINT' : 'BIGINT'}` };
  // The narrow type is far quicker to parse, and the wide one leaves room for products.
  return { sql: `${text}::DECIMAL(${isWide ? 38 : 18}, ${scale})::DECIMAL(38, ${scale})`, fraction };
}

async function floatTyping(values: Values): Promise<Typing | undefined> {
  const significant = (text: string): string => `trim(regexp_replace(${text}, '[eE].*|\\D', '', 'g'), '0')`;
  const roundTrip = `try_cast(${values.text} AS DOUBLE)::VARCHAR`;
  const isExact = await values.all(
    `${values.match(FLOAT)} AND ${significant(values.text)} = ${significant(roundTrip)}`,
  );
  return isExact ? { sql: `${values.text}::DOUBLE` } : undefined;
}
