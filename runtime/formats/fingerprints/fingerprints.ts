import { Decimal } from 'decimal.js';
import { LosslessNumber, parse, stringify } from 'lossless-json';
import { BACKSLASH, CLOSE_BRACE, MINUS, NINE, OPEN_BRACE, QUOTE } from '../ascii.js';
import { Cells, NULL_CELL } from '../decode/cells.js';
import { ObjectReader, skipSpace } from '../decode/json-scan.js';
import { inputOf } from '../encode/output.js';
import { SEALED } from '../records/pseudonyms.js';
import { Stalled } from '../../model/errors.js';
import type { Column, ObjectSchema } from '../../model/schema.js';

/** All that a comparison keeps of a record. */
export interface Fingerprint {
  /** A JSON array, equal for keys of equal value. */
  key: string;
  /** The same with the record's own digits. Some readers tell `1` from `1.00`, so a delete must keep them. */
  spelledKey: string;
  /** The key as the source's record spells it, where the destination stores it otherwise. */
  sourceKey?: string;
  /** The clear key, sealed, where the records' is hashed. */
  sealedKey?: string;
  /** 52 bits over the columns, or null for a delete. */
  hash: number | null;
  variation: number;
}

/** Written without an exponent as far as PostgreSQL's numeric reaches. */
const PlainDecimal = Decimal.clone({ toExpNeg: -16_384, toExpPos: 131_072 });

const [POINT, ZERO, LOWER_E, UPPER_E, LOWER_T] = Buffer.from('.0eEt');

/**
 * Records that hold the same values get the same hash, however they were written: in any order of properties, with
 * or without their nulls, `12.5` or `12.50`, `"é"` or `"\u00e9"`.
 */
export class Fingerprints {
  private readonly reader: ObjectReader;
  private readonly keyCells: number[];

  constructor(
    private readonly schema: ObjectSchema,
    private readonly hasSealedKeys = false,
  ) {
    const { columns, key, recordFields } = schema;
    const names = columns.map(({ name }) => name);
    const { variation, timestamp, deleted } = recordFields;
    this.reader = new ObjectReader([...names, variation, timestamp, deleted, ...(hasSealedKeys ? [SEALED] : [])]);
    this.keyCells = key.map((name) => names.indexOf(name));
  }

  *of(ndjson: Buffer): Generator<Fingerprint> {
    const cells = new Cells(inputOf(ndjson), this.schema.columns.length + 4);
    let escape = ndjson.indexOf(BACKSLASH);
    for (let at = skipSpace(ndjson, 0); at < ndjson.length; at = skipSpace(ndjson, at)) {
      const opens = ndjson[at] === OPEN_BRACE;
      cells.clear();
      try {
        at = this.reader.read(cells, at);
        if (!opens || ndjson[at - 1] !== CLOSE_BRACE) throw new SyntaxError();
        const hasEscapes = escape >= 0 && escape < at;
        if (hasEscapes) escape = ndjson.indexOf(BACKSLASH, at);
        yield this.fingerprint(cells, hasEscapes);
      } catch {
        throw new Stalled(
          'UnreadableRecord',
          `${this.schema.object} holds a line that is not a JSON object. Remove it.`,
        );
      }
    }
  }

  private fingerprint(cells: Cells, hasEscapes: boolean): Fingerprint {
    const { columns } = this.schema;
    let [key, spelled] = ['', ''];
    for (const cell of this.keyCells) {
      const json = textOf(cells, cell);
      const value = canonical(json, columns[cell]!);
      key += `${key && ','}${value}`;
      spelled += `${spelled && ','}${json.charCodeAt(0) === QUOTE ? value : json}`;
    }
    const deleted = cells.starts[columns.length + 2]!;
    const bracketed = `[${key}]`;
    return {
      key: bracketed,
      spelledKey: spelled === key ? bracketed : `[${spelled}]`,
      hash: deleted !== NULL_CELL && cells.input.bytes[deleted] === LOWER_T ? null : hashOf(cells, columns, hasEscapes),
      variation: variationOf(cells, columns.length),
      sealedKey: this.hasSealedKeys ? textOf(cells, columns.length + 3).slice(1, -1) : undefined,
    };
  }
}

function textOf({ input, starts, ends }: Cells, cell: number): string {
  return starts[cell] === NULL_CELL ? 'null' : input.bytes.toString('utf8', starts[cell], ends[cell]);
}

function variationOf(cells: Cells, cell: number): number {
  const { bytes } = cells.input;
  let value = 0;
  for (let at = cells.starts[cell]!; at !== NULL_CELL && at < cells.ends[cell]!; at++) {
    value = value * 10 + (bytes[at]! - ZERO!);
    if (bytes[at]! < ZERO! || bytes[at]! > NINE || value > Number.MAX_SAFE_INTEGER)
      return Number(textOf(cells, cell)) || 0;
  }
  return value;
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
function endOfPlain(bytes: Buffer, start: number, end: number, { type }: Column, hasEscapes: boolean): number {
  const first = bytes[start]!;
  if (first === QUOTE) {
    for (let at = start; hasEscapes && at < end; at++) if (bytes[at] === BACKSLASH && bytes[++at] !== QUOTE) return -1;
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
function hashOf(cells: Cells, columns: Column[], hasEscapes: boolean): number {
  let low = 0x811c9dc5 | 0;
  let high = 0x2545f491;
  for (let cell = 0; cell < columns.length; cell++) {
    let { input } = cells;
    let at = cells.starts[cell]!;
    let end = at === NULL_CELL ? at : endOfPlain(input.bytes, at, cells.ends[cell]!, columns[cell]!, hasEscapes);
    if (at !== NULL_CELL && end < 0) {
      input = inputOf(Buffer.from(canonical(textOf(cells, cell), columns[cell]!)));
      [at, end] = [0, input.bytes.length];
    }
    for (; at <= end; at += 4) {
      const word = at + 4 <= end ? input.view.getInt32(at, true) : lastWord(input.bytes, at, end);
      low = Math.imul(low ^ word, 0x9e3779b1);
      low = Math.imul(low ^ (low >>> 16), 0x85ebca6b);
      low ^= low >>> 13;
      high = Math.imul(high ^ word, 0x5bd1e995);
      high = Math.imul(high ^ (high >>> 15), 0xc2b2ae35);
      high ^= high >>> 16;
    }
  }
  return (high >>> 12) * 2 ** 32 + (low >>> 0);
}

/** Up to three bytes, filled up with one that UTF-8 never holds, so that it also marks where the value ends. */
function lastWord(bytes: Buffer, start: number, end: number): number {
  let word = -1;
  for (let at = end - 1; at >= start; at--) word = (word << 8) | bytes[at]!;
  return word;
}
