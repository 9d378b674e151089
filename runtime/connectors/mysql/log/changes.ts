import { Output } from '../../../formats/encode/output.js';
import { type Change, ENTRY_HEADER_BYTES } from '../../../model/mysql-rows.js';
import { release } from '../../../model/release.js';
import type { Rows, SourceTable } from '../../../model/source.js';
import type { LoggedKey } from './keys.js';
import type { Shape } from './shape.js';

const TABLE_BYTES = 1 << 19;
const BATCH_BYTES = 4 << 20;
const BATCH_KEYS = 5000;

interface Group {
  shape: Shape;
  entries: Output;
  count: number;
}

export interface Gathered {
  rows: Rows[];
  /** Rows of which the log has only a part, or a value that only the server can print. */
  fetches: { table: SourceTable; keys: LoggedKey[] }[];
}

/** The changes read since the last batch was staged. */
export class Changes {
  isFull = false;
  private groups: Group[] = [];
  private readonly openGroups = new Map<SourceTable, Group>();
  private readonly fetches = new Map<SourceTable, Map<string, LoggedKey>>();
  private bytes = 0;
  private keys = 0;

  get isEmpty(): boolean {
    return this.groups.length + this.fetches.size === 0;
  }

  get hasKeys(): boolean {
    return this.fetches.size > 0;
  }

  addRows(shape: Shape, change: Change, micros: number, images: Buffer, count: number): void {
    const group = this.groupOf(shape, ENTRY_HEADER_BYTES + images.length);
    const { entries } = group;
    entries.reserve(ENTRY_HEADER_BYTES + images.length);
    const { view, length: at } = entries;
    view.setFloat64(at, micros, true);
    view.setUint8(at + 8, change);
    view.setUint32(at + 9, images.length, true);
    entries.bytes.set(images, at + ENTRY_HEADER_BYTES);
    entries.length += ENTRY_HEADER_BYTES + images.length;
    group.count += count;
    this.bytes += entries.length - at;
    this.isFull ||= entries.length >= TABLE_BYTES || this.bytes >= BATCH_BYTES;
  }

  addKey(table: SourceTable, key: LoggedKey): void {
    if (!this.fetches.has(table)) this.fetches.set(table, new Map());
    this.fetches.get(table)!.set(JSON.stringify(key), key);
    this.isFull ||= ++this.keys >= BATCH_KEYS;
  }

  /** Forgets what there is of a table that will be reloaded. */
  drop(table: SourceTable): void {
    this.groups = this.groups.filter(({ shape }) => shape.table !== table);
    this.openGroups.delete(table);
    this.fetches.delete(table);
  }

  take(): Gathered {
    const rows = this.groups.splice(0).map(({ shape: { table, fields }, entries, count }): Rows => {
      if (entries.length === entries.bytes.length)
        return { format: 'binlog', table, fields, count, bytes: entries.bytes };
      const bytes = Buffer.allocUnsafeSlow(entries.length);
      entries.bytes.copy(bytes);
      release(entries.bytes);
      return { format: 'binlog', table, fields, count, bytes };
    });
    const fetches = [...this.fetches].map(([table, keys]) => ({ table, keys: [...keys.values()] }));
    this.openGroups.clear();
    this.fetches.clear();
    this.bytes = this.keys = 0;
    this.isFull = false;
    return { rows, fetches };
  }

  private groupOf(shape: Shape, room: number): Group {
    const open = this.openGroups.get(shape.table);
    if (open?.shape === shape) return open;
    const group = { shape, entries: new Output(room), count: 0 };
    this.openGroups.set(shape.table, group);
    this.groups.push(group);
    return group;
  }
}
