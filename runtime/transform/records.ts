import { isUtf8 } from 'node:buffer';
import { OPEN_BRACE } from '../formats/ascii.js';
import { type Cells, invalidText, NULL_CELL, type RowSink } from '../formats/decode/cells.js';
import { encodeJson, quote } from '../formats/encode/json.js';
import { Literal, Output, roomFor } from '../formats/encode/output.js';
import { decodeWtf8, encodeWtf8, escapeFlaws, OVERSIZED } from '../formats/flaws.js';
import { SEALED } from '../formats/records/pseudonyms.js';
import type { Workspace } from '../formats/workspace/workspace.js';
import { SluiceError } from '../model/errors.js';
import { type CellReader, CONSTANT_CELL } from '../model/fields.js';
import { MAX_RECORD_BYTES, rowTooLarge, valueTooLarge } from '../model/limits.js';
import type { Job, JobResult } from './job.js';
import { Pieces } from './pieces.js';
import type { Form, Template } from './template.js';
import { UsualProperties } from './usual-properties.js';

const NULL = new Literal('null');
const OVERSIZED_BYTES = encodeWtf8(OVERSIZED);
const LISTED_KEYS = 10;

/** Turns the rows of one job into records. */
export class Records implements RowSink {
  private readonly usual: UsualProperties;
  private readonly published: Pieces;
  private failed?: { pieces: Pieces; reason: string; message: string };
  private readonly failedKeys: string[] = [];
  private deletes = 0;
  private rows = 0;
  /** The digits of the rows' variation, unless each row counts on from the job's. */
  private readonly variation = new Output(32);
  private readonly readAt: string;
  private readonly timestamp = new Output(64);
  private readonly scratch = new Output(256);
  private readonly sealsKeys: boolean;
  /** Set if rows need filters, calculated fields or sealed keys. */
  private readonly hasExtras: boolean;
  private current!: Cells;

  constructor(
    private readonly job: Job,
    private readonly template: Template,
    space: Workspace,
  ) {
    this.usual = new UsualProperties(space, template.row);
    this.published = new Pieces(job, this.usual.out);
    if (job.kind === 'load') this.setVariation(String(job.variation));
    this.readAt = `"${new Date(job.readAt).toISOString().replace('Z', '000Z')}"`;
    this.setTimestamp(undefined);
    this.sealsKeys = job.forComparison === true && template.layout.key.some(({ column }) => column.hashed);
    this.hasExtras = template.layout.filters.length + template.calculated.length > 0 || this.sealsKeys;
  }

  setTimestamp(json = this.readAt): void {
    const { scratch, timestamp } = this;
    scratch.length = timestamp.length = 0;
    scratch.text(json);
    timestamp.reserve(roomFor(scratch.length));
    encodeJson(timestamp, scratch, 0, scratch.length);
  }

  setVariation(digits: string): void {
    this.variation.length = 0;
    this.variation.text(digits);
  }

  upsert(cells: Cells): void {
    const { published, template } = this;
    const start = published.out.length;
    try {
      if (this.hasExtras) this.transform(cells);
      else this.endRecord(published, this.beginRow(published, template.row, cells), false);
    } catch (error) {
      published.out.length = start;
      this.setAside(cells, error);
    }
    this.rows++;
  }

  delete(cells: Cells): void {
    this.writeDelete(cells, 1);
    this.rows++;
  }

  deleteOldKey(cells: Cells): void {
    this.writeDelete(cells, 0);
  }

  finish(): JobResult {
    const detail = this.failedKeys.join('\n') || undefined;
    const failed = this.failed && { ...this.failed, pieces: this.failed.pieces.finish(), detail };
    return { pieces: this.published.finish(), deletes: this.deletes, ...(failed && { failed }) };
  }

  private transform(cells: Cells): void {
    const { published, template } = this;
    const { out } = published;
    this.current = cells;
    if (template.layout.filters.every((filter) => filter.evaluate(this.read) === 'true')) {
      const start = this.beginRow(published, template.row, cells);
      for (const { prefix, expression } of template.calculated) {
        out.literal(prefix);
        out.text(expression.evaluate(this.read));
      }
      if (this.sealsKeys) this.seal(published, cells);
      this.endRecord(published, start, false);
    } else if (this.job.kind === 'changes' && template.key) {
      this.writeDelete(cells, 1);
    }
  }

  /** Keeps a row that cannot be published, so that it holds up no other. */
  private setAside(cells: Cells, error: unknown): void {
    if (!(error instanceof SluiceError)) throw error;
    const { reason, message } = error;
    const { failed, failedKey } = this.template;
    const { pieces } = (this.failed ??= {
      pieces: new Pieces({ forComparison: this.job.forComparison }),
      reason,
      message,
    });
    if (failedKey && this.failedKeys.length <= LISTED_KEYS) {
      const isListed = this.failedKeys.length < LISTED_KEYS;
      this.failedKeys.push(isListed ? `{${this.propertiesOf(failedKey, cells).slice(1)}}` : 'and more');
    }
    if (reason === 'ExpressionFailed' && this.keepWhole(pieces, failed, cells)) return;
    if (!failedKey) throw error;
    const start = pieces.out.length;
    pieces.out.text(this.propertiesOf(failedKey, cells));
    this.seal(pieces, cells);
    this.endRecord(pieces, start, false);
  }

  /** Returns false, having written nothing, if the row is too large or flawed and its key can be kept instead. */
  private keepWhole(pieces: Pieces, form: Form, cells: Cells): boolean {
    const start = pieces.out.length;
    try {
      this.beginRow(pieces, form, cells);
      this.seal(pieces, cells);
      this.endRecord(pieces, start, false);
      return true;
    } catch (error) {
      if (!(error instanceof SluiceError) || !this.template.failedKey) throw error;
      pieces.out.length = start;
      return false;
    }
  }

  /** Adds the encrypted clear values of hashed columns, which are needed to read or transform the row again. */
  private seal({ out }: Pieces, cells: Cells): void {
    const { sealing } = this.template;
    if (!sealing) return;
    out.text(`,"${SEALED}":"${sealing.pseudonyms.seal(`{${this.propertiesOf(sealing.form, cells).slice(1)}}`)}"`);
  }

  /** The beginning of a record, with escapes for its flaws. */
  private propertiesOf(form: Form, cells: Cells): string {
    const { scratch } = this;
    scratch.length = 0;
    this.beginRecord({ out: scratch }, form, cells);
    return escapeFlaws(decodeWtf8(scratch.bytes.subarray(0, scratch.length)));
  }

  /** Expressions see a cell as records show it, whatever the source. */
  private readonly read: CellReader = (cell) => {
    if (cell === CONSTANT_CELL) return quote(this.job.plan.table.constant!.value);
    const { scratch, current } = this;
    const start = current.starts[cell]!;
    if (start === NULL_CELL) return null;
    const end = current.ends[cell]!;
    if (end - start > MAX_RECORD_BYTES) throw rowTooLarge(this.job.plan.table.name);
    if (current.suspect && isFlawed(current, cell)) throw this.faultOf(current, cell);
    scratch.length = 0;
    scratch.reserve(roomFor(end - start));
    this.template.encoders[cell]!(scratch, current.input, start, end);
    return scratch.bytes.toString('utf8', 0, scratch.length);
  };

  private writeDelete(cells: Cells, step: 0 | 1): void {
    const { published, template } = this;
    const form = template.key ?? template.row;
    // No row with a flawed key was ever published.
    if (cells.suspect && form.slots.some(({ cell }) => isFlawed(cells, cell))) return;
    this.endRecord(published, this.beginRecord(published, form, cells), true, step);
    this.deletes++;
  }

  private faultOf(cells: Cells, cell: number): SluiceError {
    const { table } = this.job.plan;
    const { name } = table.columns[cell]!;
    return bytesOf(cells, cell).equals(OVERSIZED_BYTES) ? valueTooLarge(table.name, name) : invalidText(table, name);
  }

  /** As `beginRecord`, but throws for a flawed cell. */
  private beginRow(pieces: Pieces, form: Form, cells: Cells): number {
    if (cells.suspect) for (const { cell } of form.slots) if (isFlawed(cells, cell)) throw this.faultOf(cells, cell);
    return this.beginRecord(pieces, form, cells);
  }

  /** Returns where the record starts. */
  private beginRecord({ out }: Pick<Pieces, 'out'>, form: Form, cells: Cells): number {
    const { head, slots } = form;
    const { input, starts, ends } = cells;
    const recordStart = out.length;
    out.literal(head);
    for (let slot = 0; slot < slots.length; slot++) {
      if (form === this.usual.form && slots[slot]!.encode.kind) slot = this.usual.write(out, cells, slot);
      if (slot === slots.length) break;
      const { prefix, cell, encode } = slots[slot]!;
      const start = starts[cell]!;
      const end = ends[cell]!;
      out.literal(prefix);
      if (start === NULL_CELL) {
        out.literal(NULL);
      } else {
        // No cell shrinks to less than half, so an oversized one is refused before memory is spent on it.
        if (out.length - recordStart + (end - start) / 2 > MAX_RECORD_BYTES)
          throw rowTooLarge(this.job.plan.table.name);
        out.reserve(roomFor(end - start));
        encode(out, input, start, end);
      }
    }
    return recordStart;
  }

  private endRecord(pieces: Pieces, start: number, deleted: boolean, step: 0 | 1 = 1): void {
    const { job, template, variation, timestamp } = this;
    const { out } = pieces;
    out.literal(template.variationPrefix);
    if (variation.length > 0) out.append(variation, variation.length);
    else out.integer(job.variation + 2 * this.rows + step);
    out.literal(template.timestampPrefix);
    out.append(timestamp, timestamp.length);
    out.literal(deleted ? template.deleteEnd : template.upsertEnd);
    // In place of the first property's comma.
    out.bytes[start] = OPEN_BRACE;
    if (out.length - start > MAX_RECORD_BYTES) throw rowTooLarge(job.plan.table.name);
    pieces.endRecord(start);
  }
}

function bytesOf({ input, starts, ends }: Cells, cell: number): Buffer {
  return input.bytes.subarray(starts[cell], ends[cell]);
}

function isFlawed(cells: Cells, cell: number): boolean {
  return cells.starts[cell] !== NULL_CELL && !isUtf8(bytesOf(cells, cell));
}
