import { isAscii } from 'node:buffer';
import { NULL_CELL } from '../../../formats/decode/cells.js';
import { inputOf } from '../../../formats/encode/output.js';
import { ABSENT_CELL, Image, LogDamaged, Type } from '../../../formats/mysql/images.js';
import { Change } from '../../../model/mysql-rows.js';
import { Cursor } from './cursor.js';
import type { Need, Parent, Shape } from './shape.js';
import type { Layout, RowsEvent } from './table-map.js';

const HAS_JSON_DIFFS = 1;

/** Steps through the rows of one event, without reading their values. */
export class EventRows {
  /** The two are the same image unless the rows are updates. */
  readonly before: Image;
  readonly after: Image;
  /** Where the next row begins. */
  at = 0;

  constructor(
    private readonly event: RowsEvent,
    readonly bytes: Buffer,
    private readonly layout: Layout,
  ) {
    const input = inputOf(bytes);
    this.before = new Image(input, layout.widths, event.present[0]);
    this.after = event.change === Change.Update ? new Image(input, layout.widths, event.present[1]) : this.before;
  }

  next(): boolean {
    const { bytes, before, after, at: start } = this;
    if (start >= bytes.length) return false;
    this.at = before.read(start, bytes.length);
    if (this.event.hasJsonDiffs) this.skipJsonOptions();
    if (after !== before) this.at = after.read(this.at, bytes.length);
    if (this.at === start) throw new LogDamaged('has rows without columns');
    return true;
  }

  /** Whether the transformers can make the row's record from its images alone. */
  isWhole({ needs, keyCells }: Shape): boolean {
    const { event, before, after } = this;
    if (event.present[0] || event.present[1] || event.hasJsonDiffs) return false;
    return needs.every(({ cell, need }) => {
      const isKey = keyCells.includes(cell);
      if (event.change === Change.Delete && !isKey) return true;
      return need !== 'Always' && isReadable(after, cell, need) && (!isKey || isReadable(before, cell, need));
    });
  }

  /** Whether InnoDB carries this row's change on to the rows that refer to it. */
  cascades({ onDelete, onUpdate }: Parent): boolean {
    const { before, after } = this;
    if (this.event.change === Change.Delete) return onDelete;
    return onUpdate.some((cell) => {
      if (cell < 0 || cell >= after.count) return true;
      if (after.starts[cell] === ABSENT_CELL || before.starts[cell] === NULL_CELL) return false;
      return before.starts[cell] === ABSENT_CELL || !before.sameAs(after, cell);
    });
  }

  private skipJsonOptions(): void {
    const options = new Cursor(this.bytes, this.at);
    const columns = this.layout.fields.filter(({ type }) => type === Type.Json).length;
    if (options.packed() & HAS_JSON_DIFFS) options.skip(Math.ceil(columns / 8));
    this.at = options.at;
  }
}

function isReadable({ input, starts, ends }: Image, cell: number, need: Need): boolean {
  return (
    starts[cell] === NULL_CELL || (need === 'UnlessAscii' && isAscii(input.bytes.subarray(starts[cell], ends[cell])))
  );
}
