import { Column, integerAt, RESULTS, setInteger, WINDOW, WINDOW_BYTES } from './base/columns';
import { Kind, NULL_CELL } from './base/kinds';
import {
  dateAt,
  doubleAt,
  microsAt,
  MOST_DIGITS,
  powerOfTen,
  putBoolean,
  putText,
  putUuid,
  scaledAt,
  UNUSUAL,
} from './values';

/** More than a value takes beyond its JSON. */
const VALUE_ROOM: u32 = 32;

/**
 * Writes a column's values into the window in Parquet's PLAIN encoding, for the listed rows from `first` on. Returns the
 * index at which it stopped, for a null, an unusual value or want of room. `RESULTS` gets how many bytes it wrote.
 */
export function writePlain(
  column: Column,
  rows: usize,
  first: u32,
  count: u32,
  starts: usize,
  ends: usize,
  cellsInRow: u32,
): u32 {
  let index = first;
  let to = WINDOW;
  for (; index < count; index++) {
    const cell = integerAt(rows, index) * cellsInRow + column.cell;
    const start = integerAt(starts, cell);
    const end = integerAt(ends, cell);
    if (start === NULL_CELL || to + VALUE_ROOM + (end - start) > WINDOW + WINDOW_BYTES) break;
    const next = putValue(column, start, end, to);
    if (next === 0) break;
    to = next;
  }
  setInteger(RESULTS, 0, i32(to - WINDOW));
  return index;
}

function putValue(column: Column, start: u32, end: u32, to: usize): usize {
  switch (column.kind) {
    case Kind.Text: {
      const next = putText(start, end, to + 4);
      store<u32>(to, u32(next - to - 4));
      return next;
    }
    case Kind.Scaled: {
      const value = scaledAt(start, end, column.scale);
      const fits = value !== UNUSUAL && abs(value) < powerOfTen(min(column.precision, MOST_DIGITS));
      return fits ? putInteger(value, column.width, to) : 0;
    }
    case Kind.Float: {
      const value = doubleAt(start, end);
      return isNaN(value) ? 0 : putInteger(reinterpret<i64>(value), 8, to);
    }
    case Kind.Date:
      return putInteger(dateAt(start, end), 4, to);
    case Kind.Timestamp:
    case Kind.Instant:
      return putInteger(microsAt(start, end, column.kind === Kind.Instant, 6), 8, to);
    case Kind.Boolean:
      return putBoolean(start, to);
    case Kind.Uuid:
      return putUuid(start, end, to);
    default:
      return 0;
  }
}

/** Little-endian in four or eight bytes, and big-endian in more. */
function putInteger(value: i64, width: u32, to: usize): usize {
  if (value === UNUSUAL || (width === 4 && value !== i32(value))) return 0;
  store<i64>(to, width > 8 ? value >> 63 : value);
  if (width > 8) store<i64>(to + width - 8, bswap(value));
  return to + width;
}
