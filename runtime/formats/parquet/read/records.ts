import type { Column, RecordFields } from '../../../model/schema.js';
import { quote } from '../../encode/json.js';
import { type Cell, holdsJson, jsonOfText, lineWriter, looseJsonOf } from '../../records/cells.js';
import { restoreRescued } from '../../records/rescue.js';
import { bufferOf, type FieldType, integerOf, type Raw, type Value } from '../fields.js';
import { hasRow, type RowSet } from '../row-set.js';
import { isUndeclared } from '../types.js';
import { type Part, valuesOf } from './part.js';

export interface Decoding {
  part: Part;
  /** For each of the part's fields. The one without a column holds the rescued values. */
  fields: { type: FieldType; column?: Column }[];
  recordFields: RecordFields;
  /** The rows are deletes. */
  areDeletes?: boolean;
  skipped?: RowSet;
  /** Skipped rows are given too, as deletes that rank below everything. */
  showsSkipped?: boolean;
}

/** A part's rows as NDJSON, with their rescued values back in place. */
export function decodeRecords({ part, fields, recordFields, areDeletes, skipped, showsSkipped }: Decoding): Uint8Array {
  const columns = fields.flatMap(({ column }) => column ?? []);
  const cellsByColumn = fields.flatMap(({ type, column }, at) =>
    column ? [valuesOf(part, at).map(cellMaker(type, column))] : [],
  );
  const rescuedAt = fields.findIndex(({ column }) => !column);
  const rescued = valuesOf(part, rescuedAt) as (Uint8Array | null)[];
  const names = columns.map(({ name }) => name);
  const variation = names.indexOf(recordFields.variation);
  const lineOf = lineWriter([...names, recordFields.deleted]);
  const lines: string[] = [];
  for (let row = 0; row < part.to - part.from; row++) {
    const isSkipped = hasRow(skipped, part.position + part.from + row);
    if (isSkipped && !showsSkipped) continue;
    const cells = cellsByColumn.map((column) => column[row]!);
    if (isSkipped) cells[variation] = '0';
    const text = rescued[row] && bufferOf(rescued[row]!).toString();
    if (text) restoreRescued(cells, columns, text);
    const line = lineOf([...cells, String(areDeletes === true || isSkipped)]);
    lines.push(text ? withFormerColumns(line, text, names) : line);
  }
  return new TextEncoder().encode(lines.join(''));
}

/** A rescued value can outlast its column, and must stay within reach of an erasure. */
function withFormerColumns(line: string, rescued: string, names: string[]): string {
  const former = Object.entries(JSON.parse(rescued) as Record<string, string>).filter(
    ([name]) => !names.includes(name),
  );
  return `{${former.map(([name, text]) => `${quote(name)}:${quote(text)},`).join('')}${line.slice(1)}`;
}

function cellMaker(type: FieldType, column: Column): (value: Value) => Cell {
  const json = jsonMaker(type, type.array ? { ...column, array: false } : column);
  const cell = (raw: Value): Cell => (raw === null ? null : json(raw as Raw));
  if (!type.array) return cell;
  return (list) => (list === null ? null : `[${(list as Value[]).map((item) => cell(item) ?? 'null').join()}]`);
}

function jsonMaker({ type, form, scale }: FieldType, column: Column): (raw: Raw) => string {
  const bytesOf = (raw: Raw): Buffer => bufferOf(raw as Uint8Array);
  switch (type) {
    case 'decimal':
      return (raw) => decimalText(integerOf(raw), scale!);
    case 'float':
      return (raw) => (Object.is(raw, -0) ? '-0' : Number.isFinite(raw) ? String(raw) : `"${String(raw)}"`);
    case 'date':
      return (raw) => `"${new Date(Number(raw) * 86_400_000).toISOString().split('T')[0]}"`;
    case 'timestamp':
    case 'instant':
      return (raw) => `"${timeText(raw as bigint)}${type === 'instant' ? 'Z' : ''}"`;
    case 'binary':
      return (raw) => `"${bytesOf(raw).toString('base64')}"`;
    case 'text':
    case 'any': {
      if (form)
        return (raw) =>
          bytesOf(raw)
            .toString('hex')
            .replace(/(.{8})(.{4})(.{4})(.{4})(.+)/, '"$1-$2-$3-$4-$5"');
      const isText = column.type === 'text' && !holdsJson(column);
      const json = isUndeclared(column) ? looseJsonOf : isText ? quote : jsonOfText(column);
      return (raw) => json(bytesOf(raw).toString());
    }
    default:
      return String;
  }
}

function decimalText(unscaled: bigint, scale: number): string {
  if (scale === 0) return String(unscaled);
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0');
  return `${unscaled < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

/** As in a record, the fraction has no trailing zeros. */
function timeText(micros: bigint): string {
  const fraction = ((micros % 1_000_000n) + 1_000_000n) % 1_000_000n;
  const second = new Date(Number((micros - fraction) / 1000n)).toISOString().slice(0, -'.000Z'.length);
  return fraction === 0n ? second : `${second}.${String(fraction).padStart(6, '0').replace(/0+$/, '')}`;
}
