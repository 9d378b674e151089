import { codeOf, MINUS, SPACE } from '../ascii.js';
import type { CellWriter, Line } from './line.js';

const [COLON, POINT] = [codeOf(':'), codeOf('.')];
const DAY_SECONDS = 86_400;

export function date(line: Line, year: number, month: number, day: number): void {
  line.digits(year, 4);
  line.byte(MINUS);
  line.digits(month, 2);
  line.byte(MINUS);
  line.digits(day, 2);
}

/** The server packs a date as 13 months to the year, and 32 days to the month. */
export function packedDate(line: Line, packed: number): void {
  date(line, Math.floor((packed >> 5) / 13), (packed >> 5) % 13, packed & 31);
}

/** The server packs a time with six bits for the minute, and six for the second. */
export function packedTime(line: Line, packed: number): void {
  const hours = (packed >> 12) & 0x3ff;
  line.digits(hours, hours > 99 ? 3 : 2);
  line.byte(COLON);
  line.digits((packed >> 6) & 63, 2);
  line.byte(COLON);
  line.digits(packed & 63, 2);
}

/** A fraction is stored with an even number of digits. */
export function fraction(line: Line, stored: number, places: number): void {
  if (places === 0) return;
  line.byte(POINT);
  line.digits(places % 2 === 0 ? stored : stored / 10, places);
}

const numberIn = (bytes: Buffer, start: number, end: number): number =>
  start === end ? 0 : bytes.readUIntBE(start, end - start);

export const writeDate: CellWriter = (line, { bytes }, start) => {
  const packed = bytes.readUIntLE(start, 3);
  date(line, packed >> 9, (packed >> 5) & 15, packed & 31);
};

export function datetimeWriter(places: number): CellWriter {
  return (line, { bytes }, start, end) => {
    packedDate(line, (bytes.readUIntBE(start, 3) & 0x7fffff) >> 1);
    line.byte(SPACE);
    packedTime(line, bytes.readUIntBE(start + 2, 3) & 0x1ffff);
    fraction(line, numberIn(bytes, start + 5, end), places);
  };
}

export function timestampWriter(places: number): CellWriter {
  const midnight = new Date(0);
  let [lastDay, year, month, dayOfMonth] = [-1, 0, 0, 0];
  return (line, { bytes, view }, start, end) => {
    const seconds = view.getUint32(start);
    const stored = numberIn(bytes, start + 4, end);
    const day = Math.floor(seconds / DAY_SECONDS);
    if (day !== lastDay) {
      midnight.setTime((lastDay = day) * DAY_SECONDS * 1000);
      [year, month, dayOfMonth] = [midnight.getUTCFullYear(), midnight.getUTCMonth() + 1, midnight.getUTCDate()];
    }
    if (seconds + stored === 0) date(line, 0, 0, 0);
    else date(line, year, month, dayOfMonth);
    line.byte(SPACE);
    const time = seconds - day * DAY_SECONDS;
    packedTime(line, ((time / 3600) << 12) | (((time / 60) % 60) << 6) | (time % 60));
    fraction(line, stored, places);
  };
}

/** Seconds and fraction are one number, with an offset that makes it positive. */
export function timeWriter(places: number): CellWriter {
  const unit = 256 ** Math.ceil(places / 2);
  return (line, { bytes }, start, end) => {
    const value = numberIn(bytes, start, end) - 0x800000 * unit;
    if (value < 0) line.byte(MINUS);
    packedTime(line, Math.floor(Math.abs(value) / unit));
    fraction(line, Math.abs(value) % unit, places);
  };
}
