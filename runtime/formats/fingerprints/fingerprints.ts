import { isUtf8 } from 'node:buffer';
import { Decimal } from 'decimal.js';
import { LosslessNumber, parse, stringify } from 'lossless-json';
import { Stalled } from '../../model/errors.js';
import type { Column, ObjectSchema } from '../../model/schema.js';
import { BACKSLASH, CLOSE_BRACE, codeOf, NINE, OPEN_BRACE, QUOTE } from '../ascii.js';
import { Cells, NULL_CELL } from '../decode/cells.js';
import { skipSpace } from '../decode/json-scan.js';
import { ObjectReader } from '../decode/object-reader.js';
import { SEALED } from '../records/pseudonyms.js';
import { Kind } from '../workspace/assembly/base/kinds.js';
import { inWorkspace, type Workspace } from '../workspace/workspace.js';
import { type Packed, FingerprintPacker } from './packed.js';

/** Written without an exponent as far as PostgreSQL's numeric reaches. */
const PlainDecimal = Decimal.clone({ toExpNeg: -16_384, toExpPos: 131_072 });

const [ZERO, LOWER_T] = [codeOf('0'), codeOf('t')];
const HASH_LIMIT = 2 ** 52;

/**
 * The fingerprint of each line. Records that hold the same values get the same hash, however they were written: in any
 * order of properties, with or without their nulls, `12.5` or `12.50`, `"é"` or `"\u00e9"`.
 */
export function fingerprintsOf(ndjson: Uint8Array, schema: ObjectSchema, hasSealedKeys = false): Packed {
  return inWorkspace({ text: [ndjson], columns: schema.columns.length }, (space) => {
    try {
      return new Fingerprinter(space, schema, hasSealedKeys).readAll();
    } catch {
      throw new Stalled('UnreadableRecord', `${schema.object} holds a line that is not a JSON object. Remove it.`);
    }
  });
}

class Fingerprinter {
  private readonly packer = new FingerprintPacker();
  private readonly columns: Column[];
  private readonly reader: ObjectReader;
  private readonly cells: Cells;
  private readonly keyCells: number[];
  private readonly table: number;
  private readonly mayCopyKeys: boolean;

  constructor(
    private readonly space: Workspace,
    { columns, key, recordFields: { variation, timestamp, deleted } }: ObjectSchema,
    private readonly hasSealedKeys: boolean,
  ) {
    const names = columns.map(({ name }) => name);
    this.columns = columns;
    this.reader = new ObjectReader(space, [
      ...names,
      variation,
      timestamp,
      deleted,
      ...(hasSealedKeys ? [SEALED] : []),
    ]);
    this.cells = new Cells(space, columns.length + 4);
    this.keyCells = key.map((name) => names.indexOf(name));
    this.table = space.table(columns.map(({ type }) => ({ kind: type === 'float' ? Kind.Float : Kind.Other })));
    const hasFloatKey = this.keyCells.some((cell) => columns[cell]!.type === 'float');
    this.mayCopyKeys = !hasSealedKeys && !hasFloatKey && isUtf8(space.bytes);
  }

  readAll(): Packed {
    const { bytes } = this.space;
    for (let at = skipSpace(bytes, 0); at < bytes.length; at = skipSpace(bytes, at)) {
      const opens = bytes[at] === OPEN_BRACE;
      this.cells.clear();
      at = this.reader.read(this.cells, at);
      if (!opens || bytes[at - 1] !== CLOSE_BRACE) throw new SyntaxError();
      this.add();
    }
    return this.packer.take();
  }

  private add(): void {
    const { cells, columns, keyCells, packer } = this;
    const hash = this.space.bytes[cells.starts[columns.length + 2]!] === LOWER_T ? null : this.hash();
    const variation = this.variation();
    if (this.mayCopyKeys && keyCells.every(this.isCanonical)) return packer.addCells(cells, keyCells, hash, variation);
    const spellings = keyCells.map((cell) => textOf(cells, cell));
    const values = spellings.map((json, at) => canonical(json, columns[keyCells[at]!]!));
    packer.add({
      key: `[${values.join()}]`,
      spelledKey: `[${spellings.map((json, at) => (json.startsWith('"') ? values[at] : json)).join()}]`,
      sealedKey: this.hasSealedKeys ? textOf(cells, columns.length + 3).slice(1, -1) : undefined,
      hash,
      variation,
    });
  }

  /** True for a string without escapes and for a whole number above zero, as most keys are. */
  private readonly isCanonical = (cell: number): boolean => {
    const { bytes } = this.space;
    const start = this.cells.starts[cell]!;
    const end = this.cells.ends[cell]!;
    if (start === NULL_CELL || start === end || bytes[start] === ZERO) return false;
    const isString = bytes[start] === QUOTE;
    for (let at = start; at < end; at++)
      if (isString ? bytes[at] === BACKSLASH : bytes[at]! < ZERO || bytes[at]! > NINE) return false;
    return true;
  };

  /** The sum of the hashes of the cells in their canonical forms. */
  private hash(): number {
    const { cells, columns, table } = this;
    const { routines, results } = this.space;
    let sum = 0;
    for (let cell = 0; ; cell++) {
      sum = added(sum, routines.hashCells(table, cell, columns.length, cells.starts.byteOffset, cells.ends.byteOffset));
      cell = results[0]!;
      if (cell === columns.length) return sum;
      sum = added(sum, hashOf(canonical(textOf(cells, cell), columns[cell]!), cell));
    }
  }

  private variation(): number {
    const cell = this.columns.length;
    const start = this.cells.starts[cell]!;
    if (start === NULL_CELL) return 0;
    return this.space.routines.wholeAt(start, this.cells.ends[cell]!) || Number(textOf(this.cells, cell)) || 0;
  }
}

const added = (a: number, b: number): number => (a + b < HASH_LIMIT ? a + b : a + b - HASH_LIMIT);

function hashOf(json: string, cell: number): number {
  return inWorkspace({ text: [Buffer.from(json)] }, ({ routines, bytes }) => routines.hashText(cell, bytes.length));
}

const textOf = (cells: Cells, cell: number): string => cells.textAt(cell) ?? 'null';

function canonical(json: string, { type }: Column): string {
  if (/^(-?[1-9]\d*|"[^\\]*")$/.test(json) && type !== 'float') return json;
  return stringify(parse(json, undefined, (digits) => new LosslessNumber(byValue(digits, type)))) as string;
}

function byValue(digits: string, type: Column['type']): string {
  const isDouble = type === 'float' && Number.isFinite(Number(digits));
  return isDouble ? String(Number(digits)) : new PlainDecimal(digits).toString();
}
