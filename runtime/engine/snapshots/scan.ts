import { hash } from 'node:crypto';
import { type Cells, NULL_CELL, type RowSink } from '../../formats/decode/cells.js';
import { isBlank } from '../../formats/decode/json-lines.js';
import { textOf } from '../../formats/decode/json-scan.js';
import { inputOf, Literal, Output, roomFor } from '../../formats/encode/output.js';
import { inWorkspace } from '../../formats/workspace/workspace.js';
import { Stalled } from '../../model/errors.js';
import { bufferOf, linesOf } from '../../model/payload.js';
import type { SnapshotRows, SourceTable } from '../../model/source.js';
import { decode, textOfRows } from '../../transform/decoding.js';
import type { TablePlan } from '../../transform/job.js';
import { columnsReadBy } from '../../transform/plan.js';
import { type Template, templateOf } from '../../transform/template.js';
import { END_OF_CELL, Entry } from './entries.js';
import { type Hash, hashBytes } from './hash.js';

export interface Judge {
  /** Whether this read has shown the key already. */
  hasSeen(key: Hash): boolean;
  /** Whether to pass the row on. */
  picks(entry: Entry, isDelete: boolean, scan: Scan): boolean;
}

/** A cell that records depend on. No other is hashed, so that nothing of an excluded column reaches the store. */
interface Used {
  cell: number;
  seed: Hash;
  /** Set if the cell is published: its column's name. */
  label?: Literal;
}

/** Hashes the key and the content of each row of one shape of a table, and picks the rows that a judge wants. */
export class Scan implements RowSink {
  /** The table as its rows have it, without a derived key. */
  private readonly given: SourceTable;
  private readonly used: Used[];
  private readonly keyCells: number[];
  private readonly key = new Output(256);
  private readonly entry = new Entry(this.key);
  private readonly scratch = new Output(256);
  private readonly cellHash: Hash = { low: 0, high: 0 };
  private readonly secret: Literal;
  private cells!: Cells;
  private row = 0;
  private picked: number[] = [];
  private derivedKeys: string[] = [];

  private constructor(
    { table, schema, hashKey }: TablePlan,
    private readonly template: Template,
    readByExpressions: string[],
    private readonly judge: Judge,
  ) {
    const shift = table.derivesKey ? 1 : 0;
    this.given = { ...table, columns: table.columns.slice(shift) };
    this.keyCells = table.key.map((name) => this.given.columns.findIndex((column) => column.name === name));
    // Without the hash key, nobody can test a guess at a hashed value against a row's hash or its derived key.
    const secret = schema.columns.some(({ hashed }) => hashed) ? hashKey! : '';
    this.secret = new Literal(secret);
    const published = new Set(template.layout.columns.map(({ cell }) => cell - shift));
    const read = new Set(readByExpressions);
    this.used = this.given.columns.flatMap(({ name, type, array, scale }, cell) => {
      if (!published.has(cell) && !read.has(name)) return [];
      const { view } = inputOf(hash('sha256', JSON.stringify([secret, name, type, array, scale]), 'buffer'));
      const seed = { low: view.getInt32(0), high: view.getInt32(4) };
      return { cell, seed, label: published.has(cell) ? new Literal(JSON.stringify(name)) : undefined };
    });
  }

  static async of(plan: TablePlan, format: SnapshotRows['format'], judge: Judge): Promise<Scan> {
    return new Scan(plan, await templateOf(plan, format), await columnsReadBy(plan.transforms), judge);
  }

  /** The rows that the judge picks, if any. */
  pick(rows: SnapshotRows): SnapshotRows | undefined {
    [this.row, this.picked, this.derivedKeys] = [0, [], []];
    this.entry.isJson = rows.format === 'json';
    const needs = { text: textOfRows(rows), columns: this.given.columns.length };
    inWorkspace(needs, (space) => decode(rows, space, this.given, this));
    if (this.picked.length === this.row && !this.given.derivesKey) return this.row > 0 ? rows : undefined;
    return this.picked.length > 0 ? only(rows, this.picked, this.derivedKeys) : undefined;
  }

  /** The current row's key as `Loader.fetch` takes it. */
  keyTexts(): string[] {
    const { scratch, cells } = this;
    if (this.given.derivesKey) return this.entry.cells();
    return this.keyCells.map((cell) => {
      scratch.length = 0;
      scratch.reserve(roomFor(cells.ends[cell]! - cells.starts[cell]!));
      this.template.encoders[cell]!(scratch, cells.input, cells.starts[cell]!, cells.ends[cell]!);
      return textOf(scratch.bytes.toString('utf8', 0, scratch.length));
    });
  }

  upsert(cells: Cells): void {
    const { used, cellHash } = this;
    const { input, starts, ends } = cells;
    // A sum, in which NULL counts for nothing, does not change when columns are reordered or an empty one is added.
    let [low, high] = [0, 0];
    for (let at = 0; at < used.length; at++) {
      const { cell, seed } = used[at]!;
      if (starts[cell] === NULL_CELL) continue;
      hashBytes(input, starts[cell]!, ends[cell]!, seed, cellHash);
      low = (low + cellHash.low) | 0;
      high = (high + cellHash.high) | 0;
    }
    this.entry.rowHash.low = low;
    this.entry.rowHash.high = high;
    this.offer(cells, false);
  }

  delete(cells: Cells): void {
    this.offer(cells, true);
  }

  deleteOldKey(): void {}
  setTimestamp(): void {}
  setVariation(): void {}

  private offer(cells: Cells, isDelete: boolean): void {
    this.cells = cells;
    const derived = this.given.derivesKey ? this.deriveKey(cells) : this.takeKey(cells);
    if (this.judge.picks(this.entry, isDelete, this)) {
      this.picked.push(this.row);
      if (derived) this.derivedKeys.push(derived);
    }
    this.row++;
  }

  private takeKey(cells: Cells): undefined {
    const { key, keyCells, given } = this;
    key.length = 0;
    for (const cell of keyCells) {
      if (cells.starts[cell] === NULL_CELL) {
        const cause = `The key column ${given.columns[cell]!.name} of ${given.name} is NULL in some row.`;
        throw new Stalled('NoUsableKey', `${cause} Correct that row, or choose another key.`);
      }
      append(key, cells, cell);
    }
    this.entry.end = key.length;
    this.entry.hashKey();
  }

  /** A digest of the published cells, and the first place among equal rows that this read has not given out. */
  private deriveKey(cells: Cells): string {
    const { scratch, key, entry } = this;
    scratch.length = 0;
    scratch.literal(this.secret);
    for (const { cell, label } of this.used) {
      if (!label || cells.starts[cell] === NULL_CELL) continue;
      scratch.literal(label);
      append(scratch, cells, cell);
    }
    const content = hash('sha256', scratch.bytes.subarray(0, scratch.length), 'hex').slice(0, 32);
    const isTaken = (place: number): boolean => {
      key.length = 0;
      key.text(`${content}-${place}`);
      key.bytes[key.length] = END_OF_CELL;
      entry.end = key.length + 1;
      entry.hashKey();
      return this.judge.hasSeen(entry.keyHash);
    };
    let [taken, free] = [0, 1];
    while (isTaken(free)) [taken, free] = [free, 2 * free];
    while (free - taken > 1) {
      const middle = (taken + free) >>> 1;
      if (isTaken(middle)) taken = middle;
      else free = middle;
    }
    if (free > 1) isTaken(free);
    return `${content}-${free}`;
  }
}

function append(out: Output, { input, starts, ends }: Cells, cell: number): void {
  out.reserve(ends[cell]! - starts[cell]! + 1);
  out.copy(input, starts[cell]!, ends[cell]!);
  out.bytes[out.length++] = END_OF_CELL;
}

/** The rows at these indexes, each led by its derived key if there are any. */
function only(rows: SnapshotRows, picked: number[], keys: string[]): SnapshotRows {
  const count = picked.length;
  if (rows.format === 'values') {
    const deletes = new Set(rows.deletes);
    return {
      ...rows,
      count,
      rows: picked.map((row, at) => (keys.length > 0 ? [keys[at]!, ...rows.rows[row]!] : rows.rows[row]!)),
      deletes: picked.flatMap((row, at) => (deletes.has(row) ? at : [])),
    };
  }
  const out = new Output(Math.ceil((rows.bytes.length * count) / rows.count));
  let [row, next] = [0, 0];
  for (const line of linesOf(bufferOf(rows.bytes))) {
    if ((rows.format === 'json' && isBlank(line)) || row++ !== picked[next]) continue;
    if (keys.length > 0) out.text(`${keys[next]}\t`);
    out.reserve(line.length);
    out.length += line.copy(out.bytes, out.length);
    if (++next === count) break;
  }
  return { ...rows, count, bytes: out.bytes.subarray(0, out.length) };
}
