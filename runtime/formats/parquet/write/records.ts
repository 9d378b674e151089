import type { Piece } from '../../../model/payload.js';
import { release } from '../../../model/release.js';
import type { Column } from '../../../model/schema.js';
import { codeOf } from '../../ascii.js';
import { Cells, NULL_CELL } from '../../decode/cells.js';
import { ObjectReader, skipSpace } from '../../decode/json-scan.js';
import { inputOf, Output } from '../../encode/output.js';
import { inflated } from '../../records/inflate.js';
import { rescuedText } from '../../records/rescue.js';
import { bufferOf, type Field, type RowGroup } from '../columns/fields.js';
import { ChunkWriter, groupOf } from './chunk.js';
import { type Converter, converterOf } from './convert.js';

/** A field, and what fills it: the column at this index, the values that do not fit the others, or nothing. */
export interface Target {
  field: Field;
  from?: number | 'Rescued';
  isKey?: boolean;
}

export interface Encoding {
  /** Whole lines, deflated or not. */
  ndjson: (Piece | Uint8Array)[];
  /** The properties to read. The last is the deleted flag. */
  columns: Column[];
  targets: Target[];
  /** If set, deletes go into a row group of their own, with these fields. */
  deleteTargets?: Target[];
  compressed: boolean;
}

export interface Encoded {
  rows: RowGroup;
  deletes?: RowGroup;
  rescued: number;
  /** The records that were left out, since a key column cannot hold their value. */
  strays: { line: string; column: string; isDelete: boolean }[];
}

const LOWER_T = codeOf('t');

export function encodeRecords({ ndjson, columns, targets, deleteTargets, compressed }: Encoding): Encoded {
  const reader = new ObjectReader(columns.map(({ name }) => name));
  const bytes = ndjson.reduce((sum, part) => sum + (part instanceof Uint8Array ? part.length : part.bytes), 0);
  const rows = new GroupWriter(columns, targets, compressed, Math.ceil(bytes / columns.length));
  const deletes = deleteTargets && new GroupWriter(columns, deleteTargets, compressed);
  const strays: Encoded['strays'] = [];
  for (const part of ndjson) {
    const lines = part instanceof Uint8Array ? bufferOf(part) : inflated([part]);
    const cells = new Cells(inputOf(lines), columns.length);
    for (let start = 0, end; start < lines.length; start = skipSpace(lines, end)) {
      cells.clear();
      end = reader.read(cells, start);
      const isDelete = lines[cells.starts[columns.length - 1]!] === LOWER_T;
      const writer = (isDelete && deletes) || rows;
      const column = writer.unfitKeyIn(cells);
      if (column === undefined) writer.add(cells);
      else strays.push({ line: `${lines.toString('utf8', start, end)}\n`, column, isDelete });
    }
    if (!(part instanceof Uint8Array)) release(lines);
  }
  return { rows: rows.finish(), deletes: deletes?.finish(), rescued: rows.rescued, strays };
}

interface Filler extends Converter {
  cell: number;
  chunk: ChunkWriter;
  target: Target;
}

class GroupWriter {
  rescued = 0;
  private rows = 0;
  private readonly chunks: ChunkWriter[];
  private readonly fillers: Filler[];
  private readonly keys: Filler[];
  private readonly unfilled: ChunkWriter[];
  private readonly rescue?: ChunkWriter;
  private readonly trial = new Output(256);

  constructor(
    private readonly columns: Column[],
    targets: Target[],
    compressed: boolean,
    bytesPerColumn?: number,
  ) {
    this.chunks = targets.map(({ field }) => new ChunkWriter(field, compressed, bytesPerColumn));
    this.fillers = targets.flatMap((target, at) => {
      const { from: cell, field, isKey } = target;
      if (typeof cell !== 'number') return [];
      const { parse, convert } = converterOf(columns[cell]!, field.type, isKey);
      return { parse, convert, cell, chunk: this.chunks[at]!, target };
    });
    this.keys = this.fillers.filter(({ target }) => target.isKey || target.field.required);
    this.unfilled = this.chunks.filter((_, at) => targets[at]!.from === undefined);
    this.rescue = this.chunks.find((_, at) => targets[at]!.from === 'Rescued');
  }

  /** A key is never rescued, so it is tried before anything of its row is written. */
  unfitKeyIn({ input, starts, ends }: Cells): string | undefined {
    for (const { parse, convert, cell, target } of this.keys) {
      const start = starts[cell]!;
      this.trial.length = 0;
      const fits =
        start === NULL_CELL
          ? !target.field.required
          : parse(this.trial, input, start, ends[cell]!) ||
            convert(input.bytes.toString('utf8', start, ends[cell])).isExact;
      if (!fits) return target.field.name;
    }
    return undefined;
  }

  add({ input, starts, ends }: Cells): void {
    let misfits: [Column, string][] | undefined;
    for (const { parse, convert, cell, chunk, target } of this.fillers) {
      const start = starts[cell]!;
      if (start === NULL_CELL) chunk.add(null);
      else if (parse(chunk.values, input, start, ends[cell]!)) chunk.added();
      else {
        const json = input.bytes.toString('utf8', start, ends[cell]);
        const { value, isExact } = convert(json);
        chunk.add(value);
        if (!isExact) (misfits ??= []).push([{ ...this.columns[cell]!, name: target.field.name }, json]);
      }
    }
    for (const chunk of this.unfilled) chunk.add(null);
    this.rescue?.add(misfits ? Buffer.from(rescuedText(misfits)) : null);
    if (misfits) this.rescued++;
    this.rows++;
  }

  finish(): RowGroup {
    return groupOf(
      this.rows,
      this.chunks.map((chunk) => chunk.finish()),
    );
  }
}
