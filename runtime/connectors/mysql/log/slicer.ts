import { LogDamaged } from '../../../formats/mysql/images.js';
import { Change } from '../../../model/mysql-rows.js';
import type { SourceTable } from '../../../model/source.js';
import type { Arrears } from './arrears.js';
import type { Changes } from './changes.js';
import { HEADER_BYTES } from './events.js';
import { KeyReader } from './keys.js';
import { EventRows } from './rows.js';
import { type Shape, shapeOf } from './shape.js';
import {
  type Layout,
  type RowsEvent,
  rowsEventOf,
  type RowsKind,
  tableIdOf,
  type TableMap,
  tableMapOf,
} from './table-map.js';
import type { Cause, Watch } from './watch.js';

/** A server gives a table a new number each time it opens it. */
const MOST_MAPS = 10_000;

interface Mapped extends TableMap {
  /** Every statement repeats its table maps, so they are compared before they are read. */
  body: Buffer;
  shape?: Shape;
}

/** Sorts the rows of events into what the transformers take, what is read again by key, and what needs a reload. */
export class Slicer {
  private readonly maps = new Map<number, Mapped>();

  constructor(
    private readonly watch: Watch,
    private readonly arrears: Arrears,
    private readonly changes: Changes,
  ) {}

  /** Returns the table's name. */
  map(event: Buffer): string {
    const id = tableIdOf(event);
    const known = this.maps.get(id);
    if (known?.body.compare(event, HEADER_BYTES) === 0) return known.name;
    const mapped = { ...tableMapOf(event), body: Buffer.from(event.subarray(HEADER_BYTES)) };
    this.maps.set(id, mapped);
    return mapped.name;
  }

  endTransaction(): void {
    if (this.maps.size > MOST_MAPS) this.maps.clear();
  }

  /** `isCut` says that only the beginning of the event is there. */
  rows(event: Buffer, kind: RowsKind, micros: number, isCut: boolean): void {
    const mapped = this.maps.get(tableIdOf(event));
    if (!mapped) throw new LogDamaged('has rows of a table that no event has named');
    const { name, layout } = mapped;
    const table = this.watch.table(name);
    const children = kind.change === Change.Insert ? [] : this.watch.childrenOf(name);
    if (!table && children.length === 0) return;
    if (!layout)
      return this.missed(name, {
        reason: 'TableAltered',
        message: `The log has rows of ${name} with a column of an unknown type.`,
      });
    const rows = isCut ? undefined : rowsEventOf(event, kind, layout);
    const images = rows?.images;
    if (!images)
      return this.missed(name, {
        reason: 'EventTooLarge',
        message: `A change of ${name} is too large to read from the log.`,
      });

    for (const { table: child, parent } of rows.cascades ? children : []) {
      const each = new EventRows(rows, images, layout);
      while (!this.arrears.has(child) && each.next()) {
        if (!each.cascades(parent)) continue;
        const message = `A change of ${name} may have cascaded into ${child.name}, which the log does not show.`;
        this.arrears.add(child, { reason: 'Cascade', message });
      }
    }
    if (!table) return;
    if (mapped.shape?.table !== table) mapped.shape = shapeOf(table, layout);
    if (mapped.shape) return this.slice(mapped.shape, rows, images, layout, micros);
    this.watch.doubt(table, {
      reason: 'TableAltered',
      message: `The log has rows of ${name} with other columns than were known.`,
    });
  }

  /** Some changes of this table are not published, nor is it known where they cascade to. */
  missed(name: string, cause: Cause): void {
    for (const table of this.reachedFrom(name)) this.arrears.add(table, cause);
  }

  /** Some rows of this table that were read have been undone. */
  undone(name: string): void {
    const table = this.watch.table(name);
    if (!table) return;
    this.changes.drop(table);
    const message = `The log has changes of ${name} that were rolled back, as a table without transactions was written too.`;
    this.arrears.add(table, { reason: 'RolledBack', message });
  }

  private reachedFrom(name: string): SourceTable[] {
    return [this.watch.table(name) ?? [], this.watch.childrenOf(name).map(({ table }) => table)].flat();
  }

  /** Runs of whole rows are passed on as they are. */
  private slice(shape: Shape, event: RowsEvent, images: Buffer, layout: Layout, micros: number): void {
    const rows = new EventRows(event, images, layout);
    let [start, count] = [0, 0];
    let keys: KeyReader | undefined;
    const endRun = (end: number): void => {
      if (count > 0) this.changes.addRows(shape, event.change, micros, images.subarray(start, end), count);
      [start, count] = [rows.at, 0];
    };
    for (let end = 0; rows.next(); end = rows.at) {
      if (rows.isWhole(shape)) {
        count++;
      } else {
        endRun(end);
        this.fetch(shape.table, (keys ??= new KeyReader(shape)), rows);
      }
    }
    endRun(rows.at);
  }

  private fetch(table: SourceTable, keys: KeyReader, { before, after }: EventRows): void {
    for (const image of new Set([before, after])) {
      const key = keys.keyOf(image, before);
      if (key) this.changes.addKey(table, key);
      else
        this.arrears.add(table, {
          reason: 'KeyUnreadable',
          message: `The log has a change of ${table.name} without its key.`,
        });
    }
  }
}
