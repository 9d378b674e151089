import { Output } from '../../../formats/encode/output.js';
import { holdsJson } from '../../../formats/records/cells.js';
import type { Grid } from '../../../formats/records/grid.js';
import { isInt64 } from '../../../formats/records/numbers.js';
import { Kind } from '../../../formats/workspace/assembly/kinds.js';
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

function fieldOf(binding: Binding): Field | undefined {
  const { sql, array, scale = ANY_SCALE } = binding.stored;
  switch (array || sql.replace(/\(.*\)/, '')) {
    case 'boolean':
      return { kind: Kind.Boolean };
    case 'smallint':
      return { kind: Kind.Scaled, width: 2 };
    case 'integer':
      return { kind: Kind.Scaled, width: 4 };
    case 'bigint':
      return { kind: Kind.Scaled, width: 8, put: putBigint };
    case 'numeric':
      // A negative scale rounds even whole numbers.
      return { kind: scale < 0 ? Kind.Other : Kind.Decimal, scale };
    case 'double precision':
      return { kind: Kind.Float, put: putDouble };
    case 'date':
      return { kind: Kind.Date };
    case 'timestamp without time zone':
      return { kind: Kind.Timestamp, scale };
    case 'timestamp with time zone':
      return { kind: Kind.Instant, scale };
    case 'uuid':
      return { kind: Kind.Uuid };
    case 'text':
    case 'character varying':
    case 'character':
    case 'bpchar':
    case 'json':
      return { kind: holdsJson(binding.column) ? Kind.Other : Kind.Text, put: contentPutter(binding) };
    case 'bytea':
      return { put: contentPutter(binding) };
    case 'jsonb':
      return { put: versioned(contentPutter(binding)) };
    default:
      return undefined;
  }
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
