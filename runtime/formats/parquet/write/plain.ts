import type { Output } from '../../encode/output.js';
import { Kind } from '../../workspace/assembly/base/kinds.js';
import type { ColumnFacts } from '../../workspace/workspace.js';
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

const KINDS: Partial<Record<FieldType['type'], Kind>> = {
  boolean: Kind.Boolean,
  integer: Kind.Scaled,
  decimal: Kind.Scaled,
  float: Kind.Float,
  date: Kind.Date,
  timestamp: Kind.Timestamp,
  instant: Kind.Instant,
  text: Kind.Text,
};
const INTEGER_DIGITS = 19;

/** What the routine must know to write the usual values of a type. */
export function factsOf(stored: FieldType): ColumnFacts {
  const { type, form, precision = INTEGER_DIGITS, scale } = stored;
  return { kind: form === 'uuid' ? Kind.Uuid : KINDS[type], width: physicalOf(stored).width, precision, scale };
}
