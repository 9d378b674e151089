import { MINUS } from '../../../formats/ascii.js';
import { NULL_CELL } from '../../../formats/decode/cells.js';
import { Output } from '../../../formats/encode/output.js';
import { holdsJson } from '../../../formats/records/cells.js';
import type { Grid } from '../../../formats/records/grid.js';
import { isInt64 } from '../../../formats/records/numbers.js';
import {
  dateAt,
  EXACT,
  microsAt,
  parseBoolean,
  type Parser,
  parseString,
  parseUuid,
  POINT,
  unscaled,
  ZERO,
} from '../../../formats/records/usual.js';
import type { Binding } from '../../../kit/tables/dialect.js';
import { exactValueOf } from '../../../kit/tables/values.js';

/** The signature, no flags and no extension. Text never starts so, since it is UTF-8. */
const HEADER = Buffer.from('PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0', 'latin1');
/** The most that a field of a fixed size takes, with its length. */
const FIELD_ROOM = 12;
const DAYS_TO_2000 = 10_957;
const MICROS_TO_2000 = DAYS_TO_2000 * 86_400e6;
/** Well within the places that `numeric` allows on either side of the point. */
const MOST_DIGITS = 1000;
const NEGATIVE = 0x4000;
const JSONB_VERSION = 1;

export const isBinaryCopy = (data: Uint8Array): boolean => HEADER.equals(data.subarray(0, HEADER.length));

/**
 * COPY's binary format, which saves the server a third of its work. Undefined unless all types are common ones and
 * all values plainly fit them. The caller then sends text, which the server parses or refuses.
 */
export function binaryCopyOf(grid: Grid, rows: number[], bindings: Binding[]): Buffer | undefined {
  const parsers = bindings.map(parserOf);
  if (!parsers.every((parser) => parser !== undefined)) return undefined;
  const cells = Int32Array.from(bindings, ({ cell }) => cell);
  const out = new Output(HEADER.length + Math.ceil((grid.input.bytes.length * rows.length) / grid.rows));
  out.length = HEADER.copy(out.bytes);
  if (!rows.every((row) => putRow(out, grid, row, cells, parsers))) return undefined;
  out.reserve(2);
  putInteger(out, -1, 2);
  return out.bytes.subarray(0, out.length);
}

function putRow(
  out: Output,
  { input, starts, ends, width }: Grid,
  row: number,
  cells: Int32Array,
  parsers: Parser[],
): boolean {
  out.reserve(2);
  putInteger(out, cells.length, 2);
  for (let field = 0; field < cells.length; field++) {
    const at = row * width + cells[field]!;
    const start = starts[at]!;
    out.reserve(FIELD_ROOM);
    const from = (out.length += 4);
    if (start !== NULL_CELL && !parsers[field]!(out, input, start, ends[at]!)) return false;
    out.view.setInt32(from - 4, start === NULL_CELL ? -1 : out.length - from);
  }
  return true;
}

function parserOf(binding: Binding): Parser | undefined {
  const { sql, array, scale } = binding.stored;
  switch (array || sql.replace(/\(.*\)/, '')) {
    case 'boolean':
      return parseBoolean;
    case 'smallint':
      return integerParser(2);
    case 'integer':
      return integerParser(4);
    case 'bigint':
      return integerParser(8);
    case 'numeric':
      return numericParser(scale);
    case 'double precision':
      return parseDouble;
    case 'date':
      return parseDate;
    case 'timestamp without time zone':
      return timeParser(false, scale);
    case 'timestamp with time zone':
      return timeParser(true, scale);
    case 'uuid':
      return parseUuid;
    case 'text':
    case 'character varying':
    case 'character':
    case 'bpchar':
    case 'json':
    case 'bytea':
      return contentParser(binding);
    case 'jsonb':
      return versioned(contentParser(binding));
    default:
      return undefined;
  }
}

/** Into room that the caller has reserved. False for NaN, after which the whole output is dropped. */
function putInteger(out: Output, value: number, width: 2 | 4 | 8): boolean {
  const { view, length } = out;
  if (width === 2) view.setInt16(length, value);
  else if (width === 4) view.setInt32(length, value);
  else {
    view.setInt32(length, Math.floor(value / 2 ** 32));
    view.setInt32(length + 4, value | 0);
  }
  out.length += width;
  return !Number.isNaN(value);
}

function integerParser(width: 2 | 4 | 8): Parser {
  const limit = Math.min(2 ** (8 * width - 1), EXACT);
  return (out, { bytes }, start, end) => {
    const value = unscaled(bytes, start, end, 0);
    if (Math.abs(value) < limit) return putInteger(out, value, width);
    const text = bytes.toString('latin1', start, end);
    if (width < 8 || !isInt64(text)) return false;
    out.length = out.bytes.writeBigInt64BE(BigInt(text), out.length);
    return true;
  };
}

/** Groups of four digits, counted from the point. Before them: their number, the first one's weight, the sign, the places. */
function numericParser(scale = Infinity): Parser {
  return (out, { bytes }, start, end) => {
    const first = bytes[start] === MINUS ? start + 1 : start;
    let point = first;
    while (point < end && bytes[point] !== POINT) point++;
    const places = Math.max(end - point - 1, 0);
    if (places > scale || end - start > MOST_DIGITS) return false;
    const wholeGroups = (point - first + 3) >> 2;
    const groups = wholeGroups + ((places + 3) >> 2);
    out.reserve(8 + 2 * groups);
    const { view, length } = out;
    view.setInt16(length, groups);
    view.setInt16(length + 2, wholeGroups - 1);
    view.setInt16(length + 4, first > start ? NEGATIVE : 0);
    view.setInt16(length + 6, places);
    for (let group = 0, at = point - 4 * wholeGroups; group < groups; group++) {
      if (at === point) at++;
      let value = 0;
      for (const next = at + 4; at < next; at++) {
        const digit = at < first || at >= end ? 0 : bytes[at]! - ZERO;
        if (digit < 0 || digit > 9) return false;
        value = value * 10 + digit;
      }
      view.setInt16(length + 8 + 2 * group, value);
    }
    out.length += 8 + 2 * groups;
    return true;
  };
}

const parseDouble: Parser = (out, { bytes }, start, end) => {
  const text = bytes.toString('latin1', start, end);
  const value = Number(text);
  // The server refuses a number that is too small to tell from zero.
  if (!Number.isFinite(value) || (value === 0 && /[1-9]/.test(text))) return false;
  out.length = out.bytes.writeDoubleBE(value, out.length);
  return true;
};

const parseDate: Parser = (out, { bytes }, start, end) => putInteger(out, dateAt(bytes, start, end) - DAYS_TO_2000, 4);

function timeParser(hasZone: boolean, scale?: number): Parser {
  return (out, { bytes }, start, end) => {
    const micros = microsAt(bytes, start, end, hasZone, scale) - MICROS_TO_2000;
    return micros > -EXACT && putInteger(out, micros, 8);
  };
}

/** For the types whose binary form is just their text or their bytes. */
function contentParser(binding: Binding): Parser {
  const valueOf = exactValueOf(binding);
  const isPlain = binding.stored.type !== 'binary' && !holdsJson(binding.column);
  return (out, input, start, end) => {
    if (isPlain && parseString(out, input, start, end)) return true;
    const value = valueOf(input.bytes.toString('utf8', start, end));
    if (typeof value === 'string') out.text(value);
    else {
      out.reserve(value.length);
      out.length += value.copy(out.bytes, out.length);
    }
    return true;
  };
}

function versioned(parse: Parser): Parser {
  return (out, input, start, end) => {
    out.bytes[out.length++] = JSONB_VERSION;
    return parse(out, input, start, end);
  };
}
