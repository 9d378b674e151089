import { Decimal } from 'decimal.js';
import { LosslessNumber, parse, stringify } from 'lossless-json';
import { Stalled } from '../errors.js';
import type { Column, ObjectSchema } from '../schema.js';
import { BACKSLASH, CLOSE_BRACE, MINUS, NINE, OPEN_BRACE, QUOTE } from '../transform/ascii.js';
import { Cells, NULL_CELL } from '../transform/decode/cells.js';
import { ObjectReader, skipSpace } from '../transform/decode/json-scan.js';
import { inputOf } from '../transform/encode/output.js';

/** All that a comparison keeps of a record. */
export interface Fingerprint {
  /** A JSON array, equal for equal keys. */
  key: string;
  /** The same as the record spells it, which is how a delete must. */
  spelledKey: string;
  /** 52 bits over the columns, or null for a delete. */
  hash: number | null;
  variation: number;
}

/** Written without an exponent as far as PostgreSQL's numeric reaches. */
const PlainDecimal = Decimal.clone({ toExpNeg: -16_384, toExpPos: 131_072 });

const [POINT, ZERO, LOWER_E, UPPER_E] = Buffer.from('.0eE');

/**
 * Records that hold the same values get the same hash, however they were written: in any order of properties, with
 * or without their nulls, `12.5` or `12.50`, `"é"` or `"\u00e9"`.
 */
export class Fingerprints {
  private readonly reader: ObjectReader;
  private readonly keyCells: number[];

  constructor(private readonly schema: ObjectSchema) {
    const { columns, key, recordFields } = schema;
    const names = columns.map(({ name }) => name);
    this.reader = new ObjectReader([...names, recordFields.variation, recordFields.timestamp, recordFields.deleted]);
    this.keyCells = key.map((name) => names.indexOf(name));
  }

  of(ndjson: Buffer): Fingerprint[] {
    const cells = new Cells(inputOf(ndjson), this.schema.columns.length + 3);
    const found: Fingerprint[] = [];
    for (let at = skipSpace(ndjson, 0); at < ndjson.length; at = skipSpace(ndjson, at)) {
      const opens = ndjson[at] === OPEN_BRACE;
      cells.starts.fill(NULL_CELL);
      try {
        at = this.reader.read(cells, at);
        if (!opens || ndjson[at - 1] !== CLOSE_BRACE) throw new SyntaxError();
        found.push(this.fingerprint(cells));
      } catch {
        throw new Stalled(
          'UnreadableRecord',
          `${this.schema.object} holds a line that is not a JSON object. Remove it.`,
        );
      }
    }
    return found;
  }

  private fingerprint(cells: Cells): Fingerprint {
    const { columns } = this.schema;
    const spelled = this.keyCells.map((cell) => textOf(cells, cell));
    const key = spelled.map((json, index) => canonical(json, columns[this.keyCells[index]!]!));
    return {
      key: `[${key.join()}]`,
      spelledKey: `[${spelled.join()}]`,
      hash: textOf(cells, columns.length + 2) === 'true' ? null : hashOf(cells, columns),
      variation: Number(textOf(cells, columns.length)) || 0,
    };
  }
}

function textOf({ input, starts, ends }: Cells, cell: number): string {
  return starts[cell] === NULL_CELL ? 'null' : input.bytes.toString('utf8', starts[cell], ends[cell]);
}

function canonical(json: string, { type }: Column): string {
  if (/^(-?[1-9]\d*|"[^\\]*")$/.test(json) && type !== 'float') return json;
  return stringify(parse(json, undefined, (digits) => new LosslessNumber(byValue(digits, type)))) as string;
}

function byValue(digits: string, type: Column['type']): string {
  const isDouble = type === 'float' && Number.isFinite(Number(digits));
  return isDouble ? String(Number(digits)) : new PlainDecimal(digits).toString();
}

/** Where the canonical form of a value ends if it is a prefix of its spelling, as most are. Otherwise -1. */
function endOfPlain(bytes: Buffer, start: number, end: number, { type }: Column): number {
  const first = bytes[start]!;
  if (first === QUOTE) {
    for (let at = start; at < end; at++) if (bytes[at] === BACKSLASH && bytes[++at] !== QUOTE) return -1;
    return end;
  }
  if (first > NINE) return bytes[end - 1] === LOWER_E ? end : -1;
  if (type === 'float' || (first === MINUS && bytes[start + 1] === ZERO)) return -1;
  let point = end;
  for (let at = start; at < end; at++) {
    if (bytes[at] === POINT) point = at;
    else if (bytes[at] === LOWER_E || bytes[at] === UPPER_E) return -1;
  }
  let last = end;
  while (last > point && (bytes[last - 1] === ZERO || bytes[last - 1] === POINT)) last--;
  return last;
}

/** Two multiplicative lanes. It guards against accidents, not against someone who seeks a collision. */
function hashOf(cells: Cells, columns: Column[]): number {
  let low = 0x811c9dc5 | 0;
  let high = 0x2545f491;
  for (let cell = 0; cell < columns.length; cell++) {
    let bytes = cells.input.bytes;
    let at = cells.starts[cell]!;
    let end = at === NULL_CELL ? at : endOfPlain(bytes, at, cells.ends[cell]!, columns[cell]!);
    if (at !== NULL_CELL && end < 0) {
      bytes = Buffer.from(canonical(textOf(cells, cell), columns[cell]!));
      [at, end] = [0, bytes.length];
    }
    // One step past the value mixes in a separator that no byte equals.
    for (; at <= end; at++) {
      const byte = at < end ? bytes[at]! : 0x100;
      low = Math.imul(low ^ byte, 0x01000193);
      low ^= low >>> 13;
      high = Math.imul(high ^ byte, 0x5bd1e995);
      high ^= high >>> 15;
    }
  }
  return (high >>> 12) * 2 ** 32 + (low >>> 0);
}
