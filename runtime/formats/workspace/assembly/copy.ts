import { Column, columnAt, integerAt, RESULTS, setInteger, WINDOW, WINDOW_BYTES } from './base/columns';
import { Kind, NULL_CELL } from './base/kinds';
import { byteAt, MINUS, ZERO } from './base/text';
import { dateAt, doubleAt, microsAt, pointIn, putBoolean, putText, putUuid, scaledAt, UNUSUAL } from './values';

// The binary format of PostgreSQL's COPY.

/** More than a field takes beyond its JSON. */
const FIELD_ROOM: u32 = 32;
const DAYS_TO_2000: i64 = 10_957;
const MICROS_TO_2000: i64 = DAYS_TO_2000 * 86_400_000_000;
/** Well within the places that `numeric` allows on either side of the point. */
const LONGEST_NUMERIC: u32 = 1000;
const NEGATIVE: u32 = 0x4000;

/**
 * Writes the fields of the listed rows into the window, from the `first` of all on. Returns the field at which it
 * stopped, for an unusual value or want of room. `RESULTS` gets how many bytes it wrote.
 */
export function writeFields(
  table: usize,
  fieldsInRow: u32,
  rows: usize,
  first: u32,
  count: u32,
  starts: usize,
  ends: usize,
  cellsInRow: u32,
): u32 {
  let index = first;
  let to = WINDOW;
  for (let row = first / fieldsInRow, field = first % fieldsInRow; index < count; index++) {
    const column = columnAt(table, field);
    const cell = integerAt(rows, row) * cellsInRow + column.cell;
    const start = integerAt(starts, cell);
    const end = start === NULL_CELL ? start : integerAt(ends, cell);
    if (to + FIELD_ROOM + (end - start) > WINDOW + WINDOW_BYTES) break;
    const value = (field === 0 ? putShort(fieldsInRow, to) : to) + 4;
    const next = start === NULL_CELL ? value : putValue(column, start, end, value);
    if (next === 0) break;
    store<i32>(value - 4, start === NULL_CELL ? -1 : bswap(i32(next - value)));
    to = next;
    if (++field < fieldsInRow) continue;
    field = 0;
    row++;
  }
  setInteger(RESULTS, 0, i32(to - WINDOW));
  return index;
}

function putValue(column: Column, start: u32, end: u32, to: usize): usize {
  switch (column.kind) {
    case Kind.Text:
      return putText(start, end, to);
    case Kind.Scaled:
      return putInteger(scaledAt(start, end, 0), 0, column.width, to);
    case Kind.Decimal:
      return putNumeric(start, end, column.scale, to);
    case Kind.Float: {
      const value = doubleAt(start, end);
      return isNaN(value) ? 0 : putInteger(reinterpret<i64>(value), 0, 8, to);
    }
    case Kind.Date:
      return putInteger(dateAt(start, end), DAYS_TO_2000, 4, to);
    case Kind.Timestamp:
    case Kind.Instant:
      return putInteger(microsAt(start, end, column.kind === Kind.Instant, column.scale), MICROS_TO_2000, 8, to);
    case Kind.Boolean:
      return putBoolean(start, to);
    case Kind.Uuid:
      return putUuid(start, end, to);
    default:
      return 0;
  }
}

function putShort(value: u32, to: usize): usize {
  store<u16>(to, bswap(u16(value)));
  return to + 2;
}

function putInteger(value: i64, epoch: i64, width: u32, to: usize): usize {
  const spare = 64 - 8 * width;
  const highest = (value - epoch) << spare;
  if (value === UNUSUAL || highest >> spare !== value - epoch) return 0;
  store<i64>(to, bswap(highest));
  return to + width;
}

/** Groups of four digits, counted from the point. Before them: their number, the first one's weight, the sign, the places. */
function putNumeric(start: u32, end: u32, scale: u32, from: usize): usize {
  const first = start + u32(byteAt(start) === MINUS);
  const point = pointIn(first, end);
  const places = end - min(point + 1, end);
  if (places > scale || end - start > LONGEST_NUMERIC) return 0;
  const wholeGroups = (point - first + 3) >> 2;
  const groups = wholeGroups + ((places + 3) >> 2);
  let to = putShort(wholeGroups - 1, putShort(groups, from));
  to = putShort(places, putShort(first > start ? NEGATIVE : 0, to));
  for (let group: u32 = 0, at = point - 4 * wholeGroups; group < groups; group++) {
    if (at === point) at++;
    let value: u32 = 0;
    for (const next = at + 4; at !== next; at++) {
      const digit = at - first < end - first ? byteAt(at) - ZERO : 0;
      if (digit > 9) return 0;
      value = value * 10 + digit;
    }
    to = putShort(value, to);
  }
  return to;
}
