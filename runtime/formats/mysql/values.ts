import type { BinlogField } from '../../model/mysql-rows.js';
import type { Column } from '../../model/schema.js';
import { hasBit, LogDamaged, Type } from './images.js';
import { writeJson } from './json.js';
import { type CellWriter, writeBase64, writeUtf8 } from './line.js';
import { decimalWriter, floatWriter, integerWriter, writeBits, yearWriter } from './numbers.js';
import { datetimeWriter, timestampWriter, timeWriter, writeDate } from './temporal.js';

/** The server's latin1 is Windows-1252, whose five unused bytes stand for themselves. */
const LATIN1_FROM_0X80 = '€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ';
const ESCAPED: Record<string, string> = { '0': '\0', n: '\n', r: '\r', Z: '\x1a' };
const UUID_BYTES = 16;

/** The labels in the type of an ENUM or SET, as the catalog writes it. */
export function labelsOf(native: string): string[] {
  const quoted = native.match(/'(?:[^'\\]|''|\\[^])*'/g) ?? [];
  return quoted.map((label) =>
    label.slice(1, -1).replace(/['\\]([^])/g, (_, escaped: string) => ESCAPED[escaped] ?? escaped),
  );
}

/** The log leaves out the zeros that end a value of fixed length. */
export const padded = (bytes: Buffer, start: number, end: number, size: number): Buffer =>
  Buffer.concat([bytes.subarray(start, end)], size);

const writeLatin1: CellWriter = (line, { bytes }, start, end) =>
  line.text(
    bytes
      .toString('latin1', start, end)
      .replace(/[\x80-\x9f]/g, (sign) => LATIN1_FROM_0X80[sign.charCodeAt(0) - 0x80]!),
  );

const HEX_DIGITS = Buffer.from('0123456789abcdef');

const writeUuid: CellWriter = (line, { bytes }, start, end) => {
  for (let index = 0; index < UUID_BYTES; index++) {
    if (index >= 4 && index <= 10 && index % 2 === 0) line.byte(0x2d);
    const byte = start + index < end ? bytes[start + index]! : 0;
    line.byte(HEX_DIGITS[byte >> 4]!);
    line.byte(HEX_DIGITS[byte & 15]!);
  }
};

function enumWriter(native: string): CellWriter {
  // A value that was refused outside strict mode is stored as 0.
  const labels = ['', ...labelsOf(native)];
  return (line, { bytes }, start, end) => {
    const label = labels[bytes.readUIntLE(start, end - start)];
    if (label === undefined) throw new LogDamaged('holds a label that its column lacks');
    line.text(label);
  };
}

function setWriter(native: string): CellWriter {
  const labels = labelsOf(native);
  return (line, { bytes }, start) =>
    line.text(
      labels
        .filter((_, bit) => hasBit(bytes, start, bit))
        .reduce((list, label) => (list === '' ? label : `${list},${label}`), ''),
    );
}

function stringWriter({ type, native }: Column, field: BinlogField): CellWriter {
  if (native!.type === 'uuid') return writeUuid;
  if (type !== 'binary') return field.latin1 ? writeLatin1 : writeUtf8;
  if (field.type !== Type.Char) return writeBase64;
  return (line, { bytes }, start, end) => line.base64(padded(bytes, start, end, field.size), 0, field.size);
}

/** Writes a value of the binary log as a load reads it. The connector keeps back values that only the server can print. */
export function binlogWriter(column: Column, field: BinlogField): CellWriter {
  const native = column.native!.type;
  switch (field.type) {
    case Type.Tiny:
    case Type.Short:
    case Type.Int24:
    case Type.Long:
    case Type.LongLong:
      return integerWriter(native.includes('unsigned'));
    case Type.Float:
    case Type.Double:
      return floatWriter(native);
    case Type.Decimal:
      return decimalWriter(field.size, field.scale!);
    case Type.Bit:
      return writeBits;
    case Type.Year:
      return yearWriter(native);
    case Type.Date:
      return writeDate;
    case Type.Time:
      return timeWriter(field.size);
    case Type.Datetime:
      return datetimeWriter(field.size);
    case Type.Timestamp:
      return timestampWriter(field.size);
    case Type.Enum:
      return enumWriter(native);
    case Type.Set:
      return setWriter(native);
    case Type.Json:
      return writeJson;
    default:
      return stringWriter(column, field);
  }
}
