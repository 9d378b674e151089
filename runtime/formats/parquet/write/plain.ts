import type { Output } from '../../encode/output.js';
import {
  dateAt,
  EXACT,
  microsAt,
  parseBoolean,
  type Parser,
  parseString,
  parseUuid,
  POWERS,
  unscaled,
} from '../../records/usual.js';
import { bufferOf, type FieldType, integerOf, type Physical, physicalOf, type Raw } from '../columns/fields.js';

// Values in Parquet's PLAIN encoding, except that a boolean takes a byte until its page is written.

/** Appends a value. It may come from a file in which the field had a narrower type. */
export function putRaw(out: Output, raw: Raw, { type, width, isSigned }: Physical): void {
  const bytes = raw as Uint8Array;
  out.reserve(width || 4 + bytes.length);
  const { view, length: at } = out;
  out.length += width || 4 + bytes.length;
  if (type === 'BOOLEAN') view.setUint8(at, Number(raw));
  else if (type === 'INT32') view.setInt32(at, Number(typeof raw === 'object' ? integerOf(raw) : raw), true);
  else if (type === 'INT64') view.setBigInt64(at, integerOf(raw), true);
  else if (type === 'DOUBLE') view.setFloat64(at, raw as number, true);
  else if (type === 'BYTE_ARRAY') out.bytes.set(bytes, out.bytes.writeUInt32LE(bytes.length, at));
  else if (!isSigned || bytes.length === width) bufferOf(bytes).copy(out.bytes, at);
  else
    out.bytes.write(
      BigInt.asUintN(width * 8, integerOf(raw))
        .toString(16)
        .padStart(width * 2, '0'),
      at,
      'hex',
    );
}

function putInt32(out: Output, value: number): true {
  out.reserve(4);
  out.view.setInt32(out.length, value, true);
  out.length += 4;
  return true;
}

function putInt64(out: Output, value: number): true {
  out.reserve(8);
  out.view.setInt32(out.length, value | 0, true);
  out.view.setInt32(out.length + 4, Math.floor(value / 2 ** 32), true);
  out.length += 8;
  return true;
}

function putFixed(out: Output, value: number, width: number): true {
  out.reserve(width);
  const end = (out.length += width);
  for (let at = end - width; at < end - 8; at++) out.bytes[at] = value < 0 ? 0xff : 0;
  out.view.setInt32(end - 8, Math.floor(value / 2 ** 32));
  out.view.setInt32(end - 4, value | 0);
  return true;
}

function numberParser(type: FieldType): Parser {
  const { width } = physicalOf(type);
  const scale = type.scale ?? 0;
  const limit = Math.min(EXACT, type.form ? 2 ** 31 : POWERS[type.precision ?? 19]!);
  return (out, { bytes }, start, end) => {
    const value = unscaled(bytes, start, end, scale);
    if (!(Math.abs(value) < limit)) return false;
    return width === 8 ? putInt64(out, value) : width === 4 ? putInt32(out, value) : putFixed(out, value, width);
  };
}

const parseDate: Parser = (out, { bytes }, start, end) => {
  const days = dateAt(bytes, start, end);
  return !Number.isNaN(days) && putInt32(out, days);
};

function timeParser(hasZone: boolean): Parser {
  return (out, { bytes }, start, end) => {
    const micros = microsAt(bytes, start, end, hasZone);
    return !Number.isNaN(micros) && putInt64(out, micros);
  };
}

const parseDouble: Parser = (out, { bytes }, start, end) => {
  const value = Number(bytes.toString('latin1', start, end));
  if (!Number.isFinite(value)) return false;
  out.reserve(8);
  out.view.setFloat64(out.length, value, true);
  out.length += 8;
  return true;
};

const parseText: Parser = (out, input, start, end) => {
  const at = out.length;
  out.reserve(4);
  out.length += 4;
  const isUsual = parseString(out, input, start, end);
  if (isUsual) out.view.setUint32(at, out.length - at - 4, true);
  else out.length = at;
  return isUsual;
};

export const parseNothing: Parser = () => false;

export function parserOf(type: FieldType): Parser {
  if (type.array) return parseNothing;
  switch (type.type) {
    case 'boolean':
      return parseBoolean;
    case 'integer':
    case 'decimal':
      return numberParser(type);
    case 'float':
      return parseDouble;
    case 'date':
      return parseDate;
    case 'timestamp':
    case 'instant':
      return timeParser(type.type === 'instant');
    case 'text':
      return type.form ? parseUuid : parseText;
    default:
      return parseNothing;
  }
}
