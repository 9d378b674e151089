import { Output } from '../../../formats/encode/output.js';
import { holdsJson } from '../../../formats/records/cells.js';
import type { Grid } from '../../../formats/records/grid.js';
import { isInt64 } from '../../../formats/records/numbers.js';
import { Kind } from '../../../formats/workspace/assembly/base/kinds.js';
import type { ColumnFacts } from '../../../formats/workspace/workspace.js';
import type { Binding } from '../../../kit/tables/dialect.js';
import { exactValueOf } from '../../../kit/tables/values.js';

/** The signature, no flags and no extension. Text never starts so, since it is UTF-8. */
const HEADER = Buffer.from('PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0', 'latin1');
/** A row's count of fields, and a field's length and its value if that is of a fixed size. */
const FIELD_ROOM = 14;
const END_OF_ROWS = -1;
const ANY_SCALE = 2 ** 31 - 1;
const JSONB_VERSION = 1;

/** Appends a value that the routine has left. False if it does not plainly fit. */
type Putter = (out: Output, json: string) => boolean;
type Field = ColumnFacts & { put?: Putter };

export const isBinaryCopy = (data: Uint8Array): boolean => HEADER.equals(data.subarray(0, HEADER.length));

/**
 * COPY's binary format, which saves the server a third of its work. Undefined unless all types are common ones and
 * all values plainly fit them. The caller then sends text, which the server parses or refuses.
 */
export function binaryCopyOf(grid: Grid, rows: number[], bindings: Binding[]): Buffer | undefined {
  const fields = bindings.map(fieldOf);
  if (!fields.every((field) => field !== undefined)) return undefined;
  const { space, width } = grid;
  const table = space.table(fields.map((field, at) => ({ ...field, cell: bindings[at]!.cell })));
  const [listed, starts, ends] = [grid.list(rows), grid.starts.byteOffset, grid.ends.byteOffset];
  const out = new Output(HEADER.length + Math.ceil((space.bytes.length * rows.length) / grid.rows));
  out.length = HEADER.copy(out.bytes);

  for (let at = 0, count = rows.length * fields.length; at < count;) {
    const next = space.routines.writeFields(table, fields.length, listed, at, count, starts, ends, width);
    out.append(space.window, space.results[0]!);
    if (next > at) {
      at = next;
      continue;
    }
    const place = at % fields.length;
    const json = grid.cellAt(rows[(at++ - place) / fields.length]!, bindings[place]!.cell)!;
    out.reserve(FIELD_ROOM);
    if (place === 0) out.length = out.bytes.writeInt16BE(fields.length, out.length);
    const from = (out.length += 4);
    if (!fields[place]!.put?.(out, json)) return undefined;
    out.view.setInt32(from - 4, out.length - from);
  }
  out.reserve(2);
  return out.bytes.subarray(0, out.bytes.writeInt16BE(END_OF_ROWS, out.length));
}

const putBigint: Putter = (out, json) => {
  if (!isInt64(json)) return false;
  out.length = out.bytes.writeBigInt64BE(BigInt(json), out.length);
  return true;
};

const putDouble: Putter = (out, json) => {
  const value = Number(json);
  // The server refuses a number that is too small to tell from zero.
  if (!Number.isFinite(value) || (value === 0 && /[1-9]/.test(json))) return false;
  out.length = out.bytes.writeDoubleBE(value, out.length);
  return true;
};

const PLAIN_FIELDS = new Map<string, Field>([
  ['boolean', { kind: Kind.Boolean }],
  ['smallint', { kind: Kind.Scaled, width: 2 }],
  ['integer', { kind: Kind.Scaled, width: 4 }],
  ['bigint', { kind: Kind.Scaled, width: 8, put: putBigint }],
  ['numeric', { kind: Kind.Decimal }],
  ['double precision', { kind: Kind.Float, put: putDouble }],
  ['date', { kind: Kind.Date }],
  ['timestamp without time zone', { kind: Kind.Timestamp }],
  ['timestamp with time zone', { kind: Kind.Instant }],
  ['uuid', { kind: Kind.Uuid }],
]);
const TEXT_TYPES = ['text', 'character varying', 'character', 'bpchar', 'json'];

function fieldOf(binding: Binding): Field | undefined {
  const { sql, array, scale = ANY_SCALE } = binding.stored;
  // A negative scale rounds even whole numbers.
  if (array || scale < 0) return undefined;
  const type = sql.replace(/\(.*\)/, '');
  if (PLAIN_FIELDS.has(type)) return { ...PLAIN_FIELDS.get(type), scale };
  if (type === 'jsonb') return { put: versioned(contentPutter(binding)) };
  if (type === 'bytea') return { put: contentPutter(binding) };
  if (!TEXT_TYPES.includes(type)) return undefined;
  return { kind: holdsJson(binding.column) ? Kind.Other : Kind.Text, put: contentPutter(binding) };
}

/** For the types whose binary form is just their text or their bytes. */
function contentPutter(binding: Binding): Putter {
  const valueOf = exactValueOf(binding);
  return (out, json) => {
    const value = valueOf(json);
    if (typeof value === 'string') out.text(value);
    else {
      out.reserve(value.length);
      out.length += value.copy(out.bytes, out.length);
    }
    return true;
  };
}

function versioned(put: Putter): Putter {
  return (out, json) => {
    out.bytes[out.length++] = JSONB_VERSION;
    return put(out, json);
  };
}
