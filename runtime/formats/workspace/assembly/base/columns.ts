import { COLUMN_BYTES, Kind, LABEL_OFFSET } from './kinds';

/** What a routine has to tell besides the number that it returns. */
export const RESULTS = memory.data(8, 8);

export const WINDOW_BYTES: u32 = 1 << 16;
/** Converted values wait here until the caller takes them. */
export const WINDOW = memory.data(WINDOW_BYTES, 16);

/** As `Workspace.table` writes it. */
@unmanaged
export class Column {
  cell: u32 = 0;
  kind: Kind = Kind.Other;
  /** The bytes of a value, or 0 if each has its own length. */
  width: u32 = 0;
  precision: u32 = 0;
  scale: u32 = 0;
  /** 0 for a label that is too long for the table. */
  labelLength: u32 = 0;

  labelWord(at: u32): u64 {
    return load<u64>(changetype<usize>(this) + at, LABEL_OFFSET);
  }
}

export function columnAt(table: usize, index: u32): Column {
  return changetype<Column>(table + index * COLUMN_BYTES);
}

export function integerAt(list: usize, index: u32): i32 {
  return load<i32>(list + 4 * index);
}

export function setInteger(list: usize, index: u32, value: i32): void {
  store<i32>(list + 4 * index, value);
}
